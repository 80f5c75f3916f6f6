//! What is asked for and what is found when a workload is read.

use std::sync::Arc;

use crate::domain::model::{Owner, Pod, Selector, Set};

#[derive(Clone)]
pub struct Parts {
    pub owner: Owner,
    /// None for an owner that the host cannot read, or that has gone.
    pub set: Option<Arc<Set>>,
    /// In a view's order.
    pub pods: Vec<Arc<Pod>>,
}

impl Parts {
    pub fn is_deleting(&self) -> bool {
        self.set.as_ref().is_some_and(|set| set.deleting)
    }

    /// Whether the owner has gone, so that any pods are those that it left behind.
    pub fn is_orphaned(&self) -> bool {
        self.owner.is_stateful_set() && self.set.is_none()
    }
}

/// How to find a workload's pods.
#[derive(Default)]
pub struct Lookup {
    /// The selector that a set of this name was last seen with.
    pub set_selector: Option<Selector>,
    /// For an owner that the host cannot read, or that has gone.
    pub selectors: Vec<Selector>,
    /// Pods to read one by one if no selector finds them.
    pub names: Vec<String>,
}
