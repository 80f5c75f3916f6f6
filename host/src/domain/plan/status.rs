//! Puts into words why each pod waits.

use super::budget::Stage;
use super::planner::Planner;
use super::{Action, Notice, Topic};
use crate::domain::model::*;
use crate::domain::text;

/// Room for a few policies' reasons, within the 1,024 bytes of an event.
const MAX_STATUS: usize = 900;
const MAX_PROBLEMS: usize = 5;

impl Planner<'_> {
    pub fn describe(&mut self) {
        for index in 0..self.ledger.procedures.len() {
            let procedure = self.ledger.procedures[index].clone();
            let (kind, status) = self.status_of(&procedure);
            let status = text::line(&status, MAX_STATUS);
            if status == procedure.status {
                continue;
            }
            if let Some(kind) = kind {
                let message = format!("{} ({}): {status}", procedure.pod, procedure.cause);
                self.notify(&procedure, kind != "Waiting", kind, message);
            }
            self.ledger.procedures[index].status = status;
        }
        let problems = self.problems();
        for problem in problems.iter().filter(|problem| !self.ledger.problems.contains(problem)) {
            self.notices.push(Notice { pod: None, warning: true, kind: "Problem", message: problem.clone() });
        }
        self.ledger.problems = problems;
    }

    pub fn announce_queue(&mut self, queue: &[Queued]) {
        for queued in queue.iter().filter(|queued| !self.ledger.queue.contains(queued)) {
            self.notices.push(Notice {
                pod: self.view.pod(&queued.pod).map(|pod| (pod.name.clone(), pod.uid.clone())),
                warning: false,
                kind: "Queued",
                message: format!("{} ({}): {}", queued.pod, queued.cause, queued.status),
            });
        }
    }

    /// The status, and the kind of event that it deserves.
    fn status_of(&self, procedure: &ProcedureRecord) -> (Option<&'static str>, String) {
        let pod = &procedure.pod;
        if let Some(later) = self.ledger.current(pod).filter(|current| current.id != procedure.id) {
            return (None, format!("overtaken by its {}", later.cause));
        }
        if let Some(rule) = self.paused_by().filter(|_| procedure.takes_budget()) {
            return (Some("Waiting"), format!("policy {} is paused", rule.name));
        }
        match procedure.phase {
            Phase::Paused => (None, "shut down".into()),
            Phase::Lost => (Some("Lost"), self.loss_status(procedure)),
            Phase::Leaving if self.view.pod_by_uid(&procedure.uid).is_some() => (None, "terminating".into()),
            Phase::Leaving => (None, "waiting for its replacement to start".into()),
            Phase::Finishing if self.staying_pod(procedure).is_some() && self.delete_may_land(procedure) => {
                (None, "called off; making sure that no admitted delete lands before the undo".into())
            }
            Phase::Finishing => self.objections(procedure).unwrap_or((None, "finishing".into())),
            Phase::Preparing | Phase::Cleared => {
                let obstacle = || self.obstacle(self.staying_pod(procedure)?, Stage::Go(procedure.id));
                let asking = procedure.votes.iter().any(|vote| vote.verdict == Verdict::Asking);
                self.objections(procedure).or_else(|| Some((Some("Waiting"), obstacle()?))).unwrap_or_else(|| {
                    (None, if asking { "asking its policies" } else { "its policies agree; it may go" }.into())
                })
            }
        }
    }

    fn objections(&self, procedure: &ProcedureRecord) -> Option<(Option<&'static str>, String)> {
        let objection = |vote: &Vote| {
            let Vote { policy, reason, .. } = vote;
            if let Some(RuleState::Unusable(why)) = self.view.rule(policy).map(|rule| &rule.state) {
                return Some(("PolicyFailed", format!("policy {policy} cannot be asked: {why}")));
            }
            let progress = vote.progress.as_ref().map(|progress| format!(" ({progress})")).unwrap_or_default();
            let approve = format!("offramp release {} --claims delete", procedure.pod);
            Some(match vote.verdict {
                Verdict::Wait => ("Waiting", format!("{policy}: {reason}{progress}")),
                Verdict::Blocked => ("Blocked", format!("{policy} is blocked: {reason}")),
                Verdict::Failed => ("PolicyFailed", format!("{policy} failed: {reason}")),
                Verdict::CannotReturn => (
                    "CannotReturn",
                    format!("{policy}: it cannot return: {reason}; `{approve}` restarts it on an empty volume"),
                ),
                _ => return None,
            })
        };
        let (kinds, texts): (Vec<_>, Vec<_>) = procedure.votes.iter().filter_map(objection).unzip();
        let worst = kinds.iter().find(|kind| **kind != "Waiting").or(kinds.first())?;
        Some((Some(worst), texts.join("; ")))
    }

    fn loss_status(&self, procedure: &ProcedureRecord) -> String {
        let (pod, claims) = (&procedure.pod, self.undrained_claims(procedure).join(", "));
        let revival = Action::Revive { pod: pod.clone(), ordinal: procedure.ordinal.unwrap_or_default() };
        let lost = format!("it left undrained, and its data is kept in {claims}");
        match self.memory.setbacks.get(&revival.to_string()) {
            None => lost,
            Some(setback) => format!(
                "{lost}. Scale up and down again to drain it, or give it up with `offramp release {pod} --claims keep` \
                 (or `delete`). The host cannot bring it back: {}",
                setback.error
            ),
        }
    }

    fn problems(&self) -> Vec<String> {
        let actions = self.actions().into_iter().filter(|action| !matches!(action, Action::Revive { .. }));
        let refused = actions.filter_map(|action| {
            self.memory.setbacks.get(&action.to_string()).map(|setback| format!("cannot {action}: {}", setback.error))
        });
        let topics = [Topic::PodChecks, Topic::SetChecks].into_iter().filter(|_| self.repairers().next().is_some());
        // The set's last check means nothing once it is no longer asked.
        let topics = topics.filter(|topic| *topic == Topic::PodChecks || !self.set_checks().is_empty());
        let replies = topics.filter_map(|topic| self.memory.heard.get(&topic)).flat_map(|heard| &heard.replies);
        let failed = (replies.filter(|reply| reply.answer.verdict == Verdict::Failed))
            .map(|reply| format!("{}'s repair check failed: {}", reply.policy, reply.answer.reason));
        let mut problems: Vec<String> = refused.chain(failed).map(|problem| text::line(&problem, MAX_STATUS)).collect();
        problems.dedup();
        problems.truncate(MAX_PROBLEMS);
        problems
    }
}
