//! Whose turn it is in a rollout, or in a Deployment's scale-down. Plugins may choose, but only among the pods that the
//! budget would let go.

use std::sync::Arc;

use super::ballot::{Ballot, Decision};
use super::budget::Stage;
use super::due::DuePod;
use super::memory::digest;
use super::planner::Planner;
use super::times::GO_IS_FRESH;
use super::{Hold, Topic};
use crate::domain::model::*;

impl<'a> Planner<'a> {
    pub fn rollout_hold(&self, pod: &Pod) -> Option<Hold> {
        if pod.ready && self.has_surplus() {
            return Some(Hold::ScaleDownFirst);
        }
        self.kind.updates_first(pod).map(Hold::HigherPodFirst)
    }

    fn orderers(&self, cause: Cause) -> impl Iterator<Item = &'a str> + use<'a> {
        let active = self.view.rules.iter().filter(|rule| rule.state == RuleState::Active);
        active.filter(move |rule| rule.abilities.order && rule.causes.contains(cause)).map(|rule| rule.name.as_str())
    }

    /// The pods among which there is a choice, each with the cause for which it would go.
    fn choice(&self) -> Vec<(&'a Arc<Pod>, Cause)> {
        if self.view.deployment.is_some() {
            return self.victims.choice.clone();
        }
        self.due_pods().iter().rev().filter(|due| due.cause == Cause::Rollout).map(|due| (due.pod, due.cause)).collect()
    }

    fn is_candidate(&self, pod: &Pod, cause: Cause) -> bool {
        (pod.ready && !pod.is_released())
            && self.current(&pod.name).is_none_or(|p| p.uid != pod.uid)
            && self.rollout_hold(pod).or_else(|| self.obstacle(pod, cause, Stage::Start)).is_none()
    }

    /// The cause that is next, and the pods among which its policies may choose now.
    fn candidates(&self) -> Option<(Cause, Vec<&'a str>)> {
        self.view.rules.iter().find(|rule| rule.abilities.order)?;
        let mut choice = self.choice();
        choice.retain(|(pod, cause)| self.orderers(*cause).next().is_some() && self.is_candidate(pod, *cause));
        // A scale-down goes before a rollout.
        let first = choice.iter().map(|(_, cause)| *cause).min()?;
        Some((first, choice.into_iter().filter(|(_, cause)| *cause == first).map(|(pod, _)| &*pod.name).collect()))
    }

    pub fn order_questions(&self) -> Option<(Topic, Vec<(String, Question)>)> {
        let (cause, candidates) = self.candidates()?;
        let Some((ballot, Decision::Open(offers))) = self.fresh_ballot().map(|it| (it, it.decision())) else {
            let question = self.order_question(&candidates, &[]);
            return Some((
                Topic::Order,
                self.orderers(cause).map(|policy| (policy.into(), question.clone())).collect(),
            ));
        };
        let ask = |(policy, offer): (&str, Vec<&str>)| (policy.into(), self.order_question(&offer, &ballot.candidates));
        Some((Topic::Runoff, offers.into_iter().map(ask).collect()))
    }

    /// Those of `all` that are not offered are said to be in flight.
    fn order_question(&self, offered: &[&str], all: &[String]) -> Question {
        // Waiting for a Deployment's pod that has gone could be for ever, since its replacement may need the others gone.
        let busy = self.busy(Stage::Start);
        let supposed = all.iter().map(String::as_str).filter(|pod| !offered.contains(pod));
        let in_flight = busy.into_iter().chain(supposed).map(String::from).collect();
        let workload = Arc::new(Workload { in_flight, ..self.kind.describe() });
        Question::Next { workload, candidates: offered.iter().copied().map(String::from).collect() }
    }

    pub fn order_hold(&self, &DuePod { pod, cause, .. }: &DuePod) -> Option<Hold> {
        let has_choice = match self.view.deployment {
            Some(_) => self.victims.choice.iter().any(|(other, of)| other.uid == pod.uid && *of == cause),
            None => cause == Cause::Rollout && pod.ready,
        };
        self.orderers(cause).next().filter(|_| has_choice)?;
        // Judging every pod again for each one would make a large set's rollout cubic.
        if !self.is_candidate(pod, cause) {
            self.candidates()?;
        }
        match self.ballot().map(|(ballot, _)| ballot.decision()) {
            Some(Decision::Held { policy, why }) => Some(Hold::NoneChosen { policy: policy.into(), why: why.into() }),
            Some(Decision::Pod(chosen)) if chosen == pod.name && self.fresh_ballot().is_some() => None,
            _ => Some(Hold::NotChosen(Vec::from_iter(self.orderers(cause)).join(" and "))),
        }
    }

    fn ballot(&self) -> Option<&'a (Ballot, Time)> {
        self.memory.answers.get(&Topic::Order).filter(|answers| answers.basis == self.order_basis())?;
        self.memory.ballot.as_ref()
    }

    fn fresh_ballot(&self) -> Option<&'a Ballot> {
        self.ballot().filter(|(_, at)| !self.reached(*at + GO_IS_FRESH)).map(|(ballot, _)| ballot)
    }

    /// The name of the pod that the policies have just agreed on.
    pub fn chosen(&self) -> Option<&'a str> {
        match self.fresh_ballot()?.decision() {
            Decision::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub fn order_basis(&self) -> u64 {
        digest((self.shape(), self.ledger.last_id))
    }
}
