//! Watches the PodDisruptionBudgets and the nodes. Nothing waits for these watches, since the API server still asks each
//! PDB itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Client;
use tokio::sync::broadcast;

use super::node_watch::NodeWatch;
use super::store::Store;
use super::{convert, scoped, timed};
use crate::config::names::Install;
use crate::domain::model::Pdb;
use crate::support::sync::Task;

pub struct NeighbourWatch {
    pdbs: Store<Pdb>,
    pub nodes: Arc<NodeWatch>,
    changes: broadcast::Sender<NeighbourChange>,
}

#[derive(Clone)]
pub enum NeighbourChange {
    /// It bears only on pods that someone has asked for, in this namespace or in all.
    OfRequests(Option<String>),
    /// It may bear on any pod.
    DyingNodes,
}

impl NeighbourWatch {
    /// `notices` are the taints that mean that a node dies so soon after.
    pub fn start(client: &Client, install: &Install, notices: Vec<(String, Duration)>) -> (Arc<Self>, Task<()>) {
        let changes = broadcast::Sender::new(256);
        let (apis, sender) = (install.watched().into_iter().map(|it| scoped(client, it.as_deref())), changes.clone());
        let pdbs = Store::start(apis, |it| Some(pdb(it)), move |it| drop(sender.send(NeighbourChange::OfRequests(it))));
        let sender = changes.clone();
        let (nodes, task) = NodeWatch::start(client, notices, move |others_die| {
            sender.send(if others_die { NeighbourChange::DyingNodes } else { NeighbourChange::OfRequests(None) }).ok();
        });
        (Arc::new(Self { pdbs, nodes, changes }), task)
    }

    pub fn changes(&self) -> broadcast::Receiver<NeighbourChange> {
        self.changes.subscribe()
    }

    pub fn pdbs(&self, namespace: &str) -> Vec<Arc<Pdb>> {
        self.pdbs.of(namespace)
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
