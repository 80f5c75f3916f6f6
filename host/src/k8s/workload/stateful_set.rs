//! A StatefulSet, which says itself which pods are its own.

use std::sync::Arc;

use anyhow::Result;
use kube::Client;

use super::Parts;
use crate::domain::model::{Owner, split_ordinal};
use crate::k8s::{Guard, live};

pub async fn read(client: &Client, namespace: &str, owner: &Owner) -> Result<Option<Parts>> {
    let Some(set) = live::set(client, namespace, &owner.name).await?.filter(|set| !set.deleting) else {
        return Ok(None);
    };
    let owner = set.owner();
    let pods = live::pods(client, namespace, &owner, std::slice::from_ref(&set.selector)).await?;
    Ok(Some(Parts { owner, set: Some(Arc::new(set)), pods }))
}

pub fn covers(guard: &Guard, pod: &str) -> bool {
    split_ordinal(pod).is_some_and(|(set, _)| set == guard.target.name)
}
