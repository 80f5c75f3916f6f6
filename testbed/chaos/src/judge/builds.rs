//! What a pod that nothing replaces must not have waited for, when its drain begins.

use super::scene::{Drain, Past, Scene, Tracked};
use super::{Breach, Rule, exceptions};

pub fn drain(past: &Past, pod: &Tracked, cause: &str) -> Option<Breach> {
    // Nobody but its maker deletes a build.
    if cause == "deletion" {
        return Some(Breach::new(Rule::Maker, format!("{} was drained for a delete", pod.name())));
    }
    let is_asked_for = |it: &Tracked| it.seen.running && it.requests.iter().any(|(_, request)| request.tries.is_none());
    let waits =
        |scene: &Scene| scene.pods.get(&pod.seen.id).is_some_and(|it| it.drain == Drain::None && is_asked_for(it));
    let is_draining = |other: &Tracked| other.seen.is_build() && other.drain != Drain::None;
    // The one ahead may have gone by now, so it is looked for at the start of the wait.
    let scenes = past.last(exceptions::PROMPT);
    let has_queued = scenes.iter().all(waits) && scenes[0].pods.values().any(is_draining);
    let what = || format!("{} was drained only after a long wait behind another", pod.name());
    (has_queued && !exceptions::may_start_late(past, pod)).then(|| Breach::new(Rule::NoBudget, what()))
}
