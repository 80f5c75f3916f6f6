//! Takes one list of steps as far as it will go in one call.

use std::time::Duration;

use offramp_sdk::holding::{self, Hold};
use offramp_sdk::{Departure, Error, Outcome, Pod, Result, Wait};

use crate::action::Call;
use crate::expression::Scope;
use crate::facts;
use crate::settings::{List, Step, Steps};
use crate::state::{State, step_ids};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(2);

pub struct Run<'a> {
    pub policy: &'a Steps,
    pub list: List,
    pub departure: &'a Departure,
    pub outcome: Option<&'a Outcome>,
    /// Leaves out the steps that call the pod itself.
    pub pod_is_stopped: bool,
    /// Leaves out the changes.
    pub preview: bool,
}

/// How far a call came, if nothing held it.
pub enum Reached {
    /// Every step is done. These are the changes that a preview left out.
    End { unsent: Vec<String> },
    /// A change was made. The next call goes on, since a call that is stopped would lose the record of it.
    Change(Wait),
}

impl<'a> Run<'a> {
    fn pod(&self) -> &'a Pod {
        self.outcome.and_then(|outcome| self.departure.successor(outcome)).unwrap_or(&self.departure.pod)
    }

    pub fn advance(&self, state: &mut State) -> holding::Step<Reached> {
        let steps = self.policy.list(self.list);
        let (ids, facts) = (step_ids(steps), facts::of_departure(self.departure, self.outcome));
        state.resume(self.list, self.pod(), &ids);
        let mut unsent = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let key = format!("{}[{index}]", self.list.key());
            if let Some(problem) = state.unkept(step) {
                return Err(unkept(&key, problem));
            }
            if state.is_done(ids[index]) || self.would_call_stopped_pod(step) {
                continue;
            }
            let scope = facts.clone().with_known("kept", state.kept());
            let held = |hold| explain(hold, &key, step, &scope);
            if !applies(step, &scope).map_err(held)? {
                state.forget(step);
                continue;
            }
            if self.preview && step.may_change_app() {
                if step.until.is_some() || step.keep.is_some() {
                    return Err(Wait::new(format!("{key} decides, and a preview may not send it")).into());
                }
                unsent.push(key);
                continue;
            }

            let replied = self.send(step, scope.clone()).map_err(held)?;
            state.changed |= step.may_change_app();
            if step.action().is_some() && !step.is_on_peer(self.list) {
                state.answered.note(self.pod());
            }
            await_condition(&key, step, &replied)?;
            if step.is_sent_once() {
                state.mark_done(&ids[..=index]);
                // The problem is stored, where the host could not mask a token that the reply echoes.
                if let Err(error) = keep(step, &replied.without_reply(), state) {
                    state.note_unkept(step, &error.to_string());
                    return Err(unkept(&key, &error.to_string()));
                }
                if index + 1 < steps.len() {
                    return Ok(Reached::Change(Wait::new(format!("{key} is done")).retry_after(Duration::ZERO)));
                }
            } else {
                keep(step, &replied, state).map_err(|error| held(error.into()))?;
                if !step.is_repeated() {
                    state.mark_done(&ids[index..=index]);
                }
            }
        }
        Ok(Reached::End { unsent })
    }

    fn would_call_stopped_pod(&self, step: &Step) -> bool {
        self.pod_is_stopped && step.action().is_some() && !step.is_on_peer(self.list)
    }

    fn send(&self, step: &Step, scope: Scope<'a>) -> holding::Step<Scope<'a>> {
        let Some(action) = step.action() else { return Ok(scope) };
        let (pod, scope) =
            if step.is_on_peer(self.list) { self.choose_peer(step, &scope)? } else { (self.pod(), scope) };
        action.send(&Call { policy: self.policy, pod, cause: self.departure.cause, timeout: *step.timeout }, scope)
    }

    fn choose_peer(&self, step: &Step, scope: &Scope<'a>) -> holding::Step<(&'a Pod, Scope<'a>)> {
        let workload = &self.departure.workload;
        let is_fit = |peer: &&Pod| peer.ready && workload.keeps(peer) && peer.uid != self.pod().uid;
        let mut peers: Vec<&Pod> = self.departure.peers().filter(is_fit).collect();
        peers.sort_by_key(|peer| workload.in_flight.contains(&peer.name));
        let mut failure = None;
        for peer in peers {
            let scope = facts::with_peer(scope.clone(), peer, workload);
            match step.peer.as_ref().map_or(Ok(true), |wanted| wanted.holds(&scope)) {
                Ok(true) => return Ok((peer, scope)),
                Ok(false) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let wanted = step.peer.as_ref().filter(|it| it.source() != "true").map(|it| format!(", and has {it}"));
        let none = Wait::new(format!("waiting for a peer that is ready and stays{}", wanted.unwrap_or_default()));
        Err(failure.map_or(none.into(), Hold::from))
    }
}

fn applies(step: &Step, scope: &Scope) -> holding::Step<bool> {
    Ok(step.when.as_ref().map_or(Ok(true), |when| when.holds(scope))?)
}

fn await_condition(key: &str, step: &Step, scope: &Scope) -> holding::Step<()> {
    let Some(until) = &*step.until else { return Ok(()) };
    if until.holds(scope).map_err(|error| explain(error.into(), key, step, scope))? {
        return Ok(());
    }
    let reason =
        own_reason(step, scope).unwrap_or_else(|| format!("{key}: waiting until {}", until.with_readings(scope)));
    Err(wait(step, reason))
}

fn keep(step: &Step, scope: &Scope, state: &mut State) -> Result<()> {
    if step.keep.is_none() {
        return Ok(());
    }
    state.keep(step.keeps().map(|(name, value)| Ok((name.clone(), value.json(scope)?))).collect::<Result<_>>()?)
}

/// None also if it reads a reply that did not come.
fn own_reason(step: &Step, scope: &Scope) -> Option<String> {
    step.reason.as_ref()?.render(scope).ok().filter(|reason| !reason.trim().is_empty())
}

fn wait(step: &Step, reason: String) -> Hold {
    Wait::new(reason).retry_after(step.interval.map_or(DEFAULT_INTERVAL, |span| span.0)).into()
}

/// Says which step it was. The step's own reason never hides a failure, and is left out if it is about an `until`,
/// which was not tried.
fn explain(hold: Hold, key: &str, step: &Step, scope: &Scope) -> Hold {
    match hold {
        Hold::Wait(Wait { reason, .. }) => match own_reason(step, scope).filter(|_| step.until.is_none()) {
            Some(own) => wait(step, format!("{own} ({key}: {reason})")),
            None => wait(step, format!("{key}: {reason}")),
        },
        Hold::Failed(error) => Error::new(format_args!("{key}: {error}")).into(),
        other => other,
    }
}

fn unkept(key: &str, problem: &str) -> Hold {
    Hold::Blocked(format!(
        "{key} succeeded and is not sent again, but its `keep` failed; edit that, add `once: false` if the step only \
         looks, or release the pod: {problem}"
    ))
}
