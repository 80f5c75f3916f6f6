//! What the planner has heard lately. Losing it costs only a repeated question.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::times::{LATEST_RETRY, SLOW_RETRY, SOONEST_RETRY, USUAL_RETRY, backoff};
use super::{Action, Round, Topic};
use crate::domain::model::{Answer, Ledger, MINUTE, Millis, Question, Time, Verdict};

#[derive(Debug, Default)]
pub struct Memory {
    pub(super) answers: BTreeMap<Topic, Answers>,
    /// By the action's description.
    failed_actions: BTreeMap<String, FailedAction>,
}

#[derive(Debug)]
pub(super) struct Answers {
    pub basis: u64,
    pub trigger: u64,
    pub at: Time,
    pub again_at: Time,
    pub replies: Vec<Reply>,
    failures: u32,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub policy: String,
    /// The UID of the pod that was asked about, or that the answer names.
    pub uid: Option<String>,
    /// The outcome that `finish` was told of.
    pub outcome: Option<String>,
    pub answer: Answer,
}

#[derive(Debug)]
pub(super) struct FailedAction {
    pub error: String,
    pub again_at: Time,
    failures: u32,
}

impl Memory {
    /// Takes the answers to a round, in the order of its questions.
    pub fn heard(&mut self, round: Round, answers: Vec<Answer>, now: Time) {
        let failed = answers.iter().any(|answer| answer.verdict == Verdict::Failed);
        let failures =
            if failed { self.answers.get(&round.topic).map_or(0, |answers| answers.failures) + 1 } else { 0 };
        let pause = answers.iter().map(|answer| pause_after(answer, failures)).min().unwrap_or(USUAL_RETRY);
        let replies = round.questions.into_iter().zip(answers).map(|((policy, question), answer)| {
            let named = answer.pod.as_ref().and_then(|name| question.pods().iter().find(|pod| pod.name == *name));
            let uid = question.subject().or(named).map(|pod| pod.uid.clone());
            let outcome = match question {
                Question::Finish { outcome, .. } => Some(outcome.to_string()),
                _ => None,
            };
            Reply { policy, uid, outcome, answer }
        });
        let (basis, trigger, replies) = (round.basis, round.trigger, replies.collect());
        self.answers.insert(round.topic, Answers { basis, trigger, at: now, again_at: now + pause, replies, failures });
    }

    pub fn acted(&mut self, action: &Action, result: Result<(), String>, now: Time) {
        let earlier = self.failed_actions.remove(&action.to_string());
        if let Err(error) = result {
            let failures = earlier.map_or(0, |failed| failed.failures) + 1;
            let again_at = now + backoff(failures).min(SLOW_RETRY);
            self.failed_actions.insert(action.to_string(), FailedAction { error, again_at, failures });
        }
    }

    pub(super) fn failure_of(&self, action: &Action) -> Option<&FailedAction> {
        if self.failed_actions.is_empty() { None } else { self.failed_actions.get(&action.to_string()) }
    }

    /// Forgets what no longer matters to this ledger.
    pub fn prune(&mut self, ledger: &Ledger, now: Time) {
        self.answers.retain(|topic, _| match topic {
            Topic::Procedure(id) => ledger.procedures.iter().any(|procedure| procedure.id == *id),
            _ => true,
        });
        self.failed_actions.retain(|_, failed| now.since(failed.again_at) < 10 * MINUTE);
    }
}

fn pause_after(answer: &Answer, failures: u32) -> Millis {
    match answer.verdict {
        Verdict::Failed => backoff(failures),
        Verdict::Blocked | Verdict::CannotReturn | Verdict::Healthy => SLOW_RETRY,
        _ => answer.retry_after.unwrap_or(USUAL_RETRY).clamp(SOONEST_RETRY, LATEST_RETRY),
    }
}

/// Stands for the facts on which answers rest. It is never stored, so it may differ between builds.
pub(super) fn digest(facts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    facts.hash(&mut hasher);
    hasher.finish()
}
