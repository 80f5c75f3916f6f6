//! Plumbing that any layer may use. Nothing here knows about pods or policies.

pub mod crypto;
pub mod own_thread;
pub mod supervise;
pub mod sync;
pub(crate) mod wording;
pub mod yaml;
