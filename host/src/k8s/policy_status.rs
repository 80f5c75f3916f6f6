//! The PolicyStatus resource: what the host made of a policy, readable in the policy's own namespace.

use anyhow::Result;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::conditions::{ConditionType, Conditions};
use super::{Writer, scoped, timed};
use crate::config::names::{HOST, cluster_policy_name, cluster_policy_of};
use crate::config::policy::CLUSTER_LABEL;
use crate::domain::model::Time;

/// It has no spec. Its status is read apart, so that a damaged one fails no list.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize)]
#[kube(group = "offramp.dev", version = "v1", kind = "PolicyStatus", plural = "policystatuses", namespaced)]
#[kube(status = "Value", schema = "disabled")]
#[serde(transparent)]
pub struct NoSpec(Option<()>);

/// Ends the name of the status that a team sees of a cluster policy.
const CLUSTER_SUFFIX: &str = ".cluster-policy";

/// What the host made of the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyReport {
    /// Whether the policy is in force.
    pub state: PolicyPhase,
    /// Why the latest version is refused, or else the warnings.
    pub message: String,
    /// The digest of the version in force.
    pub digest: String,
    /// The interfaces that its plugin exports.
    pub interfaces: Vec<String>,
    /// How many pods its selector matches.
    pub matched_pods: usize,
    /// What it selects and does not hold, and any flaw in its settings or in the install.
    pub warnings: Vec<String>,
    /// The `resourceVersion` of the ConfigMap that this describes.
    pub observed_version: String,
    /// In observe mode, the latest things that it would have done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<Observation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum PolicyPhase {
    #[default]
    Loading,
    Enforcing,
    Observing,
    Paused,
    /// The latest version is refused, and the last good one is in force.
    LastGood,
    /// It is refused, and there is no earlier version.
    Failed,
}

/// What a policy in observe mode would have done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Observation {
    pub at: Time,
    pub pod: String,
    /// WouldHold, WouldAllow, CannotTell or WouldReplace.
    pub outcome: String,
    pub message: String,
}

impl PolicyStatus {
    /// The name of the policy that it is about.
    pub fn policy(&self) -> String {
        let name = self.name_any();
        let of_cluster = name.strip_suffix(CLUSTER_SUFFIX).filter(|_| self.labels().contains_key(CLUSTER_LABEL));
        of_cluster.map_or_else(|| name.clone(), cluster_policy_name)
    }

    pub fn name_for(policy: &str) -> String {
        cluster_policy_of(policy).map_or_else(|| policy.into(), |name| format!("{name}{CLUSTER_SUFFIX}"))
    }

    pub fn report(&self) -> PolicyReport {
        self.status.as_ref().and_then(|status| PolicyReport::deserialize(status).ok()).unwrap_or_default()
    }

    pub fn conditions(&self) -> Conditions {
        Conditions::of(&self.metadata, self.status.as_ref().unwrap_or_default())
    }

    /// It is owned by the ConfigMap, and so goes with it, unless that is in another namespace.
    pub async fn write(writer: &Writer, namespace: &str, name: &str, uid: &str, report: &PolicyReport) -> Result<()> {
        let api = scoped::<Self>(&writer.client, Some(namespace));
        let (is_of_cluster, name) = (cluster_policy_of(name).is_some(), &Self::name_for(name));
        let previous = timed(api.get_opt(name)).await?;
        let mut status = json!(report);
        let standing = match report.state {
            PolicyPhase::Loading => ConditionType::Reconciling,
            PolicyPhase::Failed | PolicyPhase::LastGood => ConditionType::Stalled,
            PolicyPhase::Enforcing | PolicyPhase::Observing | PolicyPhase::Paused => ConditionType::Ready,
        };
        let (conditions, reason) = (previous.as_ref().map(Self::conditions), format!("{:?}", report.state));
        Conditions::add(&mut status, conditions.as_ref(), standing, &reason, &report.message);
        let mut metadata =
            json!({"name": name, "resourceVersion": previous.and_then(|previous| previous.metadata.resource_version)});
        match is_of_cluster {
            true => metadata["labels"] = json!({CLUSTER_LABEL: "true"}),
            false => {
                metadata["ownerReferences"] =
                    json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}])
            }
        }
        let api_version = Self::api_version(&());
        let object = Patch::Apply(
            json!({"apiVersion": api_version, "kind": "PolicyStatus", "metadata": metadata, "status": status}),
        );
        writer.write(api.patch(name, &PatchParams::apply(HOST).force(), &object)).await.map(drop)
    }

    /// For a ConfigMap that stays but has lost its label.
    pub async fn remove(writer: &Writer, namespace: &str, name: &str) -> Result<()> {
        let api = scoped::<Self>(&writer.client, Some(namespace));
        super::gone(writer.write(api.delete(&Self::name_for(name), &DeleteParams::default())).await)
    }

    /// Removes what every namespace is shown of a cluster policy.
    pub async fn remove_everywhere(writer: &Writer, policy: &str) -> Result<()> {
        let named =
            ListParams::default().labels(CLUSTER_LABEL).fields(&format!("metadata.name={}", Self::name_for(policy)));
        for scope in writer.install.watched() {
            for status in timed(scoped::<Self>(&writer.client, scope.as_deref()).list_metadata(&named)).await? {
                Self::remove(writer, &status.namespace().unwrap_or_default(), policy).await?;
            }
        }
        Ok(())
    }
}
