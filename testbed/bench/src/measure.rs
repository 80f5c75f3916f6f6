//! Reading clocks and processes, and printing the figures.

use std::fmt::Display;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use offramp_testbed::{Outcome, Process, memory_mib, within};

/// Long enough for a program to finish what its start or a burst of work left to do.
const SETTLING: Duration = Duration::from_secs(12);

/// Each row runs once at a tiny size, which shows only that it still works.
pub static TINY: AtomicBool = AtomicBool::new(false);

pub fn sized<T>(full: T, tiny: T) -> T {
    if TINY.load(Ordering::Relaxed) { tiny } else { full }
}

pub fn rest(time: Duration) {
    std::thread::sleep(sized(time, Duration::from_millis(100)));
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn patiently<O: Outcome>(what: &str, probe: impl FnMut() -> O) -> O::Value {
    within(Duration::from_secs(sized(1800, 300)), what, probe)
}

/// Probes often enough to time the wait, so the probe must be cheap.
pub fn closely(what: &str, mut probe: impl FnMut() -> bool) {
    patiently(what, || {
        (0..1000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            probe()
        })
    });
}

pub fn settle() {
    rest(SETTLING);
}

/// Of the process itself, without its children.
pub fn processor_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).expect("a running process");
    stat.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}

/// Runs a command to its end. Its memory is sampled, so the last millisecond is not seen.
pub fn peak_mib(command: &mut Command) -> f64 {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("a built program");
    let mut peak = 0.0;
    while child.try_wait().expect("a child").is_none() {
        peak = memory_mib(child.id(), "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().expect("a child").success(), "{command:?} failed");
    peak
}

/// Prints a figure, and returns it.
pub fn report(what: impl Display, figure: f64, unit: &str) -> f64 {
    println!("  {:<72}{figure:>9.2} {unit}", what.to_string());
    figure
}

pub fn target(what: impl Display, met: bool) {
    println!("  {}: {what}", sized(if met { "met" } else { "MISSED" }, "not judged"));
}

/// Of a cost at a tenth of the work and at all of it.
pub fn grows_no_faster(what: &str, costs: &[f64]) {
    let times = costs[1] / costs[0];
    target(format!("{what} grows {times:.1} times with ten times the work"), times <= 10.0);
}
