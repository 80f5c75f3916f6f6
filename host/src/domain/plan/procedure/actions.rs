//! The changes that a stored ledger calls for. The host deletes a pod only on a "go" that it has just heard, or on a
//! person's release.

use super::votes::{self, Say};
use super::{marks, outcome, preparing, wake};
use crate::domain::model::*;
use crate::domain::plan::deployment::replace_first;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::times::RELEASE_LASTS;
use crate::domain::plan::{Action, demand, stateful_set};

pub fn actions(facts: &Facts, wishes: Vec<Action>) -> Vec<Action> {
    let revival =
        |p: &Procedure| stateful_set::revival(facts, p).filter(|_| outcome::of(facts, p) == Some(Outcome::Lost));
    let mut actions = stateful_set::claim_actions(facts);
    actions.extend(facts.at_work().filter_map(|procedure| match facts.view.procedure_paused_by(procedure) {
        None => marks::action(facts, procedure).or_else(|| revival(procedure)).or_else(|| deletion(facts, procedure)),
        Some(_) => facts.is_overdue(&procedure.uid).then(|| deletion(facts, procedure))?,
    }));
    actions.extend(wake::action(facts));
    [actions, releases(facts), replace_first::reattachments(facts), wishes].concat()
}

/// A delete comes first, while its "go" is fresh. An action that has failed waits out its pause, so that it cannot
/// keep the others from their turn.
pub fn next_action(Facts { memory, clock, .. }: &Facts, actions: Vec<Action>) -> Option<Action> {
    let is_due =
        |action: &Action| memory.failure_of(action).is_none_or(|failed| clock.has_passed_or_wake(failed.again_at));
    let rank = |action: &Action| (!matches!(action, Action::Delete { .. }), memory.has_failed(action));
    actions.into_iter().filter(is_due).min_by_key(rank)
}

/// Deletes each released pod that is due, since an ordered set's controller would not get round to it, and takes back
/// each release that has long found no cause.
fn releases(facts: &Facts) -> Vec<Action> {
    let Facts { view, ledger, clock, .. } = facts;
    let released = demand::released(facts).into_iter().filter(|due| demand::is_left_to_host(facts, due.pod, due.cause));
    let deletes = released.map(|due| delete(ledger, due.pod, due.cause, "it was released".into()));
    let lasts = view.eviction_lapse.min(MINUTE) * RELEASE_LASTS;
    let lapsed = ledger.unused_releases.iter().filter_map(|(uid, since)| {
        let pod = view.pod_by_uid(uid).filter(|_| clock.has_passed_or_wake(*since + lasts))?;
        Some(Action::Unrelease { pod: pod.name.clone(), uid: uid.clone() })
    });
    deletes.chain(lapsed).collect()
}

fn deletion(facts: &Facts, procedure: &Procedure) -> Option<Action> {
    let pod = facts.view.staying_pod(procedure).filter(|_| procedure.go_until().is_some())?;
    let agreement =
        preparing::host_deletes(facts, procedure, pod).then(|| votes::agreement(facts, procedure, pod))??;
    if let Some(step) = stateful_set::doom_claim(facts, pod, procedure.cause).filter(|_| !agreement.forced) {
        return Some(step);
    }
    let said = |vote: &Vote| match votes::say(facts, procedure, pod, vote) {
        Say::Overruled(why) => format!("{}: {why}", vote.policy),
        _ => format!("{}: {}", vote.policy, vote.reason),
    };
    let fault = procedure.fault.iter().map(|fault| format!("{}: {}", fault.policy, fault.reason));
    let reasons: Vec<String> = fault.chain(procedure.votes.iter().map(said)).collect();
    let reason = if reasons.is_empty() { "no policy objects".into() } else { reasons.join("; ") };
    Some(delete(&facts.ledger, pod, preparing::leaving_cause(facts, procedure, pod), reason))
}

fn delete(ledger: &Ledger, pod: &Pod, cause: Cause, reason: String) -> Action {
    let options = delete_options(ledger, pod, cause);
    Action::Delete { pod: pod.name.clone(), uid: pod.uid.clone(), cause, reason, options }
}

/// A person's held delete keeps its options, even if the pod then leaves for another cause.
pub fn delete_options(ledger: &Ledger, pod: &Pod, cause: Cause) -> DeleteOptions {
    let stands = |request: &&Request| cause == Cause::Deletion || request.asker() == Asker::Person;
    ledger.request(&pod.uid, Cause::Deletion).filter(stands).map(|request| request.options).unwrap_or_default()
}
