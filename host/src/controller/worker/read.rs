//! Reads one workload, from the caches or from the API server. Its policies and claims always come from the caches.

use std::sync::Arc;

use anyhow::Result;

use crate::config::names::guard_name;
use crate::controller::Context;
use crate::controller::cache::Cache;
use crate::controller::policy::entry::Entry;
use crate::controller::tenant::TenantState;
use crate::domain::model::{Neighbours, Owner, Pod, Rule, Sharing};
use crate::domain::worker::Found;
use crate::k8s::workload::{self, Lookup, Parts};
use crate::k8s::{Guard, live};
use crate::support::sync::lock;

/// Listing this many costs the API server about as much as the write that checks the watch.
const MOST_PODS_LISTED: usize = 20;

pub struct Reading {
    pub guard: Option<Arc<Guard>>,
    pub found: Found,
}

/// `last_seen` is the Guard that the worker last read or stored, which the watch may not have brought yet.
pub fn cached(tenant: &TenantState, name: &str, owner: &Owner, last_seen: Option<&Arc<Guard>>) -> Reading {
    let newest = |cached: Arc<Guard>| last_seen.filter(|seen| seen.is_newer_than(&cached)).cloned().unwrap_or(cached);
    let guard = tenant.context.guards.get(&tenant.namespace, name).map(newest);
    let parts = lock(&tenant.cache).parts(owner);
    Reading { found: judge(tenant, guard.as_deref(), parts), guard }
}

pub async fn live(tenant: &TenantState, name: &str, owner: &Owner) -> Result<Reading> {
    let (client, namespace) = (&tenant.context.writer.client, tenant.namespace.as_str());
    let guard = live::guard(client, namespace, name).await?.map(Arc::new);
    let lookup = Lookup { fresh_pods: fresh_pods(tenant, owner).await, ..lookup(tenant, owner, guard.as_deref()) };
    let parts = workload::read(client, namespace, owner, &lookup).await?;
    Ok(Reading { found: judge(tenant, guard.as_deref(), parts), guard })
}

/// The cached pods, if the workload is large and they can be proved to be up to date.
async fn fresh_pods(tenant: &TenantState, owner: &Owner) -> Option<Vec<Arc<Pod>>> {
    let Context { writer, feeds, .. } = &*tenant.context;
    let is_large = (owner.is_stateful_set() || owner.is_deployment())
        && lock(&tenant.cache).parts(owner).pods.len() > MOST_PODS_LISTED;
    let are_fresh =
        is_large && tenant.sees_workloads() && feeds.pods_check.passes(writer, &feeds.pods, &tenant.namespace).await;
    are_fresh.then(|| lock(&tenant.cache).pods.values().cloned().collect())
}

fn lookup(tenant: &TenantState, owner: &Owner, guard: Option<&Guard>) -> Lookup {
    let listed = guard.map_or(&[][..], |guard| &guard.ledger.policies);
    // A pod that has stopped matching is still there, and is owed its undo.
    let procedures = guard.iter().flat_map(|guard| &guard.ledger.procedures);
    let (entries, cache) = (tenant.policies.entries(), lock(&tenant.cache));
    let pods = cache.pods_of(owner);
    let bears = |it: &&Entry| listed.contains(&it.name) || it.applies && pods.iter().any(|pod| it.matches(&pod.labels));
    Lookup {
        set_selector: match owner.is_deployment() {
            true => cache.deployments.get(&owner.name).map(|deployment| deployment.selector.clone()),
            false => cache.sets.get(&owner.name).map(|set| set.selector.clone()),
        },
        selectors: entries.iter().filter(bears).filter_map(|entry| entry.state.selector().cloned()).collect(),
        names: procedures.map(|procedure| procedure.pod.clone()).collect(),
        fresh_pods: None,
    }
}

