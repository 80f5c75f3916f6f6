//! Users, faults, evictors and Kubernetes itself. They act whenever time passes, so also in the middle of the host's steps.

use crate::apps::{CRASHING, MISSING};
use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::world::World;

const EVICT_EVERY: Millis = 5 * SECOND;
/// Creation times are whole seconds, and no container starts sooner than that.
const POD_STARTS: Millis = 1100;

impl World {
    pub fn pass(&mut self, time: Millis) {
        let until = self.cluster.now + time;
        while self.next_event().is_some_and(|at| at <= until) {
            self.take_next_event();
        }
        self.cluster.now = until;
    }

    pub fn next_event(&self) -> Option<Time> {
        let requests = self.evictors.iter().chain(&self.in_flight).map(|(.., at)| *at);
        requests.chain(self.next_reconcile).chain(Some(self.next_mischief).filter(|_| self.mischief_left > 0)).min()
    }

    pub fn take_next_event(&mut self) {
        let now = self.next_event().expect("an event").max(self.cluster.now);
        self.cluster.now = now;
        if let Some(index) = self.in_flight.iter().position(|(.., at)| *at <= now) {
            let (name, uid, _) = self.in_flight.remove(index);
            self.cluster.terminate(&name, &uid).ok();
            self.changed();
        } else if let Some(index) = self.evictors.iter().position(|(.., at)| *at <= now) {
            let (name, uid, _) = self.evictors.remove(index);
            self.evict(name, uid);
        } else if self.next_reconcile.take_if(|at| *at <= now).is_some() {
            self.kubernetes_step();
        } else {
            self.mischief();
        }
    }

    fn kubernetes_step(&mut self) {
        let first = self.random.usize(..3);
        let happened = (0..3).any(|turn| match (first + turn) % 3 {
            0 => !self.orphaned && self.cluster.reconcile().inspect(|what| self.note(|| what.clone())).is_some(),
            1 => self.cluster.collect().inspect(|claim| self.oracle.collected(claim, &self.shape)).is_some(),
            _ => self.kubelet_step(),
        });
        if happened {
            return self.changed();
        }
        let starts = self.cluster.pods.iter().map(|pod| pod.created_at + POD_STARTS);
        self.next_reconcile = starts.filter(|at| *at > self.cluster.now).min();
    }

    /// Only a rollout can replace a pod of a bad template, so where none may reach it, the template itself gets better.
    fn runs_on(&self, pod: &Pod, bad: &str) -> bool {
        let is_replaced = matches!(self.shape.set.strategy, Strategy::Rolling { partition: 0 });
        pod.revision() == Some(bad) && (is_replaced || self.mischief_left > 0)
    }

    fn kubelet_step(&mut self) -> bool {
        let crashes = |pod: &Pod| self.runs_on(pod, CRASHING) || self.apps.sick.contains(&pod.uid);
        let is_ready = |pod: &Pod| {
            let drained_out = self.shape.drain_makes_unready && self.apps.is_drained(&pod.uid);
            !drained_out && !self.apps.unready.contains(&pod.uid)
        };
        let is_due = |pod: &Pod| match pod.containers[0].state {
            _ if pod.terminating => true,
            _ if self.cluster.now < pod.created_at + POD_STARTS || self.runs_on(pod, MISSING) => false,
            ContainerState::Running(_) => crashes(pod) || pod.ready != is_ready(pod),
            ContainerState::Waiting(_) => !crashes(pod),
            _ => true,
        };
        let due: Vec<_> = self.cluster.pods.iter().filter(|pod| is_due(pod)).collect();
        let Some(pod) = due.get(self.changes as usize % due.len().max(1)).copied().cloned() else { return false };
        let (crashes, ready) = (crashes(&pod), is_ready(&pod));
        match pod.has_run() {
            _ if pod.terminating => self.cluster.remove(&pod.name),
            // It runs for a moment before it crashes.
            false if crashes => self.cluster.run(&pod.name, false),
            true if crashes => self.cluster.crash(&pod.name),
            _ => self.cluster.run(&pod.name, ready),
        }
        self.note(|| format!("kubelet: {} terminating {}, crashes {crashes}, ready {ready}", pod.uid, pod.terminating));
        true
    }

    fn evict(&mut self, name: String, uid: String) {
        if self.cluster.pod(&name).is_some_and(|pod| pod.uid == uid)
            && !self.request(&name, Cause::Eviction)
            && !self.chance(10)
        {
            self.evictors.push((name, uid, self.cluster.now + EVICT_EVERY));
        }
    }

