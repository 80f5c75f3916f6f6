//! Any owner that the host cannot read. Its pods are found through its policies' selectors, or by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;

use super::{Lookup, Parts};
use crate::config::policy::is_dns_name;
use crate::domain::model::{Owner, Pod, Pods, prefix_covers};
use crate::k8s::{Guard, live};

const READS_AT_ONCE: usize = 16;

pub async fn read(client: &Client, namespace: &str, owner: &Owner, lookup: &Lookup) -> Result<Parts> {
    let mut pods = live::pods(client, namespace, owner, &lookup.selectors).await?;
    // The names come from a Guard, which someone may have edited.
    let unlisted = lookup.names.iter().filter(|name| is_dns_name(name) && !pods.iter().any(|pod| pod.name == **name));
    let reads: Vec<_> = unlisted.map(|name| live::pod(client, namespace, name)).collect();
    let found: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
    let is_owned = |pod: &Pod| pod.holder().is_some_and(|controller| controller.uid == owner.uid);
    pods.extend(found.into_iter().flatten().filter(is_owned).map(Arc::new));
    Ok(Parts::of(owner, pods.into_iter().collect()))
}

/// Sorts pods by their owners, leaving out those of StatefulSets and of nodes.
pub fn group(pods: &[Arc<Pod>]) -> impl Iterator<Item = Parts> {
    let mut by_owner: BTreeMap<&str, Parts> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.is_staying()) {
        if let Some(owner) = pod.holder().filter(|owner| !owner.is_stateful_set() && owner.kind != "Node") {
            let parts = by_owner.entry(&owner.uid).or_insert_with(|| Parts::of(owner, Pods::default()));
            parts.pods.put(pod.clone());
        }
    }
    by_owner.into_values()
}

pub fn covers(guard: &Guard, pod: &str) -> bool {
    guard.ledger.gates.pods.iter().any(|name| name == pod)
        || guard.target.has_replica_sets() && prefix_covers(&guard.target, pod)
}
