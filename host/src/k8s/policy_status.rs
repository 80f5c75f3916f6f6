//! The PolicyStatus resource: what the host made of a policy, readable in the policy's own namespace.

use anyhow::Result;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::conditions::{ConditionType, Conditions};
use super::{Guard, Writer, timed};
use crate::config::names::{HOST, cluster_policy_name, cluster_policy_of};
use crate::config::policy::CLUSTER_LABEL;
use crate::domain::model::Time;

pub struct PolicyStatus;

/// Ends the name of the status that a team sees of a cluster policy.
const CLUSTER_SUFFIX: &str = ".cluster-policy";

/// What the host made of the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyReport {
    /// Whether the policy is in force.
    pub state: PolicyState,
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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum PolicyState {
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
    /// WouldHold, WouldAllow or WouldReplace.
    pub outcome: String,
    pub message: String,
}

impl PolicyStatus {
    pub fn api(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource =
            ApiResource { kind: "PolicyStatus".into(), plural: "policystatuses".into(), ..Guard::resource() };
        match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        }
    }

    /// The name of the policy that it is about.
    pub fn policy_of(object: &DynamicObject) -> String {
        let name = object.name_any();
        let of_cluster = name.strip_suffix(CLUSTER_SUFFIX).filter(|_| object.labels().contains_key(CLUSTER_LABEL));
        of_cluster.map_or_else(|| name.clone(), cluster_policy_name)
    }

    pub fn name_for(policy: &str) -> String {
        cluster_policy_of(policy).map_or_else(|| policy.into(), |name| format!("{name}{CLUSTER_SUFFIX}"))
    }

    pub fn read(object: &DynamicObject) -> PolicyReport {
        PolicyReport::deserialize(&object.data["status"]).unwrap_or_default()
    }

    /// Oldest first.
    pub fn observed(object: &DynamicObject) -> Vec<Observation> {
        Vec::deserialize(&object.data["status"]["observed"]).unwrap_or_default()
    }

    /// It is owned by the ConfigMap, and so goes with it, unless that is in another namespace.
    pub async fn write(
        writer: &Writer,
        namespace: &str,
        name: &str,
        uid: &str,
        report: &PolicyReport,
        observed: &[Observation],
    ) -> Result<()> {
        let api = Self::api(&writer.client, Some(namespace));
        let (is_of_cluster, name) = (cluster_policy_of(name).is_some(), &Self::name_for(name));
        let previous = timed(api.get_opt(name)).await?;
        let mut status = json!(report);
        if !observed.is_empty() {
            status["observed"] = json!(observed);
        }
        let standing = match report.state {
            PolicyState::Loading => ConditionType::Reconciling,
            PolicyState::Failed | PolicyState::LastGood => ConditionType::Stalled,
            PolicyState::Enforcing | PolicyState::Observing | PolicyState::Paused => ConditionType::Ready,
        };
        let (conditions, reason) = (previous.as_ref().map(Conditions::of), format!("{:?}", report.state));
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
        let api_version = Guard::resource().api_version;
        let object = Patch::Apply(
            json!({"apiVersion": api_version, "kind": "PolicyStatus", "metadata": metadata, "status": status}),
        );
        writer.write(api.patch(name, &PatchParams::apply(HOST).force(), &object)).await.map(drop)
    }

    /// For a ConfigMap that stays but has lost its label.
    pub async fn remove(writer: &Writer, namespace: &str, name: &str) -> Result<()> {
        let api = Self::api(&writer.client, Some(namespace));
        super::gone(writer.write(api.delete(&Self::name_for(name), &DeleteParams::default())).await)
    }

    /// Removes what every namespace is shown of a cluster policy.
    pub async fn remove_everywhere(writer: &Writer, policy: &str) -> Result<()> {
        let named =
            ListParams::default().labels(CLUSTER_LABEL).fields(&format!("metadata.name={}", Self::name_for(policy)));
        for scope in writer.install.watched() {
            for status in timed(Self::api(&writer.client, scope.as_deref()).list_metadata(&named)).await? {
                Self::remove(writer, &status.namespace().unwrap_or_default(), policy).await?;
            }
        }
        Ok(())
    }
}
