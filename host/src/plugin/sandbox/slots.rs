//! Shares the compiler's memory, in quarters. One quarter is kept for small modules on their first try, so that
//! neither large modules nor retries, however many, can make those wait.

use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

/// A module up to this size needs one quarter, and a larger one three.
const SMALL: usize = 1 << 20;

pub struct Slots {
    reserved: Semaphore,
    shared: Semaphore,
    /// Modules that have failed before compile one at a time.
    retries: Semaphore,
}

/// The right to run one compiler.
pub struct Slot<'a> {
    pub quarters: u32,
    _memory: SemaphorePermit<'a>,
    _retry: Option<SemaphorePermit<'a>>,
}

impl Slots {
    pub fn new() -> Self {
        Self { reserved: Semaphore::new(1), shared: Semaphore::new(3), retries: Semaphore::new(1) }
    }

    pub async fn acquire(&self, module_size: usize, is_retry: bool) -> Result<Slot<'_>, AcquireError> {
        let quarters = if module_size <= SMALL { 1 } else { 3 };
        let retry = if is_retry { Some(self.retries.acquire().await?) } else { None };
        let memory = tokio::select! {
            biased;
            permit = self.reserved.acquire(), if quarters == 1 && !is_retry => permit?,
            permit = self.shared.acquire_many(quarters) => permit?,
        };
        Ok(Slot { quarters, _memory: memory, _retry: retry })
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_small_module_waits_for_no_large_one_and_no_retry() {
        for (size, is_retry) in [(SMALL + 1, false), (SMALL, true)] {
            let slots = Slots::new();
            let running = slots.acquire(size, is_retry).now_or_never().unwrap();
            let mut waiting = pin!(slots.acquire(size, is_retry));
            assert!(waiting.as_mut().now_or_never().is_none());
            assert!(slots.acquire(SMALL, false).now_or_never().is_some());
            drop(running);
            assert!(waiting.now_or_never().is_some());
        }
    }

    #[test]
    fn no_more_than_four_quarters_are_ever_out() {
        for sizes in [&[SMALL; 4][..], &[SMALL, SMALL + 1]] {
            let slots = Slots::new();
            let _running: Vec<_> =
                sizes.iter().map(|size| slots.acquire(*size, false).now_or_never().unwrap()).collect();
            assert!(slots.acquire(SMALL, false).now_or_never().is_none());
        }
    }
}
