//! The worker's loop as a pure state machine: when to read, when a snapshot or a "go" is too old, what is tried again
//! and when to rest. The host, `offramp test` and the seeded histories all drive this one.
//!
//! A driver carries out each [`Command`] and reports back with an [`Event`]. The worker plans on the caches,
//! and plans again on a live read as soon as there is more to do than to reword a status. Only the [`Routine`] steps of
//! a rollout need less. A policy's "yes" is always followed by a read of the pods and of their owner.

use std::sync::Arc;

use super::model::*;
use super::plan::{self, Action, Memory, Notice, Round, Step, Topic};
use super::routine::{Draft, Routine};
pub use super::snapshot::{Found, Snapshot, Source, StoredLedger};

/// A live read is acted on for this long after it has arrived, or for twice as long as it took if that is longer.
/// Reading again would be no fresher on a slow API server, and would never end.
const SNAPSHOT_LASTS: Millis = 2 * SECOND;
const SNAPSHOT_LASTS_AT_MOST: Millis = 10 * SECOND;
/// A live read also serves the steps that follow this soon, where the worker knows what each has changed.
const SNAPSHOT_IS_REUSED: Millis = 500;
/// A "yes" that is older than this when its round ends is asked for again.
const YES_WAITS: Millis = 2 * SECOND;
/// A plan of a draft is nearly always the last. This ends the odd one that is not.
const MAX_DRAFTS: usize = 4;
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

pub enum Event {
    /// A wait is over, or the worker has just been made.
    Woken,
    Read(Snapshot),
    Stored(StoredLedger),
    Acted(Result<(), Failure>),
    /// Each answer and when it came, in the order of the questions.
    Answered(Vec<(Answer, Time)>),
    Dissolved,
    /// A read, a store or a dissolve failed.
    Failed(Failure),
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
    /// No change waits for a later write, as suits one who reads the Guard between steps.
    pub stores_at_once: bool,
    routine: Routine,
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
    Storing(Basis),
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
        basis: Basis,
    },
}

/// What a step was planned on.
struct Basis {
    guard: Option<StoredLedger>,
    view: Box<View>,
    source: Source,
    /// From then on it counts as no more than a cache.
    fresh_until: Time,
    follows_on: bool,
    /// The rounds that are yet to be asked on it, last first.
    rounds: Vec<Round>,
    has_a_yes: bool,
}

