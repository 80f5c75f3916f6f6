//! One namespace: its policies, and the tasks that serve them. Nothing here waits on another namespace.

mod watches;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::cleaner::{self, Cleaner};
use super::state::State;
use super::{Context, loader, reporter, worker};
use crate::config::names::guard_name;
use crate::config::policy::{Mode, Source};
use crate::domain::model::{Owner, Selector};
use crate::k8s::{Events, WatchHealth};
use crate::support::sync::{Task, lock, spawn};

pub struct Tenant {
    pub context: Arc<Context>,
    pub namespace: String,
    pub state: Mutex<State>,
    pub events: Events,
    pub health: WatchHealth,
    /// Something that a PolicyStatus shows may have changed.
    pub report_due: Notify,
    /// Bounds the namespace's share of the compiler.
    pub loads: Semaphore,
    /// Bounds its workers' live reads. Each in flight takes a connection, which then stays open for a while.
    pub looks: Semaphore,
    policies_changed: Notify,
    /// By Guard name.
    workers: Mutex<HashMap<String, Worker>>,
    /// By policy name.
    cleaners: Mutex<HashMap<String, RunningCleaner>>,
    /// What the watch on pods keeps. If a policy selects anything else, the cache cannot be trusted.
    watched: Mutex<Option<Scope>>,
    ended: CancellationToken,
}

type RunningCleaner = (Arc<Cleaner>, Task<()>);

struct Worker {
    wake: Arc<Notify>,
    owner: Owner,
    touched: bool,
}

#[derive(Clone, PartialEq)]
struct Scope {
    selectors: Vec<Selector>,
    workloads: bool,
}

impl Tenant {
    pub fn new(context: Arc<Context>, namespace: &str) -> Arc<Self> {
        let (state, events, health, report_due, policies_changed, workers, cleaners, watched, ended) =
            Default::default();
        let (namespace, loads) = (namespace.into(), Semaphore::new(2));
        Arc::new(Self {
            context,
            namespace,
            state,
            events,
            health,
            report_due,
            loads,
            looks: Semaphore::new(8),
            policies_changed,
            workers,
            cleaners,
            watched,
            ended,
        })
    }

