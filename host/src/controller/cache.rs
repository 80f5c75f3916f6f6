//! One namespace as the watches show it, and the views that are built from it. It may be behind the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::policy::entry::{Entries, Entry};
use crate::domain::model::*;
use crate::k8s::workload::deployment::{self, StoredReplicaSet};
use crate::k8s::workload::{Parts, parts_of_set};
use crate::k8s::{StoredClaim, convert};

const MAX_TOMBSTONES: usize = 256;

#[derive(Default)]
pub struct Cache {
    /// The pods that a policy selects, and all pods of StatefulSets, Deployments and ReplicaSets.
    pub pods: HashMap<String, Arc<Pod>>,
    pub sets: HashMap<String, Arc<Set>>,
    /// By name, the last state of each deleted set whose claims are yet to be seen to.
    pub deleted_sets: HashMap<String, Arc<Set>>,
    /// By name, and without their ReplicaSets.
    pub deployments: HashMap<String, Deployment>,
    /// By UID.
    replica_sets: HashMap<String, StoredReplicaSet>,
    /// ReplicaSets' UIDs, by their workload's.
    children: HashMap<String, BTreeSet<String>>,
    /// By name without the ordinal, then by ordinal.
    claims: HashMap<String, BTreeMap<u32, StoredClaim>>,
    /// Pod names, by their controller's UID.
    owned: HashMap<String, BTreeSet<String>>,
    /// Released pods can go faster than a worker looks. Each is kept with the name of its workload.
    tombstones: VecDeque<(String, String)>,
}

impl Cache {
    pub fn put_pod(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let earlier = self.remove_pod(&pod.name);
        self.tombstones.retain(|(name, _)| *name != pod.name);
        if let Some(owner) = owner_key(&pod) {
            self.owned.entry(owner.into()).or_default().insert(pod.name.clone());
        }
        self.pods.insert(pod.name.clone(), pod);
        earlier
    }

    pub fn remove_pod(&mut self, name: &str) -> Option<Arc<Pod>> {
        let pod = self.pods.remove(name)?;
        if let Some(owner) = owner_key(&pod) {
            forget(&mut self.owned, owner, name);
        }
        if pod.is_released() {
            self.tombstones.truncate(MAX_TOMBSTONES);
            let of_controller = pod.controller().map(|controller| self.workload_of(controller).name.as_str());
            let workload = of_controller.or(split_ordinal(name).map(|(set, _)| set)).unwrap_or_default().to_string();
            self.tombstones.push_front((name.into(), workload));
        }
        Some(pod)
    }

    pub fn replace_pods(&mut self, pods: Vec<Arc<Pod>>) {
        (self.pods, self.owned) = Default::default();
        pods.into_iter().for_each(|pod| drop(self.put_pod(pod)));
    }

    /// Returns the workload that it belonged to before.
    pub fn put_replica_set(&mut self, stored: StoredReplicaSet) -> Option<Owner> {
        let (uid, earlier) = (stored.set.owner.uid.clone(), self.remove_replica_set(&stored.set.owner.uid));
        self.children.entry(stored.workload.uid.clone()).or_default().insert(uid.clone());
        self.replica_sets.insert(uid, stored);
        earlier
    }

    pub fn remove_replica_set(&mut self, uid: &str) -> Option<Owner> {
        let StoredReplicaSet { workload, .. } = self.replica_sets.remove(uid)?;
        forget(&mut self.children, &workload.uid, uid);
        Some(workload)
    }

    pub fn replace_replica_sets(&mut self, sets: Vec<StoredReplicaSet>) {
        (self.replica_sets, self.children) = Default::default();
        sets.into_iter().for_each(|stored| drop(self.put_replica_set(stored)));
    }

    /// The workload of a pod with this controller.
    pub fn workload_of<'a>(&'a self, controller: &'a Owner) -> &'a Owner {
        self.replica_sets.get(&controller.uid).map_or(controller, |stored| &stored.workload)
    }

    pub fn put_set(&mut self, mut set: Arc<Set>) {
        if let Some(earlier) = self.sets.get(&set.name) {
            Arc::make_mut(&mut set).follow(earlier);
        }
        self.sets.insert(set.name.clone(), set);
    }

    pub fn replace_sets(&mut self, sets: Vec<Arc<Set>>) {
        let names: BTreeSet<&String> = sets.iter().map(|set| &set.name).collect();
        for (name, set) in self.sets.extract_if(|name, _| !names.contains(name)).collect::<Vec<_>>() {
            if self.has_anchors(&set) {
                // A list does not say how it was deleted.
                self.deleted_sets.insert(name, Arc::new(Set { orphans: true, ..Set::clone(&set) }));
            }
        }
        sets.into_iter().for_each(|set| self.put_set(set));
    }

    pub fn has_anchors(&self, set: &Set) -> bool {
        self.claims_of(set).any(|stored| stored.claim.anchor.is_hosts())
    }

    pub fn put_claim(&mut self, claim: StoredClaim) {
        if let Some((stem, ordinal)) = split_ordinal(&claim.claim.name) {
            self.claims.entry(stem.into()).or_default().insert(ordinal, claim);
        }
    }

    pub fn remove_claim(&mut self, name: &str) {
        let Some((stem, ordinal)) = split_ordinal(name) else { return };
        if self.claims.get_mut(stem).is_some_and(|claims| claims.remove(&ordinal).is_some() && claims.is_empty()) {
            self.claims.remove(stem);
        }
    }

