//! Holds a WildFly pod that would abandon its transaction log until its transactions are recovered.
//!
//! It changes none of the server's settings, so a departure leaves nothing to undo.

mod challenge;
mod cli;
mod cli_output;
mod datasources;
mod digest;
mod ejb;
mod listener;
mod management;
mod operation;
mod preview;
mod recovery;
mod settings;
mod shell;
#[cfg(test)]
mod tests;
mod text;
mod threads;
mod transaction_log;
mod web;

use offramp_sdk::{Answered, Cause, ClaimFate, Departure, Preview, Removal, Result, Stopped, Verdict};

use crate::settings::WildFly;

impl Removal for WildFly {
    type State = recovery::State;

    fn prepare(&self, departure: &Departure, state: &mut Self::State) -> Result<Verdict> {
        match verdict_from_status(self, departure, state.answered)? {
            Some(verdict) => Ok(verdict),
            None => recovery::advance(self, &departure.pod, state),
        }
    }
}

impl Preview for WildFly {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        match verdict_from_status(self, departure, Answered::default())? {
            Some(verdict) => Ok(verdict),
            None => preview::forecast(self, &departure.pod),
        }
    }
}

/// The verdicts that need no server.
fn verdict_from_status(settings: &WildFly, departure: &Departure, answered: Answered) -> Result<Option<Verdict>> {
    if departure.never_ran {
        return Ok(Some(Verdict::go("this ordinal never ran, so it has no transactions")));
    }
    let scale_down = departure.cause == Cause::ScaleDown;
    // A server recovers only what bears its node id, which comes from the pod's name. Only a StatefulSet keeps that.
    if !scale_down && departure.pod.ordinal.is_some() && departure.claims == ClaimFate::Kept {
        return Ok(Some(Verdict::go(
            "the volume is kept, so the server recovers its transactions when it next starts",
        )));
    }
    // With no `container` set, a scale-down takes every container for the server, and not just the first.
    let containers = settings.containers(&departure.pod)?;
    let server = containers.first().filter(|_| !scale_down || settings.container.get().is_some());
    Ok(departure.stopped(server.map(|container| container.name.as_str()), answered).map(|stopped| match stopped {
        Stopped::NothingToLose | Stopped::KeepsCrashing => Verdict::go(
            "the server is not running, so nothing could be recovered; any transactions in its log are abandoned",
        ),
        stopped => stopped.verdict(),
    }))
}

offramp_sdk::export!(WildFly: Removal, Preview);
