//! Asks the API server what the host's service account may do.

use anyhow::Result;
use kube::Client;

use super::findings::{APPLY, Finding};
use crate::config::names::Install;
use crate::config::policy::Spec;
use crate::k8s::{Rights, Unlent};

/// One of each rule that the host cannot do without, as a verb and a kind.
const NAMESPACED: [(&str, &str); 12] = [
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
    ("update", "histories.offramp.dev"),
];
const CLUSTER_WIDE: [(&str, &str); 3] =
    [("watch", "nodes"), ("get", "namespaces"), ("watch", "networkpolicies.networking.k8s.io")];

pub async fn of_host(client: &Client, install: &Install, namespace: &str) -> Result<Finding> {
    let mut missing = Vec::new();
    for (namespace, rights) in [(namespace, &NAMESPACED[..]), ("", &CLUSTER_WIDE)] {
        for (verb, kind) in rights {
            if !(Rights { client, install, namespace, is_host: false }).allow(verb, kind, None).await? {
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
    let unlent = Rights { client, install, namespace, is_host: false }.unlent(&spec.allow).await?;
    Ok(spec.allow.needs_loan().then(|| match unlent {
        None => Finding::Fine("the namespace has lent all that it asks for".into()),
        Some(Unlent { what, fix }) => Finding::broken(format!("the namespace has not lent {what}"), fix),
    }))
}
