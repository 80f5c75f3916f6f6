//! Parses the `offramp` command line and runs one command. A failure is one message and a failing exit code.

mod bench;
mod build;
mod check;
mod doctor;
mod forecast;
mod freshness;
mod history;
mod housekeeping;
mod install;
mod lend;
mod local;
mod needs;
mod new;
mod on_node;
mod output;
mod pack;
mod project;
mod push;
mod recipes;
mod release;
mod replay;
mod report;
mod run;
mod scan;
mod scope;
mod sdk;
mod status;
mod test;
mod traces;
mod trial;
mod update_sdk;
mod wait;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use crate::plugin::sandbox::{self, COMPILE_COMMAND};
use output::print;

/// Offramp lets sandboxed WebAssembly policies decide how Kubernetes pods leave
#[derive(clap::Parser)]
#[command(name = "offramp", version)]
enum Command {
    /// List workloads, whether each is protected, and why it may need to be; needs no install
    Scan(scan::Args),
    /// Print the manifests, for `kubectl apply -f -`
    Install(install::Args),
    /// Run the host, in a cluster or from a kubeconfig
    Run(Box<run::Args>),
    /// Show policies, what is leaving, and why it waits
    Status(status::Args),
    /// Wait until a workload has reached its spec and none of its pods is leaving
    Wait(wait::Args),
    /// Show past departures: why each pod went, who asked, and on whose word
    History(history::Args),
    /// Sum up past departures: what was held, for how long and for what, and what left undrained
    Report(report::Args),
    /// Try the install from end to end, and name the fix for whatever does not work
    Doctor(doctor::Args),
    /// Let a pod go regardless of its policies and its budget; needs no host
    Release(release::Args),
    /// List the recipes, or show the settings or the steps of one
    Recipes(recipes::Args),
    /// Validate a policy, and print its ConfigMap
    Pack(pack::Args),
    /// Print the narrowest Role and RoleBinding that a policy needs
    Lend(lend::Args),
    /// Make a policy's project in steps, Rust, JavaScript or Python, with a scenario
    New(new::Args),
    /// Give a project this version's SDK or contract
    UpdateSdk(update_sdk::Args),
    /// Build a policy's project into a component
    Build(build::Args),
    /// Say whether the host would load a module, a policy.yaml or a ConfigMap
    Check(check::Args),
    /// Run scenarios through the real planner and sandbox, on a fake clock
    Test(test::Args),
    /// Ask a local module about a live pod; changes nothing without --prepare or --undo
    Try(trial::Args),
    /// Time a cleanup policy's decision on one pod
    Bench(bench::Args),
    /// Put recorded questions to a module again, and show what differs
    Replay(replay::Args),
    /// Publish a module to an OCI registry, and print its reference
    Push(push::Args),
    /// Print the JSON Schema of policy.yaml
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(name = COMPILE_COMMAND, hide = true)]
    Compile { memory_mib: u64, cpu_seconds: u64 },
}

pub fn main() -> ExitCode {
    let as_plugin =
        std::env::args_os().next().is_some_and(|program| program.to_string_lossy().ends_with("kubectl-offramp"));
    let parser = Command::command().bin_name(if as_plugin { "kubectl offramp" } else { "offramp" });
    let command = Command::from_arg_matches(&parser.get_matches()).unwrap_or_else(|error| error.exit());
    let is_compiler = matches!(command, Command::Compile { .. });
    match dispatch(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_compiler => {
            eprintln!("{error:#}");
            sandbox::exit_code(&error).into()
        }
        Err(error) => {
            eprintln!("error: {}", crate::domain::text::lines(&crate::k8s::explain(&error)));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Install(args) => install::run(&args),
        Command::Run(args) => block_on(run::run(*args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Wait(args) => block_on(wait::run(args)),
        Command::History(args) => block_on(history::run(args)),
        Command::Scan(args) => block_on(scan::run(args)),
        Command::Report(args) => block_on(report::run(args)),
        Command::Doctor(args) => block_on(doctor::run(args)),
        Command::Release(args) => block_on(release::run(args)),
        Command::Pack(args) => block_on(pack::run(args)),
        Command::Recipes(args) => recipes::run(args),
        Command::Lend(args) => lend::run(args),
        Command::Build(args) => build::run(&args),
        Command::New(args) => new::run(&args),
        Command::UpdateSdk(args) => update_sdk::run(&args),
        Command::Check(args) => block_on(check::run(args)),
        Command::Test(args) => block_on(test::run(args)),
        Command::Try(args) => block_on(trial::run(args)),
        Command::Bench(args) => block_on(bench::run(args)),
        Command::Replay(args) => block_on(replay::run(args)),
        Command::Push(args) => block_on(push::run(args)),
        Command::Schema => print(crate::config::policy::Spec::json_schema()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "offramp", &mut script);
            print(String::from_utf8_lossy(&script))
        }
        Command::Compile { memory_mib, cpu_seconds } => sandbox::compile_stdin(memory_mib, cpu_seconds),
    }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    crate::support::crypto::provider();
    // Two at least, so that one computing guest never has the only thread.
    let threads = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .max_blocking_threads(4)
        .enable_all()
        .build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
