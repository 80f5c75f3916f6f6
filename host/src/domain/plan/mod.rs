//! The planner: a pure function from a workload's view and ledger to the next step.
//!
//! A plan answers five questions in order, each in a folder of its own:
//!
//! 1. `facts`: what is there?
//! 2. `demand`: who must leave, and why?
//! 3. `limits`: who may leave now?
//! 4. `procedure`: what is each one's next step?
//! 5. `report`: what do people see?
//!
//! `stateful_set` and `deployment` hold what only one kind has. A function that takes `&mut Facts` brings a part of the
//! ledger up to date, and all the others only read.
//!
//! A caller performs the step, looks again and plans again. Whatever must survive a crash is stored before anything is
//! done about it, so a crash between any two steps is harmless.

mod ballot;
mod demand;
mod deployment;
mod facts;
mod hold;
mod limits;
mod memory;
mod procedure;
mod report;
mod stateful_set;
mod step;
#[cfg(test)]
pub mod testing;
mod times;

pub use deployment::carry_over;
pub use facts::expect_policy;
pub use hold::Hold;
pub use limits::closed_window;
pub use memory::Memory;
pub use procedure::clearance;
pub use report::Departed;
pub use report::forecast::{departure_of, held_pod, reattachments, repair_checks, surplus_pods};
pub use stateful_set::{hand_back, set_free, unblock_claims};
pub use step::*;
pub use times::{ADMISSION_LANDS, EVICTION_LAPSES, LABEL_ARRIVES, PASS_LASTS, POLICY_ARRIVES, SOONEST_RETRY, backoff};

use crate::domain::model::{Ledger, View};
use facts::Facts;

/// The next step for a workload. `stored` is None if it has no Guard yet.
pub fn plan(view: &View, stored: Option<&Ledger>, memory: &Memory) -> Step {
    let mut facts = Facts::new(view, stored.cloned().unwrap_or_default(), memory);
    let mut notices = Vec::new();
    facts::settle(&mut facts);
    if stored.is_none() && !has_business(&facts) {
        return act_or_rest(&facts, stateful_set::stray_anchors(&facts));
    }
    stateful_set::settle(&mut facts, &mut notices);
    report::record_unprepared(&mut facts);
    demand::settle(&mut facts, &mut notices);
    procedure::advance(&mut facts, &mut notices);
    let wishes = procedure::begin(&mut facts, &mut notices);
    demand::note_pods(&mut facts);
    let actions = procedure::actions(&facts, wishes);
    report::describe(&mut facts, &actions, &mut notices);

    if stored != Some(&facts.ledger) {
        return Step::Store { ledger: facts.ledger, notices };
    }
    let Ledger { expected, procedures, .. } = &facts.ledger;
    if !has_business(&facts) && expected.is_empty() && procedures.is_empty() && actions.is_empty() {
        return Step::Dissolve;
    }
    let act = procedure::next_action(&facts, actions).map(Step::Act);
    let ask = || Some(procedure::next_rounds(&facts)).filter(|rounds| !rounds.is_empty()).map(Step::Ask);
    act.or_else(ask).unwrap_or_else(|| act_or_rest(&facts, stateful_set::precautions(&facts)))
}

fn has_business(facts: &Facts) -> bool {
    !facts.ledger.policies.is_empty() || facts.view.detached_pods().next().is_some()
}

fn act_or_rest(facts: &Facts, actions: Vec<Action>) -> Step {
    procedure::next_action(facts, actions).map_or_else(|| Step::Rest(facts.clock.wake()), Step::Act)
}
