//! The parts of a ComplianceScan that say whether its pods are still needed.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use offramp_sdk::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub const KIND: &str = "compliancescans.compliance.openshift.io";
const RESCAN: &str = "compliance.openshift.io/rescan";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scan {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    debug: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    end_timestamp: Option<String>,
}

impl Scan {
    /// Whether the scan has no more use for a pod that was created at this time.
    pub fn is_done_with(&self, created_at: u64) -> Result<bool> {
        // The annotation asks for a rescan by being there; its value is usually empty.
        if self.status.phase != "DONE" || self.spec.debug || self.metadata.annotations.contains_key(RESCAN) {
            return Ok(false);
        }
        let Some(end) = &self.status.end_timestamp else { return Ok(true) };
        let end = humantime::parse_rfc3339(end).context("the scan's status.endTimestamp is not a time in UTC")?;
        // A newer pod is a rescan's, and this DONE is the previous run's.
        Ok(u128::from(created_at) <= end.duration_since(UNIX_EPOCH)?.as_millis())
    }
}
