//! One pod leaving for one cause, and each policy's part in that.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::question::{store_cause, stored_cause};
use super::state::FlatState;
use super::{Bytes, Cause, EndStep, Exit, Labels, Phase, Progress, State, Summary, Time, Verdict};

/// One pod leaving for one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Procedure {
    /// Unique within its Guard.
    pub id: u64,
    /// The pod's name.
    pub pod: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordinal: Option<u32>,
    /// Why it leaves, or else scale-up for a new pod that is joining.
    #[serde(serialize_with = "store_cause", deserialize_with = "stored_cause")]
    pub cause: Cause,
    /// When the procedure began.
    pub since: Time,
    #[serde(flatten)]
    #[cfg_attr(test, schemars(with = "FlatState"))]
    pub state: State,
    #[serde(flatten)]
    pub timer: Timer,
    /// Why it waits, for people.
    #[serde(default)]
    pub status: String,
    /// What each policy last said.
    #[serde(default)]
    pub votes: Vec<Vote>,
    /// The pod was already down, so it did not need the budget.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub was_down: bool,
    /// The workload's generation when every policy last said "go".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub go_generation: Option<i64>,
    /// When a delete or an eviction was last let through. It may land for a while after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admitted_at: Option<Time>,
    /// Until when a webhook may repeat that "yes", which it reached too late to give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass_until: Option<Time>,
    /// Nothing had ever run as its ordinal.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub never_ran: bool,
    /// The `whileLeaving` labels that it sets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<LabelSwap>,
    /// The keys of the labels that it withholds, to take the pod out of its Services.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    /// In a scale-down that detaches the pod, the size at which its ReplicaSet would want it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted_at: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// The UID of the pod that took its place, where names do not tell. It is empty until there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<String>,
    /// When it was first seen to have gone, if its owner may not replace it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_at: Option<Time>,
    /// It takes a shared budget, and nothing is done until a later read shows that no other workload took the same.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unconfirmed: bool,
    /// The pod's values of the labels by which budgets are shared.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub zones: Labels,
    /// The hashes of the ReplicaSets whose other pods must follow this one, under the strategy `Recreate`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empties: Vec<String>,
    #[serde(default, rename = "account", skip_serializing_if = "Summary::is_empty")]
    pub summary: Summary,
}

impl Procedure {
    pub fn new(id: u64, pod: &str, uid: &str, ordinal: Option<u32>, cause: Cause, now: Time) -> Self {
        Self {
            id,
            pod: pod.into(),
            uid: uid.into(),
            ordinal,
            cause,
            since: now,
            state: State::Preparing { waived: false },
            timer: Timer { since: now, paused: false, overdue: false },
            status: String::new(),
            votes: Vec::new(),
            was_down: false,
            go_generation: None,
            admitted_at: None,
            pass_until: None,
            never_ran: false,
            labels: Vec::new(),
            withheld: Vec::new(),
            wanted_at: None,
            fault: None,
            successor: None,
            gone_at: None,
            unconfirmed: false,
            zones: Labels::new(),
            empties: Vec::new(),
            summary: Summary::default(),
        }
    }

    /// Whether the pod is still there, waiting for its verdict or its deletion.
    pub fn is_under_way(&self) -> bool {
        self.end_step().is_none()
    }

    pub fn is_preparing(&self) -> bool {
        matches!(self.state, State::Preparing { .. })
    }

    pub fn takes_budget(&self) -> bool {
        !matches!(self.end_step(), Some(EndStep::Lost | EndStep::Paused))
    }

    pub fn is_concluded(&self) -> bool {
        self.votes.iter().all(|vote| vote.verdict == Verdict::Done)
    }

    /// Whether some policy has yet to finish, or to undo its part.
    pub fn awaits_finish(&self) -> bool {
        self.end_step() == Some(EndStep::Finishing) && !self.is_concluded()
    }

    pub fn all_have_answered(&self) -> bool {
        self.votes.iter().all(|vote| vote.verdict != Verdict::Asking)
    }

    pub fn end_step(&self) -> Option<EndStep> {
        match self.state {
            State::Ending { step, .. } => Some(step),
            _ => None,
        }
    }

    pub fn exit(&self) -> Option<Exit> {
        match self.state {
            State::Ending { exit, .. } => Some(exit),
            _ => None,
        }
    }

    pub fn go_until(&self) -> Option<Time> {
        match self.state {
            State::Cleared { go_until, .. } => go_until,
            _ => None,
        }
    }

    pub fn has_go_at(&self, time: Time) -> bool {
        Some(time) < self.go_until()
    }

    pub fn phase(&self) -> Phase {
        FlatState::from(self.state).phase
    }

    pub fn is_waived(&self) -> bool {
        matches!(self.state, State::Preparing { waived: true } | State::Cleared { waived: true, .. })
    }

    pub fn waive(&mut self) {
        if let State::Preparing { waived } | State::Cleared { waived, .. } = &mut self.state {
            *waived = true;
        }
    }

    /// A person has let the pod go in its policies' stead.
    pub fn force(&mut self) {
        self.waive();
        if let State::Ending { exit, .. } = &mut self.state {
            *exit = Exit::Forced;
        }
    }

    pub fn withdraw_go(&mut self) {
        if let State::Cleared { go_until, .. } = &mut self.state {
            *go_until = None;
        }
    }

    /// Ends the preparation. From here on the policies are asked to `finish`.
    pub fn begin_ending(&mut self, step: EndStep, exit: Exit, now: Time) {
        self.state = State::Ending { step, exit, told_lost: false };
        (self.timer.since, self.timer.overdue) = (now, false);
        self.ask_afresh();
    }

    /// Moves a procedure that is ending to another step.
    pub fn enter(&mut self, next: EndStep, now: Time) {
        if let State::Ending { step, .. } = &mut self.state
            && *step != next
        {
            (*step, self.timer.since, self.timer.overdue) = (next, now, false);
        }
    }

    /// Notes whether the outcome is now "lost", and returns whether it was before.
    pub fn note_lost(&mut self, lost: bool) -> bool {
        match &mut self.state {
            State::Ending { told_lost, .. } => std::mem::replace(told_lost, lost),
            _ => false,
        }
    }

    /// Forgets what the policies said, and keeps their state.
    pub fn ask_afresh(&mut self) {
        for vote in &mut self.votes {
            (vote.verdict, vote.reason, vote.progress) = (Verdict::Asking, String::new(), None);
            vote.failing = false;
        }
    }
}

/// Measures one phase against the policies' deadlines.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Timer {
    #[serde(rename = "phaseSince")]
    pub since: Time,
    /// A policy is paused, and that time does not count towards a deadline.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub paused: bool,
    /// The deadline's warning has been given for this phase.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub overdue: bool,
}

impl Timer {
    /// Paused time does not count, so the timer starts again when a pause ends.
    pub fn note_pause(&mut self, paused: bool, now: Time) {
        if self.paused && !paused {
            self.since = now;
        }
        self.paused = paused;
    }
}

/// One policy's part in a procedure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Vote {
    pub policy: String,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// Its calls have kept failing for a while.
    #[serde(skip_serializing_if = "Not::not")]
    pub failing: bool,
    /// The plugin's own state, as base64.
    #[serde(skip_serializing_if = "Bytes::is_empty")]
    pub state: Bytes,
}

/// A `whileLeaving` label, and what it replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LabelSwap {
    pub key: String,
    pub during: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
}

/// What a repair check found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    pub policy: String,
    pub reason: String,
    /// Found by the set's check and not by the pod's own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub of_set: bool,
}
