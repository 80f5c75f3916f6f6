//! Counts a workload's pods once for a whole plan, so that a limit costs only as much as the pods that are down or busy.

use std::collections::BTreeSet;

use crate::domain::model::{Pod, Pods};

pub struct Census<'a> {
    pub(super) pods: &'a Pods,
    /// The names of the pods that are not available, get no traffic, or have been released.
    pub(super) not_up: BTreeSet<&'a str>,
    /// Those that are not available, whether or not they are on their way out. Leftovers count for nothing.
    pub unavailable: Vec<&'a Pod>,
    /// How many pods the workload wants and does not have.
    pub missing: usize,
}

/// How a workload stands if every procedure counts against it.
#[derive(Clone, Copy)]
pub struct WorstCase {
    pub serving: usize,
    /// How much of its budget is taken.
    pub spent: usize,
}

impl<'a> Census<'a> {
    /// A pod that is being prepared does not serve.
    pub fn serving(&self, busy: &BTreeSet<&str>) -> usize {
        self.pods.len() - self.not_up.len() - busy.iter().filter(|name| self.is_up(name)).count()
    }

    pub fn is_up(&self, name: &str) -> bool {
        !self.not_up.contains(name) && self.pods.get(name).is_some()
    }

    pub fn down(&self) -> impl Iterator<Item = &'a Pod> {
        self.unavailable.iter().copied().filter(|pod| pod.is_staying())
    }
}
