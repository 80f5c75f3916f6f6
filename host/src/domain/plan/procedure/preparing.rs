//! Moves on a procedure whose pod is still there. A pod is cleared only while every policy's "go" is recent, nothing
//! that it rested on has changed, and the limits allow it.

use super::votes::{self, Agreement};
use super::{marks, summary};
use crate::domain::model::*;
use crate::domain::plan::deployment::recreate;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::{self, Stage, disruption, tally};
use crate::domain::plan::times::{GO_IS_FRESH, GO_IS_STORED};
use crate::domain::plan::{Hold, Notice, demand};

pub fn advance(facts: &mut Facts, procedure: &mut Procedure, pod: &Pod, overtaken: bool, notices: &mut Vec<Notice>) {
    let cause = leaving_cause(facts, procedure, pod);
    let is_due = || cause != procedure.cause || demand::is_still_due(facts, procedure, pod);
    if overtaken
        || has_lost_a_voter(facts.view, procedure)
        || !is_due()
        || disruption::has_lost_room(facts, procedure, cause, pod)
    {
        return call_off(facts, procedure, notices);
    }
    votes::enrol(facts, procedure);
    marks::add_label_swaps(facts, procedure, pod);
    notices.extend(votes::deadline_warning(facts, procedure));
    procedure.never_ran = facts.never_ran(pod);

    let obstacle = limits::obstacle(facts, pod, cause, Stage::Go(procedure.id));
    if must_give_way(facts, procedure, pod, obstacle.as_ref()) {
        return call_off(facts, procedure, notices);
    }
    if has_recovered(procedure, pod) {
        procedure.empties = recreate::emptied_with(facts, pod, procedure.cause);
    }
    match votes::agreement(facts, procedure, pod).filter(|_| obstacle.is_none()) {
        Some(agreement) => clear(facts, procedure, pod, agreement),
        None if obstacle.is_none() && votes::go_still_stands(facts, procedure, pod) => {}
        None => {
            procedure.withdraw_go();
            if !procedure.is_preparing() && !facts.delete_may_land(procedure) {
                procedure.state = State::Preparing { waived: procedure.is_waived() };
            }
        }
    }
}

/// One drain serves every cause for which the pod is replaced. So a pod that was drained for someone who has yet to
/// come back for it goes for its rollout, if nothing holds that.
pub fn leaving_cause(facts: &Facts, procedure: &Procedure, pod: &Pod) -> Cause {
    let rollout = Cause::Rollout;
    let has_voted = |rule: &Rule| procedure.votes.iter().any(|vote| vote.policy == rule.name);
    let rolls = !demand::is_left_to_host(facts, pod, procedure.cause)
        && demand::is_due_for_rollout(facts, pod)
        && votes::voters(facts.view, rollout, Some(pod)).all(has_voted)
        && !votes::is_overruled_only_for_its_own_cause(facts, procedure)
        && limits::policies::hold(facts, pod, rollout).or_else(|| limits::window_hold(facts, pod, rollout)).is_none()
        && limits::rollout_hold(facts, pod).is_none()
        && limits::obstacle(facts, pod, rollout, Stage::Go(procedure.id)).is_none();
    if rolls { rollout } else { procedure.cause }
}

pub fn obstacle_to_go(facts: &Facts, procedure: &Procedure, pod: &Pod) -> Option<Hold> {
    limits::obstacle(facts, pod, leaving_cause(facts, procedure, pod), Stage::Go(procedure.id))
}

/// A policy that has gone or no longer covers the cause undoes its part, and the pod then leaves without it.
fn has_lost_a_voter(view: &View, procedure: &Procedure) -> bool {
    let mut rules = procedure.votes.iter().filter_map(|vote| view.rule(&vote.policy));
    rules.any(|rule| !rule.causes.contains(procedure.cause) || rule.is_retired() && !procedure.cause.is_removal())
}

/// It was asked outside the budget because it was down, and now it could be serving.
fn has_recovered(procedure: &Procedure, pod: &Pod) -> bool {
    procedure.was_down && pod.ready && procedure.is_preparing()
}

