//! Drives the host's real worker and planner through seeded random histories, and checks the promises at every step.
//!
//! `OFFRAMP_HISTORIES` sets how many are run, and `OFFRAMP_SEED` prints one step by step.

// The host's pure layers are private, so they are compiled in again. That also lets this crate alone be optimised.
#[allow(dead_code, unused_imports)]
#[path = "../../../../host/src/simulation/cluster/mod.rs"]
mod cluster;
#[allow(dead_code, unused_imports)]
#[path = "../../../../host/src/domain/mod.rs"]
mod domain;

mod apps;
mod directed;
mod host;
mod kubernetes;
mod oracle;
mod plain;
mod requests;
mod shape;
mod users;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;

use shape::Mix;

const HISTORIES: u64 = 10_000;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

#[derive(Default)]
struct Tally {
    /// In how many histories each kind of event happened.
    events: BTreeMap<&'static str, u64>,
    /// By the complaint, less its figures: how many histories failed so, and the seed and words of one.
    failures: BTreeMap<String, (u64, u64, String)>,
}

fn run(mix: Mix, seed: u64, tally: &Mutex<Tally>) {
    let result = std::panic::catch_unwind(|| world::run_history(mix, seed));
    let tally = &mut *tally.lock().unwrap();
    match result.map_err(|panic| panic.downcast::<String>().map_or(String::new(), |words| *words)) {
        Ok(events) => events.into_iter().for_each(|event| *tally.events.entry(event).or_default() += 1),
        Err(words) => {
            let kind = words.chars().filter(|c| c.is_alphabetic()).take(36).collect();
            tally.failures.entry(kind).or_insert((0, seed, words)).0 += 1;
        }
    }
}

#[test]
fn the_promises_hold_for_a_stateful_set() {
    run_all(Mix::StatefulSet, 1, &[oracle::OF_ANY, oracle::OF_SETS].concat());
}

#[test]
fn the_promises_hold_for_a_deployment() {
    run_all(Mix::Deployment, 2, &[oracle::OF_ANY, oracle::OF_DEPLOYMENTS].concat());
}

#[test]
fn the_promises_hold_under_a_shared_budget() {
    run_all(Mix::Shared, 2, oracle::OF_SHARED_BUDGETS);
}

/// Runs one in `every` of the histories.
fn run_all(mix: Mix, every: u64, wanted: &[&str]) {
    if let Some(seed) = number("OFFRAMP_SEED") {
        return println!("{:?}", world::run_history(mix, seed));
    }
    let (count, tally) = (number("OFFRAMP_HISTORIES").unwrap_or(HISTORIES) / every, &Mutex::default());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for first in 0..threads {
            scope.spawn(move || (first as u64..count).step_by(threads).for_each(|seed| run(mix, seed, tally)));
        }
    });
    let Tally { events, failures } = &*tally.lock().unwrap();
    for (histories, seed, words) in failures.values() {
        println!("FAILED {histories} times, as with OFFRAMP_SEED={seed}: {words}");
    }
    assert!(failures.is_empty());
    // Histories in which nothing happens would prove nothing.
    for event in wanted {
        let histories = events.get(event).copied().unwrap_or(0);
        println!("{histories:>8} had {event}");
        assert!(histories >= count / 500, "only {histories} histories had {event}");
    }
}
