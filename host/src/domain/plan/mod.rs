//! The planner: a pure function from a workload's view and ledger to the next step.
//!
//! A caller performs the step, looks again and plans again. Whatever must survive a crash is
//! stored before anything is done about it, so a crash between any two steps is harmless.

mod actions;
mod admission;
mod advance;
mod asks;
mod budget;
mod due;
mod forecast;
mod gates;
mod lost;
mod memory;
mod planner;
mod repair;
mod start;
mod status;
mod step;

pub use actions::unblock_claims;
pub use admission::{Admission, LeaveRequest, admit};
pub use forecast::{departure_of, due, repair_checks};
pub use memory::{Memory, SOONEST_RETRY, backoff};
pub use step::*;

use crate::domain::model::{Ledger, MINUTE, Millis, SECOND, View};
use planner::Planner;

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
    let mut planner = Planner::new(view, stored.cloned().unwrap_or_default(), memory);
    planner.settle_terms();
    if stored.is_none() && planner.ledger.policies.is_empty() {
        return Step::Rest(None);
    }
    planner.note_members();
    planner.expire_requests();
    planner.advance_procedures();
    planner.record_lost();
    planner.start_procedures();
    planner.note_unused_releases();
    planner.describe();

    if stored != Some(&planner.ledger) {
        return Step::Store { ledger: planner.ledger, notices: planner.notices };
    }
    if let Some(action) = planner.next_action() {
        return Step::Act(action);
    }
    if planner.ledger.policies.is_empty() && planner.ledger.procedures.is_empty() && planner.actions().is_empty() {
        return Step::Dissolve;
    }
    match planner.next_round() {
        Some(round) => Step::Ask(round),
        None => Step::Rest(planner.wake.get()),
    }
}
