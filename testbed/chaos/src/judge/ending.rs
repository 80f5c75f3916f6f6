//! What must hold once the faults have stopped.

use super::scene::{Drain, Scene, Tracked};
use super::{Breach, Rule, exceptions};
use crate::record::{Mark, Which};
use crate::world::{BUILDS, Template, Workload};

pub fn stall(scene: &Scene) -> Option<Breach> {
    let what = unfinished(scene, Which::Guarded)?;
    unfinished(scene, Which::Twin).is_none().then(|| Breach::new(Rule::Finishes, what))
}

/// The first thing that keeps a side from being what its users asked for.
pub fn unfinished(scene: &Scene, which: Which) -> Option<String> {
    let is_to_go = |pod: &&Tracked| pod.dismissed || pod.requests.iter().any(|(_, request)| request.tries.is_none());
    if let Some(build) = scene.pods_of(which, BUILDS).filter(|pod| pod.is_live()).find(is_to_go) {
        return Some(format!("{} is still being asked to go", build.name()));
    }
    scene.workloads.values().find_map(|workload| {
        let pods: Vec<_> = scene.pods_of(which, workload.name).filter(|pod| pod.is_live()).collect();
        let count = pods.iter().filter(|pod| !exceptions::may_be_spare(workload, pod)).count();
        let wrong_count = || format!("{} has {count} pods, and wants {}", workload.name, workload.replicas);
        let template = exceptions::final_template(workload, &pods);
        let wrong_pod =
            pods.iter().find_map(|pod| Some(format!("{} {}", pod.name(), shortcoming(workload, template, pod)?)));
        wrong_pod.or_else(|| (count != workload.replicas as usize).then(wrong_count))
    })
}

fn shortcoming(workload: &Workload, template: &Template, pod: &Tracked) -> Option<&'static str> {
    let mut insistent = pod.requests.iter().map(|(_, request)| *request).filter(|request| request.tries.is_none());
    if workload.is_out_of_range(pod.name()) {
        Some("is out of range")
    } else if workload.updates(pod.name()) && pod.seen.template != *template {
        Some("is outdated")
    } else if insistent.any(|request| !exceptions::is_refused_for_good(workload, request)) {
        Some("is still being asked to go")
    } else {
        (!pod.seen.ready).then_some("is not ready")
    }
}

pub fn leftover(scene: &Scene) -> Option<Breach> {
    let is_stale = |mark: &&Mark| **mark != Mark::Guarded || scene.policy.is_none();
    let what = scene.pods.values().filter(|pod| pod.is_live()).find_map(|pod| match pod.drain {
        Drain::None => pod.seen.marks.iter().find(is_stale).map(|mark| format!("{} is marked {mark:?}", pod.name())),
        Drain::Begun | Drain::Agreed => Some(format!("{} is drained", pod.name())),
    });
    what.map(|what| Breach::new(Rule::NothingLeft, what))
}
