//! Ends the one deadlock between a drain and a PodDisruptionBudget. A PDB that needs no healthy pod releases its last
//! one while that is ready, and refuses for ever once its drain has made it unready.
//!
//! Such a pod is deleted while its evictor is waiting for the answer. The eviction then finds it terminating, skips the
//! PDB and succeeds, so the evictor does not go on to evict its successor.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, EvictParams};
use kube::{Api, Client};

use super::Review;
use crate::domain::model::Pod;
use crate::k8s::{Writer, gone, live_pdbs, timed};

/// For an eviction that has just been admitted, of a pod that was ready before its drain.
pub async fn delete_if_deadlocked(client: &Client, review: &Review, pod: &Pod) -> Result<()> {
    let Some(options) = review.delete_options().filter(|_| !pod.ready && !review.names("resourceVersion")) else {
        return Ok(());
    };
    // Without the PDBs the eviction is as safe as it was, and the API server decides.
    let mut pdbs = live_pdbs(client, &review.namespace).await.unwrap_or_default();
    pdbs.retain(|pdb| pdb.selects(&pod.stored_labels()));
    let [pdb] = &pdbs[..] else { return Ok(()) };
    if !pdb.keeps_unready_for_nothing() || !is_refused_only_by_pdb(client, review).await {
        return Ok(());
    }
    let deleted = Writer::delete_without_lease(client, &review.namespace, pod, options).await;
    gone(deleted)
        .with_context(|| format!("PodDisruptionBudget {} keeps an unready pod, and its delete failed", pdb.name))
}

/// The PDB comes after all other admission, so its refusal shows that the rest agree.
async fn is_refused_only_by_pdb(client: &Client, review: &Review) -> bool {
    let dry_run = EvictParams { delete_options: Some(DeleteParams::default().dry_run()), ..Default::default() };
    let pods = Api::<core::Pod>::namespaced(client.clone(), &review.namespace);
    let Err(kube::Error::Api(status)) = timed(pods.evict(&review.pod, &dry_run)).await else { return false };
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "DisruptionBudget")
}
