//! Moves on a procedure whose pod has left or is staying after all. It ends only once every policy has finished,
//! and an undo waits until no admitted delete can still land.

use super::{marks, outcome, summary, votes};
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::times::{RETIRED_FINISHES, RETIRED_LASTS};
use crate::domain::plan::{Notice, limits, stateful_set};

/// The pod has gone or is going, so this settles on whose word.
pub fn note_departure(facts: &mut Facts, procedure: &mut Procedure, notices: &mut Vec<Notice>) {
    let (view, pod) = (facts.view, facts.view.pod_by_uid(&procedure.uid));
    let was_cleared = facts.left_on_its_go(procedure);
    let exit = match was_cleared {
        true if procedure.is_waived() => Exit::Forced,
        true => Exit::Agreed,
        false if view.released.contains(&procedure.pod) || pod.is_some_and(|pod| pod.is_released()) => Exit::Forced,
        false => Exit::Unapproved,
    };
    if exit == Exit::Agreed && procedure.cause == Cause::ScaleDown {
        notices.extend(stateful_set::note_drained(facts, procedure));
    }
    if was_cleared && procedure.cause == Cause::Repair {
        notices.extend(limits::repairs::count(facts, procedure));
    }
    // It may have started since the host last looked, unless its policies were asked just now.
    procedure.never_ran &= exit == Exit::Agreed && !pod.is_some_and(|pod| pod.has_run());
    summary::close(facts, procedure, Some(exit));
    procedure.begin_ending(EndStep::Leaving, exit, view.now);
}

/// Returns whether the procedure is over.
pub fn advance(facts: &mut Facts, procedure: &mut Procedure, notices: &mut Vec<Notice>) -> bool {
    let (view, outcome) = (facts.view, outcome::of(facts, procedure));
    let is_out_of_range = view.kind.is_out_of_range(procedure.ordinal);
    give_up_retired_votes(facts, procedure, outcome.is_some(), notices);
    if procedure.end_step() == Some(EndStep::Lost) {
        if is_out_of_range {
            return stateful_set::close_loss(facts, procedure, notices);
        }
        procedure.enter(EndStep::Leaving, view.now);
        procedure.ask_afresh();
    }
    let Some(outcome) = outcome else {
        let is_away = is_out_of_range && view.pod(&procedure.pod).is_none();
        procedure.enter(if is_away { EndStep::Paused } else { EndStep::Leaving }, view.now);
        return facts.ledger.policies.is_empty() && !has_pending_action(facts, procedure);
    };
    if !finish(facts, procedure, &outcome, notices) {
        return false;
    }
    if outcome == Outcome::Lost {
        procedure.enter(EndStep::Lost, view.now);
        return stateful_set::close_loss(facts, procedure, notices);
    }
    let message = match procedure.cause {
        Cause::ScaleUp => format!("the scale-up of {} is over", procedure.pod),
        cause => format!("the {cause} of {} is over: {outcome}", procedure.pod),
    };
    // A rollout's pod has had the event of its delete, and coming back is no news.
    let is_as_expected = procedure.cause == Cause::Rollout && matches!(outcome, Outcome::Replaced(_));
    notices.push(Notice::of(procedure, if is_as_expected { "Rolled" } else { "Finished" }, message));
    true
}

/// Returns whether nothing is left to do for this outcome.
fn finish(facts: &Facts, procedure: &mut Procedure, outcome: &Outcome, notices: &mut Vec<Notice>) -> bool {
    if procedure.note_lost(*outcome == Outcome::Lost) && matches!(outcome, Outcome::Replaced(_)) {
        procedure.ask_afresh();
    }
    procedure.enter(EndStep::Finishing, facts.view.now);
    notices.extend(votes::deadline_warning(facts, procedure));
    let is_paused = facts.view.procedure_paused_by(procedure).is_some();
    for index in (0..procedure.votes.len()).filter(|_| !is_paused) {
        if votes::is_past_deadline(facts, procedure, &procedure.votes[index]) {
            procedure.votes[index].verdict = Verdict::Done;
        }
    }
    let undo_must_wait = *outcome == Outcome::CalledOff && facts.delete_may_land(procedure);
    let keeps_slot = || limits::awaits_start(facts, procedure) && !facts.ledger.policies.is_empty();
    procedure.is_concluded() && !undo_must_wait && !keeps_slot() && !has_pending_action(facts, procedure)
}

fn has_pending_action(facts: &Facts, procedure: &Procedure) -> bool {
    marks::action(facts, procedure).is_some() || stateful_set::has_unsettled_claims(facts, procedure)
}

/// The app may never answer again, or the policy's rights may have gone with it. One that could be asked gets a try first.
fn give_up_retired_votes(facts: &Facts, procedure: &mut Procedure, can_ask: bool, notices: &mut Vec<Notice>) {
    let (began, is_forced) = (procedure.timer.since, procedure.exit() == Some(Exit::Forced));
    let end = |retired: &Time| if is_forced { began + RETIRED_FINISHES } else { began.max(*retired) + RETIRED_LASTS };
    let is_over = |vote: &Vote| {
        let is_open = vote.verdict != Verdict::Done && !(can_ask && vote.verdict == Verdict::Asking);
        let retired = facts.ledger.retired.get(&vote.policy).filter(|_| is_open);
        retired.is_some_and(|since| facts.clock.has_passed_or_wake(end(since)))
    };
    if procedure.takes_budget() || is_forced {
        votes::give_up(procedure, is_over, notices);
    }
}
