//! The checks of the cluster, and of the parts that every install has.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingAdmissionPolicy};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::findings::{APPLY, Finding};
use crate::config::names::{GROUP, HOST, Install};
use crate::k8s::probe::{self, Probed};
use crate::k8s::{convert, timed};

const OLDEST_MINOR: u32 = 30;

pub async fn version(client: &Client) -> Result<Finding> {
    let version = timed(client.apiserver_version()).await.context("cannot reach the API server")?;
    // Managed clusters write a minor version as "30+".
    Ok(match version.minor.trim_end_matches('+').parse::<u32>() {
        Ok(minor) if minor < OLDEST_MINOR => Finding::broken(
            format!("Kubernetes {} has no ValidatingAdmissionPolicies", version.git_version),
            format!("upgrade the cluster to 1.{OLDEST_MINOR} or later"),
        ),
        _ => Finding::Fine(format!("Kubernetes {}", version.git_version)),
    })
}

pub async fn crds(client: &Client) -> Result<Finding> {
    for (plural, newest_field) in [
        ("guards", "spec/properties/policies"),
        ("policystatuses", "status/properties/conditions"),
        ("histories", "status"),
    ] {
        let name = format!("{plural}.{GROUP}");
        let Some(crd) = timed(Api::<CustomResourceDefinition>::all(client.clone()).get_opt(&name)).await? else {
            return Ok(Finding::broken(format!("{name} is not installed"), APPLY));
        };
        if crd.metadata.deletion_timestamp.is_some() {
            return Ok(Finding::broken(format!("{name} is being deleted"), format!("once it has gone, {APPLY}")));
        }
        if json!(crd.spec.versions).pointer(&format!("/0/schema/openAPIV3Schema/properties/{newest_field}")).is_none() {
            let fix = "run `offramp install --crds-only | kubectl apply -f -`";
            return Ok(Finding::broken(format!("{name} is from an earlier release"), fix));
        }
    }
    Ok(Finding::Fine("all three are installed".into()))
}

/// A renewal is waited for, since this machine's clock may differ from the leader's.
pub async fn leader(client: &Client, install: &Install) -> Result<Finding> {
    let api = Api::<Lease>::namespaced(client.clone(), &install.namespace);
    let read = async || anyhow::Ok(timed(api.get_opt(HOST)).await?.and_then(|lease| lease.spec).unwrap_or_default());
    let first = read().await?;
    let lasts = first.lease_duration_seconds.unwrap_or(0).clamp(5, 60).unsigned_abs();
    let until = Instant::now() + Duration::from_secs(lasts.into());
    while Instant::now() < until {
        sleep(Duration::from_millis(250)).await;
        let lease = read().await?;
        if let Some(holder) = lease.holder_identity.filter(|it| !it.is_empty() && lease.renew_time != first.renew_time)
        {
            return Ok(Finding::Fine(format!("{} leads", holder.split('_').next().unwrap_or_default())));
        }
    }
    let namespace = &install.namespace;
    Ok(Finding::broken(
        format!("no host holds the lease in {namespace}"),
        format!("see `kubectl -n {namespace} describe pods` and their logs, or give the right --host-namespace"),
    ))
}

pub async fn has_webhook(client: &Client, install: &Install) -> Result<bool> {
    let configurations = Api::<MutatingWebhookConfiguration>::all(client.clone());
    Ok(timed(configurations.get_metadata_opt(&install.prefix())).await?.is_some())
}

pub async fn webhook(client: &Client, install: &Install) -> Result<Finding> {
    if !has_webhook(client, install).await? {
        return Ok(Finding::Skipped(
            "this install has none, so evictions and `kubectl delete pod` are not gated".into(),
        ));
    }
    Ok(match probe::ask(client, &install.namespace, Default::default()).await? {
        Probed::Answer(_) => Finding::Fine("the API server reaches it".into()),
        Probed::NoWebhook => Finding::broken("its configuration or the host is from an earlier release", APPLY),
        Probed::Unreachable(why) => {
            let fix = match &why {
                _ if why.contains("x509") => {
                    "restart the host, or with cert-manager see `kubectl describe certificate offramp-tls`"
                }
                _ if why.contains("no endpoints") || why.contains("refused") => "get the host's pods running and ready",
                _ => {
                    "let the control plane reach the host's webhook port in the firewall and in any NetworkPolicy; \
                      on a private GKE cluster, install with --webhook-port 10250 or the chart's webhook.port"
                }
            };
            Finding::broken(
                format!("the API server cannot reach it, so guarded pods cannot be evicted or deleted: {why}"),
                fix,
            )
        }
    })
}

/// At least one, with Kubernetes' own last.
pub async fn served_namespaces(
    client: &Client,
    install: &Install,
    only: Option<&str>,
) -> Result<Result<Vec<String>, Finding>> {
    let name = format!("{}-pods", install.prefix());
    let Some(gate) = timed(Api::<ValidatingAdmissionPolicy>::all(client.clone()).get_opt(&name)).await? else {
        return Ok(Err(Finding::broken(format!("there is no ValidatingAdmissionPolicy {name}"), APPLY)));
    };
    let scope =
        convert::selector(gate.spec.and_then(|spec| spec.match_constraints?.namespace_selector).unwrap_or_default());
    let all = timed(Api::<Namespace>::all(client.clone()).list_metadata(&Default::default())).await?;
    let served = all.iter().filter(|it| it.metadata.deletion_timestamp.is_none() && scope.matches(it.labels()));
    let mut served: Vec<String> =
        served.map(ResourceExt::name_any).filter(|name| only.is_none_or(|only| only == name)).collect();
    served.sort_by_key(|name| name.starts_with("kube-"));
    if served.is_empty() {
        let why = only
            .map_or("this install serves no namespace".into(), |only| format!("this install does not serve {only}"));
        return Ok(Err(Finding::broken(
            why,
            format!("make a namespace that matches `{}`, or change the install", scope.query()),
        )));
    }
    Ok(Ok(served))
}
