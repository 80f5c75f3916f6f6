//! Finds the guarded pods on a node, for the commands that take `--node`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::config::names::guard_name;
use crate::domain::model::Pod;
use crate::k8s::{self, Guard, convert, live, timed, workload};

/// Those that are released or terminating are left out.
pub async fn guarded_pods(client: &Client, namespace: Option<&str>, node: &str) -> Result<Vec<(Guard, Arc<Pod>)>> {
    ensure!(crate::config::policy::is_dns_name(node), "`{node}` is not a node's name");
    let (api, on_node) =
        (k8s::scoped::<core::Pod>(client, namespace), ListParams::default().fields(&format!("spec.nodeName={node}")));
    let listed = timed(api.list(&on_node)).await.context("cannot list the node's pods; try -n")?;
    if listed.items.is_empty() {
        let found = timed(Api::<core::Node>::all(client.clone()).get_metadata_opt(node)).await;
        ensure!(!found.is_ok_and(|node| node.is_none()), "there is no node {node}");
    }
    let mut guarded = Vec::new();
    for object in listed {
        let namespace = object.metadata.namespace.clone().unwrap_or_default();
        let pod = Arc::new(convert::pod(object));
        let Some(controller) = pod.holder().filter(|_| pod.is_staying() && !pod.is_released()) else { continue };
        let name = guard_name(&workload::owner_of(client, &namespace, controller).await?);
        let holds = |guard: &Guard| guard.ledger.gates.holds && guard.ledger.guards(&pod);
        let guard = live::guard(client, &namespace, &name).await?.filter(holds);
        guarded.extend(guard.map(|guard| (guard, pod)));
    }
    Ok(guarded)
}
