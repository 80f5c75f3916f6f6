//! Holds a Deployment's pod without which fewer would serve than its kind of departure allows.

use super::{Leaver, tally};
use crate::domain::model::*;
use crate::domain::plan::Hold;
use crate::domain::plan::deployment::{recreate, replace_first};
use crate::domain::plan::facts::Facts;

pub(super) fn detached_hold(facts: &Facts, leaver: Leaver) -> Option<Hold> {
    leaver.pod.is_detached().then(|| hold(facts, leaver))?
}

pub(super) fn hold(facts: &Facts, leaver @ Leaver { pod, cause, stage }: Leaver) -> Option<Hold> {
    let deployment = facts.view.kind.deployment()?;
    let waits_for_replacement = matches!(cause, Cause::Eviction | Cause::Deletion) && replace_first::is_on(facts);
    let is_replaced_first = waits_for_replacement && pod.is_detached() && !facts.is_victim(pod);
    let may_lack = match cause {
        _ if facts.is_overdue(&pod.uid) || recreate::takes(facts, pod) => return None,
        _ if is_replaced_first => 0,
        Cause::Rollout => deployment.max_unavailable? as usize,
        // A victim's replacement has been made already.
        _ if waits_for_replacement && facts.is_victim(pod) => deployment.max_unavailable? as usize,
        // The victim itself takes one place in the budget.
        Cause::ScaleDown => facts.max_unavailable() - 1,
        _ => return None,
    };
    let floor = facts.view.desired().saturating_sub(may_lack);
    if tally::worst_case(facts, leaver).is_some_and(|worst| worst.serving >= floor) {
        return None;
    }
    let mut busy = tally::busy(facts, stage);
    busy.insert(&pod.name);
    (facts.census().serving(&busy) < floor && facts.could_serve(pod)).then(|| match is_replaced_first {
        true => Hold::ReplacementFirst(awaited(facts)),
        false => Hold::Floor { floor, awaited: awaited(facts) },
    })
}

/// The newest pod that is not up, with what keeps it down if that shows.
fn awaited(facts: &Facts) -> Option<String> {
    let pod = facts.census().down().max_by_key(|pod| pod.created_at)?;
    Some(match pod.trouble() {
        Some(why) => format!("{} ({why})", pod.name),
        None => pod.name.clone(),
    })
}
