//! Starts the tasks of one namespace, and starts again any that panics or ends too soon. All of them end with it.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::cleaner::{self, Cleaner};
use super::policy::shelf::{Reach, Shelf};
use super::policy::{loader, reporter};
use super::tenant::{Job, TenantState};
use super::{Context, labeller, watches, worker};
use crate::config::policy::Mode;
use crate::support::supervise::{for_ever, until_done};
use crate::support::sync::{Task, lock, sleep_until, spawn};

pub struct Supervisor {
    pub tenant: Arc<TenantState>,
    _task: Task<()>,
}

impl Supervisor {
    /// `cluster` has the cluster policies, and is None for the tenant that loads them. The namespace's name is sent to
    /// `retired` whenever it may have nothing left in it.
    pub fn start(
        context: Arc<Context>,
        namespace: &str,
        cluster: Option<Arc<Shelf>>,
        reach: Reach,
        retired: mpsc::UnboundedSender<String>,
    ) -> Self {
        let (sender, jobs) = mpsc::unbounded_channel();
        let tenant = Arc::new(TenantState::new(context, namespace, cluster, sender));
        tenant.policies.set_reach(reach);
        Self { _task: spawn(supervise(tenant.clone(), jobs, retired)), tenant }
    }
}

async fn supervise(
    tenant: Arc<TenantState>,
    mut jobs: mpsc::UnboundedReceiver<Job>,
    retired: mpsc::UnboundedSender<String>,
) {
    let _reported = tenant.context.tenant_watches.add(tenant.health.clone());
    let mut tasks = JoinSet::new();
    let [events, histories, reports, policies, labels] = [(); 5].map(|()| tenant.clone());
    tasks.spawn(for_ever("events", move || deliver_events(events.clone())));
    tasks.spawn(for_ever("archivist", move || deliver_histories(histories.clone())));
    tasks.spawn(for_ever("reporter", move || reporter::run(reports.clone(), retired.clone())));
    tasks.spawn(for_ever("labeller", move || labeller::run(labels.clone())));
    if !tenant.is_home {
        tasks.spawn(for_ever("tenant", move || follow_policies(policies.clone())));
    }
    loop {
        tokio::select! {
            Some(job) = jobs.recv() => drop(tasks.spawn(run_job(tenant.clone(), job))),
            Some(_) = tasks.join_next() => {}
        }
    }
}

async fn run_job(tenant: Arc<TenantState>, job: Job) {
    match job {
        Job::Work { name, owner, wake } => until_done("worker", || worker::run(&tenant, &name, &owner, &wake)).await,
        // Boxed, so that a worker's task is not as large as a loader's.
        Job::Load(channels) => Box::pin(until_done("loader", || loader::run(&tenant, &channels))).await,
    }
}

async fn deliver_events(tenant: Arc<TenantState>) {
    tenant.events.deliver(tenant.context.writer.clone(), &tenant.namespace).await;
}

async fn deliver_histories(tenant: Arc<TenantState>) {
    tenant.archivist.deliver(&tenant.context.writer, &tenant.namespace).await;
}

/// Keeps the watches and the cleaners in step with the policies.
async fn follow_policies(tenant: Arc<TenantState>) {
    // Those of an earlier run have ended with it.
    *lock(&tenant.watched) = None;
    lock(&tenant.cleaners).clear();
    let (mut watching, mut cleaning) = (Vec::new(), HashMap::new());
    loop {
        tenant.context.health.wait_until_synced().await;
        let scope = tenant.scope();
        if lock(&tenant.watched).as_ref() != Some(&scope) {
            let _restarting = tenant.health.mark_stale();
            // One that was still running could put its older list over its successor's.
            watching.iter().for_each(Task::abort);
            join_all(watching).await;
            watching = watches::start(&tenant, &scope);
            *lock(&tenant.watched) = Some(scope);
        }
        settle_cleaners(&tenant, &mut cleaning);
        tenant.touch_all();
        tenant.report_due.notify_one();
        tenant.labels_due.notify_one();
        let lapses_at = tenant.policies.entries().iter().filter_map(|it| Some(it.state.earlier_selector()?.1)).min();
        tokio::select! {
            () = tenant.policies_changed.notified() => {}
            () = sleep_until(lapses_at) => {}
        }
    }
}

fn settle_cleaners(tenant: &Arc<TenantState>, tasks: &mut HashMap<String, Task<()>>) {
    let (entries, mut cleaners) = (tenant.policies.entries(), lock(&tenant.cleaners));
    let cleaning =
        entries.iter().filter(|it| it.applies && it.state.abilities.cleanup && !tenant.context.writer.paused);
    let wanted = cleaning.filter_map(|entry| entry.policy_in(&tenant.namespace));
    let wanted: Vec<_> = wanted.filter(|policy| policy.spec.mode != Mode::Paused).collect();
    cleaners.retain(|name, cleaner| wanted.iter().any(|it| it.name == *name && it.digest == cleaner.policy.digest));
    tasks.retain(|name, _| cleaners.contains_key(name));
    for policy in wanted {
        cleaners.entry(policy.name.clone()).or_insert_with_key(|name| {
            let cleaner = Arc::new(Cleaner::new(policy));
            let (tenant, running) = (tenant.clone(), cleaner.clone());
            let task = for_ever("cleaner", move || cleaner::run(tenant.clone(), running.clone()));
            tasks.insert(name.clone(), spawn(task));
            cleaner
        });
    }
}
