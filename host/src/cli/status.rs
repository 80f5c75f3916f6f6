//! `offramp status`.

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde::Serialize;

use super::forecast;
use super::local::SandboxArgs;
use super::output::{Output, json, print, table};
use super::scope::Scope;
use crate::config::names::{DEFAULT_NAMESPACE, Install};
use crate::config::policy::{CLUSTER_LABEL, LABEL};
use crate::domain::model::{Ledger, Owner, Queued, Time, spell};
use crate::domain::{plan, text};
use crate::k8s::{
    Connection, Guard, GuardObject, Observation, PolicyReport, PolicyStatus, live, scoped, timed, workload,
};
use crate::support::sync::now;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
    /// Print again whenever something changes
    #[arg(short, long, conflicts_with = "node")]
    watch: bool,
    /// Forecast what draining this node would wait for, changing nothing
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// With --node, the host's own namespace
    #[arg(long, env = "OFFRAMP_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = crate::config::names::namespace)]
    host_namespace: String,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

#[derive(PartialEq, Serialize)]
struct Status {
    policies: Vec<Policy>,
    guards: Vec<Guarded>,
}

#[derive(PartialEq, Serialize)]
struct Policy {
    namespace: String,
    name: String,
    #[serde(flatten)]
    report: PolicyReport,
}

