//! Tells the gates what to hold, through the held list and through labels. A label stays with a pod that loses its owner
//! or its policy's selector, and is all that an API server can go by until it has read the list.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::cache::Cache;
use super::held_list::{self, Settled};
use super::tenant::TenantState;
use crate::config::names::{GUARDED, NEEDS_HOST};
use crate::domain::model::{Labels, Ledger, Millis, SECOND, Time, WATCH_CHECK, digest};
use crate::domain::text;
use crate::k8s::{explain, gone, is_stale, timed};
use crate::support::sync::{lock, now, sleep_until};

const WRITES_AT_ONCE: usize = 8;
/// A busy namespace is looked through no more often than this.
const PAUSE: Duration = Duration::from_millis(200);
const GATE_LAGS: Duration = Duration::from_secs(1);
/// A write may fail, or be undone by a webhook, and is then not repeated for this long.
const RETRY: Millis = 5 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Pod,
    Claim,
}

/// The labels to set on one object, and those to remove.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Change {
    kind: Kind,
    name: String,
    /// Tells it from a namesake.
    identity: String,
    labels: BTreeMap<&'static str, Option<String>>,
}

/// By kind and name, the labels that each object is to have.
type Wanted = HashMap<(Kind, String), BTreeMap<&'static str, String>>;

#[derive(Default)]
struct Labeller {
    /// When each change that has yet to show may be made again.
    tried: HashMap<Change, Time>,
    /// Objects that have left the caches may still have labels.
    must_sweep: bool,
    /// A digest of what was held at the last pass. While that stays the same, only what has changed is looked at.
    held: u64,
}

pub async fn run(tenant: Arc<TenantState>) {
    let (mut labeller, mut again_at) = (Labeller::default(), None);
    // No policy but a cluster policy acts in the host's own namespace.
    let is_served = tenant.is_home || tenant.namespace != tenant.context.writer.install.namespace;
    loop {
        tokio::select! {
            () = tenant.labels_due.notified(), if is_served => {}
            () = sleep_until(again_at) => {}
        }
        tenant.context.guards.health.wait_until_synced().await;
        tenant.context.health.wait_until_synced().await;
        again_at = match labeller.pass(&tenant).await {
            Ok(again_at) => again_at,
            Err(error) if is_stale(&error) => Some(now()),
            Err(error) => {
                let why = text::reason(explain(&error));
                tracing::warn!(namespace = tenant.namespace, "cannot tell the gates what to hold: {why}");
                Some(now() + RETRY)
            }
        };
        tokio::time::sleep(PAUSE).await;
    }
}

impl Labeller {
    /// Returns when to look again if nothing changes.
    async fn pass(&mut self, tenant: &TenantState) -> Result<Option<Time>> {
        let settled = held_list::settle(tenant).await?;
        self.must_sweep |= settled.leaves_labels();
        let labelled = if tenant.is_home { Ok(()) } else { self.relabel(tenant, &settled).await };
        // A pod that cannot be labelled must not keep the gates slow, but an empty list is the reminder to sweep.
        if labelled.is_ok() || !settled.list.is_empty() {
            settled.tidy(tenant).await?;
        }
        labelled?;
        let lapses = settled.list.policies.iter().filter_map(|policy| policy.until);
        Ok(self.tried.values().copied().chain(lapses).min())
    }

    async fn relabel(&mut self, tenant: &TenantState, settled: &Settled) -> Result<()> {
        if settled.has_opened {
            // Losing its label makes a pod's controller try again, which should find the gate open.
            tokio::time::sleep(GATE_LAGS).await;
        }
        tenant.health.wait_until_synced().await;
        let (wanted, mut due) = {
            let mut cache = lock(&tenant.cache);
            let is_same = std::mem::replace(&mut self.held, digest_of(settled)) == self.held && !self.must_sweep;
            let mut names = cache.changed.replace(HashSet::new()).filter(|_| is_same);
            names.iter_mut().for_each(|names| names.extend(self.tried.keys().map(|change| change.name.clone())));
            let among = Among(names);
            let wanted = wanted(&cache, settled, &among);
            let due = changes_in(&cache, &wanted, &among);
            (wanted, due)
        };
        let earlier = std::mem::take(&mut self.tried);
        due.retain(|change| {
            let again_at = earlier.get(change).copied().filter(|again_at| now() < *again_at);
            self.tried.insert(change.clone(), again_at.unwrap_or(now() + RETRY));
            again_at.is_none()
        });
        let changed = apply(tenant, &due).await;
        if self.must_sweep && (settled.list.is_empty() || tenant.sees_workloads()) {
            apply(tenant, &leftovers(tenant, &wanted).await?).await?;
            self.must_sweep = false;
        }
        changed
    }
}

fn digest_of(Settled { list, guards, .. }: &Settled) -> u64 {
    let held = guards.iter().map(|guard| {
        let Ledger { gates, holds_deployment, selectors, procedures, .. } = &guard.ledger;
        let leaving = Vec::from_iter(procedures.iter().filter(|_| !selectors.is_empty()).map(|it| &it.uid));
        (&guard.target, gates.holds, gates.holds_evictions, holds_deployment, selectors, leaving)
    });
    let listed = list.policies.iter().map(|policy| (&policy.selector, policy.needs_host));
    digest((Vec::from_iter(held), Vec::from_iter(listed)))
}

/// The names of the objects to look at, or None for all.
struct Among(Option<HashSet<String>>);

