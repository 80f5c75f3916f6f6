//! A strict gate whose CRD has gone refuses everything that it matches. Owned by the CRD, it goes too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource};
use tokio::sync::watch::Receiver;

use super::{Writer, explain, timed};
use crate::support::supervise::Backoff;

/// Runs for ever, and looks again whenever the install changes.
pub async fn tie_gates_to_crd<T>(writer: Arc<Writer>, mut installs: Receiver<T>) {
    let mut backoff = Backoff::default();
    loop {
        installs.mark_unchanged();
        if let Err(error) = tie(&writer).await {
            tracing::warn!("cannot tie the gates to the Guard CRD: {}", explain(&error));
            backoff.pause().await;
            continue;
        }
        if installs.changed().await.is_err() {
            return;
        }
        backoff = Backoff::default();
        // The rest of an install that is being applied is not far behind.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn tie(writer: &Writer) -> Result<()> {
    let crd =
        timed(Api::<CustomResourceDefinition>::all(writer.client.clone()).get_metadata("guards.offramp.dev")).await?;
    let owners = CustomResourceDefinition { metadata: crd.metadata, ..Default::default() }
        .owner_ref(&())
        .map(|owner| vec![owner]);
    let bindings = Api::<ValidatingAdmissionPolicyBinding>::all(writer.client.clone());
    for gate in ["pods", "claims", "evictions", "pods-cluster", "pods-strict", "claims-strict"] {
        let name = format!("{}-{gate}", writer.install.prefix());
        if timed(bindings.get_metadata_opt(&name))
            .await?
            .is_some_and(|binding| binding.metadata.owner_references != owners)
        {
            let patch = Patch::Merge(serde_json::json!({"metadata": {"ownerReferences": owners}}));
            writer.write(bindings.patch_metadata(&name, &PatchParams::default(), &patch)).await?;
        }
    }
    Ok(())
}
