//! Reads a workload from the API server, for workers and webhooks alike. All that differs between kinds of workload
//! in this layer is in a file for each kind.

pub mod argo;
pub mod deployment;
mod other;
mod parts;
pub mod peers;
mod stateful_set;

use std::sync::Arc;

use anyhow::Result;
use kube::Client;
pub use parts::{Lookup, Parts};
pub use stateful_set::parts as parts_of_set;

use super::{Guard, NodeLabels, live};
use crate::domain::model::{Kind, Owner, PREPARED, Pod, ReplicaSet, Selector, View};

/// A StatefulSet or a Deployment is found by its name, whatever its UID.
pub async fn read(client: &Client, namespace: &str, owner: &Owner, lookup: &Lookup) -> Result<Parts> {
    if owner.is_stateful_set() {
        return stateful_set::read(client, namespace, owner, lookup).await;
    }
    if owner.is_deployment() {
        return deployment::read(client, namespace, owner, lookup).await;
    }
    if owner.is_replica_set()
        && let Some(parts) = deployment::read_replica_set(client, namespace, owner).await?
    {
        return Ok(parts);
    }
    other::read(client, namespace, owner, lookup).await
}

/// Reads only the owner of a StatefulSet or a Deployment whose pods are known. None if that is not enough.
pub async fn read_owner(client: &Client, namespace: &str, known: &Parts) -> Result<Option<Kind>> {
    match &known.kind {
        Kind::StatefulSet(set) => stateful_set::read_again(client, namespace, set).await,
        Kind::Deployment(it) if it.owner.is_deployment() => {
            // An old count of any other could only keep a pod from being chosen yet.
            let is_marked = |pod: &&Arc<Pod>| pod.is_staying() && pod.annotations.contains_key(PREPARED);
            let has_marked = |set: &ReplicaSet| known.pods.unusual().filter(is_marked).any(|pod| set.owns(pod));
            deployment::read_again(client, namespace, it, |set| it.surplus(set, &known.pods) > 0 || has_marked(set))
                .await
        }
        _ => Ok(known.owner.is_unreplaced().then_some(Kind::Other)),
    }
}

/// The workload of a pod with this controller.
pub async fn owner_of(client: &Client, namespace: &str, controller: &Owner) -> Result<Owner> {
    match controller.is_replica_set() {
        true => deployment::workload_of(client, namespace, controller).await,
        false => Ok(controller.clone()),
    }
}

/// The workload as far as its Guard knows it. None if the Guard's owner has gone or is being deleted.
pub async fn of_guard(client: &Client, guard: &Guard) -> Result<Option<Parts>> {
    let lookup = Lookup { names: guard.ledger.gates.pods.clone(), ..Default::default() };
    let parts = read(client, &guard.namespace, &guard.target, &lookup).await?;
    Ok(Some(parts).filter(|parts| parts.is_still(&guard.target)))
}

/// Adds to its view the workloads with which the Guard says that it shares a budget.
pub async fn add_peers(client: &Client, nodes: &NodeLabels, guard: &Guard, view: &mut View) -> Result<()> {
    let shared = &guard.ledger.shared;
    if !shared.is_empty() {
        let policies: Vec<String> = shared.iter().map(|budget| budget.policy.clone()).collect();
        view.peers = peers::read(client, &guard.namespace, &guard.target, &policies, Vec::new()).await?;
        let labels: Vec<String> = shared.iter().filter_map(|budget| budget.by_label.clone()).collect();
        nodes.fill(client, view, &labels).await;
    }
    Ok(())
}

/// What a policy's selector matches in one namespace.
pub struct Selected {
    /// Those that it would guard, with only the pods that match it.
    pub workloads: Vec<Parts>,
    /// Whoever owns them.
    pub pods: Vec<Arc<Pod>>,
}

impl Selected {
    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.pods.is_empty()
    }
}

pub async fn selected(client: &Client, namespace: &str, selector: &Selector) -> Result<Selected> {
    let matching = live::matching_pods(client, namespace, std::slice::from_ref(selector));
    let (sets, (deployments, replica_sets), pods) =
        tokio::try_join!(stateful_set::all(client, namespace), deployment::all(client, namespace), matching)?;
    let sets = sets.into_iter().map(|set| parts_of_set(&set.owner(), Some(set), pods.iter().cloned()));
    let deployments = deployments.iter().map(|it| deployment::parts(&it.owner, Some(it), &replica_sets, pods.clone()));
    let has_deployment = |owner: &Owner| {
        owner.is_deployment() || replica_sets.iter().any(|it| it.set.owner.uid == owner.uid && it.alone.is_none())
    };
    let read = sets.chain(deployments).filter(|parts| !parts.is_deleting() && parts.is_selected_by(selector));
    let workloads = read.chain(other::group(&pods).filter(|parts| !has_deployment(&parts.owner))).collect();
    Ok(Selected { workloads, pods })
}

/// Whether the Guard holds the pod of this name.
pub fn covers(guard: &Guard, pod: &str) -> bool {
    let covers = if guard.target.is_stateful_set() { stateful_set::covers } else { other::covers };
    guard.ledger.gates.holds && covers(guard, pod)
}
