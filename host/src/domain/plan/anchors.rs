//! Keeps an undrained claim even if the gates are removed. The garbage collector deletes a claim only when all its
//! owners have gone, so the namespace is made a second owner, which is called its anchor.
//!
//! A set that keeps its claims when it is deleted has them anchored ahead of any scale-down, which a host may never
//! see. One that takes them along has only those of surplus ordinals anchored, or deleting it would need a host.

use super::claims::change;
use super::planner::Planner;
use super::procedure::Procedure;
use super::{Action, ClaimChange};
use crate::domain::model::*;

impl Planner<'_> {
    pub fn anchor_action(&self, claim: &Claim) -> Option<Action> {
        let wanted = match self.needs_anchor(claim) {
            true if self.goes_with_set(claim) => Anchor::UntilSetGoes,
            true => Anchor::Lasting,
            false => Anchor::None,
        };
        let is_due = wanted != claim.anchor && claim.anchor != Anchor::Foreign && !claim.terminating;
        is_due.then(|| change(claim, ClaimChange::Anchor(wanted)))
    }

    /// Whether anchoring the claim can wait for everything else.
    pub fn is_precaution(&self, claim: &Claim) -> bool {
        claim.anchor == Anchor::None && !self.kind.is_surplus(Some(claim.ordinal))
    }

    fn needs_anchor(&self, claim: &Claim) -> bool {
        let (pod, is_anchored) = (self.view.pod_at(claim.ordinal), claim.anchor.is_hosts());
        let (holds, deletes) = (self.ledger.gates.holds, self.kind.surplus_claims() == ClaimFate::Deleted);
        // The collector takes a dead pod's reference off an anchored claim, so only the ledger can tell of the loss.
        let is_member = holds && self.ledger.members.contains(&claim.ordinal);
        // Once the pod is not an owner either, nothing collects the claim.
        let would_be_collected = is_anchored && claim.pod_owner.is_some() && pod.is_none_or(|pod| !pod.is_staying());
        if !self.kind.is_surplus(Some(claim.ordinal)) {
            return would_be_collected || is_member && deletes && !self.kind.takes_claims_along();
        }
        match pod {
            None => would_be_collected || is_member && claim.kept.is_none() && self.goes_with_set(claim),
            Some(pod) if !pod.is_staying() => is_anchored,
            Some(_) if !deletes => false,
            Some(pod) if self.under_way(pod).is_some_and(|procedure| !procedure.is_preparing()) => is_anchored,
            Some(_) => holds || claim.kept.is_some(),
        }
    }

    /// Whether only a held scale-down has taken the claim from a set that would delete it.
    fn goes_with_set(&self, claim: &Claim) -> bool {
        self.kind.takes_claims_along() && self.ledger.surplus.get(&claim.ordinal) == Some(&ClaimFate::Deleted)
    }

    /// What a set with no policy and no Guard still has from when it was held. A scale-down keeps its anchors.
    pub fn stray_anchors(&self) -> Vec<Action> {
        let is_leaving =
            |claim: &Claim| self.kind.is_surplus(Some(claim.ordinal)) && self.view.pod_at(claim.ordinal).is_some();
        let strays = self.view.claims.iter().filter(|claim| claim.anchor.is_hosts() && !is_leaving(claim));
        strays.filter_map(|claim| self.anchor_action(claim)).collect()
    }

    /// The last step before a drained pod is deleted, if its claim is to go with it.
    pub fn disown_doomed_claim(&self, procedure: &Procedure, pod: &Pod) -> Option<Action> {
        let is_doomed = self.claim_fate(pod, procedure.cause) == ClaimFate::Deleted;
        let mut claims = self.view.claims_of(pod.ordinal).filter(|claim| is_doomed && !claim.terminating);
        claims.find(|claim| claim.anchor.is_hosts()).map(|claim| change(claim, ClaimChange::Anchor(Anchor::None)))
    }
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
    (goes && !claim.terminating).then(|| change(claim, ClaimChange::HandBack(set.owner())))
}

/// The next step that leaves an anchored claim with no owner, once its set has gone.
pub fn set_free(claim: &Claim) -> Option<Action> {
    let step = if claim.pod_owner.is_some() { ClaimChange::Detach } else { ClaimChange::Anchor(Anchor::None) };
    (claim.anchor.is_hosts() && !claim.terminating).then(|| change(claim, step))
}
