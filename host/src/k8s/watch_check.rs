//! Proves that the watch on pods is up to date, so that a large workload need not be listed. The leader changes an
//! annotation of its own pod. Changes arrive in order, so once that one is back, every earlier one has come too.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::feed::number;
use super::{Feed, LeanPod, Writer, explain};
use crate::config::names::{Install, WATCH_CHECK};
use crate::domain::text;
use crate::support::sync::{lock, now};

/// After this long, a list is the quicker way.
const COMES_BACK_WITHIN: Duration = Duration::from_secs(1);
/// How long the host makes do with lists after a check has failed.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);

pub struct WatchCheck {
    /// None for a host that is not in a pod, or whose watches do not take in its own namespace.
    own_pod: Option<String>,
    /// When the latest write was begun, and the version that it made.
    written: tokio::sync::Mutex<Option<(Instant, u128)>>,
    failed_at: Mutex<Option<Instant>>,
}

impl WatchCheck {
    pub fn new(install: &Install) -> Self {
        let own_pod = std::env::var("HOSTNAME").ok().filter(|_| install.scope.is_empty());
        Self { own_pod, written: Default::default(), failed_at: Mutex::default() }
    }

    /// Whether the namespace has now applied every change to a pod that was made before this call.
    pub async fn passes(&self, writer: &Writer, feed: &Feed<LeanPod>, namespace: &str) -> bool {
        let is_paused = lock(&self.failed_at).is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE);
        let Some(own_pod) = self.own_pod.as_ref().filter(|_| !is_paused) else { return false };
        // A watch that is being started again, as when a policy arrives, fails this check and says nothing of the next.
        let check = async { Ok(feed.catch_up(namespace, self.write(writer, own_pod).await?).await.is_some()) };
        let checked = timeout(COMES_BACK_WITHIN, check).await.context("it took too long").flatten();
        if let Err(error) = &checked
            && lock(&self.failed_at).replace(Instant::now()).is_none()
        {
            let why = text::reason(explain(error));
            tracing::info!("large workloads are listed whenever the watch on pods cannot be checked, as now: {why}");
        }
        checked.unwrap_or(false)
    }

    /// Those who wait at the same time share one write.
    async fn write(&self, writer: &Writer, own_pod: &str) -> Result<u128> {
        let wanted_at = Instant::now();
        let mut written = self.written.lock().await;
        if let Some((_, version)) = written.filter(|(began, _)| *began > wanted_at) {
            return Ok(version);
        }
        // A patch that changed nothing would return an old version, which the watch has long passed.
        let (began, value) = (Instant::now(), format!("{}/{}", now(), written.map_or(0, |(_, version)| version)));
        let patch = Patch::Merge(json!({"metadata": {"annotations": {WATCH_CHECK: value}}}));
        let pods = Api::<Pod>::namespaced(writer.client.clone(), &writer.install.namespace);
        let patched = writer.write(pods.patch_metadata(own_pod, &PatchParams::default(), &patch)).await?;
        ensure!(patched.annotations().get(WATCH_CHECK) == Some(&value), "something undoes its annotation");
        let version = number(patched.metadata.resource_version.as_deref())?;
        *written = Some((began, version));
        Ok(version)
    }
}
