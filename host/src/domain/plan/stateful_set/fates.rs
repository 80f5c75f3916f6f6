//! Which surplus ordinals lose their claims. Kubernetes alone would have settled that at the moment when the ordinal
//! left the range, so a claim that it would have kept then is kept for good, however long the pod is held.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::model::*;
use crate::domain::plan::Notice;

pub fn settle_fates(view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>) {
    // A set that has left its pods behind hands their fates on to its successor.
    let Some(set) = view.kind.set() else { return };
    if set.claim_templates.is_empty() || !ledger.gates.holds {
        return (ledger.ordinals.claim_fates, ledger.ordinals.set_generation) = Default::default();
    }
    // Whoever deletes the Guard erases the fates.
    let has_forgotten = ledger.ordinals.claim_fates.is_empty()
        && view.pods.unusual().flat_map(|pod| Mark::all_on(pod)).any(|mark| mark.keeps_claims);
    let mut fates = BTreeMap::new();
    for ordinal in surplus_ordinals(view, set, ledger) {
        let goes =
            set.deletes_claims && !has_forgotten && has_no_gap(set, ledger, ordinal) && would_go(view, ledger, ordinal);
        fates.insert(ordinal, if goes { ClaimFate::Deleted } else { ClaimFate::Kept });
        let is_news =
            set.deletes_claims && !goes && ledger.ordinals.claim_fates.get(&ordinal) != Some(&ClaimFate::Kept);
        if is_news && view.claims_of(Some(ordinal)).any(|claim| !claim.terminating) {
            notices.push(spared_notice(view, ordinal));
        }
    }
    (ledger.ordinals.claim_fates, ledger.ordinals.set_generation) = (fates, Some(set.generation));
}

/// Those that have a pod, or that are yet to be accounted for.
fn surplus_ordinals(view: &View, set: &Set, ledger: &Ledger) -> BTreeSet<u32> {
    let of_pods = view.pods.ordinals().outside(set.range());
    let all = of_pods
        .chain(ledger.procedures.iter().filter_map(|p| p.ordinal))
        .chain(ledger.ordinals.members.outside(set.range()));
    // A fate also stands for an ordinal that is back in range before its claims have been settled.
    let left = ledger.procedures.iter().filter(|p| p.cause == Cause::ScaleDown && view.staying_pod(p).is_none());
    let unsettled = left.filter_map(|p| p.ordinal).filter(|ordinal| ledger.ordinals.claim_fates.contains_key(ordinal));
    all.filter(|ordinal| view.kind.is_out_of_range(Some(*ordinal))).chain(unsettled).collect()
}

/// Changes that the host did not see may have scaled the set down while it kept its claims.
fn has_no_gap(set: &Set, ledger: &Ledger, ordinal: u32) -> bool {
    // A Guard of an earlier release has its fates, and no generation.
    set.has_kept_deleting(ordinal, ledger.ordinals.set_generation)
        || ledger.ordinals.set_generation.is_none() && ledger.ordinals.claim_fates.contains_key(&ordinal)
}

/// Under a policy that deletes claims. The set's controller deletes one only by tying it to a pod.
fn would_go(view: &View, ledger: &Ledger, ordinal: u32) -> bool {
    if let Some(fate) = ledger.ordinals.claim_fates.get(&ordinal) {
        return *fate == ClaimFate::Deleted;
    }
    // A pod that is shut down has gone with its annotation, so only its procedure can tell.
    let was_shut_down = ledger.current(&view.pod_name(ordinal)).is_some_and(|p| p.cause == Cause::Shutdown);
    // Its pod may have come and gone unseen, and left the range along with others that keep their claims.
    let others_are_kept = ledger.ordinals.claim_fates.values().any(|fate| *fate == ClaimFate::Kept);
    let is_tied = view.claims_of(Some(ordinal)).any(|claim| claim.pod_owner.is_some());
    !was_shut_down && (view.pod_at(ordinal).is_some() || is_tied && !others_are_kept)
}

fn spared_notice(view: &View, ordinal: u32) -> Notice {
    let (pod, uid) = (view.pod_name(ordinal), view.pod_at(ordinal).map(|pod| pod.uid.clone()).unwrap_or_default());
    let message = format!(
        "the claims of {pod} will be kept, since the host did not see that they were due to go when it left the range"
    );
    Notice { pod: Some((pod, uid)), warning: false, kind: "ClaimsKept", message }
}

/// Whether the set's spec now says to delete the claims of a pod that is scaled down.
pub fn deletes_claims(view: &View) -> bool {
    view.kind.set().is_some_and(|set| set.claim_fate(Cause::ScaleDown) == ClaimFate::Deleted)
}

/// What becomes of the claims of this ordinal when it is scaled down.
pub fn fate_of(view: &View, ledger: &Ledger, ordinal: Option<u32>) -> ClaimFate {
    ordinal.and_then(|ordinal| ledger.ordinals.claim_fates.get(&ordinal).copied()).unwrap_or(match &view.kind {
        Kind::StatefulSet(set) => set.claim_fate(Cause::ScaleDown),
        Kind::Deployment(_) => ClaimFate::Kept,
        Kind::Other => ClaimFate::None,
    })
}

/// Why a surplus pod of this ordinal leaves. A set that is scaled to 0 and keeps its claims may come back.
pub fn removal_cause(view: &View, ledger: &Ledger, ordinal: Option<u32>) -> Cause {
    let is_off = view.kind.set().is_some_and(|set| set.replicas == 0);
    if is_off && fate_of(view, ledger, ordinal) == ClaimFate::Kept { Cause::Shutdown } else { Cause::ScaleDown }
}

pub fn claim_fate(view: &View, ledger: &Ledger, pod: &Pod, cause: Cause) -> ClaimFate {
    match cause {
        _ if view.kind.set().map_or(&pod.claims, |set| &set.claim_templates).is_empty() => ClaimFate::None,
        Cause::ScaleDown => fate_of(view, ledger, pod.ordinal),
        _ => ClaimFate::Kept,
    }
}
