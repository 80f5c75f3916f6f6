//! The changes to pods that a stored ledger calls for. The host deletes a pod only on a "go" that it has just heard,
//! or on a person's release.

use super::Action;
use super::planner::Planner;
use super::procedure::Procedure;
use super::times::{RELEASE_LASTS, cleanup_lapse};
use crate::domain::model::*;

impl Planner<'_> {
    /// A delete comes first, while its "go" is fresh. An action that has failed waits out its pause, so that it cannot
    /// keep the others from their turn.
    pub fn next_of(&self, actions: Vec<Action>) -> Option<Action> {
        let is_due =
            |action: &Action| self.memory.failure_of(action).is_none_or(|failed| self.reached(failed.again_at));
        let rank = |action: &Action| (!matches!(action, Action::Delete { .. }), self.memory.has_failed(action));
        actions.into_iter().filter(is_due).min_by_key(rank)
    }

    pub fn actions(&self) -> Vec<Action> {
        let anchor = |claim| self.anchor_action(claim).filter(|_| !self.is_precaution(claim));
        let of_claim = |claim| self.claim_action(claim).or_else(|| anchor(claim));
        let mut actions: Vec<Action> = self.view.claims.iter().filter_map(of_claim).collect();
        actions.extend(self.at_work().filter_map(|procedure| match self.paused_by() {
            None => self.procedure_action(procedure),
            Some(_) => self.is_overdue(&procedure.uid).then(|| self.deletion(procedure))?,
        }));
        actions.extend(self.delete_released_pods());
        actions.extend(self.take_back_lapsed_releases());
        actions.extend(self.reattachments());
        actions.extend(self.trials.iter().chain(&self.detaching).cloned());
        actions
    }

    /// A large set has many of these, so no pod and no question waits for them.
    pub fn precautions(&self) -> Vec<Action> {
        let claims = self.view.claims.iter().filter(|claim| self.is_precaution(claim));
        claims.filter_map(|claim| self.anchor_action(claim)).collect()
    }

    fn procedure_action(&self, procedure: &Procedure) -> Option<Action> {
        (self.mark_action(procedure).or_else(|| self.revival(procedure))).or_else(|| self.deletion(procedure))
    }

    /// Under `OrderedReady` the set's controller would not get round to a released pod.
    fn delete_released_pods(&self) -> impl Iterator<Item = Action> {
        let due = if self.view.pods.iter().any(|pod| pod.is_released()) { self.due_pods() } else { Vec::new() };
        let released = due.into_iter().filter(|due| due.pod.is_released() && self.is_left_to_host(due.pod, due.cause));
        released.map(|due| self.delete(due.pod, due.cause, "it was released".into()))
    }

    /// Whether the host may ever delete the pod for this cause. A request that lapses before then is its maker's to repeat.
    pub fn is_left_to_host(&self, pod: &Pod, cause: Cause) -> bool {
        let is_makers = |request: &Request| request.lapses && request.waiting_until.is_some();
        cause != Cause::Eviction && !self.ledger.request(&pod.uid, cause).is_some_and(is_makers)
    }

    /// Someone's held delete keeps its options, even if the pod then leaves for another cause.
    pub fn delete_options(&self, uid: &str, cause: Cause) -> DeleteOptions {
        let stands = |request: &&Request| cause == Cause::Deletion || !request.lapses;
        self.ledger.request(uid, Cause::Deletion).filter(stands).map(|request| request.options).unwrap_or_default()
    }

    fn delete(&self, pod: &Pod, cause: Cause, reason: String) -> Action {
        let options = self.delete_options(&pod.uid, cause);
        Action::Delete { pod: pod.name.clone(), uid: pod.uid.clone(), cause, reason, options }
    }

    fn take_back_lapsed_releases(&self) -> impl Iterator<Item = Action> {
        self.ledger.unused_releases.iter().filter_map(|(uid, since)| {
            let pod = self.view.pod_by_uid(uid)?;
            let lapsed = self.reached(*since + cleanup_lapse(self.view.eviction_lapse) * RELEASE_LASTS);
            lapsed.then(|| Action::Unrelease { pod: pod.name.clone(), uid: uid.clone() })
        })
    }

    /// Whether the procedure must stay in the ledger for something that is yet to be done.
    pub fn has_pending_action(&self, procedure: &Procedure) -> bool {
        self.mark_action(procedure).is_some()
            || self.view.claims_of(procedure.ordinal).any(|claim| self.claim_settlement(procedure, claim).is_some())
    }

    fn deletion(&self, procedure: &Procedure) -> Option<Action> {
        let pod = self.staying_pod(procedure).filter(|_| procedure.go().is_some() && self.host_deletes(procedure))?;
        let agreement = self.agreement(procedure, pod)?;
        let claim_step = self.attach_doomed_claim(procedure, pod).or_else(|| self.disown_doomed_claim(procedure, pod));
        let delete = || self.delete(pod, procedure.cause, reason_to_delete(procedure));
        Some(claim_step.filter(|_| !agreement.forced).unwrap_or_else(delete))
    }
}

fn reason_to_delete(procedure: &Procedure) -> String {
    let said = |vote: &Vote| match vote.verdict {
        Verdict::Go => format!("{}: {}", vote.policy, vote.reason),
        _ => format!("{}: its deadline passed", vote.policy),
    };
    let fault = procedure.fault.iter().map(|fault| format!("{}: {}", fault.policy, fault.reason));
    let reasons: Vec<String> = fault.chain(procedure.votes.iter().map(said)).collect();
    if reasons.is_empty() { "no policy objects".into() } else { reasons.join("; ") }
}
