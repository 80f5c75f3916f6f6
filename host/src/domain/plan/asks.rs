//! Which questions are due. A pod is prepared only once its procedure is stored and its labels are set.

use std::sync::Arc;

use super::memory::digest;
use super::planner::Planner;
use super::procedure::{EndStep, Procedure};
use super::{Round, SOONEST_RETRY, Topic};
use crate::domain::model::*;

impl Planner<'_> {
    /// The round that is most overdue, so that none starves another.
    pub fn next_round(&self) -> Option<Round> {
        if self.paused_by().is_some() {
            return None;
        }
        let procedures = self.at_work().filter_map(|procedure| match procedure.end_step() {
            None => self.prepare_round(procedure),
            Some(EndStep::Finishing) => self.finish_round(procedure),
            Some(_) => None,
        });
        (procedures.chain(self.order_round()).chain(self.check_rounds()))
            .filter(|round| !round.questions.is_empty())
            .map(|round| (self.due_at(&round), round))
            .filter(|(due_at, _)| self.reached(*due_at))
            .min_by_key(|(due_at, _)| *due_at)
            .map(|(_, round)| round)
    }

    fn due_at(&self, round: &Round) -> Time {
        match self.memory.answers.get(&round.topic) {
            None => Time::default(),
            Some(answers) if answers.basis != round.basis => answers.at,
            Some(answers) if answers.trigger != round.trigger => answers.at + SOONEST_RETRY,
            Some(answers) => answers.again_at,
        }
    }

    fn round(&self, topic: Topic, basis: u64, questions: Vec<(String, Question)>) -> Round {
        let asked: Vec<_> = questions.iter().map(|(policy, _)| policy).collect();
        let versions: Vec<_> = self.view.pods.iter().map(|pod| &pod.version).collect();
        let trigger = digest((self.shape(), versions, asked));
        Round { topic, questions, basis, trigger, go_expired: false }
    }

    fn order_round(&self) -> Option<Round> {
        let (topic, questions) = self.order_questions()?;
        Some(self.round(topic, self.order_basis(), questions))
    }

    fn check_rounds(&self) -> Vec<Round> {
        if self.repairers().next().is_none() {
            return Vec::new();
        }
        vec![
            self.round(Topic::PodChecks, self.shape(), self.pod_checks()),
            self.round(Topic::SetChecks, self.shape(), self.set_checks()),
        ]
    }

    fn prepare_round(&self, procedure: &Procedure) -> Option<Round> {
        let pod =
            self.staying_pod(procedure).filter(|pod| !pod.is_released() && self.mark_action(procedure).is_none())?;
        let departure = self.departure(pod.clone(), procedure.cause, procedure.since);
        let ask = |state| Question::Prepare { departure: departure.clone(), state };
        let go_expired = self.host_deletes(procedure) && self.go_has_expired(procedure, pod);
        let round = self.procedure_round(procedure, self.go_basis(pod), ask);
        // The last word before an overdue eviction must not wait for the plugin's `retry-after`.
        Some(Round { go_expired, trigger: digest((round.trigger, self.is_overdue(&pod.uid))), ..round })
    }

    fn finish_round(&self, procedure: &Procedure) -> Option<Round> {
        let outcome = self.outcome(procedure)?;
        if outcome == Outcome::CalledOff && self.delete_may_land(procedure) {
            return None;
        }
        let pod = self.view.pod_by_uid(&procedure.uid).cloned().unwrap_or_else(|| {
            let (name, uid) = (procedure.pod.clone(), procedure.uid.clone());
            Arc::new(Pod { name, uid, ordinal: procedure.ordinal, ..Pod::default() })
        });
        let mut departure = self.departure(pod, procedure.cause, procedure.since);
        if outcome != Outcome::CalledOff {
            departure.never_ran = procedure.never_ran;
        }
        let ask = |state| Question::Finish { departure: departure.clone(), outcome: outcome.clone(), state };
        Some(self.procedure_round(procedure, digest(outcome.to_string()), ask))
    }

    /// Asks each policy that has yet to finish, with its own state.
    fn procedure_round(&self, procedure: &Procedure, basis: u64, ask: impl Fn(Bytes) -> Question) -> Round {
        let votes = procedure.votes.iter().filter(|vote| vote.verdict != Verdict::Done && self.can_be_asked(vote));
        let questions = votes.map(|vote| (vote.policy.clone(), ask(vote.state.clone()))).collect();
        self.round(Topic::Procedure(procedure.id), basis, questions)
    }
}
