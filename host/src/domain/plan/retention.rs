//! Which surplus ordinals lose their claims. Kubernetes alone would have settled that at the moment when the ordinal
//! left the range, so a claim that it would have kept then is kept for good, however long the pod is held.

use std::collections::{BTreeMap, BTreeSet};

use super::Notice;
use super::planner::Planner;
use super::procedure::Procedure;
use crate::domain::model::*;

impl Planner<'_> {
    pub fn note_retention(&mut self) {
        let (fate, generation) = (self.kind.surplus_claims(), self.kind.generation());
        // A set that has left its pods behind hands their fates on to its successor.
        if !self.kind.has_members() {
            return;
        }
        if fate == ClaimFate::None || !self.ledger.gates.holds {
            (self.ledger.surplus, self.ledger.set_generation) = Default::default();
            return;
        }
        // Whoever deletes the Guard erases the fates.
        let deletes = fate == ClaimFate::Deleted && !self.has_forgotten_kept_claims();
        let fate_of = |ordinal| match deletes && self.has_no_gap(ordinal) && self.would_lose_claims(ordinal) {
            true => (ordinal, ClaimFate::Deleted),
            false => (ordinal, ClaimFate::Kept),
        };
        let fates: BTreeMap<u32, ClaimFate> = self.surplus_ordinals().into_iter().map(fate_of).collect();
        for (ordinal, _) in fates.iter().filter(|(_, noted)| fate == ClaimFate::Deleted && **noted == ClaimFate::Kept) {
            self.announce_spared(*ordinal);
        }
        (self.ledger.surplus, self.ledger.set_generation) = (fates, generation);
    }

    /// Changes that the host did not see may have scaled the set down while it kept its claims.
    fn has_no_gap(&self, ordinal: u32) -> bool {
        let seen = self.ledger.set_generation;
        // A Guard of an earlier release has its fates, and no generation.
        self.kind.has_kept_deleting(ordinal, seen) || seen.is_none() && self.ledger.surplus.contains_key(&ordinal)
    }

    fn announce_spared(&mut self, ordinal: u32) {
        let is_news = self.ledger.surplus.get(&ordinal) != Some(&ClaimFate::Kept);
        if is_news && self.view.claims_of(Some(ordinal)).any(|claim| !claim.terminating) {
            let pod = self.view.pod_name(ordinal);
            let message = format!(
                "the claims of {pod} will be kept, since the host did not see that they were due to go when it left the range"
            );
            let uid = self.view.pod_at(ordinal).map(|pod| pod.uid.clone()).unwrap_or_default();
            self.notices.push(Notice { pod: Some((pod, uid)), warning: false, kind: "ClaimsKept", message });
        }
    }

    /// Those that have a pod, or that are yet to be accounted for.
    fn surplus_ordinals(&self) -> BTreeSet<u32> {
        let of_pods = self.view.pods.iter().filter_map(|pod| pod.ordinal);
        let of_procedures = self.procedures.iter().filter_map(|procedure| procedure.ordinal);
        let all = of_pods.chain(of_procedures).chain(self.ledger.members.iter().copied());
        // A fate also stands for an ordinal that is back in range before its claims have been settled.
        let has_left = |p: &&Procedure| p.cause == Cause::ScaleDown && self.staying_pod(p).is_none();
        let unsettled = self.procedures.iter().filter(has_left).filter_map(|procedure| procedure.ordinal);
        let unsettled = unsettled.filter(|ordinal| self.ledger.surplus.contains_key(ordinal));
        all.filter(|ordinal| self.kind.is_surplus(Some(*ordinal))).chain(unsettled).collect()
    }

    /// Under a policy that deletes claims. The set's controller deletes one only by tying it to a pod.
    fn would_lose_claims(&self, ordinal: u32) -> bool {
        if let Some(fate) = self.ledger.surplus.get(&ordinal) {
            return *fate == ClaimFate::Deleted;
        }
        // A pod that is shut down has gone with its annotation, so only its procedure can tell.
        let was_shut_down = self.current(&self.view.pod_name(ordinal)).is_some_and(|p| p.cause == Cause::Shutdown);
        let has_pod = self.view.pods.iter().any(|pod| pod.ordinal == Some(ordinal));
        // Its pod may have come and gone unseen, and left the range along with others that keep their claims.
        let others_are_kept = self.ledger.surplus.values().any(|fate| *fate == ClaimFate::Kept);
        let is_tied = self.view.claims_of(Some(ordinal)).any(|claim| claim.pod_owner.is_some());
        !was_shut_down && (has_pod || is_tied && !others_are_kept)
    }

    /// What becomes of the claims of this ordinal when it is scaled down.
    pub fn surplus_fate(&self, ordinal: Option<u32>) -> ClaimFate {
        let noted = ordinal.and_then(|ordinal| self.ledger.surplus.get(&ordinal));
        noted.copied().unwrap_or_else(|| self.kind.surplus_claims())
    }

    /// Why a surplus pod of this ordinal leaves.
    pub fn removal_cause(&self, ordinal: Option<u32>) -> Cause {
        match self.kind.wants_no_pods() && self.surplus_fate(ordinal) == ClaimFate::Kept {
            true => Cause::Shutdown,
            false => Cause::ScaleDown,
        }
    }

    pub fn claim_fate(&self, pod: &Pod, cause: Cause) -> ClaimFate {
        match cause {
            _ if !self.kind.has_claims(pod) => ClaimFate::None,
            Cause::ScaleDown => self.surplus_fate(pod.ordinal),
            _ => ClaimFate::Kept,
        }
    }
}
