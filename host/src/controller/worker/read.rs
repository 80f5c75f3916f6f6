//! Reads one workload, from the caches or from the API server. Its policies and claims always come from the caches.

use std::sync::Arc;

use anyhow::Result;
use tokio::time::Instant;

use crate::config::names::{GUARDED, NEEDS_HOST, guard_name};
use crate::controller::cache::Cache;
use crate::controller::policy::entry::Entry;
use crate::controller::sharing;
use crate::controller::tenant::TenantState;
use crate::domain::model::{Neighbours, Owner, PREPARED, Pod, Pods, Rule, RuleState, Sharing, View};
use crate::domain::worker::{Found, Source};
use crate::k8s::workload::{self, Lookup, Parts};
use crate::k8s::{Guard, live};
use crate::support::sync::lock;

/// A large workload is not searched through for the best pod to check the watch with.
const PODS_CONSIDERED: usize = 20;

/// What one worker has read and written, by which it knows how fresh the caches are.
#[derive(Default)]
pub struct Reader {
    /// As last read or stored, which the watch may not have brought yet.
    pub guard: Option<Arc<Guard>>,
    /// The version that its last change gave a pod, until the watch is known to have brought it.
    pub changed_pod: Option<String>,
    /// The cache's pods are no older than any that it has read or changed.
    cache_follows_on: bool,
    /// The pods of the last read were as they were at this time or later.
    pub fresh_at: Option<Instant>,
}

impl Reader {
    /// Returns the workload, and whether the cache's pods follow on from those of all reads and writes so far.
    pub async fn read(
        &mut self,
        tenant: &TenantState,
        name: &str,
        owner: &Owner,
        source: Source,
    ) -> Result<(Found, bool)> {
        let (context, namespace) = (&tenant.context, tenant.namespace.as_str());
        if let Some(version) = self.changed_pod.take() {
            self.cache_follows_on &= context.feeds.pods_check.has_seen(namespace, &version).await;
        }
        let _turn = if source == Source::Cache { None } else { Some(tenant.live_reads.acquire().await?) };
        let guard = match source {
            Source::Live => live::guard(&context.writer.client, namespace, name).await?.map(Arc::new),
            _ => context.guards.get(namespace, name).map(|cached| self.or_newer(cached)),
        };
        let (parts, has_cached_peers) = match source {
            Source::Cache => (lock(&tenant.cache).parts(owner), true),
            _ => self.fresh_parts(tenant, owner, guard.as_deref(), source).await?,
        };
        let mut found = judge(tenant, guard.as_deref(), parts);
        if let Found::Workload(view) = &mut found {
            sharing::add_peers(tenant, view, has_cached_peers).await?;
            add_network(tenant, view).await;
        }
        self.guard = guard;
        self.fresh_at.take_if(|_| source == Source::Cache && !self.cache_follows_on);
        Ok((found, self.cache_follows_on))
    }

    fn or_newer(&self, cached: Arc<Guard>) -> Arc<Guard> {
        self.guard.clone().filter(|seen| seen.is_newer_than(&cached)).unwrap_or(cached)
    }

    /// Also returns whether the caches are fresh enough for the workloads with which it shares a budget.
    async fn fresh_parts(
        &mut self,
        tenant: &TenantState,
        owner: &Owner,
        guard: Option<&Guard>,
        source: Source,
    ) -> Result<(Parts, bool)> {
        let (context, namespace, began) = (&tenant.context, tenant.namespace.as_str(), Instant::now());
        // The Guards come first, so that no pod is older than its ledger.
        let shares = guard.is_some_and(|guard| !guard.ledger.shared.is_empty());
        let sees_guards = shares && sharing::sees_all_guards(tenant).await;
        let stand_in = || pod_to_check_with(&lock(&tenant.cache).parts(owner).pods, guard);
        let is_checked = (owner.is_stateful_set() || owner.is_deployment() || owner.is_unreplaced() || sees_guards)
            && tenant.sees_workloads()
            && context.feeds.pods_check.passes(&context.writer, namespace, stand_in).await;
        let cached = lock(&tenant.cache).parts(owner);
        let kind = match source {
            _ if !is_checked => None,
            Source::Pods => Some(cached.kind.clone()),
            _ => workload::read_owner(&context.writer.client, namespace, &cached).await?,
        };
        (self.cache_follows_on, self.fresh_at) = (kind.is_some(), None);
        let parts = match kind {
            Some(kind) => Parts { kind, ..cached },
            None => workload::read(&context.writer.client, namespace, owner, &lookup(tenant, owner, guard)).await?,
        };
        self.fresh_at = Some(began);
        Ok((parts, is_checked && sees_guards))
    }
}

