//! Follows the policies, the namespaces and the Guards, and tells the tenants of each change.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, ResourceExt};
use tokio::sync::{broadcast, mpsc};

use super::Context;
use super::policy::cluster_policies::ClusterPolicies;
use super::policy::copies;
use super::policy::pending::{Allowance, Pending};
use super::tenants::Tenants;
use crate::config::policy::{CLUSTER_LABEL, LABEL, Source};
use crate::domain::model::Labels;
use crate::k8s::{self, Change, Guard, StaleToken};
use crate::support::sync::{Task, spawn};

/// A new cluster policy may find pods in every namespace at once.
const COUNTS_AT_ONCE: usize = 4096;

enum News {
    /// In one namespace, or in all.
    Policies(Option<String>, Change<Pending>),
    ClusterPolicies(Change<Pending>),
    Namespaces(Change<(String, Labels)>),
}

struct Leader {
    context: Arc<Context>,
    tenants: Tenants,
    news: mpsc::UnboundedSender<News>,
    namespace_watch: Option<Task<()>>,
    /// Planning waits until the tenants have heard that watch's first list.
    awaiting_namespaces: Option<StaleToken>,
}

/// Runs until it is dropped, which ends every task that it started.
pub async fn run(context: Context) {
    let context = Arc::new(context);
    context.metrics.forget_policies();
    let (mut guard_changes, mut neighbour_changes) = (context.guards.changes(), context.neighbours.changes());
    let mut network_changes = context.network.changes();
    let (sender, mut news) = mpsc::unbounded_channel();
    let _watches = watch_policies(&context, &sender);
    let copies = copies::list(&context.writer).await;
    context.guards.health.wait_until_synced().await;
    context.health.wait_until_synced().await;

    // Nothing is planned until every policy is known, or one might go without its say.
    let starting = context.health.mark_stale();
    let ((counted, mut counts), (retire, mut retired)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let mut leader = Leader {
        tenants: Tenants::new(context.clone(), ClusterPolicies::start(&context, counted), retire),
        context: context.clone(),
        news: sender,
        namespace_watch: None,
        awaiting_namespaces: None,
    };
    let home = leader.tenants.cluster.home.tenant.clone();
    for (namespace, name, digest) in copies {
        let tenant = if namespace == home.namespace { &home } else { leader.tenants.get(&namespace) };
        tenant.remember_copy(&name, digest);
    }
    while let Ok(news) = news.try_recv() {
        leader.hear(news);
    }
    for guard in context.guards.all() {
        leader.tenants.get(&guard.namespace).touch(&guard.target);
    }
    for namespace in context.guards.namespaces() {
        leader.list_changed(&namespace);
    }
    drop(starting);
    loop {
        let mut seen = Vec::new();
        tokio::select! {
            Some(news) = news.recv() => leader.hear(news),
            () = home.policies_changed.notified() => leader.tenants.cluster_policies_changed(),
            _ = counts.recv_many(&mut seen, COUNTS_AT_ONCE) => leader.tenants.counted(seen),
            Some(namespace) = retired.recv() => leader.tenants.drop_if_empty(&namespace),
            change = neighbour_changes.recv() => leader.tenants.neighbours_changed(change.ok()),
            namespace = network_changes.recv() => leader.tenants.network_changed(namespace.ok().flatten()),
            change = guard_changes.recv() => match change {
                Ok(guard) => leader.guard_changed(&guard),
                Err(broadcast::error::RecvError::Lagged(_)) => leader.tenants.each().for_each(|tenant| tenant.touch_all()),
                Err(broadcast::error::RecvError::Closed) => return,
            },
        }
    }
}

impl Leader {
    fn hear(&mut self, news: News) {
        match news {
            News::Policies(scope, change) => self.tenants.policies_changed(scope, change),
            News::ClusterPolicies(change) => {
                let _changing = self.context.health.mark_stale();
                self.tenants.cluster_sources_changed(change);
                self.watch_namespaces_if_needed();
            }
            News::Namespaces(change) => {
                self.tenants.namespaces_changed(change);
                self.awaiting_namespaces = None;
            }
        }
    }

    fn guard_changed(&mut self, guard: &Guard) {
        match guard.has_workload() {
            true => self.tenants.get(&guard.namespace).guard_changed(&guard.target),
            false => self.list_changed(&guard.namespace),
        }
        // A deleted cluster policy is forgotten once no Guard lists it.
        let home = &self.tenants.cluster.home.tenant;
        if home.policies.own().iter().any(|(_, state)| state.config_map.is_none()) {
            home.report_due.notify_one();
        }
    }

    fn list_changed(&mut self, namespace: &str) {
        let home = self.tenants.cluster.home.tenant.clone();
        let tenant = if namespace == home.namespace { &home } else { self.tenants.get(namespace) };
        tenant.labels_due.notify_one();
        tenant.report_due.notify_one();
    }

    fn watch_namespaces_if_needed(&mut self) {
        if self.namespace_watch.is_some() || !self.tenants.need_namespaces() {
            return;
        }
        let (context, news) = (&self.context, self.news.clone());
        let api = Api::<PartialObjectMeta<Namespace>>::all(context.writer.client.clone());
        let labelled = |namespace: PartialObjectMeta<_>| Some((namespace.name_any(), namespace.labels().clone()));
        let tell = move |change| drop(news.send(News::Namespaces(change)));
        self.awaiting_namespaces = Some(context.health.mark_stale());
        self.namespace_watch =
            Some(spawn(k8s::watch(api, Config::default(), "namespaces", &context.health, labelled, tell)));
    }
}

fn watch_policies(context: &Context, news: &mpsc::UnboundedSender<News>) -> Vec<Task<()>> {
    let (allowance, install) = (Allowance::new(), &context.writer.install);
    let watch = |scope: Option<&str>, labels: String, tell: Box<dyn Fn(Change<Pending>) -> News + Send>| {
        let api = k8s::scoped::<ConfigMap>(&context.writer.client, scope);
        // A ConfigMap may hold a mebibyte, so pages are short.
        let config = Config::default().labels(&labels).page_size(20);
        let (allowance, news) = (allowance.clone(), news.clone());
        let keep = move |map| Some(allowance.keep(Source::of(map)));
        spawn(k8s::watch(api, config, "policies", &context.health, keep, move |change| drop(news.send(tell(change)))))
    };
    let of_teams = |scope: Option<String>| {
        let (labels, within) = (format!("{LABEL}=true,{CLUSTER_LABEL}!=true"), scope.clone());
        watch(scope.as_deref(), labels, Box::new(move |change| News::Policies(within.clone(), change)))
    };
    let (home, labels) = (Some(install.namespace.as_str()), format!("{CLUSTER_LABEL}=true"));
    let of_cluster = watch(home, labels, Box::new(News::ClusterPolicies));
    install.watched().into_iter().map(of_teams).chain([of_cluster]).collect()
}
