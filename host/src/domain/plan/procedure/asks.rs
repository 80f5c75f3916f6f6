//! Which questions are due. A pod is prepared only once its procedure is stored and its labels are set. A question
//! may carry every pod of the workload, so none is built before it is due.

use std::cell::LazyCell;
use std::sync::Arc;

use super::{marks, outcome, preparing, votes};
use crate::domain::model::*;
use crate::domain::plan::demand::repair;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::order;
use crate::domain::plan::{Round, SOONEST_RETRY, Topic};

/// So many procedures' rounds may share one read.
const MAX_ROUNDS: usize = 16;

type Questions = Vec<(String, Question)>;
/// A round that has no questions yet, and what makes them.
type Unasked<'f> = (Round, Box<dyn FnOnce() -> Questions + 'f>);

/// The most overdue first, so that none starves another. Only the rounds of procedures come more than one at a time.
pub fn next_rounds(facts: &Facts) -> Vec<Round> {
    let of_procedure = |procedure| match Procedure::end_step(procedure) {
        _ if facts.view.procedure_paused_by(procedure).is_some() => None,
        None => prepare_round(facts, procedure),
        Some(EndStep::Finishing) => finish_round(facts, procedure),
        Some(_) => None,
    };
    let mut unasked: Vec<Unasked> = facts.at_work().filter_map(of_procedure).collect();
    if facts.view.paused_by().is_none() {
        unasked.extend(workload_rounds(facts));
    }
    unasked.retain(|(round, _)| facts.clock.has_passed_or_wake(due_at(facts, round)));
    let procedure_of = |round: &Round| facts.ledger.procedures.iter().find(|it| round.topic == Topic::Procedure(it.id));
    // A stream of new procedures must not keep the old ones from finishing.
    let waits_since = |round: &Round| procedure_of(round).map(|it| it.timer.since).max(Some(due_at(facts, round)));
    unasked.sort_by_cached_key(|(round, _)| waits_since(round));

    // Of the pods that are down, the first to have its "go" takes the slot, so only one is heard at a time until then.
    let races = |round: &Round| {
        let lacks_go = |it: &Procedure| it.votes.iter().any(|vote| vote.verdict != Verdict::Go);
        procedure_of(round).is_some_and(|it| it.was_down && it.is_preparing() && lacks_go(it))
    };
    let mut rounds: Vec<Round> = Vec::new();
    for (round, questions) in unasked {
        let may_join = |other: &Round| {
            procedure_of(other).is_some() && procedure_of(&round).is_some() && !(races(other) && races(&round))
        };
        if rounds.len() < MAX_ROUNDS && rounds.iter().all(may_join) {
            rounds.extend(Some(Round { questions: questions(), ..round }).filter(|round| !round.questions.is_empty()));
        }
    }
    rounds
}

/// The questions that are about the workload, and no one procedure.
fn workload_rounds<'f>(facts: &'f Facts) -> Vec<Unasked<'f>> {
    let mut unasked: Vec<Unasked> = Vec::new();
    let (shape, contents) = (facts.shape(), facts.view.pods.contents());
    if let Some(topic) = order::topic(facts) {
        unasked.push((round(topic, facts.order_basis(), contents), Box::new(|| order::questions(facts))));
    }
    let repairers = Vec::from_iter(repair::repairers(facts.view).map(|rule| &rule.name));
    let trigger = digest((contents, &repairers));
    if !repairers.is_empty() {
        unasked.push((round(Topic::PodChecks, shape, trigger), Box::new(|| repair::pod_checks(facts))));
    }
    if !repairers.is_empty() && repair::is_set_checked(facts) {
        unasked.push((round(Topic::SetChecks, shape, trigger), Box::new(|| repair::set_checks(facts))));
    }
    unasked
}

fn due_at(facts: &Facts, round: &Round) -> Time {
    match facts.memory.answers.get(&round.topic) {
        None => Time::default(),
        Some(answers) if answers.basis != round.basis => answers.at,
        Some(answers) if answers.trigger != round.trigger => answers.at + SOONEST_RETRY,
        Some(answers) => answers.again_at,
    }
}

