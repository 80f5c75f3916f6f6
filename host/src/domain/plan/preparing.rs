//! Moves on a procedure whose pod is still there. A pod is cleared only while every policy's "go" is recent, nothing
//! that it rested on has changed, and the budget allows it.

use super::Hold;
use super::budget::Stage;
use super::memory::digest;
use super::planner::Planner;
use super::procedure::{EndStep, Exit, Go, Procedure, State};
use super::times::{ADMISSION_LANDS, GO_IS_FRESH, GO_IS_STORED};
use crate::domain::model::*;

/// What the policies have just agreed to.
pub struct Agreement {
    /// When the oldest "go" was given. None if no policy had to give one.
    pub at: Option<Time>,
    /// A deadline stood in for a policy.
    pub forced: bool,
}

impl Planner<'_> {
    pub fn advance_preparation(&mut self, procedure: &mut Procedure, overtaken: bool) {
        self.note_release(procedure);
        let Some(pod) = self.staying_pod(procedure) else { return self.note_departure(procedure) };
        if overtaken || !self.is_still_due(procedure, pod) || self.has_lost_pdb(procedure, pod) {
            return self.call_off(procedure);
        }
        self.enrol_voters(procedure);
        self.add_label_swaps(procedure, pod);
        self.warn_if_overdue(procedure);
        procedure.never_ran = self.never_ran(pod);

        let obstacle = self.obstacle(pod, procedure.cause, Stage::Go(procedure.id));
        // It was asked outside the budget because it was down. Now it could be serving, and must wait its turn.
        let has_recovered = procedure.was_down && pod.ready && procedure.is_preparing();
        // A rollout that has stopped must not keep a pod down by draining it, or keep it from a repair.
        let could_be_up = !procedure.was_down || self.fresh_fault(pod).is_some();
        let has_stopped = match obstacle {
            // A scale-down keeps to its victim, unless that is the only pod that could serve.
            Some(Hold::Floor { .. }) => procedure.cause != Cause::ScaleDown || self.none_serves(),
            _ => matches!(obstacle, Some(Hold::TemplateNotStarted(_) | Hold::ReplacementFirst(_))),
        };
        let keeps_down = could_be_up && has_stopped;
        let has_no_room =
            |hold: &Hold| matches!(hold, Hold::Budget { .. } | Hold::Floor { .. }) || hold.shared_by().is_some();
        let is_out_of_hours = || !self.is_overdue(&pod.uid) && self.window_hold(pod, procedure.cause).is_some();
        let gives_way = obstacle.as_ref().is_some_and(|hold| hold.shared_by().is_some()) && self.keeps_one_stranded();
        let is_out_of_turn = has_recovered && (obstacle.as_ref().is_some_and(has_no_room) || is_out_of_hours());
        if keeps_down || gives_way || is_out_of_turn {
            return self.call_off(procedure);
        }
        if has_recovered {
            procedure.empties = self.emptied_with(pod, procedure.cause);
        }
        let unhindered = obstacle.is_none();
        match self.agreement(procedure, pod).filter(|_| unhindered) {
            Some(agreement) => self.clear(procedure, pod, agreement),
            None if unhindered && procedure.go().is_some() && self.go_still_stands(procedure, pod) => {}
            None => self.withdraw_clearance(procedure),
        }
    }

    fn call_off(&mut self, procedure: &mut Procedure) {
        self.inform(procedure, "CalledOff", format!("the {} of {} is called off", procedure.cause, procedure.pod));
        let exit = if procedure.is_waived() { Exit::Forced } else { Exit::Unapproved };
        self.close_account(procedure, None);
        procedure.empties.clear();
        procedure.begin_ending(EndStep::Finishing, exit, self.view.now);
    }

    fn clear(&self, procedure: &mut Procedure, pod: &Pod, agreement: Agreement) {
        let now = self.view.now;
        let until = agreement.at.unwrap_or(now) + GO_IS_STORED;
        // A write that every pass asked for again would never let a slow API server get to the next step.
        let slack = if agreement.at.is_some() { 2 * SECOND } else { GO_IS_FRESH };
        let stored = procedure.go().map(|go| go.until).filter(|stored| *stored + slack >= until);
        let go = Go { until: stored.unwrap_or(until), generation: self.kind.generation() };
        let waived = agreement.forced || procedure.is_waived() && procedure.votes.is_empty();
        procedure.state = State::Cleared { go: Some(go), waived };
        procedure.was_down = !pod.ready;
        self.reached(agreement.at.unwrap_or(now) + 5 * SECOND);
        if self.host_deletes(procedure) && procedure.admitted_at.is_none_or(|at| at + GO_IS_FRESH < now) {
            procedure.admitted_at = Some(now);
        }
    }

    /// A "go" that has merely grown old stands until a policy says otherwise.
    fn go_still_stands(&self, procedure: &Procedure, pod: &Pod) -> bool {
        procedure.votes.iter().all(|vote| vote.verdict == Verdict::Go)
            && self.can_have_go(pod)
            && self.answers(procedure).is_none_or(|answers| answers.basis == self.go_basis(pod))
    }

    /// No "go" counts for a pod that a person has released, or while a policy is paused or is being created.
    fn can_have_go(&self, pod: &Pod) -> bool {
        !pod.is_released()
            && (self.paused_by().is_none() || self.is_overdue(&pod.uid))
            && self.ledger.expected.is_empty()
    }

    fn withdraw_clearance(&self, procedure: &mut Procedure) {
        procedure.withdraw_go();
        if !procedure.is_preparing() && !self.delete_may_land(procedure) {
            procedure.state = State::Preparing { waived: procedure.is_waived() };
        }
    }

    /// Whether the host deletes a cleared pod, and not the one who asked for it to go.
    pub fn host_deletes(&self, procedure: &Procedure) -> bool {
        let waiting = self.ledger.request(&procedure.uid, Cause::Deletion).and_then(|request| request.waiting_until);
        match procedure.cause {
            Cause::Eviction => false,
            Cause::Deletion => waiting.is_none_or(|until| self.reached(until)),
            _ => true,
        }
    }

    /// Every policy's agreement, if it is recent and nothing that it rested on has changed.
    pub fn agreement(&self, procedure: &Procedure, pod: &Pod) -> Option<Agreement> {
        let doubtful = match procedure.cause {
            Cause::Repair => {
                !self.fault_is_confirmed(procedure) || procedure.votes.is_empty() && !self.checks_are_fresh()
            }
            Cause::Rollout => self.kind.revision_is_unknown(),
            _ => false,
        };
        if doubtful && !self.is_overdue(&pod.uid) || !self.can_have_go(pod) {
            return None;
        }
        let mut agreement = Agreement { at: None, forced: false };
        for vote in &procedure.votes {
            match self.fresh_go(procedure, pod, vote) {
                Some(at) => agreement.at = Some(agreement.at.map_or(at, |oldest| oldest.min(at))),
                None if vote.verdict != Verdict::Go && self.is_overruled(procedure, vote) => agreement.forced = true,
                None if self.has_run_out_of_time(procedure, vote) => agreement.forced = true,
                None => return None,
            }
        }
        Some(agreement)
    }

    /// When this policy said "go", if that may still be acted on.
    fn fresh_go(&self, procedure: &Procedure, pod: &Pod, vote: &Vote) -> Option<Time> {
        let answers = self.answers(procedure).filter(|answers| answers.basis == self.go_basis(pod))?;
        let reply = answers.replies.iter().find(|reply| reply.policy == vote.policy)?;
        let fresh = !self.reached(reply.at + GO_IS_FRESH);
        (fresh && reply.answer.verdict == Verdict::Go && self.can_be_asked(vote)).then_some(reply.at)
    }

    /// The facts without which a "go" means nothing.
    pub fn go_basis(&self, pod: &Pod) -> u64 {
        let restarts: Vec<u32> = pod.containers.iter().map(|container| container.restarts).collect();
        let rules: Vec<_> = self.view.rules.iter().map(|rule| &rule.digest).collect();
        let (facts, fate) = ((pod.has_started(), self.never_ran(pod)), self.surplus_fate(pod.ordinal) as u8);
        digest((&pod.uid, facts, fate, restarts, rules, self.kind.go_basis()))
    }

    /// The pod has gone or is going, so this settles on whose word.
    fn note_departure(&mut self, procedure: &mut Procedure) {
        let released = self.view.released.contains(&procedure.pod)
            || self.view.pod_by_uid(&procedure.uid).is_some_and(|pod| pod.is_released());
        let cleared = self.left_on_its_go(procedure);
        let exit = match cleared {
            true if procedure.is_waived() => Exit::Forced,
            true => Exit::Agreed,
            false if released => Exit::Forced,
            false => Exit::Unapproved,
        };
        let came_back = self.view.pod(&procedure.pod).is_some_and(|pod| pod.uid != procedure.uid && pod.has_run());
        let left_for_good = exit == Exit::Agreed && procedure.cause == Cause::ScaleDown && !came_back;
        if let Some(ordinal) = procedure.ordinal.filter(|_| left_for_good) {
            self.ledger.members.remove(&ordinal);
        }
        if procedure.cause == Cause::Repair && cleared {
            self.count_repair(procedure);
        }
        // It may have started since the host last looked, unless its policies were asked just now.
        let has_run = self.view.pod_by_uid(&procedure.uid).is_some_and(|pod| pod.has_run());
        procedure.never_ran &= exit == Exit::Agreed && !has_run;
        if left_for_good {
            self.explain_kept_claims(procedure);
        }
        self.close_account(procedure, Some(exit));
        procedure.begin_ending(EndStep::Leaving, exit, self.view.now);
    }

    /// A "go" from before an outage says nothing of a pod that went during it.
    pub fn left_on_its_go(&self, procedure: &Procedure) -> bool {
        let Some(go) = procedure.go() else { return false };
        let could_have_landed = go.generation == self.kind.generation() && self.view.now < go.until + ADMISSION_LANDS;
        self.memory.has_deleted(&procedure.uid) || self.view.now < go.until || could_have_landed
    }

    /// Whether the policies have agreed and nothing else is in the way, but their "go" is too old to act on.
    pub fn go_has_expired(&self, procedure: &Procedure, pod: &Pod) -> bool {
        let Some(answers) = self.answers(procedure).filter(|answers| answers.basis == self.go_basis(pod)) else {
            return false;
        };
        answers.replies.iter().all(|reply| reply.answer.verdict == Verdict::Go)
            && answers.replies.iter().any(|reply| self.view.now >= reply.at + GO_IS_FRESH)
            && self.obstacle(pod, procedure.cause, Stage::Go(procedure.id)).is_none()
    }
}
