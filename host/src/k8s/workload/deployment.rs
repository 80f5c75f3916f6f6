//! A Deployment or an Argo Rollout, whose pods are those of its ReplicaSets and those that the host has detached from them. Also a
//! ReplicaSet that has no Deployment.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::api::ListParams;
use kube::{Api, Client};

use super::{Lookup, Parts, argo};
use crate::domain::model::*;
use crate::k8s::fields::{count, owners};
use crate::k8s::{code, convert, live, scoped, timed};

const REVISION: &str = "deployment.kubernetes.io/revision";

/// A ReplicaSet, and the workload that it belongs to.
#[derive(Clone)]
pub struct StoredReplicaSet {
    pub set: Arc<ReplicaSet>,
    /// Its Deployment, or else itself.
    pub workload: Owner,
    /// Itself as a workload, if it has no Deployment.
    pub alone: Option<Arc<Deployment>>,
    /// The same for an Argo Rollout's, since that may not have a selector and a template of its own.
    shape: Option<Arc<Deployment>>,
}

impl StoredReplicaSet {
    pub fn read(object: apps::ReplicaSet) -> Self {
        let controller = owners(object.metadata.owner_references.clone()).into_iter().find(|owner| owner.controller);
        let (alone, set) = as_workload(object);
        match controller.filter(Owner::is_deployment) {
            Some(workload) => {
                Self { set, shape: workload.is_argo_rollout().then(|| alone.into()), workload, alone: None }
            }
            None => Self { workload: set.owner.clone(), set, alone: Some(alone.into()), shape: None },
        }
    }
}

fn as_workload(object: apps::ReplicaSet) -> (Deployment, Arc<ReplicaSet>) {
    let (metadata, spec) = (object.metadata, object.spec.unwrap_or_default());
    let (name, uid) = (metadata.name.unwrap_or_default(), metadata.uid.unwrap_or_default());
    let (mut template_labels, template) = describe(spec.template.unwrap_or_default());
    let hash_label = if template_labels.contains_key(ARGO_HASH_LABEL) { ARGO_HASH_LABEL } else { HASH_LABEL };
    let set = Arc::new(ReplicaSet {
        owner: Owner::of_apps("ReplicaSet", &name, &uid),
        hash: template_labels.get(hash_label).cloned(),
        replicas: count(spec.replicas, 1),
        template,
        revision: metadata.annotations.and_then(|it| it.get(REVISION)?.parse().ok()).unwrap_or(0),
    });
    template_labels.remove(hash_label);
    let workload = Deployment {
        owner: set.owner.clone(),
        generation: metadata.generation.unwrap_or_default(),
        deleting: metadata.deletion_timestamp.is_some(),
        replicas: set.replicas,
        selector: convert::selector(spec.selector),
        template_labels,
        template,
        min_ready: Millis::from(count(spec.min_ready_seconds, 0)) * SECOND,
        max_unavailable: Some(0),
        replica_sets: vec![set.clone()],
        ..Deployment::default()
    };
    (workload, set)
}

/// It has no ReplicaSets yet.
pub fn convert(object: apps::Deployment) -> Deployment {
    let (metadata, spec) = (object.metadata, object.spec.unwrap_or_default());
    let (name, uid) = (metadata.name.unwrap_or_default(), metadata.uid.unwrap_or_default());
    let (replicas, (template_labels, template)) = (count(spec.replicas, 1), describe(spec.template));
    let mut conditions = object.status.and_then(|status| status.conditions).into_iter().flatten();
    let is_late = conditions.any(|condition| condition.reason.as_deref() == Some("ProgressDeadlineExceeded"));
    Deployment {
        owner: Owner::of_apps("Deployment", &name, &uid),
        generation: metadata.generation.unwrap_or_default(),
        deleting: metadata.deletion_timestamp.is_some(),
        replicas,
        selector: convert::selector(spec.selector),
        template_labels,
        template,
        min_ready: Millis::from(count(spec.min_ready_seconds, 0)) * SECOND,
        max_unavailable: convert::max_unavailable(spec.strategy.unwrap_or_default(), replicas),
        paused: spec.paused == Some(true),
        missed_deadline: is_late.then(|| count(spec.progress_deadline_seconds, 600)),
        replica_sets: Vec::new(),
        release: None,
    }
}

/// A template's labels, and a digest that a Deployment's has in common with its current ReplicaSet's.
fn describe(mut template: PodTemplateSpec) -> (Labels, u64) {
    let labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
    let all = labels.clone();
    labels.remove(HASH_LABEL);
    let mut hasher = DefaultHasher::new();
    serde_json::to_vec(&template).unwrap_or_default().hash(&mut hasher);
    (all, hasher.finish())
}

