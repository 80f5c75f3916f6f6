//! Runs one cleanup policy, on changes and timers.

mod queue;
mod review;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Api;
use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use tokio::sync::Notify;

use super::tenant::Tenant;
use crate::domain::model::Pod;
use crate::k8s::{self, Change, Throttle, WatchHealth};
use crate::plugin::sandbox::Policy;
use crate::support::sync::{lock, now, sleep_until, spawn};
use queue::ReviewQueue;

const REVIEWS_AT_ONCE: usize = 8;
/// How often a kind that cannot be watched is assumed to have changed.
const UNWATCHED_RECHECK: Duration = Duration::from_secs(30);

pub struct Cleaner {
    pub policy: Arc<Policy>,
    throttle: Throttle,
    queue: Mutex<ReviewQueue>,
    wake: Notify,
}

impl Cleaner {
    pub fn new(policy: Arc<Policy>) -> Self {
        let throttle = Throttle::per_minute(policy.spec.max_deletes_per_minute());
        Self { policy, throttle, queue: Mutex::default(), wake: Notify::new() }
    }

    pub fn pod_changed(&self, pod: &Pod) {
        if self.policy.spec.selector.matches(&pod.labels) {
            lock(&self.queue).add(&pod.name, now());
            self.wake.notify_one();
        }
    }

    fn object_changed(&self, kind: &str, name: Option<&str>) {
        lock(&self.queue).object_changed(kind, name, now());
        self.wake.notify_one();
    }
}

pub async fn run(tenant: Arc<Tenant>, cleaner: Arc<Cleaner>) {
    let follow = |kind: &String| spawn(follow_kind(tenant.clone(), cleaner.clone(), kind.clone()));
    let _watches: Vec<_> = cleaner.policy.spec.allow.reads.iter().map(follow).collect();
    let mut reviews = FuturesUnordered::new();
    loop {
        while reviews.len() < REVIEWS_AT_ONCE {
            let Some((pod, failures)) = lock(&cleaner.queue).take(now()) else { break };
            let (tenant, cleaner) = (&tenant, &cleaner);
            reviews.push(async move {
                let reviewed = review::review(tenant, cleaner, &pod, failures).await;
                lock(&cleaner.queue).finish(&pod, reviewed, now());
            });
        }
        let next = lock(&cleaner.queue).next_due().filter(|_| reviews.len() < REVIEWS_AT_ONCE);
        tokio::select! {
            // Most reviews never wait, and a long run of them must not keep the thread.
            Some(()) = reviews.next() => tokio::task::yield_now().await,
            () = cleaner.wake.notified() => {}
            () = sleep_until(next) => {}
        }
    }
}

/// Watches a kind only for the news that it changed. Reviews read it afresh.
async fn follow_kind(tenant: Arc<Tenant>, cleaner: Arc<Cleaner>, kind: String) {
    let (reach, health) = (&tenant.context.reach, WatchHealth::default());
    let mut watch = None;
    loop {
        if watch.is_none()
            && let Ok(resource) = reach.kinds.find(&reach.client, &kind).await
        {
            let api = Api::<PartialObjectMeta<DynamicObject>>::namespaced_with(
                reach.client.clone(),
                &tenant.namespace,
                &resource,
            );
            let (what, cleaner, kind) = (format!("{kind} in {}", tenant.namespace), cleaner.clone(), kind.clone());
            let apply = move |change: Change<String>| match change {
                Change::Put(name) | Change::Gone(name) => cleaner.object_changed(&kind, Some(&name)),
                Change::All(_) => cleaner.object_changed(&kind, None),
            };
            watch =
                Some(spawn(k8s::watch(api, Config::default(), &what, &health, |object| object.metadata.name, apply)));
        }
        tokio::time::sleep(if watch.is_some() { UNWATCHED_RECHECK } else { UNWATCHED_RECHECK / 10 }).await;
        if !health.is_synced() {
            cleaner.object_changed(&kind, None);
        }
    }
}
