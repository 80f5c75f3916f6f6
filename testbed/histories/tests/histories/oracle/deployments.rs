//! Checks each decision against what the host had read when it made it: the windows, and a Deployment's budget and floor.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::world::{Workload, World};

impl World {
    pub fn check_store(&mut self, index: usize, stored: &Ledger, ledger: &Ledger) {
        let Some(seen) = self.workloads[index].host.seen.get(index).cloned() else {
            return assert!(ledger.only_rewords(stored), "a decision is stored with no live read");
        };
        let last_id = stored.last_id;
        let begun: Vec<_> =
            ledger.procedures.iter().filter(|p| p.id > last_id && p.phase() == Phase::Preparing).collect();
        for procedure in begun.iter().filter(|procedure| !procedure.was_down) {
            let with_it: BTreeSet<&str> =
                begun.iter().filter(|p| p.id <= procedure.id).map(|p| p.uid.as_str()).collect();
            let takes_over = ledger.procedures.iter().any(|p| p.uid == procedure.uid && p.id <= last_id);
            let Workload { is_unguarded, oracle, .. } = &self.workloads[index];
            if !takes_over && !is_unguarded && !oracle.is_overdue(&procedure.uid, &self.shape, self.now) {
                self.check_start(&seen, procedure, &with_it);
            }
        }
        self.events.extend(ledger.queue.iter().any(|it| it.status.contains("window")).then_some("a closed window"));
        let successors: Vec<_> =
            ledger.procedures.iter().filter_map(|p| p.successor.as_ref()).filter(|uid| !uid.is_empty()).collect();
        assert_eq!(successors.len(), successors.iter().collect::<BTreeSet<_>>().len(), "two have one successor");
    }

    /// `begun` are the UIDs of all the pods whose procedures begin in the same write, up to this one.
    fn check_start(&mut self, seen: &Cluster, procedure: &Procedure, begun: &BTreeSet<&str>) {
        let recreates = seen.as_deployment().is_some_and(|deployment| deployment.recreates());
        let is_open = self.shape.rule().windows.iter().all(|window| window.is_open(procedure.since));
        assert!(is_open || recreates, "{} begins outside its window", procedure.pod);
        let Some(deployment) = seen.as_deployment() else { return };
        let (name, budget) = (&procedure.pod, self.shape.max_unavailable());
        let is_draining = |pod: &Pod| self.apps.is_drained(&pod.uid) || begun.contains(&*pod.uid);
        let up = || seen.pods.iter().filter(|pod| pod.ready && pod.is_staying());
        let (serving, draining) =
            (up().filter(|pod| !is_draining(pod)).count(), up().filter(|pod| is_draining(pod)).count());
        let counts_replaced =
            self.shape.policies.iter().any(|policy| policy.rule.counts_replaced || policy.rule.sharing.is_some());
        self.events.extend((draining > budget).then_some("drains that take no budget"));
        assert!(draining <= budget || !counts_replaced, "promise 2: {name} makes {draining} that are draining");

        let (pod, short) = (seen.pod(name).unwrap(), (deployment.replicas as usize).saturating_sub(serving));
        let set = deployment.replica_set_of(pod);
        let is_wanted = |set: &ReplicaSet| deployment.replicas > 0 && deployment.is_current(set);
        let is_surplus = set.is_some_and(|set| count(seen, set) > set.replicas)
            || deployment.former_set_of(pod).is_some_and(|set| !is_wanted(set));
        let may_lack = match (procedure.cause, deployment.max_unavailable) {
            (_, None) if is_surplus => usize::MAX,
            (Cause::Rollout, Some(own)) => budget.min(own as usize),
            (Cause::Eviction | Cause::Deletion, Some(_)) if self.replaces_first() && !is_surplus => 0,
            _ => budget,
        };
        assert!(short <= may_lack, "the floor: {name} leaves for {} with {serving} serving", procedure.cause);
        if procedure.cause == Cause::Rollout && short == may_lack {
            self.events.insert("a rollout at its floor");
        }
    }

    fn replaces_first(&self) -> bool {
        self.shape.rule().deployments == DeploymentMode::ReplaceFirst
    }

    pub fn check_action(&mut self, index: usize, action: &Action) {
        let Workload { host, oracle, cluster, plain, .. } = &mut self.workloads[index];
        let seen = &host.seen[index];
        let event = match action {
            Action::Delete { pod, uid, cause, .. } => {
                oracle.lets_go(cluster, &self.shape, uid, *cause, true);
                plain.iter().for_each(|plain| oracle.compare(cluster, &self.shape, plain, uid, *cause));
                let (deployment, pod) = (seen.as_deployment(), seen.pod(pod).unwrap());
                let set = deployment.as_ref().and_then(|deployment| deployment.replica_set_of(pod));
                let is_wanted = set.is_some_and(|set| count(seen, set) <= set.replicas);
                let is_asked_for = matches!(cause, Cause::Deletion | Cause::Repair);
                return assert!(is_asked_for || !is_wanted, "promise 9: {} is no surplus", pod.name);
            }
            Action::Detach { pod, uid, .. } => {
                let (deployment, pod) = (seen.as_deployment().unwrap(), seen.pod(pod).unwrap());
                let set = deployment.replica_set_of(pod).unwrap();
                if !deployment.is_current(set) && count(seen, set) > set.replicas {
                    self.workloads[index].given_up.insert(uid.clone());
                }
                "a detached pod"
            }
            Action::Withhold { is_out: true, .. } => "a pod out of service",
            Action::Withhold { .. } => "a pod back in service",
            Action::Reattach { .. } => "a pod given back",
            _ => return,
        };
        self.events.insert(event);
    }

    /// No template has more pods than the Deployment has had replicas, besides those that were detached.
    pub fn check_extra_pods(&self, index: usize) {
        let workload = &self.workloads[index];
        let (cluster, budget) = (&workload.cluster, self.shape.max_unavailable() as u32);
        let rule = self.shape.rule();
        if let Some(deployment) = cluster.as_deployment().filter(|_| rule.out_of_service || !rule.counts_replaced) {
            return check_pods_out_of_service(cluster, &deployment);
        }
        // Kubernetes alone would be terminating a pod that its ReplicaSet has given up, and would not count it.
        let counts = |pod: &&Arc<Pod>| pod.is_staying() && !workload.given_up.contains(&pod.uid);
        let detached = cluster.pods.iter().filter(counts).filter(|pod| pod.is_detached()).count();
        assert!(detached as u32 <= budget, "{detached} pods are detached");
        for set in cluster.rolling.iter().flat_map(|rolling| &rolling.replica_sets) {
            let most = workload.most_replicas + if self.replaces_first() { budget } else { 0 };
            let pods = cluster.pods.iter().filter(counts).filter(|pod| set.owns(pod)).count();
            assert!(pods as u32 <= most, "a template has {pods} pods");
        }
    }
}

fn count(cluster: &Cluster, set: &ReplicaSet) -> u32 {
    cluster.pods.iter().filter(|pod| pod.is_staying() && set.owns(pod)).count() as u32
}

/// Any number of drains may then detach their pods, and each undo gives one back, so the counts above do not hold.
fn check_pods_out_of_service(cluster: &Cluster, deployment: &Deployment) {
    for pod in cluster.pods.iter().filter(|pod| !deployment.selector.matches(&pod.stored_labels())) {
        assert!(pod.is_detached() && !deployment.recreates(), "its ReplicaSet would leave {} with no owner", pod.name);
    }
}