/// The pods are read first. With counts that are older than the pods, a scale-up would look like a surplus.
pub async fn read(client: &Client, namespace: &str, owner: &Owner, lookup: &Lookup) -> Result<Parts> {
    let mut known = lookup.set_selector.clone();
    loop {
        let pods = live::matching_pods(client, namespace, known.as_slice()).await?;
        let (deployment, sets) = with_replica_sets(client, namespace, owner, known.as_ref()).await?;
        match deployment {
            Some(deployment) if known.as_ref() != Some(&deployment.selector) => known = Some(deployment.selector),
            deployment => return Ok(parts(owner, deployment.as_ref(), &sets, pods)),
        }
    }
}

/// The Deployment and all its ReplicaSets, without their pods. None if it has gone.
pub async fn read_whole(client: &Client, namespace: &str, owner: &Owner, selector: &Selector) -> Result<Option<Kind>> {
    let (deployment, sets) = with_replica_sets(client, namespace, owner, Some(selector)).await?;
    Ok(deployment.filter(|it| it.owner == *owner).map(|it| parts(owner, Some(&it), &sets, []).kind))
}

async fn with_replica_sets(
    client: &Client,
    namespace: &str,
    owner: &Owner,
    selector: Option<&Selector>,
) -> Result<(Option<Deployment>, Vec<StoredReplicaSet>)> {
    let sets = async {
        let Some(selector) = selector else { return Ok(Vec::new()) };
        replica_sets(client, namespace, &ListParams::default().labels(&selector.query())).await
    };
    tokio::try_join!(read_alone(client, namespace, owner), sets)
}

/// Whichever has the owner's kind and name now, without its ReplicaSets.
async fn read_alone(client: &Client, namespace: &str, owner: &Owner) -> Result<Option<Deployment>> {
    let (name, namespace) = (&owner.name, Some(namespace));
    Ok(match owner.is_argo_rollout() {
        true => timed(scoped(client, namespace).get_opt(name)).await?.map(argo::convert),
        false => timed(scoped(client, namespace).get_opt(name)).await?.map(convert),
    })
}

/// The Deployment as it is now, with each ReplicaSet that is `in_doubt`. None if what is known of the others is no use,
/// since the Deployment has changed or one of those is no longer its own.
pub async fn read_again(
    client: &Client,
    namespace: &str,
    known: &Deployment,
    in_doubt: impl Fn(&ReplicaSet) -> bool,
) -> Result<Option<Kind>> {
    let api = &Api::<apps::ReplicaSet>::namespaced(client.clone(), namespace);
    let read_set = |set: &Arc<ReplicaSet>| {
        let (set, is_in_doubt) = (set.clone(), in_doubt(set));
        async move {
            if !is_in_doubt {
                return Ok(Some(set));
            }
            let stored = timed(api.get_opt(&set.owner.name)).await?.map(StoredReplicaSet::read);
            let is_same = |it: &StoredReplicaSet| it.set.owner == set.owner && it.workload.uid == known.owner.uid;
            Ok(stored.filter(is_same).map(|stored| stored.set))
        }
    };
    let sets = try_join_all(Vec::from_iter(known.replica_sets.iter().map(read_set)));
    let (deployment, sets) = tokio::try_join!(read_alone(client, namespace, &known.owner), sets)?;
    // A Rollout is promoted and aborted through its status.
    let is_same =
        |it: &Deployment| (&it.owner, it.generation, &it.release) == (&known.owner, known.generation, &known.release);
    let same = deployment.filter(is_same);
    let with_sets = |(deployment, replica_sets): (Deployment, _)| {
        let Deployment { selector, template_labels, .. } = known.clone();
        Kind::Deployment(Deployment { replica_sets, selector, template_labels, ..deployment }.into())
    };
    Ok(same.zip(sets.into_iter().collect()).map(with_sets))
}

/// A ReplicaSet alone, whether or not it has a Deployment. None if it has gone.
pub async fn read_replica_set(client: &Client, namespace: &str, owner: &Owner) -> Result<Option<Parts>> {
    let object = timed(Api::<apps::ReplicaSet>::namespaced(client.clone(), namespace).get_opt(&owner.name)).await?;
    let Some((workload, _)) = object.map(as_workload).filter(|(it, _)| it.owner.uid == owner.uid) else {
        return Ok(None);
    };
    let pods = live::pods(client, namespace, owner, std::slice::from_ref(&workload.selector)).await?;
    Ok(Some(Parts { kind: Kind::Deployment(workload.into()), ..Parts::of(owner, pods.into_iter().collect()) }))
}

