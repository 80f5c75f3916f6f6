//! Pairs each departure with the pod that takes its place, where names do not tell. A pod is new if the ledger has not
//! listed it before, and no two departures get the same one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Facts;
use crate::domain::model::*;

pub fn settle(Facts { view, ledger, .. }: &mut Facts) {
    if view.owner.is_stateful_set() {
        return;
    }
    let mut unpaired = unpaired_pods(view, ledger);
    for procedure in ledger.procedures.iter_mut().filter(|p| !p.cause.is_removal() && view.staying_pod(p).is_none()) {
        if !view.successor(procedure).is_some_and(|pod| pod.is_staying()) {
            procedure.successor = Some(unpaired.pop().map(|pod| pod.uid.clone()).unwrap_or_default());
        }
        // An owner that the host cannot read may have deleted the pod in order to shrink.
        let may_shrink = view.kind.is_other() && procedure.cause == Cause::Deletion;
        if may_shrink && view.pod_by_uid(&procedure.uid).is_none_or(|pod| pod.is_finished()) {
            procedure.gone_at.get_or_insert(view.now);
        }
    }
    // A new pod may be here for one that has yet to leave.
    let replaces_early =
        ledger.holds_deployment && view.staying_pods().any(|pod| pod.is_detached() || view.is_outdated(pod));
    ledger.newcomers = unpaired.iter().filter(|_| replaces_early).map(|pod| pod.name.clone()).collect();
}

/// The new pods that have taken no pod's place, oldest first.
fn unpaired_pods<'a>(view: &'a View, ledger: &Ledger) -> Vec<&'a Arc<Pod>> {
    let known: BTreeSet<&String> = ledger.gates.pods.iter().chain(&ledger.unselected).collect();
    let is_new = |pod: &Pod| !known.contains(&pod.name) || ledger.newcomers.contains(&pod.name);
    let is_taken =
        |pod: &Pod| ledger.procedures.iter().any(|p| p.pod == pod.name || p.successor.as_ref() == Some(&pod.uid));
    let mut pods: Vec<_> = view.staying_pods().filter(|pod| is_new(pod) && !is_taken(pod)).collect();
    pods.sort_by_key(|pod| pod.created_at);
    pods
}
