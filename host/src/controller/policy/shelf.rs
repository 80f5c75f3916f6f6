//! One namespace's policies. Each has a channel that brings its ConfigMap to its loader, and one that brings its state back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::entry::{Entries, Entry};
use super::pending::Pending;
use super::state::{Latest, PolicyState};
use crate::config::names::cluster_policy_name;
use crate::domain::model::Labels;
use crate::support::sync::lock;

#[derive(Default)]
pub struct Shelf {
    /// By the ConfigMap's name.
    slots: Mutex<BTreeMap<String, Slot>>,
    /// The policies that have one of the places that `--max-policies` allows.
    places: Mutex<BTreeSet<String>>,
    /// That of the cluster policies. None for that shelf itself.
    cluster: Option<Arc<Shelf>>,
    reach: Mutex<Reach>,
}

/// Which policies apply in the namespace.
#[derive(Clone, Default, PartialEq)]
pub struct Reach {
    /// The install leaves it alone.
    pub is_excluded: bool,
    /// Its labels, if cluster policies may cover it.
    pub labels: Option<Labels>,
}

struct Slot {
    config_map: watch::Sender<Option<Pending>>,
    state: watch::Receiver<Arc<PolicyState>>,
}

/// The loader's ends of a slot's channels.
#[derive(Clone)]
pub struct Channels {
    pub name: String,
    pub config_map: watch::Receiver<Option<Pending>>,
    pub state: watch::Sender<Arc<PolicyState>>,
}

impl Shelf {
    pub fn beside(cluster: Option<Arc<Shelf>>) -> Self {
        Self { cluster, ..Self::default() }
    }

    /// Returns the channels of a new policy, which needs a loader.
    pub fn put(&self, pending: Pending) -> Option<Channels> {
        let mut slots = lock(&self.slots);
        let channels = open(&mut slots, &pending.name, None);
        let sender = &slots.get(&pending.name)?.config_map;
        if sender.borrow().as_ref().map(Pending::identity) != Some(pending.identity()) {
            sender.send_replace(Some(pending));
        }
        channels
    }

    /// The same for a policy of which an earlier leader has kept a copy. It keeps its place too.
    pub fn put_copy(&self, name: &str, digest: String) -> Option<Channels> {
        lock(&self.places).insert(name.into());
        open(&mut lock(&self.slots), name, Some(digest))
    }

    /// Notes that the ConfigMap of every other policy has gone.
    pub fn retain(&self, exists: impl Fn(&str) -> bool) {
        for (_, slot) in lock(&self.slots).iter().filter(|(name, _)| !exists(name)) {
            slot.config_map.send_if_modified(|pending| pending.take().is_some());
        }
    }

    /// Ends its loader, unless its ConfigMap has come back.
    pub fn forget(&self, name: &str) {
        let is_deleted = |it: &Slot| it.config_map.borrow().is_none() && it.state.borrow().latest == Latest::Deleted;
        lock(&self.slots).retain(|other, slot| other != name || !is_deleted(slot));
    }

    /// Returns whether it has a place now.
    pub fn take_place(&self, name: &str, most: usize) -> bool {
        let mut places = lock(&self.places);
        places.contains(name) || places.len() < most && places.insert(name.into())
    }

    pub fn leave_place(&self, name: &str) {
        lock(&self.places).remove(name);
    }

    /// Returns whether that is a change.
    pub fn set_reach(&self, reach: Reach) -> bool {
        std::mem::replace(&mut *lock(&self.reach), reach.clone()) != reach
    }

    pub fn is_excluded(&self) -> bool {
        lock(&self.reach).is_excluded
    }

    /// Whether the namespace has no policy of its own.
    pub fn is_empty(&self) -> bool {
        lock(&self.slots).is_empty()
    }

    pub fn own(&self) -> Vec<(String, Arc<PolicyState>)> {
        lock(&self.slots).iter().map(|(name, slot)| (name.clone(), slot.state.borrow().clone())).collect()
    }

    /// Its own policies and the cluster's.
    pub fn entries(&self) -> Entries {
        let (own, of_cluster) = (self.own(), self.cluster.as_ref().map(|shelf| shelf.own()).unwrap_or_default());
        let reach = lock(&self.reach);
        let own = own.into_iter().map(|(name, state)| {
            let applies = state.config_map.is_some() && !reach.is_excluded;
            Entry { name, state, applies }
        });
        let of_cluster = of_cluster.into_iter().map(|(name, state)| {
            let applies = covers(&state, reach.labels.as_ref());
            Entry { name: cluster_policy_name(&name), state, applies }
        });
        let mut entries: Vec<_> = own.chain(of_cluster).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Entries(entries)
    }
}

/// Whether a cluster policy covers the namespace that has these labels.
pub fn covers(state: &PolicyState, labels: Option<&Labels>) -> bool {
    let selector = state.outline.namespace_selector.as_ref().filter(|_| state.config_map.is_some());
    selector.zip(labels).is_some_and(|(selector, labels)| selector.matches(labels))
}

fn open(slots: &mut BTreeMap<String, Slot>, name: &str, copy: Option<String>) -> Option<Channels> {
    if slots.contains_key(name) {
        return None;
    }
    let (sender, config_map) = watch::channel(None);
    let (state, receiver) = watch::channel(Arc::new(PolicyState { copy, ..PolicyState::default() }));
    slots.insert(name.into(), Slot { config_map: sender, state: receiver });
    Some(Channels { name: name.into(), config_map, state })
}
