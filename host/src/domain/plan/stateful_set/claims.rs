//! The changes to volume claims that a stored ledger calls for. The host never deletes a claim. It leaves one to the
//! garbage collector only after its pod left with a scale-down "go".

use itertools::Itertools;

use super::{anchors, fates};
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Action, ClaimChange};

pub fn claim_actions(facts: &Facts) -> Vec<Action> {
    let anchor = |claim| (!anchors::is_precaution(facts.view, claim)).then(|| anchors::action(facts, claim))?;
    let action = |claim| wanted(facts, claim).map(|wanted| Action::claim(claim, wanted)).or_else(|| anchor(claim));
    // Any other claim is in range, belongs to no pod, and has the anchor that it should.
    let Facts { view, ledger, .. } = facts;
    let out_of_range = view.kind.set().into_iter().flat_map(|set| view.claims.outside(set.range()));
    let of_procedures = ledger.procedures.iter().flat_map(|procedure| view.claims_of(procedure.ordinal));
    let claims = view.claims.unusual().chain(out_of_range).chain(of_procedures).chain(anchors::needless(facts));
    claims.sorted_by_key(|claim| (claim.ordinal, &claim.name)).dedup().filter_map(action).collect()
}

fn wanted(facts: &Facts, claim: &Claim) -> Option<ClaimChange> {
    if claim.terminating || !facts.ledger.gates.holds {
        return None;
    }
    let pod = facts.view.pod_at(claim.ordinal);
    (facts.ledger.procedures.iter().find_map(|procedure| settlement(facts, procedure, claim)))
        .or_else(|| is_orphaned(facts.view, claim).then_some(ClaimChange::Detach))
        .or_else(|| untying(facts.view, claim, pod?))
        .or_else(|| unblocking(claim, pod?))
        .or_else(|| has_stale_mark(claim, pod?).then_some(ClaimChange::Keep(None)))
}

/// Whether the garbage collector wants this claim, and only the gate keeps it.
pub fn is_orphaned(view: &View, claim: &Claim) -> bool {
    let has_gone = |uid: &String| view.pod_by_uid(uid).is_none() && claim.released.as_ref() != Some(uid);
    !claim.terminating && claim.pod_owner.as_ref().is_some_and(has_gone)
}

/// The next step before a drained pod is deleted, if its claims are to go with it. The set's controller ties them to it
/// too, but not while a lower pod is unready.
pub fn doom_claim(facts: &Facts, pod: &Pod, cause: Cause) -> Option<Action> {
    let is_doomed = fates::claim_fate(facts.view, &facts.ledger, pod, cause) == ClaimFate::Deleted;
    let claims = || facts.view.claims_of(pod.ordinal).filter(|claim| is_doomed && !claim.terminating);
    let tie = claims()
        .find(|claim| claim.pod_owner.as_ref() != Some(&pod.uid) && claim.other_controller.is_none())
        .map(|claim| Action::claim(claim, attach(pod)));
    tie.or_else(|| {
        Some(Action::claim(claims().find(|claim| claim.anchor.is_hosts())?, ClaimChange::Anchor(Anchor::None)))
    })
}

/// Says so if a claim that was to go with this drained pod stays all the same.
pub fn uncollected(Facts { view, ledger, .. }: &Facts, procedure: &Procedure) -> Option<String> {
    let is_doomed =
        procedure.cause == Cause::ScaleDown && fates::fate_of(view, ledger, procedure.ordinal) == ClaimFate::Deleted;
    let mut claims = view.claims_of(procedure.ordinal).filter(|_| is_doomed);
    claims.find_map(|claim| {
        Some(format!("its claim {} stays, since {} controls that", claim.name, claim.other_controller.as_ref()?))
    })
}

/// Whether the set's controller would now delete claims that were to be kept when their ordinal left the range.
pub fn is_spared(facts: &Facts, procedure: &Procedure) -> bool {
    fates::deletes_claims(facts.view)
        && fates::fate_of(facts.view, &facts.ledger, procedure.ordinal) == ClaimFate::Kept
        && facts.view.successor(procedure).is_none()
}

pub fn has_unsettled_claims(facts: &Facts, procedure: &Procedure) -> bool {
    facts.view.claims_of(procedure.ordinal).any(|claim| settlement(facts, procedure, claim).is_some())
}

/// What a scale-down that has taken its pod means for a claim.
fn settlement(facts: &Facts, procedure: &Procedure, claim: &Claim) -> Option<ClaimChange> {
    let (view, uid) = (facts.view, &procedure.uid);
    let is_its = procedure.cause == Cause::ScaleDown && procedure.ordinal == Some(claim.ordinal);
    let is_undecided = !claim.terminating && claim.kept.is_none() && facts.ledger.gates.holds;
    if !is_its || !is_undecided || view.staying_pod(procedure).is_some() {
        return None;
    }
    let is_doomed = fates::fate_of(facts.view, &facts.ledger, procedure.ordinal) == ClaimFate::Deleted;
    let is_tied = claim.pod_owner.as_ref() == Some(uid) && claim.released.as_ref() != Some(uid);
    let is_removed = view.kind.is_out_of_range(procedure.ordinal) && view.successor(procedure).is_none();
    match procedure.exit()? {
        Exit::Agreed if is_spared(facts, procedure) => Some(ClaimChange::Keep(Some(uid.clone()))),
        Exit::Agreed if is_doomed && is_tied => Some(ClaimChange::AllowCollection(uid.clone())),
        Exit::Forced if is_removed => Some(ClaimChange::Keep(Some(uid.clone()))),
        _ => None,
    }
}

/// A pod that is back in range gives up its claim, which would keep its replacement from being made. An ordered set's
/// controller sees to that only once the pod is ready.
fn untying(view: &View, claim: &Claim, pod: &Pod) -> Option<ClaimChange> {
    let set = view.kind.set().filter(|set| set.deletes_claims && set.range().contains(&claim.ordinal))?;
    let goes_with_set = set.takes_claims_along && claim.anchor != Anchor::Foreign;
    let change = if goes_with_set { ClaimChange::HandBack(set.owner()) } else { ClaimChange::Detach };
    (pod.is_staying() && claim.pod_owner.as_ref() == Some(&pod.uid)).then_some(change)
}

/// Whether the claim is marked as given up, though another pod runs on it again.
fn has_stale_mark(claim: &Claim, pod: &Pod) -> bool {
    pod.is_staying() && !pod.is_released() && claim.kept.as_ref().is_some_and(|kept| *kept != pod.uid)
}

/// A claim waits for its pod to go. If the pod waited for the claim too, deleting the set in the
/// foreground would never finish.
fn unblocking(claim: &Claim, pod: &Pod) -> Option<ClaimChange> {
    (claim.blocks_owner && claim.pod_owner.as_ref() == Some(&pod.uid)).then(|| attach(pod))
}

/// All that is left to do for a set that is being deleted.
pub fn unblock_claims(view: &View) -> Vec<Action> {
    let unblock = |claim: &Claim| {
        unblocking(claim, view.pod_by_uid(claim.pod_owner.as_ref()?)?).map(|wanted| Action::claim(claim, wanted))
    };
    view.claims.unusual().filter_map(unblock).collect()
}

fn attach(pod: &Pod) -> ClaimChange {
    ClaimChange::Attach { pod: pod.name.clone(), uid: pod.uid.clone() }
}
