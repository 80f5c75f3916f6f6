//! The one budget that every exit shares.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::planner::Planner;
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
    pub fn obstacle(&self, pod: &Pod, stage: Stage) -> Option<String> {
        if let Some(lower) = self.unready_below(pod) {
            return Some(format!("waiting for {lower} to be ready, or the set would not recreate this pod"));
        }
        let max = self.ledger.max_unavailable.max(1) as usize;
        let (mut others, missing) =
            if pod.ready { (self.unavailable(stage), self.missing()) } else { (self.down_and_going(stage), 0) };
        others.remove(pod.name.as_str());
        // An ordinal that is missing and has a procedure is already among the names.
        let named = others.iter().filter(|name| self.is_missing(name)).count();
        let unnamed = missing.saturating_sub(named);
        if others.len() + unnamed < max {
            return None;
        }
        let mut names: Vec<String> = others.iter().take(3).map(|name| name.to_string()).collect();
        match others.len() - names.len() + unnamed {
            0 => {}
            more if names.is_empty() => names.push(format!("{more} missing")),
            more => names.push(format!("{more} more")),
        }
        Some(format!("waiting for the budget: maxUnavailable is {max}, taken by {}", names.join(", ")))
    }

    fn is_missing(&self, name: &str) -> bool {
        let ordinal = split_ordinal(name).map(|(_, ordinal)| ordinal);
        self.view.set.is_some() && self.view.pod(name).is_none() && !self.view.is_out_of_range(ordinal)
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        let min_ready = self.view.set.as_ref().map_or(0, |set| set.min_ready);
        pod.ready
            && pod.is_staying()
            && (min_ready == 0 || pod.ready_changed_at.is_some_and(|since| self.reached(since + min_ready)))
    }

    /// The names that count against a pod that is up.
    fn unavailable(&self, stage: Stage) -> BTreeSet<&str> {
        // Of two that are both being prepared the older goes first, or each would wait for the other.
        let yields = |p: &ProcedureRecord| matches!(stage, Stage::Go(id) if p.phase == Phase::Preparing && p.id > id);
        let busy = self.ledger.at_work().filter(|p| p.takes_budget() && !yields(p)).map(|p| p.pod.as_str());
        // Other owners leave finished pods lying about after they have replaced them.
        let counts = |pod: &Pod| !self.is_available(pod) && (self.view.set.is_some() || !pod.is_finished());
        self.view.pods.iter().filter(|pod| counts(pod)).map(|pod| pod.name.as_str()).chain(busy).collect()
    }

    /// The names that count against a pod that is already down.
    fn down_and_going(&self, stage: Stage) -> BTreeSet<&str> {
        let going = |p: &&ProcedureRecord| match p.phase {
            // One that cannot go yet must not keep back another, which may be just what it waits for.
            Phase::Preparing => {
                let could_go = |pod: &&Arc<Pod>| !pod.ready && self.unready_below(pod).is_none();
                stage == Stage::Start && !p.is_stuck() && self.staying_pod(p).filter(could_go).is_some()
            }
            Phase::Cleared => true,
            Phase::Leaving => self.view.pod_by_uid(&p.uid).is_some(),
            Phase::Finishing | Phase::Lost | Phase::Paused => false,
        };
        self.ledger.at_work().filter(|p| p.was_down).filter(going).map(|p| p.pod.as_str()).collect()
    }

    /// Under `OrderedReady`, the lowest pod whose state would keep this one from being recreated.
    fn unready_below(&self, pod: &Pod) -> Option<String> {
        let set = self.view.set.as_ref().filter(|set| set.ordered && !self.view.is_out_of_range(pod.ordinal))?;
        let mut pods = self.view.pods.iter().skip_while(|p| p.ordinal < Some(set.first_ordinal));
        let mut next_is_up = |n: &u32| pods.next().is_some_and(|p| p.ordinal == Some(*n) && self.is_available(p));
        (set.first_ordinal..pod.ordinal?).find(|n| !next_is_up(n)).map(|n| self.view.pod_name(n))
    }
}
