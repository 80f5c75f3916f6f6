//! Stores a [`HeldList`] as a Guard. The gates read Guards of a workload too, so one kind of parameter serves for both.

use anyhow::{Result, ensure};
use kube::Client;
use serde_json::json;

use super::{Guard, Writer, is_stale, live};
use crate::config::names::{CLUSTER_HELD_LIST, LISTED};
use crate::domain::model::{HeldList, Ledger, Owner};

/// Writes the list over the one that was read, or creates it.
pub async fn store(
    client: &Client,
    namespace: &str,
    name: &str,
    list: &HeldList,
    over: Option<&Guard>,
) -> Result<Guard> {
    let target =
        Owner { api_version: "v1".into(), kind: "Namespace".into(), name: namespace.into(), ..Owner::default() };
    let mut object = Guard::object(&target, &Ledger::default(), over)?;
    (object.metadata.name, object.metadata.owner_references) = (Some(name.into()), None);
    object.metadata.labels = (name == CLUSTER_HELD_LIST).then(|| [(LISTED.into(), "cluster".into())].into());
    object.spec.0 = json!(list);
    let spec = &mut object.spec.0;
    (spec["target"], spec["holds"], spec["holdsEvictions"]) = (json!(target), false.into(), true.into());
    object.status.get_or_insert_default()["summary"] = "lists what the gates hold".into();
    let stored = Writer::put(client, namespace, object).await?;
    ensure!(
        stored.held == *list,
        "the Guard CRD is of an earlier release; run `offramp install --crds-only | kubectl apply -f -`"
    );
    Ok(stored)
}

/// Changes the list as it is now, whoever else is writing it.
pub async fn change(client: &Client, namespace: &str, name: &str, change: impl Fn(&mut HeldList)) -> Result<Guard> {
    loop {
        let over = live::guard(client, namespace, name).await?;
        let mut list = over.as_ref().map(|guard| guard.held.clone()).unwrap_or_default();
        change(&mut list);
        match store(client, namespace, name, &list, over.as_ref()).await {
            Err(error) if is_stale(&error) => {}
            stored => return stored,
        }
    }
}
