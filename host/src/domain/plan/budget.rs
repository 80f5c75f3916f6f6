//! The one budget that every exit shares. It is checked when a procedure starts and again at its "go", whatever a
//! plugin says.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Hold;
use super::planner::Planner;
use super::procedure::{EndStep, Procedure, State};
use crate::domain::model::*;

/// How far a departure has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Start,
    /// The procedure with this id has every "go".
    Go(u64),
}

impl Planner<'_> {
    /// What keeps this pod from taking its next step out, if anything.
    pub fn obstacle(&self, pod: &Pod, stage: Stage) -> Option<Hold> {
        if let Some(lower) = self.must_wait_for(pod) {
            return Some(Hold::LowerPodIsDown(lower));
        }
        match pod.ready {
            true => self.budget_hold(pod, self.unavailable(stage), self.kind.missing()),
            false => self.budget_hold(pod, self.down_and_going(stage), 0),
        }
    }

    fn budget_hold(&self, pod: &Pod, mut others: BTreeSet<&str>, missing: usize) -> Option<Hold> {
        others.remove(pod.name.as_str());
        // An ordinal that is missing and has a procedure is already among the names.
        let named = others.iter().filter(|name| self.kind.is_missing(name)).count();
        let (unnamed, max) = (missing.saturating_sub(named), self.ledger.max_unavailable.max(1) as usize);
        (others.len() + unnamed >= max).then(|| Hold::budget(max, others.into_iter(), unnamed))
    }

    fn must_wait_for(&self, pod: &Pod) -> Option<String> {
        self.kind.must_wait_for(pod, &|lower| self.is_available(lower))
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        let min_ready = self.kind.min_ready();
        pod.ready
            && pod.is_staying()
            && (min_ready == 0 || pod.ready_changed_at.is_some_and(|since| self.reached(since + min_ready)))
    }

    /// The names that count against a pod that is up.
    fn unavailable(&self, stage: Stage) -> BTreeSet<&str> {
        // Of two that are both being prepared the older goes first, or each would wait for the other.
        let yields = |p: &Procedure| matches!(stage, Stage::Go(id) if p.is_preparing() && p.id > id);
        let busy = self.at_work().filter(|p| p.takes_budget() && !yields(p)).map(|p| p.pod.as_str());
        let down = self.view.pods.iter().filter(|pod| !self.is_available(pod) && !self.kind.is_leftover(pod));
        down.map(|pod| pod.name.as_str()).chain(busy).collect()
    }

    /// The names that count against a pod that is already down.
    fn down_and_going(&self, stage: Stage) -> BTreeSet<&str> {
        let going = |p: &&Procedure| match p.state {
            // One that cannot go yet must not keep back another, which may be just what it waits for.
            State::Preparing { .. } => {
                let could_go = |pod: &&Arc<Pod>| !pod.ready && self.must_wait_for(pod).is_none();
                stage == Stage::Start && !p.is_stuck() && self.staying_pod(p).filter(could_go).is_some()
            }
            State::Cleared { .. } => true,
            State::Ending { step, .. } => step == EndStep::Leaving && self.view.pod_by_uid(&p.uid).is_some(),
        };
        self.at_work().filter(|p| p.was_down).filter(going).map(|p| p.pod.as_str()).collect()
    }
}
