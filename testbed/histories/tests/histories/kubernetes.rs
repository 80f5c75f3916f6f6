//! The controllers, the garbage collector and the kubelet.

use crate::apps::{CRASHING, MISSING, UNREADY};
use crate::domain::model::*;
use crate::requests::{Landing, REQUEST_LASTS, Sender};
use crate::world::{Workload, World};

/// Creation times are whole seconds, and no container starts sooner than that.
const POD_STARTS: Millis = 1100;

impl World {
    pub fn kubernetes_step(&mut self, index: usize) {
        let mut parts = [Self::kubelet, Self::controller, Self::collector];
        self.random.shuffle(&mut parts);
        let done = parts.iter().find_map(|part| part(self, index));
        let workload = &mut self.workloads[index];
        let starts = workload.cluster.pods.iter().map(|pod| pod.created_at + POD_STARTS);
        workload.next_reconcile = starts.filter(|at| *at > self.now).min();
        if let Some(done) = done {
            self.note(|| format!("{index}: {done}"));
            self.changed(index);
        }
    }

    fn controller(&mut self, index: usize) -> Option<String> {
        if self.workloads[index].orphaned {
            return None;
        }
        if self.chance(5) {
            self.send_late_delete(index);
        }
        let Workload { cluster, is_unguarded, .. } = &mut self.workloads[index];
        let done = cluster.reconcile()?;
        let deleted = done.split_once(" is deleted").and_then(|(name, _)| cluster.pod(name));
        assert!(*is_unguarded || deleted.is_none_or(|pod| pod.is_released()), "promise 1: {done}");
        let sizes = cluster.rolling.iter().flat_map(|it| &it.replica_sets).map(|set| set.replicas);
        Some(format!("{done} {:?}", Vec::from_iter(sizes)))
    }

    /// It is the delete that the controller would make now with no gate.
    fn send_late_delete(&mut self, index: usize) {
        let (workload, at) = (&mut self.workloads[index], self.now + self.random.u64(..REQUEST_LASTS));
        let mut ungated = workload.cluster.clone();
        ungated.guard = None;
        let done = ungated.reconcile().unwrap_or_default();
        let chosen = done.split_once(" is deleted").and_then(|(name, _)| ungated.pod(name));
        workload.landings.extend(chosen.map(|pod| Landing::of(&pod.uid, Sender::Controller, at)));
    }

    fn collector(&mut self, index: usize) -> Option<String> {
        let workload = &mut self.workloads[index];
        let claim = workload.cluster.collect()?;
        workload.oracle.collected(&claim, &self.shape);
        Some(format!("{} is collected", claim.name))
    }

    /// Only a rollout can replace a pod of a bad template, so where none may reach it, the template itself gets better.
    fn runs_on(&self, workload @ Workload { cluster, .. }: &Workload, pod: &Pod, bad: &str) -> bool {
        let rolls = cluster.set.strategy == Strategy::Rolling { partition: 0 } && !self.shape.ends_unguarded;
        workload.template_of(pod) == Some(bad) && (rolls || cluster.rolling.is_some() || self.mischief_left > 0)
    }

    fn kubelet(&mut self, index: usize) -> Option<String> {
        let (workload, apps) = (&self.workloads[index], &self.apps);
        let crashes = |pod: &Pod| self.runs_on(workload, pod, CRASHING) || apps.sick.contains(&pod.uid);
        let is_ready = |pod: &Pod| {
            let drained_out = self.shape.drain_makes_unready && apps.is_drained(&pod.uid);
            !drained_out && !apps.unready.contains(&pod.uid) && !self.runs_on(workload, pod, UNREADY)
        };
        let is_due = |pod: &&Pod| match pod.containers[0].state {
            _ if pod.terminating => true,
            _ if self.now < pod.created_at + POD_STARTS || self.runs_on(workload, pod, MISSING) => false,
            ContainerState::Running(_) => crashes(pod) || pod.ready != is_ready(pod),
            ContainerState::Waiting(_) => !crashes(pod),
            _ => true,
        };
        let due: Vec<_> =
            workload.living_pods().filter(is_due).map(|pod| (pod.clone(), crashes(pod), is_ready(pod))).collect();
        let ((pod, crashes, ready), cluster) = (self.random.choice(due)?, &mut self.workloads[index].cluster);
        match pod.has_run() {
            _ if pod.terminating => cluster.remove(&pod.name),
            // It runs for a moment before it crashes.
            false if crashes => cluster.run(&pod.name, false),
            true if crashes => cluster.crash(&pod.name),
            _ => cluster.run(&pod.name, ready),
        }
        Some(format!("kubelet: {} terminating {}, crashes {crashes}, ready {ready}", pod.uid, pod.terminating))
    }
}
