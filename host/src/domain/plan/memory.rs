//! What the planner has heard lately. Losing it costs only a repeated question.

use std::collections::{BTreeMap, BTreeSet};

use super::ballot::Ballot;
use super::times::{LATEST_RETRY, SLOW_RETRY, SOONEST_RETRY, USUAL_RETRY, backoff};
use super::{Action, Round, Topic};
use crate::domain::model::{Answer, Ledger, MINUTE, Millis, Outcome, Question, Time, Verdict};
use crate::domain::text;

/// With their pauses, these take about 15 s.
const LASTING_FAILURES: u32 = 5;

#[derive(Debug, Default)]
pub struct Memory {
    pub(super) answers: BTreeMap<Topic, Answers>,
    /// What the policies have chosen since the last round of [`Topic::Order`] began, and when they last did.
    pub(super) ballot: Option<(Ballot, Time)>,
    /// By the action's description.
    failed_actions: BTreeMap<String, FailedAction>,
    /// When a dry run last showed that each pod, by UID, may be deleted.
    deletable: BTreeMap<String, Time>,
    /// The UIDs of the pods that this host has deleted, for as long as they have a procedure.
    deleted: BTreeSet<String>,
    /// The last change to each pod's labels, by UID, and how many times in a row it has been made.
    labelled: BTreeMap<String, (Action, u32)>,
}

#[derive(Debug)]
pub(super) struct Answers {
    pub basis: u64,
    pub trigger: u64,
    pub at: Time,
    pub again_at: Time,
    pub replies: Vec<Reply>,
    /// How many rounds in a row were needed only because a "go" grew too old.
    pub expired_gos: u32,
    pub failures: u32,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub policy: String,
    /// The UID of the pod that was asked about, or that the answer names.
    pub uid: Option<String>,
    /// The outcome that `finish` was told of.
    pub outcome: Option<String>,
    /// When this answer came, which may be long before its round ended.
    pub at: Time,
    pub answer: Answer,
    pub past: Past,
}

/// What a policy's answers to one question have been, up to its latest.
#[derive(Clone, Debug, Default)]
pub(super) struct Past {
    /// Since when each has been a failure.
    pub failing_since: Option<Time>,
    /// Since when each has had the gist of the latest.
    alike_since: Time,
    /// The reason that has held the pod longest, and for how long.
    pub longest_wait: Option<(Millis, String)>,
}

impl Past {
    fn after(earlier: Option<&Reply>, answer: &Answer, at: Time) -> Self {
        let mut past = earlier.map(|reply| reply.past.clone()).unwrap_or_default();
        past.failing_since = answer.is_failure().then(|| past.failing_since.unwrap_or(at));
        if let Some(Reply { answer: held, .. }) = earlier.filter(|reply| holds(&reply.answer)) {
            past.note_wait(at.since(past.alike_since), held);
        }
        if earlier.is_none_or(|reply| text::gist(&reply.answer.reason) != text::gist(&answer.reason)) {
            past.alike_since = at;
        }
        if holds(answer) {
            past.note_wait(at.since(past.alike_since), answer);
        }
        past
    }

    fn note_wait(&mut self, lasted: Millis, answer: &Answer) {
        if self.longest_wait.as_ref().is_none_or(|(longest, _)| lasted >= *longest) {
            self.longest_wait = Some((lasted, answer.reason.clone()));
        }
    }
}

/// A plugin that asks to be called again at once is only having its state stored.
fn holds(answer: &Answer) -> bool {
    !matches!(answer.verdict, Verdict::Go | Verdict::Done) && answer.retry_after != Some(0)
}

#[derive(Debug)]
pub(super) struct FailedAction {
    pub error: String,
    pub again_at: Time,
    failures: u32,
    is_trial: bool,
}

