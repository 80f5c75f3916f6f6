//! What the tasks of one namespace share: its caches, its quotas, and the means to wake one another. It starts no task
//! itself, and asks the supervisor for any that is needed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, Semaphore, mpsc};

use super::Context;
use super::archivist::Archivist;
use super::cache::Cache;
use super::cleaner::Cleaner;
use super::policy::entry::Entry;
use super::policy::notes::{Notes, Unguarded};
use super::policy::pending::Pending;
use super::policy::shelf::{Channels, Shelf};
use crate::config::names::{cluster_policy_name, guard_name};
use crate::domain::model::{MAX_ARCHIVED, Owner, Selector};
use crate::domain::plan::Departed;
use crate::k8s::{Events, Guard, WatchHealth};
use crate::support::sync::lock;

const LOADS_AT_ONCE: usize = 2;
/// Each is a connection to the API server.
const WATCHED_KINDS: usize = 100;
/// Each live read in flight takes a connection, which then stays open for a while.
const READS_AT_ONCE: usize = 8;

pub struct TenantState {
    pub context: Arc<Context>,
    pub namespace: String,
    /// It is the host's own namespace, and only loads the cluster policies.
    pub is_home: bool,
    pub cache: Mutex<Cache>,
    pub policies: Arc<Shelf>,
    pub notes: Mutex<Notes>,
    pub events: Events,
    pub archivist: Archivist,
    pub health: WatchHealth,
    /// Something that a PolicyStatus shows may have changed.
    pub report_due: Notify,
    /// The same for a pod or a Guard, which change all the time, so that the status may lag.
    pub counts_changed: Notify,
    /// The latest of the workers' writes.
    pub written_guard: Mutex<Option<Arc<Guard>>>,
    pub policies_changed: Notify,
    /// The held list may be out of date, or a pod or a claim may need its labels.
    pub labels_due: Notify,
    /// Some ReplicaSet may be an Argo Rollout's.
    pub sees_argo: Notify,
    /// Bounds the namespace's share of the compiler.
    pub loads: Semaphore,
    /// Bounds its share of the threads that parse, without waiting for its compiles.
    pub outlines: Semaphore,
    /// Bounds the watches that its cleanup policies keep for `allow.reads`.
    pub kind_watches: Semaphore,
    pub live_reads: Semaphore,
    /// By policy name.
    pub cleaners: Mutex<HashMap<String, Arc<Cleaner>>>,
    /// What the watches keep. If a policy selects anything else, the cache cannot be trusted.
    pub watched: Mutex<Option<Scope>>,
    /// By Guard name.
    workers: Mutex<HashMap<String, WorkerSlot>>,
    jobs: mpsc::UnboundedSender<Job>,
}

/// A task that ends by itself once its work is done.
pub enum Job {
    /// For the workload whose Guard has this name.
    Work {
        name: String,
        owner: Owner,
        wake: Arc<Notify>,
    },
    Load(Channels),
}

struct WorkerSlot {
    wake: Arc<Notify>,
    owner: Owner,
    touched: bool,
    /// The pods that have gone since it last looked.
    departed: Vec<Departed>,
}

#[derive(Clone, PartialEq)]
pub struct Scope {
    pub selectors: Vec<Selector>,
    pub workloads: bool,
}

impl TenantState {
    pub fn new(
        context: Arc<Context>,
        namespace: &str,
        cluster: Option<Arc<Shelf>>,
        jobs: mpsc::UnboundedSender<Job>,
    ) -> Self {
        Self {
            context,
            namespace: namespace.into(),
            is_home: cluster.is_none(),
            policies: Arc::new(Shelf::beside(cluster)),
            notes: Mutex::default(),
            cache: Mutex::default(),
            events: Events::default(),
            archivist: Archivist::default(),
            health: WatchHealth::default(),
            report_due: Notify::new(),
            counts_changed: Notify::new(),
            written_guard: Mutex::default(),
            policies_changed: Notify::new(),
            labels_due: Notify::new(),
            sees_argo: Notify::new(),
            loads: Semaphore::new(LOADS_AT_ONCE),
            outlines: Semaphore::new(1),
            kind_watches: Semaphore::new(WATCHED_KINDS),
            live_reads: Semaphore::new(READS_AT_ONCE),
            cleaners: Mutex::default(),
            watched: Mutex::default(),
            workers: Mutex::default(),
            jobs,
        }
    }

