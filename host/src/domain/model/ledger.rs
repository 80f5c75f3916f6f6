//! What a Guard stores. Every later release must read what this one writes.

use std::collections::BTreeMap;
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::{
    Cause, ClaimFate, EndStep, LastCall, Millis, OrdinalSet, PastDeparture, Pod, Procedure, Request, Selector,
    SharedBudget, State, Time, Turn, Verdict, Vote,
};

/// Each write of a Guard carries them all, and each replica keeps them in memory.
pub const MAX_HISTORY: usize = 32;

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
    pub procedures: Vec<Procedure>,
    /// Pods that are due to leave and whose turn has not come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queue: Vec<Queued>,
    /// The UID of the pod that is next in a rollout, and is marked ahead of its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// Evictions and deletions that the webhooks have seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
    /// Since when each released pod, by UID, has had no cause to leave.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unused_releases: BTreeMap<String, Time>,
    #[serde(flatten)]
    pub ordinals: Ordinals,
    /// Policies whose ConfigMaps are being written, and until when the pods are held for each.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub expected: BTreeMap<String, Time>,
    /// Why admission refused those of them that it did. Each is expected for as long as it holds a departure.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub refused: BTreeMap<String, String>,
    /// Since when each policy has been gone that still has something to finish.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retired: BTreeMap<String, Time>,
    /// Whether a Deployment's scale-downs and rollouts are held.
    #[serde(rename = "holdsSurplus", skip_serializing_if = "Not::not")]
    pub holds_deployment: bool,
    /// Whether a pod that someone wants gone stays until it has been replaced.
    #[serde(skip_serializing_if = "Not::not")]
    pub replaces_first: bool,
    /// Whether a Deployment's budget counts only how far the pods that serve fall short, however many are drained.
    #[serde(skip_serializing_if = "Not::not")]
    pub skips_replaced: bool,
    /// Whether the host replaces the outdated pods of an `OnDelete` set.
    #[serde(skip_serializing_if = "Not::not")]
    pub rolls_on_delete: bool,
    /// The pods whose evictions and deletes are held. If there are none, that is all of the workload's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub selectors: Vec<Selector>,
    /// No pod that was made before this is new. A StatefulSet's pods need no such telling apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_before: Option<Time>,
    /// The later pods that are not new either.
    #[serde(alias = "unselected", skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<String>,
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
    pub fn current(&self, pod: &str) -> Option<&Procedure> {
        self.procedures.iter().rfind(|procedure| procedure.pod == pod)
    }

    /// The procedure that is preparing or has cleared this very pod.
    pub fn under_way(&self, pod: &Pod) -> Option<&Procedure> {
        self.current(&pod.name).filter(|procedure| procedure.uid == pod.uid && procedure.is_under_way())
    }

    /// Every procedure that has not been overtaken.
    pub fn at_work(&self) -> impl Iterator<Item = &Procedure> {
        // A set that is shut down has one for every pod, so this must not be quadratic.
        let last: BTreeMap<&str, u64> = self.procedures.iter().map(|p| (p.pod.as_str(), p.id)).collect();
        self.procedures.iter().filter(move |p| last.get(p.pod.as_str()) == Some(&p.id))
    }

    pub fn request(&self, uid: &str, cause: Cause) -> Option<&Request> {
        self.requests.iter().find(|request| request.uid == uid && request.cause == cause)
    }

    pub fn last_call(&self, uid: &str) -> Option<LastCall> {
        self.requests.iter().filter(|request| request.uid == uid).find_map(|request| request.last_call)
    }

    /// Whether an eviction or a delete of this pod of the workload needs a verdict.
    pub fn guards(&self, pod: &Pod) -> bool {
        self.selectors.is_empty()
            || self.selectors.iter().any(|selector| selector.matches(&pod.labels))
            || self.has_procedure(&pod.uid)
    }

    /// Ends the holds of the refused policies that `is_meant` picks.
    pub fn forget_refused(&mut self, is_meant: impl Fn(&str) -> bool) {
        for (policy, _) in self.refused.extract_if(.., |policy, _| is_meant(policy)) {
            self.expected.remove(&policy);
        }
    }

    pub fn request_mut(&mut self, uid: &str, cause: Cause) -> Option<&mut Request> {
        self.requests.iter_mut().find(|request| request.uid == uid && request.cause == cause)
    }

    pub fn has_procedure(&self, uid: &str) -> bool {
        self.procedures.iter().any(|procedure| procedure.uid == uid)
    }

    pub fn is_requested(&self, uid: &str) -> bool {
        self.requests.iter().any(|request| request.uid == uid)
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id = self.last_id.wrapping_add(1);
        self.last_id
    }

    pub fn remember(&mut self, past: PastDeparture) {
        self.history.push(Arc::new(past));
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    /// Whether no pod is leaving or due to, and no policy is on its way.
    pub fn is_idle(&self) -> bool {
        self.at_work().all(|procedure| procedure.end_step() == Some(EndStep::Paused))
            && self.queue.is_empty()
            && self.requests.is_empty()
            && self.expected.is_empty()
    }

    /// Whether it is unlikely to move on until a person does something.
    pub fn is_stalled(&self) -> bool {
        let is_blocked = |vote: &Vote| vote.failing || matches!(vote.verdict, Verdict::Blocked | Verdict::CannotReturn);
        !self.problems.is_empty()
            || !self.refused.is_empty()
            || self.at_work().any(|p| p.end_step() == Some(EndStep::Lost) || p.votes.iter().any(is_blocked))
    }

    /// The ledger as a new owner of the same name takes it over. The new one has lost no ordinals.
    pub fn inherited(&self) -> Self {
        // Its generations start afresh, so any number of changes may have been missed.
        let ordinals = Ordinals { members: OrdinalSet::default(), set_generation: Some(-1), ..self.ordinals.clone() };
        Self { ordinals, ..self.clone() }
    }

    /// Whether `earlier` became this by no more than its "go"s being given again.
    pub fn only_renews(&self, earlier: &Self) -> bool {
        let mut renewed = earlier.clone();
        for (old, new) in renewed.procedures.iter_mut().zip(&self.procedures) {
            if let State::Cleared { go_until: Some(until), .. } = &mut old.state {
                *until = new.go_until().map_or(*until, |renewed| renewed.max(*until));
            }
        }
        renewed == *self
    }

    /// This ledger, which was made from `base`, with the requests that were repeated on the way from that to `latest`.
    /// None if anything else has changed. Without this, someone who asks often enough could fail every write.
    pub fn with_repeats(&self, base: &Self, latest: &Self) -> Option<Self> {
        let is_same = Self { requests: base.requests.clone(), ..latest.clone() } == *base;
        let mut ledger = (is_same && latest.requests.len() == base.requests.len()).then(|| self.clone())?;
        for again in latest.requests.iter().filter(|request| !base.requests.contains(request)) {
            base.request(&again.uid, again.cause).and(ledger.request_mut(&again.uid, again.cause))?.repeat(again);
        }
        Some(ledger)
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
        let first =
            (self.at_work().filter(|p| p.end_step() != Some(EndStep::Paused)).min_by_key(|p| !p.takes_budget()))
                .map(|p| format!("{} ({}): {}", p.pod, p.cause, p.status))
                .or_else(|| self.queue.first().map(|q| format!("{} ({}): {}", q.pod, q.cause, q.status)));
        first.or_else(|| self.problems.first().cloned()).unwrap_or_default()
    }
}

