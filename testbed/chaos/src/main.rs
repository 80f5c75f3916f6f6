//! Judges the host by seeded random histories on a real control plane, each beside an unguarded twin.
//!
//! It knows the promises and the manual, and nothing of how the host plans.

mod app;
mod argo;
mod builds;
mod cluster;
mod history;
mod hosts;
mod judge;
mod manifests;
mod node;
mod pool;
mod record;
mod report;
mod side;
mod steps;
mod users;
mod watch;
mod world;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Parser;
use futures::StreamExt;

use history::Stage;
use hosts::Keeper;
use report::Outcome;
use watch::Audience;

/// Histories that all began together would also all be busy together.
const STAGGER: Duration = Duration::from_millis(700);

/// Judges the host by random histories. A seed fixes the world and the steps, but not their timing.
#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos")]
struct Args {
    /// How many histories to run
    #[arg(long, value_name = "N", default_value_t = 100)]
    histories: u64,
    /// How many run at a time
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    at_once: u16,
    /// Run only this history
    #[arg(long, value_name = "S", conflicts_with_all = ["histories", "first_seed"])]
    seed: Option<u64>,
    /// The seeds count up from this one
    #[arg(long, value_name = "S", default_value_t = 0)]
    first_seed: u64,
    /// Make each history's first workload an Argo Rollout, under Argo's real controller
    #[arg(long)]
    argo_rollouts: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let seeds = args.seed.map_or(args.first_seed..args.first_seed + args.histories, |seed| seed..seed + 1);
    let argo_home = args.argo_rollouts.then(argo::home).transpose()?;
    let (bed, _scheduler) = cluster::start();
    let _argo = argo_home.map(|home| argo::start(&bed, home));
    let (mut keeper, hosts) = Keeper::new(&bed);
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.spawn(hosts.clone().relay(bed.address));
    keeper.replenish();

    let stage =
        Stage { api: bed.api.clone(), audience: Arc::new(Audience::default()), hosts, has_argo: args.argo_rollouts };
    let (audience, client) = (stage.audience.clone(), stage.api.client());
    let from = side::revision(&bed.api.must("GET", "/api/v1/pods", &serde_json::Value::Null))?;
    let watch = runtime.spawn(async move { audience.watch(client, from).await });
    let began = Instant::now();
    let (outcomes, kills) = std::thread::scope(|scope| {
        let (kept, keeper_ended) = tokio::sync::oneshot::channel::<()>();
        let keeper = scope.spawn(|| {
            let _kept = kept;
            keeper.run(&stage.audience)
        });
        let outcomes = runtime.block_on(async {
            tokio::select! {
                outcomes = run_all(&stage, seeds, args.at_once.into()) => Ok(outcomes),
                ended = watch => bail!("nothing more can be judged: {ended:?}"),
                _ = keeper_ended => bail!("a host has failed"),
            }
        });
        stage.hosts.stop();
        (outcomes, keeper.join())
    });
    sum_up(&outcomes?, kills.map_err(|_| anyhow!("a host has failed"))?, began.elapsed())
}

async fn run_all(stage: &Stage, seeds: Range<u64>, at_once: usize) -> Vec<Outcome> {
    let staggered = futures::stream::iter(seeds).then(async |seed| {
        tokio::time::sleep(STAGGER).await;
        seed
    });
    let outcomes = staggered.map(|seed| history::run(stage, seed)).buffer_unordered(at_once);
    let print = |outcome: &Outcome| match &outcome.failure {
        Some(failure) => println!("\n{failure}"),
        None => println!("seed {} is clean", outcome.seed),
    };
    outcomes.inspect(print).collect().await
}

fn sum_up(outcomes: &[Outcome], kills: u32, time: Duration) -> Result<()> {
    let departures: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.departures).collect();
    let judged = departures.iter().filter(|needed_a_yes| ***needed_a_yes).count();
    let stuck = outcomes.iter().filter(|outcome| !outcome.twin_finished).count();
    let (count, seconds) = (outcomes.len(), time.as_secs());
    println!("{count} histories in {seconds} s, with {kills} kills of the host and {stuck} stuck twins");
    println!("{} guarded pods went, of which {judged} needed a yes", departures.len());
    let failed: Vec<_> = outcomes.iter().filter(|outcome| outcome.failure.is_some()).map(|it| it.seed).collect();
    ensure!(failed.is_empty(), "these seeds failed, and `--seed` runs one again: {failed:?}");
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
