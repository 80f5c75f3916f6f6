//! One planning pass, in order. It brings the ledger up to date, and acts only on a ledger that is already stored.

use super::planner::Planner;
use super::{Action, Memory, Step};
use crate::domain::model::{Ledger, View};

/// The next step for a workload. `stored` is None if it has no Guard yet.
pub fn plan(view: &View, stored: Option<&Ledger>, memory: &Memory) -> Step {
    let mut planner = Planner::new(view, stored.cloned().unwrap_or_default(), memory);
    planner.note_successors();
    planner.note_absences();
    planner.settle_gates();
    planner.settle_shared_budgets();
    let has_detached_pods = view.pods.iter().any(|pod| pod.is_staying() && pod.is_detached());
    if stored.is_none() && planner.ledger.policies.is_empty() && !has_detached_pods {
        return planner.act_or_rest(planner.stray_anchors());
    }
    planner.note_members();
    planner.note_retention();
    planner.record_unprepared();
    planner.expire_requests();
    planner.note_overdue_evictions();
    planner.recover_procedures();
    planner.choose_victims();
    planner.confirm_procedures();
    planner.advance_procedures();
    planner.record_lost();
    planner.choose_victims();
    planner.start_procedures();
    planner.detach_for_roll_forward();
    planner.note_readiness();
    planner.note_unused_releases();
    planner.describe();

    let ledger = planner.to_ledger();
    if stored != Some(&ledger) {
        return Step::Store { ledger, notices: planner.notices };
    }
    if let Some(action) = planner.next_of(planner.actions()) {
        return Step::Act(action);
    }
    let has_no_policy = ledger.policies.is_empty() && ledger.expected.is_empty();
    if has_no_policy && ledger.procedures.is_empty() && !has_detached_pods && planner.actions().is_empty() {
        return Step::Dissolve;
    }
    match planner.next_round() {
        Some(round) => Step::Ask(round),
        None => planner.act_or_rest(planner.precautions()),
    }
}

impl Planner<'_> {
    fn act_or_rest(&self, actions: Vec<Action>) -> Step {
        self.next_of(actions).map_or_else(|| Step::Rest(self.wake.get()), Step::Act)
    }

    fn advance_procedures(&mut self) {
        // Newest first, so that an overtaken procedure sees what became of the one that overtook it.
        for index in (0..self.procedures.len()).rev() {
            let mut procedure = self.procedures[index].clone();
            let overtaken = self.overtaker(&procedure).is_some();
            procedure.timer.note_pause(self.paused_by().is_some(), self.view.now);
            self.take_answers(&mut procedure);
            self.drop_absent_voters(&mut procedure);
            self.forget_wanted_templates(&mut procedure);
            if procedure.is_under_way() {
                self.advance_preparation(&mut procedure, overtaken);
            }
            if !procedure.is_under_way() && !overtaken && self.advance_ending(&mut procedure) {
                self.record(&procedure);
                self.procedures.remove(index);
            } else {
                self.procedures[index] = procedure;
            }
        }
    }
}
