//! One namespace as the watches show it, and the views that are built from it. It may be behind the cluster.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::policy::entry::{Entries, Entry};
use crate::domain::model::*;
use crate::domain::plan::Departed;
use crate::k8s::convert;
use crate::k8s::workload::deployment::{self, StoredReplicaSet};
use crate::k8s::workload::{Parts, parts_of_set};

const MAX_TOMBSTONES: usize = 256;

#[derive(Default)]
pub struct Cache {
    /// The pods that a policy selects, and all pods of StatefulSets, Deployments and ReplicaSets.
    pub pods: HashMap<String, Arc<Pod>>,
    pub sets: HashMap<String, Arc<Set>>,
    /// By name, the last state of each deleted set whose claims are yet to be seen to.
    pub deleted_sets: HashMap<String, Arc<Set>>,
    /// By kind and name, and without their ReplicaSets.
    pub deployments: HashMap<(String, String), Deployment>,
    /// By UID.
    replica_sets: HashMap<String, StoredReplicaSet>,
    /// ReplicaSets' UIDs, by their workload's.
    children: HashMap<String, BTreeSet<String>>,
    pub claims: Claims,
    /// By the UID of their workload.
    owned: HashMap<String, Pods>,
    /// The names of the pods that have no controller, and that a StatefulSet could adopt.
    lone: BTreeSet<String>,
    /// The names of the pods and claims that have changed since the labeller last looked. None if any may have.
    pub changed: Option<HashSet<String>>,
    /// Released pods can go faster than a worker looks. Each is kept with the name of its workload.
    tombstones: VecDeque<(String, String)>,
}

impl Cache {
    pub fn put_pod(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let earlier = self.remove_pod(&pod.name);
        self.tombstones.retain(|(name, _)| *name != pod.name);
        self.note_change(&pod.name);
        self.index(&pod);
        self.pods.insert(pod.name.clone(), pod);
        earlier
    }

    fn note_change(&mut self, name: &str) {
        self.changed.iter_mut().for_each(|changed| _ = changed.insert(name.into()));
    }

    /// Detached pods that have lost their Deployment are kept together, for the next one to find.
    fn key_of(&self, pod: &Pod) -> Option<String> {
        let of_controller = pod.holder().map(|controller| self.workload_of(controller).uid.as_str());
        of_controller.or(pod.is_detached().then_some(DETACHED)).map(String::from)
    }

    fn index(&mut self, pod: &Arc<Pod>) {
        if let Some(key) = self.key_of(pod) {
            self.owned.entry(key).or_default().put(pod.clone());
        }
        if pod.controller().is_none() && !pod.is_detached() {
            self.lone.extend(split_ordinal(&pod.name).map(|_| pod.name.clone()));
        }
    }

    fn unindex(&mut self, pod: &Pod) {
        self.lone.remove(&pod.name);
        let Some(key) = self.key_of(pod) else { return };
        self.owned.get_mut(&key).into_iter().for_each(|pods| pods.remove(&pod.name));
        if self.owned.get(&key).is_some_and(Pods::is_empty) {
            self.owned.remove(&key);
        }
    }

    pub fn remove_pod(&mut self, name: &str) -> Option<Arc<Pod>> {
        let pod = self.pods.remove(name)?;
        self.unindex(&pod);
        if pod.is_released() {
            self.tombstones.truncate(MAX_TOMBSTONES);
            let of_controller = pod.holder().map(|controller| self.workload_of(controller).name.as_str());
            let workload = of_controller.or(split_ordinal(name).map(|(set, _)| set)).unwrap_or_default().to_string();
            self.tombstones.push_front((name.into(), workload));
        }
        Some(pod)
    }

