//! Cluster policies. Each is loaded once, at home in the host's namespace, and is then copied into the tenants of the
//! namespaces that it selects. A namespace gets a tenant for it only once it has a pod that the policy selects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use tokio::sync::mpsc;

use super::entry::Entry;
use crate::config::names::{cluster_policy_name, cluster_policy_of};
use crate::controller::Context;
use crate::controller::supervisor::Supervisor;
use crate::controller::tenant::TenantState;
use crate::domain::model::{Labels, Selector};
use crate::k8s::{self, Change, WatchHealth};
use crate::support::sync::{Task, lock, spawn};

/// How many pods a policy's selector matches in a namespace.
pub struct PodCount {
    policy: String,
    selector: Selector,
    pub namespace: String,
    pods: usize,
}

pub struct ClusterPolicies {
    pub home: Supervisor,
    /// By the ConfigMap's name.
    counters: HashMap<String, PodCounter>,
    counts: mpsc::UnboundedSender<PodCount>,
}

/// Watches the whole cluster for the pods that one policy selects.
struct PodCounter {
    selector: Selector,
    /// By namespace.
    found: HashMap<String, usize>,
    _watches: Vec<Task<()>>,
}

impl ClusterPolicies {
    pub fn start(context: &Arc<Context>, counts: mpsc::UnboundedSender<PodCount>) -> Self {
        let (namespace, (unheard, _)) = (&context.writer.install.namespace, mpsc::unbounded_channel());
        let home = Supervisor::start(context.clone(), namespace, unheard, |tenant| tenant.is_home = true);
        Self { home, counters: HashMap::new(), counts }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.home.tenant.cache).policies.is_empty()
    }

    /// Keeps a counter for each policy whose selector is known.
    pub fn settle_counters(&mut self) {
        let selector = |(name, entry): (&String, &Entry)| {
            Some((name.clone(), entry.selector().filter(|_| entry.config_map.is_some())?.clone()))
        };
        let wanted: BTreeMap<_, _> = lock(&self.home.tenant.cache).policies.iter().filter_map(selector).collect();
        self.counters.retain(|name, counter| wanted.get(name) == Some(&counter.selector));
        for (name, selector) in wanted {
            let start = |name: &String| PodCounter::start(&self.home.tenant.context, name, selector, &self.counts);
            self.counters.entry(name).or_insert_with_key(start);
        }
    }

    /// Returns whether the namespace has gained its first such pod or lost its last.
    pub fn note(&mut self, PodCount { policy, selector, namespace, pods }: &PodCount) -> bool {
        let Some(counter) = self.counters.get_mut(policy).filter(|counter| counter.selector == *selector) else {
            return false;
        };
        let earlier =
            if *pods > 0 { counter.found.insert(namespace.clone(), *pods) } else { counter.found.remove(namespace) };
        earlier.is_some() != (*pods > 0)
    }

    /// Counts each policy's pods for its own status, and returns the namespaces that they are in. `labels_of` gives a
    /// namespace's labels if policies may cover it.
    pub fn count<'a>(&self, labels_of: impl Fn(&str) -> Option<&'a Labels>) -> HashSet<String> {
        let (home, mut namespaces) = (&self.home.tenant, HashSet::new());
        for (name, entry) in &mut lock(&home.cache).policies {
            let found = self.counters.get(name).into_iter().flat_map(|counter| &counter.found);
            let covered: Vec<_> = found.filter(|(namespace, _)| covers(entry, labels_of(namespace))).collect();
            entry.found = covered.iter().map(|(_, pods)| **pods).sum();
            namespaces.extend(covered.into_iter().map(|(namespace, _)| namespace.clone()));
        }
        home.report_due.notify_one();
        namespaces
    }

    /// Brings a tenant's copies up to date.
    pub fn copy_into(&self, tenant: &TenantState, labels: Option<&Labels>) {
        let (home, mut cache) = (lock(&self.home.tenant.cache), lock(&tenant.cache));
        let mut has_changed = false;
        for (name, original) in &home.policies {
            let (own_name, is_covered) = (cluster_policy_name(name), covers(original, labels));
            // One that no longer covers the namespace still ends what it began there.
            if !is_covered && !cache.policies.contains_key(&own_name) && !tenant.is_listed(&own_name) {
                continue;
            }
            let found = self.counters.get(name).and_then(|counter| counter.found.get(&tenant.namespace));
            let copy = cache.policies.entry(own_name.clone()).or_default();
            let earlier = standing(copy);
            update(copy, original, &tenant.namespace, &own_name);
            copy.config_map.take_if(|_| !is_covered);
            copy.found = found.copied().filter(|_| is_covered).unwrap_or(0);
            has_changed |= standing(copy) != earlier;
        }
        let has_gone = |name: &str| cluster_policy_of(name).is_some_and(|name| !home.policies.contains_key(name));
        for (_, copy) in cache.policies.iter_mut().filter(|(name, _)| has_gone(name)) {
            has_changed |= copy.config_map.take().is_some();
            (copy.loading, copy.found) = (false, 0);
        }
        if has_changed {
            tenant.note_policy_change();
        }
        tenant.report_due.notify_one();
    }
}

