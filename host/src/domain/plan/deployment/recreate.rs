//! A Deployment or a StatefulSet with the strategy `Recreate` makes no pod until all the old ones have gone. So its first healthy pod
//! passes the windows and the shared budgets for them all, and the rest must then follow.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;

/// Whether the pod must go before any of its workload's new pods can come.
pub fn takes(facts: &Facts, pod: &Pod) -> bool {
    match &facts.view.kind {
        Kind::Deployment(it) => it.recreates() && facts.is_victim(pod) && it.is_outdated(pod),
        Kind::StatefulSet(set) => set.strategy == Strategy::Recreate && set.is_behind(pod),
        Kind::Other => false,
    }
}

/// The hashes of the ReplicaSets that this healthy pod's departure would commit the Deployment to empty.
pub fn emptied_with(facts: &Facts, pod: &Pod, cause: Cause) -> Vec<String> {
    let commits = cause == Cause::Rollout && pod.ready && takes(facts, pod);
    let has_pods = |set: &&ReplicaSet| commits && facts.view.pods.samples().any(|pod| set.owns(pod));
    old_replica_sets(facts.view).filter(has_pods).filter_map(|set| set.hash.clone()).collect()
}

/// A template that has been wanted again needs a window and a share of its own the next time.
pub fn forget_wanted_templates(view: &View, procedure: &mut Procedure) {
    procedure.empties.retain(|hash| old_replica_sets(view).any(|set| set.hash.as_ref() == Some(hash)));
}

fn old_replica_sets(view: &View) -> impl Iterator<Item = &ReplicaSet> {
    let deployment = view.kind.deployment().into_iter();
    deployment.flat_map(|it| it.replica_sets.iter().map(AsRef::as_ref).filter(|set| !it.is_current(set)))
}

/// Whether a healthy pod has left before this one, so that stopping now would only keep the Deployment short.
pub fn must_follow(facts: &Facts, pod: &Pod) -> bool {
    let commits = |p: &Procedure| {
        let empties = match facts.view.kind {
            Kind::StatefulSet(_) => p.cause == Cause::Rollout && !p.was_down && facts.view.successor(p).is_none(),
            _ => pod.labels.get(HASH_LABEL).is_some_and(|hash| p.empties.contains(hash)),
        };
        empties && facts.view.staying_pod(p).is_none()
    };
    takes(facts, pod) && facts.ledger.procedures.iter().any(commits)
}

/// A healthy pod that has yet to pass the windows and the shared budgets for the rest.
pub fn first_pod<'a>(facts: &Facts<'a>) -> Option<&'a Pod> {
    let of_set =
        facts.view.kind.set().filter(|set| set.strategy == Strategy::Recreate).map(|_| facts.view.outdated_pods());
    let mut due = facts.victims.all.iter().map(|&(pod, _)| pod).chain(of_set.into_iter().flatten()).map(AsRef::as_ref);
    due.find(|pod| pod.ready && pod.is_staying() && takes(facts, pod)).filter(|pod| !must_follow(facts, pod))
}

/// Whether it lacks pods that it can get only by taking a share of a budget, so that waiting for them is no use.
pub fn is_stranded(facts: &Facts) -> bool {
    first_pod(facts).is_some() && facts.view.missing() > 0
}

/// Whether such a workload is waiting for a share. A drain that waits for its pods in turn must give its own back.
pub fn keeps_one_stranded(facts: &Facts) -> bool {
    let waits = |peer: &Facts| peer.ledger.turn.as_ref().is_some_and(|turn| turn.held_by.is_some());
    let mut peers = facts.ledger.shared.iter().flat_map(|budget| facts.peers(&budget.policy));
    !is_stranded(facts) && peers.any(|peer| waits(peer) && is_stranded(peer))
}
