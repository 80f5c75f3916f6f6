//! `offramp history` shows the departures that the Guards have kept.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::output::{Output, json, print, table};
use super::scope::Scope;
use super::wait::Workload;
use crate::domain::model::{Ending, PastDeparture, Time, spell};
use crate::k8s::{Connection, History};

/// A table shows this many characters of a digest.
const SHORT_DIGEST: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// A StatefulSet, Deployment or DaemonSet, such as statefulset/db, or a pod, such as pod/db-2 [default: all]
    #[arg(value_name = "KIND/NAME", value_parser = Subject::parse)]
    subject: Option<Subject>,
    #[command(flatten)]
    scope: Scope,
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone)]
enum Subject {
    Workload(Workload),
    Pod(String),
}

impl Subject {
    fn workload(&self) -> Option<&Workload> {
        if let Self::Workload(workload) = self { Some(workload) } else { None }
    }

    fn parse(text: &str) -> Result<Self> {
        match text.split_once('/') {
            Some(("pod" | "pods" | "po", name)) => Ok(Self::Pod(name.into())),
            _ => Workload::parse(text).map(Self::Workload),
        }
    }
}

#[derive(Serialize)]
struct Row<'a> {
    namespace: &'a str,
    workload: String,
    /// None if it stayed, or was only observed.
    drained: Option<bool>,
    #[serde(flatten)]
    past: &'a PastDeparture,
}

impl<'a> Row<'a> {
    fn of(namespace: &'a str, workload: &str, past: &'a PastDeparture) -> Self {
        let ending = past.ending();
        let drained = (ending == Ending::Drained || ending.is_undrained()).then_some(ending == Ending::Drained);
        Self { namespace, workload: workload.into(), drained, past }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    let namespace = args.scope.resolve(&client);
    let (place, workload) = (namespace.unwrap_or("any namespace"), args.subject.as_ref().and_then(Subject::workload));
    // A Deployment's pods may be on record under its ReplicaSets.
    let name = workload.filter(|it| !it.owner().is_deployment()).map(Workload::guard_name);
    let mut histories = History::list(&client, namespace, name.as_deref()).await?;
    if let Some(workload) = workload {
        histories.retain(|history| workload.is(&history.target));
        let (kind, name) = (&workload.resource.kind, &workload.name);
        ensure!(!histories.is_empty(), "no policy guards a {kind} {name} in {place}, and nothing of one is on record");
    }
    let mut rows = Vec::new();
    for History { namespace, target, archive } in &histories {
        let workload = format!("{}/{}", target.kind, target.name);
        rows.extend(archive.departures.iter().map(|past| Row::of(namespace, &workload, past)));
    }
    let mut whose = workload.map(|it| format!(" of {}", it.name)).unwrap_or_default();
    if let Some(Subject::Pod(name)) = &args.subject {
        rows.retain(|row| row.past.pod == *name);
        whose = format!(" of {name}");
    }
    rows.sort_by_key(|row| row.past.summary.held_until);
    print(match args.output {
        Output::Json => json(&rows)?,
        Output::Table => render(&rows, namespace.is_none())
            .unwrap_or(format!("No finished departure{whose} is on record in {place}.\n")),
    })
}

fn render(rows: &[Row], names_namespaces: bool) -> Option<String> {
    let cells = |Row { namespace, past, drained, .. }: &Row| {
        let PastDeparture { pod, cause, outcome, summary, .. } = past;
        let policies: Vec<String> = summary.policies.iter().map(|policy| shorten(policy)).collect();
        [
            summary.held_until.map(|time| Time(time.0 / 1000 * 1000).to_string()).unwrap_or_default(),
            if names_namespaces { format!("{namespace}/{pod}") } else { pod.clone() },
            cause.to_string(),
            if summary.by.is_empty() { "-".into() } else { summary.by.clone() },
            spell(summary.time_held()),
            outcome.clone(),
            drained.map_or("-", |drained| if drained { "yes" } else { "no" }).into(),
            policies.join(","),
            match summary.waited_for.is_empty() || summary.why.contains(&summary.waited_for) {
                true => summary.why.clone(),
                false => format!("{}; it had waited for: {}", summary.why, summary.waited_for),
            },
        ]
    };
    table(["TIME", "POD", "CAUSE", "ASKED BY", "HELD", "OUTCOME", "DRAINED", "POLICIES", "WHY"], rows.iter().map(cells))
}

fn shorten(policy: &str) -> String {
    match policy.split_once("=sha256:") {
        Some((name, hex)) => format!("{name}@{}", hex.chars().take(SHORT_DIGEST).collect::<String>()),
        None => policy.into(),
    }
}
