//! What became of a procedure's pod.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::stateful_set;
use crate::domain::plan::times::{OWNER_REACTS, REPLACEMENT_COMES};

/// None until it can be told.
pub fn of(facts: &Facts, procedure: &Procedure) -> Option<Outcome> {
    let view = facts.view;
    if !facts.has_gone(procedure) {
        return view.staying_pod(procedure).map(|_| Outcome::CalledOff);
    }
    if let Some(pod) = view.successor(procedure) {
        return (pod.is_staying() && pod.has_started()).then(|| Outcome::Replaced(pod.clone()));
    }
    match (&view.kind, procedure.ordinal) {
        (Kind::StatefulSet(_), Some(ordinal)) => stateful_set::outcome_of_absence(facts, ordinal),
        (Kind::Deployment(_), _) if procedure.cause == Cause::ScaleDown => {
            Some(if procedure.exit() == Some(Exit::Agreed) { Outcome::Left } else { Outcome::Lost })
        }
        (Kind::Deployment(deployment), _) => (!deployment.expects_pods(&view.pods)).then_some(Outcome::Left),
        _ if view.owner.is_unreplaced() => Some(Outcome::Left),
        _ => has_waited_for_replacement(facts, procedure).then_some(Outcome::Left),
    }
}

fn has_waited_for_replacement(Facts { view, clock, .. }: &Facts, procedure: &Procedure) -> bool {
    // If nothing replaces a repaired pod, repairing the next would only shrink the workload.
    let waits_for_good = procedure.cause == Cause::Repair && !view.pods.is_empty();
    !waits_for_good
        && (procedure.end_step() == Some(EndStep::Finishing)
            || procedure.gone_at.is_some_and(|gone_at| clock.has_passed_or_wake(gone_at + OWNER_REACTS))
            || clock.has_passed_or_wake(procedure.timer.since + REPLACEMENT_COMES))
}
