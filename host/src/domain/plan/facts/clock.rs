//! The time of one plan, and the earliest time at which it would have gone differently.

use std::cell::Cell;

use crate::domain::model::Time;

pub struct Clock {
    now: Time,
    wake: Cell<Option<Time>>,
}

impl Clock {
    pub fn new(now: Time) -> Self {
        Self { now, wake: Cell::new(None) }
    }

    pub fn has_passed_or_wake(&self, time: Time) -> bool {
        self.wake_at(time);
        self.now >= time
    }

    /// Has the workload planned again at this time, if that is yet to come.
    pub fn wake_at(&self, time: Time) {
        if self.now < time {
            self.wake.set(Some(self.wake.get().map_or(time, |wake| wake.min(time))));
        }
    }

    pub fn wake(&self) -> Option<Time> {
        self.wake.get()
    }
}
