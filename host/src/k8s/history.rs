//! The History resource, which stores an [`Archive`]. It has the name of its workload's Guard, and outlives that.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kube::api::PostParams;
use kube::{Client, CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Guard, Writer, code_of, live, scoped, timed};
use crate::config::names::guard_name;
use crate::domain::model::{Archive, Owner, PastDeparture};

/// Its status is read apart, so that a damaged one fails no list.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize)]
#[kube(group = "offramp.dev", version = "v1", kind = "History", root = "HistoryObject", plural = "histories")]
#[kube(namespaced, status = "Value", schema = "disabled")]
pub struct HistorySpec {
    target: Owner,
}

/// All that is on record of one workload.
pub struct History {
    pub namespace: String,
    pub target: Owner,
    pub archive: Archive,
}

impl History {
    fn of(object: HistoryObject) -> Self {
        let archive = object.status.as_ref().and_then(|it| Archive::deserialize(it).ok()).unwrap_or_default();
        Self { namespace: object.namespace().unwrap_or_default(), target: object.spec.target, archive }
    }

    /// Joins what the Guards have to what has been archived, which is read last since records move that way.
    pub async fn list(client: &Client, namespace: Option<&str>, name: Option<&str>) -> Result<Vec<Self>> {
        let named = name.map(|name| format!("metadata.name={name}")).unwrap_or_default();
        let guards =
            live::paged(scoped(client, namespace), &named, Guard::read).await.map_err(live::unlisted_guards)?;
        let archived = match live::paged(scoped(client, namespace), &named, Self::of).await {
            Err(error) if code_of(&error) == Some(404) => Vec::new(),
            listed => listed.context("cannot list Histories")?,
        };
        let mut all: BTreeMap<_, _> =
            archived.into_iter().map(|it| ((it.namespace.clone(), guard_name(&it.target)), it)).collect();
        for Guard { namespace, name, target, ledger, .. } in guards.into_iter().filter(Guard::has_workload) {
            let empty = Self { namespace: namespace.clone(), target, archive: Archive::default() };
            let latest = ledger.history.into_iter().map(std::sync::Arc::unwrap_or_clone);
            all.entry((namespace, name)).or_insert(empty).archive.add(latest);
        }
        Ok(all.into_values().collect())
    }

    pub async fn add(writer: &Writer, namespace: &str, target: &Owner, departures: &[PastDeparture]) -> Result<()> {
        let (api, name) = (scoped::<HistoryObject>(&writer.client, Some(namespace)), guard_name(target));
        let stored = timed(api.get_opt(&name)).await?;
        let version = stored.as_ref().and_then(ResourceExt::resource_version);
        // One that has another owner is about to be collected. One that has none was left for this workload.
        let own = stored.filter(|it| it.owner_references().iter().all(|owner| owner.uid == target.uid));
        let mut archive = own.map(|it| Self::of(it).archive).unwrap_or_default();
        archive.add(departures.iter().cloned());
        archive.trim();

        let mut object =
            HistoryObject::new(&name, HistorySpec { target: Owner { controller: false, ..target.clone() } });
        object.metadata.owner_references = super::fields::owned_by(target);
        (object.metadata.resource_version, object.status) = (version, Some(json!(archive)));
        match object.metadata.resource_version {
            Some(_) => writer.write(api.replace(&name, &PostParams::default(), &object)).await.map(drop),
            None => writer.write(api.create(&PostParams::default(), &object)).await.map(drop),
        }
    }
}