impl Among {
    fn pick<T>(&self, all: impl Iterator<Item = T>, get: impl Fn(&str) -> Option<T>) -> Vec<T> {
        self.0.as_ref().map_or_else(|| all.collect(), |names| names.iter().filter_map(|name| get(name)).collect())
    }
}

fn wanted(cache: &Cache, Settled { list, guards, .. }: &Settled, among: &Among) -> Wanted {
    let mut wanted = Wanted::new();
    let mut want = |kind, name: &str, key, value: &str| {
        wanted.entry((kind, name.into())).or_default().insert(key, value.into());
    };
    for guard in guards.iter().filter(|guard| guard.ledger.gates.holds) {
        let (owner, ledger, parts) = (&guard.target, &guard.ledger, cache.parts(&guard.target));
        // A Deployment's name may be too long for a label.
        let value = if owner.is_stateful_set() { &owner.name } else { &owner.uid };
        for pod in among.pick(parts.pods.iter(), |name| parts.pods.get(name)) {
            if owner.is_stateful_set() || ledger.holds_deployment {
                want(Kind::Pod, &pod.name, GUARDED, value);
            }
            if ledger.gates.holds_evictions && ledger.guards(pod) && pod.controller().is_some() {
                want(Kind::Pod, &pod.name, NEEDS_HOST, "true");
            }
        }
        let claims = parts.kind.set().map(|set| cache.claims_of(set)).unwrap_or_default();
        for claim in among.pick(claims.iter(), |name| claims.get(name)) {
            want(Kind::Claim, &claim.name, GUARDED, value);
        }
    }
    // The gate refuses these pods' deletes until they have the label, with or without a Guard.
    let pods = among.pick(cache.pods.values(), |name| cache.pods.get(name));
    for pod in pods.into_iter().filter(|pod| pod.controller().is_some_and(|owner| owner.kind != "Node")) {
        if list.policies.iter().any(|policy| policy.needs_host && policy.selects(&pod.labels)) {
            want(Kind::Pod, &pod.name, NEEDS_HOST, "true");
        }
    }
    wanted
}

fn change(wanted: &Wanted, kind: Kind, name: &str, identity: &str, has: impl Fn(&str) -> bool) -> Option<Change> {
    let own = wanted.get(&(kind, name.into()));
    let values = [GUARDED, NEEDS_HOST].map(|key| (key, own.and_then(|labels| labels.get(key)).cloned()));
    let labels: BTreeMap<_, _> = values.into_iter().filter(|(key, value)| has(key) != value.is_some()).collect();
    (!labels.is_empty()).then(|| Change { kind, name: name.into(), identity: identity.into(), labels })
}

fn changes_in(cache: &Cache, wanted: &Wanted, among: &Among) -> Vec<Change> {
    let pods = among.pick(cache.pods.values(), |name| cache.pods.get(name)).into_iter().filter(|pod| pod.is_staying());
    let of_pods = pods.filter_map(|pod| change(wanted, Kind::Pod, &pod.name, &pod.uid, has_key(&pod.labels)));
    let claims = among.pick(cache.claims.iter(), |name| cache.claims.get(name)).into_iter();
    let of_claims = claims.filter(|it| !it.terminating && !cache.claimants(&it.name).is_empty()).filter_map(|claim| {
        change(wanted, Kind::Claim, &claim.name, &claim.created_at.to_string(), |key| {
            key == GUARDED && claim.is_labelled
        })
    });
    of_pods.chain(of_claims).collect()
}

fn has_key(labels: &Labels) -> impl Fn(&str) -> bool {
    |key| labels.contains_key(key)
}

/// By now the watches may have stopped, so this asks the API server.
async fn leftovers(tenant: &TenantState, wanted: &Wanted) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    let only_needs_host = format!("{NEEDS_HOST},!{GUARDED}");
    for (kind, labels) in [(Kind::Pod, GUARDED), (Kind::Pod, &only_needs_host), (Kind::Claim, GUARDED)] {
        let listed = timed(api(tenant, kind).list_metadata(&ListParams::default().labels(labels))).await?;
        let staying = listed.iter().filter(|object| object.metadata.deletion_timestamp.is_none());
        changes.extend(staying.filter_map(|it| change(wanted, kind, &it.name_any(), "", has_key(it.labels()))));
    }
    Ok(changes)
}

/// One that fails does not keep the others from their labels.
async fn apply(tenant: &TenantState, changes: &[Change]) -> Result<()> {
    // Each write is made only when its turn comes, since each takes kilobytes while it waits.
    let writes = (0..changes.len()).map(|index| write(tenant, &changes[index]));
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

async fn write(tenant: &TenantState, Change { kind, name, labels, .. }: &Change) -> Result<()> {
    let _turn = tenant.context.label_writes.acquire().await;
    let metadata = json!({"labels": labels, "annotations": {WATCH_CHECK: null}});
    let (api, patch) = (api(tenant, *kind), Patch::Merge(json!({"metadata": metadata})));
    gone(tenant.context.writer.write(api.patch_metadata(name, &PatchParams::default(), &patch)).await)
}

fn api(tenant: &TenantState, kind: Kind) -> Api<DynamicObject> {
    let resource = match kind {
        Kind::Pod => ApiResource::erase::<Pod>(&()),
        Kind::Claim => ApiResource::erase::<PersistentVolumeClaim>(&()),
    };
    Api::namespaced_with(tenant.context.writer.client.clone(), &tenant.namespace, &resource)
}
