//! What other tasks have found that a PolicyStatus is to show.

use std::collections::{BTreeMap, HashMap};

use crate::k8s::Observation;

const MAX_OBSERVED: usize = 10;

#[derive(Default)]
pub struct Notes {
    /// The latest things that each policy would have done in observe mode, oldest first.
    pub observed: HashMap<String, Vec<Observation>>,
    /// How many pods each cluster policy has here, if any. At home that is in all the namespaces that it covers.
    pub found: HashMap<String, usize>,
    /// The workloads whose Guard cannot be made or read, by its name.
    pub unguarded: BTreeMap<String, Unguarded>,
}

#[derive(PartialEq)]
pub struct Unguarded {
    pub policies: Vec<String>,
    pub why: String,
}

impl Notes {
    pub fn observe(&mut self, policy: &str, observation: Observation) {
        let observed = self.observed.entry(policy.into()).or_default();
        observed.push(observation);
        observed.sort_by_key(|observation| observation.at);
        observed.drain(..observed.len().saturating_sub(MAX_OBSERVED));
    }
}
