//! `offramp bench` times what the host does for one pod, from the API server's JSON to the verdict. It needs no
//! cluster.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::local::{PolicyFile, SandboxArgs};
use super::output::print;
use crate::domain::model::{Answer, Question, Verdict};
use crate::k8s::LeanPod;
use crate::plugin::sandbox::{Call, NoIo, Policy, Sandbox};
use crate::simulation::scenario::objects;
use crate::support::yaml;

/// Bounds the memory that the timings take.
const MAX_DECISIONS: usize = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// A cleanup policy that needs no import to decide
    #[arg(default_value = "policy.yaml")]
    policy: PathBuf,
    /// The pod to ask about, as `kubectl get pod NAME -o yaml` or `-o json` prints it
    #[arg(long, value_name = "FILE")]
    pod: PathBuf,
    /// The component [default: policy.wasm beside the policy, unless it sets `module:`]
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    /// How long to keep asking
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = humantime::parse_duration)]
    time: Duration,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let pod = read_pod(&args.pod).with_context(|| args.pod.display().to_string())?;
    let local = args.sandbox.local()?;
    let (policy, _) =
        local.load(&yaml::read_file(&args.policy)?, &PolicyFile::at(&args.policy), args.wasm.as_deref()).await?;
    ensure!(policy.abilities.cleanup, "the policy answers no cleanup; `offramp test` runs the other questions");

    let (mut times, began) = (Vec::new(), Instant::now());
    let answer = loop {
        let asked = Instant::now();
        let answer = decide(&local.sandbox, &policy, &pod).await?;
        times.push(asked.elapsed());
        ensure!(answer.verdict != Verdict::Failed, "the policy fails, so there is nothing to time: {}", answer.reason);
        if began.elapsed() >= args.time || times.len() == MAX_DECISIONS {
            break answer;
        }
    };
    times.sort();
    let micros = |time: Duration| format!("{:.1} µs", time.as_secs_f64() * 1e6);
    print(format!(
        "answer     {answer}\npod        {} bytes\ndecisions  {}\nmean       {}\nmedian     {}\n99th       {}\n",
        pod.len(),
        times.len(),
        micros(times.iter().sum::<Duration>().div_f64(times.len() as f64)),
        micros(times[times.len() / 2]),
        micros(times[times.len() * 99 / 100]),
    ))
}

/// As compact JSON, which is what a watch delivers.
fn read_pod(path: &Path) -> Result<String> {
    let documents: Vec<Value> = yaml::documents(&yaml::read_file(path)?)?;
    let Some(pod) = objects::flatten(&documents).into_iter().find(|object| object["kind"] == "Pod") else {
        bail!("it holds nothing of `kind: Pod`; save one with `kubectl get pod NAME -o yaml`");
    };
    objects::typed::<LeanPod>(pod).map_err(yaml::reworded)?;
    Ok(pod.to_string())
}

async fn decide(sandbox: &Sandbox, policy: &Arc<Policy>, pod: &str) -> Result<Answer> {
    let question = Question::Review { pod: Arc::new(serde_json::from_str::<LeanPod>(pod)?.into()) };
    Ok(sandbox.ask(Call { policy, question: &question, read_only: true }, Box::new(NoIo)).await)
}
