//! Watches the PodDisruptionBudgets and the cordoned nodes. Nothing waits for these watches, since the API server still
//! asks each PDB itself.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::sync::broadcast;

use super::{Change, WatchHealth, convert, scoped, timed, watch};
use crate::config::names::Install;
use crate::domain::model::Pdb;
use crate::support::sync::{Task, lock, spawn};

pub struct NeighbourWatch {
    /// By namespace and then by name.
    pdbs: Mutex<HashMap<String, BTreeMap<String, Arc<Pdb>>>>,
    cordoned: Mutex<Arc<BTreeSet<String>>>,
    nodes_health: WatchHealth,
    changes: broadcast::Sender<Option<String>>,
}

impl NeighbourWatch {
    pub fn start(client: &Client, install: &Install) -> (Arc<Self>, Vec<Task<()>>) {
        let (pdbs, cordoned, nodes_health) = Default::default();
        let this = Arc::new(Self { pdbs, cordoned, nodes_health, changes: broadcast::Sender::new(256) });
        let watch_pdbs = |scope: Option<String>| {
            let (api, store) = (scoped::<PodDisruptionBudget>(client, scope.as_deref()), this.clone());
            let convert = |it: PodDisruptionBudget| Some((it.metadata.namespace.clone()?, Arc::new(pdb(it))));
            let apply = move |change| store.apply_pdbs(scope.as_deref(), change);
            spawn(watch(api, Config::default(), "PodDisruptionBudgets", &WatchHealth::default(), convert, apply))
        };
        let mut tasks: Vec<_> = install.watched().into_iter().map(watch_pdbs).collect();
        let (api, store) = (Api::<PartialObjectMeta<Node>>::all(client.clone()), this.clone());
        let only_cordoned = Config::default().fields("spec.unschedulable=true");
        let apply = move |change| store.apply_nodes(change);
        tasks.push(spawn(watch(api, only_cordoned, "nodes", &this.nodes_health, |node| node.metadata.name, apply)));
        (this, tasks)
    }

    fn apply_pdbs(&self, scope: Option<&str>, change: Change<(String, Arc<Pdb>)>) {
        let mut all = lock(&self.pdbs);
        let (changed, present) = match change {
            Change::All(listed) => {
                all.retain(|namespace, _| scope.is_some_and(|scope| scope != namespace));
                (scope.map(String::from), listed)
            }
            Change::Put((namespace, pdb)) => (Some(namespace.clone()), vec![(namespace, pdb)]),
            Change::Gone((namespace, pdb)) => {
                if all.get_mut(&namespace).is_some_and(|it| it.remove(&pdb.name).is_some() && it.is_empty()) {
                    all.remove(&namespace);
                }
                (Some(namespace), Vec::new())
            }
        };
        for (namespace, pdb) in present {
            all.entry(namespace).or_default().insert(pdb.name.clone(), pdb);
        }
        self.changes.send(changed).ok();
    }

    fn apply_nodes(&self, change: Change<String>) {
        let mut cordoned = lock(&self.cordoned);
        match change {
            Change::All(names) => *cordoned = Arc::new(names.into_iter().collect()),
            Change::Put(name) if cordoned.contains(&name) => return,
            Change::Put(name) => _ = Arc::make_mut(&mut cordoned).insert(name),
            Change::Gone(name) => _ = Arc::make_mut(&mut cordoned).remove(&name),
        }
        self.changes.send(None).ok();
    }

    /// The namespace that each change concerns, or None for all.
    pub fn changes(&self) -> broadcast::Receiver<Option<String>> {
        self.changes.subscribe()
    }

    pub fn pdbs(&self, namespace: &str) -> Vec<Arc<Pdb>> {
        lock(&self.pdbs).get(namespace).map(|pdbs| pdbs.values().cloned().collect()).unwrap_or_default()
    }

    pub fn cordoned(&self) -> Option<Arc<BTreeSet<String>>> {
        self.nodes_health.is_synced().then(|| lock(&self.cordoned).clone())
    }
}

pub async fn live_pdbs(client: &Client, namespace: &str) -> Result<Vec<Arc<Pdb>>> {
    let listed = timed(scoped::<PodDisruptionBudget>(client, Some(namespace)).list(&Default::default())).await?;
    Ok(listed.into_iter().map(pdb).map(Arc::new).collect())
}

fn pdb(PodDisruptionBudget { metadata, spec, status }: PodDisruptionBudget) -> Pdb {
    let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
    let has_failed = status.conditions.iter().flatten().any(|condition| condition.reason == "SyncFailed");
    Pdb {
        name: metadata.name.unwrap_or_default(),
        selector: spec.selector.map(convert::selector),
        is_counted: status.observed_generation >= metadata.generation && !has_failed,
        expected: status.expected_pods.into(),
        healthy: status.current_healthy.into(),
        needed: status.desired_healthy.into(),
        allowed: status.disruptions_allowed.into(),
        allows_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        disrupted: status.disrupted_pods.unwrap_or_default().into_keys().collect(),
    }
}
