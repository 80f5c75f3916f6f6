//! Holds what the host keeps for one call, whichever version of the contract the plugin speaks. Every import is
//! checked against the policy and the limits here, and leaves only through a [`PluginIo`].

mod access;
mod effect;
pub mod limits;
mod permits;
mod redact;
mod state;
mod timer;

pub use access::Grant;
pub use effect::{
    Effect, Endpoint, IoError, LogLevel, MAX_REPLY, NoIo, PIECE, PluginIo, Reply, SecretKey, Tls, json_size,
};
pub use limits::Limits;
pub use permits::Permits;
pub use redact::Redactor;
pub use state::{Guest, OpenStream, Remarks, Stopped};
pub use timer::ImportTimer;