/// One that has yet to be read may cover any namespace, whose planning so waits for it.
fn covers(entry: &Entry, labels: Option<&Labels>) -> bool {
    let is_unread = entry.loading && entry.good.is_none() && entry.outline.is_none();
    let selects = |labels| is_unread || entry.namespace_selector().is_some_and(|selector| selector.matches(labels));
    entry.config_map.is_some() && labels.is_some_and(selects)
}

/// All that bears on a tenant's work.
fn standing(entry: &Entry) -> impl PartialEq + use<> {
    let digest = entry.good.as_ref().map(|policy| policy.digest.clone());
    let flags = (entry.loading, entry.attempted, entry.outline.is_some(), entry.copy.is_some());
    (entry.config_map.clone(), digest, entry.selector().cloned(), entry.error.clone(), flags)
}

fn update(copy: &mut Entry, original: &Entry, namespace: &str, name: &str) {
    let is_current = copy.good.as_ref().map(|it| &it.digest) == original.good.as_ref().map(|it| &it.digest);
    if !is_current {
        copy.good = original.good.as_ref().map(|policy| Arc::new(policy.confined_to(namespace, name)));
    }
    (copy.config_map, copy.outline) = (original.config_map.clone(), original.outline.clone());
    (copy.judged, copy.error, copy.copy) = (original.judged.clone(), original.error.clone(), original.copy.clone());
    copy.earlier.clone_from(&original.earlier);
    (copy.loading, copy.attempted) = (original.loading, original.attempted);
}

impl PodCounter {
    fn start(context: &Context, policy: &str, selector: Selector, counts: &mpsc::UnboundedSender<PodCount>) -> Self {
        let watch = |scope: Option<String>| {
            let api = k8s::scoped::<PartialObjectMeta<Pod>>(&context.writer.client, scope.as_deref());
            let (what, config) =
                (format!("the pods of cluster policy {policy}"), Config::default().labels(&selector.query()));
            let (policy, selector, counts, mut names) =
                (policy.to_string(), selector.clone(), counts.clone(), HashMap::new());
            let apply = move |change| {
                for (namespace, pods) in tally(&mut names, change) {
                    counts.send(PodCount { policy: policy.clone(), selector: selector.clone(), namespace, pods }).ok();
                }
            };
            let place = |pod: PartialObjectMeta<Pod>| Some((pod.namespace()?, pod.name_any()));
            spawn(k8s::watch(api, config, &what, &WatchHealth::default(), place, apply))
        };
        let _watches = context.writer.install.watched().into_iter().map(watch).collect();
        Self { selector, found: HashMap::new(), _watches }
    }
}

/// Keeps the pods' names by namespace, and returns each count that has changed.
fn tally(names: &mut HashMap<String, HashSet<String>>, change: Change<(String, String)>) -> Vec<(String, usize)> {
    let changed: Vec<String> = match change {
        Change::All(pods) => {
            names.values_mut().for_each(HashSet::clear);
            pods.into_iter().for_each(|(namespace, name)| _ = names.entry(namespace).or_default().insert(name));
            names.keys().cloned().collect()
        }
        Change::Put((namespace, name)) => {
            names.entry(namespace.clone()).or_default().insert(name).then_some(namespace).into_iter().collect()
        }
        Change::Gone((namespace, name)) => {
            names.entry(namespace.clone()).or_default().remove(&name);
            vec![namespace]
        }
    };
    let count = |namespace: String| {
        let pods = names.get(&namespace).map_or(0, HashSet::len);
        if pods == 0 {
            names.remove(&namespace);
        }
        (namespace, pods)
    };
    changed.into_iter().map(count).collect()
}
