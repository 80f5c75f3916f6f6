//! Readies the next pod of a rollout while the one before it restarts. A kubelet that has just seen a pod change takes
//! up to a second to notice its delete, so a mark that was written at its turn would hold up a quick drain.

use std::sync::Arc;

use super::{marks, start, votes};
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Action, demand};

/// The ledger names the pod before it is marked, and until it has a procedure or has lost the mark.
pub fn next(facts: &Facts) -> Option<String> {
    let Facts { view, ledger, .. } = facts;
    let named = named(facts).filter(|pod| pod.annotations.contains_key(PREPARED) || mark(facts, pod).is_some());
    let first_in_line = || {
        ledger.procedures.iter().find(|procedure| procedure.cause == Cause::Rollout && procedure.is_under_way())?;
        view.pod(&ledger.queue.first()?.pod).filter(|pod| !ledger.has_procedure(&pod.uid) && mark(facts, pod).is_some())
    };
    named.or_else(first_in_line).map(|pod| pod.uid.clone())
}

fn named<'a>(Facts { view, ledger, .. }: &Facts<'a>) -> Option<&'a Arc<Pod>> {
    view.pod_by_uid(ledger.next.as_ref()?).filter(|pod| pod.is_staying() && !ledger.has_procedure(&pod.uid))
}

/// None if the pod is not to roll, or will be changed at its turn in any case.
fn mark(facts: &Facts, pod: &Pod) -> Option<String> {
    let voters = Vec::from_iter(votes::voters(facts.view, Cause::Rollout, Some(pod)));
    let sets_labels = voters.iter().any(|rule| rule.out_of_service || !rule.while_leaving.is_empty());
    let is_worth_it = demand::is_due_for_rollout(facts, pod) && !sets_labels;
    let policies = voters.iter().filter(|_| is_worth_it).map(|rule| rule.name.clone()).collect();
    marks::as_text([Mark { cause: Cause::Rollout, policies, labels: Vec::new(), keeps_claims: false, ahead: true }])
}

pub fn action(facts: &Facts) -> Option<Action> {
    let pod = named(facts)?;
    let (wanted, is_marked) = (mark(facts, pod), pod.annotations.contains_key(PREPARED));
    let write = |mark| {
        let annotations = [(PREPARED.into(), mark)].into();
        Action::Label { pod: pod.name.clone(), uid: pod.uid.clone(), labels: Default::default(), annotations }
    };
    // A pod whose turn has come must not wait for this one.
    let has_time = facts.view.paused_by().is_none() && !facts.ledger.procedures.iter().any(Procedure::is_under_way);
    match wanted {
        None => is_marked.then(|| write(None)),
        Some(_) if is_marked || !has_time => None,
        Some(_) => start::trial(facts, pod, Cause::Rollout).or(Some(write(wanted))),
    }
}
