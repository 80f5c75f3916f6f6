//! One watch of pods and one of claims, which serve every history.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1 as core;
use kube::api::{WatchEvent, WatchParams};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::lock;
use crate::record::{Claim, Fact, Life, Mark, Pod, PodId, Which};
use crate::side::Side;
use crate::world::Template;

/// The sides of the histories that are running, by namespace.
#[derive(Default)]
pub struct Audience(Mutex<HashMap<String, Arc<Side>>>);

impl Audience {
    pub fn join(&self, side: &Arc<Side>) {
        lock(&self.0).insert(side.namespace.clone(), side.clone());
    }

    pub fn leave(&self, side: &Side) {
        lock(&self.0).remove(&side.namespace);
    }

    pub fn announce(&self, fact: &Fact) {
        for side in lock(&self.0).values().filter(|side| side.which == Which::Guarded) {
            side.recorder.announce(fact.clone());
        }
    }

    /// Returns only if a watch has missed a change, after which nothing can be judged.
    pub async fn watch(&self, client: Client, from: u64) -> Result<()> {
        let pods =
            self.follow(client.clone(), from, |side, revision, pod, gone| side.see(revision, read_pod(pod, gone)));
        let claims = self.follow(client, from, |side, revision, claim, gone| {
            side.recorder.add(revision, Fact::Claim(side.which, read_claim(claim, gone)));
        });
        tokio::try_join!(pods, claims).map(drop)
    }

    async fn follow<K>(&self, client: Client, from: u64, tell: impl Fn(&Side, u64, &K, bool)) -> Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (api, mut version) = (kube::Api::<K>::all(client), from.to_string());
        loop {
            let mut events = api.watch(&WatchParams::default(), &version).await?.boxed();
            while let Some(event) = events.try_next().await? {
                let (object, gone) = match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                    WatchEvent::Deleted(object) => (object, true),
                    WatchEvent::Bookmark(bookmark) => {
                        version = bookmark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(error) => bail!("a watch broke: {error:?}"),
                };
                version = object.resource_version().unwrap_or_default();
                let side = lock(&self.0).get(&object.namespace().unwrap_or_default()).cloned();
                if let Some(side) = side {
                    tell(&side, version.parse()?, &object, gone);
                }
            }
        }
    }
}

fn read_pod(pod: &core::Pod, gone: bool) -> Pod {
    let label = |key: &str| pod.labels().get(key).cloned().unwrap_or_default();
    let image = pod.spec.iter().flat_map(|spec| &spec.containers).find_map(|container| container.image.clone());
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let marks = [
        (
            Mark::Guarded,
            ["offramp.dev/guarded", "offramp.dev/needs-host"].iter().any(|it| pod.labels().contains_key(*it)),
        ),
        (Mark::Prepared, pod.annotations().contains_key("offramp.dev/prepared")),
        (Mark::Woken, pod.annotations().contains_key("offramp.dev/woken")),
        (Mark::OutOfService, label("serving") != "yes"),
        (Mark::Detached, pod.labels().contains_key("offramp.dev/detached")),
    ];
    Pod {
        id: PodId { name: pod.name_any(), uid: pod.uid().unwrap_or_default() },
        workload: label("app"),
        template: Template { image: image.unwrap_or_default(), tier: label("tier") },
        life: match pod.metadata.deletion_timestamp {
            _ if gone => Life::Gone,
            Some(_) => Life::Terminating,
            None => Life::Live,
        },
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        running: containers.any(|container| container.state.iter().any(|state| state.running.is_some())),
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        owned: pod.owner_references().iter().any(|owner| owner.controller == Some(true)),
        marks: marks.into_iter().filter_map(|(mark, is_set)| is_set.then_some(mark)).collect(),
    }
}

fn read_claim(claim: &core::PersistentVolumeClaim, gone: bool) -> Claim {
    Claim {
        pod: claim.name_any().trim_start_matches("data-").into(),
        uid: claim.uid().unwrap_or_default(),
        deleted: gone || claim.metadata.deletion_timestamp.is_some(),
    }
}
