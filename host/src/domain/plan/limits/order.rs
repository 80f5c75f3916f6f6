//! Whose turn it is in a rollout, or in a Deployment's scale-down. Plugins may choose, but only among the pods that the
//! other limits would let go.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Stage, obstacle, rollout_hold, tally};
use crate::domain::model::*;
use crate::domain::plan::ballot::Decision;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Hold, Topic, demand};

pub fn hold(facts: &Facts, pod: &Pod, cause: Cause) -> Option<Hold> {
    let has_choice = match facts.view.kind {
        Kind::Deployment(_) => facts.victims.is_open_to(&facts.ledger, pod, cause),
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
    // A scale-down goes before a rollout.
    let mut causes =
        [Cause::ScaleDown, Cause::Rollout].into_iter().filter(|it| orderers(facts.view, *it).next().is_some());
    causes.find_map(|cause| {
        let pods = choice(facts, cause).into_iter().filter(|pod| is_candidate(facts, pod, cause));
        Some((cause, Vec::from_iter(pods.map(|pod| pod.name.as_str())))).filter(|(_, names)| !names.is_empty())
    })
}

/// The pod that Kubernetes would take first comes last. What the budget says of one idle pod it says of all, so they
/// are left out while it has no room.
fn choice<'a>(facts: &Facts<'a>, cause: Cause) -> Vec<&'a Arc<Pod>> {
    let Facts { view, ledger, victims, .. } = facts;
    let is_idle = |pod: &&Arc<Pod>| pod.ready && ledger.current(&pod.name).is_none() && !facts.is_overdue(&pod.uid);
    let has_room = |pod: &Arc<Pod>| !matches!(obstacle(facts, pod, cause, Stage::Start), Some(Hold::Budget { .. }));
    if view.kind.deployment().is_some() {
        let mut open = victims.all.iter().map(|(pod, _)| *pod).filter(|pod| victims.is_open_to(ledger, pod, cause));
        return if open.find(is_idle).is_none_or(has_room) { victims.choice(view, ledger, cause) } else { Vec::new() };
    }
    let rolled = |wants_idle| {
        demand::due_pods(facts, move || wants_idle).filter(|due| due.cause == Cause::Rollout).map(|due| due.pod)
    };
    let mut pods = match cause {
        Cause::Rollout => Vec::from_iter(rolled(rolled(true).find(is_idle).is_none_or(has_room))),
        _ => Vec::new(),
    };
    pods.reverse();
    pods
}

/// None if no policy has an order.
pub fn topic(facts: &Facts) -> Option<Topic> {
    facts.view.rules.iter().find(|rule| rule.abilities.order)?;
    let is_open = facts.fresh_ballot().is_some_and(|ballot| matches!(ballot.decision(), Decision::Open(_)));
    Some(if is_open { Topic::Runoff } else { Topic::Order })
}

pub fn questions(facts: &Facts) -> Vec<(String, Question)> {
    let Some((cause, candidates)) = candidates(facts) else { return Vec::new() };
    let Some((ballot, Decision::Open(offers))) = facts.fresh_ballot().map(|it| (it, it.decision())) else {
        let question = question(facts, &candidates, &[]);
        return orderers(facts.view, cause).map(|it| (it.into(), question.clone())).collect();
    };
    let ask = |(policy, offer): (&str, Vec<&str>)| (policy.into(), question(facts, &offer, &ballot.candidates));
    offers.into_iter().map(ask).collect()
}

/// Those of `all` that are not offered are said to be in flight.
fn question(facts: &Facts, offered: &[&str], all: &[String]) -> Question {
    // Waiting for a Deployment's pod that has gone could be for ever, since its replacement may need the others gone.
    let busy = tally::busy(facts, Stage::Start);
    let is_offered: HashSet<&str> = offered.iter().copied().filter(|_| !all.is_empty()).collect();
    let supposed = all.iter().map(String::as_str).filter(|pod| !is_offered.contains(pod));
    let pods = facts.view.pods.iter().cloned().collect();
    let workload = facts.describe(pods, busy.into_iter().chain(supposed).map(String::from).collect());
    Question::Next { workload, candidates: offered.iter().copied().map(String::from).collect() }
}
