//! The one budget that every exit shares.
//!
//! A pod that is already down cannot make things worse by leaving, but its replacement can. So such pods are all asked,
//! and then take turns in `maxUnavailable` slots, each of which is held from the "go" until the replacement has started.

use super::tally::{self, Tally};
use super::{Leaver, Stage};
use crate::domain::model::*;
use crate::domain::plan::deployment::recreate;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Hold, stateful_set};

/// Bounds the size of the Guard, and the calls to an app that is down.
const MAX_DOWN_ASKED: usize = 100;
/// While so many surplus pods that are down wait only for a slot, asking another would get none of them out sooner.
const MAX_DOWN_AGREED: usize = 5;
/// So many pods may be drained at once without taking budget. This too bounds the size of the Guard.
const MAX_REPLACED: usize = 100;

pub(super) fn hold(facts: &Facts, leaver @ Leaver { pod, stage, .. }: Leaver) -> Option<Hold> {
    if tally::worst_case(facts, leaver).is_some_and(|worst| worst.spent <= max_for(facts, pod)) {
        return None;
    }
    compare(facts, pod, tally::count(facts, stage, Some(pod), tally::max_wait(facts, pod)))
}

pub(super) fn replaced_hold(facts: &Facts, _: Leaver) -> Option<Hold> {
    let most = MAX_REPLACED.max(max_removals(facts));
    (facts.ledger.skips_replaced && facts.ledger.procedures.iter().filter(|it| it.is_under_way()).count() >= most)
        .then_some(Hold::TooManyDrains(most))
}

/// Victims that need no budget must still not fill the Guard.
pub(super) fn crowd_hold(facts: &Facts, Leaver { pod, stage, .. }: Leaver) -> Option<Hold> {
    let is_bound = stage == Stage::Start && facts.is_victim(pod) && !facts.is_dying(pod) && !pod.is_expedited();
    (is_bound && facts.ledger.procedures.iter().filter(|it| it.is_under_way()).count() >= MAX_REPLACED)
        .then_some(Hold::TooManyDrains(MAX_REPLACED))
}

fn compare(facts: &Facts, pod: &Pod, Tally { names, missing }: Tally) -> Option<Hold> {
    let max = max_for(facts, pod);
    (names.len() + missing >= max)
        .then(|| Hold::budget(max, names.into_iter().map(|it| tally::shown(facts, it)), missing))
}

fn max_for(facts: &Facts, pod: &Pod) -> usize {
    if facts.is_surplus(pod) { max_removals(facts) } else { facts.max_unavailable() }
}

/// A percentage is of all the pods that there are, or a scale to 0 would take them one at a time.
pub fn max_removals(facts: &Facts) -> usize {
    let bound = facts.view.rules.iter().filter(|rule| facts.ledger.policies.contains(&rule.name));
    let size = size_with_surplus(facts);
    bound.map(|rule| rule.max_unavailable.of(size) as usize).min().unwrap_or(0).max(facts.max_unavailable())
}

pub fn size_with_surplus(facts: &Facts) -> usize {
    facts.view.desired() + facts.surplus_pods().count()
}

/// For a pod that is already down.
pub(super) fn slot_hold(facts: &Facts, Leaver { pod, cause, stage }: Leaver) -> Option<Hold> {
    let procedures = || facts.ledger.procedures.iter().filter(|p| p.was_down);
    if stage == Stage::Start {
        let asked = procedures().filter(|p| p.is_under_way()).count();
        let may_agree = |p: &&Procedure| p.votes.iter().all(|it| matches!(it.verdict, Verdict::Asking | Verdict::Go));
        let agreed = procedures().filter(|p| p.is_under_way() && p.cause.is_removal()).filter(may_agree).count();
        let has_enough = cause.is_removal() && agreed >= MAX_DOWN_AGREED + max_removals(facts);
        return (has_enough || asked >= MAX_DOWN_ASKED.max(facts.max_unavailable())).then_some(Hold::TooManyDown);
    }
    // A removal has no replacement to spoil. A replacement that has not started goes in its predecessor's slot.
    let replaces = |p: &Procedure| p.pod == pod.name || p.successor.as_ref() == Some(&pod.uid);
    let needs_none = cause.is_removal()
        || facts.is_victim(pod)
        || recreate::takes(facts, pod)
        || procedures().any(|p| replaces(p) && awaits_start(facts, p));
    let is_there = |p: &Procedure| facts.view.pod_by_uid(&p.uid).is_some_and(|pod| !facts.is_stuck(pod));
    let has_slot = |p: &&Procedure| match p.state {
        State::Preparing { .. } => false,
        State::Cleared { .. } => true,
        State::Ending { step: EndStep::Leaving, .. } if is_there(p) => true,
        State::Ending { .. } if facts.view.staying_pod(p).is_some() && facts.delete_may_land(p) => true,
        State::Ending { .. } if needs_none => false,
        // An ordered set neither makes nor mends a pod while a lower one is down, so that one must get its turn.
        State::Ending { .. } => awaits_start(facts, p) && stateful_set::must_wait_for(facts, p.ordinal).is_none(),
    };
    let names = procedures().filter(has_slot).map(|p| p.pod.as_str()).filter(|name| *name != pod.name).collect();
    compare(facts, pod, Tally { names, missing: 0 })
}

/// Whether a pod that was down has been let go, and its replacement is yet to come up.
pub fn awaits_start(facts: &Facts, procedure: &Procedure) -> bool {
    let view = facts.view;
    // After an outage the host may not be sure that its "go" took the pod, and the slot is taken all the same.
    let let_go = procedure.exit().is_some_and(|exit| exit != Exit::Unapproved || procedure.admitted_at.is_some());
    // A Deployment paces its own rollout, and stops it at a template that does not come up.
    let is_victim = procedure.cause == Cause::Rollout && view.kind.deployment().is_some();
    let restarts = !procedure.cause.is_removal() && !view.kind.is_out_of_range(procedure.ordinal) && !is_victim;
    if !(procedure.was_down && let_go && restarts) || view.staying_pod(procedure).is_some() {
        return false;
    }
    match (view.successor(procedure), &view.kind) {
        (Some(successor), _) => !facts.has_come_up(successor),
        (None, Kind::StatefulSet(_)) if procedure.ordinal.is_some() => true,
        (None, Kind::Deployment(deployment)) if deployment.expects_pods(&view.pods) => true,
        (None, _) => procedure.end_step() == Some(EndStep::Leaving),
    }
}
