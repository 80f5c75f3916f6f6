//! Small helpers for shared state, tasks and the wall clock.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

pub use tokio_util::task::AbortOnDropHandle as Task;

use crate::domain::model::{Time, millis};

/// Locks, even if a holder panicked: one workload's bug must not stop the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A task that ends when its handle is dropped.
pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Task<T> {
    Task::new(tokio::spawn(future))
}

pub fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis))
}

/// Never ends if there is no time.
pub async fn sleep_until(time: Option<Time>) {
    match time {
        Some(time) => tokio::time::sleep(Duration::from_millis(time.since(now()).saturating_add(1))).await,
        None => std::future::pending().await,
    }
}
