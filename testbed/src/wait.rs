//! Waiting for a condition.

use std::time::{Duration, Instant};

/// Generous, because it only bounds a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a probe can return.
pub trait Outcome {
    type Value;

    fn value(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();

    fn value(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn value(self) -> Option<T> {
        self
    }
}

#[track_caller]
pub fn eventually<O: Outcome>(what: &str, probe: impl FnMut() -> O) -> O::Value {
    within(PATIENCE, what, probe)
}

#[track_caller]
pub fn within<O: Outcome>(patience: Duration, what: &str, mut probe: impl FnMut() -> O) -> O::Value {
    let began = Instant::now();
    loop {
        if let Some(value) = probe().value() {
            return value;
        }
        assert!(began.elapsed() < patience, "gave up waiting until {what}");
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}