impl Worker {
    pub fn step(&mut self, event: Event, now: Time) -> Command {
        match (std::mem::take(&mut self.state), event) {
            (State::Reading { source, since }, Event::Read(snapshot)) => self.consider(snapshot, source, since, now),
            (State::Storing(mut basis), Event::Stored(guard)) => {
                self.note_guard(Some(&guard));
                self.memory.prune(&guard.ledger, now);
                self.routine.confirm_guard(Some(&guard), &basis.view);
                if guard.ledger.procedures.iter().any(|procedure| procedure.unconfirmed) {
                    return self.read(Source::Live, now);
                }
                // The write named the Guard's version, which proves that it was the latest.
                basis.source = if basis.source == Source::Workload { Source::Live } else { basis.source };
                self.decide(Basis { guard: Some(guard), ..basis }, now)
            }
            (State::Acting(action, basis), Event::Acted(result)) => self.acted(&action, result, basis, now),
            (State::Asking { round, since, basis }, Event::Answered(answers)) => {
                self.answered(round, answers, since, basis, now)
            }
            (State::AskingAgain { round, mut answers, again, basis }, Event::Answered(later)) => {
                for (index, (mut answer, at)) in again.into_iter().zip(later) {
                    answer.state = answer.state.or(answers[index].0.state.take());
                    answers[index] = (answer, at);
                }
                self.end_round(round, answers, basis, now)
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

    fn consider(&mut self, snapshot: Snapshot, source: Source, since: Time, now: Time) -> Command {
        let (Snapshot { guard, found, follows_on }, live) = (snapshot, source == Source::Live);
        let view = match found {
            Found::Workload(view) => view,
            Found::Behind => return self.rest(Some(now + BEHIND_RETRY)),
            Found::Undecided => return self.rest(None),
            Found::Gone if guard.is_none() => return Command::End,
            Found::Gone if live => return Command::Dissolve,
            Found::Gone => return self.read(Source::Live, now),
        };
        // A Guard that is yet to be made numbers its procedures afresh too. A cache may merely not have it yet.
        if guard.is_some() || live {
            self.note_guard(guard.as_ref());
        }
        if source >= Source::Workload {
            self.routine.confirm_owner(&view);
        }
        if live {
            self.routine.confirm_guard(guard.as_ref(), &view);
        }
        self.read_at = now;
        let fresh_until = now + (2 * now.since(since)).clamp(SNAPSHOT_LASTS, SNAPSHOT_LASTS_AT_MOST);
        self.decide(Basis { guard, view, source, fresh_until, follows_on, rounds: Vec::new(), has_a_yes: false }, now)
    }

    fn note_guard(&mut self, guard: Option<&StoredLedger>) {
        let guard_uid = guard.map(|guard| &guard.uid);
        if self.guard_uid.as_ref() != guard_uid {
            (self.guard_uid, self.memory) = (guard_uid.cloned(), Memory::default());
        }
    }

    fn is_routine(&self, basis: &Basis) -> bool {
        basis.follows_on && self.routine.applies_to(basis.guard.as_ref(), &basis.view)
    }

    fn decide(&mut self, mut basis: Basis, now: Time) -> Command {
        basis.view.set_time(now);
        let is_routine = self.is_routine(&basis);
        self.routine.draft.take_if(|_| !is_routine);
        let step = self.plan(&basis, is_routine, now);
        let needs = match &step {
            Step::Rest(_) => Source::Cache,
            Step::Ask(rounds) if rounds.iter().all(only_looks) => Source::Cache,
            Step::Store { ledger, .. } if basis.guard.as_ref().is_some_and(|it| it.is_reworded_by(ledger)) => {
                Source::Cache
            }
            _ if is_routine => self.routine.needs(&step, &basis.view, &self.memory),
            _ => Source::Live,
        };
        if needs > if now < basis.fresh_until { basis.source } else { Source::Cache } {
            return self.read(needs, now);
        }
        match step {
            Step::Rest(until) => self.rest(until.into_iter().chain(self.routine.draft.as_ref().map(|it| it.due)).min()),
            Step::Ask(rounds) => self.ask_next(Basis { rounds: rounds.into_iter().rev().collect(), ..basis }, now),
            Step::Store { ledger, notices } => {
                let earlier = self.routine.draft.take().map(|draft| draft.notices).unwrap_or_default();
                self.state = State::Storing(basis);
                Command::Store { ledger, notices: [earlier, notices].concat() }
            }
            Step::Act(action) => {
                self.state = State::Acting(action.clone(), basis);
                Command::Act(action)
            }
            Step::Dissolve => Command::Dissolve,
        }
    }

    /// Plans on the draft, and adds to that what need not be stored yet.
    fn plan(&mut self, Basis { guard, view, .. }: &Basis, is_routine: bool, now: Time) -> Step {
        if let Some(guard) = guard.as_ref().filter(|guard| guard.inherited) {
            return Step::Store { ledger: guard.ledger.inherited(), notices: Vec::new() };
        }
        let mut drafts_left = if is_routine && !self.stores_at_once { MAX_DRAFTS } else { 0 };
        loop {
            let draft = self.routine.draft.as_ref();
            let ledger = draft.map(|draft| &draft.ledger).or(guard.as_ref().map(|guard| &guard.ledger));
            match (plan::plan(view, ledger, &self.memory), draft) {
                (Step::Store { ledger, notices }, _)
                    if drafts_left > 0 && self.routine.may_wait(&ledger, view, &self.memory) =>
                {
                    drafts_left -= 1;
                    self.routine.put_off(ledger, notices, now);
                }
                (step @ Step::Store { .. }, _) => return step,
                (step, Some(Draft { ledger, due, .. })) if *due <= now || matches!(step, Step::Dissolve) => {
                    return Step::Store { ledger: ledger.clone(), notices: Vec::new() };
                }
                (step, _) => return step,
            }
        }
    }

    /// Plans the next step on the same read as the last, while that is new.
    fn go_on(&mut self, basis: Basis, now: Time) -> Command {
        if now.since(self.read_at) > SNAPSHOT_IS_REUSED {
            self.read(Source::Cache, now)
        } else {
            self.decide(basis, now)
        }
    }

    /// Once no round is left, one read serves every "yes" that has been given.
    fn ask_next(&mut self, mut basis: Basis, now: Time) -> Command {
        let Some(round) = basis.rounds.pop() else {
            return match basis.has_a_yes {
                true => self.read(if self.is_routine(&basis) { Source::Workload } else { Source::Live }, now),
                false => self.go_on(basis, now),
            };
        };
        let query = |(policy, question)| Query { policy, question, delay: 0 };
        let queries = round.questions.iter().cloned().map(query).collect();
        self.state = State::Asking { round, since: now, basis };
        Command::Ask(queries)
    }

    fn acted(&mut self, action: &Action, result: Result<(), Failure>, mut basis: Basis, now: Time) -> Command {
        let (last, count) = std::mem::take(&mut self.conflicts);
        if let Err(conflict @ Failure::Conflict(_)) = &result {
            let count = if last == action.to_string() { count + 1 } else { 1 };
            // Most conflicts pass as soon as the caches have caught up.
            if count < CONFLICTS_UNTIL_FAILURE && !self.memory.has_failed(action) {
                self.conflicts = (action.to_string(), count);
                return self.back_off(conflict.clone(), now);
            }
        }
        let is_known = result.is_ok() && show_effect(action, &mut basis.view);
        self.memory.acted(action, result.map_err(|failure| failure.to_string()), now);
        if is_known { self.go_on(basis, now) } else { self.read(Source::Live, now) }
    }

    /// One policy's "yes" may have grown old while a slower one was being asked.
    fn answered(
        &mut self,
        round: Round,
        answers: Vec<(Answer, Time)>,
        since: Time,
        basis: Basis,
        now: Time,
    ) -> Command {
        let agreed = answers.iter().all(|(answer, _)| answer.verdict == Verdict::Go);
        let is_old = |(answer, at): &(Answer, Time)| {
            (agreed || answer.verdict == Verdict::Replace) && now.since(*at) > YES_WAITS
        };
        let mut again: Vec<usize> = (0..answers.len()).filter(|index| is_old(&answers[*index])).collect();
        if again.is_empty() {
            return self.end_round(round, answers, basis, now);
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
        self.state = State::AskingAgain { round, answers, again, basis };
        Command::Ask(queries)
    }

    fn end_round(&mut self, round: Round, answers: Vec<(Answer, Time)>, mut basis: Basis, now: Time) -> Command {
        let only_looked = only_looks(&round);
        basis.has_a_yes |= answers.iter().any(|(answer, _)| answer.verdict == Verdict::Go);
        self.memory.heard(round, answers, now);
        if now.since(self.read_at) > SNAPSHOT_IS_REUSED {
            basis.rounds.clear();
        }
        if only_looked { self.read(Source::Cache, now) } else { self.ask_next(basis, now) }
    }

    fn rest(&mut self, until: Option<Time>) -> Command {
        self.failures = 0;
        Command::Rest(until)
    }

    fn back_off(&mut self, failure: Failure, now: Time) -> Command {
        // The Guard may not be as it was last confirmed.
        (self.failures, self.routine) = (self.failures.saturating_add(1), Routine::default());
        // A conflict now and then is how the Guard's lock works, and is no news.
        let news_from = if matches!(failure, Failure::Conflict(_)) { 8 } else { 2 };
        let complaint = (self.failures >= news_from && self.failures.is_power_of_two()).then(|| failure.to_string());
        Command::BackOff { until: now + plan::backoff(self.failures) / 10, complaint }
    }
}

/// Makes the view show an action that has succeeded. False if only a read can tell what it did.
fn show_effect(action: &Action, view: &mut View) -> bool {
    let mut change_pod = |uid: &str, change: &dyn Fn(&mut Pod)| {
        let Some(mut pod) = view.pod_by_uid(uid).map(|pod| Pod::clone(pod)) else { return false };
        change(&mut pod);
        view.pods.put(Arc::new(pod));
        true
    };
    match action {
        Action::TryDelete { .. } => true,
        Action::Delete { uid, .. } => change_pod(uid, &|pod| pod.terminating = true),
        // A new label may move the pod to another owner or policy.
        Action::Label { uid, labels, annotations, .. } if labels.is_empty() => change_pod(uid, &|pod| {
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
