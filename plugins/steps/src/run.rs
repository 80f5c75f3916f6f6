//! Takes one list of steps as far as it will go in one call.

use std::time::Duration;

use offramp_sdk::holding::{self, Hold};
use offramp_sdk::{Departure, Error, Outcome, Pod, Result, Wait};
use serde_json::{Map, Value as Json};

use crate::action::{Action, Call};
use crate::expression::Scope;
use crate::preview::Previewed;
use crate::settings::{List, Step, Steps};
use crate::state::{State, StepId, step_ids};
use crate::values::Annotated;
use crate::{facts, owner, sleep, targets};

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
    /// Every step is done, but for those that a preview left out.
    End(Previewed),
    /// A change was made. The next call goes on, since a call that is stopped would lose the record of it.
    Change(Wait),
}

/// One step's turn.
struct Turn<'t> {
    step: &'t Step,
    key: &'t str,
    id: StepId,
}

/// What a step's `keep` came to.
type Kept = Result<Map<String, Json>>;

impl<'a> Run<'a> {
    fn pod(&self) -> &'a Pod {
        self.outcome.and_then(|outcome| self.departure.successor(outcome)).unwrap_or(&self.departure.pod)
    }

    /// Once the app has been changed its values stand, so that the same thing is waited for and undone.
    pub fn annotated(&self, state: &mut State) -> holding::Step<Annotated> {
        let (values, none) = (&self.policy.values, Annotated::new());
        match self.outcome {
            Some(Outcome::Replaced(pod)) => values.read(pod, &none),
            // Nothing is known of a pod that has gone, so a peer stands in for whatever was not noted.
            Some(Outcome::Left | Outcome::Lost) => {
                values.read(self.departure.peers().next().unwrap_or(self.pod()), &state.values)
            }
            None | Some(Outcome::CalledOff) => {
                state.values = values.read(self.pod(), if state.changed { &state.values } else { &none })?;
                Ok(state.values.clone())
            }
        }
    }

    pub fn advance(&self, state: &mut State) -> holding::Step<Reached> {
        let steps = self.policy.list(self.list);
        let (ids, facts) = (step_ids(steps), facts::of_departure(self.departure, self.outcome));
        state.resume(self.list, self.pod(), &ids);
        // A sleep that this try does not reach starts afresh, since what it followed no longer holds.
        let sleeps = std::mem::take(&mut state.sleeps);
        let facts = self.annotated(state).map(|annotated| self.policy.values.bind(facts, annotated));
        let mut previewed = Previewed::default();
        for (index, step) in steps.iter().enumerate() {
            let (key, id) = (format!("{}[{index}]", self.list.key()), ids[index]);
            if let Some(problem) = state.unkept(step) {
                return Err(unkept(&key, problem));
            }
            if state.is_done(id) || self.would_call_stopped_pod(step) {
                continue;
            }
            let scope = owner::bind(facts.clone()?.with_known("kept", state.kept()), step, self.pod())?;
            let held = |hold| explain(hold, &key, step, &scope);
            if !applies(step, &scope).map_err(held)? {
                state.forget(step);
                continue;
            }
            if self.preview && previewed.passes_over(&key, step, state)? {
                continue;
            }
            if let Some(time) = &*step.sleep {
                let since = sleeps.get(&id).copied().unwrap_or_else(offramp_sdk::now);
                state.sleeps.insert(id, since);
                let length = sleep::length(time, &scope).map_err(|error| held(error.into()))?;
                let left = length.0.saturating_sub(offramp_sdk::since(since));
                if left.is_zero() {
                    continue;
                }
                let reason = own_reason(step, &scope).unwrap_or_else(|| format!("{key}: sleeping for {length}"));
                return Err(Wait::new(reason).retry_after(step.interval.map_or(left, |it| it.0.min(left))).into());
            }

            let kept = match self.take(&Turn { step, key: &key, id }, &scope, state) {
                Err(hold) if self.preview => previewed.weigh(step, hold).map(Ok)?,
                taken => taken?.and_then(|kept| state.keep(kept)),
            };
            if step.is_sent_once() && !self.preview {
                state.mark_done(&ids[..=index]);
                if let Err(error) = kept {
                    state.note_unkept(step, &error.to_string());
                    return Err(unkept(&key, &error.to_string()));
                }
                if index + 1 < steps.len() {
                    let wait = Wait::new(format!("{key} is done, and the next step follows"));
                    return Ok(Reached::Change(wait.retry_after(Duration::ZERO)));
                }
            } else {
                kept.map_err(|error| held(error.into()))?;
                if !step.is_repeated() {
                    state.mark_done(&[id]);
                }
            }
        }
        Ok(Reached::End(previewed))
    }

    fn would_call_stopped_pod(&self, step: &Step) -> bool {
        self.pod_is_stopped && step.action().is_some() && !step.is_on_peer(self.list)
    }

    /// Makes the step's calls, and returns once its condition holds.
    fn take(&self, turn: &Turn, scope: &Scope<'a>, state: &mut State) -> holding::Step<Kept> {
        let &Turn { step, key, id } = turn;
        let Some(action) = step.action() else {
            return await_condition(key, step, scope).map(|()| keep(step, scope));
        };
        if !step.is_on_peer(self.list) {
            return self.call(turn, action, (self.pod(), scope), state);
        }
        let targets = targets::others(step, self.departure, self.pod(), scope);
        let targets = targets.map_err(|hold| explain(hold, key, step, scope))?;
        let uids: Vec<&str> = targets.iter().map(|(pod, _)| pod.uid.as_str()).collect();
        let mut by_name: Map<_, _> = step.keeps().map(|(name, _)| (name.clone(), Map::new().into())).collect();
        for (index, (pod, scope)) in targets.iter().enumerate().skip(state.peers_changed(id, &uids)) {
            if step.peers.is_none() {
                return self.call(turn, action, (pod, scope), state);
            }
            let turn = Turn { key: &format!("{key}, for {}", pod.name), ..*turn };
            match self.call(&turn, action, (pod, scope), state)? {
                Ok(kept) => kept.into_iter().for_each(|(name, value)| by_name[&name][&pod.name] = value),
                failed => return Ok(failed),
            }
            if step.is_sent_once() {
                state.note_peers_changed(id, &uids[..=index]);
            }
        }
        Ok(Ok(by_name))
    }

    fn call(&self, turn: &Turn, action: Action, to: (&Pod, &Scope<'a>), state: &mut State) -> holding::Step<Kept> {
        let (&Turn { step, key, .. }, (pod, scope)) = (turn, to);
        let cause = if self.list == List::AfterJoining { "scale-up" } else { self.departure.cause.name() };
        let (timeout, readers) = (*step.timeout, step.readers());
        let replied = action.send(&Call { policy: self.policy, pod, cause, timeout, readers }, scope.clone());
        if replied.is_err() && !step.awaits_success() {
            offramp_sdk::log::failing(key);
        }
        let replied = replied.map_err(|hold| explain(hold, key, step, scope))?;
        state.changed |= step.may_change_app();
        if !step.is_on_peer(self.list) {
            state.answered.note(pod);
        }
        await_condition(key, step, &replied)?;
        // A change's problem is stored, where the host could not mask a token that the reply echoes.
        Ok(keep(step, &if step.is_sent_once() { replied.without_reply() } else { replied }))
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

fn keep(step: &Step, scope: &Scope) -> Kept {
    step.keeps().map(|(name, value)| Ok((name.clone(), value.json(scope)?))).collect()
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
