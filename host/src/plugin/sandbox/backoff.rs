//! Remembers the modules whose compile met a fault, and when each may be tried again. The wait grows with what the
//! failure cost, so a module that always times out has the compiler for at most a fifth of the time.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::plugin::Unavailable;
use crate::support::sync::lock;

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const WAIT_PER_COST: u32 = 4;
const MAX_DOUBLINGS: u32 = 3;
/// A module that nobody has asked for so long after its wait is forgotten.
const REMEMBERED: Duration = Duration::from_secs(3600);

/// By digest, so that copies of a module in many policies wait together.
#[derive(Default)]
pub struct Backoff(Mutex<HashMap<String, Failure>>);

struct Failure {
    at: Instant,
    wait: Duration,
    doublings: u32,
    why: String,
}

impl Backoff {
    /// Returns whether the module has failed before, or that failure if it must still wait.
    pub fn check(&self, digest: &str) -> Result<bool, Unavailable> {
        match lock(&self.0).get(digest) {
            Some(failure) if failure.at.elapsed() < failure.wait => Err(Unavailable(failure.why.clone())),
            failure => Ok(failure.is_some()),
        }
    }

    pub fn failed(&self, digest: &str, cost: Duration, Unavailable(why): &Unavailable) {
        let mut failures = lock(&self.0);
        failures.retain(|_, failure| failure.at.elapsed().saturating_sub(failure.wait) < REMEMBERED);
        let doublings = failures.get(digest).map_or(0, |last| MAX_DOUBLINGS.min(last.doublings + 1));
        let wait = cost.saturating_mul(WAIT_PER_COST).max(SHORTEST_WAIT).saturating_mul(1 << doublings);
        failures.insert(digest.into(), Failure { at: Instant::now(), wait, doublings, why: why.clone() });
    }

    pub fn forget(&self, digest: &str) {
        lock(&self.0).remove(digest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_wait_grows_with_the_cost_and_the_count_up_to_a_bound() {
        for (cost, waits) in [(0, [1, 2, 4, 8, 8]), (120, [480, 960, 1920, 3840, 3840])] {
            let backoff = Backoff::default();
            for wait in waits {
                backoff.failed("module", Duration::from_secs(cost), &Unavailable("it was killed".into()));
                tokio::time::advance(Duration::from_millis(wait * 1000 - 1)).await;
                assert!(backoff.check("module").is_err() && !backoff.check("another").unwrap());
                tokio::time::advance(Duration::from_millis(1)).await;
                assert!(backoff.check("module").unwrap());
            }
        }
    }
}
