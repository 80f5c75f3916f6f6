//! Builds the pod of a lost ordinal as its StatefulSet's controller would.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::{ControllerRevision, StatefulSet};
use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Client};
use serde::Deserialize;

use super::{convert, timed};
use crate::domain::model::{Owner, POD_INDEX_LABEL, POD_NAME_LABEL, REVISION_LABEL};

pub async fn pod(client: &Client, namespace: &str, owner: &Owner, ordinal: u32) -> Result<Pod> {
    let set = convert::set(timed(Api::<StatefulSet>::namespaced(client.clone(), namespace).get(&owner.name)).await?);
    ensure!(set.uid == owner.uid && !set.deleting, "its StatefulSet has gone");
    // A lost pod is usually among the highest, which a rollout updates first, and few apps can
    // read their data with an older version than wrote it.
    let updated = match set.strategy {
        crate::domain::model::Strategy::Rolling { partition } => ordinal.saturating_sub(set.first_ordinal) >= partition,
        _ => true,
    };
    let revision = if updated { &set.update_revision } else { &set.current_revision };
    let revision = revision.as_ref().context("its StatefulSet has no revision yet")?;
    let stored = timed(Api::<ControllerRevision>::namespaced(client.clone(), namespace).get(revision)).await?;
    let data = stored.data.context("its ControllerRevision is empty")?.0;
    let template =
        PodTemplateSpec::deserialize(&data["spec"]["template"]).context("its ControllerRevision has no template")?;

    let name = format!("{}-{ordinal}", set.name);
    let mut pod = Pod::default();
    let (metadata, mut spec) = (template.metadata.unwrap_or_default(), template.spec.unwrap_or_default());
    let mut labels = metadata.labels.unwrap_or_default();
    labels.insert(REVISION_LABEL.into(), revision.clone());
    labels.insert(POD_NAME_LABEL.into(), name.clone());
    labels.insert(POD_INDEX_LABEL.into(), ordinal.to_string());
    let Owner { api_version, kind, name: owner_name, uid, .. } = set.owner();
    let reference =
        OwnerReference { api_version, kind, name: owner_name, uid, controller: Some(true), ..Default::default() };

    let volumes = spec.volumes.get_or_insert_default();
    volumes.retain(|volume| !set.claim_templates.contains(&volume.name));
    volumes.extend(set.claim_templates.iter().map(|template| Volume {
        name: template.clone(),
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
            claim_name: format!("{template}-{name}"),
            read_only: None,
        }),
        ..Volume::default()
    }));
    (spec.hostname, spec.subdomain) = (Some(name.clone()), set.service_name.clone());
    pod.metadata.name = Some(name);
    pod.metadata.generate_name = Some(format!("{}-", set.name));
    pod.metadata.labels = Some(labels);
    pod.metadata.annotations = metadata.annotations;
    pod.metadata.finalizers = metadata.finalizers;
    pod.metadata.owner_references = Some(vec![reference]);
    pod.spec = Some(spec);
    Ok(pod)
}