/// The Deployment of this ReplicaSet, or else the ReplicaSet itself.
pub async fn workload_of(client: &Client, namespace: &str, set: &Owner) -> Result<Owner> {
    let read =
        timed(Api::<apps::ReplicaSet>::namespaced(client.clone(), namespace).get_metadata_opt(&set.name)).await?;
    let metadata = read.map(|read| read.metadata).filter(|metadata| metadata.uid.as_ref() == Some(&set.uid));
    let mut parents = owners(metadata.and_then(|metadata| metadata.owner_references)).into_iter();
    Ok(parents.find(|owner| owner.controller && owner.is_deployment()).unwrap_or(set.clone()))
}

/// Whether a Deployment that is going or has gone leaves this pod's ReplicaSet behind. The garbage collector
/// takes the ReplicaSet from it before it takes the finalizer off, so they are read in the other order.
pub async fn leaves_behind(client: &Client, namespace: &str, owner: &Owner, pod: &Pod) -> Result<bool> {
    let Some(controller) = pod.controller().filter(|it| owner.is_deployment() && it.is_replica_set()) else {
        return Ok(false);
    };
    let (name, scope) = (&owner.name, Some(namespace));
    let metadata = match owner.is_argo_rollout() {
        true => timed(scoped::<argo::Rollout>(client, scope).get_metadata_opt(name)).await?.map(|it| it.metadata),
        false => timed(scoped::<apps::Deployment>(client, scope).get_metadata_opt(name)).await?.map(|it| it.metadata),
    };
    let orphans = metadata.is_some_and(|metadata| metadata.finalizers.iter().flatten().any(|it| it == "orphan"));
    Ok(orphans || workload_of(client, namespace, controller).await?.uid != owner.uid)
}

/// Picks the Deployment's own out of `sets` and `pods`.
pub fn parts<'a>(
    owner: &Owner,
    deployment: Option<&Deployment>,
    sets: impl IntoIterator<Item = &'a StoredReplicaSet>,
    pods: impl IntoIterator<Item = Arc<Pod>>,
) -> Parts {
    let Some(mut deployment) = deployment.cloned() else { return Parts::of(owner, Pods::default()) };
    let own = Vec::from_iter(sets.into_iter().filter(|stored| stored.workload.uid == deployment.owner.uid));
    deployment.replica_sets = own.iter().map(|stored| stored.set.clone()).collect();
    let latest = own.iter().max_by_key(|stored| (deployment.is_current(&stored.set), &stored.set.owner.name));
    if let Some(shape) =
        latest.and_then(|stored| stored.shape.as_ref()).filter(|_| deployment.template_labels.is_empty())
    {
        (deployment.selector, deployment.template_labels) = (shape.selector.clone(), shape.template_labels.clone());
        deployment.selector.match_labels.remove(ARGO_HASH_LABEL);
    }
    deployment.replica_sets.sort_by_key(|set| (set.revision, set.owner.name.clone()));
    let is_own = |pod: &Arc<Pod>| match pod.controller() {
        Some(controller) => controller.uid == deployment.owner.uid || deployment.replica_set_of(pod).is_some(),
        // A Deployment of this name was deleted with `--cascade=orphan`.
        None => pod.is_detached() && deployment.selector.matches(&pod.labels),
    };
    let pods = pods.into_iter().filter(is_own).collect();
    Parts { owner: deployment.owner.clone(), kind: Kind::Deployment(deployment.into()), pods }
}

pub async fn all(client: &Client, namespace: &str) -> Result<(Vec<Deployment>, Vec<StoredReplicaSet>)> {
    let (api, everything) = (Api::<apps::Deployment>::namespaced(client.clone(), namespace), ListParams::default());
    let deployments = async { Ok(timed(api.list(&everything)).await?.into_iter().map(convert).collect()) };
    let (mut deployments, sets): (Vec<_>, _) =
        tokio::try_join!(deployments, replica_sets(client, namespace, &everything))?;
    // Most clusters do not have the kind.
    if sets.iter().any(|stored| stored.workload.is_argo_rollout()) {
        match timed(scoped(client, Some(namespace)).list(&everything)).await {
            Err(error) if code(&error) == Some(404) => {}
            listed => deployments.extend(listed?.into_iter().map(argo::convert)),
        }
    }
    Ok((deployments, sets))
}

async fn replica_sets(client: &Client, namespace: &str, which: &ListParams) -> Result<Vec<StoredReplicaSet>> {
    let listed = timed(Api::<apps::ReplicaSet>::namespaced(client.clone(), namespace).list(which)).await?;
    Ok(listed.into_iter().map(StoredReplicaSet::read).collect())
}
