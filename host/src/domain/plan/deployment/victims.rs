//! Chooses the victims, which are the pods that make up a ReplicaSet's surplus. Its own controller would choose anew at
//! each sync, so the gate refuses all its deletes. A victim that has a procedure stays one while there is a surplus.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::domain::model::*;

#[derive(Default)]
pub struct Victims<'a> {
    /// Each with its cause, in the order in which they are to go.
    pub all: Vec<(&'a Arc<Pod>, Cause)>,
    /// The ReplicaSets that have victims yet to be chosen among their healthy pods.
    open: Vec<(&'a ReplicaSet, Cause)>,
    /// The victims' causes, by UID.
    causes: BTreeMap<&'a str, Cause>,
}

impl<'a> Victims<'a> {
    pub fn cause_of(&self, pod: &Pod) -> Option<Cause> {
        self.causes.get(pod.uid.as_str()).copied()
    }

    /// Whether policies could choose this pod to be a victim for this cause.
    pub fn is_open_to(&self, ledger: &Ledger, pod: &Pod, cause: Cause) -> bool {
        self.open.iter().any(|(set, of)| set.owns(pod) && *of == cause)
            && rank(ledger, pod, None) == VictimRank::Healthy
    }

    /// All such pods. As with ordinals, the one that Kubernetes would take first comes last.
    pub fn choice(&self, view: &'a View, ledger: &Ledger, cause: Cause) -> Vec<&'a Arc<Pod>> {
        let (lineup, mut choice) = (view.pods.lineup(), Vec::new());
        for (set, _) in self.open.iter().filter(|(_, of)| *of == cause) {
            let healthy = lineup.first(&set.owner.uid, usize::MAX).filter(|pod| self.is_open_to(ledger, pod, cause));
            choice.extend(healthy.sorted_by_cached_key(|pod| lineup.rank(pod)).rev());
        }
        choice
    }
}

/// What makes a pod a victim before any other, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum VictimRank {
    /// The procedure with this id is taking it away as a victim.
    Pinned(u64),
    Released,
    Down,
    /// It is leaving for another cause, or that is being undone. Were this any higher, beginning an eviction could make
    /// its pod the victim, which calls the eviction off, again and again.
    Busy,
    Requested,
    /// The policies that order departures have just named it.
    Chosen,
    Healthy,
}

/// `chosen` is the pod that the policies have just agreed on.
pub fn victims<'a>(view: &'a View, ledger: &Ledger, chosen: Option<&str>) -> Victims<'a> {
    let mut victims = Victims::default();
    let Some(deployment) = view.kind.deployment() else { return victims };
    for set in deployment.replica_sets.iter().filter(|_| ledger.holds_deployment) {
        let (surplus, cause) = (deployment.surplus(set, &view.pods), deployment.cause_for(set));
        if surplus == 0 {
            continue;
        }
        let first = first_of(view, ledger, set, surplus, chosen);
        if first.last().is_some_and(|pod| rank(ledger, pod, chosen) >= VictimRank::Chosen) {
            victims.open.push((set, cause));
        }
        victims.all.extend(first.into_iter().map(|pod| (pod, cause)));
    }
    victims.all.extend(view.detached_pods().filter_map(|pod| Some((pod, cause_of_detached(deployment, ledger, pod)?))));
    for (pod, cause) in &mut victims.all {
        *cause = pinning(ledger, pod).map_or(*cause, |procedure| procedure.cause);
    }
    victims.causes = victims.all.iter().map(|(pod, cause)| (pod.uid.as_str(), *cause)).collect();
    victims
}

fn pinning<'l>(ledger: &'l Ledger, pod: &Pod) -> Option<&'l Procedure> {
    ledger.under_way(pod).filter(|procedure| matches!(procedure.cause, Cause::ScaleDown | Cause::Rollout))
}

/// No ReplicaSet counts a detached pod, so it is a victim as soon as its template is not wanted. One that a
/// scale-down has detached stays a victim until its ReplicaSet is back at the size that wants it.
fn cause_of_detached(deployment: &Deployment, ledger: &Ledger, pod: &Pod) -> Option<Cause> {
    let (holds, wanted_at) = (ledger.holds_deployment, pinning(ledger, pod).and_then(|procedure| procedure.wanted_at));
    let is_only_asked_for =
        deployment.release.is_none() && ledger.is_requested(&pod.uid) && pinning(ledger, pod).is_none();
    match deployment.former_set_of(pod) {
        // The others are given back, since only their ReplicaSet can keep new pods from starting beside them.
        Some(_) if !holds || deployment.recreates() => None,
        Some(set) if deployment.replicas > 0 && deployment.is_current(set) => {
            wanted_at.filter(|size| deployment.wanted(set) < *size).map(|_| Cause::ScaleDown)
        }
        // A paused rollout takes no more pods, so this one leaves for whoever asked, and on their terms.
        Some(set) if deployment.paused && set.replicas > 0 && is_only_asked_for => None,
        _ if deployment.replicas == 0 || !holds => Some(Cause::ScaleDown),
        _ => Some(Cause::Rollout),
    }
}

/// The first `count` of the ReplicaSet's pods, by their rank as victims and then as its own controller would take them.
fn first_of<'a>(
    view: &'a View,
    ledger: &Ledger,
    set: &ReplicaSet,
    count: usize,
    chosen: Option<&str>,
) -> Vec<&'a Arc<Pod>> {
    let (lineup, names) = (view.pods.lineup(), ledger.procedures.iter().map(|it| it.pod.as_str()).chain(chosen));
    let requested = ledger.requests.iter().filter_map(|request| view.pod_by_uid(&request.uid));
    let favoured = view.pods.unusual().chain(names.filter_map(|name| view.pod(name))).chain(requested);
    let favoured = favoured.filter(|pod| pod.is_staying() && set.owns(pod));
    let mut pods = in_order(favoured.chain(lineup.first(&set.owner.uid, count)));
    pods.sort_by_cached_key(|pod| (rank(ledger, pod, chosen), lineup.rank(pod)));
    pods.truncate(count);
    pods
}

fn rank(ledger: &Ledger, pod: &Pod, chosen: Option<&str>) -> VictimRank {
    match pinning(ledger, pod) {
        Some(procedure) => VictimRank::Pinned(procedure.id),
        None if pod.is_released() => VictimRank::Released,
        None if !pod.ready => VictimRank::Down,
        None if ledger.current(&pod.name).is_some() => VictimRank::Busy,
        None if ledger.is_requested(&pod.uid) => VictimRank::Requested,
        None if chosen == Some(&pod.name) => VictimRank::Chosen,
        None => VictimRank::Healthy,
    }
}
