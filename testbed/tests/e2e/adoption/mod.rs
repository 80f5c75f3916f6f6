//! A platform team's way: finding workloads, a trial, the report, and being on call.

mod on_call;
mod records;
mod scan;
mod trial;

use offramp_testbed::{Bed, eventually};
use serde_json::Value;

fn json_of(bed: &Bed, words: &str) -> Value {
    serde_json::from_str(&bed.offramp(&format!("{words} -o json")).ok()).unwrap()
}

/// Returns the history once it has so many entries.
#[track_caller]
fn records(bed: &Bed, count: usize) -> Vec<Value> {
    eventually(&format!("{count} are on record"), || {
        json_of(bed, "history").as_array().cloned().filter(|records| records.len() == count)
    })
}

/// Each record as its pod, its cause and its outcome, in order of those.
fn outcomes(records: &[Value]) -> Vec<String> {
    let line = |record: &Value| ["pod", "cause", "outcome"].map(|key| record[key].as_str().unwrap()).join(" ");
    let mut lines = Vec::from_iter(records.iter().map(line));
    lines.sort();
    lines
}
