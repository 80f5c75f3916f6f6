//! Starts the procedures whose turn has come, and queues the rest with the reason why they wait.

use std::cell::Cell;

use super::{actions, marks, out_of_service, summary, votes};
use crate::domain::model::*;
use crate::domain::plan::demand::{self, DuePod};
use crate::domain::plan::deployment::{carry_on, recreate, replace_first};
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::turns::{self, Need};
use crate::domain::plan::limits::{self, Stage, sharing, tally};
use crate::domain::plan::{Action, Hold, Notice};

/// The Guard lists this many queued pods, besides those that someone has asked for.
const MAX_QUEUED: usize = 10;
/// A pod that is replaced again and again without recovering keeps this many unfinished
/// procedures for one cause: the first and the latest ones.
const MAX_UNFINISHED: usize = 3;

/// What must be done before more procedures can start.
#[derive(Default)]
struct Wishes {
    /// No pod is drained for a delete that the API server would refuse, so the host tries each of its own first.
    trials: Vec<Action>,
    detaching: Vec<Action>,
}

/// Returns what must be done before more can start.
pub fn begin(facts: &mut Facts, notices: &mut Vec<Notice>) -> Vec<Action> {
    let mut wishes = Wishes::default();
    let need = start_or_queue(facts, &mut wishes, notices);
    facts.ledger.turn = turns::place(facts, need);
    [wishes.trials, wishes.detaching, carry_on::detachments(facts)].concat()
}

fn start_or_queue(facts: &mut Facts, wishes: &mut Wishes, notices: &mut Vec<Notice>) -> Need {
    let (mut queue, mut need, mut no_room_for) = (Vec::<(Queued, bool)>::new(), Need::None, None);
    let (busy, max_removals) = (tally::spenders(facts).len(), limits::max_removals(facts));
    let (wants_idle, mut awaits_choice, mut too_many_down) = (Cell::new(true), false, None);
    for due in demand::due_pods(facts, || wants_idle.get()) {
        let DuePod { pod, cause, .. } = due;
        let is_asked_for = matches!(cause, Cause::Eviction | Cause::Deletion);
        let is_listed = queue.len() < MAX_QUEUED || is_asked_for;
        // The many healthy pods of a large set could neither start nor be listed.
        let most = if cause.is_removal() { max_removals } else { facts.max_unavailable() };
        let has_no_room = busy >= most || no_room_for == Some(cause);
        let is_shut_out = if pod.ready { has_no_room } else { too_many_down == Some(cause) };
        let is_hopeless =
            is_shut_out && !is_listed && !facts.needs_no_budget(pod) && facts.ledger.current(&pod.name).is_none();
        let is_passed_over = cause == Cause::Rollout && !is_listed && awaits_choice;
        wants_idle.set(wants_idle.get() && !(cause == Cause::Rollout && pod.ready && is_hopeless || is_passed_over));
        if is_hopeless || pod.is_released() || facts.ledger.under_way(pod).is_some() {
            continue;
        }
        let hold = hold_of(facts, pod, cause, &mut wishes.detaching);
        if pod.ready && matches!(hold, Some(Hold::Budget { .. } | Hold::Floor { .. } | Hold::TooManyDrains(_))) {
            no_room_for = Some(cause);
        }
        too_many_down = too_many_down.filter(|it| *it == cause).or((hold == Some(Hold::TooManyDown)).then_some(cause));
        awaits_choice |= matches!(hold, Some(Hold::NotChosen(_) | Hold::NoneChosen { .. }));
        need = need.max(hold.as_ref().map(Need::of).unwrap_or_default());
        let hold = match (hold, trial(facts, pod, cause)) {
            (Some(hold), _) => hold,
            (None, Some(trial)) if let Some(failed) = facts.memory.failure_of(&trial) => {
                wishes.trials.push(trial);
                Hold::DeleteRefused(failed.error.clone())
            }
            (None, Some(trial)) => {
                // Those behind it keep their places until the dry run has decided.
                wishes.trials.insert(0, trial);
                let is_waiting =
                    |it: &&Queued| facts.view.pod(&it.pod).is_some_and(|pod| facts.ledger.under_way(pod).is_none());
                facts.ledger.queue = facts.ledger.queue.iter().filter(is_waiting).cloned().collect();
                return Need::Turn;
            }
            (None, None) => {
                queue.retain(|(queued, _)| queued.pod != pod.name);
                start(facts, due, notices);
                continue;
            }
        };
        // The status names what holds the most urgent cause.
        if is_listed && !queue.iter().any(|(queued, _)| queued.pod == pod.name) {
            let since = Some(queued_since(facts, pod, cause));
            let queued = Queued { pod: pod.name.clone(), cause, status: hold.to_string(), since };
            let is_news = is_news(&facts.ledger, &queued, &hold, is_asked_for || queue.is_empty());
            queue.push((queued, is_news));
        }
    }
    for (Queued { pod, cause, status, .. }, _) in queue.iter().filter(|(_, is_news)| *is_news) {
        let about = facts.view.pod(pod).map(|pod| (pod.name.clone(), pod.uid.clone()));
        notices.push(Notice {
            pod: about,
            warning: false,
            kind: "Queued",
            message: format!("{pod} ({cause}): {status}"),
        });
    }
    facts.ledger.queue = queue.into_iter().map(|(queued, _)| queued).collect();
    need
}

