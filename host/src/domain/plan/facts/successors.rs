//! Pairs each departure with the pod that takes its place, where names do not tell. A pod is new if the ledger has not
//! known of it before, and no two departures get the same one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Facts;
use crate::domain::model::*;

/// A pod may arrive a little after one that has a later time of creation.
const ARRIVES_WITHIN: Millis = 5 * SECOND;

pub fn settle(Facts { view, ledger, .. }: &mut Facts) {
    if view.owner.is_stateful_set() || view.owner.is_unreplaced() {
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
        ledger.holds_deployment && view.detached_pods().chain(view.outdated_pods()).any(|pod| pod.is_staying());
    ledger.newcomers = unpaired.iter().filter(|_| replaces_early).map(|pod| pod.name.clone()).collect();
    note_known(view, ledger);
}

/// From now on none of the view's pods is new.
pub fn note_known(view: &View, ledger: &mut Ledger) {
    let newest = latest_pods(view, ledger).iter().map(|pod| pod.created_at).max();
    ledger.known_before = ledger.known_before.max(newest.map(|it| Time(it.0.saturating_sub(ARRIVES_WITHIN))));
    ledger.known = latest_pods(view, ledger).iter().map(|pod| pod.name.clone()).collect();
}

/// Those that their age alone does not show to be known.
fn latest_pods<'a>(view: &'a View, ledger: &Ledger) -> Vec<&'a Arc<Pod>> {
    let since = ledger.known_before.unwrap_or_default();
    in_order(view.pods.changed_since(since).filter(|pod| pod.created_at >= since))
}

/// The new pods that have taken no pod's place, oldest first.
fn unpaired_pods<'a>(view: &'a View, ledger: &Ledger) -> Vec<&'a Arc<Pod>> {
    let known: BTreeSet<&String> = ledger.gates.pods.iter().chain(&ledger.known).collect();
    let unknown = latest_pods(view, ledger).into_iter().filter(|pod| !known.contains(&pod.name));
    let mut pods = in_order(unknown.chain(ledger.newcomers.iter().filter_map(|name| view.pod(name))));
    let is_taken =
        |pod: &Pod| ledger.procedures.iter().any(|p| p.pod == pod.name || p.successor.as_ref() == Some(&pod.uid));
    pods.retain(|pod| pod.is_staying() && !is_taken(pod));
    pods.sort_by_key(|pod| pod.created_at);
    pods
}
