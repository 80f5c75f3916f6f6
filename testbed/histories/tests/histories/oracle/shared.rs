//! What a worker reads of the workloads that share its budget, and the checks of that budget.

use std::collections::BTreeSet;

use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::shape::Policy;
use crate::world::World;

impl World {
    pub fn peers(&self, index: usize) -> Vec<Peer> {
        let others = self.workloads.iter().enumerate().filter(|(other, _)| *other != index);
        let peer = |(other, workload): (usize, &crate::world::Workload)| {
            let shared =
                self.shape.policies_of(other).filter(|(n, _)| self.shape.policies[*n].members.contains(&index));
            let (ledger, policies) =
                (workload.cluster.guard.clone(), shared.map(|(_, rule)| rule.name.clone()).collect());
            Peer { view: workload.cluster.view(Vec::new()), ledger: ledger.unwrap_or_default(), policies }
        };
        others.map(peer).collect()
    }

    /// Kubernetes has then had its own way, whatever the budget.
    fn has_been_unguarded(&self) -> bool {
        self.events.contains("a deleted policy") || self.events.contains("a lost Guard")
    }

    fn is_by_zone(&self) -> bool {
        self.shape.rule().sharing.as_ref().is_some_and(|sharing| sharing.by_label.is_some())
    }

    /// Checks each procedure that is being confirmed against the pods that the host had seen to be down.
    pub fn check_shares(&mut self, index: usize, stored: &Ledger, ledger: &Ledger) {
        for procedure in stored.procedures.iter().filter(|p| p.unconfirmed) {
            let seen = &self.workloads[index].host.seen;
            if !ledger.procedures.iter().any(|p| p.id == procedure.id) {
                self.events.insert("a race for a share");
                continue;
            }
            let is_up = seen[index]
                .pod(&procedure.pod)
                .is_some_and(|pod| pod.uid == procedure.uid && pod.ready && pod.is_staying());
            if !is_up || self.has_been_unguarded() {
                continue;
            }
            self.took_share.insert(procedure.uid.clone());
            for Policy { members, .. } in self.shape.policies.iter().filter(|it| it.members.contains(&index)) {
                let counts = |n: &&usize| **n != index && !(is_stranded(&seen[index]) && is_stranded(&seen[**n]));
                let elsewhere: usize = members.iter().filter(counts).map(|n| short(&seen[*n])).sum();
                assert!(elsewhere < self.shape.max_unavailable(), "a shared budget: {elsewhere} are down elsewhere");
                assert!(elsewhere == 0 || !self.is_by_zone(), "a zone: {} begins while another is down", procedure.pod);
            }
        }
        let holds = |words: &str| ledger.queue.iter().any(|queued| queued.status.contains(words));
        self.events.extend(holds("one zone at a time").then_some("a wait for another zone"));
        self.events.extend(holds("its turn").then_some("a wait for its turn"));
        self.forget_shares(stored, ledger);
    }

    /// Whatever each worker had read, those that are truly draining fit in the budget.
    pub fn check_drains(&self) {
        for Policy { members, .. } in
            self.shape.policies.iter().filter(|_| self.shape.rule().sharing.is_some() && !self.has_been_unguarded())
        {
            let pods = members.iter().flat_map(|n| self.workloads[*n].cluster.pods.iter().map(move |pod| (n, pod)));
            let draining: Vec<_> =
                pods.filter(|(_, pod)| self.is_drained_on_a_share(pod)).map(|(zone, pod)| (zone, &pod.name)).collect();
            assert!(draining.len() <= self.shape.max_unavailable(), "a shared budget: {draining:?} are draining");
            let zones: BTreeSet<_> = draining.iter().map(|(zone, _)| zone).collect();
            assert!(zones.len() <= 1 || !self.is_by_zone(), "a zone: {draining:?} are draining");
        }
    }

    fn is_drained_on_a_share(&self, pod: &Pod) -> bool {
        self.took_share.contains(&pod.uid) && self.apps.is_drained(&pod.uid) && pod.is_staying()
    }

    /// A pod may take a share, be restored, and later be drained without one because it is down.
    fn forget_shares(&mut self, stored: &Ledger, ledger: &Ledger) {
        let ended = stored.procedures.iter();
        for procedure in ended.filter(|old| !ledger.procedures.iter().any(|p| p.uid == old.uid && p.id <= old.id)) {
            self.took_share.remove(&procedure.uid);
        }
    }
}

/// Whether it lacks a pod that cannot come until its others have gone. Of two such, one has to go first.
fn is_stranded(cluster: &Cluster) -> bool {
    let Some(deployment) = cluster.as_deployment().filter(Deployment::recreates) else { return false };
    let is_old = |pod: &Pod| deployment.replica_set_of(pod).is_some_and(|set| !deployment.is_current(set));
    let staying = || cluster.pods.iter().filter(|pod| pod.is_staying());
    staying().count() < cluster.set.replicas as usize && staying().any(|pod| pod.ready && is_old(pod))
}

/// How many of the pods that it wants are not up.
fn short(cluster: &Cluster) -> usize {
    (cluster.set.replicas as usize)
        .saturating_sub(cluster.pods.iter().filter(|pod| pod.ready && pod.is_staying()).count())
}
