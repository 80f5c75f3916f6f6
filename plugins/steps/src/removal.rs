//! Chooses the list of steps for a departure, and for what becomes of it.

use offramp_sdk::holding::Hold;
use offramp_sdk::{Cause, Conclusion, Departure, Outcome, Pod, Preview, Removal, Result, Stopped, Verdict, Wait};

use crate::run::{Reached, Run};
use crate::settings::{List, Steps};
use crate::state::State;

impl Removal for Steps {
    type State = State;

    fn prepare(&self, departure: &Departure, state: &mut State) -> Result<Verdict> {
        self.verdict(departure, state, false)
    }

    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
        let (list, tried_once) = match departure.successor(outcome) {
            Some(_) if departure.never_ran && *outcome == Outcome::CalledOff => return Ok(Conclusion::Done),
            Some(pod) => (List::Restore, self.needs_no_restore(departure, outcome, pod, state)),
            None if has_someone_to_tell(departure, outcome) => (List::AfterLeaving, false),
            None => return Ok(Conclusion::Done),
        };
        let run = Run { policy: self, list, departure, outcome: Some(outcome), pod_is_stopped: false, preview: false };
        // Nothing was sent to a pod whose annotations cannot be read, so nothing waits to be undone.
        if *outcome == Outcome::CalledOff && !state.changed && run.annotated(state).is_err() {
            return Ok(Conclusion::Done);
        }
        match run.advance(state) {
            Ok(Reached::End(_)) => Ok(Conclusion::Done),
            Ok(Reached::Change(wait)) => Ok(wait.into()),
            Err(_) if tried_once => Ok(Conclusion::Done),
            Err(hold) => hold.conclusion(),
        }
    }
}

impl Preview for Steps {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        self.verdict(departure, &mut State::default(), true)
    }
}

impl Steps {
    fn verdict(&self, departure: &Departure, state: &mut State, preview: bool) -> Result<Verdict> {
        if self.prepare.is_none() {
            state.values = self.values.read(&departure.pod, &Default::default()).unwrap_or_default();
            return Ok(Verdict::go("the policy has no `prepare` steps"));
        }
        if departure.never_ran {
            return Ok(Verdict::go("it never ran, so it has nothing to prepare"));
        }
        let stopped = departure.stopped(self.container.as_deref(), state.answered);
        if let Some(stopped @ Stopped::Restarting) = stopped {
            return Ok(stopped.verdict());
        }
        let pod_is_stopped = stopped.is_some_and(Stopped::may_go);
        let run = Run { policy: self, list: List::Prepare, departure, outcome: None, pod_is_stopped, preview };
        let verdict = |reached| match reached {
            Reached::Change(wait) => wait.into(),
            Reached::End(previewed) => previewed.verdict().unwrap_or_else(|| match pod_is_stopped {
                true => Verdict::go("its app is not running, so no step called it"),
                false => Verdict::go("every step that applies is done"),
            }),
        };
        Ok(match run.advance(state).map(verdict).or_else(Hold::verdict)? {
            Verdict::Wait(wait) if stopped == Some(Stopped::StrandsClaim) => {
                let fix = "its app is not running, so start it or run `offramp release`";
                Wait { reason: format!("{}; {fix}", wait.reason), ..wait }.into()
            }
            verdict => verdict,
        })
    }

    /// Whether `restore` may fail without being waited for.
    fn needs_no_restore(&self, departure: &Departure, outcome: &Outcome, pod: &Pod, state: &State) -> bool {
        let workload = &departure.workload;
        // With no claim to keep a change on, and none on record, a stopped app will start as it was.
        let is_untouched = *outcome == Outcome::CalledOff && departure.has_no_claims() && !state.changed;
        let is_stopped = departure.stopped(self.container.as_deref(), state.answered).is_some();
        !workload.keeps(pod) || (is_untouched && is_stopped)
    }
}

fn has_someone_to_tell(departure: &Departure, outcome: &Outcome) -> bool {
    // A lost pod was never prepared, and its member may yet come back for its data.
    let was_member = *outcome == Outcome::Left && !departure.never_ran;
    match departure.workload.replicas {
        // A restart that a scale-down overtook is finished too, and must not repeat that scale-down's steps.
        Some(replicas) => was_member && replicas > 0 && departure.cause == Cause::ScaleDown,
        None => was_member && departure.peers().next().is_some(),
    }
}
