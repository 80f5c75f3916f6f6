//! `offramp wait` ends when a workload has reached its spec and its Guard has nothing left to do. `kubectl rollout
//! status` cannot tell, since it does not count the pods that a scale-down is holding.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::output::{Progress, print};
use crate::config::names::guard_name;
use crate::domain::model::{Owner, millis, spell};
use crate::domain::text;
use crate::k8s::workload::argo;
use crate::k8s::{Connection, Guard, code, code_of, explain, live, timed};

const PAUSE: Duration = Duration::from_millis(500);
/// However short the timeout, the first look gets this long.
const FIRST_LOOK: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A StatefulSet, Deployment, DaemonSet or Argo Rollout, such as statefulset/db
    #[arg(value_name = "KIND/NAME", value_parser = Workload::parse)]
    workload: Workload,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = crate::config::names::namespace)]
    namespace: Option<String>,
    /// Fail after this long, such as 30m [default: wait for ever]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone)]
pub(super) struct Workload {
    pub resource: ApiResource,
    pub name: String,
}

impl Workload {
    pub fn parse(text: &str) -> Result<Self> {
        let (kind, name) = text.split_once('/').context("write it as KIND/NAME, such as statefulset/db")?;
        let resource = match kind.to_lowercase().trim_end_matches(".apps").trim_end_matches(".argoproj.io") {
            "statefulset" | "statefulsets" | "sts" => ApiResource::erase::<StatefulSet>(&()),
            "deployment" | "deployments" | "deploy" => ApiResource::erase::<Deployment>(&()),
            "daemonset" | "daemonsets" | "ds" => ApiResource::erase::<DaemonSet>(&()),
            "rollout" | "rollouts" | "ro" => ApiResource::erase::<argo::Rollout>(&()),
            _ => bail!("the kind must be statefulset, deployment, daemonset or rollout"),
        };
        ensure!(crate::config::policy::is_dns_name(name), "that is not a workload's name");
        Ok(Self { resource, name: name.into() })
    }

    pub fn guard_name(&self) -> String {
        guard_name(&self.owner())
    }

    /// Its UID is not known.
    pub fn owner(&self) -> Owner {
        Owner { api_version: self.resource.api_version.clone(), ..Owner::of_apps(&self.resource.kind, &self.name, "") }
    }

    /// A Deployment that has no Guard of its own may still have those of its ReplicaSets.
    pub async fn guards(&self, client: &Client, namespace: &str) -> Result<Vec<Guard>> {
        let mut guards = match live::guard(client, namespace, &self.guard_name()).await? {
            Some(own) if self.is(&own.target) => vec![own],
            _ if self.resource.kind == "StatefulSet" => Vec::new(),
            _ => live::guards(client, Some(namespace)).await?,
        };
        guards.retain(|guard| self.is(&guard.target));
        Ok(guards)
    }

    /// Whether a Guard of this target is about its pods.
    pub fn is(&self, target: &Owner) -> bool {
        let is_its_replica_set = self.owner().is_deployment()
            && target.kind == "ReplicaSet"
            && target.name.rsplit_once('-').is_some_and(|(deployment, _)| deployment == self.name);
        is_its_replica_set || target.kind == self.resource.kind && target.name == self.name
    }
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    let what = format!("{} {}", args.workload.resource.kind, args.workload.name);
    let (began, mut last) = (Instant::now(), None);
    let deadline = args.timeout.and_then(|timeout| began.checked_add(timeout));
    let (progress, mut counts) = (Progress::new(), String::new());
    loop {
        let look = why_unsettled(&client, namespace, &args.workload, &mut counts);
        let looked = match deadline {
            Some(deadline) => timeout_at(deadline.max(began + FIRST_LOOK), look).await.ok(),
            None => Some(look.await),
        };
        let why = match looked {
            Some(Ok(None)) => break,
            Some(Ok(Some(why))) => why,
            // A wait of an hour must outlast an API server's restart.
            Some(Err(error)) if last.is_some() && is_passing(&error) => format!("cannot read it: {}", explain(&error)),
            Some(Err(error)) => return Err(error),
            None => last.clone().unwrap_or("the API server did not answer".into()),
        };
        let why = text::line(&why, 1000);
        ensure!(deadline.is_none_or(|deadline| Instant::now() < deadline), "{what} has not settled in time: {why}");
        if last.replace(why.clone()).as_ref() != Some(&why) {
            progress.clear();
            print(format!("{why}\n"))?;
        }
        progress.show(&format!("{} so far; {counts}", spell(millis(began.elapsed()) / 1000 * 1000)));
        sleep(PAUSE).await;
    }
    drop(progress);
    print(format!("{what} has settled\n"))
}

fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error| code(error).is_none_or(|code| code == 429 || code >= 500))
}

/// The Guards are read last, so that a pod that has just gone still shows in one or the other.
async fn why_unsettled(
    client: &Client,
    namespace: &str,
    workload: &Workload,
    counts: &mut String,
) -> Result<Option<String>> {
    let Workload { resource, name } = workload;
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, resource);
    let object = timed(api.get_opt(name)).await?;
    let object = object.with_context(|| format!("there is no {} {name} in {namespace}", resource.kind))?;
    let [wanted, present, updated, available] = counts_of(&resource.kind, &object);
    *counts = format!("it has {present} pods and wants {wanted}; {updated} are up to date, {available} available");
    let guards = match workload.guards(client, namespace).await {
        Err(error) if code_of(&error) == Some(404) => Vec::new(),
        listed => listed?,
    };
    let mut own = guards.iter();
    let rolls_on_delete = own.clone().any(|guard| guard.ledger.rolls_on_delete);
    let why = own.find_map(why_busy).or_else(|| why_short_of_spec(&resource.kind, &object, rolls_on_delete));
    Ok(why.or_else(|| guards.iter().find_map(|guard| yet_to_join(guard, &object))))
}

/// A new pod may be ready before the host has seen it.
fn yet_to_join(guard: &Guard, set: &DynamicObject) -> Option<String> {
    let number = |value: &Value| value.as_u64().and_then(|number| u32::try_from(number).ok()).unwrap_or(0);
    let (first, replicas) = (number(&set.data["spec"]["ordinals"]["start"]), number(&set.data["spec"]["replicas"]));
    let gaps = guard.ledger.ordinals.joined.as_ref()?.gaps(first..first.saturating_add(replicas));
    Some(format!("{}-{} has yet to join", guard.target.name, gaps.first()?.start))
}

fn why_busy(guard: &Guard) -> Option<String> {
    if let Some(damage) = &guard.damage {
        return Some(format!("its Guard cannot be read: {damage}"));
    }
    let summary = Some(guard.ledger.summary()).filter(|summary| !summary.is_empty());
    (!guard.ledger.is_idle()).then(|| summary.unwrap_or("the host has yet to take up a change".into()))
}

fn why_short_of_spec(kind: &str, object: &DynamicObject, rolls_on_delete: bool) -> Option<String> {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    // An Argo Rollout has it as text.
    let observed = &status["observedGeneration"];
    if observed.as_i64().or_else(|| observed.as_str()?.parse().ok()) < object.metadata.generation {
        return Some("its controller has not seen the latest change".into());
    }
    let [wanted, present, updated, available] = counts_of(kind, object);
    let to_update = match &spec["updateStrategy"] {
        strategy if strategy["type"] == "OnDelete" && !rolls_on_delete => 0,
        strategy => wanted.saturating_sub(count(&strategy["rollingUpdate"]["partition"])),
    };
    match () {
        () if present != wanted => Some(format!("it has {present} pods and should have {wanted}")),
        () if updated < to_update => Some(format!("{updated} of {to_update} pods are up to date")),
        () if available < wanted => Some(format!("{available} of {wanted} pods are available")),
        () => None,
    }
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// How many of its pods are wanted, present, up to date and available.
fn counts_of(kind: &str, object: &DynamicObject) -> [u64; 4] {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    match kind {
        "DaemonSet" => {
            ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"]
                .map(|key| &status[key])
        }
        _ => [&spec["replicas"], &status["replicas"], &status["updatedReplicas"], &status["availableReplicas"]],
    }
    .map(count)
}
