//! `offramp try` asks a local module about a live pod, with the user's own rights. It writes nothing to Kubernetes, and
//! changes the app only on request.

mod rehearsal;
mod shown;
mod source;
mod subject;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::local::{self, SandboxArgs};
use crate::domain::model::{Bytes, Cause, Question, Verdict};
use crate::k8s::Connection;
use crate::plugin::io::{ClusterIo, Route};
use crate::support::yaml;
use shown::say;
use subject::Subject;

#[derive(clap::Args)]
pub struct Args {
    /// A pod that the policy selects
    #[arg(value_parser = pod_name)]
    pod: String,
    /// [default: the context's]
    #[arg(short, long, value_parser = crate::config::names::namespace)]
    namespace: Option<String>,
    /// A policy.yaml, a file with its ConfigMap, or the name of a policy that is deployed
    #[arg(long, value_name = "FILE|NAME", default_value = "policy.yaml")]
    policy: PathBuf,
    /// The component [default: policy.wasm beside the policy, unless it sets `module:`]
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    /// Why the pod would leave: eviction, deletion, rollout, scale-down, shutdown or repair
    #[arg(long, default_value = "eviction", value_parser = cause)]
    cause: Cause,
    /// Change the app: prepare the pod until the plugin says go, and then ask for the undo. The pod is never deleted
    #[arg(long)]
    prepare: bool,
    /// Change the app: finish an undo that --prepare could not, with the state that it printed
    #[arg(long, value_name = "STATE", conflicts_with = "prepare", value_parser = state)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
    undo: Option<Bytes>,
    /// How long to keep asking, for the preparation and again for the undo
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// How the plugin reaches pods
    #[arg(long, value_enum, default_value_t = Route::Auto)]
    reach: Route,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

fn pod_name(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("pod/").unwrap_or(text);
    crate::config::policy::is_dns_name(name).then(|| name.into()).ok_or("it is not a pod's name")
}

fn cause(text: &str) -> Result<Cause, String> {
    Cause::deserialize(text.into_deserializer())
        .map_err(|error: serde::de::value::Error| yaml::explain(&error.to_string()))
}

fn state(text: &str) -> Result<Bytes, &'static str> {
    text.to_string().try_into().map_err(|_| "give the state as --prepare printed it")
}

pub async fn run(args: Args) -> Result<()> {
    let (local, client) = (args.sandbox.local()?, args.connection.client().await?);
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    let policy = source::load(&local, &client, namespace, &args.policy, args.wasm.as_deref()).await?;
    local::refuse_flaws(policy.flaws())?;
    let cluster = ClusterIo::as_user(&client, args.reach).into();
    let subject = Subject { sandbox: local.sandbox, policy, cluster, pod: args.pod, cause: args.cause };
    match args.undo {
        Some(state) => rehearsal::undo_only(&subject, state, args.timeout).await,
        None if args.prepare => rehearsal::prepare_and_undo(&subject, args.timeout).await,
        None => look(&subject).await,
    }
}

/// Asks what observe mode would. `prepare` is left out even read-only, since a GET may be what starts a drain.
async fn look(subject: &Subject) -> Result<()> {
    let (pod, abilities) = (subject.selected_pod().await?, subject.policy.abilities);
    let (mut questions, mut skipped) = (Vec::new(), Vec::new());
    if abilities.holds() || abilities.repair {
        match subject.situation(&pod).await {
            Ok(situation) => {
                let departure = situation.departure;
                if abilities.repair {
                    questions.push(Question::CheckPod { workload: departure.workload.clone(), pod: pod.clone() });
                }
                match subject.check_cause() {
                    Ok(()) if abilities.preview => questions.push(Question::Preview { departure }),
                    Ok(()) => skipped.push("the plugin has no preview; --prepare asks it for real".into()),
                    Err(error) => skipped.push(error.to_string()),
                }
                skipped.extend(situation.hold.map(|hold| format!("the host would not begin yet: {hold}")));
            }
            Err(error) if abilities.cleanup && pod.controller().is_none() => skipped.push(error.to_string()),
            Err(error) => return Err(error),
        }
    }
    match abilities.cleanup {
        true if pod.is_reviewable() => questions.push(Question::Review { pod: pod.clone() }),
        true => skipped.push(format!("the host would not ask cleanup about {} as it is now", pod.name)),
        false => {}
    }
    if questions.is_empty() {
        bail!("there is nothing to ask: {}", skipped.join("; "));
    }
    let mut failed = false;
    for question in &questions {
        failed |= subject.ask(question, true).await.verdict == Verdict::Failed;
    }
    skipped.iter().for_each(|why| say(&format!("note: {why}")));
    ensure!(!failed, "the plugin failed");
    Ok(())
}