/// What only a StatefulSet's ledger has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Ordinals {
    /// The ordinals that have run and have not left with a scale-down "go".
    #[serde(rename = "memberRanges", alias = "members", skip_serializing_if = "OrdinalSet::is_empty")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub members: OrdinalSet,
    /// The ordinals that need not join, or have begun to. It is here only while a policy has pods join.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub joined: Option<OrdinalSet>,
    /// For each ordinal that is being scaled down, whether its claims are to be kept or deleted.
    #[serde(rename = "surplus", deserialize_with = "by_ordinal", skip_serializing_if = "BTreeMap::is_empty")]
    pub claim_fates: BTreeMap<u32, ClaimFate>,
    /// The set's generation when those fates were last settled. A gap shows changes that the host missed.
    #[serde(alias = "retainingAt", skip_serializing_if = "Option::is_none")]
    pub set_generation: Option<i64>,
}

/// JSON's keys are text, which serde turns into numbers only where nothing is flattened.
fn by_ordinal<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<u32, ClaimFate>, D::Error> {
    let parse = |(ordinal, fate): (String, _)| Ok((ordinal.parse().map_err(serde::de::Error::custom)?, fate));
    BTreeMap::deserialize(source)?.into_iter().map(parse).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GateSpec {
    /// Whether pods and claims are held at all. A repair policy alone holds nothing.
    pub holds: bool,
    /// Whether evictions are refused when no webhook answers.
    pub holds_evictions: bool,
    pub claim_templates: Vec<String>,
    /// An eviction carries only a name. These are the pods that their owner's name does not lead to, which is all of
    /// them if the host cannot read that owner.
    pub pods: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Queued {
    pub pod: String,
    pub cause: Cause,
    pub status: String,
    /// Since when it has been due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

/// Recent repairs, for backing off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Repairs {
    pub count: u32,
    pub last_at: Time,
}
