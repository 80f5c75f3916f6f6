//! Puts a Redpanda broker in maintenance mode for a restart, and decommissions it for a scale-down.

mod admin;
mod cluster;
mod replies;
mod restart;
mod scale_down;
mod settings;
#[cfg(test)]
mod tests;

use std::time::Duration;

use offramp_sdk::holding::Hold;
use offramp_sdk::{Cause, Conclusion, Departure, Outcome, Preview, Removal, Result, Verdict, Wait};
use serde::{Deserialize, Serialize};

use admin::Admin;
use settings::Redpanda;

/// Nothing here is needed for safety: the cluster is asked afresh on every call.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The departing pod's id, for when it stops answering.
    node_id: Option<replies::NodeId>,
    /// The most replicas that were ever left to move.
    replicas: u64,
    maintenance_ended: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Act,
    /// Stops before the first change.
    Look,
}

fn wait(reason: impl Into<String>) -> Wait {
    Wait::new(reason).retry_after(Duration::from_secs(2))
}

impl Redpanda {
    fn judge(&self, departure: &Departure, state: &mut State, mode: Mode) -> Result<Verdict> {
        match departure.cause {
            _ if departure.never_ran => Ok(Verdict::go("it never ran, so it never joined the cluster")),
            Cause::Shutdown => Ok(Verdict::go("the cluster is pausing with its data, so every broker stays a member")),
            Cause::ScaleDown => scale_down::prepare(&Admin::new(self)?, departure, state, mode).or_else(Hold::verdict),
            _ => match departure.stopped_member(Some(&self.container)) {
                Some(verdict) => Ok(verdict),
                None => restart::prepare(&Admin::new(self)?, departure, state, mode).or_else(Hold::verdict),
            },
        }
    }
}

impl Removal for Redpanda {
    type State = State;

    fn prepare(&self, departure: &Departure, state: &mut State) -> Result<Verdict> {
        self.judge(departure, state, Mode::Act)
    }

    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
        if departure.never_ran || departure.cause == Cause::Shutdown || *outcome == Outcome::Left {
            return Ok(Conclusion::Done);
        }
        match (departure.cause, Admin::new(self)) {
            (_, Err(_)) if *outcome == Outcome::Lost => Ok(Conclusion::Done),
            (Cause::ScaleDown, admin) => scale_down::finish(&admin?, departure, outcome).or_else(Hold::conclusion),
            (_, admin) => restart::finish(&admin?, departure, outcome, state).or_else(Hold::conclusion),
        }
    }
}

impl Preview for Redpanda {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        self.judge(departure, &mut State::default(), Mode::Look)
    }
}

offramp_sdk::export!(Redpanda: Removal, Preview);
