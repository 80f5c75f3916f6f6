//! A namespace's watches, which fill its cache and wake the tasks that each change concerns.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;

use super::cache::Cache;
use super::tenant::{Scope, TenantState};
use crate::config::names::guard_name;
use crate::domain::model::{Claim, Deployment, Labels, Owner, POD_NAME_LABEL, PREPARED, Pod, Set};
use crate::domain::plan::Departed;
use crate::k8s::workload::argo;
use crate::k8s::workload::deployment::{self, StoredReplicaSet};
use crate::k8s::{Change, Feed, FeedKind, LeanPod, WatchHealth, convert};
use crate::support::sync::{Task, lock, spawn};

pub fn start(tenant: &Arc<TenantState>, scope: &Scope) -> Vec<Task<()>> {
    let (mut watches, feeds) = (Vec::new(), &tenant.context.feeds);
    let Scope { selectors, workloads } = scope.clone();
    if workloads || !selectors.is_empty() {
        // With one selector and no workloads to follow, the API server can narrow the list.
        let labels = match selectors.as_slice() {
            [only] if !workloads => Some(only.query()),
            _ => None,
        };
        let wanted = move |pod: &Pod| workloads && is_counted(pod) || selectors.iter().any(|s| s.matches(&pod.labels));
        // A pod that is not wanted may have been until this change, so its name is passed on.
        let sift = move |pod: LeanPod| {
            let pod = Pod::from(pod);
            Some(if wanted(&pod) { Ok(Arc::new(pod)) } else { Err(pod.name) })
        };
        watches.push(follow(tenant, &feeds.pods, labels, sift, on_pods));
    }
    if workloads {
        let set = |set: StatefulSet| Some(Arc::new(convert::set(set)));
        watches.push(follow(tenant, &feeds.sets, None, set, on_sets));
        watches.push(follow(tenant, &feeds.claims, None, convert::claim, on_claims));
        let deployment = |it| Some(deployment::convert(it));
        watches.push(follow(tenant, &feeds.deployments, None, deployment, |tenant, it| {
            on_deployments(tenant, "Deployment", it)
        }));
        let replica_set = |it| Some(StoredReplicaSet::read(it));
        watches.push(follow(tenant, &feeds.replica_sets, None, replica_set, on_replica_sets));
        watches.push(spawn(follow_argo_rollouts(tenant.clone())));
    }
    watches
}

/// Most clusters do not have the kind, so this begins with the first ReplicaSet of one. Nothing else waits for it, since
/// the kind may be removed again.
async fn follow_argo_rollouts(tenant: Arc<TenantState>) {
    while !lock(&tenant.cache).has_argo_rollouts() {
        tenant.sees_argo.notified().await;
    }
    let (feed, health, convert) =
        (&tenant.context.feeds.argo_rollouts, WatchHealth::default(), |it| Some(argo::convert(it)));
    Box::pin(feed.follow(&tenant.namespace, None, &health, convert, |it| on_deployments(&tenant, "Rollout", it))).await
}

/// A workload's budget counts all its pods, whichever of them a policy selects, and those that a set has orphaned.
fn is_counted(pod: &Pod) -> bool {
    let is_orphan = pod.controller().is_none() && pod.labels.contains_key(POD_NAME_LABEL);
    pod.ordinal.is_some() || is_orphan || pod.is_detached() || pod.controller().is_some_and(Owner::is_replica_set)
}

fn follow<K: FeedKind, T: Send + 'static>(
    tenant: &Arc<TenantState>,
    feed: &Arc<Feed<K>>,
    labels: Option<String>,
    convert: impl Fn(K) -> Option<T> + Send + Sync + 'static,
    apply: fn(&TenantState, Change<T>),
) -> Task<()> {
    let watcher = tenant.clone();
    spawn(feed.follow(&tenant.namespace, labels, &tenant.health, convert, move |change| apply(&watcher, change)))
}

