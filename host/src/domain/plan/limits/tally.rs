//! Counts the pods that a workload is without. Its own budget compares that with a number, and a shared one a sum.

use std::collections::BTreeSet;

use super::{Leaver, Stage};
use crate::domain::model::*;
use crate::domain::plan::deployment::recreate;
use crate::domain::plan::facts::{Facts, WorstCase};

#[derive(Default)]
pub struct Tally<'f> {
    /// The pods that are down or busy, and those that have gone and are known by name.
    pub names: BTreeSet<&'f str>,
    /// How many more are missing.
    pub missing: usize,
}

/// How the workload stands with every procedure counted, if this pod is up and is among them. A limit that allows that
/// allows its "go", and so need not count again for each of many pods.
pub(super) fn worst_case(facts: &Facts, Leaver { pod, stage, .. }: Leaver) -> Option<WorstCase> {
    facts.ledger.under_way(pod).filter(|_| stage != Stage::Start && facts.census().is_up(&pod.name))?;
    Some(facts.worst_case(|| {
        let Tally { names, missing } = count(facts, Stage::Start, None, None);
        WorstCase { serving: facts.census().serving(&busy(facts, Stage::Start)), spent: names.len() + missing }
    }))
}

/// What counts against `pod`, which is up, or else against a pod of another workload.
pub fn count<'f>(facts: &'f Facts, stage: Stage, pod: Option<&Pod>, max_wait: Option<Millis>) -> Tally<'f> {
    let is_recreated = pod.is_some_and(|pod| recreate::takes(facts, pod));
    let mut names = busy_for(facts, stage, max_wait.filter(|_| !is_recreated));
    names.retain(|name| pod.is_none_or(|pod| pod.name != *name));
    let mut tally = match facts.view.kind {
        // None of those that have gone is replaced before this one has too.
        _ if is_recreated => {
            Tally { names: names.into_iter().filter(|it| facts.view.pod(it).is_some()).collect(), missing: 0 }
        }
        Kind::Deployment(_) => shortfall(facts, names),
        _ => unavailable(facts, names),
    };
    tally.names.retain(|name| pod.is_none_or(|pod| pod.name != *name));
    tally
}

fn unavailable<'f>(facts: &'f Facts, mut names: BTreeSet<&'f str>) -> Tally<'f> {
    let view = facts.view;
    names.extend(facts.census().unavailable.iter().map(|pod| &*pod.name));
    // An ordinal that is missing and has a procedure is already among the names.
    let is_missing =
        |name: &str| view.pod(name).is_none() && !view.kind.is_out_of_range(split_ordinal(name).map(|it| it.1));
    Tally {
        missing: facts.census().missing.saturating_sub(names.iter().filter(|name| is_missing(name)).count()),
        names,
    }
}

/// A Deployment may have more pods than it wants. So it is not the pods that are down that count, but how far those
/// that serve fall short.
fn shortfall<'f>(facts: &'f Facts, mut names: BTreeSet<&'f str>) -> Tally<'f> {
    let short = facts.view.desired().saturating_sub(facts.census().serving(&names));
    if facts.ledger.skips_replaced {
        names = names.into_iter().take(short).collect();
    }
    // The pods that are not up say best who is to blame, and then those that have gone.
    let awaited = facts.at_work().filter(|p| facts.view.staying_pod(p).is_none()).map(|p| p.pod.as_str());
    let mut blamed = facts.census().down().map(|pod| pod.name.as_str()).chain(awaited);
    while let Some(name) = blamed.next().filter(|_| names.len() < short) {
        names.insert(name);
    }
    Tally { missing: short.saturating_sub(names.len()), names }
}

/// The name of a pod that takes the budget, with its own trouble. What any new pod passes through is left out.
pub fn shown(facts: &Facts, name: &str) -> String {
    const STARTING: [&str; 3] = ["not scheduled", "ContainerCreating", "PodInitializing"];
    let Some(pod) = facts.view.pod(name).filter(|pod| !pod.ready && pod.is_staying()) else { return name.into() };
    let unexplained = || (pod.has_started() && facts.ledger.current(name).is_none()).then_some("not ready");
    let trouble = pod.trouble().filter(|it| !STARTING.contains(it)).or_else(unexplained);
    trouble.map_or(name.into(), |trouble| format!("{name} ({trouble})"))
}

/// The names whose procedures take budget.
pub fn busy<'f>(facts: &'f Facts, stage: Stage) -> BTreeSet<&'f str> {
    busy_for(facts, stage, None)
}

/// The busy pods, less those that take no budget because others serve in their place.
pub fn spenders<'f>(facts: &'f Facts) -> BTreeSet<&'f str> {
    let mut busy = busy(facts, Stage::Start);
    if facts.view.kind.set().is_some_and(|set| set.strategy == Strategy::Recreate) {
        busy.retain(|name| facts.view.pod(name).is_some());
    }
    if facts.ledger.skips_replaced { &shortfall(facts, busy.clone()).names & &busy } else { busy }
}

/// How long this pod waits for another's procedure to finish, if not for ever.
pub fn max_wait(facts: &Facts, pod: &Pod) -> Option<Millis> {
    facts.ledger.max_eviction_hold.filter(|_| facts.is_overdue(&pod.uid))
}

/// Those of the busy names that a pod has to wait for.
pub fn busy_for<'f>(facts: &'f Facts, stage: Stage, max_wait: Option<Millis>) -> BTreeSet<&'f str> {
    // Of two that are both being prepared the older goes first, or each would wait for the other.
    let is_younger = |p: &Procedure| match stage {
        Stage::Start => false,
        Stage::Go(id) => p.id > id,
        Stage::PeersGo { since, wins_ties } => p.since > since || p.since == since && wins_ties,
    };
    let counts = |p: &&Procedure| match p.end_step() {
        None => !(p.is_preparing() && is_younger(p)),
        // A Deployment's shortfall counts a replacement, which may not come until other pods have gone too.
        Some(EndStep::Leaving) => !(facts.view.kind.deployment().is_some() && facts.has_gone(p)),
        Some(EndStep::Finishing) => !max_wait.is_some_and(|most| {
            facts.view.staying_pod(p).is_none() && facts.clock.has_passed_or_wake(p.timer.since + most)
        }),
        Some(EndStep::Lost | EndStep::Paused) => false,
    };
    let is_idle = |p: &&Procedure| facts.view.pod_by_uid(&p.uid).is_some_and(|pod| facts.is_idle(pod));
    facts.at_work().filter(counts).filter(|p| !is_idle(p)).map(|p| p.pod.as_str()).collect()
}
