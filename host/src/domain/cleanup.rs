//! When a cleanup policy is asked about a pod again, if nothing changes before.

use super::model::{Asker, Millis, SECOND, Time};
use super::plan::{SOONEST_RETRY, backoff};

/// How one review ended.
#[derive(Debug, PartialEq)]
pub enum Ending {
    /// The pod was kept or deleted, and the policy may have asked to see it again after this long.
    Settled(Option<Millis>),
    /// Its delete is left to its Guard, and that request lapses unless the policy keeps saying so.
    Requested,
    /// The pod had changed, and its next version is on its way.
    Outdated,
    /// The policy or the delete failed.
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Schedule {
    pub again_at: Option<Time>,
    /// How many reviews in a row have failed.
    pub failures: u32,
}

impl Schedule {
    /// `failures` are those before this review.
    pub fn after(ending: Ending, failures: u32, eviction_lapse: Millis, now: Time) -> Self {
        let failures = if ending == Ending::Failed { failures.saturating_add(1) } else { 0 };
        let pause = match ending {
            Ending::Settled(retry_after) => retry_after.map(|after| after.max(SOONEST_RETRY)),
            Ending::Requested => Asker::Cleanup.repeats_after(eviction_lapse),
            Ending::Outdated => Some(SECOND),
            Ending::Failed => Some(backoff(failures)),
        };
        Self { again_at: pause.map(|pause| now + pause), failures }
    }
}
