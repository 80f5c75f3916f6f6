//! Ordinals that left the range with no scale-down "go".

use super::planner::Planner;
use crate::domain::model::*;

impl Planner<'_> {
    pub fn note_members(&mut self) {
        if !self.ledger.gates.holds || self.view.set.is_none() {
            return self.ledger.members.clear();
        }
        let was_drained = |uid: &str| {
            let drained =
                |p: &ProcedureRecord| p.cause == Cause::ScaleDown && (p.agreed || p.go_until.is_some() && !p.forced);
            self.ledger.procedures.iter().any(|p| p.uid == uid && drained(p))
        };
        let pods = self.view.pods.iter().filter(|pod| pod.has_run() && (pod.is_staying() || !was_drained(&pod.uid)));
        // A pod may have come and gone while no host was looking.
        let orphans = (self.view.claims.iter())
            .filter(|claim| self.is_orphaned(claim) && !claim.pod_owner.as_deref().is_some_and(was_drained));
        let seen: Vec<u32> = pods.filter_map(|pod| pod.ordinal).chain(orphans.map(|claim| claim.ordinal)).collect();
        self.ledger.members.extend(seen);
    }

    /// Whether the garbage collector wants this claim, and only the gate keeps it.
    pub fn is_orphaned(&self, claim: &Claim) -> bool {
        let gone = |uid: &String| self.view.pod_by_uid(uid).is_none() && claim.released.as_ref() != Some(uid);
        !claim.terminating && claim.pod_owner.as_ref().is_some_and(gone)
    }

    /// Opens a procedure for each ordinal that was lost with none in flight, so that its policies hear of it.
    pub fn record_lost(&mut self) {
        if self.view.removal_cause() == Cause::Shutdown || self.ledger.policies.is_empty() {
            return;
        }
        for ordinal in self.ledger.members.clone() {
            let name = self.view.pod_name(ordinal);
            if self.view.is_out_of_range(Some(ordinal))
                && self.view.pod(&name).is_none()
                && self.ledger.current(&name).is_none()
            {
                let uid = self.view.claims_of(Some(ordinal)).find_map(|claim| claim.pod_owner.clone());
                let mut procedure =
                    self.new_procedure(&name, &uid.unwrap_or_default(), Some(ordinal), Cause::ScaleDown);
                procedure.phase = Phase::Finishing;
                procedure.forced = self.view.released.contains(&name);
                self.ledger.procedures.push(procedure);
            }
        }
    }

    /// The claims of a lost ordinal about which nobody has decided.
    pub fn undrained_claims(&self, procedure: &ProcedureRecord) -> Vec<&str> {
        let undecided = |claim: &&Claim| !claim.terminating && claim.kept.is_none();
        self.view.claims_of(procedure.ordinal).filter(undecided).map(|claim| claim.name.as_str()).collect()
    }

    /// Ends the record of a loss once there is nothing to come back to. Returns whether it did.
    pub fn close_loss_if_settled(&mut self, procedure: &ProcedureRecord) -> bool {
        let settled = self.undrained_claims(procedure).is_empty() || self.ledger.policies.is_empty();
        let drained_since = procedure.ordinal.is_some_and(|ordinal| !self.ledger.members.contains(&ordinal));
        if !(settled || drained_since) || self.view.pod(&procedure.pod).is_some() {
            return false;
        }
        // Any procedure that this one overtook has yet to hear of the loss.
        let last = !self.ledger.procedures.iter().any(|p| p.pod == procedure.pod && p.id != procedure.id);
        if let Some(ordinal) = procedure.ordinal.filter(|_| last && !drained_since) {
            self.ledger.members.remove(&ordinal);
            self.notify(procedure, true, "LeftUndrained", format!("{} has left without being drained", procedure.pod));
        }
        true
    }

    pub fn should_revive(&self, procedure: &ProcedureRecord) -> bool {
        self.outcome(procedure) == Some(Outcome::Lost)
            && procedure.votes.iter().all(|vote| vote.verdict != Verdict::Asking)
            && !procedure.forced
            && !self.undrained_claims(procedure).is_empty()
            // The new pod would be deleted along with a claim that its predecessor still owned.
            && self.view.claims_of(procedure.ordinal).all(|claim| claim.pod_owner.is_none() && !claim.terminating)
            && self.rules_in_force().any(|rule| rule.abilities.removal)
    }
}
