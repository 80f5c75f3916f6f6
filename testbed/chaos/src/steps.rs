//! The steps that a seed draws.

use std::time::Duration;

use fastrand::Rng;

use crate::world::{Budget, Flaw, Hours, World, one_in, pick};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// To the workload with this index.
    Workload(usize, Change),
    /// To a pod of the workload with this index. The number chooses among the pods that it has by then.
    Pod(usize, usize, Mishap),
    /// To a build, which the number chooses. A delete is its maker's.
    Build(usize, Mishap),
    /// All builds are evicted at once, and stay busy for so long that a queue among them would show.
    EvictBuilds,
    Policy(PolicyChange),
    KillHost(Kill),
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Scale(u32),
    NewImage(Option<Flaw>),
    Undo,
    PauseOrResume,
    SwitchWhenScaled,
    /// Deletes it with `--cascade=orphan`, and makes it again after this time.
    Orphan(Duration),
    /// Releases a new image of a Rollout, and aborts that after this time.
    Abort(Duration),
}

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Ask(Request),
    ForceDelete,
    Crash(Duration),
    /// Its app does not finish a drain for this time.
    Busy(Duration),
    /// It alone is lost, with no warning.
    NodeDies,
    /// Its node is given a deadline, and then dies with all that is still on it.
    NodeGetsNotice,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub way: Way,
    /// With none, it is repeated until the pod goes.
    pub tries: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Evict,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub enum PolicyChange {
    /// It also brings back a policy that has been removed.
    Edit {
        budget: Budget,
        hours: Hours,
        replace_first: bool,
    },
    Break,
    /// Changes the label that it selects, in the policy and in every template.
    Relabel,
    /// Takes the label off its ConfigMap.
    Unlabel,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub enum Kill {
    Leader,
    Both,
}

/// Each step, with the pause that follows it.
pub fn draw(rng: &mut Rng, world: &World) -> Vec<(Step, Duration)> {
    // An orphaned ReplicaSet would keep the old label, and so rightly leave a relabelled policy.
    let relabels = rng.bool();
    let pauses = [0, 300, 1000, 1000, 2000, 3000, 6000].map(Duration::from_millis);
    (0..rng.u32(6..=12)).map(|_| (step(rng, world, relabels), pick(rng, &pauses))).collect()
}

fn step(rng: &mut Rng, world: &World, relabels: bool) -> Step {
    if !world.builds.is_empty() && one_in(rng, 4) {
        return build_step(rng);
    }
    let index = rng.usize(..world.workloads.len());
    let workload = &world.workloads[index];
    let change = |change| Step::Workload(index, change);
    match rng.u32(..100) {
        0..14 => change(Change::NewImage(None)),
        14..20 => change(Change::NewImage(Some(pick(rng, &Flaw::ALL)))),
        20..25 => change(Change::Undo),
        25..35 if workload.is_canary() => change(Change::Abort(Duration::from_secs(rng.u64(1..=5)))),
        25..30 if !workload.is_set() => change(Change::PauseOrResume),
        25..33 if workload.claims().is_some() => change(Change::SwitchWhenScaled),
        25..49 => change(Change::Scale(rng.u32(..=workload.largest))),
        49..53 if relabels => Step::Policy(PolicyChange::Relabel),
        49..53 if workload.is_canary() => change(Change::NewImage(None)),
        49..53 => change(Change::Orphan(Duration::from_secs(rng.u64(..4)))),
        53..87 => Step::Pod(index, rng.usize(..12), mishap(rng)),
        87..98 => Step::Policy(policy_change(rng)),
        _ => Step::KillHost(pick(rng, &[Kill::Leader, Kill::Both])),
    }
}

fn build_step(rng: &mut Rng) -> Step {
    match mishap(rng) {
        // A build's container is never restarted, so the odds of a crash go to this.
        Mishap::Crash(_) => Step::EvictBuilds,
        _ if one_in(rng, 6) => Step::EvictBuilds,
        mishap => Step::Build(rng.usize(..6), mishap),
    }
}

fn mishap(rng: &mut Rng) -> Mishap {
    let tries = one_in(rng, 3).then(|| rng.u32(1..=2));
    match rng.u32(..23) {
        0..8 => Mishap::Ask(Request { way: Way::Evict, tries }),
        8..11 => Mishap::Ask(Request { way: Way::Delete, tries }),
        11 => Mishap::ForceDelete,
        12..15 => Mishap::Crash(Duration::from_secs(rng.u64(1..15))),
        15..17 => Mishap::Busy(Duration::from_secs(rng.u64(5..25))),
        17..20 => Mishap::NodeDies,
        _ => Mishap::NodeGetsNotice,
    }
}

fn policy_change(rng: &mut Rng) -> PolicyChange {
    let hours = pick(rng, &[Hours::Always, Hours::Always, Hours::OpenWindow, Hours::ClosedWindow, Hours::Paused]);
    match rng.u32(..10) {
        0..5 => PolicyChange::Edit { budget: Budget::draw(rng), hours, replace_first: rng.bool() },
        5..7 => PolicyChange::Break,
        7 => PolicyChange::Unlabel,
        _ => PolicyChange::Delete,
    }
}
