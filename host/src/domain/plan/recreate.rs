//! A Deployment with the strategy `Recreate` makes no pod until all the old ones have gone. So its first healthy pod
//! passes the windows and the shared budgets for them all, and the rest must then follow.

use std::sync::Arc;

use super::planner::Planner;
use super::procedure::Procedure;
use crate::domain::model::*;

impl<'a> Planner<'a> {
    /// Whether the pod must go before any of its Deployment's new pods can come.
    pub fn is_recreated(&self, pod: &Pod) -> bool {
        let recreates = self.view.deployment.as_ref().is_some_and(|deployment| deployment.recreates());
        recreates && self.victims.cause_of(pod).is_some() && self.kind.is_outdated(pod)
    }

    /// The hashes of the ReplicaSets that the procedure's healthy pod would commit the Deployment to empty.
    pub fn emptied_with(&self, pod: &Pod, cause: Cause) -> Vec<String> {
        let commits = cause == Cause::Rollout && pod.ready && self.is_recreated(pod);
        let has_pods = |set: &&ReplicaSet| commits && self.view.pods.iter().any(|pod| set.owns(pod));
        self.old_replica_sets().filter(has_pods).filter_map(|set| set.hash.clone()).collect()
    }

    /// A template that has been wanted again needs a window and a share of its own the next time.
    pub fn forget_wanted_templates(&self, procedure: &mut Procedure) {
        procedure.empties.retain(|hash| self.old_replica_sets().any(|set| set.hash.as_ref() == Some(hash)));
    }

    fn old_replica_sets(&self) -> impl Iterator<Item = &'a ReplicaSet> {
        let deployment = self.view.deployment.as_deref().into_iter();
        deployment.flat_map(|it| it.replica_sets.iter().map(Arc::as_ref).filter(|set| !it.is_current(set)))
    }

    /// Whether a healthy pod has left before this one, so that stopping now would only keep the Deployment short.
    pub fn must_follow(&self, pod: &Pod) -> bool {
        let commits = |p: &Procedure| {
            pod.labels.get(HASH_LABEL).is_some_and(|hash| p.empties.contains(hash)) && self.staying_pod(p).is_none()
        };
        self.is_recreated(pod) && self.procedures.iter().any(commits)
    }

    /// A healthy pod that has yet to pass the windows and the shared budgets for the rest.
    pub fn first_to_recreate(&self) -> Option<&'a Arc<Pod>> {
        let mut victims = self.victims.all.iter().map(|(pod, _)| *pod);
        victims.find(|pod| pod.ready && self.is_recreated(pod)).filter(|pod| !self.must_follow(pod))
    }

    /// Whether it lacks pods that it can get only by taking a share of a budget, so that waiting for them is no use.
    pub fn is_stranded(&self) -> bool {
        self.first_to_recreate().is_some() && self.kind.missing() > 0
    }

    /// Whether such a workload is waiting for a share. A drain that waits for its pods in turn must give its own back.
    pub fn keeps_one_stranded(&self) -> bool {
        let waits = |peer: &Self| peer.ledger.turn.as_ref().is_some_and(|turn| turn.held_by.is_some());
        let mut peers = self.ledger.shared.iter().flat_map(|budget| self.peers(&budget.policy));
        !self.is_stranded() && peers.any(|peer| waits(peer) && peer.is_stranded())
    }
}
