//! Kubernetes, evictors and users.

use std::sync::Arc;

use super::world::{Workload, World};
use crate::domain::model::*;

impl World {
    pub fn kubernetes_step(&mut self, index: usize) {
        self.workloads[index].next_reconcile = None;
        let mut parts = [Self::kubelet, Self::controller];
        self.random.shuffle(&mut parts);
        if let Some(done) = parts.iter().find_map(|part| part(self, index)) {
            self.note(|| done);
            self.changed(index);
        }
    }

    fn controller(&mut self, index: usize) -> Option<String> {
        let Workload { cluster, is_unguarded, .. } = &mut self.workloads[index];
        let done = cluster.reconcile()?;
        assert!(*is_unguarded || !done.contains("is deleted"), "promise 1: {done}");
        let sizes = cluster.rolling.iter().flat_map(|it| &it.replica_sets).map(|set| set.replicas);
        Some(format!("{done} {:?}", sizes.collect::<Vec<_>>()))
    }

    fn kubelet(&mut self, index: usize) -> Option<String> {
        let workload = &self.workloads[index];
        // Only a pod on a dead node has an end, which it never reaches.
        let is_due = |pod: &&Arc<Pod>| {
            pod.ends_at.is_none() && (pod.terminating || !pod.has_run() || pod.ready != self.is_healthy(workload, pod))
        };
        let due: Vec<_> = workload
            .cluster
            .pods
            .iter()
            .filter(is_due)
            .map(|pod| (pod.clone(), self.is_healthy(workload, pod)))
            .collect();
        let ((pod, ready), cluster) = (self.random.choice(due)?, &mut self.workloads[index].cluster);
        if pod.terminating {
            cluster.remove(&pod.name);
            return Some(format!("{} has gone", pod.name));
        }
        cluster.run(&pod.name, ready);
        Some(format!("{} is ready: {ready}", pod.name))
    }

    fn is_healthy(&self, workload: &Workload, pod: &Pod) -> bool {
        let is_bad = pod.labels.get(HASH_LABEL).is_some_and(|hash| workload.bad_templates.contains(hash));
        !(is_bad || self.apps.unready.contains(&pod.uid) || self.drain_makes_unready && self.apps.is_drained(&pod.uid))
    }

    pub fn evictor_step(&mut self, index: usize, evictor: usize) {
        let workload = &mut self.workloads[index];
        let ((uid, asker, _), version) = (workload.evictors.swap_remove(evictor), workload.cluster.guard_version);
        let Some(pod) = workload.cluster.pods.iter().find(|pod| pod.uid == uid && pod.is_staying()).cloned() else {
            return;
        };
        let name = &pod.name;
        let pdb = self.pdb.filter(|_| asker == Asker::Evictor).map(|most| workload.pdb(most));
        let pdb_refuses = pdb.is_some_and(|pdb| if pod.ready { pdb.allowed == 0 } else { !pdb.releases_unready() });
        // It outlasts every rollout and scale-down, so none of those can be waiting for it to stop.
        let gives_up = self.mischief_left == 0 && workload.is_current(&pod) && workload.cluster.set.replicas > 0;
        if asker == Asker::Evictor {
            self.first_evicted.entry(pod.uid.clone()).or_insert(self.now);
        }
        if workload.cluster.admit_as(name, asker).is_ok() && !pdb_refuses {
            workload.cluster.terminate(name, &uid).unwrap();
            self.note(|| format!("{name} is evicted"));
            self.check_verdict(index, &pod.uid);
            self.events.insert("an eviction");
            return self.changed(index);
        }
        self.events.extend(pdb_refuses.then_some("a closed PDB"));
        workload.evictors.extend((!(pdb_refuses && gives_up)).then(|| (uid, asker, self.now + 5 * SECOND)));
        if version != workload.cluster.guard_version {
            self.changed(index);
        }
    }

    fn set_policies(&mut self, state: RuleState) -> String {
        self.rule.state = state;
        for index in 0..self.workloads.len() {
            self.workloads[index].is_unguarded |= self.rule.is_retired();
            self.changed(index);
        }
        self.events.extend(self.rule.is_retired().then_some("a deleted policy"));
        format!("the policies are {:?}", self.rule.state)
    }

