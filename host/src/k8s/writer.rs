//! The one way by which the leader changes the cluster. No write begins without the lease, each names the UID or the
//! version that it means, and no pod is deleted while a watch is behind.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{
    Guard, GuardObject, Leadership, LeanPod, WatchHealth, claims, code_of, convert, is_stale, live, revive, scoped,
    timed,
};
use crate::config::names::{Install, guard_name};
use crate::domain::model::{self, Changes, DETACHED, DeleteOptions, Ledger, OWN_VALUES, Owner, Propagation};
use crate::domain::plan::Action;

/// Without this the Cluster Autoscaler leaves the node of a pod that a Deployment owns directly.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// It was the host that set that.
const MADE_EVICTABLE: &str = "offramp.dev/made-evictable";

pub struct Writer {
    pub client: Client,
    pub install: Install,
    pub leadership: Leadership,
    /// The watches without which nothing is deleted.
    pub watches: Vec<WatchHealth>,
    /// The whole host is paused.
    pub paused: bool,
}

/// What an action is known to have made of its object.
pub enum Changed {
    /// Its new version.
    Pod(Option<String>),
    Claim(Option<model::Claim>),
}

impl Writer {
    /// Any write at all: it is not begun without the lease.
    pub async fn write<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        self.leadership.check()?;
        Ok(timed(request).await?)
    }

    /// Writes a ledger over the Guard that it was made from.
    pub async fn store(&self, namespace: &str, target: &Owner, ledger: &Ledger, over: Option<&Guard>) -> Result<Guard> {
        self.leadership.check()?;
        Self::store_without_lease(&self.client, namespace, target, ledger, over).await
    }

    /// For the webhooks, which any replica answers. The Guard's version is their only lock.
    pub async fn store_without_lease(
        client: &Client,
        namespace: &str,
        target: &Owner,
        ledger: &Ledger,
        over: Option<&Guard>,
    ) -> Result<Guard> {
        Self::put(client, namespace, Guard::object(target, ledger, over)?).await
    }

    /// Stores what `change` makes of the Guard, and reads it again if someone else has written it since it was `known`.
    pub async fn change_without_lease(
        client: &Client,
        namespace: &str,
        target: &Owner,
        mut known: Option<Guard>,
        change: impl Fn(Option<&Guard>) -> Option<Ledger>,
    ) -> Result<()> {
        let is_new = |ledger: &Ledger, known: &Option<Guard>| known.as_ref().is_none_or(|it| it.ledger != *ledger);
        while let Some(ledger) = change(known.as_ref()).filter(|ledger| is_new(ledger, &known)) {
            match Self::store_without_lease(client, namespace, target, &ledger, known.as_ref()).await {
                Err(error) if is_stale(&error) => known = live::guard(client, namespace, &guard_name(target)).await?,
                stored => return stored.map(drop),
            }
        }
        Ok(())
    }

    /// For a webhook that has just stored its "yes" to this pod's eviction.
    pub async fn delete_without_lease(
        client: &Client,
        namespace: &str,
        pod: &model::Pod,
        options: DeleteOptions,
    ) -> Result<()> {
        let pods = Api::<LeanPod>::namespaced(client.clone(), namespace);
        Ok(timed(pods.delete(&pod.name, &with_options(&pod.uid, options))).await.map(drop)?)
    }

    /// For someone who releases every pod. It carries out no other action.
    pub async fn reattach_without_lease(
        client: &Client,
        namespace: &str,
        owner: &Owner,
        action: &Action,
    ) -> Result<()> {
        let Action::Reattach { pod, uid, hash, to } = action else { return Ok(()) };
        let changes = |labels: &_, annotations: &model::Labels| {
            let mut own = json!(model::own_values(labels, annotations));
            (own[owner.hash_label()], own[DETACHED]) = (hash.as_str().into(), Value::Null);
            let mut removed = json!({OWN_VALUES: null});
            if annotations.contains_key(MADE_EVICTABLE) {
                (removed[SAFE_TO_EVICT], removed[MADE_EVICTABLE]) = (Value::Null, Value::Null);
            }
            json!({"labels": own, "annotations": removed})
        };
        Ok(timed(change_controller(&Api::namespaced(client.clone(), namespace), pod, uid, to, changes)).await?)
    }

    /// For a Guard that outlives its owner. Naming the owner would have the garbage collector delete it.
    pub async fn store_unowned(&self, ledger: &Ledger, over: &Guard) -> Result<Guard> {
        self.leadership.check()?;
        let mut object = Guard::object(&over.target, ledger, Some(over))?;
        object.metadata.owner_references = None;
        Self::put(&self.client, &over.namespace, object).await
    }

    /// Creates the Guard, or replaces the version that the object names.
    pub(super) async fn put(client: &Client, namespace: &str, object: GuardObject) -> Result<Guard> {
        let (api, params) = (scoped::<GuardObject>(client, Some(namespace)), PostParams::default());
        Ok(Guard::read(match object.metadata.resource_version {
            Some(_) => timed(api.replace(&object.name_any(), &params, &object)).await?,
            None => timed(api.create(&params, &object)).await?,
        }))
    }

    pub async fn dissolve(&self, guard: &Guard) -> Result<()> {
        let (api, only) =
            (scoped::<GuardObject>(&self.client, Some(&guard.namespace)), only(&guard.uid, Some(&guard.version)));
        self.write(api.delete(&guard.name, &only)).await.map(drop)
    }

    pub async fn act(&self, namespace: &str, owner: &Owner, action: &Action) -> Result<Changed> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        match action {
            Action::Delete { pod, uid, options, .. } => {
                return self.delete(namespace, pod, with_options(uid, *options)).await.map(Changed::Pod);
            }
            Action::TryDelete { pod, uid, options } => {
                self.delete(namespace, pod, with_options(uid, *options).dry_run()).await?;
            }
            Action::Label { pod, uid, labels, annotations }
            | Action::Withhold { pod, uid, labels, annotations, hash: None, .. } => {
                // A UID cannot be changed, so naming it makes the patch fail on any other pod.
                let patch =
                    Patch::Merge(json!({"metadata": {"uid": uid, "labels": labels, "annotations": annotations}}));
                let patched = self.write(pods.patch_metadata(pod, &PatchParams::default(), &patch)).await?;
                // A mutating webhook may have put the old value back, and the worker may not read the pod again.
                let is_kept = annotations.iter().all(|(key, value)| patched.annotations().get(key) == value.as_ref());
                ensure!(is_kept, "something else keeps undoing the change");
                return Ok(Changed::Pod(patched.resource_version()));
            }
            Action::Unrelease { pod, uid } => {
                let annotations = Changes::from_iter(model::OF_A_RELEASE.map(|key| (key.into(), None)));
                let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": annotations}}));
                self.write(pods.patch_metadata(pod, &PatchParams::default(), &patch)).await?;
            }
            Action::Detach { pod, uid, hash } => {
                let none = Changes::new();
                self.write(change_controller(&pods, pod, uid, owner, |_, own| {
                    detached(owner, hash, own, &none, &none)
                }))
                .await?;
            }
            Action::Withhold { pod, uid, labels, annotations, hash: Some(hash), .. } => {
                self.write(change_controller(&pods, pod, uid, owner, |_, own| {
                    detached(owner, hash, own, labels, annotations)
                }))
                .await?;
            }
            Action::Reattach { .. } => {
                self.leadership.check()?;
                Self::reattach_without_lease(&self.client, namespace, owner, action).await?;
            }
            Action::Revive { ordinal, .. } => self.revive(namespace, owner, *ordinal).await?,
            Action::Claim { name, version, change } => {
                let mut metadata = claims::metadata_for(&self.client, namespace, name, change).await?;
                metadata["resourceVersion"] = version.as_str().into();
                let (api, patch) = (scoped(&self.client, Some(namespace)), Patch::Merge(json!({"metadata": metadata})));
                return Ok(Changed::Claim(convert::claim(
                    self.write(api.patch(name, &PatchParams::default(), &patch)).await?,
                )));
            }
        }
        Ok(Changed::Pod(None))
    }

    async fn revive(&self, namespace: &str, owner: &Owner, ordinal: u32) -> Result<()> {
        let pod = revive::pod(&self.client, namespace, owner, ordinal).await?;
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let created = self.write(pods.create(&PostParams::default(), &pod)).await;
        // A quota or an admission policy answers 403 too.
        let forbidden = created.as_ref().is_err_and(|error| code_of(error) == Some(403));
        if forbidden && !may_create_pods(&self.client, namespace).await? {
            bail!("the namespace has not lent pod creation: {}", self.install.lend_command(namespace, "revive"));
        }
        created.map(drop)
    }

    /// Deletes a pod for a cleanup policy, only if it is still exactly as it was judged.
    pub async fn clean_up(&self, namespace: &str, pod: &model::Pod) -> Result<()> {
        ensure!(!self.paused, "the host is paused");
        self.delete(namespace, &pod.name, only(&pod.uid, Some(&pod.version))).await.map(drop)
    }

    /// Returns the pod's new version.
    async fn delete(&self, namespace: &str, name: &str, params: DeleteParams) -> Result<Option<String>> {
        ensure!(self.watches.iter().all(WatchHealth::is_synced), "the host is degraded: its watches are behind");
        let pods = Api::<LeanPod>::namespaced(self.client.clone(), namespace);
        Ok(self.write(pods.delete(name, &params)).await?.left().and_then(|pod| pod.resource_version()))
    }
}

