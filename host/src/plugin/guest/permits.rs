//! Shares calls, memory and processor time between namespaces, so that none can take all of any.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::limits::{Limits, TICK};
use crate::support::sync::lock;

pub struct Permits {
    all: Arc<Share>,
    namespaces: Mutex<HashMap<String, Weak<Share>>>,
    calls_per_namespace: usize,
    slow_lane: SlowLane,
}

struct Share {
    calls: Arc<Semaphore>,
    free_memory: AtomicUsize,
}

impl Share {
    fn new(calls: usize, memory: usize) -> Arc<Self> {
        Arc::new(Self { calls: Arc::new(Semaphore::new(calls)), free_memory: AtomicUsize::new(memory) })
    }
}

impl Permits {
    pub fn new(limits: &Limits) -> Self {
        Self {
            all: Share::new(limits.max_calls.into(), usize::from(limits.total_call_memory_mib) << 20),
            namespaces: Mutex::default(),
            calls_per_namespace: usize::from(limits.max_calls / 4),
            slow_lane: SlowLane::default(),
        }
    }

    /// Waits until the namespace may make one more call.
    pub async fn acquire(&self, namespace: &str, limits: &Limits) -> Permit {
        let own = {
            let mut namespaces = lock(&self.namespaces);
            namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
                let memory = (usize::from(limits.total_call_memory_mib) << 19).max(limits.call_memory());
                let share = Share::new(self.calls_per_namespace, memory);
                namespaces.retain(|_, share| share.strong_count() > 0);
                namespaces.insert(namespace.into(), Arc::downgrade(&share));
                share
            })
        };
        let calls = [own.calls.clone().acquire_owned().await.ok(), self.all.calls.clone().acquire_owned().await.ok()];
        Permit { shares: [own, self.all.clone()], drawn: [0; 2], _calls: calls }
    }

    pub fn slow_lane(&self) -> SlowLane {
        self.slow_lane.clone()
    }
}

pub struct Permit {
    shares: [Arc<Share>; 2],
    drawn: [usize; 2],
    _calls: [Option<OwnedSemaphorePermit>; 2],
}

impl Permit {
    /// Returns whether that much memory was to be had.
    pub fn draw_memory(&mut self, bytes: usize) -> bool {
        self.shares.iter().zip(&mut self.drawn).all(|(share, drawn)| {
            let took =
                share.free_memory.fetch_update(Ordering::AcqRel, Ordering::Acquire, |free| free.checked_sub(bytes));
            took.inspect(|_| *drawn += bytes).is_ok()
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        for (share, drawn) in self.shares.iter().zip(self.drawn) {
            share.free_memory.fetch_add(drawn, Ordering::AcqRel);
        }
    }
}

/// Calls that compute at length take turns here, so that together they use about one core.
#[derive(Clone, Default)]
pub struct SlowLane(Arc<tokio::sync::Mutex<Option<tokio::time::Instant>>>);

impl SlowLane {
    pub async fn wait_turn(self) {
        let mut last_turn = self.0.lock().await;
        if let Some(last) = *last_turn {
            tokio::time::sleep_until(last + TICK).await;
        }
        *last_turn = Some(tokio::time::Instant::now());
        drop(last_turn);
        tokio::task::yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_namespace_gets_a_quarter_of_the_calls_and_leaves_the_rest_to_others() {
        let limits = Limits { max_calls: 8, ..Limits::default() };
        let permits = Permits::new(&limits);
        let attempt = |namespace| permits.acquire(namespace, &limits).now_or_never();
        let (first, _second) = (attempt("busy").unwrap(), attempt("busy").unwrap());
        assert!(attempt("busy").is_none() && attempt("quiet").is_some());
        drop(first);
        assert!(attempt("busy").is_some());
    }
}
