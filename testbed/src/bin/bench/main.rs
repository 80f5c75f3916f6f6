//! `cargo xtask bench [--scale DIVISOR] [ROW…]`: memory and timings of the release build.

mod guards;
mod load;
mod pods;
mod policies;

use offramp_testbed::{Bed, ControlPlane, Setup};

type Row = (&'static str, fn(usize));

const ROWS: [Row; 4] = [
    ("pods", pods::memory_and_decisions),
    ("deletes", pods::deletes),
    ("policies", policies::many),
    ("guards", guards::at_rest),
];

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let divisor = args
        .iter()
        .skip_while(|arg| *arg != "--scale")
        .nth(1)
        .map_or(1, |it| it.parse().expect("--scale takes a number"));
    let chosen: Vec<&Row> = ROWS.iter().filter(|(name, _)| args.iter().any(|arg| arg == name)).collect();
    for (name, row) in if chosen.is_empty() { ROWS.iter().collect() } else { chosen } {
        println!("{name}");
        row(divisor);
    }
}

/// A control plane of its own, so that one row's objects do not slow the next.
fn bed(host_flags: &'static [&'static str]) -> Bed {
    let mut bed = Bed::with(Setup {
        plane: Some(ControlPlane::start()),
        cluster_wide: true,
        no_host: true,
        host_flags,
        ..Setup::default()
    });
    bed.host_flags.extend(["--lease-duration=60s".into(), format!("--cache-dir={}", bed.file("cache").display())]);
    bed.log_filter = "offramp=warn";
    bed.start_host();
    bed
}

fn report(what: impl std::fmt::Display, figure: f64, unit: &str) {
    println!("  {:<64}{figure:>9.2} {unit}", what.to_string());
}
