//! Keeps a [`Supervisor`] for each namespace that has a policy, a Guard, or a pod that a cluster policy selects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::mpsc;

use super::Context;
use super::policy::cluster_policies::{ClusterPolicies, PodCount};
use super::policy::pending::Pending;
use super::supervisor::Supervisor;
use super::tenant::TenantState;
use crate::domain::model::{Labels, Selector};
use crate::k8s::Change;

pub struct Tenants {
    context: Arc<Context>,
    all: HashMap<String, Supervisor>,
    pub cluster: ClusterPolicies,
    namespaces: Namespaces,
    /// Is told of namespaces that may have nothing left in them.
    retired: mpsc::UnboundedSender<String>,
}

/// The labels of all namespaces, which are watched only if an exclusion or a cluster policy needs them.
struct Namespaces {
    labels: HashMap<String, Labels>,
    served: Selector,
    home: String,
}

impl Namespaces {
    fn is_excluded(&self, namespace: &str) -> bool {
        self.labels.get(namespace).is_some_and(|labels| !self.served.matches(labels))
    }

    /// None for one that no cluster policy may cover.
    fn open_to_cluster_policies(&self, namespace: &str) -> Option<&Labels> {
        self.labels.get(namespace).filter(|labels| namespace != self.home && self.served.matches(labels))
    }
}

impl Tenants {
    pub fn new(context: Arc<Context>, cluster: ClusterPolicies, retired: mpsc::UnboundedSender<String>) -> Self {
        let served = Selector { match_expressions: context.exclusions.requirements(), ..Default::default() };
        let namespaces = Namespaces { labels: HashMap::new(), served, home: context.writer.install.namespace.clone() };
        Self { context, all: HashMap::new(), cluster, namespaces, retired }
    }

    pub fn need_namespaces(&self) -> bool {
        !self.namespaces.served.is_empty() || !self.cluster.is_empty()
    }

    pub fn get(&mut self, namespace: &str) -> &TenantState {
        let prepare = |tenant: &mut TenantState| refresh(tenant, &self.namespaces, &self.cluster);
        let start = || Supervisor::start(self.context.clone(), namespace, self.retired.clone(), prepare);
        &self.all.entry(namespace.into()).or_insert_with(start).tenant
    }

    pub fn each(&self) -> impl Iterator<Item = &Arc<TenantState>> {
        self.all.values().map(|supervisor| &supervisor.tenant)
    }

    pub fn namespaces_changed(&mut self, change: Change<(String, Labels)>) {
        let changed = match change {
            Change::All(all) => {
                self.namespaces.labels = all.into_iter().collect();
                return self.refresh_all();
            }
            Change::Put((name, labels)) => {
                self.namespaces.labels.insert(name.clone(), labels);
                name
            }
            Change::Gone((name, _)) => {
                self.namespaces.labels.remove(&name);
                name
            }
        };
        self.refresh_one(&changed);
    }

    pub fn cluster_policies_changed(&mut self) {
        self.cluster.settle_counters();
        self.cluster.home.tenant.labels_due.notify_one();
        self.refresh_all();
    }

    pub fn counted(&mut self, counts: Vec<PodCount>) {
        let changed: Vec<_> = counts.into_iter().filter(|count| self.cluster.note(count)).collect();
        let covered = self.count();
        changed.iter().for_each(|count| self.bring_up_to_date(&count.namespace, &covered));
    }

    /// The namespaces in which a cluster policy has pods.
    fn count(&self) -> HashSet<String> {
        self.cluster.count(|namespace| self.namespaces.open_to_cluster_policies(namespace))
    }

    fn refresh_all(&mut self) {
        self.each().for_each(|tenant| refresh(tenant, &self.namespaces, &self.cluster));
        self.count().iter().for_each(|namespace| _ = self.get(namespace));
    }

    fn refresh_one(&mut self, namespace: &str) {
        self.bring_up_to_date(namespace, &self.count());
    }

    fn bring_up_to_date(&mut self, namespace: &str, covered: &HashSet<String>) {
        match self.all.get(namespace) {
            Some(supervisor) => refresh(&supervisor.tenant, &self.namespaces, &self.cluster),
            None if covered.contains(namespace) => _ = self.get(namespace),
            None => {}
        }
    }

    /// In one namespace, or in all.
    pub fn neighbours_changed(&self, namespace: Option<String>) {
        match namespace {
            Some(namespace) => self.all.get(&namespace).iter().for_each(|it| it.tenant.touch_requested()),
            None => self.each().for_each(|tenant| tenant.touch_requested()),
        }
    }

    pub fn drop_if_empty(&mut self, namespace: &str) {
        if self.all.get(namespace).is_some_and(|supervisor| supervisor.tenant.is_empty()) {
            tracing::debug!(namespace, "the namespace has no policies left");
            self.all.remove(namespace);
        }
    }

    pub fn policies_changed(&mut self, scope: Option<String>, change: Change<Pending>) {
        match change {
            Change::Put(source) => self.get(&source.namespace).put_policy(source),
            Change::Gone(source) => self.get(&source.namespace).retain_policies(|name| name != source.name),
            Change::All(sources) => {
                let listed: HashSet<(&str, &str)> = sources.iter().map(|it| (&*it.namespace, &*it.name)).collect();
                for tenant in self.each().filter(|it| scope.as_ref().is_none_or(|scope| *scope == it.namespace)) {
                    tenant.retain_policies(|name| listed.contains(&(&tenant.namespace, name)));
                }
                sources.into_iter().for_each(|source| self.get(&source.namespace).put_policy(source));
            }
        }
    }

    pub fn cluster_sources_changed(&mut self, change: Change<Pending>) {
        let home = &self.cluster.home.tenant;
        match change {
            Change::Put(source) => home.put_policy(source),
            Change::Gone(source) => home.retain_policies(|name| name != source.name),
            Change::All(sources) => {
                home.retain_policies(|name| sources.iter().any(|source| source.name == name));
                sources.into_iter().for_each(|source| home.put_policy(source));
            }
        }
        self.cluster_policies_changed();
    }
}

fn refresh(tenant: &TenantState, namespaces: &Namespaces, cluster: &ClusterPolicies) {
    cluster.copy_into(tenant, namespaces.open_to_cluster_policies(&tenant.namespace));
    tenant.set_excluded(namespaces.is_excluded(&tenant.namespace));
}
