//! The worker's loop as a pure state machine: when to read, when a snapshot or a "go" is too old, what is tried again
//! and when to rest. The host, `offramp test` and the seeded histories all drive this one.
//!
//! A driver carries out each [`Command`] and reports back with an [`Event`]. Nothing but a status is stored on a cache's
//! word: the worker plans on the caches, and plans again on a live read as soon as there is anything more to do. A
//! policy's "yes" is always followed by a live read.

use std::sync::Arc;

use super::model::*;
use super::plan::{self, Action, Memory, Notice, Round, Step, Topic};

/// A live read is acted on for this long after it has arrived, or for twice as long as it took if that is longer.
/// Reading again would be no fresher on a slow API server, and would never end.
const SNAPSHOT_LASTS: Millis = 2 * SECOND;
const SNAPSHOT_LASTS_AT_MOST: Millis = 10 * SECOND;
/// A live read also serves the steps that follow this soon, where the worker knows what each has changed.
const SNAPSHOT_IS_REUSED: Millis = 500;
/// A "yes" that is older than this when its round ends is asked for again.
const YES_WAITS: Millis = 2 * SECOND;
/// An action that conflicts this many times in a row has failed, and no longer keeps the others waiting.
const CONFLICTS_UNTIL_FAILURE: u32 = 3;
/// How often the caches are tried while they are behind.
const BEHIND_RETRY: Millis = 100;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "Only one exists at a time.")]
pub enum Command {
    Read(Source),
    /// Write the ledger over the Guard that was last read or stored, and then publish the notices.
    Store {
        ledger: Ledger,
        notices: Vec<Notice>,
    },
    Act(Action),
    /// Ask these together.
    Ask(Vec<Query>),
    /// Delete the Guard that was last read or stored.
    Dissolve,
    /// Wait until something changes or this time comes.
    Rest(Option<Time>),
    /// Wait until this time whatever changes, after a failure. People should hear of any complaint.
    BackOff {
        until: Time,
        complaint: Option<String>,
    },
    /// The workload and its Guard have both gone.
    End,
}

#[derive(Debug)]
pub struct Query {
    pub policy: String,
    pub question: Question,
    /// How long to wait before asking.
    pub delay: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Cache,
    Live,
}

pub enum Event {
    /// A wait is over, or the worker has just been made.
    Woken,
    Read(Snapshot),
    Stored(StoredLedger),
    /// With the pod's new version, if that is known.
    Acted(Result<Option<String>, Failure>),
    /// Each answer and when it came, in the order of the questions.
    Answered(Vec<(Answer, Time)>),
    Dissolved,
    /// A read, a store or a dissolve failed.
    Failed(Failure),
}

/// One workload and its Guard. In a live read the Guard is read first, so that no pod is older than the ledger.
#[derive(Clone)]
pub struct Snapshot {
    pub guard: Option<StoredLedger>,
    pub found: Found,
}

#[derive(Clone)]
pub struct StoredLedger {
    /// The Guard's UID. Procedures' ids mean nothing in another Guard.
    pub uid: String,
    pub ledger: Ledger,
    /// The Guard belongs to an earlier owner of the same name, and the next write hands it to this one.
    pub inherited: bool,
}

impl StoredLedger {
    fn is_reworded_by(&self, ledger: &Ledger) -> bool {
        !self.inherited && ledger.only_rewords(&self.ledger)
    }
}

#[derive(Clone)]
pub enum Found {
    Workload(Box<View>),
    Gone,
    /// A policy that may bear on it is loading, or it is being deleted. A change will end either.
    Undecided,
    /// The watches are behind, so neither its policies nor its claims are known.
    Behind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The object changed or went since it was read.
    Conflict(String),
    Other(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Self::Conflict(why) | Self::Other(why)) = self;
        f.write_str(why)
    }
}

#[derive(Default)]
pub struct Worker {
    /// When the last read arrived.
    read_at: Time,
    memory: Memory,
    /// The Guard whose procedures `memory` is about.
    guard_uid: Option<String>,
    state: State,
    /// Failures since the last rest.
    failures: u32,
    /// The action that last conflicted, and how many times in a row.
    conflicts: (String, u32),
}

/// What the driver has been told to do.
#[derive(Default)]
enum State {
    #[default]
    Waiting,
    Reading {
        source: Source,
        since: Time,
    },
    Storing {
        view: Box<View>,
        live_until: Option<Time>,
    },
    Acting(Action, Basis),
    Asking {
        round: Round,
        since: Time,
        basis: Basis,
    },
    /// The policies at these places in the round are asked once more, because a "yes" has grown old.
    AskingAgain {
        round: Round,
        answers: Vec<(Answer, Time)>,
        again: Vec<usize>,
    },
}

