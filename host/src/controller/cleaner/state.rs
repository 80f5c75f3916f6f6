//! What one cleanup policy has yet to review. Watches add to it, and never wait on a review.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::queue::ReviewQueue;
use crate::domain::model::Pod;
use crate::k8s::Throttle;
use crate::plugin::sandbox::Policy;
use crate::support::sync::{lock, now};

pub struct Cleaner {
    pub policy: Arc<Policy>,
    pub(super) throttle: Throttle,
    pub(super) queue: Mutex<ReviewQueue>,
    pub(super) wake: Notify,
}

impl Cleaner {
    pub fn new(policy: Arc<Policy>) -> Self {
        let throttle = Throttle::per_minute(policy.spec.max_deletes_per_minute());
        Self { policy, throttle, queue: Mutex::default(), wake: Notify::new() }
    }

    pub fn pod_changed(&self, pod: &Pod) {
        if self.policy.spec.selector.matches(&pod.labels) {
            lock(&self.queue).add(&pod.name, now());
            self.wake.notify_one();
        }
    }

    pub(super) fn object_changed(&self, kind: &str, name: Option<&str>) {
        lock(&self.queue).object_changed(kind, name, now());
        self.wake.notify_one();
    }
}
