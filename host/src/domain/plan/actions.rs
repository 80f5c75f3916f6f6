//! The changes to pods that a stored ledger calls for. The host deletes a pod only on a "go" that it has just heard,
//! or on a person's release.

use std::collections::BTreeMap;

use super::Action;
use super::planner::Planner;
use super::procedure::Procedure;
use super::times::RELEASE_LASTS;
use crate::domain::model::*;

impl Planner<'_> {
    /// One that failed waits its turn, so that it cannot keep the others from theirs.
    pub fn next_action(&self) -> Option<Action> {
        let is_due =
            |action: &Action| self.memory.failure_of(action).is_none_or(|failed| self.reached(failed.again_at));
        self.actions().into_iter().find(is_due)
    }

    pub fn actions(&self) -> Vec<Action> {
        let mut actions: Vec<Action> = self.view.claims.iter().filter_map(|claim| self.claim_action(claim)).collect();
        if self.paused_by().is_none() {
            actions.extend(self.at_work().filter_map(|procedure| self.procedure_action(procedure)));
        }
        actions.extend(self.delete_released_pods());
        actions.extend(self.take_back_lapsed_releases());
        actions
    }

    fn procedure_action(&self, procedure: &Procedure) -> Option<Action> {
        (self.label_action(procedure).or_else(|| self.revival(procedure))).or_else(|| self.deletion(procedure))
    }

    /// Under `OrderedReady` the set's controller would not get round to a released pod.
    fn delete_released_pods(&self) -> impl Iterator<Item = Action> {
        let due = if self.view.pods.iter().any(|pod| pod.is_released()) { self.due_pods() } else { Vec::new() };
        due.into_iter().filter(|due| due.pod.is_released() && due.cause != Cause::Eviction).map(|due| {
            let (pod, uid) = (due.pod.name.clone(), due.pod.uid.clone());
            Action::Delete { pod, uid, cause: due.cause, reason: "it was released".into() }
        })
    }

    fn take_back_lapsed_releases(&self) -> impl Iterator<Item = Action> {
        self.ledger.unused_releases.iter().filter_map(|(uid, since)| {
            let pod = self.view.pod_by_uid(uid)?;
            let lapsed = self.reached(*since + self.view.eviction_lapse * RELEASE_LASTS);
            lapsed.then(|| Action::Unrelease { pod: pod.name.clone(), uid: uid.clone() })
        })
    }

    /// Whether the procedure must stay in the ledger for something that is yet to be done.
    pub fn has_pending_action(&self, procedure: &Procedure) -> bool {
        self.label_action(procedure).is_some()
            || self.view.claims_of(procedure.ordinal).any(|claim| self.claim_settlement(procedure, claim).is_some())
    }

    pub fn label_action(&self, procedure: &Procedure) -> Option<Action> {
        let pod = self.staying_pod(procedure)?;
        let labels = if procedure.is_under_way() {
            labels_to_set(procedure, pod)
        } else if procedure.is_concluded() && !self.delete_may_land(procedure) {
            self.labels_to_put_back(procedure, pod)
        } else {
            return None;
        };
        (!labels.is_empty()).then(|| Action::Label { pod: pod.name.clone(), uid: pod.uid.clone(), labels })
    }

    fn labels_to_put_back(&self, procedure: &Procedure, pod: &Pod) -> BTreeMap<String, Option<String>> {
        // The pod stays out of its Service until the last of its procedures is undone.
        let others = || self.procedures.iter().filter(|p| p.uid == pod.uid && p.id != procedure.id);
        let due = (procedure.labels.iter())
            .filter(|swap| {
                pod.labels.get(&swap.key) == Some(&swap.during) && swap.before.as_ref() != Some(&swap.during)
            })
            .filter(|swap| !others().any(|p| p.labels.iter().any(|other| other.key == swap.key)));
        due.map(|swap| (swap.key.clone(), swap.before.clone())).collect()
    }

    fn deletion(&self, procedure: &Procedure) -> Option<Action> {
        let pod = self.staying_pod(procedure).filter(|_| procedure.go().is_some() && self.host_deletes(procedure))?;
        let agreement = self.agreement(procedure, pod)?;
        let attach = self.attach_doomed_claim(procedure, pod).filter(|_| !agreement.forced);
        attach.or_else(|| {
            let reason = reason_to_delete(procedure);
            Some(Action::Delete { pod: pod.name.clone(), uid: pod.uid.clone(), cause: procedure.cause, reason })
        })
    }
}

fn labels_to_set(procedure: &Procedure, pod: &Pod) -> BTreeMap<String, Option<String>> {
    let due = procedure.labels.iter().filter(|swap| pod.labels.get(&swap.key) != Some(&swap.during));
    due.map(|swap| (swap.key.clone(), Some(swap.during.clone()))).collect()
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