/// What a step was planned on.
struct Basis {
    guard: Option<StoredLedger>,
    view: Box<View>,
    live_until: Option<Time>,
}

impl Worker {
    pub fn step(&mut self, event: Event, now: Time) -> Command {
        match (std::mem::take(&mut self.state), event) {
            (State::Reading { source, since }, Event::Read(snapshot)) => {
                let lasts = (2 * now.since(since)).clamp(SNAPSHOT_LASTS, SNAPSHOT_LASTS_AT_MOST);
                self.read_at = now;
                self.decide(snapshot, (source == Source::Live).then_some(now + lasts), now)
            }
            (State::Storing { view, live_until }, Event::Stored(guard)) => {
                self.memory.prune(&guard.ledger, now);
                if guard.ledger.procedures.iter().any(|procedure| procedure.unconfirmed) {
                    return self.read(Source::Live, now);
                }
                self.decide(Snapshot { guard: Some(guard), found: Found::Workload(view) }, live_until, now)
            }
            (State::Acting(action, basis), Event::Acted(result)) => self.acted(&action, result, basis, now),
            (State::Asking { round, basis, .. }, Event::Answered(answers)) if !has_a_yes(&round, &answers) => {
                self.memory.heard(round, answers, now);
                self.go_on(basis, now)
            }
            (State::Asking { round, since, .. }, Event::Answered(answers)) => self.answered(round, answers, since, now),
            (State::AskingAgain { round, mut answers, again }, Event::Answered(later)) => {
                for (index, (mut answer, at)) in again.into_iter().zip(later) {
                    answer.state = answer.state.or(answers[index].0.state.take());
                    answers[index] = (answer, at);
                }
                self.end_round(round, answers, now)
            }
            (_, Event::Dissolved) => self.read(Source::Live, now),
            (_, Event::Failed(failure)) => self.back_off(failure, now),
            _ => self.read(Source::Cache, now),
        }
    }

    fn read(&mut self, source: Source, now: Time) -> Command {
        self.state = State::Reading { source, since: now };
        Command::Read(source)
    }

    fn decide(&mut self, Snapshot { guard, found }: Snapshot, live_until: Option<Time>, now: Time) -> Command {
        let live = live_until.is_some_and(|until| now < until);
        let mut view = match found {
            Found::Workload(view) => view,
            Found::Behind => return self.rest(Some(now + BEHIND_RETRY)),
            Found::Undecided => return self.rest(None),
            Found::Gone if guard.is_none() => return Command::End,
            Found::Gone if live => return Command::Dissolve,
            Found::Gone => return self.read(Source::Live, now),
        };
        // A Guard that is yet to be made numbers its procedures afresh too. A cache may merely not have it yet.
        let guard_uid = guard.as_ref().map(|guard| &guard.uid);
        if self.guard_uid.as_ref() != guard_uid && (guard.is_some() || live) {
            (self.guard_uid, self.memory) = (guard_uid.cloned(), Memory::default());
        }
        view.set_time(now);
        let step = match &guard {
            Some(guard) if guard.inherited => Step::Store { ledger: guard.ledger.inherited(), notices: Vec::new() },
            _ => plan::plan(&view, guard.as_ref().map(|guard| &guard.ledger), &self.memory),
        };
        match step {
            Step::Rest(until) => self.rest(until),
            Step::Ask(round) if live || only_looks(&round) => {
                let query = |(policy, question)| Query { policy, question, delay: 0 };
                let queries = round.questions.iter().cloned().map(query).collect();
                self.state = State::Asking { round, since: now, basis: Basis { guard, view, live_until } };
                Command::Ask(queries)
            }
            Step::Store { ledger, notices } if live || guard.as_ref().is_some_and(|it| it.is_reworded_by(&ledger)) => {
                self.state = State::Storing { view, live_until };
                Command::Store { ledger, notices }
            }
            Step::Act(action) if live => {
                self.state = State::Acting(action.clone(), Basis { guard, view, live_until });
                Command::Act(action)
            }
            Step::Dissolve if live => Command::Dissolve,
            _ => self.read(Source::Live, now),
        }
    }

    /// Plans the next step on the same read as the last, while that is new.
    fn go_on(&mut self, Basis { guard, view, live_until }: Basis, now: Time) -> Command {
        if now.since(self.read_at) > SNAPSHOT_IS_REUSED {
            return self.read(Source::Live, now);
        }
        self.decide(Snapshot { guard, found: Found::Workload(view) }, live_until, now)
    }

