//! Which questions are due.

use std::sync::Arc;

use super::planner::{Planner, digest};
use super::{Round, SOONEST_RETRY, Topic};
use crate::domain::model::*;

impl Planner<'_> {
    /// The round that is most overdue, so that none starves another.
    pub fn next_round(&self) -> Option<Round> {
        if self.paused_by().is_some() {
            return None;
        }
        let order = self.order_question().map(|(rule, candidates)| {
            let candidates = candidates.iter().map(|pod| pod.name.clone()).collect();
            let question = Question::Next { workload: self.workload(), candidates };
            self.round(Topic::Order, self.order_basis(), vec![(rule.name.clone(), question)])
        });
        let checks = self.repairers().next().into_iter().flat_map(|_| {
            [(Topic::PodChecks, self.pod_checks()), (Topic::SetChecks, self.set_checks())]
                .map(|(topic, questions)| self.round(topic, self.shape(), questions))
        });
        (self.ledger.at_work().filter_map(|procedure| self.procedure_round(procedure)).chain(order).chain(checks))
            .filter(|round| !round.questions.is_empty())
            .map(|round| (self.due_at(&round), round))
            .filter(|(due_at, _)| self.reached(*due_at))
            .min_by_key(|(due_at, _)| *due_at)
            .map(|(_, round)| round)
    }

    fn due_at(&self, round: &Round) -> Time {
        match self.memory.heard.get(&round.topic) {
            None => Time::default(),
            Some(heard) if heard.basis != round.basis => heard.at,
            Some(heard) if heard.trigger != round.trigger => heard.at + SOONEST_RETRY,
            Some(heard) => heard.again_at,
        }
    }

    fn round(&self, topic: Topic, basis: u64, questions: Vec<(String, Question)>) -> Round {
        let asked: Vec<_> = questions.iter().map(|(policy, _)| policy).collect();
        let trigger = digest((self.activity(), asked));
        Round { topic, questions, basis, trigger }
    }

    fn procedure_round(&self, procedure: &ProcedureRecord) -> Option<Round> {
        let usable = |vote: &&Vote| {
            vote.verdict != Verdict::Done
                && self.view.rule(&vote.policy).is_some_and(|rule| !matches!(rule.state, RuleState::Unusable(_)))
        };
        let votes = procedure.votes.iter().filter(usable);
        let topic = Topic::Procedure(procedure.id);
        if procedure.is_under_way() {
            let pod = self
                .staying_pod(procedure)
                .filter(|pod| !pod.is_released() && self.label_action(procedure).is_none())?;
            let departure = self.departure(pod.clone(), procedure.cause, procedure.since);
            let ask = |vote: &Vote| Question::Prepare { departure: departure.clone(), state: vote.state.clone() };
            return Some(self.round(topic, self.go_basis(pod), votes.map(|v| (v.policy.clone(), ask(v))).collect()));
        }
        let outcome = self.outcome(procedure).filter(|_| procedure.phase == Phase::Finishing)?;
        if outcome == Outcome::CalledOff && self.delete_may_land(procedure) {
            return None;
        }
        let pod = self.view.pod_by_uid(&procedure.uid).cloned().unwrap_or_else(|| {
            let (name, uid) = (procedure.pod.clone(), procedure.uid.clone());
            Arc::new(Pod { name, uid, ordinal: procedure.ordinal, ..Pod::default() })
        });
        let departure = self.departure(pod, procedure.cause, procedure.since);
        let ask = |vote: &Vote| Question::Finish {
            departure: departure.clone(),
            outcome: outcome.clone(),
            state: vote.state.clone(),
        };
        Some(self.round(topic, digest(outcome.to_string()), votes.map(|v| (v.policy.clone(), ask(v))).collect()))
    }
}
