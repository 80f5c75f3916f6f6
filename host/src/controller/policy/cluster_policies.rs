//! Cluster policies. Each is loaded once, at home in the host's namespace, and every tenant reads its state from there.
//! A namespace gets a tenant for it only once it has a pod that the policy selects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use tokio::sync::mpsc;

use super::shelf::{Reach, covers};
use crate::config::names::cluster_policy_name;
use crate::controller::Context;
use crate::controller::supervisor::Supervisor;
use crate::domain::model::{Labels, Selector};
use crate::k8s::{self, Change, WatchHealth};
use crate::support::sync::{Task, spawn};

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
        let home = Supervisor::start(context.clone(), namespace, None, Reach::default(), unheard);
        Self { home, counters: HashMap::new(), counts }
    }

    /// Keeps a counter for each policy whose selector is known.
    pub fn settle_counters(&mut self) {
        let present = self.home.tenant.policies.own().into_iter().filter(|(_, state)| state.config_map.is_some());
        let wanted: BTreeMap<_, _> = present.filter_map(|(name, it)| Some((name, it.selector()?.clone()))).collect();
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

    /// How many pods each policy has in each namespace that it covers, by the names that it has there. `labels_of` gives
    /// a namespace's labels if policies may cover it. The totals go to the policies' own statuses.
    pub fn count<'a>(&self, labels_of: impl Fn(&str) -> Option<&'a Labels>) -> HashMap<String, HashMap<String, usize>> {
        let (mut namespaces, mut totals) = (HashMap::<_, HashMap<_, _>>::new(), HashMap::new());
        for (name, state) in self.home.tenant.policies.own() {
            let found = self.counters.get(&name).into_iter().flat_map(|counter| &counter.found);
            for (namespace, pods) in found.filter(|(namespace, _)| covers(&state, labels_of(namespace))) {
                namespaces.entry(namespace.clone()).or_default().insert(cluster_policy_name(&name), *pods);
                *totals.entry(name.clone()).or_default() += pods;
            }
        }
        self.home.tenant.set_found(totals);
        namespaces
    }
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
