//! Which questions are due. A pod is prepared only once its procedure is stored and its labels are set.

use std::sync::Arc;

use super::{marks, outcome, preparing, votes};
use crate::domain::model::*;
use crate::domain::plan::demand::repair;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::order;
use crate::domain::plan::memory::digest;
use crate::domain::plan::{Round, SOONEST_RETRY, Topic};

/// The round that is most overdue, so that none starves another.
pub fn next_round(facts: &Facts) -> Option<Round> {
    if facts.view.paused_by().is_some() {
        return None;
    }
    let of_procedure = |procedure: &Procedure| match procedure.end_step() {
        None => prepare_round(facts, procedure),
        Some(EndStep::Finishing) => finish_round(facts, procedure),
        Some(_) => None,
    };
    let mut rounds: Vec<Round> = facts.at_work().filter_map(of_procedure).collect();
    rounds
        .extend(order::questions(facts).map(|(topic, questions)| round(facts, topic, facts.order_basis(), questions)));
    if repair::repairers(facts.view).next().is_some() {
        rounds.push(round(facts, Topic::PodChecks, facts.shape(), repair::pod_checks(facts)));
        rounds.push(round(facts, Topic::SetChecks, facts.shape(), repair::set_checks(facts)));
    }
    rounds.retain(|round| !round.questions.is_empty() && facts.clock.has_passed_or_wake(due_at(facts, round)));
    rounds.into_iter().min_by_key(|round| due_at(facts, round))
}

fn due_at(facts: &Facts, round: &Round) -> Time {
    match facts.memory.answers.get(&round.topic) {
        None => Time::default(),
        Some(answers) if answers.basis != round.basis => answers.at,
        Some(answers) if answers.trigger != round.trigger => answers.at + SOONEST_RETRY,
        Some(answers) => answers.again_at,
    }
}

fn round(facts: &Facts, topic: Topic, basis: u64, questions: Vec<(String, Question)>) -> Round {
    let asked: Vec<_> = questions.iter().map(|(policy, _)| policy).collect();
    let versions: Vec<_> = facts.view.pods.iter().map(|pod| &pod.version).collect();
    let trigger = digest((facts.shape(), versions, asked));
    Round { topic, questions, basis, trigger, go_expired: false }
}

fn prepare_round(facts: &Facts, procedure: &Procedure) -> Option<Round> {
    let pod = facts
        .view
        .staying_pod(procedure)
        .filter(|pod| !pod.is_released() && marks::action(facts, procedure).is_none())?;
    let departure = facts.departure(pod.clone(), procedure.cause, procedure.since);
    let ask = |state| Question::Prepare { departure: departure.clone(), state };
    let go_expired = preparing::host_deletes(facts, procedure, pod)
        && votes::go_has_expired(facts, procedure, pod)
        && preparing::obstacle_to_go(facts, procedure, pod).is_none();
    let round = procedure_round(facts, procedure, votes::go_basis(facts, pod), ask);
    // The last word before an overdue eviction must not wait for the plugin's `retry-after`.
    Some(Round { go_expired, trigger: digest((round.trigger, facts.is_overdue(&pod.uid))), ..round })
}

fn finish_round(facts: &Facts, procedure: &Procedure) -> Option<Round> {
    let outcome = outcome::of(facts, procedure)?;
    if outcome == Outcome::CalledOff && facts.delete_may_land(procedure) {
        return None;
    }
    let pod = facts.view.pod_by_uid(&procedure.uid).cloned().unwrap_or_else(|| {
        let (name, uid) = (procedure.pod.clone(), procedure.uid.clone());
        Arc::new(Pod { name, uid, ordinal: procedure.ordinal, ..Pod::default() })
    });
    let mut departure = facts.departure(pod, procedure.cause, procedure.since);
    if outcome != Outcome::CalledOff {
        departure.never_ran = procedure.never_ran;
    }
    let ask = |state| Question::Finish { departure: departure.clone(), outcome: outcome.clone(), state };
    Some(procedure_round(facts, procedure, digest(outcome.to_string()), ask))
}

/// Asks each policy that has yet to finish, with its own state.
fn procedure_round(facts: &Facts, procedure: &Procedure, basis: u64, ask: impl Fn(Bytes) -> Question) -> Round {
    let open = procedure.votes.iter().filter(|it| it.verdict != Verdict::Done && votes::can_be_asked(facts.view, it));
    let questions = open.map(|vote| (vote.policy.clone(), ask(vote.state.clone()))).collect();
    round(facts, Topic::Procedure(procedure.id), basis, questions)
}
