//! What a release leaves in the cluster: claims that are marked as kept, and an event.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Event, ObjectReference, PersistentVolumeClaim};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::config::names::NAMESPACE_OWNER;
use crate::domain::model::{KEPT, Set};
use crate::domain::text;
use crate::k8s::{explain, namespace_reference, new_event, scoped, timed, user_name};

pub async fn claims_of(
    client: &Client,
    namespace: &str,
    pod: &str,
    set: Option<&Set>,
) -> Result<Vec<PersistentVolumeClaim>> {
    let (api, mut claims) = (Api::namespaced(client.clone(), namespace), Vec::new());
    for template in set.iter().flat_map(|set| &set.claim_templates) {
        claims.extend(timed(api.get_opt(&format!("{template}-{pod}"))).await?);
    }
    Ok(claims)
}

/// The set's controller ties a claim that is at risk to its pod again. Its namespace, as a second owner, keeps it even
/// if the gates are then removed.
pub async fn keep(client: &Client, claim: &PersistentVolumeClaim, mark: &str, is_at_risk: bool) -> Result<()> {
    let mut owners: Vec<_> = claim.owner_references().iter().filter(|owner| owner.kind != "Pod").cloned().collect();
    let (mut annotations, namespace, name) =
        (json!({KEPT: mark}), claim.namespace().unwrap_or_default(), claim.name_any());
    let kept = async {
        if is_at_risk && !owners.iter().any(|owner| owner.kind == "Namespace") {
            owners.extend(namespace_reference(client, &namespace).await?);
            annotations[NAMESPACE_OWNER] = "true".into();
        }
        let metadata = json!({"uid": claim.uid(), "annotations": annotations, "ownerReferences": owners});
        let (api, patch) =
            (Api::<PersistentVolumeClaim>::namespaced(client.clone(), &namespace), json!({"metadata": metadata}));
        anyhow::Ok(timed(api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await.map(drop)?)
    };
    kept.await.with_context(|| format!("cannot keep {name}"))
}

pub async fn leave_event(client: &Client, about: ObjectReference, message: &str) {
    let api = scoped::<Event>(client, about.namespace.as_deref());
    let mut event = new_event(about, true, "Released", &text::line(message, 1024), "offramp-release");
    event.metadata.generate_name = Some("offramp-release-".into());
    if let Err(error) = timed(api.create(&PostParams::default(), &event)).await {
        eprintln!("warning: cannot record an event: {}", text::reason(explain(&error.into())));
    }
}

pub async fn user(client: &Client) -> String {
    user_name(client).await.ok().flatten().unwrap_or("someone".into())
}
