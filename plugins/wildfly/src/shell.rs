//! Runs a script in the server's container, where a shell can expand `$JBOSS_HOME`.

use std::time::Duration;

use offramp_sdk::exec::{self, Output};
use offramp_sdk::{Context, Pod, Result};

use crate::settings::WildFly;
use crate::text::excerpt;

/// Time kept back from a slow step, so that the call can still answer.
const RESERVE: Duration = Duration::from_secs(3);

/// All that one slow step may take.
pub fn time_available() -> Duration {
    offramp_sdk::time_left().saturating_sub(RESERVE)
}

/// Runs `script` with `exec.jbossHome` in `$JBOSS_HOME`, if it is set. Settings travel as arguments
/// and never as part of the script, so they need no quoting.
pub fn run(settings: &WildFly, pod: &Pod, script: &str, arguments: &[&str]) -> Result<Output> {
    let containers = settings.containers(pod)?;
    let container = &containers.first().context("the pod has no containers")?.name;
    let home = settings.exec.get().and_then(|exec| exec.jboss_home.as_deref()).unwrap_or_default();
    let script = format!(r#"export JBOSS_HOME="${{1:-$JBOSS_HOME}}"; shift; {script}"#);
    let argv = [&["sh", "-c", &script, "sh", home], arguments].concat();
    exec::run(pod, container, &argv, time_available()).context(format_args!("exec in the container {container}"))
}

/// How a script ended, and the last thing that it said on each stream.
pub fn complaint(output: &Output) -> String {
    let last_line = |bytes| excerpt(String::from_utf8_lossy(bytes).trim_end().lines().last().unwrap_or_default());
    let said = format!("{} {}", last_line(&output.stdout), last_line(&output.stderr));
    format!("exit code {}: {}", output.exit_code, said.trim())
}