    fn acted(
        &mut self,
        action: &Action,
        result: Result<Option<String>, Failure>,
        mut basis: Basis,
        now: Time,
    ) -> Command {
        let (last, count) = std::mem::take(&mut self.conflicts);
        if let Err(conflict @ Failure::Conflict(_)) = &result {
            let count = if last == action.to_string() { count + 1 } else { 1 };
            // Most conflicts pass as soon as the caches have caught up.
            if count < CONFLICTS_UNTIL_FAILURE && !self.memory.has_failed(action) {
                self.conflicts = (action.to_string(), count);
                return self.back_off(conflict.clone(), now);
            }
        }
        let is_known = result.as_ref().is_ok_and(|version| show_effect(action, version.as_deref(), &mut basis.view));
        self.memory.acted(action, result.map(drop).map_err(|failure| failure.to_string()), now);
        if is_known { self.go_on(basis, now) } else { self.read(Source::Live, now) }
    }

    /// One policy's "yes" may have grown old while a slower one was being asked.
    fn answered(&mut self, round: Round, answers: Vec<(Answer, Time)>, since: Time, now: Time) -> Command {
        let agreed = answers.iter().all(|(answer, _)| answer.verdict == Verdict::Go);
        let is_old = |(answer, at): &(Answer, Time)| {
            (agreed || answer.verdict == Verdict::Replace) && now.since(*at) > YES_WAITS
        };
        let mut again: Vec<usize> = (0..answers.len()).filter(|index| is_old(&answers[*index])).collect();
        if again.is_empty() {
            return self.end_round(round, answers, now);
        }
        // Asking a slow one again would age the others in turn, so all are then timed to answer together.
        let together = agreed && again.iter().any(|index| answers[*index].1.since(since) > YES_WAITS);
        if together {
            again = (0..answers.len()).collect();
        }
        let query = |index: &usize| {
            let ((policy, question), (answer, at)) = (&round.questions[*index], &answers[*index]);
            let delay = if together { now.since(*at) } else { 0 };
            Query { policy: policy.clone(), question: with_latest_state(question, answer), delay }
        };
        let queries = again.iter().map(query).collect();
        self.state = State::AskingAgain { round, answers, again };
        Command::Ask(queries)
    }

    fn end_round(&mut self, round: Round, answers: Vec<(Answer, Time)>, now: Time) -> Command {
        let source = if only_looks(&round) { Source::Cache } else { Source::Live };
        self.memory.heard(round, answers, now);
        self.read(source, now)
    }

    fn rest(&mut self, until: Option<Time>) -> Command {
        self.failures = 0;
        Command::Rest(until)
    }

    fn back_off(&mut self, failure: Failure, now: Time) -> Command {
        self.failures = self.failures.saturating_add(1);
        // A conflict now and then is how the Guard's lock works, and is no news.
        let news_from = if matches!(failure, Failure::Conflict(_)) { 8 } else { 2 };
        let complaint = (self.failures >= news_from && self.failures.is_power_of_two()).then(|| failure.to_string());
        Command::BackOff { until: now + plan::backoff(self.failures) / 10, complaint }
    }
}

/// Whether the answers could let a pod go. A repair check's findings count as such.
fn has_a_yes(round: &Round, answers: &[(Answer, Time)]) -> bool {
    only_looks(round) || answers.iter().any(|(answer, _)| matches!(answer.verdict, Verdict::Go | Verdict::Replace))
}

/// Makes the view show an action that has succeeded. False if only a read can tell what it did.
fn show_effect(action: &Action, version: Option<&str>, view: &mut View) -> bool {
    let mut change_pod = |uid: &str, change: &dyn Fn(&mut Pod)| {
        view.pods.iter_mut().find(|pod| pod.uid == uid).map(|pod| change(Arc::make_mut(pod))).is_some()
    };
    match action {
        Action::TryDelete { .. } => true,
        Action::Delete { uid, .. } => change_pod(uid, &|pod| pod.terminating = true),
        // A new label may move the pod to another owner or policy.
        Action::Label { uid, labels, annotations, .. } if labels.is_empty() => change_pod(uid, &|pod| {
            // Otherwise the host's own mark would later look like a reason to ask again.
            pod.version = version.unwrap_or(&pod.version).into();
            for (key, value) in annotations {
                pod.annotations.remove(key);
                pod.annotations.extend(value.clone().map(|value| (key.clone(), value)));
            }
        }),
        _ => false,
    }
}

/// Repair checks change nothing, so they may be asked on a cache's word.
fn only_looks(round: &Round) -> bool {
    matches!(round.topic, Topic::PodChecks | Topic::SetChecks)
}

fn with_latest_state(asked: &Question, answer: &Answer) -> Question {
    let mut again = asked.clone();
    if let (Question::Prepare { state, .. }, Some(latest)) = (&mut again, &answer.state) {
        *state = latest.clone();
    }
    again
}
