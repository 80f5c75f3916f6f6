//! Loads each policy, keeps its last good version, and reports on it.

pub mod cluster_policies;
pub mod copies;
mod coverage;
pub mod entry;
pub mod loader;
mod loans;
pub mod notes;
pub mod pending;
pub mod reporter;
pub mod shelf;
pub mod standby;
pub mod state;
