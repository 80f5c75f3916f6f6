//! Keeps an undrained claim even if the gates are removed. The garbage collector deletes a claim only when all its
//! owners have gone, so the namespace is made a second owner, which is called its anchor.
//!
//! A set that keeps its claims when it is deleted has them anchored ahead of any scale-down, which a host may never
//! see. One that takes them along has only those of surplus ordinals anchored, or deleting it would need a host.

use super::fates;
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Action, ClaimChange};

pub fn action(facts: &Facts, claim: &Claim) -> Option<Action> {
    let takes_along = facts.view.kind.set().is_some_and(|set| set.takes_claims_along);
    // Only a held scale-down has taken such a claim from a set that would delete it.
    let goes_with_set =
        takes_along && facts.ledger.ordinals.claim_fates.get(&claim.ordinal) == Some(&ClaimFate::Deleted);
    let (pod, is_anchored) = (facts.view.pod_at(claim.ordinal), claim.anchor.is_hosts());
    let (holds, deletes) = (facts.ledger.gates.holds, fates::deletes_claims(facts.view));
    // The collector takes a dead pod's reference off an anchored claim, so only the ledger can tell of the loss.
    let is_member = holds && facts.ledger.ordinals.members.contains(&claim.ordinal);
    // Once the pod is not an owner either, nothing collects the claim.
    let would_be_collected = is_anchored && claim.pod_owner.is_some() && pod.is_none_or(|pod| !pod.is_staying());
    let needs_anchor = match pod {
        _ if !facts.view.kind.is_out_of_range(Some(claim.ordinal)) => {
            would_be_collected || is_member && deletes && !takes_along
        }
        None => would_be_collected || is_member && claim.kept.is_none() && goes_with_set,
        Some(pod) if !pod.is_staying() => is_anchored,
        Some(_) if !deletes => false,
        Some(pod) if facts.ledger.under_way(pod).is_some_and(|procedure| !procedure.is_preparing()) => is_anchored,
        Some(_) => holds || claim.kept.is_some(),
    };
    let wanted = match needs_anchor {
        true if goes_with_set => Anchor::UntilSetGoes,
        true => Anchor::Lasting,
        false => Anchor::None,
    };
    let is_due = wanted != claim.anchor && claim.anchor != Anchor::Foreign && !claim.terminating;
    is_due.then(|| Action::claim(claim, ClaimChange::Anchor(wanted)))
}

pub fn is_precaution(view: &View, claim: &Claim) -> bool {
    claim.anchor == Anchor::None && !view.kind.is_out_of_range(Some(claim.ordinal))
}

/// Whether each member's claims are anchored ahead of any scale-down.
fn anchors_members(Facts { view, ledger, .. }: &Facts) -> bool {
    ledger.gates.holds && fates::deletes_claims(view) && view.kind.set().is_some_and(|set| !set.takes_claims_along)
}

/// The claims that may have an anchor for no reason.
pub fn needless<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Claim> + use<'a> {
    let (claims, set) = (&facts.view.claims, facts.view.kind.set().filter(|_| anchors_members(facts)));
    let places = match set {
        Some(set) => facts.ledger.ordinals.members.gaps(set.range()).into_iter().map(Some).collect(),
        None => vec![None],
    };
    places.into_iter().flat_map(|ordinals| claims.anchored(ordinals))
}

/// A large set has many of these, so no pod and no question waits for them. One is enough besides those that fail.
pub fn precautions(facts: &Facts) -> Vec<Action> {
    let set = facts.view.kind.set().filter(|_| anchors_members(facts));
    let claims = set.into_iter().flat_map(|set| facts.view.claims.bare(set.range()));
    claims.filter_map(|claim| action(facts, claim)).take(facts.memory.failed_actions() + 1).collect()
}

/// What a set with no policy and no Guard still has from when it was held. A scale-down keeps its anchors.
pub fn stray_anchors(facts: &Facts) -> Vec<Action> {
    let view = facts.view;
    let is_leaving =
        |claim: &Claim| view.kind.is_out_of_range(Some(claim.ordinal)) && view.pod_at(claim.ordinal).is_some();
    let strays = view.claims.anchored(None).filter(|claim| !is_leaving(claim));
    strays.filter_map(|claim| action(facts, claim)).collect()
}

/// Gives an anchored claim back to a set that is being deleted, if it is to go with it. `pod` has the claim's ordinal now.
pub fn hand_back(set: &Set, claim: &Claim, pod: Option<&Pod>) -> Option<Action> {
    let is_due = match claim.anchor {
        Anchor::UntilSetGoes => true,
        // The set was told to take its claims along only just now.
        Anchor::Lasting => set.range().contains(&claim.ordinal),
        Anchor::None | Anchor::Foreign => false,
    };
    let is_in_use = pod.is_some_and(|pod| pod.controller().is_none_or(|owner| owner.uid != set.uid));
    let goes = is_due && set.takes_claims_along && !set.orphans && !is_in_use && claim.kept.is_none();
    (goes && !claim.terminating).then(|| Action::claim(claim, ClaimChange::HandBack(set.owner())))
}

/// The next step that leaves an anchored claim with no owner, once its set has gone.
pub fn set_free(claim: &Claim) -> Option<Action> {
    let step = if claim.pod_owner.is_some() { ClaimChange::Detach } else { ClaimChange::Anchor(Anchor::None) };
    (claim.anchor.is_hosts() && !claim.terminating).then(|| Action::claim(claim, step))
}
