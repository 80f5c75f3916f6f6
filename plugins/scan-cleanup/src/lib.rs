//! Deletes the compliance operator's scanner and aggregator pods once their scan is done.

mod scan;
#[cfg(test)]
mod tests;

use std::time::Duration;

use offramp_sdk::{Cleanup, Context, Disposal, Pod, Policy, Result, objects};

use scan::Scan;

const SCAN_NAME: &str = "compliance.openshift.io/scan-name";

/// Only a fallback: the host asks again by itself when the scan changes.
const LOOK_AGAIN: Duration = Duration::from_secs(300);

#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct ScanCleanup {}

impl Policy for ScanCleanup {}

impl Cleanup for ScanCleanup {
    fn review(&self, pod: &Pod) -> Result<Disposal> {
        // The result server carries the scan's name too, and a wide selector would match it.
        let name = pod.label(SCAN_NAME).filter(|name| !name.is_empty());
        let (Some("scanner" | "aggregator"), Some(name)) = (pod.label("workload"), name) else {
            return Ok(Disposal::Keep);
        };
        let scan: Option<Scan> =
            objects::get(scan::KIND, name).context(format_args!("cannot read the ComplianceScan {name}"))?;
        // A scan that is not found may be running in another namespace.
        Ok(match scan {
            Some(scan) if scan.is_done_with(pod.created_at)? => {
                Disposal::delete(format!("the ComplianceScan {name} is DONE"))
            }
            _ => Disposal::ask_again(LOOK_AGAIN),
        })
    }
}

offramp_sdk::export!(ScanCleanup: Cleanup);
