//! Reads a workload from the API server, for workers and webhooks alike. All that differs between kinds of workload
//! in this layer is in a file for each kind.

mod other;
mod parts;
mod stateful_set;

use anyhow::Result;
use kube::Client;
pub use parts::{Lookup, Parts};
pub use stateful_set::parts as parts_of_set;

use super::{Guard, live};
use crate::domain::model::{Owner, Selector, selects_workload};

/// A StatefulSet is found by its name, whatever its UID.
pub async fn read(client: &Client, namespace: &str, owner: &Owner, lookup: &Lookup) -> Result<Parts> {
    match owner.is_stateful_set() {
        true => stateful_set::read(client, namespace, owner, lookup).await,
        false => other::read(client, namespace, owner, lookup).await,
    }
}

/// The workload as far as its Guard knows it. None if the Guard's owner has gone or is being deleted.
pub async fn of_guard(client: &Client, guard: &Guard) -> Result<Option<Parts>> {
    let lookup = Lookup { names: guard.ledger.gates.pods.clone(), ..Default::default() };
    let parts = read(client, &guard.namespace, &guard.target, &lookup).await?;
    Ok(Some(parts).filter(|parts| parts.owner.uid == guard.target.uid && !parts.is_orphaned() && !parts.is_deleting()))
}

/// Every workload that a policy with this selector would guard, with only the pods that match it.
pub async fn selected(client: &Client, namespace: &str, selector: &Selector) -> Result<Vec<Parts>> {
    let matching = live::matching_pods(client, namespace, std::slice::from_ref(selector));
    let (sets, pods) = tokio::try_join!(stateful_set::all(client, namespace), matching)?;
    let sets = sets.into_iter().map(|set| parts_of_set(&set.owner(), Some(set), pods.iter().cloned()));
    let sets =
        sets.filter(|parts| !parts.is_deleting() && selects_workload(selector, parts.set.as_deref(), &parts.pods));
    Ok(sets.chain(other::group(&pods)).collect())
}

/// Whether the Guard holds the pod of this name.
pub fn covers(guard: &Guard, pod: &str) -> bool {
    let covers = if guard.target.is_stateful_set() { stateful_set::covers } else { other::covers };
    guard.ledger.gates.holds && covers(guard, pod)
}
