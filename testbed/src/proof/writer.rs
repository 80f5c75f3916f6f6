//! A client that writes all the time, and never retries.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const PACE: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Writes {
    pub acknowledged: Vec<u32>,
    pub refused: usize,
    /// The longest time for which nothing was acknowledged.
    pub longest_gap: Duration,
}

#[derive(Default)]
pub struct Writer {
    writes: Mutex<Writes>,
    stopped: AtomicBool,
}

impl Writer {
    pub fn during(&self, write: impl FnMut(u32) -> bool + Send, work: impl FnOnce()) {
        struct StopOnDrop<'a>(&'a Writer);
        impl Drop for StopOnDrop<'_> {
            fn drop(&mut self) {
                self.0.stopped.store(true, Ordering::SeqCst);
            }
        }
        std::thread::scope(|scope| {
            scope.spawn(|| self.run(write));
            let _stop = StopOnDrop(self);
            work();
        });
    }

    pub fn so_far(&self) -> Writes {
        self.writes.lock().expect("a live writer").clone()
    }

    fn run(&self, mut write: impl FnMut(u32) -> bool) {
        let mut last_acknowledged = Instant::now();
        for key in (0..).take_while(|_| !self.stopped.load(Ordering::SeqCst)) {
            let acknowledged = write(key);
            let mut writes = self.writes.lock().expect("a live test");
            writes.longest_gap = writes.longest_gap.max(last_acknowledged.elapsed());
            if acknowledged {
                writes.acknowledged.push(key);
                last_acknowledged = Instant::now();
            } else {
                writes.refused += 1;
            }
            drop(writes);
            std::thread::sleep(PACE);
        }
    }
}
