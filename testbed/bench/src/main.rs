//! `cargo xtask bench`: the release build beside its peers. `docs/performance.md` gives each row's method.

mod churn;
mod cluster;
mod commands;
mod connections;
mod cost;
mod decision;
mod departures;
mod gates;
mod held;
mod latency;
mod load;
mod measure;
mod memory;
mod peers;
mod policies;
mod takeover;
mod workload;

use std::sync::atomic::Ordering;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::measure::{TINY, sized};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", about = "Measures the release build, and any peers that are given")]
struct Args {
    /// What to measure [default: all]
    rows: Vec<Row>,
    /// Divide the size of the scale rows by this, for a quick look
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=10))]
    scale: u8,
    /// Run each row once at a tiny size, to show that it works; the figures mean nothing
    #[arg(long)]
    tiny: bool,
    /// How long to churn
    #[arg(long, value_name = "TIME", default_value = "20m", value_parser = humantime::parse_duration)]
    churn: Duration,
    #[command(flatten)]
    peers: peers::Peers,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Row {
    Decision,
    Pods,
    Policies,
    Deletes,
    Go,
    Eviction,
    Guards,
    Held,
    Rollout,
    Waiting,
    Drain,
    Pending,
    Requests,
    Growth,
    Takeover,
    Connections,
    Commands,
    Scan,
    Cluster,
    Churn,
}

fn main() {
    let Args { rows, scale, tiny, churn, peers } = Args::parse();
    TINY.store(tiny, Ordering::Relaxed);
    let sizes = |full: usize| sized([full / 10, full].map(|size| size / usize::from(scale)), [2, 3]);
    for row in if rows.is_empty() { Row::value_variants() } else { &rows } {
        println!("{row:?}");
        match row {
            Row::Decision => decision::run(&peers),
            Row::Pods => memory::run(&peers, sizes(10_000)),
            Row::Policies => policies::run(&peers, sizes(1000)),
            Row::Deletes => latency::deletes(&peers),
            Row::Go => latency::go(),
            Row::Eviction => latency::eviction(),
            Row::Guards => gates::run(sizes(1000)),
            Row::Held => held::run(sizes(1000)),
            Row::Rollout => departures::rollout(&peers),
            Row::Waiting => departures::waiting(),
            Row::Drain => departures::drain(),
            Row::Pending => departures::pending(),
            Row::Requests => cost::requests(),
            Row::Growth => {
                cost::growth(&sized([100, 1000, 10_000].map(|size| size / usize::from(scale)).into(), vec![2, 3]))
            }
            Row::Takeover => takeover::run(sizes(100)[1]),
            Row::Connections => connections::run(sizes(1000)[1]),
            Row::Commands => commands::run(sized([10, sizes(1000)[1]], [1, 2])),
            Row::Scan => sized([20, sizes(2000)[1]], [1, 2]).into_iter().for_each(cluster::scan),
            Row::Cluster => cluster::run(sizes(150_000)[1]),
            Row::Churn => churn::run(sized(churn, Duration::from_secs(2))),
        }
    }
}
