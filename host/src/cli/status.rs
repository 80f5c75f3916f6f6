//! `offramp status`.

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::ListParams;
use kube::runtime::{WatchStreamExt, watcher};
use serde::Serialize;

use super::forecast;
use super::local::SandboxArgs;
use super::output::{Output, json, print, table};
use crate::config::policy::{CLUSTER_LABEL, LABEL};
use crate::domain::model::{Ledger, Owner, spell};
use crate::k8s::workload;
use crate::k8s::{self, Connection, Guard, Observation, PolicyReport, PolicyStatus, timed};
use crate::support::sync::now;

#[derive(clap::Args)]
pub struct Args {
    /// [default: the context's]
    #[arg(short, long, value_parser = crate::config::names::namespace)]
    namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
    /// Print again whenever something changes
    #[arg(short, long, conflicts_with = "node")]
    watch: bool,
    /// Forecast what draining this node would wait for, changing nothing
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    observed: Vec<Observation>,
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
        let rows = forecast::of_node(&client, args.namespace.as_deref(), node, &args.sandbox).await?;
        return print(if args.output == Output::Json { json(&rows)? } else { forecast::render(node, &rows) });
    }
    let namespace = (!args.all_namespaces).then(|| args.namespace.as_deref().unwrap_or(client.default_namespace()));
    let changes = [Guard::api(&client, namespace), PolicyStatus::api(&client, namespace)];
    let mut changes =
        futures::stream::select_all(changes.map(|api| watcher(api, Default::default()).default_backoff().boxed()))
            .ready_chunks(1000);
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
    let all = ListParams::default();
    let guards = match timed(Guard::api(client, namespace).list(&all)).await {
        Err(error) if k8s::code(&error) == Some(404) => {
            anyhow::bail!("Offramp is not installed here; apply `offramp install`")
        }
        listed => listed.context("cannot list Guards")?,
    };
    let key = |metadata: &kube::api::ObjectMeta| {
        (metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
    };
    let statuses = timed(PolicyStatus::api(client, namespace).list(&all)).await?;
    let mut reports: BTreeMap<_, _> = statuses
        .iter()
        .map(|status| {
            let policy = (status.metadata.namespace.clone().unwrap_or_default(), PolicyStatus::policy_of(status));
            (policy, (PolicyStatus::read(status), PolicyStatus::observed(status)))
        })
        .collect();
    // Someone who cannot read ConfigMaps still gets the rest.
    let (api, mut maps) = (k8s::scoped::<ConfigMap>(client, namespace), Vec::new());
    for label in [LABEL, CLUSTER_LABEL] {
        maps.extend(
            timed(api.list_metadata(&all.clone().labels(&format!("{label}=true")))).await.into_iter().flatten(),
        );
    }
    for map in maps {
        let (report, _) = reports.entry(key(&map.metadata)).or_default();
        if map.metadata.resource_version.as_ref() != Some(&report.observed_version) {
            report.message = "no host has loaded this version yet; is one running?".into();
        }
    }
    let mut guards: Vec<Guard> = guards.into_iter().map(Guard::read).filter(Guard::has_workload).collect();
    note_unattended(client, namespace, &mut guards).await;
    let guarded = |guard: Guard| {
        let Guard { namespace, name, target, mut ledger, damage, .. } = guard;
        ledger.problems.extend(damage.map(|damage| format!("its Guard cannot be read: {damage}")));
        ledger.history.clear();
        Guarded { namespace, name, target, ledger }
    };
    Ok(Status {
        policies: reports
            .into_iter()
            .map(|((namespace, name), (report, observed))| Policy { namespace, name, report, observed })
            .collect(),
        guards: guards.into_iter().map(guarded).collect(),
    })
}

/// A host that is down or stalled cannot say so in a Guard, so this compares each with its set. Someone who cannot read
/// StatefulSets still gets the rest.
async fn note_unattended(client: &Client, namespace: Option<&str>, guards: &mut [Guard]) {
    let sets = timed(k8s::scoped::<StatefulSet>(client, namespace).list(&ListParams::default())).await;
    let is_changing = |set: &StatefulSet| {
        let (wanted, status) =
            (set.spec.as_ref().and_then(|spec| spec.replicas), set.status.clone().unwrap_or_default());
        status.observed_generation != set.metadata.generation
            || [Some(status.replicas), status.updated_replicas] != [wanted; 2]
    };
    let mut changing: HashSet<String> =
        sets.into_iter().flatten().filter(is_changing).filter_map(|set| set.metadata.uid).collect();
    if guards.iter().any(|guard| guard.ledger.holds_deployment) {
        let deployments = timed(k8s::scoped::<Deployment>(client, namespace).list(&ListParams::default())).await;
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
        let due = crate::domain::plan::held_pod(&parts.into_view(now()), &guard.ledger);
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
    let header = |titles: &[&str]| vec![titles.iter().map(ToString::to_string).collect::<Vec<_>>()];
    let mut policies = header(&["POLICY", "STATE", "PODS", "INTERFACES", "MESSAGE"]);
    let mut observations = header(&["OBSERVED", "AGO", "OUTCOME", "MESSAGE"]);
    for Policy { namespace, name, report, observed } in &status.policies {
        for Observation { at, pod, outcome, message } in observed {
            let ago = spell(now().since(*at) / 1000 * 1000);
            observations.push(vec![named(namespace, pod), ago, outcome.clone(), message.clone()]);
        }
        let PolicyReport { state, matched_pods, interfaces, message, .. } = report;
        policies.push(vec![
            named(namespace, name),
            format!("{state:?}"),
            matched_pods.to_string(),
            interfaces.join(","),
            message.clone(),
        ]);
    }
    let mut pods = header(&["POD", "CAUSE", "PHASE", "FOR", "STATUS"]);
    let mut problems = String::new();
    for Guarded { namespace, name, ledger, .. } in &status.guards {
        for p in ledger.at_work() {
            let age = spell(now().since(p.since) / 1000 * 1000);
            pods.push(vec![
                named(namespace, &p.pod),
                p.cause.to_string(),
                format!("{:?}", p.phase()),
                age,
                p.status.clone(),
            ]);
        }
        for queued in &ledger.queue {
            pods.push(vec![
                named(namespace, &queued.pod),
                queued.cause.to_string(),
                "Queued".into(),
                "-".into(),
                queued.status.clone(),
            ]);
        }
        problems.extend(
            ledger
                .problems
                .iter()
                .map(|problem| format!("{}: {}\n", named(namespace, name), crate::domain::text::line(problem, 1000))),
        );
    }
    let place = namespace.unwrap_or("any namespace");
    let policies = if policies.len() > 1 { table(&policies) } else { format!("No policies in {place}.\n") };
    let pods = if pods.len() > 1 {
        table(&pods)
    } else if !problems.is_empty() {
        String::new()
    } else {
        format!("Nothing is leaving; guarded workloads: {}.\n", status.guards.len())
    };
    let observations = if observations.len() > 1 { format!("\n{}", table(&observations)) } else { String::new() };
    format!("{policies}\n{pods}{problems}{observations}")
}
