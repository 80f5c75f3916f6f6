//! A request that a pod be evicted or deleted, and who may make one.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{Cause, MINUTE, Millis, Pod, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    /// It evicts the pod itself, and may give up without a word.
    Evictor,
    /// The host finishes this delete, however long that takes.
    Person,
    /// The host cannot tell that the API server would carry out this delete, so its maker must send it again.
    Repeater,
    /// A cleanup policy, for as long as it keeps saying so.
    Cleanup,
}

impl Asker {
    pub fn cause(self) -> Cause {
        if self == Self::Evictor { Cause::Eviction } else { Cause::Deletion }
    }

    /// How long its request lasts without being repeated, if not for ever.
    pub fn lapse(self, eviction_lapse: Millis) -> Option<Millis> {
        match self {
            Self::Person => None,
            Self::Evictor | Self::Repeater => Some(eviction_lapse),
            Self::Cleanup => Some(eviction_lapse.min(MINUTE)),
        }
    }

    /// How soon its request is to be recorded again.
    pub fn repeats_after(self, eviction_lapse: Millis) -> Option<Millis> {
        self.lapse(eviction_lapse).map(|lapse| lapse / 3)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub pod: String,
    pub uid: String,
    pub cause: Cause,
    /// Who asked.
    pub by: String,
    /// When it was last recorded.
    pub seen_at: Time,
    /// It ends unless it is repeated. A person's delete does not.
    pub lapses: bool,
    /// Until when the delete is left to the one who asked. After that the host deletes the pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Time>,
    /// How the host is to delete the pod in their stead.
    #[serde(default, skip_serializing_if = "DeleteOptions::is_default")]
    pub options: DeleteOptions,
    /// The pod's node has been seen cordoned, so an uncordon ends the request.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cordoned: bool,
    /// The pod was ready when its drain began, and its PodDisruptionBudget is asked as if it still were.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub was_ready: bool,
    /// Since when that PodDisruptionBudget has had no room for the drain that is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pdb_refuses_since: Option<Time>,
    /// When it was first recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// The warning has been given that it is held for too long.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub overdue: bool,
    /// The host finishes this eviction itself, however long its evictor stays silent.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub left_to_host: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_call: Option<LastCall>,
}

/// The pod's node is about to die.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct LastCall {
    pub node_dies_at: Time,
    /// From then on it waits for no budget and no window.
    pub hurried_from: Time,
    /// Then it goes whatever its policies say, in time for its grace period.
    pub let_go_at: Time,
    /// The milliseconds of notice that a taint gave, if the times are reckoned from one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<Millis>,
}

impl Request {
    /// Who asks for an eviction that no evictor has asked for.
    pub const BY_DEADLINE: &str = "its node's deadline";

    pub fn is_by_deadline(&self) -> bool {
        self.by == Self::BY_DEADLINE
    }

    pub fn new(pod: &Pod, asker: Asker, by: String, now: Time) -> Self {
        Self {
            pod: pod.name.clone(),
            uid: pod.uid.clone(),
            cause: asker.cause(),
            by,
            seen_at: now,
            lapses: asker != Asker::Person,
            waiting_until: None,
            options: DeleteOptions::default(),
            cordoned: false,
            was_ready: false,
            pdb_refuses_since: None,
            since: Some(now),
            overdue: false,
            left_to_host: false,
            last_call: None,
        }
    }

    /// Takes in the same request, made again, and keeps what the host has noted of it.
    pub fn repeat(&mut self, again: &Self) {
        let Self { cordoned, was_ready, pdb_refuses_since, since, overdue, left_to_host, last_call, .. } = *self;
        // The ceiling on evictions counts from an evictor's first request.
        let since = if self.is_by_deadline() { again.since } else { since };
        *self =
            Self { cordoned, was_ready, pdb_refuses_since, since, overdue, left_to_host, last_call, ..again.clone() };
    }

    pub fn asker(&self) -> Asker {
        match (self.cause, self.lapses, self.waiting_until) {
            (Cause::Eviction, ..) => Asker::Evictor,
            (_, false, _) => Asker::Person,
            (_, true, Some(_)) => Asker::Repeater,
            (_, true, None) => Asker::Cleanup,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct DeleteOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagation_policy: Option<Propagation>,
}

impl DeleteOptions {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Propagation {
    Orphan,
    Background,
    Foreground,
}
