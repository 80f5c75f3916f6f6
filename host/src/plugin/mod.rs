//! Finds, compiles and calls plugins. A call gets only what its policy allows, and whatever goes
//! wrong in one becomes a failed answer. Nothing here writes to Kubernetes.

mod contract;
mod error;
pub mod fetch;
mod guest;
pub mod io;
pub mod record;
pub mod sandbox;

pub use error::Unavailable;
