//! Reads objects from the API server itself.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::ListParams;
use kube::{Api, Client};

use super::{Guard, GuardObject, LeanPod, convert, scoped, timed};
use crate::domain::model::{Claim, Owner, Pod, Selector, Set, sort_pods};

const PAGE: u32 = 500;

/// Lists the objects that a field selector matches, and keeps only what `read` makes of each.
pub async fn paged<K, T>(api: Api<K>, fields: &str, read: impl FnMut(K) -> T) -> Result<Vec<T>>
where
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    paged_by(api, ListParams::default().fields(fields).limit(PAGE), read).await
}

pub async fn paged_by<K, T>(api: Api<K>, mut params: ListParams, mut read: impl FnMut(K) -> T) -> Result<Vec<T>>
where
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    let mut all = Vec::new();
    loop {
        let page = timed(api.list(&params)).await?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        all.extend(page.items.into_iter().map(&mut read));
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

pub async fn guard(client: &Client, namespace: &str, name: &str) -> Result<Option<Guard>> {
    Ok(timed(scoped::<GuardObject>(client, Some(namespace)).get_opt(name)).await?.map(Guard::read))
}

/// Those of workloads, in one namespace or in all.
pub async fn guards(client: &Client, namespace: Option<&str>) -> Result<Vec<Guard>> {
    let listed = timed(scoped::<GuardObject>(client, namespace).list(&ListParams::default())).await?;
    Ok(listed.into_iter().map(Guard::read).filter(Guard::has_workload).collect())
}

pub async fn set(client: &Client, namespace: &str, name: &str) -> Result<Option<Set>> {
    Ok(timed(Api::<StatefulSet>::namespaced(client.clone(), namespace).get_opt(name)).await?.map(convert::set))
}

pub async fn claims(client: &Client, namespace: &str, set: &Set) -> Result<Vec<Claim>> {
    let api = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace);
    let all = timed(api.list(&ListParams::default())).await?.into_iter().filter_map(convert::claim);
    Ok(all.filter(|claim| convert::is_claim_of(set, &claim.name)).collect())
}

pub async fn pod(client: &Client, namespace: &str, name: &str) -> Result<Option<Pod>> {
    Ok(timed(Api::<LeanPod>::namespaced(client.clone(), namespace).get_opt(name)).await?.map(Pod::from))
}

/// The owner's pods that match any of the selectors, in a view's order.
pub async fn pods(client: &Client, namespace: &str, owner: &Owner, selectors: &[Selector]) -> Result<Vec<Arc<Pod>>> {
    let mut pods = matching_pods(client, namespace, selectors).await?;
    pods.retain(|pod| pod.holder().is_some_and(|controller| controller.uid == owner.uid));
    // The API server puts db-10 before db-2.
    sort_pods(&mut pods);
    Ok(pods)
}

/// Whoever owns them.
pub async fn matching_pods(client: &Client, namespace: &str, selectors: &[Selector]) -> Result<Vec<Arc<Pod>>> {
    let api = Api::<LeanPod>::namespaced(client.clone(), namespace);
    let (mut pods, mut seen) = (Vec::new(), HashSet::new());
    for selector in selectors {
        let listed = timed(api.list(&ListParams::default().labels(&selector.with_withheld().query()))).await?;
        let matching = listed.into_iter().map(Pod::from).filter(|pod| selector.matches(&pod.labels));
        pods.extend(matching.filter(|pod| seen.insert(pod.uid.clone())).map(Arc::new));
    }
    Ok(pods)
}

/// Words a failed list of Guards for someone who ran a command.
pub fn unlisted_guards(error: anyhow::Error) -> anyhow::Error {
    match super::code_of(&error) {
        Some(404) => anyhow::anyhow!("Offramp is not installed here; apply `offramp install`"),
        _ => error.context("cannot list Guards"),
    }
}
