//! Keeps a [`Supervisor`] for each namespace that has a policy, a Guard, or a pod that a cluster policy selects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::mpsc;

use super::Context;
use super::policy::cluster_policies::{ClusterPolicies, PodCount};
use super::policy::pending::Pending;
use super::policy::shelf::Reach;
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
    fn reach(&self, namespace: &str) -> Reach {
        let is_excluded = self.labels.get(namespace).is_some_and(|labels| !self.served.matches(labels));
        Reach { is_excluded, labels: self.open_to_cluster_policies(namespace).cloned() }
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
        !self.namespaces.served.is_empty() || !self.cluster.home.tenant.policies.is_empty()
    }

    pub fn get(&mut self, namespace: &str) -> &TenantState {
        let start = || {
            let (cluster, reach) = (Some(self.cluster.home.tenant.policies.clone()), self.namespaces.reach(namespace));
            Supervisor::start(self.context.clone(), namespace, cluster, reach, self.retired.clone())
        };
        &self.all.entry(namespace.into()).or_insert_with(start).tenant
    }

    pub fn each(&self) -> impl Iterator<Item = &Arc<TenantState>> {
        self.all.values().map(|supervisor| &supervisor.tenant)
    }

    pub fn namespaces_changed(&mut self, change: Change<(String, Labels)>) {
        let changed = match change {
            Change::All(all) => {
                self.namespaces.labels = all.into_iter().collect();
                None
            }
            Change::Put((name, labels)) => {
                self.namespaces.labels.insert(name.clone(), labels);
                Some(vec![name])
            }
            Change::Gone((name, _)) => {
                self.namespaces.labels.remove(&name);
                Some(vec![name])
            }
        };
        self.refresh(changed);
    }

    pub fn cluster_policies_changed(&mut self) {
        self.cluster.settle_counters();
        self.cluster.home.tenant.labels_due.notify_one();
        self.refresh(None);
        self.each().for_each(|tenant| tenant.note_policy_change());
    }

    pub fn counted(&mut self, counts: Vec<PodCount>) {
        let changed =
            counts.into_iter().filter(|count| self.cluster.note(count)).map(|count| count.namespace).collect();
        self.refresh(Some(changed));
    }

    /// Tells these namespaces, or else all, which cluster policies cover them and have pods in them.
    fn refresh(&mut self, namespaces: Option<Vec<String>>) {
        let found = self.cluster.count(|namespace| self.namespaces.open_to_cluster_policies(namespace));
        let mut namespaces = namespaces.unwrap_or_else(|| self.all.keys().chain(found.keys()).cloned().collect());
        namespaces.retain(|namespace| self.all.contains_key(namespace) || found.contains_key(namespace));
        for namespace in namespaces {
            let (reach, tenant) = (self.namespaces.reach(&namespace), self.get(&namespace));
            tenant.set_found(found.get(&namespace).cloned().unwrap_or_default());
            if tenant.policies.set_reach(reach) {
                tenant.note_policy_change();
            }
        }
    }

    /// None if some changes were missed.
    pub fn neighbours_changed(&self, change: Option<crate::k8s::NeighbourChange>) {
        use crate::k8s::NeighbourChange::*;
        match change {
            Some(OfRequests(Some(namespace))) => {
                self.all.get(&namespace).iter().for_each(|it| it.tenant.touch_requested())
            }
            Some(OfRequests(None)) => self.each().for_each(|tenant| tenant.touch_requested()),
            Some(DyingNodes) | None => self.each().for_each(|tenant| tenant.touch_all()),
        }
    }

    /// In one namespace, or in all.
    pub fn network_changed(&self, namespace: Option<String>) {
        match namespace {
            Some(namespace) => self.all.get(&namespace).iter().for_each(|it| it.tenant.network_changed()),
            None => self.each().for_each(|tenant| tenant.network_changed()),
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
            Change::Gone(source) => self.get(&source.namespace).policies.retain(|name| name != source.name),
            Change::All(sources) => {
                let listed: HashSet<(&str, &str)> = sources.iter().map(|it| (&*it.namespace, &*it.name)).collect();
                for tenant in self.each().filter(|it| scope.as_ref().is_none_or(|scope| *scope == it.namespace)) {
                    tenant.policies.retain(|name| listed.contains(&(&tenant.namespace, name)));
                }
                sources.into_iter().for_each(|source| self.get(&source.namespace).put_policy(source));
            }
        }
    }

    pub fn cluster_sources_changed(&mut self, change: Change<Pending>) {
        let home = &self.cluster.home.tenant;
        match change {
            Change::Put(source) => home.put_policy(source),
            Change::Gone(source) => home.policies.retain(|name| name != source.name),
            Change::All(sources) => {
                home.policies.retain(|name| sources.iter().any(|source| source.name == name));
                sources.into_iter().for_each(|source| home.put_policy(source));
            }
        }
    }
}
