//! Whose turn it is in a rollout. A plugin may choose, but only among the pods that the budget would let go.

use std::sync::Arc;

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

    fn orderer(&self) -> Option<&'a Rule> {
        let mut active = self.view.rules.iter().filter(|rule| rule.state == RuleState::Active);
        active.find(|rule| rule.abilities.order && rule.causes.contains(Cause::Rollout))
    }

    fn is_candidate(&self, &DuePod { pod, cause, .. }: &DuePod) -> bool {
        (cause == Cause::Rollout && pod.ready && !pod.is_released())
            && self.current(&pod.name).is_none_or(|p| p.uid != pod.uid)
            && self.rollout_hold(pod).or_else(|| self.obstacle(pod, cause, Stage::Start)).is_none()
    }

    /// The policy that orders rollouts, and the pods among which it may choose now.
    pub fn order_question(&self) -> Option<(&'a Rule, Vec<&'a Arc<Pod>>)> {
        let rule = self.orderer()?;
        let candidates: Vec<_> =
            self.due_pods().iter().filter(|due| self.is_candidate(due)).map(|due| due.pod).rev().collect();
        (!candidates.is_empty()).then_some((rule, candidates))
    }

    pub fn order_hold(&self, due: &DuePod) -> Option<Hold> {
        let policy = self.orderer().filter(|_| due.cause == Cause::Rollout && due.pod.ready)?.name.clone();
        // Judging every pod again for each one would make a large set's rollout cubic.
        if !self.is_candidate(due) {
            self.order_question()?;
        }
        let answers = self.memory.answers.get(&Topic::Order).filter(|answers| answers.basis == self.order_basis());
        let Some((at, reply)) = answers.and_then(|answers| Some((answers.at, answers.replies.first()?))) else {
            return Some(Hold::NotChosen(policy));
        };
        if reply.answer.verdict != Verdict::Next {
            return Some(Hold::NoneChosen { policy, why: reply.answer.reason.clone() });
        }
        let chosen = reply.uid.as_ref() == Some(&due.pod.uid) && !self.reached(at + GO_IS_FRESH);
        (!chosen).then_some(Hold::NotChosen(policy))
    }

    pub fn order_basis(&self) -> u64 {
        digest((self.shape(), self.ledger.last_id))
    }
}
