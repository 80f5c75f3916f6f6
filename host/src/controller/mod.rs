//! The leader's work: it follows the policies, and runs a [`tenant::Tenant`] for each namespace that needs one.

mod cleaner;
mod copies;
mod entry;
mod loader;
mod observer;
mod reporter;
mod state;
mod tenant;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::Config;
use tokio::sync::{broadcast, mpsc};

use crate::config::policy::Source;
use crate::domain::model::{Answer, Millis, Question};
use crate::k8s::Installed;
use crate::k8s::{self, Change, Guards, WatchHealth, Writer};
use crate::plugin::fetch::Modules;
use crate::plugin::io::{CallIo, ClusterIo, Reads};
use crate::plugin::record::Recorder;
use crate::plugin::sandbox::{Call, Policy, Sandbox};
use crate::server::metrics::Metrics;
use crate::support::sync::{Task, spawn};
use tenant::Tenant;

/// What the whole controller shares, for one term as leader.
pub struct Context {
    pub writer: Arc<Writer>,
    pub guards: Arc<Guards>,
    pub sandbox: Arc<Sandbox>,
    pub modules: Arc<Modules>,
    pub reach: Arc<ClusterIo>,
    pub metrics: Arc<Metrics>,
    pub installed: Arc<Installed>,
    pub recorder: Option<Arc<Recorder>>,
    /// Of the watch on policies.
    pub health: WatchHealth,
    /// Of the watches in all namespaces, for reporting only.
    pub tenant_watches: Arc<crate::k8s::WatchHealthSet>,
    pub eviction_lapse: Millis,
    /// The platform's ceiling on cleanup.
    pub ceiling: crate::k8s::Throttle,
    pub max_policies: usize,
}

impl Context {
    async fn ask(&self, policy: &Arc<Policy>, question: &Question, read_only: bool) -> (Answer, Reads) {
        let io = CallIo::new(self.reach.clone(), &policy.namespace, question.pods());
        let (call, reads, began) = (Call { policy, question, read_only }, io.reads.clone(), Instant::now());
        let answer = match &self.recorder {
            _ if !self.writer.leadership.holds() => Answer::failed("this replica no longer leads"),
            Some(recorder) => recorder.ask(&self.sandbox, call, Box::new(io)).await,
            None => self.sandbox.ask(call, Box::new(io)).await,
        };
        self.metrics.called(question.name(), answer.verdict, began.elapsed());
        let pod = question.subject().map(|pod| pod.name.as_str());
        tracing::debug!(namespace = policy.namespace, policy = policy.name, pod, "{}: {answer}", question.name());
        (answer, reads)
    }
}

/// Runs until it is dropped, which ends every task that it started.
pub async fn run(context: Context) {
    let context = Arc::new(context);
    context.metrics.forget_policies();
    let mut guard_changes = context.guards.changes();
    let (sender, mut policy_changes) = mpsc::unbounded_channel();
    let watch_scope = |scope: Option<String>| {
        let api = k8s::scoped::<ConfigMap>(&context.writer.client, scope.as_deref());
        // A ConfigMap may hold a mebibyte, so pages are short.
        let config = Config::default().labels(&format!("{}=true", crate::config::policy::LABEL)).page_size(20);
        let sender = sender.clone();
        let forward = move |change| drop(sender.send((scope.clone(), change)));
        spawn(k8s::watch(api, config, "policies", &context.health, |map| Some(Source::of(map)), forward))
    };
    let _watches: Vec<_> = context.writer.install.watched().into_iter().map(watch_scope).collect();
    let copies = copies::list(&context.writer).await;
    context.guards.health.wait_until_synced().await;
    context.health.wait_until_synced().await;

    // Nothing is planned until every policy is known, or one might go without its say.
    let mut tenants = Tenants { context: context.clone(), all: HashMap::new(), retired: mpsc::unbounded_channel() };
    let starting = context.health.mark_stale();
    for (namespace, name, digest) in copies {
        tenants.get(&namespace).remember_copy(&name, digest);
    }
    while let Ok((scope, change)) = policy_changes.try_recv() {
        tenants.apply(scope, change);
    }
    for guard in context.guards.all() {
        tenants.get(&guard.namespace).touch(&guard.target);
    }
    drop(starting);
    loop {
        tokio::select! {
            Some((scope, change)) = policy_changes.recv() => tenants.apply(scope, change),
            Some(namespace) = tenants.retired.1.recv() => tenants.drop_if_empty(&namespace),
            change = guard_changes.recv() => match change {
                Ok(guard) => tenants.get(&guard.namespace).guard_changed(&guard.target),
                Err(broadcast::error::RecvError::Lagged(_)) => tenants.all.values().for_each(|(tenant, _)| tenant.touch_all()),
                Err(broadcast::error::RecvError::Closed) => return,
            },
        }
    }
}

struct Tenants {
    context: Arc<Context>,
    all: HashMap<String, (Arc<Tenant>, Task<()>)>,
    /// Namespaces that may have nothing left in them.
    retired: (mpsc::UnboundedSender<String>, mpsc::UnboundedReceiver<String>),
}

impl Tenants {
    fn get(&mut self, namespace: &str) -> &Arc<Tenant> {
        let start = || {
            let tenant = Tenant::new(self.context.clone(), namespace);
            (tenant.clone(), spawn(tenant.run(self.retired.0.clone())))
        };
        &self.all.entry(namespace.into()).or_insert_with(start).0
    }

    fn drop_if_empty(&mut self, namespace: &str) {
        if self.all.get(namespace).is_some_and(|(tenant, _)| tenant.is_empty()) {
            tracing::debug!(namespace, "the namespace has no policies left");
            self.all.remove(namespace);
        }
    }

    fn apply(&mut self, scope: Option<String>, change: Change<Source>) {
        match change {
            Change::Put(source) => self.get(&source.namespace).put_policy(source),
            Change::Gone(source) => self.get(&source.namespace).retain_policies(|name| name != source.name),
            Change::All(sources) => {
                let within = |namespace: &&String| scope.as_ref().is_none_or(|scope| scope == *namespace);
                let listed: HashSet<(&str, &str)> = sources.iter().map(|it| (&*it.namespace, &*it.name)).collect();
                for (namespace, (tenant, _)) in self.all.iter().filter(|(namespace, _)| within(namespace)) {
                    tenant.retain_policies(|name| listed.contains(&(namespace, name)));
                }
                sources.into_iter().for_each(|source| self.get(&source.namespace).put_policy(source));
            }
        }
    }
}