/// The pods that this change shows to be going, each with its workload.
fn departures(cache: &Cache, change: &Change<Result<Arc<Pod>, String>>) -> Vec<(Owner, Departed)> {
    match change {
        Change::All(listed) => {
            let name_of =
                |pod: &'_ Result<Arc<Pod>, String>| pod.as_ref().map_or_else(Clone::clone, |it| it.name.clone());
            let listed: HashMap<String, _> = listed.iter().map(|pod| (name_of(pod), pod)).collect();
            let departure = |name: &String| match listed.get(name) {
                Some(pod) => cache.departure(name, Some(pod.as_ref().ok()?), false),
                None => cache.departure(name, None, true),
            };
            cache.pods.keys().filter_map(departure).collect()
        }
        Change::Put(Ok(pod)) => Vec::from_iter(cache.departure(&pod.name, Some(pod), false)),
        Change::Gone(Ok(pod)) => Vec::from_iter(cache.departure(&pod.name, Some(pod), true)),
        Change::Put(Err(_)) | Change::Gone(Err(_)) => Vec::new(),
    }
}

fn on_pods(tenant: &TenantState, change: Change<Result<Arc<Pod>, String>>) {
    // The watch is shared, so it brings pods that no list of this namespace would.
    if matches!(&change, Change::Put(Err(name)) | Change::Gone(Err(name)) if !lock(&tenant.cache).pods.contains_key(name))
    {
        return;
    }
    tenant.labels_due.notify_one();
    let departures = departures(&lock(&tenant.cache), &change);
    departures.into_iter().for_each(|(workload, departed)| tenant.note_departure(&workload, departed));
    let mut cache = lock(&tenant.cache);
    let (earlier, later) = match change {
        Change::All(pods) => {
            // Those that have gone are reviewed once more, which takes them off each queue.
            let mut all: Vec<_> = cache.pods.values().cloned().collect();
            cache.replace_pods(pods.into_iter().flatten().collect());
            all.extend(cache.pods.values().cloned());
            drop(cache);
            lock(&tenant.cleaners).values().for_each(|cleaner| all.iter().for_each(|pod| cleaner.pod_changed(pod)));
            tenant.report_due.notify_one();
            return tenant.touch_all();
        }
        Change::Put(Ok(pod)) => (cache.put_pod(pod.clone()), Some(pod)),
        Change::Gone(Ok(pod)) => {
            // Its last state says whether it was released.
            cache.put_pod(pod.clone());
            (cache.remove_pod(&pod.name), None)
        }
        Change::Put(Err(name)) | Change::Gone(Err(name)) => (cache.remove_pod(&name), None),
    };
    drop(cache);
    if earlier.as_deref().map(reported) != later.as_deref().map(reported) {
        tenant.counts_changed.notify_one();
    }
    let planned = |pod: &Arc<Pod>| (pod.digest(), pod.ends_at, pod.annotations.get(PREPARED).cloned());
    // A worker that woke for its own check of the watch could go round for ever.
    let is_news = earlier.as_ref().map(planned) != later.as_ref().map(planned);
    for pod in earlier.iter().chain(&later) {
        match pod.holder() {
            _ if !is_news => {}
            Some(controller) => {
                let workload = lock(&tenant.cache).workload_of(controller).clone();
                tenant.touch(&workload);
            }
            // A set that has left its pods behind still has its Guard.
            None => tenant
                .context
                .guards
                .covering(&tenant.namespace, &pod.name)
                .iter()
                .for_each(|it| tenant.touch(&it.target)),
        }
        lock(&tenant.cleaners).values().for_each(|cleaner| cleaner.pod_changed(pod));
    }
}

/// What a PolicyStatus can show of a pod.
fn reported(pod: &Pod) -> (&Labels, Option<&Owner>, bool) {
    (&pod.labels, pod.controller(), pod.is_staying())
}

