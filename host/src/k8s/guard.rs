//! The Guard resource, which stores a [`Ledger`].

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use kube::{CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::conditions::{ConditionType, Conditions};
use crate::config::names::{self, LISTED};
use crate::domain::model::{GateSpec, HeldList, Ledger, Owner, as_keys, prefix_of};

/// A Guard's spec and status are read apart, so that a damaged one is reported and fails no list.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize)]
#[kube(group = "offramp.dev", version = "v1", kind = "Guard", root = "GuardObject", namespaced)]
#[kube(status = "Value", schema = "disabled")]
pub struct StoredSpec(pub Value);

#[derive(Clone, Debug)]
pub struct Guard {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub target: Owner,
    pub ledger: Ledger,
    /// Why its status cannot be read. Such a Guard holds its pods, and is never written over.
    pub damage: Option<String>,
    pub conditions: Conditions,
    /// Whether the held list covers it. Until then the gates read it too.
    pub is_listed: bool,
    /// Empty for a workload's Guard.
    pub held: HeldList,
}

#[derive(Default, Serialize, Deserialize)]
struct Spec {
    target: Owner,
    #[serde(flatten)]
    gates: GateSpec,
    /// As in a held list, for the evictions gate to go by until that covers the workload.
    #[serde(default, with = "as_keys", skip_serializing_if = "BTreeSet::is_empty")]
    prefixes: BTreeSet<String>,
}

impl Guard {
    /// Whether it is a later version of the same object.
    pub fn is_newer_than(&self, other: &Self) -> bool {
        self.uid == other.uid && self.is_later_than(other)
    }

    /// Whether it was written after the other, which may be another object.
    pub fn is_later_than(&self, other: &Self) -> bool {
        let version = |guard: &Self| super::feed::number(Some(&guard.version)).ok();
        version(self).zip(version(other)).is_some_and(|(own, others)| own > others)
    }

    /// Whether it is a workload's, and not a held list.
    pub fn has_workload(&self) -> bool {
        !is_namespace(&self.target)
    }

    pub fn read(object: GuardObject) -> Self {
        let (spec, stored) = (Spec::deserialize(&object.spec.0).unwrap_or_default(), object.status.as_ref());
        let status = stored.map(Ledger::deserialize).transpose();
        let damage = status.as_ref().err().map(|error| crate::domain::text::reason(error.to_string()));
        Self {
            conditions: Conditions::of(&object.metadata, stored.unwrap_or_default()),
            is_listed: object.labels().contains_key(LISTED),
            held: match is_namespace(&spec.target) {
                true => HeldList::deserialize(&object.spec.0).unwrap_or_default(),
                false => HeldList::default(),
            },
            namespace: object.metadata.namespace.unwrap_or_default(),
            name: object.metadata.name.unwrap_or_default(),
            uid: object.metadata.uid.unwrap_or_default(),
            version: object.metadata.resource_version.unwrap_or_default(),
            target: Owner { controller: true, ..spec.target },
            ledger: Ledger { gates: spec.gates, ..status.ok().flatten().unwrap_or_default() },
            damage,
        }
    }

    /// The object that holds this ledger, to be written only over `previous`.
    pub fn object(target: &Owner, ledger: &Ledger, previous: Option<&Self>) -> Result<GuardObject> {
        if let Some(damage) = previous.and_then(|guard| guard.damage.as_ref()) {
            anyhow::bail!("its Guard cannot be read ({damage}); undo the edit, or delete the Guard to start afresh");
        }
        let holds_by_prefix = ledger.gates.holds && ledger.gates.holds_evictions && target.has_replica_sets();
        let prefixes = holds_by_prefix.then(|| prefix_of(target)).into_iter().collect();
        let spec =
            Spec { target: Owner { controller: false, ..target.clone() }, gates: ledger.gates.clone(), prefixes };
        let mut status = serde_json::to_value(ledger).context("cannot write the Guard")?;
        // These are for kubectl's columns, and are never read back.
        status["summary"] = ledger.summary().into();
        status["policyNames"] = ledger.policies.join(",").into();
        status["inFlight"] = ledger.at_work().filter(|procedure| procedure.takes_budget()).count().into();
        status["queued"] = ledger.queue.len().into();
        let (standing, reason) = match ledger {
            _ if ledger.is_stalled() => (ConditionType::Stalled, "NeedsAttention"),
            _ if ledger.is_idle() => (ConditionType::Ready, "NothingLeaving"),
            _ => (ConditionType::Reconciling, "PodsLeaving"),
        };
        Conditions::add(&mut status, previous.map(|guard| &guard.conditions), standing, reason, &ledger.summary());
        let mut object = GuardObject::new(&names::guard_name(target), StoredSpec(json!(spec)));
        object.metadata.owner_references = super::fields::owned_by(target);
        object.metadata.labels =
            previous.filter(|guard| guard.is_listed).map(|_| [(LISTED.into(), "true".into())].into());
        object.metadata.uid = previous.map(|guard| guard.uid.clone());
        object.metadata.resource_version = previous.map(|guard| guard.version.clone());
        Ok(GuardObject { status: Some(status), ..object })
    }
}

fn is_namespace(target: &Owner) -> bool {
    target.kind == "Namespace" && target.uid.is_empty()
}