fn judge(tenant: &TenantState, guard: Option<&Guard>, mut parts: Parts) -> Found {
    if !tenant.sees_workloads() {
        return Found::Behind;
    }
    if awaits_handover(tenant, &parts) {
        return Found::Undecided;
    }
    // The garbage collector takes the Guard with the set, or orphans it with the pods.
    if parts.is_deleting() {
        return if guard.is_some() { Found::Undecided } else { Found::Gone };
    }
    if !exists(&parts, guard) {
        return Found::Gone;
    }
    let (context, entries, cache) = (&tenant.context, tenant.policies.entries(), lock(&tenant.cache));
    let listed = guard.map_or(&[][..], |guard| &guard.ledger.policies);
    if entries.are_unsettled(listed) {
        return Found::Undecided;
    }
    if let Some((set, watched)) = parts.kind.set_mut().zip(cache.sets.get(&parts.owner.name)) {
        // Only the watch can show that the changes in between were no gap.
        if set.deletes_claims && set.uid == watched.uid && !(0..=1).contains(&(set.generation - watched.generation)) {
            return Found::Behind;
        }
        set.follow(watched);
    }
    let rules = entries.rules(&parts, listed, context.writer.paused);
    let mut view = cache.view(parts, rules);
    guard.iter().for_each(|guard| keep_shared_budgets(&mut view.rules, guard));
    view.eviction_lapse = context.eviction_lapse;
    // The platform team's own pause holds every pod.
    view.max_eviction_hold = context.max_eviction_hold.filter(|_| !context.writer.paused);
    if let Some(guard) = guard.filter(|guard| !guard.ledger.requests.is_empty()) {
        add_neighbours(&mut view.neighbours, tenant, &cache, guard);
    }
    Found::Workload(Box::new(view))
}

/// A policy that will not load holds every pod, until an eviction is overdue. Its shared budget must still count then.
fn keep_shared_budgets(rules: &mut [Rule], guard: &Guard) {
    for rule in rules.iter_mut().filter(|rule| rule.digest.is_empty()) {
        let stored = guard.ledger.shared.iter().find(|budget| budget.policy == rule.name);
        rule.sharing = stored.map(|budget| Sharing { by_label: budget.by_label.clone() });
    }
}

/// Whether the Guard of a ReplicaSet is yet to be merged into its Deployment's.
fn awaits_handover(tenant: &TenantState, parts: &Parts) -> bool {
    if parts.owner.is_replica_set() {
        return lock(&tenant.cache).workload_of(&parts.owner).is_deployment();
    }
    let mut sets = parts.kind.deployment().into_iter().flat_map(|deployment| &deployment.replica_sets);
    sets.any(|set| tenant.context.guards.get(&tenant.namespace, &guard_name(&set.owner)).is_some())
}

/// They bear only on requests to evict or delete a pod.
fn add_neighbours(neighbours: &mut Neighbours, tenant: &TenantState, cache: &Cache, own: &Guard) {
    neighbours.cordoned = tenant.context.neighbours.cordoned();
    neighbours.pdbs = tenant.context.neighbours.pdbs(&tenant.namespace);
    if neighbours.pdbs.is_empty() {
        return;
    }
    for other in tenant.context.guards.of(&tenant.namespace).iter().filter(|other| other.name != own.name) {
        for procedure in other.ledger.at_work() {
            let pod = cache.pods.get(&procedure.pod).filter(|pod| pod.uid == procedure.uid);
            neighbours.departures.extend(pod.map(|pod| (procedure.clone(), pod.clone())));
        }
    }
}

/// An owner that the host cannot read has gone once it has no pods and nothing is left to finish.
fn exists(parts: &Parts, guard: Option<&Guard>) -> bool {
    let has_pods = parts.pods.iter().any(|pod| pod.is_staying());
    if parts.is_orphaned() {
        return has_pods && guard.is_some();
    }
    let has_work = |guard: &Guard| !guard.ledger.procedures.is_empty() || !guard.ledger.expected.is_empty();
    !parts.kind.is_other() || has_pods || guard.is_some_and(has_work)
}
