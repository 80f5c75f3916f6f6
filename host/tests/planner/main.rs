//! Drives the planner through seeded random histories, checking its promises at every step.

mod directed;
mod history;
mod oracle;

const HISTORIES: u64 = 10_000;

#[test]
fn the_promises_hold_and_the_set_settles_in_every_history() {
    let seeds = match std::env::var("OFFRAMP_SEED") {
        Ok(seed) => seed.parse().map(|seed| seed..seed + 1).expect("OFFRAMP_SEED is a number"),
        Err(_) => 0..HISTORIES,
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let tallies: Vec<oracle::Tally> = std::thread::scope(|scope| {
        let work = |first| {
            let seeds = seeds.clone().skip(first).step_by(threads);
            scope.spawn(move || seeds.map(history::run).collect::<Vec<_>>())
        };
        (0..threads).map(work).collect::<Vec<_>>().into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    // Histories in which nothing happens would prove nothing.
    for event in oracle::EVENTS {
        let histories = tallies.iter().filter(|tally| tally.contains(event)).count();
        assert!(histories >= tallies.len() / 200, "only {histories} histories had {event}");
    }
}