    /// Runs a task for no longer than the tenant.
    pub fn start(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(task));
    }

    pub async fn run(self: Arc<Self>, retired: mpsc::UnboundedSender<String>) {
        let _ends_tasks = self.ended.clone().drop_guard();
        let _reported = self.context.tenant_watches.add(self.health.clone());
        let tenant = self.clone();
        self.start(async move { tenant.events.deliver(tenant.context.writer.clone(), &tenant.namespace).await });
        self.start(reporter::run(self.clone(), retired));
        let mut watches = Vec::new();
        loop {
            self.context.health.wait_until_synced().await;
            let scope = self.scope();
            if lock(&self.watched).as_ref() != Some(&scope) {
                let _restarting = self.health.mark_stale();
                watches.clear();
                watches = self.watch(&scope);
                *lock(&self.watched) = Some(scope);
            }
            self.settle_cleaners();
            self.touch_all();
            self.report_due.notify_one();
            self.policies_changed.notified().await;
        }
    }

    fn scope(&self) -> Scope {
        let state = lock(&self.state);
        let mut selectors: Vec<Selector> = Vec::new();
        for selector in state.policies.values().filter_map(|entry| entry.selector()) {
            if !selectors.contains(selector) {
                selectors.push(selector.clone());
            }
        }
        let guarded = !self.context.guards.of(&self.namespace).is_empty();
        Scope { selectors, workloads: guarded || state.policies.values().any(|entry| entry.concerns_workloads()) }
    }

    /// Whether the caches hold all that a workload's view needs.
    pub fn sees_workloads(&self) -> bool {
        let watching = lock(&self.watched).as_ref().map(|scope| scope.workloads);
        if watching == Some(false) && self.scope().workloads {
            self.policies_changed.notify_one();
        }
        watching == Some(true)
            && self.health.is_synced()
            && self.context.writer.watches.iter().all(WatchHealth::is_synced)
    }

    /// Has a workload planned again.
    pub fn touch(self: &Arc<Self>, owner: &Owner) {
        let name = guard_name(owner);
        let mut workers = lock(&self.workers);
        if let Some(worker) = workers.get_mut(&name) {
            worker.touched = true;
            return worker.wake.notify_one();
        }
        if self.context.guards.get(&self.namespace, &name).is_some() || lock(&self.state).is_of_interest(owner) {
            let wake = Arc::new(Notify::new());
            workers.insert(name.clone(), Worker { wake: wake.clone(), owner: owner.clone(), touched: true });
            self.start(worker::run(self.clone(), name, owner.clone(), wake));
        }
        self.report_due.notify_one();
    }

    /// A deleted policy is forgotten once no Guard lists it.
    pub fn guard_changed(self: &Arc<Self>, owner: &Owner) {
        self.touch(owner);
        self.report_due.notify_one();
    }

    pub fn touch_all(self: &Arc<Self>) {
        let mut owners = lock(&self.state).owners();
        owners.extend(self.context.guards.of(&self.namespace).iter().map(|guard| guard.target.clone()));
        owners.extend(lock(&self.workers).values().map(|worker| worker.owner.clone()));
        owners.iter().for_each(|owner| self.touch(owner));
    }

    /// Ends a worker, unless it has been touched since it last asked.
    pub fn dismiss(&self, name: &str) -> bool {
        let mut workers = lock(&self.workers);
        let idle = workers.get_mut(name).is_none_or(|worker| !std::mem::take(&mut worker.touched));
        if idle {
            workers.remove(name);
            self.report_due.notify_one();
        }
        idle
    }

    fn settle_cleaners(self: &Arc<Self>) {
        let state = lock(&self.state);
        let live = state.policies.values().filter_map(|entry| entry.live().cloned());
        let wanted: Vec<_> = live
            .filter(|p| p.plugin.abilities.cleanup && p.spec.mode != Mode::Paused && !self.context.writer.paused)
            .collect();
        let pods: Vec<_> = state.pods.values().cloned().collect();
        drop(state);
        let mut cleaners = lock(&self.cleaners);
        cleaners.retain(|_, (cleaner, _)| wanted.iter().any(|policy| Arc::ptr_eq(policy, &cleaner.policy)));
        for policy in wanted {
            cleaners.entry(policy.name.clone()).or_insert_with(|| {
                let cleaner = Arc::new(Cleaner::new(policy));
                pods.iter().for_each(|pod| cleaner.pod_changed(pod));
                let task = self.ended.clone().run_until_cancelled_owned(cleaner::run(self.clone(), cleaner.clone()));
                (cleaner, spawn(async { task.await.unwrap_or_default() }))
            });
        }
    }

    pub fn put_policy(self: &Arc<Self>, source: Source) {
        let mut state = lock(&self.state);
        let entry = state.policies.entry(source.name.clone()).or_default();
        let identity = Some((source.uid.clone(), source.version.clone()));
        if entry.config_map != identity {
            let name = source.name.clone();
            (entry.config_map, entry.pending) = (identity, Some(source));
            if !std::mem::replace(&mut entry.loading, true) {
                self.start(loader::run(self.clone(), name));
            }
        }
    }

    /// Notes that the ConfigMap of every other policy has gone.
    pub fn retain_policies(&self, exists: impl Fn(&str) -> bool) {
        for (_, entry) in lock(&self.state).policies.iter_mut().filter(|(name, _)| !exists(name)) {
            (entry.config_map, entry.pending, entry.error) = (None, None, None);
        }
        self.note_policy_change();
    }

    pub fn remember_copy(self: &Arc<Self>, name: &str, digest: String) {
        let mut state = lock(&self.state);
        let entry = state.policies.entry(name.into()).or_default();
        (entry.copy, entry.loading) = (Some(digest), true);
        self.start(loader::run(self.clone(), name.into()));
    }

    pub fn note_policy_change(&self) {
        self.policies_changed.notify_one();
    }

    pub fn is_empty(&self) -> bool {
        let no_policies = lock(&self.state).policies.is_empty();
        no_policies
            && lock(&self.workers).is_empty()
            && self.events.is_idle()
            && self.context.guards.of(&self.namespace).is_empty()
    }
}