    /// Returns whether the request is over.
    fn request(&mut self, name: &str, cause: Cause) -> bool {
        let (version, now) = (self.cluster.guard_version, self.cluster.now);
        // A pod of a set that has gone, or whose Guard is yet to be handed over, is not asked about here.
        if self.orphaned || self.cluster.guard.is_none() || self.guard_target != self.cluster.set.uid {
            return false;
        }
        let admitted = self.cluster.admit(name, cause);
        self.note(|| format!("{cause} of {name}: {admitted:?}"));
        if let Ok(uid) = &admitted {
            self.oracle.lets_go(&self.cluster, &self.shape, uid, cause, false);
            let lands = if self.chance(20) { self.random.u64(..34 * SECOND) } else { 10 };
            self.in_flight.push((name.into(), uid.clone(), now + lands));
        }
        if version != self.cluster.guard_version {
            self.changed();
        }
        admitted.is_ok()
    }

    fn mischief(&mut self) {
        let (choice, pod) = (self.random.u8(..30), self.any_pod());
        self.note(|| format!("mischief {choice} on {:?}", pod.as_ref().map(|pod| &pod.uid)));
        match (choice, pod) {
            _ if self.orphaned && choice < 12 => self.recreate_set(),
            (0..12, _) => self.edit_set(choice),
            (12..15, Some(pod)) => self.evict(pod.name.clone(), pod.uid.clone()),
            (15, Some(pod)) => _ = self.request(&pod.name, Cause::Deletion),
            (16, Some(pod)) => self.release(&pod),
            (17..19, Some(pod)) => self.cluster.remove(&pod.name),
            (19, Some(pod)) => _ = self.apps.unready.insert(pod.uid.clone()),
            (20, _) => self.apps.unready.extend(self.cluster.pods.iter().map(|pod| pod.uid.clone())),
            (21, _) => self.apps.unready.clear(),
            (22, Some(pod)) if self.shape.policies[0].rule.abilities.repair => {
                _ = self.apps.sick.insert(pod.uid.clone())
            }
            (23, Some(pod)) => _ = self.apps.hung.insert(pod.uid.clone()),
            (24, Some(pod)) => _ = self.conflicting.insert(pod.name.clone()),
            (25, _) => self.paused = !self.paused,
            (26, _) if self.shape.loses_guard => self.lose_guard(),
            (27, _) if self.random.bool() => {
                self.orphaned = true;
                self.oracle.owner_deleted();
            }
            _ => self.host_dies = Some(*self.random.choice(&[0, 5 * SECOND, 2 * MINUTE]).unwrap()),
        }
        self.mischief_left -= 1;
        self.next_mischief = self.cluster.now + self.random.u64(..(10 * SECOND + 10 * self.shape.latency));
        if self.mischief_left == 0 {
            self.stop_faults();
        }
        self.oracle.paused(self.paused, self.cluster.now);
        self.changed();
    }

    fn edit_set(&mut self, choice: u8) {
        let (replicas, first) = (self.random.u32(..=4), self.random.u32(..=1));
        let revision = *self.random.choice(&["db-1", "db-2", "db-3", CRASHING, MISSING]).unwrap();
        match choice {
            0..5 => self.edit(|cluster| cluster.edit_set(|set| set.replicas = replicas)),
            5 => self.edit(|cluster| cluster.edit_set(|set| set.first_ordinal = first)),
            6..8 => self.edit(|cluster| cluster.edit_set(|set| set.deletes_claims ^= true)),
            _ => self.edit(|cluster| cluster.change_template(revision.into())),
        }
    }

    fn edit(&mut self, edit: impl Fn(&mut Cluster)) {
        edit(&mut self.cluster);
        let collected = self.plain.edit(edit);
        self.oracle.plain_collected(collected);
        self.oracle.edited(self.cluster.now);
        self.note(|| {
            format!("set: {:?}, deletes claims: {}", self.cluster.set.range(), self.cluster.set.deletes_claims)
        });
    }

    fn release(&mut self, pod: &Pod) {
        self.cluster.edit_pod(&pod.name, |pod| drop(pod.annotations.insert(RELEASED.into(), pod.uid.clone())));
        self.oracle.released(&pod.uid);
    }

    pub fn lose_guard(&mut self) {
        self.cluster.store(None);
        self.oracle.guard_lost();
    }

    fn recreate_set(&mut self) {
        self.orphaned = false;
        self.cluster.edit_set(|set| (set.uid, set.generation) = (format!("{}+", set.uid), 0));
        self.oracle.owner_recreated(self.cluster.now);
    }

    /// From here on everything must come to rest.
    fn stop_faults(&mut self) {
        if self.orphaned {
            self.recreate_set();
        }
        self.paused = false;
        (self.apps.unready, self.apps.hung, self.conflicting) = Default::default();
        let is_bad = |revision: Option<&str>| matches!(revision, Some(CRASHING | MISSING));
        if is_bad(Some(self.cluster.latest_revision())) || self.cluster.pods.iter().any(|pod| is_bad(pod.revision())) {
            self.edit(|cluster| cluster.change_template("db-9".into()));
        }
    }
}
