//! Volume claims, and the patches by which the host changes their owners and marks.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::timed;
use crate::config::names::{NAMESPACE_OWNER, UNTIL_SET_GOES};
use crate::domain::model::{Anchor, KEPT, Owner, RELEASED};
use crate::domain::plan::ClaimChange;

/// The `metadata` of the merge patch that makes this change.
pub async fn metadata_for(client: &Client, namespace: &str, claim: &str, change: &ClaimChange) -> Result<Value> {
    let owners_but = |kinds| owners_but(client, namespace, claim, kinds);
    Ok(match change {
        ClaimChange::AllowCollection(uid) => json!({"annotations": {RELEASED: uid}}),
        ClaimChange::Keep(mark) => json!({"annotations": {KEPT: mark}}),
        ClaimChange::Detach => json!({"ownerReferences": owners_but(&["Pod"]).await?}),
        ClaimChange::Attach { pod, uid } => {
            let mut owners = owners_but(&["Pod", "StatefulSet"]).await?;
            let controller = Some(!owners.iter().any(|owner| owner.controller == Some(true)));
            let (api_version, kind, name, uid) = ("v1".into(), "Pod".into(), pod.clone(), uid.clone());
            owners.push(OwnerReference { api_version, kind, name, uid, controller, ..Default::default() });
            json!({"ownerReferences": owners})
        }
        ClaimChange::Anchor(Anchor::None) => {
            json!({"ownerReferences": owners_but(&["Namespace"]).await?, "annotations": {NAMESPACE_OWNER: null}})
        }
        ClaimChange::Anchor(anchor) => {
            let (mut owners, added) =
                tokio::try_join!(owners_but(&["Namespace"]), namespace_reference(client, namespace))?;
            owners.extend(added);
            let mark = if *anchor == Anchor::UntilSetGoes { UNTIL_SET_GOES } else { "true" };
            json!({"ownerReferences": owners, "annotations": {NAMESPACE_OWNER: mark}})
        }
        ClaimChange::HandBack(set) => {
            let mut owners = owners_but(&["Pod", "StatefulSet", "Namespace"]).await?;
            let Owner { api_version, kind, name, uid, .. } = set.clone();
            owners.push(OwnerReference { api_version, kind, name, uid, ..Default::default() });
            json!({"ownerReferences": owners, "annotations": {NAMESPACE_OWNER: null}})
        }
    })
}

async fn owners_but(client: &Client, namespace: &str, claim: &str, kinds: &[&str]) -> Result<Vec<OwnerReference>> {
    let api = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace);
    let claim = timed(api.get_metadata(claim)).await.context("cannot read it")?;
    Ok(claim.metadata.owner_references.into_iter().flatten().filter(|it| !kinds.contains(&&*it.kind)).collect())
}

pub async fn namespace_reference(client: &Client, name: &str) -> Result<Option<OwnerReference>> {
    let namespace = timed(Api::<Namespace>::all(client.clone()).get(name)).await;
    Ok(namespace.context("cannot read its namespace")?.owner_ref(&()))
}
