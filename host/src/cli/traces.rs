//! What a release leaves in the cluster: claims that are marked as kept, and an event.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Event, ObjectReference, PersistentVolumeClaim};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::config::names::NAMESPACE_OWNER;
use crate::domain::model::{KEPT, Set};
use crate::k8s::{explain, namespace_reference, new_event, timed};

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
    let mut annotations = json!({KEPT: mark});
    let kept = async {
        if is_at_risk && !owners.iter().any(|owner| owner.kind == "Namespace") {
            owners.extend(namespace_reference(client, &claim.namespace().unwrap_or_default()).await?);
            annotations[NAMESPACE_OWNER] = "true".into();
        }
        patch(client, claim, json!({"annotations": annotations, "ownerReferences": owners})).await
    };
    kept.await.with_context(|| format!("cannot keep {}", claim.name_any()))
}

async fn patch(client: &Client, claim: &PersistentVolumeClaim, mut metadata: Value) -> Result<()> {
    metadata["uid"] = claim.uid().into();
    let api = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &claim.namespace().unwrap_or_default());
    timed(api.patch(&claim.name_any(), &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata})))).await?;
    Ok(())
}

pub async fn leave_event(client: &Client, namespace: &str, about: ObjectReference, message: &str) {
    let mut event = new_event(about, true, "Released", &crate::domain::text::line(message, 1024), "offramp-release");
    event.metadata.generate_name = Some("offramp-release-".into());
    if let Err(error) =
        timed(Api::<Event>::namespaced(client.clone(), namespace).create(&PostParams::default(), &event)).await
    {
        eprintln!("warning: cannot record an event: {}", crate::domain::text::reason(explain(&error.into())));
    }
}