/// Whether the pod is to serve again while it waits, and not stay drained.
fn must_give_way(facts: &Facts, procedure: &Procedure, pod: &Pod, obstacle: Option<&Hold>) -> bool {
    let none_serves = || facts.census().serving(&tally::busy(facts, Stage::Start)) == 0;
    let has_stopped = match obstacle {
        // A scale-down keeps to its victim, unless that is the only pod that could serve.
        Some(Hold::Floor { .. }) => procedure.cause != Cause::ScaleDown || none_serves(),
        _ => matches!(obstacle, Some(Hold::TemplateNotStarted(_) | Hold::ReplacementFirst(_))),
    };
    let lacks_share = obstacle.is_some_and(|hold| hold.shared_by().is_some());
    let has_no_room = lacks_share || matches!(obstacle, Some(Hold::Budget { .. } | Hold::Floor { .. }));
    let is_out_of_hours = || !facts.is_overdue(&pod.uid) && limits::window_hold(facts, pod, procedure.cause).is_some();
    // A rollout that has stopped must not keep a pod down by draining it, or keep it from a repair.
    has_stopped && (!procedure.was_down || demand::repair::fresh_fault(facts, pod).is_some())
        || lacks_share && recreate::keeps_one_stranded(facts)
        || has_recovered(procedure, pod) && (has_no_room || is_out_of_hours())
}

fn call_off(facts: &Facts, procedure: &mut Procedure, notices: &mut Vec<Notice>) {
    let message = format!("the {} of {} is called off", procedure.cause, procedure.pod);
    notices.push(Notice::of(procedure, "CalledOff", message));
    let exit = if procedure.is_waived() { Exit::Forced } else { Exit::Unapproved };
    summary::close(facts, procedure, None);
    procedure.empties.clear();
    procedure.begin_ending(EndStep::Finishing, exit, facts.view.now);
}

fn clear(facts: &Facts, procedure: &mut Procedure, pod: &Pod, agreement: Agreement) {
    let now = facts.view.now;
    let until = agreement.at.unwrap_or(now) + GO_IS_STORED;
    // A write that every pass asked for again would never let a slow API server get to the next step.
    let slack = if agreement.at.is_some() { 2 * SECOND } else { GO_IS_FRESH };
    let stored = procedure.go_until().filter(|stored| *stored + slack >= until);
    procedure.go_generation = facts.view.kind.generation();
    let waived = agreement.forced || procedure.is_waived() && procedure.votes.is_empty();
    (procedure.state, procedure.was_down) = (State::Cleared { go_until: stored.or(Some(until)), waived }, !pod.ready);
    facts.clock.wake_at(agreement.at.unwrap_or(now) + 5 * SECOND);
    if host_deletes(facts, procedure, pod) && procedure.admitted_at.is_none_or(|at| at + GO_IS_FRESH < now) {
        procedure.admitted_at = Some(now);
    }
}

/// Whether the host deletes a cleared pod, and not the one who asked for it to go.
pub fn host_deletes(facts: &Facts, procedure: &Procedure, pod: &Pod) -> bool {
    let waiting = facts.ledger.request(&pod.uid, Cause::Deletion).and_then(|request| request.waiting_until);
    match leaving_cause(facts, procedure, pod) {
        Cause::Eviction => demand::is_left_to_host(facts, pod, Cause::Eviction),
        _ if facts.must_go(&pod.uid) => true,
        Cause::Deletion => waiting.is_none_or(|until| facts.clock.has_passed_or_wake(until)),
        _ => true,
    }
}

/// The id of the procedure that lets the pod go now for this cause, as far as its Guard alone can tell.
pub fn clearance(view: &View, ledger: &Ledger, pod: &Pod, cause: Cause) -> Result<u64, Hold> {
    let facts = Facts::unheard(view, ledger);
    let is_cleared = |p: &&Procedure| p.cause == cause && p.has_go_at(view.now) && ledger.expected.is_empty();
    if let Some(&Procedure { id, .. }) =
        facts.ledger.under_way(pod).filter(is_cleared).filter(|_| !facts.is_surplus(pod))
    {
        return limits::obstacle(&facts, pod, cause, Stage::Go(id)).map_or(Ok(id), Err);
    }
    let queued = ledger.queue.iter().find(|queued| queued.pod == pod.name);
    Err(match (queued, ledger.current(&pod.name).filter(|procedure| procedure.takes_budget())) {
        (Some(queued), _) => Hold::Stored(queued.status.clone()),
        (None, Some(procedure)) if procedure.cause == cause => Hold::Stored(procedure.status.clone()),
        (None, Some(procedure)) => Hold::OtherCause { cause: procedure.cause, status: procedure.status.clone() },
        (None, None) => Hold::Asking,
    })
}
