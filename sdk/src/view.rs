//! Short ways to read a view.

use crate::net::Endpoint;
use crate::{Cause, Departure, Outcome, Pod, Workload};

fn lookup<'a>(pairs: &'a [(String, String)], key: &str) -> Option<&'a str> {
    pairs.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
}

impl Pod {
    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        lookup(&self.labels, key)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        lookup(&self.annotations, key)
    }

    /// One of this pod's ports, to connect to.
    pub fn port(&self, port: u16) -> Endpoint {
        Endpoint { pod: self.name.clone(), port, tls: None }
    }
}

impl Workload {
    /// The pod of this name, if one exists now.
    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.name == name)
    }

    /// Whether the set is to keep this pod. Only a StatefulSet's pod can be out of range.
    pub fn keeps(&self, pod: &Pod) -> bool {
        match (pod.ordinal, self.replicas) {
            (Some(ordinal), Some(replicas)) => {
                ordinal.checked_sub(self.first_ordinal).is_some_and(|index| index < replicas)
            }
            _ => true,
        }
    }
}

impl Departure {
    /// The other pods of the set, without those whose deletion has begun.
    pub fn peers(&self) -> impl Iterator<Item = &Pod> {
        self.workload.pods.iter().filter(|pod| pod.name != self.pod.name && !pod.terminating)
    }

    /// The pod that carries on after this outcome: the same one, or its replacement.
    pub fn successor<'a>(&'a self, outcome: &'a Outcome) -> Option<&'a Pod> {
        match outcome {
            Outcome::CalledOff => Some(&self.pod),
            Outcome::Replaced(pod) => Some(pod),
            Outcome::Left | Outcome::Lost => None,
        }
    }
}

impl Cause {
    /// Its name in the contract and in events, such as `scale-down`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ScaleDown => "scale-down",
            Self::Shutdown => "shutdown",
            Self::Rollout => "rollout",
            Self::Eviction => "eviction",
            Self::Deletion => "deletion",
            Self::Repair => "repair",
        }
    }
}
