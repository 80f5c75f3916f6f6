//! Which pods are due to leave, why, and in what order.

use std::sync::Arc;

use super::planner::Planner;
use crate::domain::model::*;

#[derive(Clone)]
pub struct DuePod<'a> {
    pub pod: &'a Arc<Pod>,
    pub cause: Cause,
    pub fault: Option<Fault>,
}

impl<'a> Planner<'a> {
    /// One cause for each pod that is due, most urgent first.
    pub fn wants(&self) -> Vec<DuePod<'a>> {
        let view = self.view;
        let mut staying: Vec<&'a Arc<Pod>> = view.pods.iter().rev().filter(|pod| pod.is_staying()).collect();
        staying.sort_by_key(|pod| pod.ready);
        let (surplus, kept): (Vec<_>, Vec<_>) = staying.into_iter().partition(|pod| view.is_out_of_range(pod.ordinal));
        let want = |pod, cause| DuePod { pod, cause, fault: None };

        let mut wants = Vec::new();
        if self.ledger.gates.holds {
            wants.extend(surplus.into_iter().map(|pod| want(pod, view.removal_cause())));
        }
        for cause in [Cause::Deletion, Cause::Eviction] {
            let requested = self.ledger.requests.iter().filter(|request| request.cause == cause);
            let pods = requested.filter_map(|request| kept.iter().find(|pod| pod.uid == request.uid));
            wants.extend(pods.map(|pod| want(pod, cause)));
        }
        // The set's check is not asked again once its repair has begun.
        let under_repair =
            |pod: &Pod| self.ledger.current(&pod.name).filter(|p| p.uid == pod.uid && p.is_under_way())?.fault.clone();
        wants.extend(kept.iter().filter_map(|pod| {
            self.fresh_fault(pod).or_else(|| under_repair(pod)).map(|fault| DuePod {
                pod,
                cause: Cause::Repair,
                fault: Some(fault),
            })
        }));
        wants.extend(kept.iter().filter(|pod| self.is_due_for_rollout(pod)).map(|pod| want(pod, Cause::Rollout)));

        let mut seen = std::collections::HashSet::new();
        wants.retain(|want| seen.insert(&want.pod.uid));
        wants
    }

    fn is_due_for_rollout(&self, pod: &Pod) -> bool {
        self.rules_in_force().any(|rule| rule.abilities.holds())
            && self.view.set.as_ref().is_some_and(|set| set.is_outdated(pod))
    }

    /// Whether the cause of a procedure that is under way still holds.
    pub fn is_wanted(&self, procedure: &ProcedureRecord, pod: &Pod) -> bool {
        if procedure.cause.is_removal() {
            return self.ledger.gates.holds
                && self.view.is_out_of_range(pod.ordinal)
                && self.view.removal_cause() == procedure.cause;
        }
        let retired = |vote: &Vote| self.view.rule(&vote.policy).is_some_and(|r| r.state == RuleState::Retired);
        if self.view.is_out_of_range(pod.ordinal) || procedure.votes.iter().any(retired) {
            return false;
        }
        let requested = |cause| self.ledger.request(&pod.uid, cause).is_some();
        match procedure.cause {
            Cause::Deletion => requested(Cause::Deletion),
            Cause::Eviction => requested(Cause::Eviction) && !requested(Cause::Deletion),
            Cause::Repair => !self.fault_has_passed(procedure),
            // A restart never blocks a removal. Until the set's controller has seen a new spec,
            // nobody knows whether the pod is outdated.
            _ => {
                (procedure.was_down || !self.has_surplus())
                    && (self.is_due_for_rollout(pod) || self.revision_is_unknown())
            }
        }
    }

    pub fn revision_is_unknown(&self) -> bool {
        self.view.set.as_ref().is_some_and(|set| set.update_revision.is_none())
    }
}