fn round(topic: Topic, basis: u64, trigger: u64) -> Round {
    Round { topic, questions: Vec::new(), basis, trigger, go_expired: false }
}

fn prepare_round<'f>(facts: &'f Facts, procedure: &'f Procedure) -> Option<Unasked<'f>> {
    let pod = facts
        .view
        .staying_pod(procedure)
        .filter(|pod| !pod.is_released() && marks::action(facts, procedure).is_none())?;
    let ask = move |workload, state| Question::Prepare {
        departure: facts.departure(pod.clone(), procedure.cause, procedure.since, workload),
        state,
    };
    let go_expired = preparing::host_deletes(facts, procedure, pod)
        && votes::go_has_expired(facts, procedure, pod)
        && preparing::obstacle_to_go(facts, procedure, pod).is_none();
    let (round, questions) = procedure_round(facts, procedure, votes::go_basis(facts, pod), ask)?;
    // The last word before an overdue eviction must not wait for the plugin's `retry-after`.
    Some((Round { go_expired, trigger: digest((round.trigger, facts.is_overdue(&pod.uid))), ..round }, questions))
}

fn finish_round<'f>(facts: &'f Facts, procedure: &'f Procedure) -> Option<Unasked<'f>> {
    let outcome = outcome::of(facts, procedure)?;
    if outcome == Outcome::CalledOff && facts.delete_may_land(procedure) {
        return None;
    }
    let basis = digest(outcome.to_string());
    let ask = move |workload, state| {
        if let (Cause::ScaleUp, Outcome::Replaced(pod)) = (procedure.cause, &outcome) {
            return Question::Join { workload, pod: pod.clone(), since: procedure.since, state };
        }
        let pod = facts.view.pod_by_uid(&procedure.uid).cloned().unwrap_or_else(|| {
            let (name, uid) = (procedure.pod.clone(), procedure.uid.clone());
            Arc::new(Pod { name, uid, ordinal: procedure.ordinal, ..Pod::default() })
        });
        let mut departure = facts.departure(pod, procedure.cause, procedure.since, workload);
        if outcome != Outcome::CalledOff {
            departure.never_ran = procedure.never_ran;
        }
        Question::Finish { departure, outcome: outcome.clone(), state }
    };
    procedure_round(facts, procedure, basis, ask)
}

/// Asks each policy that has yet to finish, with its own state. It is asked again early if the pod or its replacement
/// changes, or any pod's readiness does. One that looks at the other pods is asked again when they change too.
fn procedure_round<'f>(
    facts: &'f Facts,
    procedure: &'f Procedure,
    basis: u64,
    ask: impl Fn(Arc<Workload>, Bytes) -> Question + 'f,
) -> Option<Unasked<'f>> {
    let view = facts.view;
    let open = procedure.votes.iter().filter(|it| it.verdict != Verdict::Done && votes::can_be_asked(view, it));
    let open = Some(Vec::from_iter(open)).filter(|open| !open.is_empty())?;
    let ignores_peers = |vote: &Vote| {
        view.owner.is_unreplaced() || view.rule(&vote.policy).is_some_and(|rule| rule.abilities.ignores_peers)
    };
    let own = in_order(view.pod_by_uid(&procedure.uid).into_iter().chain(view.successor(procedure)));
    let seen = match open.iter().all(|vote| ignores_peers(vote)) {
        true => digest(Vec::from_iter(own.iter().map(|pod| pod.digest()))),
        false => view.pods.contents(),
    };
    let trigger = digest((facts.shape(), seen, Vec::from_iter(open.iter().map(|vote| &vote.policy))));
    let questions = move || {
        let whole = LazyCell::new(|| facts.workload());
        let workload = |vote| if ignores_peers(vote) { facts.workload_of(own.iter().copied()) } else { whole.clone() };
        open.iter().map(|&vote| (vote.policy.clone(), ask(workload(vote), vote.state.clone()))).collect()
    };
    Some((round(Topic::Procedure(procedure.id), basis, trigger), Box::new(questions)))
}
