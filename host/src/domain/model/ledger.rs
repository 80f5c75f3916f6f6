//! What a Guard stores. Every later release must read what this one writes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{Bytes, Cause, Progress, Time, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// What the gates enforce. The Guard keeps this in its spec.
    #[serde(skip)]
    pub gates: GateSpec,
    /// The policies that have a say, or something left to finish.
    pub policies: Vec<String>,
    pub max_unavailable: u32,
    /// Oldest first. Of those on one pod name, only the last is at work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub procedures: Vec<ProcedureRecord>,
    /// Pods that are due to leave and whose turn has not come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queue: Vec<Queued>,
    /// Evictions and deletions that the webhooks have seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
    /// Since when each released pod, by UID, has had no cause to leave.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unused_releases: BTreeMap<String, Time>,
    /// The ordinals that have run and have not left with a scale-down "go".
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub members: BTreeSet<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repairs: Option<Repairs>,
    /// Troubles that belong to no one procedure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    pub last_id: u64,
}

impl Ledger {
    /// The procedure at work on the pod of this name.
    pub fn current(&self, pod: &str) -> Option<&ProcedureRecord> {
        self.procedures.iter().rfind(|procedure| procedure.pod == pod)
    }

    /// Every procedure that has not been overtaken.
    pub fn at_work(&self) -> impl Iterator<Item = &ProcedureRecord> {
        // A set that is shut down has one for every pod, so this must not be quadratic.
        let last: BTreeMap<&str, u64> = self.procedures.iter().map(|p| (p.pod.as_str(), p.id)).collect();
        self.procedures.iter().filter(move |p| last.get(p.pod.as_str()) == Some(&p.id))
    }

    pub fn request(&self, uid: &str, cause: Cause) -> Option<&Request> {
        self.requests.iter().find(|request| request.uid == uid && request.cause == cause)
    }

    /// One line on what is going on.
    pub fn summary(&self) -> String {
        let first = (self.at_work().filter(|p| p.phase != Phase::Paused).min_by_key(|p| !p.takes_budget()))
            .map(|p| format!("{} ({}): {}", p.pod, p.cause, p.status))
            .or_else(|| self.queue.first().map(|q| format!("{} ({}): {}", q.pod, q.cause, q.status)));
        first.or_else(|| self.problems.first().cloned()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GateSpec {
    /// Whether pods and claims are held at all. A repair policy alone holds nothing.
    pub holds: bool,
    /// Whether evictions are refused when no webhook answers.
    pub holds_evictions: bool,
    pub claim_templates: Vec<String>,
    /// The pods of an owner that is not a StatefulSet, since an eviction carries only a name.
    pub pods: Vec<String>,
}

/// One pod leaving for one cause, in the flat form that is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcedureRecord {
    pub id: u64,
    pub pod: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordinal: Option<u32>,
    pub cause: Cause,
    pub since: Time,
    pub phase: Phase,
    pub phase_since: Time,
    /// Why it waits, for people.
    #[serde(default)]
    pub status: String,
    #[serde(default)]
    pub votes: Vec<Vote>,
    /// The pod was already down, so it did not need the budget.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub was_down: bool,
    /// Until when the last "go" of every policy may be acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub go_until: Option<Time>,
    /// The set's generation when they gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub go_generation: Option<i64>,
    /// When a delete or an eviction was last let through. It may land for a while after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admitted_at: Option<Time>,
    /// It went with every policy's "go".
    #[serde(default, skip_serializing_if = "Not::not")]
    pub agreed: bool,
    /// A deadline or a person let it go in a policy's stead.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub forced: bool,
    /// Its policies have been told that the pod is lost.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub told_lost: bool,
    /// A policy is paused, and that time does not count towards a deadline.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub paused: bool,
    /// The deadline's warning has been given for this phase.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub overdue: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<LabelSwap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

impl ProcedureRecord {
    pub fn takes_budget(&self) -> bool {
        !matches!(self.phase, Phase::Lost | Phase::Paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// The policies are being asked.
    Preparing,
    /// They said go, and the pod may be deleted or evicted at any moment.
    Cleared,
    /// The pod is terminating, or its replacement has not started.
    Leaving,
    /// The policies are finishing or undoing.
    Finishing,
    /// The ordinal left the range undrained, and the policies have been told.
    Lost,
    /// The set is shut down. The procedure finishes when the pod is back.
    Paused,
}

/// One policy's part in a procedure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Vote {
    pub policy: String,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Bytes::is_empty")]
    pub state: Bytes,
}

/// A `whileLeaving` label, and what it replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelSwap {
    pub key: String,
    pub during: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
}

/// What a repair check found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    pub policy: String,
    pub reason: String,
    /// Found by the set's check and not by the pod's own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub of_set: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub pod: String,
    pub cause: Cause,
    pub status: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub pod: String,
    pub uid: String,
    pub cause: Cause,
    /// Who asked.
    pub by: String,
    pub seen_at: Time,
    /// It ends unless it is repeated. A person's delete does not.
    pub lapses: bool,
    /// Until when the one who asked is waiting to delete the pod themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Time>,
}

/// Recent repairs, for backing off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repairs {
    pub count: u32,
    pub last_at: Time,
}
