//! `offramp release KIND/NAME` gives a whole workload back to Kubernetes, which then scales and rolls it at its own pace.
//! That lasts until a host leads again. The pods that a scale-down is holding keep their claims.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::releaser::Releaser;
use crate::cli::output::print;
use crate::cli::traces;
use crate::cli::wait::Workload;
use crate::config::names::HELD_LIST;
use crate::domain::model::{HeldList, WOKEN};
use crate::k8s::workload::{self, Parts};
use crate::k8s::{Guard, Writer, gone, held_list, live, reference_to, timed};
use crate::support::sync::now;

/// Long enough for a busy host to put the list back.
const HOST_ANSWERS: Duration = Duration::from_secs(8);
/// Long enough for the gates to read the list.
const LIST_SETTLES: Duration = Duration::from_secs(2);

pub async fn run(releaser: &Releaser, namespace: &str, named: &Workload) -> Result<()> {
    let client = &releaser.client;
    let what = format!("{} {}", named.resource.kind, named.name);
    let guards = live::guards(client, Some(namespace)).await.map_err(live::unlisted_guards)?;
    let guard = guards.into_iter().find(|guard| named.is(&guard.target) && guard.ledger.gates.holds);
    let owner = match &guard {
        Some(guard) => guard.target.clone(),
        // It may have been made while no host ran.
        None => named.owner(),
    };
    let parts = workload::read(client, namespace, &owner, &Default::default()).await?;
    if parts.is_orphaned() || guard.is_none() && parts.pods.is_empty() {
        bail!("there is no {what} in {namespace} that Offramp holds");
    }
    if live::guard(client, namespace, HELD_LIST).await?.is_none() {
        bail!("nothing is held in {namespace}");
    }

    let ledger = guard.as_ref().map(|guard| guard.ledger.clone()).unwrap_or_default();
    // Telling whether a host runs takes a write.
    if releaser.dry_run {
        return print(match Vec::from_iter(ledger.refused.into_keys()).join(", ") {
            refused if refused.is_empty() => format!("would release {what} if no host leads, and else refuse to\n"),
            refused => format!("would end the wait of {what} for the refused policy {refused}\n"),
        });
    }
    let has_host = has_host(client, namespace).await.context("cannot write the held list")?;
    if has_host && ledger.refused.is_empty() {
        bail!("a host is running, and would hold {what} again; release its pods, or delete its policy");
    }
    let stays_held = !ledger.refused.is_empty() && !ledger.policies.is_empty();
    // The claims come first: once the workload is free, its pods may be gone in a moment.
    let kept = if stays_held { Vec::new() } else { keep_surplus_claims(client, namespace, &parts).await? };
    let forget = |guard: Option<&Guard>| {
        let mut ledger = guard?.ledger.clone();
        ledger.forget_refused(|_| true);
        Some(ledger)
    };
    Writer::change_without_lease(client, namespace, &owner, guard, forget).await.context("cannot write its Guard")?;
    for policy in ledger.refused.keys() {
        print(format!("{what} no longer waits for the refused policy {policy}\n"))?;
    }
    if stays_held {
        return Ok(());
    }

    if !has_host {
        let controllers = || parts.pods.iter().filter_map(|pod| Some(pod.controller()?.uid.clone()));
        let free =
            |list: &mut HeldList| list.free(&parts.owner, &ledger, controllers().chain([parts.owner.uid.clone()]));
        held_list::change(client, namespace, HELD_LIST, free).await.context("cannot write the held list")?;
    }
    tokio::time::sleep(LIST_SETTLES).await;
    wake_controllers(client, namespace, &parts).await?;
    let names = Vec::from_iter(kept.iter().map(ResourceExt::name_any)).join(", ");
    let fate = if kept.is_empty() { String::new() } else { format!(", keeping {names}") };
    let until = if has_host { "it has a policy" } else { "a host leads" };
    let message =
        format!("released {what}{fate}: until {until}, Kubernetes scales and rolls it, and its pods go undrained");
    releaser.leave_event(reference_to(namespace, &parts.owner), &format!("{} {message}", releaser.user)).await;
    print(message + "\n")
}

/// A leader takes out of the list whatever has been freed. Trying that with the workload would let its pods go.
async fn has_host(client: &Client, namespace: &str) -> Result<bool> {
    let nobody = format!("nobody-{}", now().0);
    held_list::change(client, namespace, HELD_LIST, |list| list.freed.extend([nobody.clone()])).await?;
    let until = Instant::now() + HOST_ANSWERS;
    while live::guard(client, namespace, HELD_LIST).await?.is_some_and(|list| list.held.freed.contains(&nobody)) {
        if Instant::now() > until {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(true)
}

async fn keep_surplus_claims(client: &Client, namespace: &str, parts: &Parts) -> Result<Vec<PersistentVolumeClaim>> {
    let (set, mut kept) = (parts.kind.set(), Vec::new());
    for pod in parts.pods.iter().filter(|pod| pod.is_staying() && parts.kind.is_out_of_range(pod.ordinal)) {
        for claim in traces::claims_of(client, namespace, &pod.name, set).await? {
            traces::keep(client, &claim, &pod.uid, set.is_some_and(|set| set.deletes_claims)).await?;
            kept.push(claim);
        }
    }
    Ok(kept)
}

/// A controller that has been refused backs off, and any change to one of its pods wakes it.
async fn wake_controllers(client: &Client, namespace: &str, parts: &Parts) -> Result<()> {
    let (pods, mut woken) = (Api::<Pod>::namespaced(client.clone(), namespace), Vec::new());
    for pod in parts.pods.iter().filter(|pod| pod.is_staying()) {
        if !woken.contains(&pod.controller()) {
            woken.push(pod.controller());
            let patch = Patch::Merge(json!({"metadata": {"annotations": {WOKEN: now().to_string()}}}));
            gone(timed(pods.patch_metadata(&pod.name, &PatchParams::default(), &patch)).await.map_err(Into::into))?;
        }
    }
    Ok(())
}
