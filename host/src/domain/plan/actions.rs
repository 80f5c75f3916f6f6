//! The changes to the cluster that a stored ledger calls for.

use std::collections::BTreeMap;

use super::planner::Planner;
use super::{Action, ClaimChange, RELEASE_LASTS};
use crate::domain::model::*;

impl Planner<'_> {
    /// One that failed waits its turn, so that it cannot keep the others from theirs.
    pub fn next_action(&self) -> Option<Action> {
        let setback = |action: &Action| self.memory.setbacks.get(&action.to_string());
        self.actions().into_iter().find(|action| setback(action).is_none_or(|setback| self.reached(setback.again_at)))
    }

    pub fn actions(&self) -> Vec<Action> {
        let mut actions: Vec<Action> = self.view.claims.iter().filter_map(|claim| self.claim_action(claim)).collect();
        if self.paused_by().is_none() {
            for procedure in self.ledger.at_work() {
                actions.extend(self.label_action(procedure).or_else(|| self.departure_action(procedure)));
            }
        }
        // Under `OrderedReady` the set's controller would not get round to a released pod.
        let wants = if self.view.pods.iter().any(|pod| pod.is_released()) { self.wants() } else { Vec::new() };
        let released = wants.into_iter().filter(|want| want.pod.is_released() && want.cause != Cause::Eviction);
        for want in released {
            let (pod, uid) = (want.pod.name.clone(), want.pod.uid.clone());
            actions.push(Action::Delete { pod, uid, cause: want.cause, reason: "it was released".into() });
        }
        for (uid, since) in &self.ledger.unused_releases {
            let lapsed =
                self.view.pod_by_uid(uid).filter(|_| self.reached(*since + self.view.eviction_lapse * RELEASE_LASTS));
            actions.extend(lapsed.map(|pod| Action::Unrelease { pod: pod.name.clone(), uid: uid.clone() }));
        }
        actions
    }

    /// Whether the procedure must stay in the ledger for something that is yet to be done.
    pub fn has_pending_action(&self, procedure: &ProcedureRecord) -> bool {
        self.label_action(procedure).is_some()
            || self.view.claims_of(procedure.ordinal).any(|claim| self.claim_settlement(procedure, claim).is_some())
    }

    pub fn label_action(&self, procedure: &ProcedureRecord) -> Option<Action> {
        let pod = self.staying_pod(procedure)?;
        let current = |swap: &LabelSwap| pod.labels.get(&swap.key);
        let labels: BTreeMap<String, Option<String>> = if procedure.is_under_way() {
            let due = procedure.labels.iter().filter(|swap| current(swap) != Some(&swap.during));
            due.map(|swap| (swap.key.clone(), Some(swap.during.clone()))).collect()
        } else if procedure.is_concluded() && !self.delete_may_land(procedure) {
            // The pod stays out of its Service until the last of its procedures is undone.
            let others = || self.ledger.procedures.iter().filter(|p| p.uid == pod.uid && p.id != procedure.id);
            let due = (procedure.labels.iter())
                .filter(|swap| current(swap) == Some(&swap.during) && swap.before.as_ref() != Some(&swap.during))
                .filter(|swap| !others().any(|p| p.labels.iter().any(|other| other.key == swap.key)));
            due.map(|swap| (swap.key.clone(), swap.before.clone())).collect()
        } else {
            return None;
        };
        (!labels.is_empty()).then(|| Action::Label { pod: pod.name.clone(), uid: pod.uid.clone(), labels })
    }

    fn departure_action(&self, procedure: &ProcedureRecord) -> Option<Action> {
        if self.should_revive(procedure) {
            return Some(Action::Revive { pod: procedure.pod.clone(), ordinal: procedure.ordinal? });
        }
        let pod =
            self.staying_pod(procedure).filter(|_| procedure.go_until.is_some() && self.host_deletes(procedure))?;
        let go = self.go(procedure, pod)?;
        // The set's controller does this too, but not while a lower pod is unready.
        let fate = self.view.set.as_ref().map(|set| set.claim_fate(procedure.cause));
        let unattached = |claim: &&Claim| !claim.terminating && claim.pod_owner.as_ref() != Some(&pod.uid);
        if let Some(claim) =
            self.view.claims_of(pod.ordinal).find(unattached).filter(|_| fate == Some(ClaimFate::Deleted) && !go.forced)
        {
            return Some(change(claim, ClaimChange::Attach { pod: pod.name.clone(), uid: pod.uid.clone() }));
        }
        let said = |vote: &Vote| match vote.verdict {
            Verdict::Go => format!("{}: {}", vote.policy, vote.reason),
            _ => format!("{}: its deadline passed", vote.policy),
        };
        let fault = procedure.fault.iter().map(|fault| format!("{}: {}", fault.policy, fault.reason));
        let reasons: Vec<String> = fault.chain(procedure.votes.iter().map(said)).collect();
        let reason = if reasons.is_empty() { "no policy objects".into() } else { reasons.join("; ") };
        Some(Action::Delete { pod: pod.name.clone(), uid: pod.uid.clone(), cause: procedure.cause, reason })
    }

    fn claim_action(&self, claim: &Claim) -> Option<Action> {
        if claim.terminating || !self.ledger.gates.holds {
            return None;
        }
        let settlement = self.ledger.procedures.iter().find_map(|procedure| self.claim_settlement(procedure, claim));
        let pod = self.view.pods.iter().find(|pod| pod.ordinal == Some(claim.ordinal));
        let stale_mark = pod.is_some_and(|pod| {
            pod.is_staying() && !pod.is_released() && claim.kept.as_ref().is_some_and(|kept| *kept != pod.uid)
        });
        let wanted = settlement
            .or_else(|| self.is_orphaned(claim).then_some(ClaimChange::Detach))
            .or_else(|| pod.and_then(|pod| unblocking(claim, pod)))
            .or_else(|| stale_mark.then_some(ClaimChange::Keep(None)));
        wanted.map(|wanted| change(claim, wanted))
    }

    /// What a scale-down that has taken its pod means for a claim.
    fn claim_settlement(&self, procedure: &ProcedureRecord, claim: &Claim) -> Option<ClaimChange> {
        let ours = procedure.cause == Cause::ScaleDown && procedure.ordinal == Some(claim.ordinal);
        if !ours
            || claim.terminating
            || procedure.is_under_way()
            || self.staying_pod(procedure).is_some()
            || !self.ledger.gates.holds
        {
            return None;
        }
        let uid = Some(&procedure.uid);
        if procedure.agreed && claim.kept.is_none() && claim.pod_owner.as_ref() == uid && claim.released.as_ref() != uid
        {
            return Some(ClaimChange::Release(procedure.uid.clone()));
        }
        let given_up =
            procedure.forced && self.view.is_out_of_range(procedure.ordinal) && self.successor(procedure).is_none();
        (given_up && claim.kept.is_none()).then(|| ClaimChange::Keep(Some(procedure.uid.clone())))
    }
}

/// A claim waits for its pod to go. If the pod waited for the claim too, deleting the set in the
/// foreground would never finish.
fn unblocking(claim: &Claim, pod: &Pod) -> Option<ClaimChange> {
    let blocks = claim.blocks_owner && claim.pod_owner.as_ref() == Some(&pod.uid);
    blocks.then(|| ClaimChange::Attach { pod: pod.name.clone(), uid: pod.uid.clone() })
}

/// All that is left to do for a set that is being deleted.
pub fn unblock_claims(view: &View) -> Vec<Action> {
    let unblock = |claim| view.pods.iter().find_map(|pod| unblocking(claim, pod)).map(|wanted| change(claim, wanted));
    view.claims.iter().filter_map(unblock).collect()
}

fn change(claim: &Claim, change: ClaimChange) -> Action {
    Action::Claim { name: claim.name.clone(), version: claim.version.clone(), change }
}