#[derive(PartialEq, Serialize)]
struct Guarded {
    namespace: String,
    name: String,
    target: Owner,
    #[serde(flatten)]
    ledger: Ledger,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    if let Some(node) = &args.node {
        let install = Install { namespace: args.host_namespace, scope: Vec::new() };
        let rows = forecast::of_node(&client, args.scope.namespace.as_deref(), node, install, &args.sandbox).await?;
        return print(if args.output == Output::Json { json(&rows)? } else { forecast::render(node, &rows) });
    }
    let namespace = args.scope.resolve(&client);
    let guards = watcher(scoped::<GuardObject>(&client, namespace), Default::default()).default_backoff().map(drop);
    let policies = watcher(scoped::<PolicyStatus>(&client, namespace), Default::default()).default_backoff().map(drop);
    let mut changes = futures::stream::select(guards.boxed(), policies.boxed()).ready_chunks(1000);
    let mut shown = None;
    loop {
        let status = read(&client, namespace).await?;
        if shown.as_ref() != Some(&status) {
            if args.watch && args.output == Output::Table && std::io::stdout().is_terminal() {
                print!("\x1b[H\x1b[2J");
            } else if shown.is_some() && args.output == Output::Table {
                print("\n")?;
            }
            print(if args.output == Output::Json { json(&status)? } else { render(&status, namespace) })?;
        }
        shown = Some(status);
        if !args.watch || changes.next().await.is_none() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn read(client: &Client, namespace: Option<&str>) -> Result<Status> {
    let mut guards = live::guards(client, namespace).await.map_err(live::unlisted_guards)?;
    let statuses = timed(scoped::<PolicyStatus>(client, namespace).list(&ListParams::default())).await?;
    let mut reports: BTreeMap<_, _> =
        statuses.iter().map(|it| ((it.namespace().unwrap_or_default(), it.policy()), it.report())).collect();
    for label in [LABEL, CLUSTER_LABEL] {
        let (api, labelled) =
            (scoped::<ConfigMap>(client, namespace), ListParams::default().labels(&format!("{label}=true")));
        // Someone who cannot read ConfigMaps still gets the rest.
        for map in timed(api.list_metadata(&labelled)).await.into_iter().flatten() {
            let report = reports.entry((map.namespace().unwrap_or_default(), map.name_any())).or_default();
            if map.metadata.resource_version.as_ref() != Some(&report.observed_version) {
                report.message = "no host has loaded this version yet; is one running?".into();
            }
        }
    }
    note_unattended(client, namespace, &mut guards).await;
    let guarded = |guard: Guard| {
        let Guard { namespace, name, target, mut ledger, damage, .. } = guard;
        ledger.problems.extend(damage.map(|damage| format!("its Guard cannot be read: {damage}")));
        ledger.history.clear();
        Guarded { namespace, name, target, ledger }
    };
    let policies = reports.into_iter().map(|((namespace, name), report)| Policy { namespace, name, report }).collect();
    Ok(Status { policies, guards: guards.into_iter().map(guarded).collect() })
}

/// A host that is down or stalled cannot say so in a Guard, so this compares each with its set. Someone who cannot read
/// StatefulSets still gets the rest.
async fn note_unattended(client: &Client, namespace: Option<&str>, guards: &mut [Guard]) {
    let sets = timed(scoped::<StatefulSet>(client, namespace).list(&ListParams::default())).await;
    let is_changing = |set: &StatefulSet| {
        let (wanted, status) =
            (set.spec.as_ref().and_then(|spec| spec.replicas), set.status.clone().unwrap_or_default());
        status.observed_generation != set.metadata.generation
            || [Some(status.replicas), status.updated_replicas] != [wanted; 2]
    };
    let mut changing: HashSet<String> =
        sets.into_iter().flatten().filter(is_changing).filter_map(|set| set.metadata.uid).collect();
    if guards.iter().any(|guard| guard.ledger.holds_deployment) {
        let deployments = timed(scoped::<Deployment>(client, namespace).list(&ListParams::default())).await;
        let has_extra_pods = |it: &Deployment| {
            let status = it.status.clone().unwrap_or_default();
            [status.replicas, status.updated_replicas] != [it.spec.as_ref().and_then(|spec| spec.replicas); 2]
        };
        changing.extend(deployments.into_iter().flatten().filter(has_extra_pods).filter_map(|it| it.metadata.uid));
    }
    let is_idle = |ledger: &Ledger| {
        ledger.gates.holds && ledger.queue.is_empty() && !ledger.at_work().any(|it| it.takes_budget())
    };
    for guard in guards.iter_mut().filter(|guard| changing.contains(&guard.target.uid) && is_idle(&guard.ledger)) {
        let Ok(Some(parts)) = workload::of_guard(client, guard).await else { continue };
        let due = plan::held_pod(&parts.into_view(now()), &guard.ledger);
        guard.ledger.problems.extend(due.map(|pod| {
            format!(
                "{} is held and due to leave, and no host has taken it up yet; if that lasts, check the host's log",
                pod.name
            )
        }));
    }
}

fn render(status: &Status, namespace: Option<&str>) -> String {
    let named = |of: &str, name: &str| if namespace.is_some() { name.to_string() } else { format!("{of}/{name}") };
    let age = |since: Time| spell(now().since(since) / 1000 * 1000);
    let (mut policies, mut observations, mut pods, mut problems) = (Vec::new(), Vec::new(), Vec::new(), String::new());
    for Policy { namespace, name, report } in &status.policies {
        let PolicyReport { state, matched_pods, interfaces, message, observed, .. } = report.clone();
        let (name, state) = (named(namespace, name), format!("{state:?}"));
        policies.push([name, state, matched_pods.to_string(), interfaces.join(","), message]);
        for Observation { at, pod, outcome, message } in observed {
            observations.push([named(namespace, &pod), age(at), outcome, message]);
        }
    }
    for Guarded { namespace, name, ledger, .. } in &status.guards {
        for p in ledger.at_work() {
            let phase = format!("{:?}", p.phase());
            pods.push([named(namespace, &p.pod), p.cause.to_string(), phase, age(p.since), p.status.clone()]);
        }
        for Queued { pod, cause, status, since } in &ledger.queue {
            let waited = since.map_or("-".into(), age);
            pods.push([named(namespace, pod), cause.to_string(), "Queued".into(), waited, status.clone()]);
        }
        let line = |problem: &String| format!("{}: {}\n", named(namespace, name), text::line(problem, 1000));
        problems.extend(ledger.problems.iter().map(line));
    }
    let policies = table(["POLICY", "STATE", "PODS", "INTERFACES", "MESSAGE"], policies)
        .unwrap_or_else(|| format!("No policies in {}.\n", namespace.unwrap_or("any namespace")));
    let calm =
        problems.is_empty().then(|| format!("Nothing is leaving; guarded workloads: {}.\n", status.guards.len()));
    let pods = table(["POD", "CAUSE", "PHASE", "FOR", "STATUS"], pods).or(calm).unwrap_or_default();
    let observations = table(["OBSERVED", "AGO", "OUTCOME", "MESSAGE"], observations).map(|it| format!("\n{it}"));
    format!("{policies}\n{pods}{problems}{}", observations.unwrap_or_default())
}
