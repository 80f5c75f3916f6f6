//! Who may leave now? Each limit is a function that may give a reason to wait, and the lists here put them in order.
//! They are checked when a procedure starts and again at its "go", whatever a plugin says.

mod budget;
pub mod disruption;
mod floor;
mod leaver;
pub mod order;
pub mod policies;
pub mod repairs;
pub mod sharing;
pub mod tally;
#[cfg(test)]
mod tests;
pub mod turns;
mod windows;

pub use budget::{awaits_start, max_removals};
pub use leaver::Stage;
pub use windows::{closed_window, window_hold};

use super::deployment::recreate;
use super::facts::Facts;
use super::{Hold, stateful_set};
use crate::domain::model::*;
use leaver::Leaver;

type Limit = fn(&Facts, Leaver) -> Option<Hold>;

/// A detached pod's PodDisruptionBudget will have room once its replacement is ready, so that wait is named first.
const ALWAYS: &[Limit] = &[floor::detached_hold, disruption::hold, lower_pod_hold];
const TO_START: &[Limit] = &[budget::replaced_hold, budget::hold, floor::hold, sharing::hold, turns::hold];
/// A drain is undone for the floor, so that must not hide behind the budget.
const TO_GO: &[Limit] = &[floor::hold, budget::hold, sharing::hold];
const WHEN_DOWN: &[Limit] = &[floor::hold, template_hold, budget::slot_hold];

/// What keeps this pod from taking its next step out, if anything.
pub fn obstacle(facts: &Facts, pod: &Pod, cause: Cause, stage: Stage) -> Option<Hold> {
    // The API server itself goes by a PodDisruptionBudget, whatever a person has told the host.
    if facts.needs_no_budget(pod) {
        let leaver = Leaver { pod, cause, stage };
        return disruption::hold(facts, leaver).or_else(|| budget::crowd_hold(facts, leaver));
    }
    let limits = match stage {
        _ if !pod.ready => WHEN_DOWN,
        Stage::Start => TO_START,
        _ => TO_GO,
    };
    ALWAYS.iter().chain(limits).find_map(|limit| limit(facts, Leaver { pod, cause, stage }))
}

/// What keeps a pod from being the next of its rollout.
pub fn rollout_hold(facts: &Facts, pod: &Pod) -> Option<Hold> {
    if pod.ready && facts.has_pods_out_of_range() {
        return Some(Hold::ScaleDownFirst);
    }
    stateful_set::updates_first(facts.view, pod).map(Hold::HigherPodFirst)
}

fn lower_pod_hold(facts: &Facts, Leaver { pod, .. }: Leaver) -> Option<Hold> {
    stateful_set::must_wait_for(facts, pod.ordinal).filter(|_| !recreate::takes(facts, pod)).map(Hold::LowerPodIsDown)
}

fn template_hold(facts: &Facts, Leaver { pod, cause, .. }: Leaver) -> Option<Hold> {
    (cause == Cause::Rollout && !recreate::takes(facts, pod))
        .then(|| stateful_set::stops_rollout(facts))?
        .map(Hold::TemplateNotStarted)
}
