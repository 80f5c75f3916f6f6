//! Which pods a cleanup policy is to review, and when.

use std::collections::{BTreeSet, HashMap};

use crate::domain::cleanup::Schedule;
use crate::domain::model::Time;

/// A kind, and an object's name unless the whole kind was read.
pub type Read = (String, Option<String>);

#[derive(Default)]
pub struct ReviewQueue {
    items: HashMap<String, Item>,
    due: BTreeSet<(Time, String)>,
}

#[derive(Default)]
struct Item {
    due_at: Option<Time>,
    /// Set while it is being reviewed: whether anything has changed meanwhile.
    reviewing: Option<bool>,
    reads: Vec<Read>,
    failures: u32,
}

impl ReviewQueue {
    pub fn add(&mut self, pod: &str, at: Time) {
        let item = self.items.entry(pod.into()).or_default();
        if let Some(changed) = &mut item.reviewing {
            *changed = true;
        } else if item.due_at.is_none_or(|due_at| at < due_at) {
            if let Some(later) = item.due_at.replace(at) {
                self.due.remove(&(later, pod.into()));
            }
            self.due.insert((at, pod.into()));
        }
    }

    /// Makes due each pod whose review read this object, or any of the kind if there is no name.
    pub fn object_changed(&mut self, kind: &str, name: Option<&str>, now: Time) {
        let read = |(read_kind, read_name): &Read| {
            read_kind == kind && read_name.as_deref().zip(name).is_none_or(|(a, b)| a == b)
        };
        // A review in flight has not said yet what it reads.
        let affected = self.items.iter().filter(|(_, item)| item.reviewing.is_some() || item.reads.iter().any(read));
        for pod in affected.map(|(pod, _)| pod.clone()).collect::<Vec<_>>() {
            self.add(&pod, now);
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.due.first().map(|(at, _)| *at)
    }

    /// Begins a review, and says how many have failed in a row.
    pub fn take(&mut self, now: Time) -> Option<(String, u32)> {
        self.next_due().filter(|at| *at <= now)?;
        let (_, pod) = self.due.pop_first()?;
        let item = self.items.entry(pod.clone()).or_default();
        (item.due_at, item.reviewing) = (None, Some(false));
        Some((pod, item.failures))
    }

    pub fn finish(&mut self, pod: &str, review: (Schedule, Vec<Read>), now: Time) {
        let changed = self.items.remove(pod).is_some_and(|item| item.reviewing == Some(true));
        let (Schedule { again_at, failures }, reads) = review;
        if !reads.is_empty() || failures > 0 {
            self.items.insert(pod.into(), Item { reads, failures, ..Item::default() });
        }
        if let Some(at) = if changed { Some(now) } else { again_at } {
            self.add(pod, at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reviewed(queue: &mut ReviewQueue, pod: &str, reads: &[&str]) {
        queue.add(pod, Time(0));
        queue.take(Time(0)).unwrap();
        let reads = reads.iter().map(|name| ("scans".into(), Some(name.to_string()))).collect();
        queue.finish(pod, (Schedule::default(), reads), Time(0));
    }

    #[test]
    fn only_the_pods_that_read_an_object_are_reviewed_when_it_changes() {
        let mut queue = ReviewQueue::default();
        reviewed(&mut queue, "a", &["one"]);
        reviewed(&mut queue, "b", &["two"]);
        queue.object_changed("scans", Some("two"), Time(5));
        assert_eq!(queue.take(Time(5)), Some(("b".into(), 0)));
        assert_eq!(queue.take(Time(5)), None);
    }

    #[test]
    fn a_change_during_a_review_is_not_missed() {
        let mut queue = ReviewQueue::default();
        queue.add("a", Time(0));
        queue.take(Time(0)).unwrap();
        queue.object_changed("scans", Some("one"), Time(1));
        assert_eq!(queue.take(Time(1)), None);
        queue.finish("a", Default::default(), Time(2));
        assert_eq!(queue.next_due(), Some(Time(2)));
    }

    #[test]
    fn a_pod_that_is_kept_for_good_costs_nothing() {
        let mut queue = ReviewQueue::default();
        reviewed(&mut queue, "a", &[]);
        assert!(queue.items.is_empty() && queue.due.is_empty());
    }
}
