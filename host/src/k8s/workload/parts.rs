//! What is asked for and what is found when a workload is read.

use std::sync::Arc;

use crate::domain::model::{Owner, Pod, Selector, Set};

#[derive(Clone)]
pub struct Parts {
    pub owner: Owner,
    /// None for an owner that the host cannot read.
    pub set: Option<Arc<Set>>,
    /// In a view's order.
    pub pods: Vec<Arc<Pod>>,
}

/// How to find the pods of an owner that the host cannot read.
pub struct Lookup {
    pub selectors: Vec<Selector>,
    /// Pods to read one by one if no selector finds them.
    pub names: Vec<String>,
}
