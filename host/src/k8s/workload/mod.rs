//! Reads a workload from the API server, for workers and webhooks alike. All that differs between kinds of workload
//! in this layer is in a file for each kind.

mod other;
mod parts;
mod stateful_set;

use anyhow::Result;
use kube::Client;
pub use parts::{Lookup, Parts};

use super::Guard;
use crate::domain::model::Owner;

/// None if the owner has gone or is being deleted. A StatefulSet is found by its name, whatever its UID.
pub async fn read(client: &Client, namespace: &str, owner: &Owner, lookup: &Lookup) -> Result<Option<Parts>> {
    match owner.is_stateful_set() {
        true => stateful_set::read(client, namespace, owner).await,
        false => other::read(client, namespace, owner, lookup).await.map(Some),
    }
}

/// The workload as far as its Guard knows it. None if its owner is no longer the Guard's.
pub async fn of_guard(client: &Client, guard: &Guard) -> Result<Option<Parts>> {
    let lookup = Lookup { selectors: Vec::new(), names: guard.ledger.gates.pods.clone() };
    let parts = read(client, &guard.namespace, &guard.target, &lookup).await?;
    Ok(parts.filter(|parts| parts.owner.uid == guard.target.uid))
}

/// Whether the Guard holds the pod of this name.
pub fn covers(guard: &Guard, pod: &str) -> bool {
    let covers = if guard.target.is_stateful_set() { stateful_set::covers } else { other::covers };
    guard.ledger.gates.holds && covers(guard, pod)
}
