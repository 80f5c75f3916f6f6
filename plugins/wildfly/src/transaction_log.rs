//! Reads the server's view of its transaction log.

use serde_json::Value;

use crate::text::excerpt;

pub struct Log {
    pub records: u64,
    /// Each record that has a heuristic participant, as a person should be told of it.
    pub heuristics: Vec<String>,
}

/// Only an object is a log. Every entry counts as a record, whatever it holds.
pub fn parse(view: &Value) -> Option<Log> {
    let records = view.as_object()?;
    let heuristics = records.iter().filter_map(|(id, record)| heuristic(id, record)).collect();
    Some(Log { records: records.len() as u64, heuristics })
}

fn heuristic(id: &str, record: &Value) -> Option<String> {
    record["participants"].as_object()?.iter().find_map(|(name, participant)| {
        let status = participant["status"].as_str().filter(|status| status.starts_with("HEURISTIC"))?;
        Some(excerpt(&format!("{id} ({name} is {status})")))
    })
}
