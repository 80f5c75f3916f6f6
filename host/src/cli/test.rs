//! `offramp test` runs scenarios through the real planner and sandbox, on a fake clock. It needs no cluster.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::local::{Local, PolicyFile, SandboxArgs};
use super::output::print;
use crate::config::policy::SPEC_KEY;
use crate::domain::model::{Time, spell};
use crate::domain::text;
use crate::plugin::sandbox::{Effect, ImportTimer, IoError, LogLevel, NoIo, PluginIo, Reply};
use crate::simulation::scenario::{self, Ran, Scenario};
use crate::support::yaml;

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders of them
    #[arg(default_value = "scenarios")]
    paths: Vec<PathBuf>,
    /// The component, in place of the one that the policy names
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    /// Show the timeline of scenarios that pass too, with the plugin's log
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let mut files = Vec::new();
    for path in &args.paths {
        files.extend(files_in(path)?);
    }
    let local = args.sandbox.local()?;
    let (mut passed, mut failed) = (0, 0);
    for file in &files {
        let scenarios = yaml::read_file(file).and_then(|text| yaml::documents::<Scenario>(&text));
        let scenarios = scenarios.and_then(|all| Some(all).filter(|all| !all.is_empty()).context("it is empty"));
        for (index, scenario) in scenarios.with_context(|| file.display().to_string())?.iter().enumerate() {
            let name = text::line(
                &scenario
                    .name
                    .clone()
                    .unwrap_or_else(|| format!("{} #{}", file.file_stem().unwrap_or_default().display(), index + 1)),
                200,
            );
            let (ran, took) =
                run_one(&local, &args, file, scenario).await.with_context(|| format!("{}: {name}", file.display()))?;
            let ok = ran.differences.is_empty();
            *(if ok { &mut passed } else { &mut failed }) += 1;
            print(format!(
                "{} {name} ({} in {} ms)\n",
                if ok { "ok  " } else { "FAIL" },
                spell(ran.elapsed),
                took.as_millis()
            ))?;
            ran.warnings.iter().try_for_each(|warning| print(format!("     warning: {warning}\n")))?;
            if args.verbose || !ok {
                let differences: String =
                    ran.differences.iter().map(|line| format!("  {}: {line}\n", file.display())).collect();
                print(format!("{}{differences}\n", ran.timeline))?;
            }
        }
    }
    ensure!(failed == 0, "{failed} of {} scenarios failed", passed + failed);
    print(format!("{passed} passed\n"))
}

fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let dir = if path.join("scenarios").is_dir() { path.join("scenarios") } else { path.into() };
    let entries = std::fs::read_dir(&dir)
        .with_context(|| format!("cannot read {}; name a scenario file or a folder of them", dir.display()))?;
    let is_scenario = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        (name.ends_with(".yaml") || name.ends_with(".yml")) && name != SPEC_KEY && !name.starts_with('.')
    };
    let mut files: Vec<_> = entries.filter_map(|entry| Some(entry.ok()?.path())).filter(is_scenario).collect();
    ensure!(!files.is_empty(), "there is no .yaml scenario in {}", dir.display());
    files.sort();
    Ok(files)
}

async fn run_one(local: &Local, args: &Args, file: &Path, scenario: &Scenario) -> Result<(Ran, std::time::Duration)> {
    let dir = file.parent().unwrap_or(Path::new("."));
    let path = match &scenario.policy {
        Some(named) => dir.join(named),
        None => [dir.join(SPEC_KEY), dir.join("..").join(SPEC_KEY)]
            .into_iter()
            .find(|path| path.is_file())
            .with_context(|| format!("there is no {SPEC_KEY} beside it or one folder up; name one with `policy:`"))?,
    };
    let (mut text, mut policy_file) = (yaml::read_file(&path)?, PolicyFile::at(&path));
    if !scenario.overrides.is_empty() {
        policy_file.parse(&text)?;
        let mut merged: serde_json::Map<String, Value> = yaml::document(&text)?;
        merged.extend(scenario.overrides.clone());
        text = serde_saphyr::to_string(&merged)?;
        // A line and a column would be those of the merged text, which nobody sees.
        policy_file.name = "overrides".into();
        policy_file.parse(&text).map_err(yaml::without_place)?;
    }
    let module = local
        .module(&local.modules.bundled.spec(&text, &policy_file.name)?, &policy_file, args.wasm.as_deref())
        .await?;
    let plugin = local.sandbox.compile(module).await?;
    let io: Box<dyn PluginIo> = if args.verbose { Box::new(PrintsLog) } else { Box::new(NoIo) };
    let policy = local.sandbox.accept_with("default", "policy", &text, plugin, io).await?;
    let began = Instant::now();
    Ok((scenario::run(&local.sandbox, policy, scenario).await?, began.elapsed()))
}

/// Shows what a plugin logs while it validates its settings, which is before there is a timeline.
struct PrintsLog;

#[async_trait::async_trait]
impl PluginIo for PrintsLog {
    async fn perform(&mut self, effect: &Effect, timer: &ImportTimer) -> Result<Reply, IoError> {
        NoIo.perform(effect, timer).await
    }

    fn now(&mut self) -> Time {
        NoIo.now()
    }

    fn logged(&mut self, level: LogLevel, line: &str) {
        print(format!("     validate: log {level}: {line}\n")).ok();
    }
}
