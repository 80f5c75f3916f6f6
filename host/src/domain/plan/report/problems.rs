//! Troubles that belong to no one procedure, and that only a person can end.

use super::status::{self, MAX_STATUS};
use crate::domain::model::*;
use crate::domain::plan::demand::repair;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Action, Hold, Topic, limits, stateful_set};
use crate::domain::text;

const MAX_PROBLEMS: usize = 5;

pub fn of(facts: &Facts, actions: &[Action]) -> Vec<String> {
    let precautions = stateful_set::precautions(facts);
    // The others' failures stand in their pods' statuses.
    let is_unshown = |action: &&Action| !matches!(action, Action::Revive { .. } | Action::TryDelete { .. });
    let refusal = |action| facts.memory.failure_of(action).map(|failed| format!("cannot {action}: {}", failed.error));
    let refused = actions.iter().chain(&precautions).filter(is_unshown).filter_map(refusal);
    let slow = facts.at_work().filter(|procedure| procedure.is_under_way() && status::has_slow_go(facts, procedure));
    let slow = slow.map(|procedure| format!("{} cannot leave: {}", procedure.pod, status::SLOW_GO));
    let all = refused
        .chain(slow)
        .chain(failed_checks(facts))
        .chain(late_rollout(facts))
        .chain(windows_apart(facts))
        .chain(unknown_strategy(facts));
    let mut problems: Vec<String> = all.map(|problem| text::line(&problem, MAX_STATUS)).collect();
    problems.dedup();
    problems.truncate(MAX_PROBLEMS);
    problems
}

fn failed_checks(facts: &Facts) -> impl Iterator<Item = String> {
    let topics =
        [Topic::PodChecks, Topic::SetChecks].into_iter().filter(|_| repair::repairers(facts.view).next().is_some());
    // The set's last check means nothing once it is no longer asked.
    let topics = topics.filter(|topic| *topic == Topic::PodChecks || repair::is_set_checked(facts));
    let replies = topics.filter_map(|topic| facts.memory.answers.get(&topic)).flat_map(|answers| &answers.replies);
    let failed = replies.filter(|reply| reply.answer.verdict == Verdict::Failed);
    failed.map(|reply| format!("{}'s repair check failed: {}", reply.policy, reply.answer.reason))
}

fn late_rollout(facts: &Facts) -> Option<String> {
    let rolls = facts.ledger.holds_deployment && facts.victims.all.iter().any(|(_, cause)| *cause == Cause::Rollout);
    let seconds = facts.view.kind.deployment()?.missed_deadline.filter(|_| rolls)?;
    Some(format!(
        "its rollout has outlasted progressDeadlineSeconds ({seconds}), so Kubernetes reports it as failed; it \
         carries on, and the setting should be longer than a drain"
    ))
}

fn windows_apart(facts: &Facts) -> Option<String> {
    let hold = |queued: &Queued| limits::window_hold(facts, facts.view.pod(&queued.pod)?, queued.cause);
    let mut holds = facts.ledger.queue.iter().filter_map(hold);
    holds.find(|hold| matches!(hold, Hold::WindowsApart(_))).map(|hold| hold.to_string())
}

fn unknown_strategy(Facts { view, ledger, .. }: &Facts) -> Option<String> {
    let set = view.kind.set().filter(|_| ledger.gates.holds)?;
    let strategy = set.unknown_strategy.as_ref().filter(|_| view.pods.samples().any(|pod| set.is_behind(pod)))?;
    Some(format!(
        "this version of Offramp does not know the update strategy {strategy}, so its outdated pods stay; upgrade \
         Offramp, or delete each pod yourself"
    ))
}
