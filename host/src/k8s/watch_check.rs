//! Proves that the watch on pods is up to date, so that no workload need be listed. The leader changes an annotation of
//! a pod. Changes arrive in order, so once that one is back, every earlier one has come too.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::feed::number;
use super::{Feed, LeanPod, Writer, code_of};
use crate::config::names::Install;
use crate::domain::model::WATCH_CHECK;
use crate::support::sync::{lock, now};

/// A watch that is this late has most likely died. A "go" must still be fresh after the list that takes its place.
pub const COMES_BACK_WITHIN: Duration = Duration::from_secs(4);
/// How long the host then makes do with lists.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct WatchCheck {
    feed: Arc<Feed<LeanPod>>,
    own_pod: String,
    /// False for a host that is not in a pod, or whose watches do not take in its own namespace.
    has_own_pod: AtomicBool,
    /// When the latest write to that pod was begun, and the version that it made.
    written: tokio::sync::Mutex<Option<(Instant, u128)>>,
    writes: AtomicU64,
    late_at: Mutex<Option<Instant>>,
}

impl WatchCheck {
    pub fn new(install: &Install, feed: Arc<Feed<LeanPod>>) -> Self {
        let own_pod = std::env::var("HOSTNAME").ok().filter(|_| install.scope.is_empty());
        let (has_own_pod, (written, writes, late_at)) = (own_pod.is_some().into(), Default::default());
        Self { feed, own_pod: own_pod.unwrap_or_default(), has_own_pod, written, writes, late_at }
    }

    /// Whether the namespace has now applied every change to a pod that was made before this call. A host that cannot
    /// use its own pod changes the namespace's pod that `stand_in` names.
    pub async fn passes(&self, writer: &Writer, namespace: &str, stand_in: impl FnOnce() -> Option<String>) -> bool {
        if self.is_paused() {
            return false;
        }
        let mut version = if self.has_own_pod.load(Relaxed) { self.change_own_pod(writer).await } else { None };
        if let Some(pod) = version.is_none().then(stand_in).flatten() {
            version = self.change(writer, namespace, &pod).await.ok();
        }
        let Some(version) = version else { return false };
        self.reaches(namespace, version).await
    }

    /// Whether the namespace has now applied the change that gave a pod this version.
    pub async fn has_seen(&self, namespace: &str, version: &str) -> bool {
        let Ok(version) = number(Some(version)) else { return false };
        !self.is_paused() && self.reaches(namespace, version).await
    }

    fn is_paused(&self) -> bool {
        lock(&self.late_at).is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE)
    }

    async fn reaches(&self, namespace: &str, version: u128) -> bool {
        let reached = timeout(COMES_BACK_WITHIN, self.feed.catch_up(namespace, version)).await;
        if reached.is_err() && lock(&self.late_at).replace(Instant::now()).is_none() {
            tracing::info!("pods are listed for a while whenever the watch on them is late, as now");
        }
        // A watch that is being started again, as when a policy arrives, fails this check and says nothing of the next.
        reached.is_ok_and(|applied| applied.is_some())
    }

    /// Those who wait at the same time share one write.
    async fn change_own_pod(&self, writer: &Writer) -> Option<u128> {
        let (wanted_at, mut written) = (Instant::now(), self.written.lock().await);
        if written.is_none_or(|(began, _)| began <= wanted_at) {
            let (began, changed) =
                (Instant::now(), self.change(writer, &writer.install.namespace, &self.own_pod).await);
            if changed.as_ref().is_err_and(|error| code_of(error) == Some(404)) {
                self.has_own_pod.store(false, Relaxed);
            }
            *written = Some((began, changed.ok()?));
        }
        written.map(|(_, version)| version)
    }

    async fn change(&self, writer: &Writer, namespace: &str, pod: &str) -> Result<u128> {
        // A patch that changed nothing would return an old version, which the watch has long passed.
        let value = format!("{}/{}", now(), self.writes.fetch_add(1, Relaxed));
        let patch = Patch::Merge(json!({"metadata": {"annotations": {WATCH_CHECK: value}}}));
        let pods = Api::<Pod>::namespaced(writer.client.clone(), namespace);
        let patched = writer.write(pods.patch_metadata(pod, &PatchParams::default(), &patch)).await?;
        ensure!(patched.annotations().get(WATCH_CHECK) == Some(&value), "something undoes its annotation");
        number(patched.metadata.resource_version.as_deref())
    }
}
