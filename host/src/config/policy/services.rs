//! Warns where a policy and the Services or the autoscalers of its workloads do not fit.

use super::Spec;
use crate::domain::coverage;
use crate::domain::model::{Interfaces, Kind, Network, Owner, PREPARED, Pods};

impl Spec {
    /// Whether it changes which Services a leaving pod is in.
    pub fn moves_pods(&self) -> bool {
        self.while_leaving.out_of_service || !self.while_leaving.labels.is_empty()
    }

    /// For a policy that answers removal, and one workload that it selects.
    pub fn network_warnings(&self, network: &Network, owner: &Owner, kind: &Kind, pods: &Pods) -> Vec<String> {
        let rule = self.rule_for("", "", Interfaces { removal: true, ..Interfaces::default() }, kind);
        // A pod may have labels that its template lacks, and one that is leaving has lost some.
        let of_pods = || pods.samples().filter(|pod| !pod.annotations.contains_key(PREPARED)).map(|pod| &pod.labels);
        let all = || of_pods().chain(kind.template_labels());
        let kept = all().find_map(|labels| coverage::kept_in_service(network, owner, kind, &rule, labels));
        let misled = all().find_map(|labels| coverage::misled_autoscaler(network, kind, &rule, labels));
        let idle: Option<Vec<String>> =
            all().map(|labels| coverage::idle_labels(network, owner, &rule, labels)).collect();
        // A plugin that has companions may read the labels on them.
        let idle = idle.and_then(|mut all| all.pop()).filter(|_| self.allow.companions.is_empty());
        kept.into_iter().chain(misled).chain(idle).collect()
    }
}
