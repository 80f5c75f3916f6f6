//! How each pod stands: whether it is wanted, up, or merely left lying about.

use std::sync::Arc;

use super::Facts;
use super::census::Census;
use crate::domain::model::*;
use crate::domain::plan::times::{START_TAKES, TERMINATION_LAGS, UNDO_SHOWS};

impl<'a> Facts<'a> {
    pub fn census(&self) -> &Census<'a> {
        self.census.get_or_init(|| {
            let View { pods, kind, now, .. } = self.view;
            let waiting_since = Some(kind.min_ready()).filter(|it| *it > 0).map(|it| Time(now.0.saturating_sub(it)));
            let doubtful =
                in_order(pods.unusual().chain(waiting_since.into_iter().flat_map(|it| pods.changed_since(it))));
            let doubtful = || doubtful.iter().map(|&pod| &**pod);
            let not_up = doubtful().filter(|pod| !self.is_available(pod) || pod.is_released());
            let routes = kind.deployment().and_then(|it| it.release.as_ref()).is_some_and(|it| it.routed.is_some());
            let idle = routes.then(|| pods.alike_to(None, |pod| self.is_idle(pod))).into_iter().flatten();
            let counts = |pod: &&Pod| !self.is_leftover(pod) && !self.is_idle(pod);
            Census {
                pods,
                not_up: not_up.chain(idle.map(AsRef::as_ref)).map(|pod| pod.name.as_str()).collect(),
                unavailable: doubtful().filter(|pod| counts(pod) && !self.is_available(pod)).collect(),
                missing: self.view.missing(),
            }
        })
    }

    /// Whether the workload wants neither this pod nor another in its place.
    pub fn is_surplus(&self, pod: &Pod) -> bool {
        self.view.kind.is_out_of_range(pod.ordinal) || self.victims.cause_of(pod) == Some(Cause::ScaleDown)
    }

    pub fn is_victim(&self, pod: &Pod) -> bool {
        self.victims.cause_of(pod).is_some()
    }

    pub fn has_pods_out_of_range(&self) -> bool {
        self.view.pods_out_of_range().next().is_some()
    }

    pub fn surplus_pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let victims = self.victims.all.iter().filter(|(_, cause)| *cause == Cause::ScaleDown);
        self.view.pods_out_of_range().chain(victims.map(|(pod, _)| *pod))
    }

    /// Whether it should have ended long ago, as on a dead node. Only a StatefulSet cannot replace such a pod.
    pub fn is_stuck(&self, pod: &Pod) -> bool {
        !self.view.owner.is_stateful_set()
            && pod.ends_at.is_some_and(|end| self.clock.has_passed_or_wake(end + TERMINATION_LAGS))
    }

    /// Whether it counts for nothing, since its owner carries on without it.
    pub fn is_leftover(&self, pod: &Pod) -> bool {
        pod.is_finished() && self.view.kind.set().is_none() || self.is_stuck(pod)
    }

    pub fn has_gone(&self, procedure: &Procedure) -> bool {
        self.view.pod_by_uid(&procedure.uid).is_none_or(|pod| self.is_leftover(pod))
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        let min_ready = self.view.kind.min_ready();
        let has_lasted = |since: Time| self.clock.has_passed_or_wake(since + min_ready);
        pod.ready && pod.is_staying() && (min_ready == 0 || pod.ready_changed_at.is_some_and(has_lasted))
    }

    /// Whether the pod is ready, or else has kept running. It may need a peer that is down in order to be ready.
    pub fn has_come_up(&self, pod: &Pod) -> bool {
        let keeps_running = |container: &Container| match container.state {
            ContainerState::Running(since) => {
                self.clock.has_passed_or_wake(since.unwrap_or(pod.created_at) + START_TAKES)
            }
            _ => false,
        };
        let mut containers = pod.containers.iter().filter(|container| !container.init);
        pod.is_staying() && (pod.ready || pod.has_started() && containers.all(keeps_running))
    }

    /// Many apps fail their probe while they drain, and for a moment after the undo. Such a pod is not broken.
    pub fn could_serve(&self, pod: &Pod) -> bool {
        let undoing = self.ledger.procedures.iter().filter(|p| p.uid == pod.uid && !p.was_down).map(|p| &p.summary);
        let undone = self.ledger.history.iter().filter(|past| past.uid == pod.uid).map(|past| &past.summary);
        let mut called_off_at = undoing.chain(undone).filter_map(|summary| summary.held_until);
        pod.ready
            || self.ledger.under_way(pod).is_some_and(|procedure| !procedure.was_down)
            || called_off_at.any(|at| !self.clock.has_passed_or_wake(at + UNDO_SHOWS))
    }

    /// Whether neither the pod nor any before it in its place has run.
    pub fn never_ran(&self, pod: &Pod) -> bool {
        !pod.has_run()
            && match &self.view.kind {
                Kind::StatefulSet(set) => is_first_in_its_place(self, set, pod),
                Kind::Deployment(_) => true,
                Kind::Other => false,
            }
    }
}

/// Whether nothing ran in the pod's place before it.
fn is_first_in_its_place(Facts { view, ledger, .. }: &Facts, set: &Set, pod: &Pod) -> bool {
    // The controller makes the claims just before the pod, and timestamps are whole seconds.
    let is_fresh = |claim: &&Claim| !claim.seeded && claim.created_at + SECOND >= pod.created_at;
    // With no claim there is no evidence: another pod may have run, and joined, while no host was looking.
    !set.claim_templates.is_empty()
        && pod.ordinal.is_none_or(|ordinal| !ledger.ordinals.members.contains(&ordinal))
        && view.claims_of(pod.ordinal).filter(is_fresh).count() == set.claim_templates.len()
}