/// The metadata that detaches a pod whose annotations are `own`, with these other changes.
fn detached(owner: &Owner, hash: &str, own: &model::Labels, labels: &Changes, annotations: &Changes) -> Value {
    let (mut labels, mut annotations) = (json!(labels), json!(annotations));
    (labels[owner.hash_label()], labels[DETACHED]) = (Value::Null, hash.into());
    if !own.contains_key(SAFE_TO_EVICT) {
        (annotations[SAFE_TO_EVICT], annotations[MADE_EVICTABLE]) = ("true".into(), "true".into());
    }
    json!({"labels": labels, "annotations": annotations})
}

/// In one write, so that the pod is never without an owner that would collect it. `changes` makes the rest of the
/// metadata from the pod's labels and annotations.
async fn change_controller(
    pods: &Api<Pod>,
    name: &str,
    uid: &str,
    to: &Owner,
    changes: impl FnOnce(&model::Labels, &model::Labels) -> Value,
) -> kube::Result<()> {
    let read = pods.get_metadata(name).await?;
    let (mut metadata, read) = (changes(read.labels(), read.annotations()), read.metadata);
    let others = read.owner_references.into_iter().flatten().filter(|owner| owner.controller != Some(true));
    metadata["ownerReferences"] = others.map(|owner| json!(owner)).chain([json!(to)]).collect();
    (metadata["uid"], metadata["resourceVersion"]) = (uid.into(), read.resource_version.into());
    pods.patch_metadata(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await.map(drop)
}

fn with_options(uid: &str, options: DeleteOptions) -> DeleteParams {
    let propagation_policy = options.propagation_policy.map(|policy| match policy {
        Propagation::Orphan => PropagationPolicy::Orphan,
        Propagation::Background => PropagationPolicy::Background,
        Propagation::Foreground => PropagationPolicy::Foreground,
    });
    DeleteParams { grace_period_seconds: options.grace_period_seconds, propagation_policy, ..only(uid, None) }
}

async fn may_create_pods(client: &Client, namespace: &str) -> Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    let (verb, resource) = (Some("create".into()), Some("pods".into()));
    review.spec.resource_attributes =
        Some(ResourceAttributes { namespace: Some(namespace.into()), verb, resource, ..Default::default() });
    let review = timed(Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

fn only(uid: &str, version: Option<&str>) -> DeleteParams {
    DeleteParams::default()
        .preconditions(Preconditions { uid: Some(uid.into()), resource_version: version.map(Into::into) })
}
