//! Chooses which pods make up a ReplicaSet's surplus. Its own controller would choose anew at each sync, so the gate
//! refuses all its deletes. A victim that has a procedure stays one for as long as there is a surplus.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::planner::Planner;
use super::surplus::Victims;
use crate::domain::model::*;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// What makes a pod a victim before any other, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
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

impl<'a> Planner<'a> {
    pub fn choose_victims(&mut self) {
        let mut victims = Victims::default();
        let Some(deployment) = self.view.deployment.as_deref() else { return };
        for set in deployment.replica_sets.iter().filter(|_| self.ledger.holds_surplus) {
            let (surplus, cause) = (deployment.surplus(set, &self.view.pods), deployment.cause_for(set));
            if surplus == 0 {
                continue;
            }
            let by_rank = self.ranked(set);
            let mut ranked = by_rank.clone();
            ranked.sort_by_key(|(standing, _)| *standing);
            for (standing, pod) in &ranked[..surplus] {
                let pinned = self.under_way(pod).filter(|_| matches!(standing, Standing::Pinned(_)));
                victims.all.push((pod, pinned.map_or(cause, |procedure| procedure.cause)));
            }
            if ranked[surplus - 1].0 >= Standing::Chosen {
                let healthy = by_rank.iter().rev().filter(|(standing, _)| *standing >= Standing::Chosen);
                victims.choice.extend(healthy.map(|(_, pod)| (*pod, cause)));
            }
        }
        victims.all.extend(self.strays(deployment).map(|pod| (pod, Cause::ScaleDown)));
        victims.causes = victims.all.iter().map(|(pod, cause)| (pod.uid.as_str(), *cause)).collect();
        self.victims = victims;
    }

    /// The detached pods that nobody wants gone any more, and whose ReplicaSet is not there to take them back.
    fn strays(&self, deployment: &Deployment) -> impl Iterator<Item = &'a Arc<Pod>> {
        let has_set =
            |pod: &Pod| deployment.replica_sets.iter().any(|set| set.hash.as_ref() == pod.labels.get(DETACHED));
        let is_requested = |pod: &Pod| self.ledger.requests.iter().any(|request| request.uid == pod.uid);
        let detached = self.view.pods.iter().filter(|pod| pod.is_staying() && pod.is_detached());
        detached.filter(move |pod| !has_set(pod) && !is_requested(pod))
    }

    /// The ReplicaSet's pods, in the order in which its own controller would take them.
    fn ranked(&self, set: &ReplicaSet) -> Vec<(Standing, &'a Arc<Pod>)> {
        let staying = || self.view.pods.iter().filter(|pod| pod.is_staying());
        let mut crowds: BTreeMap<Option<&str>, usize> = BTreeMap::new();
        staying().for_each(|pod| *crowds.entry(pod.node.as_deref()).or_default() += 1);
        let chosen = self.chosen();
        let mut ranked: Vec<_> =
            staying().filter(|pod| set.owns(pod)).map(|pod| (self.standing(pod, chosen), pod)).collect();
        ranked.sort_by_cached_key(|(_, pod)| kubernetes_rank(pod, crowds[&pod.node.as_deref()]));
        ranked
    }

    fn standing(&self, pod: &Pod, chosen: Option<&str>) -> Standing {
        match self.under_way(pod).filter(|p| matches!(p.cause, Cause::ScaleDown | Cause::Rollout)) {
            Some(procedure) => Standing::Pinned(procedure.id),
            None if self.current(&pod.name).is_some() => Standing::Busy,
            None if pod.is_released() => Standing::Released,
            None if !pod.ready => Standing::Down,
            None if self.ledger.requests.iter().any(|request| request.uid == pod.uid) => Standing::Requested,
            None if chosen == Some(&pod.name) => Standing::Chosen,
            None => Standing::Healthy,
        }
    }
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
