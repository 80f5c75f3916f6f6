//! What must hold once the faults have stopped.

use crate::domain::model::*;
use crate::world::{Workload, World};

impl World {
    /// The first thing that keeps the workload from being at rest.
    pub fn left_to_do(&self, workload @ Workload { cluster, .. }: &Workload) -> Option<&'static str> {
        // A lost pod that cannot be brought back stays on record.
        let owes_revival = |p: &Procedure| {
            let can_revive = cluster.lends_revival && cluster.set.replicas > 0;
            p.phase() == Phase::Lost && can_revive && p.exit() != Some(Exit::Forced)
        };
        let is_idle = |ledger: &Ledger| {
            !ledger.at_work().any(|p| p.takes_budget() || owes_revival(p))
                && (ledger.queue.is_empty() && ledger.requests.is_empty())
        };
        let is_marked = |pod: &Pod| {
            pod.labels["serving"] != "yes"
                || !pod.withheld.is_empty()
                || pod.annotations.keys().any(|key| key != RELEASED)
        };
        let is_exposed = cluster.guard.is_some() && cluster.set.deletes_claims && !cluster.set.takes_claims_along;
        let mut wanted_claims = cluster.claims.iter().filter(|claim| cluster.set.range().contains(&claim.ordinal));
        let is_in_range = |pod: &Pod| pod.ordinal.is_none_or(|ordinal| cluster.set.range().contains(&ordinal));
        let pods = || workload.living_pods();
        Some(match () {
            () if !cluster.guard.iter().all(is_idle) => "its Guard has work left",
            () if cluster.guard.is_some() == self.has_no_policies() => "it has a Guard or a policy, and not both",
            () if pods().count() != cluster.set.replicas as usize || !pods().all(is_in_range) => {
                "it is not at its size"
            }
            () if !pods().all(|pod| pod.ready && workload.is_current(pod)) => "a pod is down or outdated",
            () if pods().any(|pod| is_marked(pod) || self.apps.is_drained(&pod.uid)) => "a pod was never undone",
            () if cluster.claims.iter().any(|claim| claim.pod_owner.is_some()) => "a claim is left to the gate",
            () if wanted_claims.any(|claim| claim.anchor.is_hosts() != is_exposed) => "a claim has the wrong owners",
            () => return None,
        })
    }
}
