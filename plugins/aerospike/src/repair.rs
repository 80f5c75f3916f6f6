//! Finds the pod that is really broken: each pod's own status first, and only then the cluster.

use std::time::Duration;

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Diagnosis, Pod, Repair, Result, Workload};

use crate::client::{Client, Node};
use crate::pods;
use crate::settings::Aerospike;

impl Repair for Aerospike {
    /// Asks no node: a short cluster says nothing about the pod that reports it.
    fn check_pod(&self, workload: &Workload, pod: &Pod) -> Result<Diagnosis> {
        Ok(match pods::failure(pod) {
            _ if pod.terminating => Diagnosis::wait(format!("{} is being deleted", pod.name)),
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
    fn find_split(&self, workload: &Workload) -> Step<Diagnosis> {
        let client = Client::new(self)?;
        // One silent pod could explain any shortfall, so it ends the check.
        let nodes = workload.pods.iter().map(|pod| client.visit(pod)).collect::<Step<Vec<_>>>()?;
        let expected = self.cluster_size(nodes.len());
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
        Ok(replace(workload, outsider.pod, finding))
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
