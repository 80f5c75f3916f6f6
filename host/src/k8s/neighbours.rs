//! Watches the PodDisruptionBudgets and the cordoned nodes. Nothing waits for these watches, since the API server still
//! asks each PDB itself.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::sync::broadcast;

use super::store::Store;
use super::{Change, WatchHealth, convert, scoped, timed, watch};
use crate::config::names::Install;
use crate::domain::model::Pdb;
use crate::support::sync::{Task, lock, spawn};

pub struct NeighbourWatch {
    pdbs: Store<Pdb>,
    cordoned: Mutex<Arc<BTreeSet<String>>>,
    nodes_health: WatchHealth,
    changes: broadcast::Sender<Option<String>>,
}

impl NeighbourWatch {
    pub fn start(client: &Client, install: &Install) -> (Arc<Self>, Task<()>) {
        let (changes, (cordoned, nodes_health)) = (broadcast::Sender::new(256), Default::default());
        let (apis, sender) = (install.watched().into_iter().map(|it| scoped(client, it.as_deref())), changes.clone());
        let pdbs = Store::start(apis, |it| Some(pdb(it)), move |namespace| drop(sender.send(namespace)));
        let this = Arc::new(Self { pdbs, cordoned, nodes_health, changes });
        let (api, store) = (Api::<PartialObjectMeta<Node>>::all(client.clone()), this.clone());
        let only_cordoned = Config::default().fields("spec.unschedulable=true");
        let apply = move |change| store.apply_nodes(change);
        let nodes = spawn(watch(api, only_cordoned, "nodes", &this.nodes_health, |node| node.metadata.name, apply));
        (this, nodes)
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
        self.pdbs.of(namespace)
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
