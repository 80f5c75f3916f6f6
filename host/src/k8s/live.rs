//! Reads a workload from the API server itself. Nothing is stored or deleted on a cache's word.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::ListParams;
use kube::{Api, Client};

use super::{Guard, LeanPod, convert, timed};
use crate::domain::model::{Owner, Pod, Selector, Set, sort_pods};

pub async fn guard(client: &Client, namespace: &str, name: &str) -> Result<Option<Guard>> {
    Ok(timed(Guard::api(client, Some(namespace)).get_opt(name)).await?.map(Guard::read))
}

pub async fn set(client: &Client, namespace: &str, name: &str) -> Result<Option<Set>> {
    Ok(timed(Api::<StatefulSet>::namespaced(client.clone(), namespace).get_opt(name)).await?.map(convert::set))
}

pub async fn pod(client: &Client, namespace: &str, name: &str) -> Result<Option<Pod>> {
    Ok(timed(Api::<LeanPod>::namespaced(client.clone(), namespace).get_opt(name)).await?.map(Pod::from))
}

/// The owner's pods that match any of the selectors, in a view's order.
pub async fn pods(client: &Client, namespace: &str, owner: &Owner, selectors: &[Selector]) -> Result<Vec<Arc<Pod>>> {
    let api = Api::<LeanPod>::namespaced(client.clone(), namespace);
    let (mut pods, mut seen) = (Vec::new(), HashSet::new());
    for selector in selectors {
        for pod in timed(api.list(&ListParams::default().labels(&selector.query()))).await?.into_iter().map(Pod::from) {
            if pod.controller().is_some_and(|it| it.uid == owner.uid) && seen.insert(pod.uid.clone()) {
                pods.push(Arc::new(pod));
            }
        }
    }
    // The API server puts db-10 before db-2.
    sort_pods(&mut pods);
    Ok(pods)
}

/// A Guard's set, if it has one, and its pods in a view's order.
pub async fn workload(client: &Client, guard: &Guard) -> Result<(Option<Arc<Set>>, Vec<Arc<Pod>>)> {
    let Guard { namespace, target, .. } = guard;
    if !target.is_stateful_set() {
        let reads: Vec<_> = guard.ledger.gates.pods.iter().map(|name| pod(client, namespace, name)).collect();
        let found: Vec<_> = stream::iter(reads).buffered(16).try_collect().await?;
        let mut pods: Vec<_> = found.into_iter().flatten().map(Arc::new).collect();
        sort_pods(&mut pods);
        return Ok((None, pods));
    }
    let Some(set) = set(client, namespace, &target.name).await? else { return Ok((None, Vec::new())) };
    let pods = pods(client, namespace, target, std::slice::from_ref(&set.selector)).await?;
    Ok((Some(Arc::new(set)), pods))
}