    pub fn user_step(&mut self) {
        self.mischief_left -= 1;
        let longest = if self.random.bool() { 3 * SECOND } else { MINUTE };
        self.next_mischief = self.now + self.random.u64(..longest);
        let index = self.random.usize(..self.workloads.len());
        let done = self.mischief(index).unwrap_or_default();
        self.note(|| format!("USER {index}: {done}"));
        if self.mischief_left == 0 {
            self.mend_everything();
        }
        self.changed(index);
    }

    fn mischief(&mut self, index: usize) -> Option<String> {
        let (random, now) = (&mut self.random, self.now);
        let Workload { cluster, evictors, bad_templates, most_replicas, .. } = &mut self.workloads[index];
        let pod = random.choice(&cluster.pods).cloned();
        Some(match random.u8(..18) {
            0..3 => {
                let replicas = random.u32(..7);
                *most_replicas = replicas.max(*most_replicas);
                cluster.edit_set(|set| set.replicas = replicas);
                format!("scale to {replicas}")
            }
            // An earlier template is an undo.
            3..6 => {
                let template = random.u8(1..5);
                cluster.change_template(format!("{}-{template}", cluster.set.name));
                bad_templates
                    .extend(cluster.as_deployment().filter(|_| template == 4).map(|it| format!("{:x}", it.template)));
                format!("roll out {template}")
            }
            6..9 => {
                let asker = if random.u8(..5) == 0 { Asker::Cleanup } else { Asker::Evictor };
                evictors.push((pod.as_ref()?.uid.clone(), asker, now));
                format!("{asker:?} wants {}", pod?.name)
            }
            9 => format!("stop evicting {}", evictors.pop()?.0),
            10 => {
                let pod = pod.filter(|pod| pod.is_staying())?;
                cluster.admit(&pod.name, Cause::Deletion).and_then(|uid| cluster.terminate(&pod.name, &uid)).ok();
                format!("delete {}", pod.name)
            }
            11 if cluster.rolling.as_ref().is_some_and(|it| it.max_unavailable.is_some()) && random.bool() => {
                let stop = |pod: &mut Pod| (pod.terminating, pod.ready, pod.ends_at) = (true, false, Some(now));
                cluster.edit_pod(&pod.as_ref()?.name, stop);
                format!("{}'s node dies", pod?.name)
            }
            11 => {
                cluster.remove(&pod.as_ref()?.name);
                format!("{} dies", pod?.name)
            }
            12 => {
                self.apps.unready.insert(pod.as_ref()?.uid.clone());
                format!("{} fails", pod?.name)
            }
            13 => {
                let rolling = cluster.rolling.as_mut()?;
                rolling.paused = !rolling.paused;
                format!("paused: {}", rolling.paused)
            }
            14 => {
                cluster.rolling.as_mut()?.may_create = false;
                "a quota is reached".into()
            }
            15 | 16 if self.rule.state != RuleState::Active => self.set_policies(RuleState::Active),
            15 if random.bool() => self.set_policies(RuleState::Retired),
            15 => self.set_policies(RuleState::Unusable("it is broken".into())),
            _ => {
                let until = now + random.u64(..2 * MINUTE);
                self.workloads.iter_mut().for_each(|workload| workload.host.die(until));
                "the host dies".into()
            }
        })
    }

    /// A bad template is replaced, and its pods stay as they are.
    fn mend_everything(&mut self) {
        self.apps.unready.clear();
        self.set_policies(if self.ends_unguarded { RuleState::Retired } else { RuleState::Active });
        for index in 0..self.workloads.len() {
            let cluster = &mut self.workloads[index].cluster;
            if let Some(rolling) = &mut cluster.rolling {
                (rolling.paused, rolling.may_create) = (false, true);
            }
            if cluster.latest_revision().ends_with('4') {
                cluster.change_template(format!("{}-1", cluster.set.name));
            }
            self.changed(index);
        }
    }
}