/// One that the host has labelled, and if possible one that is not about to leave, since a change would slow its kubelet.
/// A delete that someone has asked for may name the pod's version, so such a pod is never changed.
fn pod_to_check_with(pods: &Pods, guard: Option<&Guard>) -> Option<String> {
    let is_labelled = |pod: &Pod| [GUARDED, NEEDS_HOST].iter().any(|key| pod.labels.contains_key(*key));
    let may_change = |pod: &Pod| pod.is_staying() && guard.is_none_or(|it| !it.ledger.is_requested(&pod.uid));
    let labelled = || pods.alike_to(None, is_labelled).filter(|pod| may_change(pod));
    let is_idle =
        |pod: &&Arc<Pod>| is_labelled(pod) && pod.ready && may_change(pod) && !pod.annotations.contains_key(PREPARED);
    pods.iter().take(PODS_CONSIDERED).find(is_idle).or_else(|| labelled().next()).map(|pod| pod.name.clone())
}

fn lookup(tenant: &TenantState, owner: &Owner, guard: Option<&Guard>) -> Lookup {
    let listed = guard.map_or(&[][..], |guard| &guard.ledger.policies);
    // A pod that has stopped matching is still there, and is owed its undo.
    let procedures = guard.iter().flat_map(|guard| &guard.ledger.procedures);
    let (entries, cache) = (tenant.policies.entries(), lock(&tenant.cache));
    let pods = cache.pods_of(owner);
    let selects = |entry: &Entry| entry.applies && entry.state.selector().is_some_and(|it| pods.any_matches(it));
    let bears = |entry: &&Entry| listed.contains(&entry.name) || selects(entry);
    Lookup {
        set_selector: match owner.is_deployment() {
            true => cache.deployments.get(&owner.key()).map(|deployment| deployment.selector.clone()),
            false => cache.sets.get(&owner.name).map(|set| set.selector.clone()),
        },
        selectors: entries.iter().filter(bears).filter_map(|entry| entry.state.selector().cloned()).collect(),
        names: procedures.map(|procedure| procedure.pod.clone()).collect(),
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
    view.neighbours.dying = context.neighbours.nodes.dying();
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

/// Without it no pod could be taken out of its Services, and a policy would take it to be out all the same.
async fn add_network(tenant: &TenantState, view: &mut View) {
    const UNSEEN: &str = "the host cannot watch Services and NetworkPolicies yet; its log says why";
    let is_aborted = view.kind.deployment().and_then(|it| it.release.as_ref()).is_some_and(|it| it.aborted.is_some());
    if is_aborted || view.rules.iter().any(|rule| rule.out_of_service) {
        tenant.context.network.begin(true).await;
        view.neighbours.network = tenant.context.network.of(&tenant.namespace, true);
    }
    let blind = view.rules.iter_mut().filter(|rule| rule.out_of_service && view.neighbours.network.is_none());
    blind.filter(|rule| rule.state == RuleState::Active).for_each(|it| it.state = RuleState::Unusable(UNSEEN.into()));
}

/// They bear only on requests to evict or delete a pod.
fn add_neighbours(neighbours: &mut Neighbours, tenant: &TenantState, cache: &Cache, own: &Guard) {
    neighbours.cordoned = tenant.context.neighbours.nodes.cordoned();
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
