//! Keeps a listener's connections, and chooses which to close when there are too many. Idle connections can delay a
//! new client for a moment, and can never shut it out. One whose request is being handled is never closed.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::Instant;

use crate::support::sync::lock;

/// A connection has this long to send a request or take an answer. It is less than a probe's one second.
const GRACE: Duration = Duration::from_millis(250);

/// What a connection is doing, as its task tells it.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<State>>);

#[derive(Clone, Copy)]
struct State {
    /// None while a request is being handled.
    idle_since: Option<Instant>,
    trusted: bool,
}

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State { idle_since: Some(Instant::now()), trusted: false })))
    }

    pub fn handling(&self) {
        lock(&self.0).idle_since = None;
    }

    /// A connection that is trusted once is closed only after all that never were.
    pub fn answered(&self, trusted: bool) {
        let mut state = lock(&self.0);
        *state = State { idle_since: Some(Instant::now()), trusted: trusted || state.trusted };
    }
}

#[derive(Default)]
pub struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (IpAddr, Activity, AbortHandle)>,
}

impl Connections {
    pub fn add(&mut self, peer: IpAddr, activity: Activity, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(task);
        self.open.insert(task.id(), (peer, activity, task));
    }

    /// Waits for one to end. Returns None if there are none.
    pub async fn next_ended(&mut self) -> Option<()> {
        let id = self.tasks.join_next_with_id().await?.map_or_else(|error| error.id(), |(id, ())| id);
        self.open.remove(&id);
        Some(())
    }

    /// Waits until fewer than `max` are open, and closes idle ones to that end.
    pub async fn make_room(&mut self, max: usize) {
        while self.open.len() >= max {
            self.least_needed().inspect(|task| task.abort());
            tokio::time::timeout(GRACE / 10, self.next_ended()).await.ok();
        }
    }

    /// The longest idle of the peer that has the most, unless it is still within its grace.
    fn least_needed(&self) -> Option<&AbortHandle> {
        let mut counts = HashMap::<IpAddr, usize>::new();
        self.open.values().for_each(|(peer, ..)| *counts.entry(*peer).or_default() += 1);
        let idle = self.open.values().filter_map(|(peer, activity, task)| {
            let State { idle_since, trusted } = *lock(&activity.0);
            Some(((trusted, Reverse(counts.get(peer)), idle_since?), task))
        });
        let ((.., idle_since), task) = idle.min_by_key(|(rank, _)| *rank)?;
        (idle_since.elapsed() >= GRACE).then_some(task)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn strangers_go_before_the_trusted_and_a_request_in_hand_is_never_cut() {
        let mut connections = Connections::default();
        let (busy, trusted, probe, older, newer) = (0, 1, 2, 3, 4);
        let mut activities = Vec::new();
        for peer in [1, 1, 2, 1, 1] {
            tokio::time::advance(Duration::from_millis(1)).await;
            let activity = Activity::new();
            connections.add([192, 0, 2, peer].into(), activity.clone(), std::future::pending());
            activities.push(activity);
        }
        activities[busy].handling();
        activities[trusted].answered(true);
        assert!(connections.least_needed().is_none());
        for closed in [older, newer, probe, trusted] {
            tokio::time::timeout(GRACE * 2, connections.make_room(connections.open.len())).await.unwrap();
            assert_eq!(Arc::strong_count(&activities[closed].0), 1, "{closed}");
        }
        assert!(tokio::time::timeout(Duration::from_secs(600), connections.make_room(1)).await.is_err());
    }
}