    /// What the watches should keep.
    pub fn scope(&self) -> Scope {
        let (entries, mut selectors) = (self.policies.entries(), Vec::<Selector>::new());
        let bearing = entries.iter().filter(|it| it.applies || !it.is_of_cluster() || self.is_listed(&it.name));
        for selector in bearing.filter_map(|entry| entry.state.selector()) {
            if !selectors.contains(selector) {
                selectors.push(selector.clone());
            }
        }
        let guarded = !self.context.guards.of(&self.namespace).is_empty();
        Scope { selectors, workloads: guarded || entries.iter().any(Entry::concerns_workloads) }
    }

    /// Whether the caches hold all that a workload's view needs.
    pub fn sees_workloads(&self) -> bool {
        let watching = lock(&self.watched).as_ref().map(|scope| scope.workloads);
        if watching == Some(false) && self.scope().workloads {
            self.note_policy_change();
        }
        watching == Some(true)
            && self.health.is_synced()
            && self.context.writer.watches.iter().all(WatchHealth::is_synced)
    }

    /// Whether the caches hold every pod and template that the selector matches.
    pub fn sees_all_of(&self, selector: &Selector) -> bool {
        let keeps = |scope: &Scope| scope.workloads && scope.selectors.contains(selector);
        lock(&self.watched).as_ref().is_some_and(keeps) && self.health.is_synced()
    }

    /// Has a workload planned again, and each that may be waiting for it to leave a shared budget free.
    pub fn touch(&self, owner: &Owner) {
        self.touch_alone(owner);
        if !self.policies.entries().iter().any(Entry::may_share) {
            return;
        }
        let guards = self.context.guards.of(&self.namespace);
        let waiting = guards.iter().filter(|guard| !guard.ledger.shared.is_empty() && !guard.ledger.is_idle());
        waiting.for_each(|guard| self.touch_alone(&guard.target));
    }

    fn touch_alone(&self, owner: &Owner) {
        let name = guard_name(owner);
        let mut workers = lock(&self.workers);
        if let Some(worker) = workers.get_mut(&name) {
            worker.touched = true;
            return worker.wake.notify_one();
        }
        if self.context.guards.get(&self.namespace, &name).is_some() || self.is_of_interest(owner) {
            let wake = Arc::new(Notify::new());
            let slot = WorkerSlot { wake: wake.clone(), owner: owner.clone(), touched: true, departed: Vec::new() };
            workers.insert(name.clone(), slot);
            self.jobs.send(Job::Work { name, owner: owner.clone(), wake }).ok();
        }
        self.counts_changed.notify_one();
    }

    /// Pods can go faster than a worker looks. Those of a workload that has no worker are of no interest.
    pub fn note_departure(&self, workload: &Owner, departed: Departed) {
        if let Some(worker) = lock(&self.workers).get_mut(&guard_name(workload)) {
            worker.departed.drain(..worker.departed.len().saturating_sub(MAX_ARCHIVED));
            worker.departed.push(departed);
        }
    }

    pub fn take_departures(&self, guard: &str) -> Vec<Departed> {
        lock(&self.workers).get_mut(guard).map(|worker| std::mem::take(&mut worker.departed)).unwrap_or_default()
    }

    /// Whether all its events and histories have been written.
    pub fn has_told_all(&self) -> bool {
        self.events.is_idle() && self.archivist.is_idle()
    }

    pub fn note_write(&self, guard: &Arc<Guard>) {
        let mut latest = lock(&self.written_guard);
        *latest = latest.take().filter(|latest| latest.is_later_than(guard)).or(Some(guard.clone()));
    }

    pub fn relabel_all(&self) {
        lock(&self.cache).changed = None;
        self.labels_due.notify_one();
    }

