//! Keeps a little of each object of one kind, and says which namespaces a change concerns.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use kube::runtime::watcher::Config;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{Change, WatchHealth, watch};
use crate::support::sync::{Task, lock, spawn};

/// By namespace and then by name. What has no namespace is under the empty one.
type Objects<T> = HashMap<String, BTreeMap<String, Arc<T>>>;

/// An object's namespace and name, and what is kept of it.
type Entry<T> = (String, String, Option<T>);

pub struct Store<T> {
    objects: Arc<Mutex<Objects<T>>>,
    pub health: WatchHealth,
    _watches: Vec<Task<()>>,
}

impl<T: PartialEq + Send + Sync + 'static> Store<T> {
    /// Each API is that of one namespace, or of all. `changed` is told the same of each change to what is kept.
    pub fn start<K>(
        apis: impl IntoIterator<Item = Api<K>>,
        keep: fn(K) -> Option<T>,
        changed: impl Fn(Option<String>) + Clone + Send + 'static,
    ) -> Self
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let (objects, health) = (Arc::<Mutex<Objects<T>>>::default(), WatchHealth::default());
        let start = |api: Api<K>| {
            let (scope, objects, changed) = (api.namespace().map(String::from), objects.clone(), changed.clone());
            let entry = move |it: K| Some((it.namespace().unwrap_or_default(), it.name_any(), keep(it)));
            let apply = move |change| {
                let concerned = apply(&mut lock(&objects), scope.as_deref(), change);
                concerned.into_iter().for_each(&changed);
            };
            spawn(watch(api, Config::default(), &K::plural(&()), &health, entry, apply))
        };
        Self { _watches: apis.into_iter().map(start).collect(), objects, health }
    }

    pub fn of(&self, namespace: &str) -> Vec<Arc<T>> {
        lock(&self.objects).get(namespace).map(|objects| objects.values().cloned().collect()).unwrap_or_default()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        lock(&self.objects).get(namespace)?.get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        lock(&self.objects).values().flat_map(BTreeMap::values).cloned().collect()
    }
}

/// Returns the scope of the change, unless it has changed nothing.
fn apply<T: PartialEq>(all: &mut Objects<T>, scope: Option<&str>, change: Change<Entry<T>>) -> Option<Option<String>> {
    match change {
        Change::All(listed) => {
            all.retain(|namespace, _| scope.is_some_and(|scope| scope != namespace));
            listed.into_iter().for_each(|entry| drop(put(all, entry)));
            Some(scope.map(String::from))
        }
        Change::Put(entry) => put(all, entry).map(Some),
        Change::Gone((namespace, name, _)) => put(all, (namespace, name, None)).map(Some),
    }
}

/// Returns its namespace, if that has changed.
fn put<T: PartialEq>(all: &mut Objects<T>, (namespace, name, kept): Entry<T>) -> Option<String> {
    let (objects, kept) = (all.entry(namespace.clone()).or_default(), kept.map(Arc::new));
    let is_same = objects.remove(&name) == kept;
    objects.extend(kept.map(|kept| (name, kept)));
    if objects.is_empty() {
        all.remove(&namespace);
    }
    (!is_same).then_some(namespace)
}
