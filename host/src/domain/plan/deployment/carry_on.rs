//! Lets a Deployment's controller carry on around a held pod, as it does around a terminating one. It shrinks no old
//! ReplicaSet while one has more available pods than it wants. So such victims are detached, and no longer counted.
//!
//! That is done only where it helps, since an undo then costs a new pod, and autoscalers leave such a pod's node alone.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::{self, Stage, tally};
use crate::domain::plan::times::CONTROLLER_WAITS;

pub fn detachments(facts: &Facts) -> Vec<Action> {
    let rolls =
        |it: &&Deployment| it.release.is_some() || !it.paused && !it.recreates() && facts.view.paused_by().is_none();
    let Some(deployment) = facts.view.kind.deployment().filter(rolls) else { return Vec::new() };
    if let Some(release) = &deployment.release {
        return of_release(facts, deployment, release);
    }
    let is_old = |set: &&ReplicaSet| set.replicas > 0 && !deployment.is_current(set);
    let in_the_way =
        |(pod, _): &(&Arc<Pod>, Cause)| super::detachment(pod, deployment.replica_set_of(pod).filter(is_old)?);
    let actions: Vec<Action> = facts.victims.all.iter().filter_map(in_the_way).collect();
    let helps = !actions.is_empty() && (wants_more_victims(facts) || waits_for_broken_pods(facts, deployment));
    if helps { actions } else { Vec::new() }
}

/// An Argo Rollout takes its next step only once its ReplicaSets are at their sizes, and fails or aborts if that takes too
/// long. So it waits for a drain for a third of that time, and an abort waits for none.
fn of_release(facts: &Facts, deployment: &Deployment, release: &Release) -> Vec<Action> {
    let Facts { ledger, victims, clock, .. } = facts;
    let drains = ledger.procedures.iter().filter(|it| it.cause == Cause::Rollout && it.is_under_way());
    let queued = ledger.queue.iter().filter(|it| it.cause == Cause::Rollout).filter_map(|it| it.since);
    let held_from = drains.map(|it| it.since).chain(queued).min();
    let is_late = held_from.is_some_and(|since| clock.has_passed_or_wake(since + release.progress_deadline / 3));
    let in_the_way = victims.all.iter().filter(|(pod, _)| is_late || deployment.is_aborted(pod));
    let detachment = |(pod, _): &(&Arc<Pod>, Cause)| {
        super::detachment(pod, deployment.replica_set_of(pod).filter(|set| !deployment.is_current(set))?)
    };
    in_the_way.filter_map(detachment).collect()
}

/// Whether every victim is a slow one, and there is budget for another.
fn wants_more_victims(facts: &Facts) -> bool {
    let is_slow =
        |pod| facts.ledger.under_way(pod).is_some_and(|it| facts.clock.has_passed_or_wake(it.since + CONTROLLER_WAITS));
    tally::spenders(facts).len() < facts.max_unavailable() && facts.victims.all.iter().all(|(pod, _)| is_slow(pod))
}

/// Whether no victim can go until the controller has cleared away the pods of a bad template.
fn waits_for_broken_pods(facts: &Facts, deployment: &Deployment) -> bool {
    let available =
        |set: &ReplicaSet| set.count(&facts.view.pods) - facts.census().down().filter(|pod| set.owns(pod)).count();
    let is_broken = |set: &Arc<ReplicaSet>| !deployment.is_current(set) && available(set) < set.replicas as usize;
    let is_held = |pod: &Pod, cause| {
        let stage = facts.ledger.under_way(pod).map_or(Stage::Start, |procedure| Stage::Go(procedure.id));
        facts.could_serve(pod) && limits::obstacle(facts, pod, cause, stage).is_some()
    };
    deployment.replica_sets.iter().any(is_broken) && facts.victims.all.iter().all(|(pod, cause)| is_held(pod, *cause))
}
