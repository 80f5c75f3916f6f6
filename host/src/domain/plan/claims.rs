//! The changes to volume claims that a stored ledger calls for. The host never deletes a claim. It releases one to the
//! garbage collector only after its pod left with a scale-down "go".

use super::planner::Planner;
use super::procedure::{Exit, Procedure};
use super::{Action, ClaimChange};
use crate::domain::model::*;

impl Planner<'_> {
    pub fn claim_action(&self, claim: &Claim) -> Option<Action> {
        if claim.terminating || !self.ledger.gates.holds {
            return None;
        }
        let pod = self.view.pod_at(claim.ordinal);
        let wanted = (self.procedures.iter().find_map(|procedure| self.claim_settlement(procedure, claim)))
            .or_else(|| self.is_orphaned(claim).then_some(ClaimChange::Detach))
            .or_else(|| unblocking(claim, pod?))
            .or_else(|| has_stale_mark(claim, pod?).then_some(ClaimChange::Keep(None)));
        wanted.map(|wanted| change(claim, wanted))
    }

    /// Whether the garbage collector wants this claim, and only the gate keeps it.
    pub fn is_orphaned(&self, claim: &Claim) -> bool {
        let gone = |uid: &String| self.view.pod_by_uid(uid).is_none() && claim.released.as_ref() != Some(uid);
        !claim.terminating && claim.pod_owner.as_ref().is_some_and(gone)
    }

    /// Ties a claim that is to go to its pod. The set's controller does this too, but not while a lower pod is unready.
    pub fn attach_doomed_claim(&self, procedure: &Procedure, pod: &Pod) -> Option<Action> {
        if self.claim_fate(pod, procedure.cause) != ClaimFate::Deleted {
            return None;
        }
        let unattached = |claim: &&Claim| !claim.terminating && claim.pod_owner.as_ref() != Some(&pod.uid);
        self.view.claims_of(pod.ordinal).find(unattached).map(|claim| change(claim, attach(pod)))
    }

    /// Whether the set's controller would now delete claims that were to be kept when their ordinal left the range.
    fn is_spared(&self, procedure: &Procedure) -> bool {
        self.kind.surplus_claims() == ClaimFate::Deleted
            && self.surplus_fate(procedure.ordinal) == ClaimFate::Kept
            && self.kind.successor(procedure).is_none()
    }

    pub fn explain_kept_claims(&mut self, procedure: &Procedure) {
        if self.is_spared(procedure) {
            let pod = &procedure.pod;
            let message = format!(
                "the claims of {pod} are kept, since they may not have been due to go when it left the range; delete them by hand"
            );
            self.inform(procedure, "ClaimsKept", message);
        }
    }

    /// What a scale-down that has taken its pod means for a claim.
    pub fn claim_settlement(&self, procedure: &Procedure, claim: &Claim) -> Option<ClaimChange> {
        let ours = procedure.cause == Cause::ScaleDown && procedure.ordinal == Some(claim.ordinal);
        let undecided = !claim.terminating && claim.kept.is_none() && self.ledger.gates.holds;
        if !ours || !undecided || self.staying_pod(procedure).is_some() {
            return None;
        }
        let (uid, doomed) = (Some(&procedure.uid), self.surplus_fate(procedure.ordinal) == ClaimFate::Deleted);
        match procedure.exit()? {
            Exit::Agreed if self.is_spared(procedure) => Some(ClaimChange::Keep(Some(procedure.uid.clone()))),
            Exit::Agreed if doomed && claim.pod_owner.as_ref() == uid && claim.released.as_ref() != uid => {
                Some(ClaimChange::Release(procedure.uid.clone()))
            }
            Exit::Forced if self.kind.is_surplus(procedure.ordinal) && self.kind.successor(procedure).is_none() => {
                Some(ClaimChange::Keep(Some(procedure.uid.clone())))
            }
            _ => None,
        }
    }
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
    let unblock = |claim| view.pods.iter().find_map(|pod| unblocking(claim, pod)).map(|wanted| change(claim, wanted));
    view.claims.iter().filter_map(unblock).collect()
}

fn attach(pod: &Pod) -> ClaimChange {
    ClaimChange::Attach { pod: pod.name.clone(), uid: pod.uid.clone() }
}

pub fn change(claim: &Claim, change: ClaimChange) -> Action {
    Action::Claim { name: claim.name.clone(), version: claim.version.clone(), change }
}
