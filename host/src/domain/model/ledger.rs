//! What a Guard stores. Every later release must read what this one writes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Account, Bytes, Cause, ClaimFate, Labels, Millis, PastDeparture, Pod, Progress, Selector, SharedBudget, Time, Turn,
    Verdict,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// What the gates enforce. The Guard keeps this in its spec.
    #[serde(skip)]
    pub gates: GateSpec,
    /// The policies that have a say, or something left to finish.
    pub policies: Vec<String>,
    /// The budget: how many pods may be down at once.
    pub max_unavailable: u32,
    /// Oldest first. If a pod name has several, the earlier ones wait until the last is over.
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
    /// For each ordinal that is being scaled down, whether its claims are to be kept or deleted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub surplus: BTreeMap<u32, ClaimFate>,
    /// The set's generation when those fates were last settled. A gap shows changes that the host missed.
    #[serde(alias = "retainingAt", skip_serializing_if = "Option::is_none")]
    pub set_generation: Option<i64>,
    /// Policies whose ConfigMaps are being written, and until when the pods are held for each.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub expected: BTreeMap<String, Time>,
    /// Why admission refused those of them that it did. Each is expected for as long as it holds a departure.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub refused: BTreeMap<String, String>,
    /// Whether a Deployment's scale-downs and rollouts are held.
    #[serde(skip_serializing_if = "Not::not")]
    pub holds_surplus: bool,
    /// Whether the host replaces the outdated pods of an `OnDelete` set.
    #[serde(skip_serializing_if = "Not::not")]
    pub rolls_on_delete: bool,
    /// The pods whose evictions and deletes are held. If there are none, that is all of the workload's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub selectors: Vec<Selector>,
    /// The workload's other pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unselected: Vec<String>,
    /// New pods that may be the replacements of pods that have yet to leave.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub newcomers: Vec<String>,
    /// The budgets that it shares with other workloads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<SharedBudget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// How many milliseconds the host lets policies hold an eviction. It is here only while there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_eviction_hold: Option<Millis>,
    /// The latest departures that are over, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Arc<PastDeparture>>,
    /// What is to be added to the history when each released pod that has no procedure goes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<PastDeparture>,
    /// Recent repairs, for backing off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repairs: Option<Repairs>,
    /// Troubles that belong to no one procedure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// The id of the latest procedure.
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

    /// Whether an eviction or a delete of this pod of the workload needs a verdict.
    pub fn guards(&self, pod: &Pod) -> bool {
        self.selectors.is_empty()
            || self.selectors.iter().any(|selector| selector.matches(&pod.labels))
            || self.procedures.iter().any(|procedure| procedure.uid == pod.uid)
    }

    /// Ends the holds of the refused policies that `is_meant` picks.
    pub fn forget_refused(&mut self, is_meant: impl Fn(&str) -> bool) {
        for (policy, _) in self.refused.extract_if(.., |policy, _| is_meant(policy)) {
            self.expected.remove(&policy);
        }
    }

    pub fn eviction_mut(&mut self, uid: &str) -> Option<&mut Request> {
        self.requests.iter_mut().find(|request| request.uid == uid && request.cause == Cause::Eviction)
    }

    /// Whether no pod is leaving or due to, and no policy is on its way.
    pub fn is_idle(&self) -> bool {
        self.at_work().all(|procedure| procedure.phase == Phase::Paused)
            && self.queue.is_empty()
            && self.requests.is_empty()
            && self.expected.is_empty()
    }

    /// Whether it is unlikely to move on until a person does something.
    pub fn is_stalled(&self) -> bool {
        let is_blocked = |vote: &Vote| matches!(vote.verdict, Verdict::Blocked | Verdict::CannotReturn);
        !self.problems.is_empty()
            || !self.refused.is_empty()
            || self.at_work().any(|p| p.phase == Phase::Lost || p.votes.iter().any(is_blocked))
    }

    /// The ledger as a new owner of the same name takes it over. The new one has lost no ordinals.
    pub fn inherited(&self) -> Self {
        // Its generations start afresh, so any number of changes may have been missed.
        Self { members: BTreeSet::new(), set_generation: Some(-1), ..self.clone() }
    }

    /// Whether `earlier` became this by no more than its "go"s being given again.
    pub fn only_renews(&self, earlier: &Self) -> bool {
        let mut renewed = earlier.clone();
        for (old, new) in renewed.procedures.iter_mut().zip(&self.procedures) {
            old.go_until = old.go_until.and(new.go_until.max(old.go_until));
        }
        renewed == *self
    }

    /// Whether it differs from `earlier` only in what it tells people.
    pub fn only_rewords(&self, earlier: &Self) -> bool {
        let without_words = |ledger: &Self| {
            let mut bare = ledger.clone();
            bare.procedures.iter_mut().for_each(|procedure| procedure.status.clear());
            bare.queue.iter_mut().for_each(|queued| queued.status.clear());
            bare
        };
        without_words(self) == without_words(earlier)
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ProcedureRecord {
    /// Unique within its Guard.
    pub id: u64,
    /// The pod's name.
    pub pod: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordinal: Option<u32>,
    /// Why it leaves.
    pub cause: Cause,
    /// When the procedure began.
    pub since: Time,
    /// How far it has come.
    pub phase: Phase,
    pub phase_since: Time,
    /// Why it waits, for people.
    #[serde(default)]
    pub status: String,
    /// What each policy last said.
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
    /// Until when a webhook may repeat that "yes", which it reached too late to give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass_until: Option<Time>,
    /// Nothing had ever run as its ordinal.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub never_ran: bool,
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
    /// The `whileLeaving` labels that it sets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<LabelSwap>,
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
    #[serde(default, skip_serializing_if = "Account::is_empty")]
    pub account: Account,
}

impl ProcedureRecord {
    pub fn takes_budget(&self) -> bool {
        !matches!(self.phase, Phase::Lost | Phase::Paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Vote {
    pub policy: String,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Queued {
    pub pod: String,
    pub cause: Cause,
    pub status: String,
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

/// Recent repairs, for backing off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Repairs {
    pub count: u32,
    pub last_at: Time,
}