fn on_sets(tenant: &TenantState, change: Change<Arc<Set>>) {
    tenant.labels_due.notify_one();
    let mut cache = lock(&tenant.cache);
    let (changed, is_news) = match change {
        Change::All(sets) => {
            cache.replace_sets(sets);
            cache.changed = None;
            let deleted: Vec<Owner> = cache.deleted_sets.values().map(|set| set.owner()).collect();
            drop(cache);
            deleted.iter().for_each(|owner| tenant.touch(owner));
            return tenant.touch_all();
        }
        Change::Put(set) => {
            let is_news = cache
                .sets
                .get(&set.name)
                .is_none_or(|it| (&it.template_labels, it.own_budget) != (&set.template_labels, set.own_budget));
            cache.put_set(set.clone());
            (set, is_news)
        }
        Change::Gone(set) => {
            cache.sets.remove(&set.name);
            cache.changed = None;
            (set, true)
        }
    };
    // The worker of a set with a Guard may be anchoring a claim at this moment.
    let has_guard = || tenant.context.guards.get(&tenant.namespace, &guard_name(&changed.owner())).is_some();
    let is_deleted = changed.deleting || !cache.sets.contains_key(&changed.name);
    if is_deleted && (cache.has_anchors(&changed) || !changed.claim_templates.is_empty() && has_guard()) {
        cache.deleted_sets.insert(changed.name.clone(), changed.clone());
    }
    if is_news {
        tenant.report_due.notify_one();
    }
    drop(cache);
    tenant.touch(&changed.owner());
}

fn on_deployments(tenant: &TenantState, kind: &str, change: Change<Deployment>) {
    let changed = match change {
        Change::All(all) => {
            let mut cache = lock(&tenant.cache);
            cache.deployments.retain(|(its_kind, _), _| its_kind != kind);
            cache.deployments.extend(all.into_iter().map(|it| (it.owner.key(), it)));
            drop(cache);
            tenant.relabel_all();
            return tenant.touch_all();
        }
        Change::Put(deployment) => {
            let (owner, labels) = (deployment.owner.clone(), deployment.template_labels.clone());
            let earlier = lock(&tenant.cache).deployments.insert(owner.key(), deployment);
            if earlier.as_ref().is_none_or(|it| it.owner != owner) {
                tenant.relabel_all();
            }
            if earlier.is_none_or(|it| it.template_labels != labels) {
                tenant.report_due.notify_one();
            }
            owner
        }
        Change::Gone(deployment) => {
            lock(&tenant.cache).deployments.remove(&deployment.owner.key());
            tenant.relabel_all();
            tenant.report_due.notify_one();
            deployment.owner
        }
    };
    tenant.touch(&changed);
}

fn on_replica_sets(tenant: &TenantState, change: Change<StoredReplicaSet>) {
    let (changed, earlier) = match change {
        Change::All(sets) => {
            lock(&tenant.cache).replace_replica_sets(sets);
            tenant.sees_argo.notify_one();
            return tenant.touch_all();
        }
        Change::Put(stored) => (stored.clone(), lock(&tenant.cache).put_replica_set(stored)),
        Change::Gone(stored) => (stored.clone(), lock(&tenant.cache).remove_replica_set(&stored.set.owner)),
    };
    if changed.workload.is_argo_rollout() {
        tenant.sees_argo.notify_one();
    }
    if earlier.as_ref() != Some(&changed.workload) {
        tenant.labels_due.notify_one();
        tenant.report_due.notify_one();
        earlier.iter().for_each(|owner| tenant.touch(owner));
    }
    tenant.touch(&changed.workload);
}

fn on_claims(tenant: &TenantState, change: Change<Claim>) {
    tenant.labels_due.notify_one();
    let mut cache = lock(&tenant.cache);
    let owners = match change {
        Change::All(claims) => {
            cache.replace_claims(claims);
            cache.owners()
        }
        Change::Put(claim) => {
            let owners = cache.claimants(&claim.name);
            cache.put_claim(claim);
            owners
        }
        Change::Gone(claim) => {
            cache.claims.remove(&claim);
            cache.claimants(&claim.name)
        }
    };
    drop(cache);
    owners.iter().for_each(|owner| tenant.touch(owner));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_pod_is_kept_only_if_a_set_made_it() {
        let mut pod = Pod { name: "job-1".into(), ..Pod::default() };
        assert!(!is_counted(&pod));
        pod.labels.insert(POD_NAME_LABEL.into(), "job-1".into());
        assert!(is_counted(&pod));
    }
}
