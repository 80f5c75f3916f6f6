//! What the cluster's other actors mean for one workload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Labels, Network, Pod, Procedure, Selector, Time};

/// Its default knows of none, and asks for nothing.
#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    /// The names of the nodes that someone is draining, by a cordon or by a taint, if they are known.
    pub cordoned: Option<Arc<BTreeSet<String>>>,
    /// The nodes that are about to die, by name, if they are known.
    pub dying: Option<Arc<BTreeMap<String, NodeDeath>>>,
    /// Those of the whole namespace.
    pub pdbs: Vec<Arc<Pdb>>,
    /// The procedures of the namespace's other workloads, each with its pod. One PDB may cover several workloads.
    pub departures: Vec<(Procedure, Arc<Pod>)>,
    /// It is known only if a policy takes pods out of their Services.
    pub network: Option<Arc<Network>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeDeath {
    pub at: Time,
    /// When the host first heard of it.
    pub noticed_at: Time,
    /// The time that a taint leaves it. `at` is then reckoned from the above, since a taint does not say when it was set.
    pub notice: Option<super::Millis>,
}

/// A PodDisruptionBudget, as its controller last counted it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pdb {
    pub name: String,
    /// None selects nothing.
    pub selector: Option<Selector>,
    /// Whether the counts are those of its latest spec.
    pub is_counted: bool,
    pub expected: i64,
    pub healthy: i64,
    pub needed: i64,
    pub allowed: i64,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub allows_unready: bool,
    /// The pods whose evictions it has let through.
    pub disrupted: Vec<String>,
}

impl Pdb {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// Whether the API server would evict a pod that is not ready.
    pub fn releases_unready(&self) -> bool {
        self.allows_unready || self.needed > 0 && self.healthy >= self.needed || self.is_counted && self.allowed > 0
    }

    /// One that needs no pod at all would release any that is ready, and yet it keeps the last if that is not.
    pub fn keeps_unready_for_nothing(&self) -> bool {
        self.is_counted && self.expected > 0 && self.needed == 0 && !self.releases_unready()
    }
}
