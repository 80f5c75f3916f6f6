//! Asks the API server what the host's service account may do.

use anyhow::Result;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use kube::{Api, Client};

use super::findings::{APPLY, Finding};
use crate::config::names::{HOST, Install};
use crate::config::policy::Spec;
use crate::k8s::timed;

/// One of each rule that the host cannot do without, as a verb and a kind.
const NAMESPACED: [(&str, &str); 11] = [
    ("watch", "configmaps"),
    ("delete", "pods"),
    ("create", "pods/eviction"),
    ("patch", "persistentvolumeclaims"),
    ("watch", "statefulsets.apps"),
    ("watch", "deployments.apps"),
    ("watch", "replicasets.apps"),
    ("watch", "poddisruptionbudgets.policy"),
    ("watch", "services"),
    ("watch", "horizontalpodautoscalers.autoscaling"),
    ("update", "guards.offramp.dev"),
];
const CLUSTER_WIDE: [(&str, &str); 3] =
    [("watch", "nodes"), ("get", "namespaces"), ("watch", "networkpolicies.networking.k8s.io")];

pub async fn of_host(client: &Client, install: &Install, namespace: &str) -> Result<Finding> {
    let mut missing = Vec::new();
    for (namespace, rights) in [(namespace, &NAMESPACED[..]), ("", &CLUSTER_WIDE)] {
        for (verb, kind) in rights {
            if !(Rights { client, install, namespace }).allow(verb, kind, None).await? {
                missing.push(format!("{verb} {kind}"));
            }
        }
    }
    Ok(match missing.is_empty() {
        true => Finding::Fine(format!("it has what it needs in {namespace}")),
        false => Finding::broken(format!("it may not {}", missing.join(", ")), APPLY),
    })
}

/// None if the policy asks for nothing that must be lent.
pub async fn lent(client: &Client, install: &Install, namespace: &str, spec: &Spec) -> Result<Option<Finding>> {
    let (rights, allow, mut missing) = (Rights { client, install, namespace }, &spec.allow, Vec::new());
    for secret in &allow.secrets {
        if !rights.allow("get", "secrets", Some(secret)).await? {
            missing.push((format!("Secret {secret}"), install.lend_read_command(namespace, "secrets", Some(secret))));
        }
    }
    for kind in &allow.reads {
        if !rights.allow("get", kind, None).await? {
            missing.push((kind.clone(), install.lend_read_command(namespace, kind, None)));
        }
    }
    if !allow.exec.is_empty() && !rights.allow("create", "pods/exec", None).await? {
        missing.push(("exec".into(), install.lend_command(namespace, "exec")));
    }
    let (what, commands): (Vec<_>, Vec<_>) = missing.into_iter().unzip();
    let asks = [&allow.secrets, &allow.reads, &allow.exec].iter().any(|list| !list.is_empty());
    Ok(asks.then(|| match what.is_empty() {
        true => Finding::Fine("the namespace has lent all that it asks for".into()),
        false => Finding::broken(format!("the namespace has not lent {}", what.join(", ")), commands.join(" && ")),
    }))
}

struct Rights<'a> {
    client: &'a Client,
    install: &'a Install,
    namespace: &'a str,
}

impl Rights<'_> {
    /// Takes a kind as `<plural>.<group>` or `<plural>/<subresource>`.
    async fn allow(&self, verb: &str, kind: &str, name: Option<&str>) -> Result<bool> {
        let (resource, group) = kind.split_once('.').unwrap_or((kind, ""));
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [verb, namespace, group, resource, subresource] =
            [verb, self.namespace, group, resource, subresource].map(|it| Some(it.into()));
        let (mut review, own) = (SubjectAccessReview::default(), &self.install.namespace);
        review.spec.user = Some(format!("system:serviceaccount:{own}:{HOST}"));
        review.spec.groups = Some(vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{own}")]);
        let name = name.map(String::from);
        review.spec.resource_attributes =
            Some(ResourceAttributes { verb, namespace, group, resource, subresource, name, ..Default::default() });
        let review = timed(Api::all(self.client.clone()).create(&Default::default(), &review)).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
