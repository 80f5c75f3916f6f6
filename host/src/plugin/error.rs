//! Tells a policy that is at fault from one that met a fault. Only the second is loaded again unchanged.

/// Marks a fault that may pass with no change to the policy, such as a registry that is down.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);
