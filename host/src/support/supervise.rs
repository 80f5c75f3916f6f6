//! Keeps tasks alive. One that panics, or ends when it should not, is counted and started again after a pause.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Mutex;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::FutureExt;
use tokio::time::Instant;

use super::sync::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(125);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// By kind of task. Tasks start all over the process, and its metrics report them all.
static RESTARTS: Mutex<BTreeMap<&'static str, u64>> = Mutex::new(BTreeMap::new());

pub fn restarts() -> BTreeMap<&'static str, u64> {
    lock(&RESTARTS).clone()
}

/// Pauses that double, with jitter so that replicas do not retry in step.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE / 2);
        Self(pauses.with_jitter().without_max_times().build())
    }
}

impl Backoff {
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0.next().unwrap_or(LONGEST_PAUSE)).await;
    }

    /// Starts from the shortest pause again if what has just failed had lasted since long ago.
    pub fn forgive_if_lasted(&mut self, since: Instant) -> bool {
        let lasted = since.elapsed() > LONGEST_PAUSE;
        if lasted {
            *self = Self::default();
        }
        lasted
    }
}

/// None if it panicked, which is counted. Whoever calls this must start the work again.
pub async fn catch_panic<T>(kind: &'static str, work: impl Future<Output = T>) -> Option<T> {
    // Locks ignore poisoning, and each task starts again from what is stored, as after a crash.
    let ended = AssertUnwindSafe(work).catch_unwind().await.ok();
    if ended.is_none() {
        count_restart(kind, "panicked");
    }
    ended
}

fn count_restart(kind: &'static str, what: &str) {
    tracing::error!("a {kind} task {what}; starting it again");
    *lock(&RESTARTS).entry(kind).or_default() += 1;
}

/// For a task that is done when it returns.
pub async fn until_done<F: Future<Output = ()>>(kind: &'static str, mut start: impl FnMut() -> F) {
    let mut backoff = Backoff::default();
    loop {
        let began = Instant::now();
        if catch_panic(kind, async { start().await }).await.is_some() {
            return;
        }
        backoff.forgive_if_lasted(began);
        backoff.pause().await;
    }
}

/// For a task that should never return.
pub async fn for_ever<F: Future<Output = ()>>(kind: &'static str, mut start: impl FnMut() -> F) {
    let mut backoff = Backoff::default();
    loop {
        let began = Instant::now();
        until_done(kind, &mut start).await;
        count_restart(kind, "ended");
        backoff.forgive_if_lasted(began);
        backoff.pause().await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_starts_again_after_longer_and_longer_pauses_until_it_is_done() {
        let starts = RefCell::new(Vec::new());
        until_done("panicking", async || {
            starts.borrow_mut().push(Instant::now());
            assert!(starts.borrow().len() > 4, "on purpose");
        })
        .await;
        let starts = starts.into_inner();
        assert_eq!((starts.len(), restarts()["panicking"]), (5, 4));
        assert!(starts[1] - starts[0] >= FIRST_PAUSE && starts[4] - starts[3] >= FIRST_PAUSE * 8);
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_that_should_last_starts_again_when_it_ends() {
        let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
        let task = for_ever("ending", async || started.send(()).unwrap());
        tokio::select! {
            () = task => panic!("it gave up"),
            () = async { for _ in 0..3 { starts.recv().await; } } => {}
        }
        assert_eq!(restarts()["ending"], 3);
    }
}
