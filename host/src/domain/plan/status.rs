//! Puts into words why each pod waits, in the ledger and in an event whenever that changes.

use super::budget::Stage;
use super::planner::Planner;
use super::procedure::{EndStep, Procedure};
use super::{Action, Hold, Notice, Topic};
use crate::domain::model::*;
use crate::domain::text;

/// Room for a few policies' reasons, within the 1,024 bytes of an event.
const MAX_STATUS: usize = 900;
const MAX_PROBLEMS: usize = 5;
const SLOW_GO: &str = "its policies agree, but each time that is more than 10 s old before the host can act on it; \
                       the API server or one of its policies is too slow";

impl Planner<'_> {
    pub fn describe(&mut self) {
        for index in 0..self.procedures.len() {
            let procedure = self.procedures[index].clone();
            let (kind, status) = self.status_of(&procedure);
            let status = text::line(&status, MAX_STATUS);
            if status == procedure.status {
                continue;
            }
            if let Some(kind) = kind {
                let message = format!("{} ({}): {status}", procedure.pod, procedure.cause);
                let pod = Some((procedure.pod, procedure.uid));
                self.notices.push(Notice { pod, warning: kind != "Waiting", kind, message });
            }
            self.procedures[index].status = status;
        }
        let problems = self.problems();
        for problem in problems.iter().filter(|problem| !self.ledger.problems.contains(problem)) {
            self.notices.push(Notice { pod: None, warning: true, kind: "Problem", message: problem.clone() });
        }
        self.ledger.problems = problems;
    }

    /// Each departure changes the status of the whole queue, which is news only for a pod that someone is waiting for.
    /// The others get one event, or none if they wait behind a departure, which has events of its own.
    pub fn is_news(&self, queued: &Queued, hold: &Hold, is_awaited: bool) -> bool {
        let is_leaving = |pod: &String| self.current(pod).is_some();
        let waits_its_turn = matches!(hold, Hold::Budget { taken_by, .. } if taken_by.iter().any(is_leaving));
        match self.ledger.queue.iter().find(|it| it.pod == queued.pod && it.cause == queued.cause) {
            Some(earlier) => is_awaited && earlier.status != queued.status,
            None => is_awaited || !waits_its_turn,
        }
    }

    pub fn announce_queue(&mut self, news: &[Queued]) {
        for queued in news {
            self.notices.push(Notice {
                pod: self.view.pod(&queued.pod).map(|pod| (pod.name.clone(), pod.uid.clone())),
                warning: false,
                kind: "Queued",
                message: format!("{} ({}): {}", queued.pod, queued.cause, queued.status),
            });
        }
    }

    /// The status, and the kind of event that it deserves.
    fn status_of(&self, procedure: &Procedure) -> (Option<&'static str>, String) {
        if let Some(later) = self.overtaker(procedure) {
            let whose = if later.pod == procedure.pod { "its" } else { "its replacement's" };
            return (None, format!("overtaken by {whose} {}", later.cause));
        }
        if let Some(rule) = self.paused_by().filter(|_| procedure.takes_budget() && !self.is_overdue(&procedure.uid)) {
            return (Some("Waiting"), Hold::PolicyPaused(rule.name.clone()).to_string());
        }
        let Some(step) = procedure.end_step() else { return self.preparation_status(procedure) };
        match step {
            EndStep::Paused => (None, "shut down".into()),
            EndStep::Lost => (Some("Lost"), self.loss_status(procedure)),
            EndStep::Leaving if self.view.pod_by_uid(&procedure.uid).is_some() => (None, "terminating".into()),
            EndStep::Leaving => (None, "waiting for its replacement to start".into()),
            EndStep::Finishing if self.staying_pod(procedure).is_some() && self.delete_may_land(procedure) => {
                (None, "called off; making sure that no admitted delete lands before the undo".into())
            }
            EndStep::Finishing if procedure.is_concluded() && self.awaits_start(procedure) => {
                (None, "waiting for its replacement to start".into())
            }
            EndStep::Finishing => self.objections(procedure).unwrap_or((None, "finishing".into())),
        }
    }

    fn preparation_status(&self, procedure: &Procedure) -> (Option<&'static str>, String) {
        if let Some(objections) = self.objections(procedure).filter(|_| !self.is_overdue(&procedure.uid)) {
            return objections;
        }
        if let Some(hold) = self.expected_hold() {
            return (Some("Waiting"), hold.to_string());
        }
        match self.staying_pod(procedure).and_then(|pod| self.obstacle(pod, procedure.cause, Stage::Go(procedure.id))) {
            Some(hold) => (Some("Waiting"), hold.to_string()),
            None if procedure.is_waived() && self.is_overdue(&procedure.uid) => {
                (None, "its policies are overruled; it may go".into())
            }
            None if self.has_slow_go(procedure) => (Some("Stalled"), SLOW_GO.into()),
            None if procedure.all_have_answered() => (None, "its policies agree; it may go".into()),
            None => (None, Hold::Asking.to_string()),
        }
    }

    fn has_slow_go(&self, procedure: &Procedure) -> bool {
        self.answers(procedure).is_some_and(|answers| answers.expired_gos >= 2)
    }

    fn objections(&self, procedure: &Procedure) -> Option<(Option<&'static str>, String)> {
        let objection = |vote: &Vote| {
            let Vote { policy, reason, .. } = vote;
            if let Some(why) = self.view.rule(policy).and_then(Rule::why_unusable) {
                let hold = Hold::PolicyUnusable { policy: policy.clone(), why: why.into() };
                return Some(("PolicyFailed", hold.to_string()));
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

    fn loss_status(&self, procedure: &Procedure) -> String {
        let (pod, claims) = (&procedure.pod, self.undrained_claims(procedure).join(", "));
        let revival = Action::Revive { pod: pod.clone(), ordinal: procedure.ordinal.unwrap_or_default() };
        let lost = format!("it left undrained, and its data is kept in {claims}");
        match self.memory.failure_of(&revival) {
            None => lost,
            Some(failed) => format!(
                "{lost}. Scale up and down again to drain it, or give it up with `offramp release {pod} --claims keep` \
                 (or `delete`). The host cannot bring it back: {}",
                failed.error
            ),
        }
    }

    fn problems(&self) -> Vec<String> {
        let actions = self
            .actions()
            .into_iter()
            .chain(self.precautions())
            .filter(|action| !matches!(action, Action::Revive { .. } | Action::TryDelete { .. }));
        let refused = actions.filter_map(|action| {
            self.memory.failure_of(&action).map(|failed| format!("cannot {action}: {}", failed.error))
        });
        let topics = [Topic::PodChecks, Topic::SetChecks].into_iter().filter(|_| self.repairers().next().is_some());
        // The set's last check means nothing once it is no longer asked.
        let topics = topics.filter(|topic| *topic == Topic::PodChecks || !self.set_checks().is_empty());
        let replies = topics.filter_map(|topic| self.memory.answers.get(&topic)).flat_map(|answers| &answers.replies);
        let failed = (replies.filter(|reply| reply.answer.verdict == Verdict::Failed))
            .map(|reply| format!("{}'s repair check failed: {}", reply.policy, reply.answer.reason));
        let slow = self.at_work().filter(|procedure| procedure.is_under_way() && self.has_slow_go(procedure));
        let slow = slow.map(|procedure| format!("{} cannot leave: {SLOW_GO}", procedure.pod));
        let mut problems: Vec<String> = refused
            .chain(slow)
            .chain(failed)
            .chain(self.deployment_problems())
            .chain(self.window_problem())
            .map(|problem| text::line(&problem, MAX_STATUS))
            .collect();
        problems.dedup();
        problems.truncate(MAX_PROBLEMS);
        problems
    }
}
