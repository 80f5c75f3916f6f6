//! Webhook configurations: the install's own, which the host keeps callable, and other people's that can refuse a
//! pod's delete after the host has agreed to it.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhook, ValidatingWebhookConfiguration,
    WebhookClientConfig,
};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{convert, timed};
use crate::config::exclusions::NAME_LABEL;
use crate::domain::model::{Labels, Selector};

/// The names of every install's hooks on deletes end in this, and no two installs serve one namespace.
const DELETIONS_HOOK: &str = "deletions.offramp.dev";

/// One of the install's two configurations, mutating or validating.
pub struct OwnHooks {
    resource: ApiResource,
    name: String,
    version: Option<String>,
    /// By the hook's name.
    pub clients: Vec<(String, WebhookClientConfig)>,
}

impl From<&MutatingWebhookConfiguration> for OwnHooks {
    fn from(config: &MutatingWebhookConfiguration) -> Self {
        let clients = config.webhooks.iter().flatten().map(|hook| (hook.name.clone(), hook.client_config.clone()));
        Self::of(config, clients.collect())
    }
}

impl From<&ValidatingWebhookConfiguration> for OwnHooks {
    fn from(config: &ValidatingWebhookConfiguration) -> Self {
        let clients = config.webhooks.iter().flatten().map(|hook| (hook.name.clone(), hook.client_config.clone()));
        Self::of(config, clients.collect())
    }
}

impl OwnHooks {
    fn of<K: kube::Resource<DynamicType = ()>>(config: &K, clients: Vec<(String, WebhookClientConfig)>) -> Self {
        Self {
            resource: ApiResource::erase::<K>(&()),
            name: config.name_any(),
            version: config.resource_version(),
            clients,
        }
    }

    /// Merges `change` into the `clientConfig` of each hook that `needs` it.
    pub async fn patch(
        &self,
        client: &Client,
        needs: impl Fn(&WebhookClientConfig) -> bool,
        change: Value,
    ) -> kube::Result<()> {
        let due = self.clients.iter().filter(|(_, config)| needs(config));
        let hooks: Vec<Value> = due.map(|(name, _)| json!({"name": name, "clientConfig": change})).collect();
        if hooks.is_empty() {
            return Ok(());
        }
        let patch = Patch::Strategic(json!({"metadata": {"resourceVersion": self.version}, "webhooks": hooks}));
        let api = Api::<DynamicObject>::all_with(client.clone(), &self.resource);
        timed(api.patch(&self.name, &PatchParams::default(), &patch)).await.map(drop)
    }
}

/// Someone else's validating webhook on pod deletes. It runs beside the host's, and neither sees the other's answer.
pub struct OtherHook {
    pub name: String,
    namespaces: Selector,
    pods: Selector,
}

impl OtherHook {
    pub fn all_of(config: &ValidatingWebhookConfiguration) -> Vec<Self> {
        let is_other = |hook: &&ValidatingWebhook| {
            !hook.name.ends_with(DELETIONS_HOOK) && hook.rules.iter().flatten().any(matches_pod_deletes)
        };
        config.webhooks.iter().flatten().filter(is_other).map(Self::of).collect()
    }

    fn of(hook: &ValidatingWebhook) -> Self {
        // The host cannot read a namespace's other labels, so it assumes that they match.
        let mut namespaces = convert::selector(hook.namespace_selector.clone().unwrap_or_default());
        namespaces.match_labels.retain(|key, _| key == NAME_LABEL);
        namespaces.match_expressions.retain(|requirement| requirement.key == NAME_LABEL);
        Self {
            name: hook.name.clone(),
            namespaces,
            pods: convert::selector(hook.object_selector.clone().unwrap_or_default()),
        }
    }

    pub fn may_match(&self, namespace: &str, pod_labels: &Labels) -> bool {
        self.namespaces.matches(&[(NAME_LABEL.into(), namespace.into())].into()) && self.pods.matches(pod_labels)
    }
}

fn matches_pod_deletes(rule: &RuleWithOperations) -> bool {
    let has_any =
        |list: &Option<Vec<String>>, words: &[&str]| list.iter().flatten().any(|item| words.contains(&&**item));
    has_any(&rule.api_groups, &["", "*"])
        && has_any(&rule.operations, &["DELETE", "*"])
        && has_any(&rule.resources, &["pods", "pods/*", "*", "*/*"])
        && rule.scope.as_deref() != Some("Cluster")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_match(changes: Value) -> bool {
        let mut hook = json!({
            "name": "other.example", "clientConfig": {}, "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "rules": [{"apiGroups": ["*"], "operations": ["DELETE"], "resources": ["pods"]}],
        });
        hook.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let config = serde_json::from_value(json!({"webhooks": [hook]})).unwrap();
        OtherHook::all_of(&config).iter().any(|hook| hook.may_match("shop", &[("app".into(), "db".into())].into()))
    }

    #[test]
    fn a_hook_counts_unless_it_is_sure_not_to_match() {
        let rule = |operation, resource| json!({"rules": [{"apiGroups": [""], "operations": [operation], "resources": [resource]}]});
        for (changes, counts) in [
            (json!({}), true),
            (rule("*", "*/*"), true),
            (json!({"namespaceSelector": {"matchLabels": {"team": "a"}}}), true),
            (json!({"objectSelector": {"matchLabels": {"app": "db"}}}), true),
            (rule("CREATE", "pods"), false),
            (rule("*", "pods/eviction"), false),
            (json!({"name": DELETIONS_HOOK}), false),
            (json!({"namespaceSelector": {"matchLabels": {NAME_LABEL: "other"}}}), false),
            (json!({"objectSelector": {"matchLabels": {"app": "web"}}}), false),
        ] {
            assert_eq!(may_match(changes.clone()), counts, "{changes}");
        }
    }
}
