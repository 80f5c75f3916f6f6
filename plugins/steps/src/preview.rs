//! What a preview makes of the steps that it may not take, and of the conditions that follow them.

use offramp_sdk::holding::{self, Hold};
use offramp_sdk::{Verdict, Wait};

use crate::settings::Step;
use crate::state::State;

#[derive(Default)]
pub struct Previewed {
    /// The keys of the changes that were left out.
    unsent: Vec<String>,
    /// The first condition that may be false only because they were.
    doubt: Option<String>,
}

fn cannot_tell(why: String) -> Hold {
    Wait::cannot_tell(why).into()
}

impl Previewed {
    /// Whether the step is left out: a change, a timer, or a wait for the pod's own status to show a change.
    pub fn passes_over(&mut self, key: &str, step: &Step, state: &State) -> holding::Step<bool> {
        if !step.may_change_app() {
            let until = step.until.as_ref().filter(|_| step.action().is_none() && step.keep.is_none());
            let is_timer = until.is_some_and(|it| it.reads("now") && it.reads("since"));
            let awaits_status = until.is_some_and(|it| it.reads_only_fields_of("pod").is_some());
            return Ok(step.sleep.is_some() || is_timer || awaits_status && !self.unsent.is_empty());
        }
        let undecided = format!("{key} decides, and a preview may not send it");
        match step.keep.is_some() {
            // An earlier look has read the same values.
            true if step.keeps().all(|(name, _)| state.has_kept(name)) => {}
            true => return Err(cannot_tell(undecided)),
            false => self.doubt = self.doubt.take().or(step.until.as_ref().map(|_| undecided)),
        }
        self.unsent.push(key.into());
        Ok(true)
    }

    /// Work that is counted holds the pod whatever was sent. Any other condition may wait only for the change to show.
    pub fn weigh(&mut self, step: &Step, hold: Hold) -> holding::Step<()> {
        let wait = match hold {
            Hold::Wait(wait) if !self.unsent.is_empty() => wait,
            other => return Err(other),
        };
        let reason = format!("{} (no change was sent)", wait.reason);
        if step.until.as_ref().is_some_and(|until| until.counts()) {
            return Err(Wait { reason, ..wait }.into());
        }
        let doubt = self.doubt.get_or_insert(reason).clone();
        // The later steps would lack its values.
        if step.keep.is_some() { Err(cannot_tell(doubt)) } else { Ok(()) }
    }

    /// None if nothing was left out.
    pub fn verdict(self) -> Option<Verdict> {
        let go = || format!("it would go after {}, which a preview does not send", self.unsent.join(" and "));
        self.doubt.as_ref().map(Verdict::cannot_tell).or((!self.unsent.is_empty()).then(|| Verdict::go(go())))
    }
}