    pub fn replace_claims(&mut self, claims: Vec<StoredClaim>) {
        self.claims.clear();
        claims.into_iter().for_each(|claim| self.put_claim(claim));
    }

    pub fn claims_of<'a>(&'a self, set: &'a Set) -> impl Iterator<Item = &'a StoredClaim> {
        let stems = set.claim_templates.iter().map(|template| format!("{template}-{}", set.name));
        stems.filter_map(|stem| self.claims.get(&stem)).flat_map(BTreeMap::values)
    }

    /// The sets whose templates could have made this claim.
    pub fn claimants(&self, claim: &str) -> Vec<Owner> {
        let stem = split_ordinal(claim).map_or("", |(stem, _)| stem);
        let sets = stem.match_indices('-').filter_map(|(at, _)| self.sets.get(&stem[at + 1..]));
        sets.filter(|set| convert::is_claim_of(set, claim)).map(|set| set.owner()).collect()
    }

    /// Those that it controls itself.
    pub fn pods_of(&self, owner: &Owner) -> Vec<Arc<Pod>> {
        self.pods_under(&owner.uid).collect()
    }

    fn pods_under(&self, key: &str) -> impl Iterator<Item = Arc<Pod>> {
        self.owned.get(key).into_iter().flatten().filter_map(|name| self.pods.get(name).cloned())
    }

    pub fn owners(&self) -> Vec<Owner> {
        let first_pods = self.owned.values().filter_map(|names| self.pods.get(names.first()?));
        let workloads = first_pods.filter_map(|pod| Some(self.workload_of(pod.controller()?)));
        let others = workloads.filter(|owner| !owner.is_stateful_set() && !owner.is_deployment()).cloned();
        let deployments = self.deployments.values().map(|deployment| deployment.owner.clone());
        self.sets.values().map(|set| set.owner()).chain(deployments).chain(others).collect()
    }

    /// Whether any policy, in any mode, has something to say about this workload, or a pod or a claim is to be given back.
    pub fn is_of_interest(&self, owner: &Owner, entries: &Entries) -> bool {
        if owner.is_deployment() && self.owned.contains_key(&owner.uid) {
            return true;
        }
        let has_anchors = || self.sets.get(&owner.name).is_some_and(|set| self.has_anchors(set));
        if owner.is_stateful_set() && (self.deleted_sets.contains_key(&owner.name) || has_anchors()) {
            return true;
        }
        // A ReplicaSet that has not been seen yet may have a Deployment.
        let is_alone = self.replica_sets.get(&owner.uid).is_some_and(|stored| stored.alone.is_some());
        let has_gone = owner.is_stateful_set() && !self.sets.contains_key(&owner.name);
        let has_none = !entries.iter().any(Entry::concerns_workloads);
        if has_none || owner.kind == "Node" || owner.is_replica_set() && !is_alone || has_gone {
            return false;
        }
        let parts = self.parts(owner);
        entries.iter().any(|entry| entry.selects(&parts))
    }

    /// A StatefulSet or a Deployment is found by its name, whatever its UID.
    pub fn parts(&self, owner: &Owner) -> Parts {
        if owner.is_deployment() {
            return self.parts_of_deployment(owner);
        }
        if !owner.is_stateful_set() {
            let alone = self.replica_sets.get(&owner.uid).and_then(|stored| stored.alone.clone());
            return Parts {
                kind: alone.map_or(Kind::Other, Kind::Deployment),
                ..Parts::of(owner, self.pods_of(owner))
            };
        }
        match self.sets.get(&owner.name) {
            Some(set) => parts_of_set(owner, Some(set.clone()), self.pods_of(&set.owner())),
            None => parts_of_set(owner, None, self.pods.values().cloned()),
        }
    }

    fn parts_of_deployment(&self, owner: &Owner) -> Parts {
        let found = self.deployments.get(&owner.name);
        let uid = found.map_or(&owner.uid, |deployment| &deployment.owner.uid);
        let sets = || self.children.get(uid).into_iter().flatten();
        let pods = sets().map(String::as_str).chain([uid, DETACHED]).flat_map(|key| self.pods_under(key));
        deployment::parts(owner, found, sets().filter_map(|uid| self.replica_sets.get(uid)), pods)
    }

    pub fn view(&self, parts: Parts, rules: Vec<Rule>) -> View {
        let Parts { owner, kind, pods } = parts;
        let claims = || kind.set().into_iter().flat_map(|set| self.claims_of(set));
        let is_own = |(_, of): &&(String, String)| *of == owner.name;
        let mut view = View {
            now: crate::support::sync::now(),
            owner: owner.clone(),
            rules,
            claims: claims().map(|stored| stored.claim.clone()).collect(),
            released: self.tombstones.iter().filter(is_own).map(|(name, _)| name.clone()).collect(),
            kind,
            pods,
            ..View::default()
        };
        view.sort_pods();
        view
    }
}

/// Detached pods that have lost their Deployment are kept together, for the next one to find.
fn owner_key(pod: &Pod) -> Option<&str> {
    pod.controller().map(|owner| owner.uid.as_str()).or(pod.is_detached().then_some(DETACHED))
}

fn forget(index: &mut HashMap<String, BTreeSet<String>>, key: &str, name: &str) {
    if index.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
        index.remove(key);
    }
}
