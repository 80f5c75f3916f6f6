//! Takes the steps of `afterJoining`.

use offramp_sdk::holding::Hold;
use offramp_sdk::{Arrival, Cause, ClaimFate, Departure, Joining, Result, Verdict};

use crate::run::{Reached, Run};
use crate::settings::{List, Steps};
use crate::state::State;

impl Joining for Steps {
    fn join(&self, arrival: &Arrival, state: &mut State) -> Result<Verdict> {
        let Arrival { pod, workload, since } = arrival.clone();
        // A run goes by a departure. These steps can read nothing of it but what the arrival gives.
        let departure =
            &Departure { pod, workload, since, cause: Cause::Rollout, never_ran: false, claims: ClaimFate::None };
        let list = List::AfterJoining;
        let run = Run { policy: self, list, departure, outcome: None, pod_is_stopped: false, preview: false };
        let verdict = |reached| match reached {
            Reached::Change(wait) => wait.into(),
            Reached::End { .. } => Verdict::go("every step that applies is done"),
        };
        run.advance(state).map(verdict).or_else(Hold::verdict)
    }
}
