//! Asks the API server what the host may do in a namespace, and so what that has lent to it.

use anyhow::Result;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, ResourceRule, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview,
};
use kube::{Api, Client};

use super::timed;
use crate::config::names::{HOST, Install};
use crate::config::policy::Allow;

/// What the host can read everywhere for its own work, which is not the same as being lent it.
const HOSTS_OWN_KINDS: [&str; 14] = [
    "configmaps",
    "persistentvolumeclaims",
    "services",
    "poddisruptionbudgets.policy",
    "statefulsets.apps",
    "deployments.apps",
    "replicasets.apps",
    "controllerrevisions.apps",
    "horizontalpodautoscalers.autoscaling",
    "networkpolicies.networking.k8s.io",
    "rollouts.argoproj.io",
    "guards.offramp.dev",
    "histories.offramp.dev",
    "policystatuses.offramp.dev",
];

pub struct Rights<'a> {
    pub client: &'a Client,
    pub install: &'a Install,
    pub namespace: &'a str,
    /// The client is the host's own. Anyone else asks about its service account.
    pub is_host: bool,
}

/// What a policy needs and its namespace has not lent.
pub struct Unlent {
    pub what: String,
    /// The commands that lend it.
    pub fix: String,
}

impl Unlent {
    pub fn warning(&self) -> String {
        format!("the namespace has not lent {}, without which the policy fails; use `offramp lend`", self.what)
    }
}

impl Rights<'_> {
    pub async fn unlent(&self, allow: &Allow) -> Result<Option<Unlent>> {
        let (Self { install, namespace, .. }, mut missing) = (self, Vec::new());
        for secret in &allow.secrets {
            if !self.allow("get", "secrets", Some(secret)).await? {
                let fix = install.lend_read_command(namespace, "secrets", Some(secret));
                missing.push((format!("Secret {secret}"), fix));
            }
        }
        for kind in &allow.reads {
            if self.is_only_the_hosts(kind).await? || !self.allow("get", kind, None).await? {
                missing.push((kind.clone(), install.lend_read_command(namespace, kind, None)));
            }
        }
        if !allow.exec.is_empty() && !self.has_exec().await? {
            missing.push(("exec".into(), install.lend_command(namespace, "exec")));
        }
        let (what, commands): (Vec<_>, Vec<_>) = missing.into_iter().unzip();
        Ok((!what.is_empty()).then(|| Unlent { what: what.join(", "), fix: commands.join(" && ") }))
    }

    pub async fn has_exec(&self) -> Result<bool> {
        self.allow("create", "pods/exec", None).await
    }

    /// Takes a kind as `<plural>.<group>` or `<plural>/<subresource>`.
    pub async fn allow(&self, verb: &str, kind: &str, name: Option<&str>) -> Result<bool> {
        let (resource, group) = kind.split_once('.').unwrap_or((kind, ""));
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [verb, namespace, group, resource, subresource] =
            [verb, self.namespace, group, resource, subresource].map(|it| Some(it.into()));
        let name = name.map(String::from);
        let asked =
            Some(ResourceAttributes { verb, namespace, group, resource, subresource, name, ..Default::default() });
        let status = if self.is_host {
            let mut review = SelfSubjectAccessReview::default();
            review.spec.resource_attributes = asked;
            timed(Api::all(self.client.clone()).create(&Default::default(), &review)).await?.status
        } else {
            let (mut review, own) = (SubjectAccessReview::default(), &self.install.namespace);
            review.spec.user = Some(format!("system:serviceaccount:{own}:{HOST}"));
            review.spec.groups = Some(vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{own}")]);
            review.spec.resource_attributes = asked;
            timed(Api::all(self.client.clone()).create(&Default::default(), &review)).await?.status
        };
        Ok(status.is_some_and(|status| status.allowed))
    }

    /// Whether no rule but the install's own lets the host read this kind here. Only the host can tell.
    pub async fn is_only_the_hosts(&self, kind: &str) -> Result<bool> {
        if !self.is_host || !HOSTS_OWN_KINDS.contains(&kind) {
            return Ok(false);
        }
        let (plural, group) = kind.split_once('.').unwrap_or((kind, ""));
        let mut review = SelfSubjectRulesReview::default();
        review.spec.namespace = Some(self.namespace.into());
        let review = timed(Api::all(self.client.clone()).create(&Default::default(), &review)).await?;
        let names = |list: &[String], name: &str| list.iter().any(|item| item == name || item == "*");
        let grants = |rule: &ResourceRule| {
            names(&rule.verbs, "get")
                && names(rule.api_groups.as_deref().unwrap_or_default(), group)
                && names(rule.resources.as_deref().unwrap_or_default(), plural)
                && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
        };
        let rules: Vec<_> = review.status.into_iter().flat_map(|status| status.resource_rules).filter(grants).collect();
        // The install grants no wildcard, so one means that the host runs as someone else.
        Ok(rules.len() <= 1 && !rules.iter().any(|rule| names(&rule.verbs, "*")))
    }
}
