//! Finds the pod that is really broken: each pod's own status first, and only then the cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Diagnosis, Pod, Repair, Result, Workload};

use crate::client::{Client, Node};
use crate::leaving::goes_with_the_pod;
use crate::pods;
use crate::settings::{Aerospike, OtherNodes};
use crate::wire::Namespace;

impl Repair for Aerospike {
    /// Asks no node: a short cluster says nothing about the pod that reports it.
    fn check_pod(&self, workload: &Workload, pod: &Pod) -> Result<Diagnosis> {
        Ok(match self.failure(pod) {
            _ if pod.terminating => Diagnosis::wait(format!("{} is being deleted", pod.name)),
            // A repair that is held would also keep a rollout, which may be the cure, from the pod.
            Some(failure) if workload.outdated.contains(&pod.name) => {
                Diagnosis::wait(format!("{} is left to the rollout, though {failure}", pod.name))
            }
            Some(failure) if self.may_hold_a_last_copy(workload, pod) => Diagnosis::wait(format!(
                "{} may hold the last copy of some records, so it is left to restart with its data, though {failure}",
                pod.name
            )),
            Some(failure) => replace(workload, pod, failure),
            None if !pod.ready || self.is_stopped(pod) => Diagnosis::wait(format!("{} is not ready", pod.name)),
            None => Diagnosis::Healthy,
        })
    }

    fn check_set(&self, workload: &Workload) -> Result<Diagnosis> {
        for pod in &workload.pods {
            if self.check_pod(workload, pod)? != Diagnosis::Healthy {
                return Ok(Diagnosis::wait(format!("{} is down, which explains a short cluster", pod.name)));
            }
        }
        self.find_split(workload).or_else(Hold::diagnosis)
    }
}

impl Aerospike {
    fn may_hold_a_last_copy(&self, workload: &Workload, pod: &Pod) -> bool {
        let mut others = workload.pods.iter().filter(|other| other.name != pod.name);
        // With `auto`, a node of another set could be down unseen.
        let may_hide_others = self.other_nodes == OtherNodes::Auto;
        pods::may_restart_with_data(pod)
            && (may_hide_others || others.any(|other| self.is_stopped(other) || pods::came_while_down(other, pod)))
    }

    fn find_split(&self, workload: &Workload) -> Step<Diagnosis> {
        let client = Client::new(self)?;
        // One silent pod could explain any shortfall, so it ends the check.
        let nodes = workload.pods.iter().map(|pod| client.visit(pod)).collect::<Step<Vec<_>>>()?;
        let expected = self.expected_size(&nodes);
        let Some(main) = nodes.iter().max_by_key(|node| node.view.size) else { return Ok(Diagnosis::Healthy) };
        if nodes.iter().all(|node| node.view.size >= expected && node.view.key == main.view.key) {
            return Ok(Diagnosis::Healthy);
        }
        let half = expected / 2;
        let outsider = nodes.iter().rfind(|node| node.view.key != main.view.key && node.view.size <= half);
        let Some(outsider) = outsider.filter(|_| main.view.size > half) else {
            let sizes: Vec<_> = nodes.iter().map(|node| format!("{} sees {}", node.pod.name, node.view.size)).collect();
            let sizes = sizes.join(", ");
            return Ok(Diagnosis::wait(format!("{expected} nodes should agree, and no one pod is to blame: {sizes}")));
        };
        let finding = format!(
            "{} is in a cluster of {}, while {} of the {expected} nodes have formed another",
            outsider.pod.name, outsider.view.size, main.view.size
        );
        if !self.has_settled(outsider) || !self.has_settled(main) {
            return Ok(Diagnosis::wait(format!("{finding}; it has {} to rejoin", self.split_after)));
        }
        // With strong consistency a minority takes no writes.
        let is_at_risk = |it: &Namespace| !it.strong_consistency && goes_with_the_pod(it, outsider.pod);
        if let Some(Namespace { name, .. }) = client.connect(outsider.pod)?.namespaces()?.into_iter().find(is_at_risk) {
            return Ok(Diagnosis::wait(format!(
                "{finding}; the writes that it has taken to {name} are on no volume claim, so let it rejoin, or \
                 delete the pod to give them up"
            )));
        }
        Ok(replace(workload, outsider.pod, finding))
    }

    fn expected_size(&self, nodes: &[Node]) -> u64 {
        if self.other_nodes != OtherNodes::Auto {
            return self.other_nodes.cluster_size(nodes.len(), nodes);
        }
        // Each side of a split may hold nodes of other sets.
        let sides: BTreeMap<u64, u64> = nodes.iter().map(|node| (node.view.key, node.view.size)).collect();
        sides.into_values().fold(0, u64::saturating_add).max(nodes.len() as u64)
    }

    /// A check keeps no state, so the node itself must say how old its view is.
    fn has_settled(&self, node: &Node) -> bool {
        let view_age = Duration::from_secs(node.view.seconds_since_rebalance.unwrap_or(0));
        view_age.min(pods::uptime(node.pod)) >= self.split_after.0
    }
}

fn replace(workload: &Workload, pod: &Pod, reason: String) -> Diagnosis {
    if workload.keeps(pod) && pod.owners.iter().any(|owner| owner.controller) {
        return Diagnosis::replace(pod, reason);
    }
    Diagnosis::wait(format!("nothing would recreate {}, so it is left alone, though {reason}", pod.name))
}
