//! The planner: a pure function from a workload's view and ledger to the next step.
//!
//! A caller performs the step, looks again and plans again. Whatever must survive a crash is
//! stored before anything is done about it, so a crash between any two steps is harmless.

mod actions;
mod admission;
mod advance;
mod asks;
mod budget;
mod forecast;
mod lost;
mod memory;
mod repair;
mod scene;
mod start;
mod status;
mod step;
mod terms;
mod wants;

pub use actions::last_rites;
pub use admission::{Admission, Plea, admit};
pub use forecast::{departure_of, due, repair_checks};
pub use memory::{Memory, SOONEST_RETRY, backoff};
pub use step::*;

use crate::model::{Ledger, MINUTE, Millis, SECOND, View};
use scene::Scene;

/// How long the host acts on a "go" before it asks again.
const GO_IS_FRESH: Millis = 10 * SECOND;
/// How long a webhook may act on a stored "go". It outlasts the pause between two askings.
const GO_IS_STORED: Millis = 15 * SECOND;
/// How long an admitted delete may take to land. The API server gives up on it after 34 s.
pub const ADMISSION_LANDS: Millis = 35 * SECOND;
/// A release that finds no cause to serve lasts this many times as long as an eviction.
const RELEASE_LASTS: u64 = 10;
/// How long an owner that is not a StatefulSet has to replace a pod before it counts as left.
const REPLACEMENT_COMES: Millis = 5 * MINUTE;

/// The next step for a workload. `stored` is None if it has no Guard yet.
pub fn plan(view: &View, stored: Option<&Ledger>, memory: &Memory) -> Step {
    let mut scene = Scene::new(view, stored.cloned().unwrap_or_default(), memory);
    scene.settle_terms();
    if stored.is_none() && scene.ledger.policies.is_empty() {
        return Step::Rest(None);
    }
    scene.note_members();
    scene.expire_requests();
    scene.advance_procedures();
    scene.record_lost();
    scene.start_procedures();
    scene.note_unused_releases();
    scene.describe();

    if stored != Some(&scene.ledger) {
        return Step::Store { ledger: scene.ledger, notices: scene.notices };
    }
    if let Some(action) = scene.next_action() {
        return Step::Act(action);
    }
    if scene.ledger.policies.is_empty() && scene.ledger.procedures.is_empty() && scene.actions().is_empty() {
        return Step::Dissolve;
    }
    match scene.next_round() {
        Some(round) => Step::Ask(round),
        None => Step::Rest(scene.wake.get()),
    }
}
