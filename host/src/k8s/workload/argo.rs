//! An Argo Rollout, which is read as a Deployment that says which of its templates it wants.

use std::borrow::Cow;

use k8s_openapi::api::apps::v1::{DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::domain::model::{Deployment, Labels, Millis, Owner, Release, SECOND};
use crate::k8s::convert;
use crate::k8s::fields::count;

#[derive(Clone, Debug, Deserialize)]
pub struct Rollout {
    metadata: meta::ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

impl kube::Resource for Rollout {
    type DynamicType = ();
    type Scope = k8s_openapi::NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        "Rollout".into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        "argoproj.io".into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1alpha1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        "rollouts".into()
    }

    fn meta(&self) -> &meta::ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut meta::ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    /// This and the template are left out of a Rollout that takes them from a Deployment.
    selector: Option<meta::LabelSelector>,
    template: Option<Template>,
    min_ready_seconds: Option<i32>,
    progress_deadline_seconds: Option<i32>,
    paused: Option<bool>,
    strategy: Option<Strategy>,
}

#[derive(Clone, Debug, Deserialize)]
struct Template {
    metadata: Option<TemplateMetadata>,
}

#[derive(Clone, Debug, Deserialize)]
struct TemplateMetadata {
    labels: Option<Labels>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    canary: Option<Pace>,
    blue_green: Option<Pace>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pace {
    #[serde(flatten)]
    rolling: RollingUpdateDeployment,
    traffic_routing: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    abort: Option<bool>,
    current_pod_hash: Option<String>,
    #[serde(rename = "stableRS")]
    stable: Option<String>,
    blue_green: Option<BlueGreen>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlueGreen {
    active_selector: Option<String>,
}

/// It has no ReplicaSets yet.
pub fn convert(Rollout { metadata, spec, status }: Rollout) -> Deployment {
    let (replicas, Strategy { canary, blue_green }) = (count(spec.replicas, 1), spec.strategy.unwrap_or_default());
    let Status { current_pod_hash: latest, stable, .. } = status;
    let is_aborted = status.abort == Some(true) && stable.is_some() && stable != latest;
    let (target, aborted) = if is_aborted { (stable.clone(), latest) } else { (latest, None) };
    let routed = match &canary {
        _ if blue_green.is_some() => status.blue_green.and_then(|it| it.active_selector).map(|active| vec![active]),
        Some(Pace { traffic_routing: Some(_), .. }) => Some(stable.into_iter().chain(target.clone()).collect()),
        _ => None,
    };
    let rolling = DeploymentStrategy { rolling_update: canary.or(blue_green).map(|pace| pace.rolling), type_: None };
    let progress_deadline = Millis::from(count(spec.progress_deadline_seconds, 600)) * SECOND;
    let (name, uid) = (metadata.name.unwrap_or_default(), metadata.uid.unwrap_or_default());
    Deployment {
        owner: Owner { api_version: "argoproj.io/v1alpha1".into(), ..Owner::of_apps("Rollout", &name, &uid) },
        generation: metadata.generation.unwrap_or_default(),
        deleting: metadata.deletion_timestamp.is_some(),
        replicas,
        selector: spec.selector.map(convert::selector).unwrap_or_default(),
        template_labels: spec.template.and_then(|template| template.metadata?.labels).unwrap_or_default(),
        min_ready: Millis::from(count(spec.min_ready_seconds, 0)) * SECOND,
        max_unavailable: convert::max_unavailable(rolling, replicas),
        paused: spec.paused == Some(true),
        release: Some(Release { target, aborted, routed, progress_deadline }),
        ..Deployment::default()
    }
}
