//! What is each one's next step? A procedure starts, is prepared, is cleared, and ends in a `finish`, whether or not its
//! pod has left.

mod actions;
mod ahead;
mod asks;
mod ending;
mod joining;
mod marks;
pub mod out_of_service;
mod outcome;
mod preparing;
mod start;
pub mod summary;
#[cfg(test)]
mod tests;
mod votes;
mod wake;

pub use actions::{actions, next_action};
pub use asks::next_rounds;
pub use preparing::{clearance, obstacle_to_go};

use super::deployment::recreate;
use super::facts::Facts;
use super::limits::sharing;
use super::{Action, Notice, stateful_set};
use crate::domain::model::*;

/// Moves on each procedure that there is, and takes up those that only a pod's mark or a lost ordinal tells of.
pub fn advance(facts: &mut Facts, notices: &mut Vec<Notice>) {
    marks::recover(facts, notices);
    facts.choose_victims();
    confirm(facts, notices);
    // Newest first, so that an overtaken procedure sees what became of the one that overtook it.
    for index in (0..facts.ledger.procedures.len()).rev() {
        match advanced(facts, facts.ledger.procedures[index].clone(), notices) {
            Some(procedure) => facts.ledger.procedures[index] = procedure,
            None => _ = facts.ledger.procedures.remove(index),
        }
    }
    for (ordinal, uid, exit) in stateful_set::unreported_losses(facts) {
        let mut procedure = votes::open(facts, &facts.view.pod_name(ordinal), &uid, Some(ordinal), Cause::ScaleDown);
        procedure.begin_ending(EndStep::Finishing, exit, facts.view.now);
        facts.ledger.procedures.push(procedure);
    }
    joining::begin(facts, notices);
    facts.choose_victims();
}

/// Starts the procedures whose turn has come. Returns what must be done before more can start.
pub fn begin(facts: &mut Facts, notices: &mut Vec<Notice>) -> Vec<Action> {
    let mut wishes = start::begin(facts, notices);
    facts.ledger.next = ahead::next(facts);
    wishes.extend(ahead::action(facts));
    wishes
}

/// None once it is over.
fn advanced(facts: &mut Facts, mut procedure: Procedure, notices: &mut Vec<Notice>) -> Option<Procedure> {
    let (view, overtaken) = (facts.view, facts.overtaker(&procedure).is_some());
    if joining::is_dropped(facts, &procedure) {
        return None;
    }
    let is_paused = view.procedure_paused_by(&procedure).is_some();
    procedure.timer.note_pause(is_paused, view.now);
    votes::take_answers(facts, &mut procedure);
    votes::drop_absent(facts, &mut procedure, notices);
    recreate::forget_wanted_templates(view, &mut procedure);
    if procedure.is_under_way() {
        summary::note_release(facts, &mut procedure);
        match view.staying_pod(&procedure) {
            Some(pod) => preparing::advance(facts, &mut procedure, pod, overtaken, notices),
            None => ending::note_departure(facts, &mut procedure, notices),
        }
    }
    out_of_service::settle(facts, &mut procedure);
    if procedure.is_under_way() || overtaken || !ending::advance(facts, &mut procedure, notices) {
        return Some(procedure);
    }
    let outcome = outcome::of(facts, &procedure).unwrap_or(Outcome::Left);
    if procedure.cause != Cause::ScaleUp && !summary::is_on_record(&facts.ledger, &procedure) {
        let past = summary::record(facts, procedure, &outcome);
        facts.ledger.remember(past);
    }
    None
}

/// Drops each new procedure whose share of a budget another workload has taken. This is sound only on a view that was
/// read after the ledger was stored.
fn confirm(facts: &mut Facts, notices: &mut Vec<Notice>) {
    for index in (0..facts.ledger.procedures.len()).rev() {
        let procedure = &facts.ledger.procedures[index];
        if procedure.unconfirmed && sharing::has_lost_share(facts, procedure) {
            facts.ledger.procedures.remove(index);
        } else if procedure.unconfirmed {
            notices.push(start::announcement(&facts.ledger, procedure));
            facts.ledger.procedures[index].unconfirmed = false;
            facts.ledger.turn.iter_mut().for_each(|turn| turn.taken = turn.taken.saturating_add(1));
        }
    }
}
