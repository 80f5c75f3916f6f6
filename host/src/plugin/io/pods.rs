//! Reads what the caches leave out of a pod, and lists companions. Nothing here leaves the call's namespace but the
//! read of one label of a pod's node.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client};

use super::errors::failed;
use crate::domain::model::{Pod, PodDetails, Selector, ZONE_LABEL, sort_pods};
use crate::k8s::{LeanPod, code, convert};
use crate::plugin::guest::limits::COMPANIONS;
use crate::plugin::sandbox::{IoError, MAX_REPLY, json_size};

pub async fn details(client: &Client, namespace: &str, pod: &Pod) -> Result<PodDetails, IoError> {
    let current = Api::<core::Pod>::namespaced(client.clone(), namespace).get_opt(&pod.name).await.map_err(failed)?;
    let same = current.filter(|current| current.metadata.uid.as_ref() == Some(&pod.uid));
    same.map(convert::details).ok_or_else(|| IoError::Unreachable(format!("{} has gone", pod.name)))
}

pub async fn zone(client: &Client, pod: &Pod) -> Result<Option<String>, IoError> {
    let own = pod.labels.get(ZONE_LABEL);
    let Some(node) = pod.node.as_ref().filter(|_| own.is_none()) else { return Ok(own.cloned()) };
    match Api::<core::Node>::all(client.clone()).get_metadata(node).await {
        Ok(node) => Ok(node.metadata.labels.and_then(|mut labels| labels.remove(ZONE_LABEL))),
        Err(error) if code(&error) == Some(403) => Err(IoError::Denied(format!(
            "the zone of {} is on its node, and the host may not get nodes; grant it that, or label the pod {ZONE_LABEL}",
            pod.name
        ))),
        Err(error) => Err(failed(error)),
    }
}

/// All of them or an error, since a plugin may count them.
pub async fn companions(client: &Client, namespace: &str, selector: &Selector) -> Result<Vec<Arc<Pod>>, IoError> {
    let (api, query) = (Api::<LeanPod>::namespaced(client.clone(), namespace), selector.query());
    let mut params = ListParams::default().labels(&selector.with_withheld().query()).limit(50);
    let (mut pods, mut size) = (Vec::new(), 0);
    loop {
        let page = api.list(&params).await.map_err(failed)?;
        for pod in page.items.into_iter().map(Pod::from).filter(|pod| selector.matches(&pod.labels)) {
            size += json_size(&pod);
            pods.push(Arc::new(pod));
        }
        if pods.len() > COMPANIONS {
            let why = format!("more than {COMPANIONS} pods match {query}; narrow the selector in allow.companions");
            return Err(IoError::TooLarge(why));
        }
        if size > MAX_REPLY {
            return Err(IoError::reply_too_large(format!("the list of pods that match {query}")));
        }
        let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else { break };
        params = params.continue_token(&token);
    }
    sort_pods(&mut pods);
    Ok(pods)
}
