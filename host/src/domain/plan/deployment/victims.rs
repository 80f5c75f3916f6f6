//! Chooses the victims, which are the pods that make up a ReplicaSet's surplus. Its own controller would choose anew at
//! each sync, so the gate refuses all its deletes. A victim that has a procedure stays one while there is a surplus.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::domain::model::*;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[derive(Default)]
pub struct Victims<'a> {
    /// Each with its cause, in the order in which they are to go.
    pub all: Vec<(&'a Arc<Pod>, Cause)>,
    /// The healthy pods of each ReplicaSet that has victims yet to be chosen among them. As with ordinals, the one
    /// that Kubernetes would take first comes last.
    pub choice: Vec<(&'a Arc<Pod>, Cause)>,
    /// The same causes, by UID.
    causes: BTreeMap<&'a str, Cause>,
}

impl Victims<'_> {
    pub fn cause_of(&self, pod: &Pod) -> Option<Cause> {
        self.causes.get(pod.uid.as_str()).copied()
    }
}

/// What makes a pod a victim before any other, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum VictimRank {
    /// The procedure with this id is taking it away as a victim.
    Pinned(u64),
    /// It is leaving for another cause, or that is being undone.
    Busy,
    Released,
    Down,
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
        let in_own_order = ranked(view, ledger, set, chosen);
        let mut ranked = in_own_order.clone();
        ranked.sort_by_key(|(rank, _)| *rank);
        victims.all.extend(ranked[..surplus].iter().map(|(_, pod)| (*pod, cause)));
        if ranked[surplus - 1].0 >= VictimRank::Chosen {
            let healthy = in_own_order.iter().rev().filter(|(rank, _)| *rank >= VictimRank::Chosen);
            victims.choice.extend(healthy.map(|(_, pod)| (*pod, cause)));
        }
    }
    let holds = ledger.holds_deployment;
    victims.all.extend(view.detached_pods().filter_map(|pod| Some((pod, cause_of_detached(deployment, holds, pod)?))));
    for (pod, cause) in &mut victims.all {
        *cause = pinning(ledger, pod).map_or(*cause, |procedure| procedure.cause);
    }
    victims.causes = victims.all.iter().map(|(pod, cause)| (pod.uid.as_str(), *cause)).collect();
    victims
}

fn pinning<'l>(ledger: &'l Ledger, pod: &Pod) -> Option<&'l Procedure> {
    ledger.under_way(pod).filter(|procedure| matches!(procedure.cause, Cause::ScaleDown | Cause::Rollout))
}

/// No ReplicaSet counts a detached pod, so it is a victim as soon as its template is not wanted.
fn cause_of_detached(deployment: &Deployment, holds: bool, pod: &Pod) -> Option<Cause> {
    match deployment.former_set_of(pod) {
        // The others are given back, since only their ReplicaSet can keep new pods from starting beside them.
        Some(_) if !holds || deployment.recreates() => None,
        Some(set) if deployment.replicas > 0 && deployment.is_current(set) => None,
        _ if deployment.replicas == 0 || !holds => Some(Cause::ScaleDown),
        _ => Some(Cause::Rollout),
    }
}

/// The ReplicaSet's pods, in the order in which its own controller would take them.
fn ranked<'a>(
    view: &'a View,
    ledger: &Ledger,
    set: &ReplicaSet,
    chosen: Option<&str>,
) -> Vec<(VictimRank, &'a Arc<Pod>)> {
    let mut crowds: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    view.staying_pods().for_each(|pod| *crowds.entry(pod.node.as_deref()).or_default() += 1);
    let rank = |pod: &Pod| match pinning(ledger, pod) {
        Some(procedure) => VictimRank::Pinned(procedure.id),
        None if ledger.current(&pod.name).is_some() => VictimRank::Busy,
        None if pod.is_released() => VictimRank::Released,
        None if !pod.ready => VictimRank::Down,
        None if ledger.is_requested(&pod.uid) => VictimRank::Requested,
        None if chosen == Some(&pod.name) => VictimRank::Chosen,
        None => VictimRank::Healthy,
    };
    let mut ranked: Vec<_> = view.staying_pods().filter(|pod| set.owns(pod)).map(|pod| (rank(pod), pod)).collect();
    ranked.sort_by_cached_key(|(_, pod)| kubernetes_rank(pod, crowds[&pod.node.as_deref()]));
    ranked
}

/// The order of a ReplicaSet's own controller: the lowest goes first.
fn kubernetes_rank(pod: &Pod, on_its_node: usize) -> impl Ord + use<> {
    let progress = match pod.phase {
        PodPhase::Pending => 0,
        PodPhase::Unknown => 1,
        _ => 2,
    };
    let cost: i32 = pod.annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
    let ready_since = pod.ready_changed_at.filter(|_| pod.ready);
    let restarts = pod.containers.iter().filter(|it| !it.init).map(|it| it.restarts).max();
    let highest_first = (on_its_node, ready_since, restarts, pod.created_at, pod.name.clone());
    (pod.node.is_some(), progress, pod.ready, cost, Reverse(highest_first))
}
