//! Whose turn it is in a rollout, or in a Deployment's scale-down. Plugins may choose, but only among the pods that the
//! other limits would let go.

use std::sync::Arc;

use super::{Stage, obstacle, rollout_hold, tally};
use crate::domain::model::*;
use crate::domain::plan::ballot::Decision;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Hold, Topic, demand};

pub fn hold(facts: &Facts, pod: &Pod, cause: Cause) -> Option<Hold> {
    let has_choice = match facts.view.kind {
        Kind::Deployment(_) => facts.victims.choice.iter().any(|(other, of)| other.uid == pod.uid && *of == cause),
        _ => cause == Cause::Rollout && pod.ready,
    };
    orderers(facts.view, cause).next().filter(|_| has_choice)?;
    // Judging every pod again for each one would make a large set's rollout cubic.
    if !is_candidate(facts, pod, cause) {
        candidates(facts)?;
    }
    match facts.ballot().map(|(ballot, _)| ballot.decision()) {
        Some(Decision::Held { policy, why }) => Some(Hold::NoneChosen { policy: policy.into(), why: why.into() }),
        Some(Decision::Pod(chosen)) if chosen == pod.name && facts.fresh_ballot().is_some() => None,
        _ => Some(Hold::NotChosen(Vec::from_iter(orderers(facts.view, cause)).join(" and "))),
    }
}

fn orderers(view: &View, cause: Cause) -> impl Iterator<Item = &str> {
    let active = view.rules.iter().filter(|rule| rule.state == RuleState::Active);
    active.filter(move |rule| rule.abilities.order && rule.causes.contains(cause)).map(|rule| rule.name.as_str())
}

fn is_candidate(facts: &Facts, pod: &Pod, cause: Cause) -> bool {
    (pod.ready && !pod.is_released())
        && facts.ledger.current(&pod.name).is_none_or(|p| p.uid != pod.uid)
        && rollout_hold(facts, pod).or_else(|| obstacle(facts, pod, cause, Stage::Start)).is_none()
}

/// The cause that is next, and the pods among which its policies may choose now.
fn candidates<'a>(facts: &Facts<'a>) -> Option<(Cause, Vec<&'a str>)> {
    facts.view.rules.iter().find(|rule| rule.abilities.order)?;
    let mut choice: Vec<(&Arc<Pod>, Cause)> = match facts.view.kind {
        Kind::Deployment(_) => facts.victims.choice.clone(),
        _ => demand::due_pods(facts)
            .iter()
            .rev()
            .map(|it| (it.pod, it.cause))
            .filter(|it| it.1 == Cause::Rollout)
            .collect(),
    };
    choice.retain(|(pod, cause)| orderers(facts.view, *cause).next().is_some() && is_candidate(facts, pod, *cause));
    // A scale-down goes before a rollout.
    let first = choice.iter().map(|(_, cause)| *cause).min()?;
    Some((first, choice.into_iter().filter(|(_, cause)| *cause == first).map(|(pod, _)| &*pod.name).collect()))
}

pub fn questions(facts: &Facts) -> Option<(Topic, Vec<(String, Question)>)> {
    let (cause, candidates) = candidates(facts)?;
    let Some((ballot, Decision::Open(offers))) = facts.fresh_ballot().map(|it| (it, it.decision())) else {
        let question = question(facts, &candidates, &[]);
        return Some((Topic::Order, orderers(facts.view, cause).map(|it| (it.into(), question.clone())).collect()));
    };
    let ask = |(policy, offer): (&str, Vec<&str>)| (policy.into(), question(facts, &offer, &ballot.candidates));
    Some((Topic::Runoff, offers.into_iter().map(ask).collect()))
}

/// Those of `all` that are not offered are said to be in flight.
fn question(facts: &Facts, offered: &[&str], all: &[String]) -> Question {
    // Waiting for a Deployment's pod that has gone could be for ever, since its replacement may need the others gone.
    let busy = tally::busy(facts, Stage::Start);
    let supposed = all.iter().map(String::as_str).filter(|pod| !offered.contains(pod));
    let workload = facts.describe(busy.into_iter().chain(supposed).map(String::from).collect());
    Question::Next { workload, candidates: offered.iter().copied().map(String::from).collect() }
}
