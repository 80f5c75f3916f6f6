//! Which pods are due to leave, why, and in what order. A pod has one cause at a time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::budget::Stage;
use super::planner::Planner;
use super::procedure::Procedure;
use crate::domain::model::*;

#[derive(Clone)]
pub struct DuePod<'a> {
    pub pod: &'a Arc<Pod>,
    pub cause: Cause,
    pub fault: Option<Fault>,
}

impl<'a> DuePod<'a> {
    fn new(pod: &'a Arc<Pod>, cause: Cause) -> Self {
        Self { pod, cause, fault: None }
    }
}

impl<'a> Planner<'a> {
    /// Most urgent first. Within a cause, pods that are down come first, and then the highest or the first victim.
    pub fn due_pods(&self) -> Vec<DuePod<'a>> {
        let mut staying: Vec<&'a Arc<Pod>> = self.view.pods.iter().rev().filter(|pod| pod.is_staying()).collect();
        let turns: HashMap<_, _> =
            self.victims.all.iter().enumerate().map(|(turn, (pod, _))| (&pod.uid, turn)).collect();
        staying.sort_by_key(|pod| (pod.ready, turns.get(&pod.uid)));
        let (surplus, kept): (Vec<_>, Vec<_>) = staying.into_iter().partition(|pod| self.is_surplus(pod));

        let mut due = Vec::new();
        if self.ledger.gates.holds {
            due.extend(surplus.into_iter().map(|pod| DuePod::new(pod, self.removal_cause(pod.ordinal))));
        }
        due.extend(self.requested(&kept, Cause::Deletion));
        // A PDB that refuses an eviction must not stop a rollout, which asks none.
        let stops_rollout = |pod: &Pod| {
            self.victims.cause_of(pod).is_some() && self.pdb_hold(pod, Cause::Eviction, Stage::Start).is_some()
        };
        due.extend(self.requested(&kept, Cause::Eviction).filter(|due| !stops_rollout(due.pod)));
        due.extend(kept.iter().filter_map(|pod| self.due_for_repair(pod)));
        due.extend(kept.iter().filter(|pod| self.is_due_for_rollout(pod)).map(|pod| DuePod::new(pod, Cause::Rollout)));

        let mut seen = HashSet::new();
        due.retain(|due| seen.insert(&due.pod.uid));
        due
    }

    /// In the order in which they were asked for.
    fn requested(&self, pods: &[&'a Arc<Pod>], cause: Cause) -> impl Iterator<Item = DuePod<'a>> {
        let requests = self.ledger.requests.iter().filter(move |request| request.cause == cause);
        let pods = requests.filter_map(|request| pods.iter().find(|pod| pod.uid == request.uid));
        pods.map(move |pod| DuePod::new(pod, cause))
    }

    fn due_for_repair(&self, pod: &'a Arc<Pod>) -> Option<DuePod<'a>> {
        // The set's check is not asked again once its repair has begun.
        let fault = self.fresh_fault(pod).or_else(|| self.under_way(pod)?.fault.clone())?;
        Some(DuePod { pod, cause: Cause::Repair, fault: Some(fault) })
    }

    fn is_due_for_rollout(&self, pod: &Pod) -> bool {
        let is_due = match self.view.deployment {
            Some(_) => self.victims.cause_of(pod) == Some(Cause::Rollout),
            None => self.kind.is_outdated(pod),
        };
        is_due && (!self.ledger.expected.is_empty() || self.rules_in_force().any(|rule| rule.abilities.holds()))
    }

    /// Whether the cause of a procedure that is under way still holds.
    pub fn is_still_due(&self, procedure: &Procedure, pod: &Pod) -> bool {
        let surplus = self.is_surplus(pod);
        let retired = |vote: &Vote| self.view.rule(&vote.policy).is_some_and(|rule| rule.state == RuleState::Retired);
        let requested = |cause| self.ledger.request(&pod.uid, cause).is_some();
        // A policy that no longer covers the cause undoes its part, and the pod then leaves without it.
        let uncovered =
            |vote: &Vote| self.view.rule(&vote.policy).is_some_and(|rule| !rule.causes.contains(procedure.cause));
        match procedure.cause {
            _ if procedure.votes.iter().any(uncovered) => false,
            Cause::ScaleDown | Cause::Shutdown => {
                self.ledger.gates.holds && surplus && self.removal_cause(pod.ordinal) == procedure.cause
            }
            _ if surplus || procedure.votes.iter().any(retired) => false,
            Cause::Deletion => requested(Cause::Deletion),
            Cause::Eviction => requested(Cause::Eviction) && !requested(Cause::Deletion),
            Cause::Repair => !self.fault_has_passed(procedure),
            Cause::Rollout => {
                // A restart never blocks a removal.
                let blocks_removal = !procedure.was_down && self.has_surplus();
                !blocks_removal && (self.is_due_for_rollout(pod) || self.kind.revision_is_unknown())
            }
        }
    }
}
