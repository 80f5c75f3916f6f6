//! Finds, compiles and calls plugins. A call gets only what its policy allows, and whatever goes
//! wrong in one becomes a failed answer. Nothing here writes to Kubernetes.

pub mod fetch;
pub mod io;
pub mod record;
pub mod sandbox;