/// A pod that moves up into a list that was full has been due for as long as the last of those that were in it.
fn queued_since(Facts { view, ledger, .. }: &Facts, pod: &Pod, cause: Cause) -> Time {
    let mut alike = ledger.queue.iter().filter(|queued| queued.cause == cause);
    let was_unlisted = ledger.queue.len() >= MAX_QUEUED && !ledger.is_requested(&pod.uid);
    let earlier = alike.clone().find(|it| it.pod == pod.name).or_else(|| alike.next_back().filter(|_| was_unlisted));
    earlier.and_then(|queued| queued.since).unwrap_or(view.now)
}

/// Each departure changes the status of the whole queue, which is news only for a pod that someone is waiting for.
/// The others get one event, or none if they wait behind a departure, which has events of its own.
fn is_news(ledger: &Ledger, queued: &Queued, hold: &Hold, is_awaited: bool) -> bool {
    let is_leaving = |pod: &String| ledger.current(pod).is_some();
    let waits_its_turn = matches!(hold, Hold::TooManyDown | Hold::TooManyDrains(_))
        || matches!(hold, Hold::Budget { taken_by, .. } if taken_by.iter().any(is_leaving));
    match ledger.queue.iter().find(|it| it.pod == queued.pod && it.cause == queued.cause) {
        Some(earlier) => is_awaited && earlier.status != queued.status,
        None => is_awaited || !waits_its_turn,
    }
}

fn hold_of(facts: &Facts, pod: &Pod, cause: Cause, detaching: &mut Vec<Action>) -> Option<Hold> {
    let obstacle = || limits::obstacle(facts, pod, cause, Stage::Start);
    // If its PodDisruptionBudget holds the eviction, that is no reason to hurry a restart.
    if facts.is_overdue(&pod.uid) && !matches!(cause, Cause::Rollout | Cause::Repair) {
        return obstacle().filter(|_| !takes_over(facts, pod, cause));
    }
    let outer = limits::policies::hold(facts, pod, cause).or_else(|| limits::window_hold(facts, pod, cause));
    let outer = outer.or_else(|| replace_first::hold(facts, pod, cause, detaching));
    if outer.is_some() || takes_over(facts, pod, cause) {
        return outer;
    }
    let turn = undo_hold(facts, pod, cause).or_else(|| match cause {
        Cause::Repair => limits::repairs::hold(facts),
        Cause::Rollout => limits::rollout_hold(facts, pod),
        _ => None,
    });
    turn.or_else(obstacle).or_else(|| limits::order::hold(facts, pod, cause).filter(|_| !facts.needs_no_budget(pod)))
}

/// A removal takes over a restart, and the budget with it.
fn takes_over(facts: &Facts, pod: &Pod, cause: Cause) -> bool {
    cause.is_removal() && facts.ledger.current(&pod.name).is_some_and(|p| p.takes_budget() && !p.cause.is_removal())
}

/// An earlier departure of the same pod is undone before another begins.
fn undo_hold(facts: &Facts, pod: &Pod, cause: Cause) -> Option<Hold> {
    let earlier = facts.ledger.current(&pod.name).filter(|p| p.takes_budget() && p.uid == pod.uid)?;
    // A pod that has just been drained is often unready, so its undo gets a first try.
    let is_hopeless = !pod.ready && earlier.all_have_answered() && !earlier.is_concluded();
    (cause != Cause::ScaleDown && !is_hopeless).then_some(Hold::UndoFirst(earlier.cause))
}

/// The dry run that has yet to succeed.
pub fn trial(facts: &Facts, pod: &Pod, cause: Cause) -> Option<Action> {
    let is_due = demand::is_left_to_host(facts, pod, cause) && !facts.memory.may_delete(&pod.uid, facts.view.now);
    let options = actions::delete_options(&facts.ledger, pod, cause);
    is_due.then(|| Action::TryDelete { pod: pod.name.clone(), uid: pod.uid.clone(), options })
}

fn start(facts: &mut Facts, DuePod { pod, cause, fault }: DuePod, notices: &mut Vec<Notice>) {
    let opened = votes::open(facts, &pod.name, &pod.uid, pod.ordinal, cause);
    let mut procedure = Procedure {
        unconfirmed: sharing::needs_share(facts, pod) && !takes_over(facts, pod, cause),
        zones: sharing::zones_of(facts, pod),
        summary: summary::open(facts, pod, cause, fault.as_ref()),
        was_down: !pod.ready,
        never_ran: facts.never_ran(pod),
        empties: recreate::emptied_with(facts, pod, cause),
        fault,
        ..opened
    };
    marks::add_label_swaps(facts, &mut procedure, pod);
    out_of_service::settle(facts, &mut procedure);
    notices.extend((!procedure.unconfirmed).then(|| announcement(&facts.ledger, &procedure)));
    let procedures = &mut facts.ledger.procedures;
    let unfinished: Vec<u64> =
        procedures.iter().filter(|p| p.pod == pod.name && p.cause == cause).map(|p| p.id).collect();
    procedures.retain(|p| unfinished.len() < MAX_UNFINISHED || p.id != unfinished[1]);
    procedures.push(procedure);
}

pub fn announcement(ledger: &Ledger, procedure: &Procedure) -> Notice {
    let Procedure { pod, uid, cause, fault, .. } = procedure;
    let why = match (fault, ledger.request(uid, *cause)) {
        (Some(fault), _) => format!(", as {} found: {}", fault.policy, fault.reason),
        (None, Some(request)) => format!(", as {} asked", request.by),
        (None, None) => String::new(),
    };
    Notice::of(procedure, "Preparing", format!("preparing {pod} for {cause}{why}"))
}