    /// The workload and the departure, if the pod of this name is going and was not before. `later` is its new state.
    pub fn departure(&self, name: &str, later: Option<&Arc<Pod>>, is_gone: bool) -> Option<(Owner, Departed)> {
        let earlier = self.pods.get(name).filter(|pod| pod.is_staying())?;
        let own = later.filter(|pod| pod.uid == earlier.uid);
        let (pod, controller) = (own.unwrap_or(earlier), earlier.holder()?);
        // A pod that runs to its end does not depart.
        let has_ended = pod.is_finished() && pod.disruption.is_none() && !pod.terminating && pod.reason.is_none();
        let departs = (is_gone || own.is_none_or(|pod| !pod.is_staying())) && pod.has_run() && !has_ended;
        // Whoever made a build's pod deletes it as a matter of course.
        let departs = departs && (!controller.is_unreplaced() || pod.disruption.is_some());
        let workload = departs.then(|| self.workload_of(controller))?;
        let siblings = self.owned.get(&workload.uid).map_or(0, |pods| pods.staying_under(&controller.uid));
        Some((workload.clone(), Departed { pod: pod.clone(), siblings, at: crate::support::sync::now() }))
    }

    pub fn replace_pods(&mut self, pods: Vec<Arc<Pod>>) {
        (self.pods, self.owned, self.lone, self.changed) = Default::default();
        pods.into_iter().for_each(|pod| drop(self.put_pod(pod)));
    }

    /// Returns the workload that it belonged to before.
    pub fn put_replica_set(&mut self, stored: StoredReplicaSet) -> Option<Owner> {
        self.change_replica_set(&stored.set.owner.clone(), Some(stored))
    }

    pub fn remove_replica_set(&mut self, set: &Owner) -> Option<Owner> {
        self.change_replica_set(set, None)
    }

    /// Its pods go with it from one workload to another.
    fn change_replica_set(&mut self, set: &Owner, later: Option<StoredReplicaSet>) -> Option<Owner> {
        let moves = self.workload_of(set).uid != later.as_ref().map_or(set, |it| &it.workload).uid;
        let moved = Vec::from_iter(moves.then(|| self.pods_of(set)).iter().flat_map(Pods::iter).cloned());
        moved.iter().for_each(|pod| self.unindex(pod));
        let earlier = self.replica_sets.remove(&set.uid).map(|stored| stored.workload);
        earlier.iter().for_each(|workload| forget(&mut self.children, &workload.uid, &set.uid));
        if let Some(stored) = later {
            self.children.entry(stored.workload.uid.clone()).or_default().insert(set.uid.clone());
            self.replica_sets.insert(set.uid.clone(), stored);
        }
        for pod in &moved {
            self.index(pod);
            self.note_change(&pod.name);
        }
        earlier
    }

    pub fn replace_replica_sets(&mut self, sets: Vec<StoredReplicaSet>) {
        let listed: HashSet<&Owner> = sets.iter().map(|stored| &stored.set.owner).collect();
        let known = self.replica_sets.values().map(|stored| &stored.set.owner);
        for gone in Vec::from_iter(known.filter(|set| !listed.contains(set)).cloned()) {
            self.remove_replica_set(&gone);
        }
        sets.into_iter().for_each(|stored| drop(self.put_replica_set(stored)));
    }

    pub fn has_argo_rollouts(&self) -> bool {
        self.replica_sets.values().any(|stored| stored.workload.is_argo_rollout())
    }

    /// The workload of a pod with this controller.
    pub fn workload_of<'a>(&'a self, controller: &'a Owner) -> &'a Owner {
        self.replica_sets.get(&controller.uid).map_or(controller, |stored| &stored.workload)
    }

    pub fn put_set(&mut self, mut set: Arc<Set>) {
        if let Some(earlier) = self.sets.get(&set.name) {
            Arc::make_mut(&mut set).follow(earlier);
        }
        self.changed.take_if(|_| self.sets.get(&set.name).is_none_or(|earlier| earlier.uid != set.uid));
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
        self.claims_of(set).anchored(None).next().is_some()
    }

    pub fn put_claim(&mut self, claim: Claim) {
        self.note_change(&claim.name);
        self.claims.put(claim);
    }

