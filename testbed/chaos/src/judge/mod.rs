//! The rules, as pure functions of a history's record. All that they excuse is in [`exceptions`].

mod budgets;
mod builds;
mod claims;
mod dying;
pub mod ending;
pub mod exceptions;
mod scene;
#[cfg(test)]
mod tests;

use crate::record::{Entry, Exchange, Fact, Life, Which};
use crate::world::Hours;

pub use scene::Scene;
use scene::{Drain, Past, Tracked};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Consent,
    Budget,
    SharedBudget,
    Floor,
    Hours,
    Claims,
    Sigterm,
    Maker,
    NoBudget,
    Finishes,
    NothingLeft,
    Plays,
}

impl Rule {
    pub fn words(self) -> &'static str {
        match self {
            Self::Consent => "no pod goes unless its app's last order was `prepare` and it said yes",
            Self::Budget => "a workload's budget holds",
            Self::SharedBudget => "a shared budget holds",
            Self::Floor => "a rollout keeps the workload's own floor",
            Self::Hours => "nothing begins under a closed window or a paused policy",
            Self::Claims => "no claim goes that the twin keeps",
            Self::Sigterm => "a pod that was there at its node's notice is deleted before the node dies",
            Self::Maker => "a maker's delete of a pod that nothing replaces passes",
            Self::NoBudget => "pods that nothing replaces take no budget",
            Self::Finishes => "whatever the twin finished is finished",
            Self::NothingLeft => "no pod is left drained, detached or marked",
            Self::Plays => "every step can be taken",
        }
    }
}

#[derive(Debug)]
pub struct Breach {
    pub rule: Rule,
    pub what: String,
    /// The index of the entry that broke it, unless the ending did.
    pub entry: Option<usize>,
}

impl Breach {
    fn new(rule: Rule, what: String) -> Self {
        Self { rule, what, entry: None }
    }

    pub fn unplayed(what: String) -> Self {
        Self::new(Rule::Plays, what)
    }
}

/// Judges all but the ending.
pub fn first_breach(record: &[Entry]) -> Option<Breach> {
    let last = Scene::after(record);
    let scenes = scenes_before(record);
    record.iter().enumerate().find_map(|(index, entry)| {
        let breach = judge(&Past { scenes: &scenes[..=index], now: entry.at }, &entry.fact, &last)?;
        Some(Breach { entry: Some(index), ..breach })
    })
}

/// For each guarded pod that went, whether it needed a yes. If few did, the exceptions have swallowed the rule.
pub fn departures(record: &[Entry]) -> Vec<bool> {
    let scenes = scenes_before(record);
    let needed_a_yes = |(index, entry): (usize, &Entry)| {
        let past = Past { scenes: &scenes[..=index], now: entry.at };
        let pod = departing(&past, &entry.fact)?;
        Some(!exceptions::cannot_be_held(&past, pod) && !exceptions::needs_no_yes(&past, pod))
    };
    record.iter().enumerate().filter_map(needed_a_yes).collect()
}

fn scenes_before(record: &[Entry]) -> Vec<Scene> {
    let mut scene = Scene::default();
    let step = |entry| {
        let before = scene.clone();
        scene.apply(entry);
        before
    };
    record.iter().map(step).collect()
}

/// The guarded pod whose deletion begins with this fact.
fn departing<'a>(past: &Past<'a>, fact: &Fact) -> Option<&'a Tracked> {
    let Fact::Pod(Which::Guarded, seen) = fact else { return None };
    past.scene().pods.get(&seen.id).filter(|pod| pod.is_live() && seen.life != Life::Live)
}

fn judge(past: &Past, fact: &Fact, last: &Scene) -> Option<Breach> {
    let live = |id| past.scene().pods.get(id).filter(|pod| pod.is_live());
    match fact {
        Fact::Pod(..) => departure(past, departing(past, fact)?),
        Fact::App(id, Exchange::Prepare { cause }) => drain(past, live(id)?, cause),
        Fact::Claim(Which::Guarded, claim) if claim.deleted => claims::removal(past, claim, last),
        Fact::NodeDead(node) => dying::death(past, node),
        _ => None,
    }
}

fn departure(past: &Past, pod: &Tracked) -> Option<Breach> {
    if exceptions::cannot_be_held(past, pod) {
        return None;
    }
    if pod.drain != Drain::Agreed && !exceptions::needs_no_yes(past, pod) {
        let state = if pod.drain == Drain::None { "was serving" } else { "had not said yes" };
        return Some(Breach::new(Rule::Consent, format!("{} went while its app {state}", pod.name())));
    }
    if exceptions::needs_no_budget(past, pod) || exceptions::was_overtaken(past, pod) {
        return None;
    }
    budgets::own(past, pod)
}

fn drain(past: &Past, pod: &Tracked, cause: &str) -> Option<Breach> {
    if pod.seen.is_build()
        && let Some(breach) = builds::drain(past, pod, cause)
    {
        return Some(breach);
    }
    if exceptions::cannot_be_held(past, pod) || exceptions::needs_no_budget(past, pod) {
        return None;
    }
    budgets::own(past, pod)
        .or_else(|| budgets::floor(past, pod, cause))
        .or_else(|| budgets::shared(past, pod))
        .or_else(|| hours(past, pod, cause))
}

fn hours(past: &Past, pod: &Tracked, cause: &str) -> Option<Breach> {
    let waits_for_window = cause == "rollout" && !exceptions::is_recreated(past, pod);
    let forbids = |hours| hours == Hours::Paused || hours == Hours::ClosedWindow && waits_for_window;
    let is_forbidden = exceptions::policies(past).all(|policy| forbids(policy.hours));
    is_forbidden.then(|| Breach::new(Rule::Hours, format!("{} was drained for the cause `{cause}`", pod.name())))
}