impl Memory {
    /// Takes the answers to a round and when each came, in the order of its questions.
    pub fn heard(&mut self, round: Round, answers: Vec<(Answer, Time)>, now: Time) {
        self.count_choices(&round, &answers, now);
        // A runoff is due for as long as the ballot is open.
        if round.topic == Topic::Runoff {
            return;
        }
        let failed = answers.iter().any(|(answer, _)| answer.verdict == Verdict::Failed);
        let failures =
            if failed { self.answers.get(&round.topic).map_or(0, |answers| answers.failures) + 1 } else { 0 };
        let earlier = self.answers.get(&round.topic).map_or(0, |answers| answers.expired_gos);
        let expired_gos = if round.go_expired { earlier.saturating_add(1) } else { 0 };
        let pause = answers.iter().map(|(answer, _)| pause_after(answer, failures)).min().unwrap_or(USUAL_RETRY);
        let replies = round.questions.into_iter().zip(answers).map(|((policy, question), (answer, at))| {
            let named = answer.pod.as_ref().and_then(|name| question.pods().iter().find(|pod| pod.name == *name));
            let uid = question.subject().or(named).map(|pod| pod.uid.clone());
            let outcome = match question {
                Question::Finish { outcome, .. } => Some(outcome.to_string()),
                Question::Join { pod, .. } => Some(Outcome::Replaced(pod).to_string()),
                _ => None,
            };
            let of_procedure = self.answers.get(&round.topic).filter(|_| matches!(round.topic, Topic::Procedure(_)));
            let mut earlier = of_procedure.into_iter().flat_map(|answers| &answers.replies);
            let past = Past::after(earlier.find(|it| it.policy == policy && it.outcome == outcome), &answer, at);
            Reply { policy, uid, outcome, at, answer, past }
        });
        let (basis, trigger, replies) = (round.basis, round.trigger, replies.collect());
        self.answers.insert(
            round.topic,
            Answers { basis, trigger, at: now, again_at: now + pause, replies, expired_gos, failures },
        );
    }

    fn count_choices(&mut self, round: &Round, answers: &[(Answer, Time)], now: Time) {
        if let (Topic::Order, Some((_, Question::Next { workload, candidates }))) =
            (round.topic, round.questions.first())
        {
            let policies = round.questions.iter().map(|(policy, _)| policy.clone());
            self.ballot = Some((Ballot::new(policies, candidates.clone(), !workload.in_flight.is_empty()), now));
        }
        for ((policy, question), (answer, _)) in round.questions.iter().zip(answers) {
            if let (Question::Next { candidates, .. }, Some((ballot, at))) = (question, &mut self.ballot) {
                ballot.count(policy, candidates, answer);
                *at = now;
            }
        }
    }

    pub fn acted(&mut self, action: &Action, result: Result<(), String>, now: Time) {
        let result = result.and_then(|()| self.count_repeats(action));
        let earlier = self.failed_actions.remove(&action.to_string());
        match (result, action) {
            (Err(error), _) => {
                let failures = earlier.map_or(0, |failed| failed.failures).saturating_add(1);
                let again_at = now + backoff(failures).min(SLOW_RETRY);
                let is_trial = matches!(action, Action::TryDelete { .. });
                self.failed_actions.insert(action.to_string(), FailedAction { error, again_at, failures, is_trial });
            }
            (Ok(()), Action::TryDelete { uid, .. }) => {
                self.deletable.insert(uid.clone(), now);
                // A pod loses its place in line only to a refusal of its own, and not to an outage that has passed.
                self.failed_actions.retain(|_, failed| !failed.is_trial);
            }
            (Ok(()), Action::Delete { uid, .. }) => _ = self.deleted.insert(uid.clone()),
            (Ok(()), _) => {}
        }
    }

    /// A patch can succeed and change nothing, such as when a mutating webhook puts the old value back.
    fn count_repeats(&mut self, action: &Action) -> Result<(), String> {
        let (Action::Label { uid, .. }
        | Action::Withhold { uid, .. }
        | Action::Detach { uid, .. }
        | Action::Reattach { uid, .. }) = action
        else {
            return Ok(());
        };
        let earlier = self.labelled.get(uid).filter(|(last, _)| last == action).map_or(0, |(_, count)| *count);
        self.labelled.insert(uid.clone(), (action.clone(), earlier.saturating_add(1)));
        if earlier < 2 { Ok(()) } else { Err("something else keeps undoing the change".into()) }
    }

    pub(super) fn may_delete(&self, uid: &str, now: Time) -> bool {
        self.deletable.get(uid).is_some_and(|at| now.since(*at) < MINUTE)
    }

    pub fn has_deleted(&self, uid: &str) -> bool {
        self.deleted.contains(uid)
    }

    /// Whether this action failed the last time that it was tried.
    pub fn has_failed(&self, action: &Action) -> bool {
        self.failure_of(action).is_some()
    }

    /// The error of an action that has failed too often for that to be chance.
    pub(super) fn lasting_failure_of(&self, action: &Action) -> Option<&str> {
        self.failure_of(action).filter(|failed| failed.failures >= LASTING_FAILURES).map(|failed| &*failed.error)
    }

    pub(super) fn failed_actions(&self) -> usize {
        self.failed_actions.len()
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
        self.deletable.retain(|_, at| now.since(*at) < MINUTE);
        self.deleted.retain(|uid| ledger.procedures.iter().any(|procedure| procedure.uid == *uid));
        self.labelled.retain(|uid, _| ledger.procedures.iter().any(|procedure| procedure.uid == *uid));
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
