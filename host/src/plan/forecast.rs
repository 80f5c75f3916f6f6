//! Questions for observe mode and forecasts, which start nothing.

use std::sync::Arc;

use super::Memory;
use super::scene::Scene;
use crate::model::*;

/// The pods that the view alone shows to be due, most urgent first.
pub fn due(view: &View) -> Vec<Departure> {
    let memory = Memory::default();
    let mut scene = Scene::new(view, Ledger::default(), &memory);
    scene.settle_terms();
    scene.wants().into_iter().map(|want| scene.departure(want.pod.clone(), want.cause, view.now)).collect()
}

/// The departure that this pod would begin now, and what would keep it from beginning.
pub fn departure_of(view: &View, ledger: &Ledger, pod: &Arc<Pod>, cause: Cause) -> (Departure, Option<String>) {
    let memory = Memory::default();
    let scene = Scene::new(view, ledger.clone(), &memory);
    (scene.departure(pod.clone(), cause, view.now), scene.obstacle(pod, super::budget::Stage::Start))
}

/// The first phase of repair, and the second, which is to be asked only if all of the first say healthy.
pub fn repair_checks(view: &View) -> (Vec<Question>, Option<Question>) {
    let memory = Memory::default();
    let scene = Scene::new(view, Ledger::default(), &memory);
    let pods: Vec<Question> = scene.pod_checks().into_iter().map(|(_, question)| question).collect();
    let whole = !pods.is_empty() && pods.len() == view.pods.len() && scene.missing() == 0;
    (pods, whole.then(|| Question::CheckSet { workload: scene.workload() }))
}
