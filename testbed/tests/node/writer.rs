//! A client that writes all the time, while a database's pods come and go.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use offramp_testbed::{Bed, eventually, within};

use crate::machine::addresses;

#[derive(Default)]
pub struct Writes {
    pub acknowledged: Vec<u32>,
    pub refused: usize,
}

/// Returns what was written during `work`, which is given a way to wait for more writes.
pub fn during(bed: &Bed, write: impl Fn(&str, u32) -> bool + Sync, work: impl FnOnce(&dyn Fn())) -> Writes {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let (stop, count) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut writes, mut pods) = (Writes::default(), addresses(bed));
            for key in (0..).take_while(|_| !stop.load(Ordering::SeqCst)) {
                if pods.get(key as usize % pods.len().max(1)).is_some_and(|(_, ip)| write(ip, key)) {
                    writes.acknowledged.push(key);
                    count.fetch_add(1, Ordering::SeqCst);
                } else {
                    writes.refused += 1;
                    pods = addresses(bed);
                }
                // The pace of the load.
                std::thread::sleep(Duration::from_millis(20));
            }
            writes
        });
        let stopper = StopOnDrop(&stop);
        work(&|| {
            let target = count.load(Ordering::SeqCst) + 20;
            eventually("more writes are acknowledged", || count.load(Ordering::SeqCst) >= target);
        });
        drop(stopper);
        writer.join().unwrap()
    })
}

/// A rollout, an eviction and a scale-down.
pub fn upheaval(bed: &Bed, set: &str, evicted: &str, replicas: u32, wait_for_writes: &dyn Fn()) {
    let settle = || within(Duration::from_secs(400), "the set has settled", || bed.is_settled(set));
    wait_for_writes();
    bed.kubectl(&format!("rollout restart statefulset {set}")).ok();
    settle();
    wait_for_writes();
    let uid = bed.uid(evicted);
    eventually("the eviction is let through", || bed.evict(evicted).is_ok());
    eventually("it is replaced", || bed.uid(evicted).is_some_and(|now| Some(now) != uid) && bed.is_ready(evicted));
    settle();
    wait_for_writes();
    bed.scale(set, replicas);
    settle();
}
