//! Reviews a few pods at a time as they come due, and follows the kinds that the reviews read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Api;
use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;

use super::queue::ReviewQueue;
use super::{Cleaner, review};
use crate::controller::tenant::TenantState;
use crate::k8s::{self, Change, WatchHealth};
use crate::support::supervise::for_ever;
use crate::support::sync::{lock, now, sleep_until, spawn};

const REVIEWS_AT_ONCE: usize = 8;
/// How many kinds one policy watches. The rest are rechecked.
const WATCHED_KINDS: usize = 16;
/// How often a kind that cannot be watched is assumed to have changed.
const UNWATCHED_RECHECK: Duration = Duration::from_secs(30);

pub async fn run(tenant: Arc<TenantState>, cleaner: Arc<Cleaner>) {
    // Reviews that were in flight when an earlier run ended would never finish, so every pod is due afresh.
    *lock(&cleaner.queue) = ReviewQueue::default();
    let pods: Vec<_> = lock(&tenant.cache).pods.values().cloned().collect();
    pods.into_iter().for_each(|pod| cleaner.pod_changed(&pod));
    let follow = |kind: &String| {
        let (tenant, cleaner, kind) = (tenant.clone(), cleaner.clone(), kind.clone());
        spawn(for_ever("watch", move || follow_kind(tenant.clone(), cleaner.clone(), kind.clone())))
    };
    let mut kinds = BTreeSet::from_iter(cleaner.policy.spec.allow.reads.iter().cloned()).into_iter();
    let mut _watches: Vec<_> = kinds.by_ref().take(WATCHED_KINDS).map(|kind| follow(&kind)).collect();
    _watches.extend((kinds.len() > 0).then(|| spawn(recheck(cleaner.clone(), kinds.collect()))));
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

/// Stands in for the watches on these kinds, for ever.
async fn recheck(cleaner: Arc<Cleaner>, kinds: Vec<String>) {
    loop {
        tokio::time::sleep(UNWATCHED_RECHECK).await;
        for kind in &kinds {
            cleaner.object_changed(kind, None);
            tokio::task::consume_budget().await;
        }
    }
}

/// Watches a kind only for the news that it changed. Reviews read it afresh.
async fn follow_kind(tenant: Arc<TenantState>, cleaner: Arc<Cleaner>, kind: String) {
    let (cluster_io, health) = (&tenant.context.cluster_io, WatchHealth::default());
    let _turn = tokio::select! {
        turn = tenant.kind_watches.acquire() => turn,
        () = recheck(cleaner.clone(), vec![kind.clone()]) => return,
    };
    let mut watch = None;
    loop {
        if watch.is_none()
            && let Ok(resource) = cluster_io.kinds.find(&cluster_io.client, &kind).await
        {
            let api = Api::<PartialObjectMeta<DynamicObject>>::namespaced_with(
                cluster_io.client.clone(),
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
