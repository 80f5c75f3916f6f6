//! The planner: a pure function from a workload's view and ledger to the next step.
//!
//! A caller performs the step, looks again and plans again. Whatever must survive a crash is
//! stored before anything is done about it, so a crash between any two steps is harmless.

mod actions;
mod admission;
mod anchors;
mod asks;
mod ballot;
mod budget;
pub mod carry_over;
mod claims;
mod disruption;
mod due;
mod ending;
mod floor;
mod forecast;
mod gates;
mod history;
mod hold;
mod kind;
mod lost;
mod marks;
mod memory;
mod order;
mod overdue;
mod pass;
mod planner;
mod preparing;
mod procedure;
mod recreate;
mod repair;
mod replace_first;
mod requests;
mod retention;
mod roll_forward;
mod sharing;
mod start;
mod status;
mod step;
mod successors;
mod surplus;
mod times;
mod turns;
mod victims;
mod votes;
mod windows;

pub use admission::{Admission, LeaveRequest, admit, has_pass, is_hosts_delete};
pub use anchors::{hand_back, set_free};
pub use claims::unblock_claims;
pub use forecast::{departure_of, due, held_pod, reattachments, repair_checks, surplus_pods};
pub use gates::expect_policy;
pub use hold::Hold;
pub use memory::Memory;
pub use pass::plan;
pub use step::*;
pub use times::{ADMISSION_LANDS, LABEL_ARRIVES, POLICY_ARRIVES, SOONEST_RETRY, backoff};
pub use windows::closed_window;