    pub fn is_of_interest(&self, owner: &Owner) -> bool {
        lock(&self.cache).is_of_interest(owner, &self.policies.entries())
    }

    /// A deleted policy is forgotten once no Guard lists it.
    pub fn guard_changed(&self, owner: &Owner) {
        self.touch(owner);
        self.touch_deployment_of(owner);
        self.counts_changed.notify_one();
        self.labels_due.notify_one();
        // One PodDisruptionBudget may cover several workloads.
        if !self.context.neighbours.pdbs(&self.namespace).is_empty() {
            self.touch_requested();
        }
    }

    /// A Deployment waits while a Guard of one of its ReplicaSets has work to hand over.
    fn touch_deployment_of(&self, owner: &Owner) {
        let workload = lock(&self.cache).workload_of(owner).clone();
        if workload != *owner {
            self.touch(&workload);
        }
    }

    /// Has each workload planned again that someone wants a pod of.
    pub fn touch_requested(&self) {
        let guards = self.context.guards.of(&self.namespace);
        guards
            .iter()
            .filter(|guard| !guard.ledger.requests.is_empty())
            .for_each(|guard| self.touch_alone(&guard.target));
    }

    pub fn network_changed(&self) {
        self.counts_changed.notify_one();
        if self.policies.entries().iter().any(Entry::takes_out_of_service) {
            let guards = self.context.guards.of(&self.namespace);
            guards.iter().filter(|guard| !guard.ledger.is_idle()).for_each(|guard| self.touch_alone(&guard.target));
        }
    }

    pub fn set_found(&self, found: HashMap<String, usize>) {
        lock(&self.notes).found = found;
        self.report_due.notify_one();
    }

    pub fn touch_all(&self) {
        let mut owners = lock(&self.cache).owners();
        owners.extend(self.context.guards.of(&self.namespace).iter().map(|guard| guard.target.clone()));
        owners.extend(lock(&self.workers).values().map(|worker| worker.owner.clone()));
        owners.iter().for_each(|owner| self.touch_alone(owner));
    }

    /// Notes why a workload has no working Guard, or that it has one.
    pub fn set_unguarded(&self, name: &str, failure: Option<Unguarded>) {
        let unguarded = &mut lock(&self.notes).unguarded;
        if unguarded.get(name) != failure.as_ref() {
            unguarded.remove(name);
            unguarded.extend(failure.map(|failure| (name.into(), failure)));
            self.report_due.notify_one();
        }
    }

    /// Lets a worker end, unless it has been touched since it last asked.
    pub fn dismiss(&self, name: &str) -> bool {
        let mut workers = lock(&self.workers);
        let idle = workers.get_mut(name).is_none_or(|worker| !std::mem::take(&mut worker.touched));
        if idle {
            workers.remove(name);
            self.report_due.notify_one();
        }
        idle
    }

    pub fn put_policy(&self, source: Pending) {
        self.policies.put(source).and_then(|channels| self.jobs.send(Job::Load(channels)).ok());
    }

    pub fn remember_copy(&self, name: &str, digest: String) {
        self.policies.put_copy(name, digest).and_then(|channels| self.jobs.send(Job::Load(channels)).ok());
    }

    pub fn note_policy_change(&self) {
        self.policies_changed.notify_one();
    }

    /// Whether some Guard still answers to the policy.
    pub fn is_listed(&self, policy: &str) -> bool {
        let (guards, name) = match self.is_home {
            true => (self.context.guards.all(), cluster_policy_name(policy)),
            false => (self.context.guards.of(&self.namespace), policy.into()),
        };
        guards.iter().any(|guard| guard.ledger.policies.contains(&name))
    }

    /// Whether it has no policy, but for cluster policies that find nothing in it.
    pub fn has_no_policies(&self) -> bool {
        self.policies.is_empty() && lock(&self.notes).found.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.has_no_policies()
            && lock(&self.workers).is_empty()
            && self.has_told_all()
            && self.context.guards.of(&self.namespace).is_empty()
            && self.context.guards.held_list(&self.namespace).is_none()
    }
}
