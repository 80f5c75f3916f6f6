//! Questions for observe mode and forecasts, which start nothing.

use std::sync::Arc;

use super::planner::Planner;
use super::{Hold, Memory};
use crate::domain::model::*;

/// The pods that the view alone shows to be due, most urgent first.
pub fn due(view: &View) -> Vec<Departure> {
    let memory = Memory::default();
    let mut planner = Planner::new(view, Ledger::default(), &memory);
    planner.settle_gates();
    planner.due_pods().into_iter().map(|due| planner.departure(due.pod.clone(), due.cause, view.now)).collect()
}

/// The departure that this pod would begin now, and what would keep it from beginning.
pub fn departure_of(view: &View, ledger: &Ledger, pod: &Arc<Pod>, cause: Cause) -> (Departure, Option<Hold>) {
    let memory = Memory::default();
    let planner = Planner::new(view, ledger.clone(), &memory);
    (planner.departure(pod.clone(), cause, view.now), planner.obstacle(pod, cause, super::budget::Stage::Start))
}

/// The first phase of repair, and the second, which is to be asked only if all of the first say healthy.
pub fn repair_checks(view: &View) -> (Vec<Question>, Option<Question>) {
    let memory = Memory::default();
    let planner = Planner::new(view, Ledger::default(), &memory);
    let pods: Vec<Question> = planner.pod_checks().into_iter().map(|(_, question)| question).collect();
    let whole = !pods.is_empty() && pods.len() == view.pods.len() && planner.kind.missing() == 0;
    (pods, whole.then(|| Question::CheckSet { workload: planner.workload() }))
}
