//! What the gates hold in one namespace. It goes by the policies' selectors, so it covers pods that no host has seen.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Labels, Ledger, Owner, Requirement, Time, prefix_covers, prefix_of};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HeldList {
    /// The user that the host runs as.
    pub host: String,
    pub policies: Vec<ListedPolicy>,
    /// Matching one pod holds a whole StatefulSet.
    #[serde(with = "as_keys")]
    pub sets: BTreeSet<String>,
    /// An eviction carries only its pod's name. These are how the names begin whose evictions need a host.
    #[serde(with = "as_keys")]
    pub prefixes: BTreeSet<String>,
    /// The names that their owner's prefix does not cover.
    pub pods: BTreeSet<String>,
    /// The UIDs of the controllers that a person has freed. A running host empties this.
    pub freed: BTreeSet<String>,
}

/// Stores names as the keys of a map, in which a gate finds one as quickly among a thousand as among ten.
pub mod as_keys {
    use std::collections::{BTreeMap, BTreeSet};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(names: &BTreeSet<String>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(names.iter().map(|name| (name, true)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<String>, D::Error> {
        Ok(BTreeMap::<String, bool>::deserialize(from)?.into_keys().collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ListedPolicy {
    pub name: String,
    pub selector: Vec<Requirement>,
    /// What the pod's namespace must meet, in the list of cluster policies.
    pub namespaces: Vec<Requirement>,
    pub holds_deployments: bool,
    /// Whether its pods' evictions and deletes are refused while no host answers.
    pub needs_host: bool,
    /// A webhook has listed it as it was being written, and it stays until then unless it arrives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl ListedPolicy {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.iter().all(|requirement| requirement.is_met_by(labels))
    }

    pub fn is_same_version(&self, other: &Self) -> bool {
        Self { until: other.until, ..self.clone() } == *other
    }
}

impl HeldList {
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.sets.is_empty() && self.prefixes.is_empty()
    }

    pub fn add_workload(&mut self, owner: &Owner, ledger: &Ledger) {
        if ledger.gates.holds && owner.is_stateful_set() {
            self.sets.insert(owner.name.clone());
        }
        if ledger.gates.holds && ledger.gates.holds_evictions {
            self.pods.extend(ledger.gates.pods.iter().filter(|name| !prefix_covers(owner, name)).cloned());
            self.prefixes.insert(prefix_of(owner));
        }
    }

    /// Opens the gates for a workload, whose pods have these controllers.
    pub fn free(&mut self, owner: &Owner, ledger: &Ledger, controllers: impl Iterator<Item = String>) {
        self.freed.extend(controllers);
        self.prefixes.remove(&prefix_of(owner));
        self.pods.retain(|name| !ledger.gates.pods.contains(name));
    }

    /// True for at least every pod whose eviction the gate refuses unless a webhook has stamped it.
    pub fn may_name(&self, pod: &str) -> bool {
        self.pods.contains(pod) || (1..=pod.len()).filter_map(|end| pod.get(..end)).any(|it| self.prefixes.contains(it))
    }

    /// Whether a gate that reads `later` lets some controller through that this one holds.
    pub fn holds_more_than(&self, later: &Self) -> bool {
        let stays = |policy| later.policies.iter().any(|other| other.is_same_version(policy));
        !self.sets.is_subset(&later.sets) || !self.policies.iter().all(stays)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::model::GateSpec;

    #[test]
    fn only_the_pods_that_a_prefix_does_not_cover_are_listed_by_name() {
        let pods = ["web-7d4b9c8f6d-x2k9p", "web-x2k9p", "web-primary", "web-canary-x2k9p", "other"].map(String::from);
        let gates = GateSpec { holds: true, holds_evictions: true, pods: pods.to_vec(), ..GateSpec::default() };
        let mut list = HeldList::default();
        list.add_workload(&Owner::of_apps("Deployment", "web", "1"), &Ledger { gates, ..Ledger::default() });
        assert_eq!(Vec::from_iter(&list.pods), ["other", "web-canary-x2k9p", "web-primary"]);
        assert!(pods.iter().all(|pod| list.may_name(pod)) && !list.may_name("webs-0"));
    }
}
