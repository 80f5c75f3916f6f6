//! How many pods may be down once this one is.

use std::collections::BTreeMap;

use super::scene::{Past, Scene, Tracked};
use super::{Breach, Rule, exceptions};
use crate::record::Which;
use crate::world::{Kind, Sharing, Workload};

pub fn own(past: &Past, pod: &Tracked) -> Option<Breach> {
    let workload = past.scene().workload_of(pod)?;
    let allowed = allowed(past, exceptions::size_for_percentages(past, workload, pod));
    let others = past.scene().pods_of(Which::Guarded, workload.name).filter(|other| other.seen.id != pod.seen.id);
    let draining = 1 + count(others.filter(|other| other.taken && other.is_live()));
    let down = if exceptions::is_recreated(past, pod) { draining } else { down(past, workload, pod).max(draining) };
    let what = || format!("{} makes {down} down, of {allowed} allowed", pod.name());
    (down > allowed).then(|| Breach::new(Rule::Budget, what()))
}

pub fn floor(past: &Past, pod: &Tracked, cause: &str) -> Option<Breach> {
    let workload = past.scene().workload_of(pod)?;
    let (Kind::Rolling { max_unavailable, .. } | Kind::Canary { max_unavailable, .. }) = workload.kind else {
        return None;
    };
    let down = down(past, workload, pod);
    let what = || format!("{} makes {down} unavailable, of {max_unavailable} allowed", pod.name());
    (cause == "rollout" && down > max_unavailable).then(|| Breach::new(Rule::Floor, what()))
}

pub fn shared(past: &Past, pod: &Tracked) -> Option<Breach> {
    let scene = past.scene();
    let sharing = scene.policy.as_ref()?.sharing;
    let here = down(past, scene.workload_of(pod)?, pod);
    if sharing == Sharing::Apart || here == 0 || exceptions::is_recreated(past, pod) {
        return None;
    }
    let everywhere: u32 = scene.workloads.values().map(|workload| down(past, workload, pod)).sum();
    let sizes = scene.workloads.values().map(|workload| exceptions::size_for_percentages(past, workload, pod));
    let allowed = allowed(past, sizes.sum());
    let what = if everywhere > allowed {
        format!("{} makes {everywhere} down in all, of {allowed} allowed", pod.name())
    } else if sharing == Sharing::ByZone && everywhere > here {
        format!("{} was drained while another zone had a pod down", pod.name())
    } else {
        return None;
    };
    Some(Breach::new(Rule::SharedBudget, what))
}

fn allowed(past: &Past, replicas: u32) -> u32 {
    exceptions::policies(past).map(|policy| policy.budget.of(replicas)).max().unwrap_or(u32::MAX)
}

/// The fewest pods that the host can have taken to be down, counting the one that is leaving.
fn down(past: &Past, workload: &Workload, leaving: &Tracked) -> u32 {
    let scenes = exceptions::planning(past);
    let replicas = |scene: &Scene| scene.workloads.get(workload.name).map_or(0, |workload| workload.replicas);
    let wanted = scenes.iter().map(replicas).min().unwrap_or_default();
    if !workload.is_set() {
        return wanted.saturating_sub(serving(scenes, workload, leaving));
    }
    let scene = past.scene();
    let never_served = |name: &str| !scenes.iter().any(|scene| scene.pod_named(name).is_some_and(Tracked::serves));
    let in_range = workload.pod_names(0..wanted);
    let in_range = in_range.filter(|name| name == leaving.name() || scene.vacated.contains(name) || never_served(name));
    let beyond = workload.pod_names(wanted..workload.largest);
    let beyond = beyond.filter(|name| name == leaving.name() || scene.pod_named(name).is_some_and(|pod| pod.taken));
    count(in_range.chain(beyond))
}

/// The other pods of a Deployment that served in any of the scenes, and that Offramp has not taken since.
fn serving(scenes: &[Scene], workload: &Workload, leaving: &Tracked) -> u32 {
    let mut counts = BTreeMap::new();
    for pod in scenes.iter().flat_map(|scene| scene.pods_of(Which::Guarded, workload.name)) {
        if pod.serves() || pod.taken {
            counts.insert(&pod.seen.id, !pod.taken);
        }
    }
    count(counts.into_iter().filter(|(id, counts)| *counts && **id != leaving.seen.id))
}

fn count(items: impl Iterator) -> u32 {
    items.map(|_| 1).sum()
}
