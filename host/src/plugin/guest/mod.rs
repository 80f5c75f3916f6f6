//! Holds what the host keeps for one call, whichever version of the contract the plugin speaks. Every import is
//! checked against the policy and the limits here, and leaves only through a [`PluginIo`].

mod effect;
pub mod limits;
mod permits;
mod redact;
mod state;
mod timer;

pub use effect::{Effect, Endpoint, IoError, MAX_REPLY, NoIo, PluginIo, Reply, SecretKey, Tls};
pub use limits::Limits;
pub use permits::Permits;
pub use redact::Redactor;
pub use state::{Grant, Guest, LogLevel, Stopped};
pub use timer::ImportTimer;
