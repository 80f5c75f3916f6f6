//! `offramp replay` puts recorded questions to a module again, and fails if anything differs. It needs no cluster.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::local::SandboxArgs;
use super::output::print;
use crate::domain::text;
use crate::plugin::record::{Recording, Replayed, replay};
use crate::support::yaml;

#[derive(clap::Args)]
pub struct Args {
    /// Files from the host's --record-dir
    #[arg(required = true)]
    recordings: Vec<PathBuf>,
    /// The component to run [default: the recorded policy's `module:`, or ./policy.wasm]
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (local, mut different) = (args.sandbox.local()?, 0);
    for path in &args.recordings {
        let recording = yaml::read_file(path)
            .and_then(|text| Recording::parse(&text))
            .with_context(|| path.display().to_string())?;
        let (loaded, _) = local.load(&recording.spec, Path::new("policy.yaml"), args.wasm.as_deref()).await?;
        let policy = local
            .sandbox
            .accept(&recording.namespace, &recording.policy, &recording.spec, loaded.plugin.clone())
            .await?;
        let Replayed { answer, differences, incomplete } = replay(&local.sandbox, &policy, &recording).await;
        let module = if policy.plugin.digest == recording.module { "the same" } else { "another" };
        let subject =
            recording.question.subject().map(|pod| format!(" {}", text::line(&pod.name, 253))).unwrap_or_default();
        let result = if differences.is_empty() { format!("no difference; {answer}") } else { "it differs".into() };
        print(format!("{}{subject}, with {module} module: {result}\n", recording.question.name()))?;
        differences.iter().try_for_each(|line| print(format!("  {}\n", text::line(line, 1000))))?;
        if incomplete && !differences.is_empty() {
            print("  note: the recording withholds replies that could hold a credential, or was cut short\n")?;
        }
        different += usize::from(!differences.is_empty());
    }
    if different > 0 {
        bail!("{different} of {} recordings differ", args.recordings.len());
    }
    Ok(())
}
