//! Making many objects, and timing things.

use std::time::{Duration, Instant};

use offramp_testbed::workloads::lone_pod;
use offramp_testbed::{Outcome, within};
use serde_json::{Value, json};

/// As many requests at once as a cleanup policy makes.
pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..8 {
            let work = &work;
            scope.spawn(move || (first..count).step_by(8).for_each(work));
        }
    });
}

/// About 3.5 KB as JSON.
pub fn pod(name: &str, app: &str) -> Value {
    let mut pod = lone_pod(name, json!({"app": app, "team": "payments", "version": "1.42.0"}));
    let variable = |n| json!({"name": format!("SETTING_{n}"), "value": "a value of about the usual length"});
    pod["metadata"]["annotations"] = json!({"example.dev/checksum": "0123456789abcdef".repeat(4)});
    pod["spec"]["containers"][0]["env"] = (0..14).map(variable).collect();
    pod
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub fn median_ms(count: usize, mut work: impl FnMut(usize)) -> f64 {
    let mut times: Vec<f64> = (0..count).map(|n| seconds(|| work(n)) * 1000.0).collect();
    times.sort_by(f64::total_cmp);
    times[count / 2]
}

pub fn patiently<O: Outcome>(what: &str, probe: impl FnMut() -> O) -> O::Value {
    within(Duration::from_secs(1800), what, probe)
}
