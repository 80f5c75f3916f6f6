//! Every Guard, kept in memory by each replica.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use kube::Client;
use kube::runtime::watcher::Config;
use tokio::sync::broadcast;

use super::watch_check::COMES_BACK_WITHIN;
use super::{Change, Guard, GuardObject, WatchHealth, scoped, watch, workload};
use crate::config::names::{HELD_LIST, Install};
use crate::domain::model::{Pod, split_ordinal};
use crate::support::sync::{Task, lock, spawn};

pub struct Guards {
    by_namespace: Mutex<HashMap<String, BTreeMap<String, Arc<Guard>>>>,
    changes: broadcast::Sender<Arc<Guard>>,
    pub health: WatchHealth,
}

impl Guards {
    pub fn watch(client: &Client, install: &Install) -> (Arc<Self>, Vec<Task<()>>) {
        let guards = Arc::new(Self {
            by_namespace: Mutex::default(),
            changes: broadcast::Sender::new(1024),
            health: WatchHealth::default(),
        });
        let watch_scope = |scope: Option<String>| {
            let (api, store) = (scoped::<GuardObject>(client, scope.as_deref()), guards.clone());
            let convert = |object| Some(Arc::new(Guard::read(object)));
            spawn(watch(api, Config::default(), "Guards", &guards.health, convert, move |change| {
                store.apply(scope.as_deref(), change)
            }))
        };
        // The list of cluster policies is in the host's own namespace.
        let home = (!install.scope.is_empty()).then(|| Some(install.namespace.clone()));
        let tasks = install.watched().into_iter().chain(home).map(watch_scope).collect();
        (guards, tasks)
    }

    fn apply(&self, scope: Option<&str>, change: Change<Arc<Guard>>) {
        let mut all = lock(&self.by_namespace);
        let (gone, present) = match change {
            Change::Put(guard) => (Vec::new(), vec![guard]),
            Change::Gone(guard) => (vec![guard], Vec::new()),
            Change::All(guards) => {
                let listed: HashSet<&str> = guards.iter().map(|guard| guard.uid.as_str()).collect();
                let within = all.iter().filter(|(namespace, _)| scope.is_none_or(|scope| scope == *namespace));
                let known = within.flat_map(|(_, guards)| guards.values());
                (known.filter(|guard| !listed.contains(guard.uid.as_str())).cloned().collect(), guards)
            }
        };
        for guard in &gone {
            if all.get_mut(&guard.namespace).is_some_and(|it| it.remove(&guard.name).is_some() && it.is_empty()) {
                all.remove(&guard.namespace);
            }
        }
        for guard in &present {
            all.entry(guard.namespace.clone()).or_default().insert(guard.name.clone(), guard.clone());
        }
        drop(all);
        for guard in gone.into_iter().chain(present) {
            self.changes.send(guard).ok();
        }
    }

    /// Each Guard that changes or goes from now on.
    pub fn changes(&self) -> broadcast::Receiver<Arc<Guard>> {
        self.changes.subscribe()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Guard>> {
        lock(&self.by_namespace).get(namespace)?.get(name).cloned()
    }

    /// Whether the watch has brought this version of the Guard, and so every earlier change to its neighbours.
    pub async fn has_seen(&self, written: &Guard) -> bool {
        let mut changes = self.changes();
        let arrival = async {
            loop {
                match self.get(&written.namespace, &written.name) {
                    Some(cached) if written.is_newer_than(&cached) => drop(changes.recv().await),
                    cached => return cached.is_some_and(|cached| cached.uid == written.uid),
                }
            }
        };
        tokio::time::timeout(COMES_BACK_WITHIN, arrival).await.unwrap_or(false)
    }

    pub fn of(&self, namespace: &str) -> Vec<Arc<Guard>> {
        let all = lock(&self.by_namespace);
        all.get(namespace).into_iter().flat_map(BTreeMap::values).filter(|it| it.has_workload()).cloned().collect()
    }

    pub fn all(&self) -> Vec<Arc<Guard>> {
        lock(&self.by_namespace).values().flat_map(BTreeMap::values).filter(|it| it.has_workload()).cloned().collect()
    }

    pub fn held_list(&self, namespace: &str) -> Option<Arc<Guard>> {
        self.get(namespace, HELD_LIST)
    }

    /// Every Guard of the namespace that is no workload's.
    pub fn lists(&self, namespace: &str) -> Vec<Arc<Guard>> {
        let all = lock(&self.by_namespace);
        all.get(namespace).into_iter().flat_map(BTreeMap::values).filter(|it| !it.has_workload()).cloned().collect()
    }

    pub fn namespaces(&self) -> Vec<String> {
        lock(&self.by_namespace).keys().cloned().collect()
    }

    /// Whether a policy that holds pods selects this one, whether or not a Guard has it yet.
    pub fn select(&self, namespace: &str, pod: &Pod) -> bool {
        self.held_list(namespace).is_some_and(|list| list.held.policies.iter().any(|it| it.selects(&pod.labels)))
    }

    /// False only if nothing holds the pod of this name. Its labels tell more, if they are known.
    pub fn may_hold(&self, namespace: &str, name: &str, pod: Option<&Pod>) -> bool {
        let is_listed = |list: Arc<Guard>| list.held.may_name(name) || pod.is_none() && !list.held.policies.is_empty();
        !self.health.is_synced()
            || self.held_list(namespace).is_some_and(is_listed)
            || pod.is_some_and(|pod| self.select(namespace, pod))
            || self.cover(namespace, name)
    }

    /// Whether any Guard holds a pod of this name.
    pub fn cover(&self, namespace: &str, pod: &str) -> bool {
        self.covering(namespace, pod).is_some()
    }

    pub fn covering(&self, namespace: &str, pod: &str) -> Option<Arc<Guard>> {
        let all = lock(&self.by_namespace);
        let guards = all.get(namespace)?;
        let of_set = split_ordinal(pod).and_then(|(set, _)| guards.get(set));
        let covering = of_set.into_iter().chain(guards.values()).filter(|guard| workload::covers(guard, pod));
        // Long names may begin alike, so the Guard that knows of the pod comes first.
        covering.min_by_key(|guard| guard.ledger.current(pod).is_none()).cloned()
    }
}
