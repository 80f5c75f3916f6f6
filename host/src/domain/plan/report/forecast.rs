//! Questions for observe mode and for commands, which start nothing.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::deployment::replace_first;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::{self, Stage};
use crate::domain::plan::{Action, Hold, demand};

/// The departure that this pod would begin now, and what would keep it from beginning.
pub fn departure_of(view: &View, ledger: &Ledger, pod: &Arc<Pod>, cause: Cause) -> (Departure, Option<Hold>) {
    let facts = Facts::unheard(view, ledger);
    let workload = if view.owner.is_unreplaced() { facts.workload_of([pod]) } else { facts.workload() };
    let hold = replace_first::hold(&facts, pod, cause, &mut Vec::new());
    let hold = hold.or_else(|| limits::obstacle(&facts, pod, cause, Stage::Start));
    (facts.departure(pod.clone(), cause, view.now, workload), hold)
}

/// The first phase of repair, and the second, which is to be asked only if all of the first say healthy.
pub fn repair_checks(view: &View) -> (Vec<Question>, Option<Question>) {
    let facts = Facts::unheard(view, &Ledger::default());
    let pods: Vec<Question> = demand::repair::pod_checks(&facts).into_iter().map(|(_, question)| question).collect();
    let whole = !pods.is_empty() && pods.len() == view.pods.len() && view.missing() == 0;
    (pods, whole.then(|| Question::CheckSet { workload: facts.workload() }))
}

/// The pods that a scale-down is holding.
pub fn surplus_pods(view: &View, ledger: &Ledger) -> Vec<Arc<Pod>> {
    let facts = Facts::unheard(view, ledger);
    in_order(facts.surplus_pods().filter(|pod| pod.is_staying())).into_iter().cloned().collect()
}

/// A pod that the gates hold in a scale-down or a rollout.
pub fn held_pod(view: &View, ledger: &Ledger) -> Option<Arc<Pod>> {
    let facts = Facts::unheard(view, ledger);
    let mut due = demand::due_pods(&facts, || true);
    due.find(|due| due.cause.is_removal() || due.cause == Cause::Rollout).map(|due| due.pod.clone())
}

/// What gives each detached pod back to its ReplicaSet, whoever wants it gone.
pub fn reattachments(view: &View) -> Vec<Action> {
    replace_first::reattachments(&Facts::unheard(view, &Ledger::default()))
}