    pub fn replace_claims(&mut self, claims: Vec<Claim>) {
        (self.claims, self.changed) = (claims.into_iter().collect(), None);
    }

    pub fn claims_of(&self, set: &Set) -> Claims {
        self.claims.of_stems(set.claim_templates.iter().map(|template| format!("{template}-{}", set.name)))
    }

    /// The sets whose templates could have made this claim.
    pub fn claimants(&self, claim: &str) -> Vec<Owner> {
        let stem = split_ordinal(claim).map_or("", |(stem, _)| stem);
        let sets = stem.match_indices('-').filter_map(|(at, _)| self.sets.get(&stem[at + 1..]));
        sets.filter(|set| convert::is_claim_of(set, claim)).map(|set| set.owner()).collect()
    }

    /// Those of a workload, or of one of a Deployment's ReplicaSets.
    pub fn pods_of(&self, owner: &Owner) -> Pods {
        let workload = self.workload_of(owner);
        let pods = self.owned.get(&workload.uid).cloned().unwrap_or_default();
        if workload.uid == owner.uid {
            return pods;
        }
        pods.alike_to(None, |pod| pod.controller().is_some_and(|it| it.uid == owner.uid)).cloned().collect()
    }

    pub fn owners(&self) -> Vec<Owner> {
        let first_pods = self.owned.values().filter_map(|pods| pods.iter().next());
        let workloads = first_pods.filter_map(|pod| Some(self.workload_of(pod.holder()?)));
        let others = workloads.filter(|owner| !owner.is_stateful_set() && !owner.is_deployment()).cloned();
        let deployments = self.deployments.values().map(|deployment| deployment.owner.clone());
        self.sets.values().map(|set| set.owner()).chain(deployments).chain(others).collect()
    }

    /// Whether any policy, in any mode, has something to say about this workload, or a pod or a claim is to be given back.
    pub fn is_of_interest(&self, owner: &Owner, entries: &Entries) -> bool {
        if owner.is_deployment()
            && self.pods_of(owner).unusual().any(|pod| pod.controller().is_some_and(Owner::is_deployment))
        {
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
        let (set, stem) = (self.sets.get(&owner.name).cloned(), format!("{}-", owner.name));
        let lone = self.lone.range(stem.clone()..).take_while(|name| name.starts_with(&stem));
        self.with_owned_pods(parts_of_set(owner, set, lone.filter_map(|name| self.pods.get(name).cloned())))
    }

    fn parts_of_deployment(&self, owner: &Owner) -> Parts {
        let found = self.deployments.get(&owner.key());
        let uid = found.map_or(&owner.uid, |deployment| &deployment.owner.uid);
        let sets = self.children.get(uid).into_iter().flatten().filter_map(|uid| self.replica_sets.get(uid));
        let strays = self.owned.get(DETACHED).into_iter().flat_map(Pods::iter).cloned();
        self.with_owned_pods(deployment::parts(owner, found, sets, strays))
    }

    /// `parts` has only the pods that its owner is yet to adopt.
    fn with_owned_pods(&self, parts: Parts) -> Parts {
        let mut pods = if parts.kind.is_other() { Pods::default() } else { self.pods_of(&parts.owner) };
        parts.pods.iter().for_each(|pod| pods.put(pod.clone()));
        Parts { pods, ..parts }
    }

    pub fn view(&self, parts: Parts, rules: Vec<Rule>) -> View {
        let Parts { owner, kind, pods } = parts;
        let is_own = |(_, of): &&(String, String)| *of == owner.name;
        View {
            now: crate::support::sync::now(),
            owner: owner.clone(),
            rules,
            claims: kind.set().map(|set| self.claims_of(set)).unwrap_or_default(),
            released: self.tombstones.iter().filter(is_own).map(|(name, _)| name.clone()).collect(),
            kind,
            pods,
            ..View::default()
        }
    }
}

fn forget(index: &mut HashMap<String, BTreeSet<String>>, key: &str, name: &str) {
    if index.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
        index.remove(key);
    }
}
