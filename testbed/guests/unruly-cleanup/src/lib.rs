//! A cleanup policy for tests, which would delete every pod that it is shown.

use offramp_sdk::{Cleanup, Disposal, Pod, Policy, Result};

#[derive(serde::Deserialize)]
struct DeleteAll {}

impl Policy for DeleteAll {}

impl Cleanup for DeleteAll {
    fn review(&self, _: &Pod) -> Result<Disposal> {
        Ok(Disposal::delete("it is a pod"))
    }
}

offramp_sdk::export!(DeleteAll: Cleanup);
