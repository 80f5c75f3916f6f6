//! What the Deployment and ReplicaSet controllers would do next. The cluster's `set` then stands for the Deployment's
//! name, size and template.

use std::sync::Arc;

use super::objects::Cluster;
use crate::domain::model::*;

/// The number's last digits, in the letters that Kubernetes uses for a hash.
fn letters(number: u64, count: u32) -> String {
    (0..count).rev().map(|place| char::from(b"456789bcdf"[(number / 10u64.pow(place) % 10) as usize])).collect()
}

impl Cluster {
    /// One step of either controller. Returns what it did, if anything.
    pub(super) fn reconcile_deployment(&mut self) -> Option<String> {
        let deployment = self.as_deployment()?;
        self.resize_replica_set(&deployment).map(|()| String::new()).or_else(|| self.sync_pods(&deployment))
    }

    fn sync_pods(&mut self, deployment: &Deployment) -> Option<String> {
        for set in &deployment.replica_sets {
            let mut pods: Vec<_> = self.pods.iter().filter(|pod| pod.is_staying() && set.owns(pod)).cloned().collect();
            if pods.len() < set.replicas as usize && self.rolling.as_ref()?.may_create {
                return Some(format!("{} is created", self.create_in(set)?));
            }
            pods.sort_by_key(|pod| (pod.ready, std::cmp::Reverse((pod.created_at, pod.name.clone()))));
            let victims = &pods[..pods.len().saturating_sub(set.replicas as usize)];
            if let Some(pod) = victims.iter().find(|pod| !self.holds(pod)) {
                self.terminate(&pod.name, &pod.uid).ok()?;
                return Some(format!("{} is deleted by its ReplicaSet", pod.name));
            }
        }
        None
    }

    /// Pods are numbered in the order in which they are made.
    fn create_in(&mut self, set: &ReplicaSet) -> Option<String> {
        let (serial, rolling) = (self.next_serial(), self.rolling.as_mut()?);
        let (number, prefix) = (rolling.made, prefix_of(&set.owner));
        let name = match rolling.makes_up_names {
            true => format!("{prefix}{}", letters(number.into(), 5)),
            false => format!("{}-{number}", self.set.name),
        };
        rolling.made += 1;
        let mut labels = self.set.template_labels.clone();
        labels.insert(HASH_LABEL.into(), set.hash.clone()?);
        self.pods.push(Arc::new(Pod {
            name: name.clone(),
            uid: format!("{name}.{serial}"),
            version: serial,
            labels,
            owners: vec![set.owner.clone()],
            phase: PodPhase::Pending,
            created_at: self.now,
            node: Some("node".into()),
            ips: vec![std::net::Ipv4Addr::from(0x0A00_000Au32.wrapping_add(number)).to_string()],
            ..self.template.clone()
        }));
        Some(name)
    }

    fn resize_replica_set(&mut self, deployment: &Deployment) -> Option<()> {
        let rolling = self.rolling.as_ref()?;
        let (sets, desired) = (&deployment.replica_sets, deployment.replicas);
        let active: Vec<&ReplicaSet> = sets.iter().map(Arc::as_ref).filter(|set| set.replicas > 0).collect();
        if rolling.sized_for != desired || deployment.paused {
            return match self.rescaled(deployment, &active) {
                Some((set, replicas)) => self.resize(set, replicas),
                None => (std::mem::replace(&mut self.rolling.as_mut()?.sized_for, desired) != desired).then_some(()),
            };
        }
        let old: Vec<&ReplicaSet> = active.iter().copied().filter(|set| !deployment.is_current(set)).collect();
        if deployment.recreates() {
            if let Some(set) = old.first() {
                return self.resize(set, 0);
            }
            let is_old = |pod: &Arc<Pod>| deployment.replica_set_of(pod).is_some_and(|set| !deployment.is_current(set));
            if self.pods.iter().any(is_old) {
                return None;
            }
        }
        let Some(new) = deployment.current() else { return self.add_replica_set(deployment) };
        let total: u32 = active.iter().map(|set| set.replicas).sum();
        let grown = desired.min(new.replicas + (desired + rolling.max_surge).saturating_sub(total));
        if grown != new.replicas {
            return self.resize(new, grown);
        }
        let (set, replicas) = self.shrunk(deployment, new, &old)?;
        self.resize(set, replicas)
    }

    /// Kubernetes spreads a change of size over the ReplicaSets in proportion. This gives it to the largest.
    fn rescaled<'a>(&self, deployment: &'a Deployment, active: &[&'a ReplicaSet]) -> Option<(&'a ReplicaSet, u32)> {
        let (desired, surge) = (deployment.replicas, self.rolling.as_ref()?.max_surge);
        let largest = active.iter().copied().max_by_key(|set| set.replicas);
        let set = largest.or(deployment.current())?;
        let total: u32 = active.iter().map(|set| set.replicas).sum();
        let allowed = if active.len() > 1 && desired > 0 { desired + surge } else { desired };
        let replicas = (set.replicas + allowed).saturating_sub(total).min(desired);
        (replicas != set.replicas).then_some((set, replicas))
    }

    /// The old ReplicaSet that a rolling update would scale down now, with its new size.
    fn shrunk<'a>(
        &self,
        deployment: &Deployment,
        new: &ReplicaSet,
        old: &[&'a ReplicaSet],
    ) -> Option<(&'a ReplicaSet, u32)> {
        let available = |set: &ReplicaSet| {
            self.pods.iter().filter(|pod| pod.ready && pod.is_staying() && set.owns(pod)).count() as i64
        };
        let floor = i64::from(deployment.replicas) - i64::from(deployment.max_unavailable?.min(deployment.replicas));
        let old_total: i64 = old.iter().map(|set| i64::from(set.replicas)).sum();
        let room = old_total + available(new) - floor;
        let by = |set: &'a ReplicaSet, count: i64| {
            (count > 0).then(|| (set, set.replicas - count.min(set.replicas.into()) as u32))
        };
        // Unhealthy pods go first. A ReplicaSet with more available pods than it wants makes the controller give up.
        if let Some(set) = old.iter().find(|set| available(set) != i64::from(set.replicas)) {
            return by(set, room.min(i64::from(set.replicas) - available(set)));
        }
        let all_available: i64 = deployment.replica_sets.iter().map(|set| available(set)).sum();
        by(old.first().filter(|_| room > 0)?, all_available - floor)
    }

    fn resize(&mut self, set: &ReplicaSet, replicas: u32) -> Option<()> {
        let stored = self.rolling.as_mut()?.replica_sets.iter_mut().find(|stored| stored.owner == set.owner)?;
        Arc::make_mut(stored).replicas = replicas;
        Some(())
    }

    fn add_replica_set(&mut self, deployment: &Deployment) -> Option<()> {
        let hash = letters(deployment.template, 10);
        let (name, rolling) = (format!("{}-{hash}", self.set.name), self.rolling.as_mut()?);
        rolling.replica_sets.push(Arc::new(ReplicaSet {
            owner: Owner::of_apps("ReplicaSet", &name, &name),
            hash: Some(hash),
            replicas: 0,
            template: deployment.template,
            revision: rolling.replica_sets.len() as u64 + 1,
        }));
        Some(())
    }
}
