//! Moves each procedure on from what the view and the latest answers show.

use std::sync::Arc;

use super::budget::Stage;
use super::planner::{Planner, digest};
use super::{GO_IS_FRESH, GO_IS_STORED, REPLACEMENT_COMES, Topic};
use crate::domain::model::*;

impl<'a> Planner<'a> {
    pub fn advance_procedures(&mut self) {
        // Newest first, so that an overtaken procedure sees what became of the one that overtook it.
        for index in (0..self.ledger.procedures.len()).rev() {
            let mut procedure = self.ledger.procedures[index].clone();
            let overtaken = self.ledger.current(&procedure.pod).is_some_and(|current| current.id != procedure.id);
            if std::mem::replace(&mut procedure.paused, self.paused_by().is_some()) && self.paused_by().is_none() {
                procedure.phase_since = self.view.now;
            }
            self.take_answers(&mut procedure);
            self.drop_absent_voters(&mut procedure);
            if procedure.is_under_way() {
                self.advance_preparation(&mut procedure, overtaken);
            }
            if !procedure.is_under_way() && !overtaken && self.advance_ending(&mut procedure) {
                self.ledger.procedures.remove(index);
            } else {
                self.ledger.procedures[index] = procedure;
            }
        }
    }

    fn take_answers(&self, procedure: &mut ProcedureRecord) {
        let Some(heard) = self.memory.heard.get(&Topic::Procedure(procedure.id)) else { return };
        let under_way = procedure.is_under_way();
        let outcome = self.outcome(procedure).filter(|_| procedure.phase == Phase::Finishing).map(|o| o.to_string());
        for reply in &heard.replies {
            let Some(vote) = procedure.votes.iter_mut().find(|vote| vote.policy == reply.policy) else { continue };
            if let Some(state) = &reply.answer.state {
                vote.state = state.clone();
            }
            let answers_this =
                if under_way { reply.outcome.is_none() } else { outcome.is_some() && reply.outcome == outcome };
            if answers_this && vote.verdict != Verdict::Done {
                let Answer { verdict, reason, progress, .. } = reply.answer.clone();
                (vote.verdict, vote.reason, vote.progress) = (verdict, reason, progress);
            }
        }
    }

    /// A policy of which no version is left cannot be asked anything.
    fn drop_absent_voters(&mut self, procedure: &mut ProcedureRecord) {
        let present = |vote: &Vote| {
            self.ledger.policies.contains(&vote.policy)
                && self.view.rule(&vote.policy).is_some_and(|rule| rule.abilities.removal)
        };
        let (kept, absent): (Vec<_>, Vec<_>) = std::mem::take(&mut procedure.votes).into_iter().partition(present);
        procedure.votes = kept;
        for Vote { policy, .. } in absent.into_iter().filter(|vote| vote.verdict != Verdict::Done) {
            let (pod, cause) = (&procedure.pod, procedure.cause);
            let message = format!("policy {policy} can no longer finish the {cause} of {pod}; check the app by hand");
            self.notify(procedure, true, "Unfinished", message);
            // Its silence is not a "go".
            procedure.forced |= procedure.is_under_way();
        }
    }

    fn advance_preparation(&mut self, procedure: &mut ProcedureRecord, overtaken: bool) {
        let Some(pod) = self.staying_pod(procedure) else { return self.note_departure(procedure) };
        if overtaken || !self.is_wanted(procedure, pod) {
            self.notify(
                procedure,
                false,
                "CalledOff",
                format!("the {} of {} is called off", procedure.cause, pod.name),
            );
            return self.begin_ending(procedure, Phase::Finishing);
        }
        self.enrol_voters(procedure);
        for swap in self.label_swaps(pod, procedure.cause) {
            if !procedure.labels.iter().any(|known| known.key == swap.key) {
                procedure.labels.push(swap);
            }
        }
        self.warn_if_overdue(procedure);

        let go = self.go(procedure, pod).filter(|_| self.obstacle(pod, Stage::Go(procedure.id)).is_none());
        let Some(go) = go else {
            // A "go" that has merely grown old still stands until a policy says otherwise.
            let stands = procedure.votes.iter().all(|vote| vote.verdict == Verdict::Go)
                && self.paused_by().is_none()
                && self.obstacle(pod, Stage::Go(procedure.id)).is_none()
                && self
                    .memory
                    .heard
                    .get(&Topic::Procedure(procedure.id))
                    .is_none_or(|heard| heard.basis == self.go_basis(pod));
            if !stands {
                procedure.go_until = None;
            }
            if procedure.phase == Phase::Cleared && procedure.go_until.is_none() && !self.delete_may_land(procedure) {
                procedure.phase = Phase::Preparing;
            }
            return;
        };
        procedure.was_down = !pod.ready;
        procedure.phase = Phase::Cleared;
        // Rewriting the Guard at every pass would never end when nobody needs asking.
        if procedure.go_until.is_none_or(|until| until < go.at + (GO_IS_STORED - 2 * SECOND)) {
            procedure.go_until = Some(go.at + GO_IS_STORED);
        }
        procedure.go_generation = self.view.set.as_ref().map(|set| set.generation);
        self.reached(go.at + 5 * SECOND);
        procedure.forced = go.forced || procedure.forced && procedure.votes.is_empty();
        if self.host_deletes(procedure) && procedure.admitted_at.is_none_or(|at| at + 2 * SECOND < self.view.now) {
            procedure.admitted_at = Some(self.view.now);
        }
    }

    /// Whether the host deletes a cleared pod, and not the one who asked for it to go.
    pub fn host_deletes(&self, procedure: &ProcedureRecord) -> bool {
        let waiting = self.ledger.request(&procedure.uid, Cause::Deletion).and_then(|request| request.waiting_until);
        match procedure.cause {
            Cause::Eviction => false,
            Cause::Deletion => waiting.is_none_or(|until| self.reached(until)),
            _ => true,
        }
    }

    /// Every policy's agreement, if it is recent and nothing that it rested on has changed.
    pub fn go(&self, procedure: &ProcedureRecord, pod: &Pod) -> Option<Go> {
        let doubtful = match procedure.cause {
            Cause::Repair => !self.fault_is_confirmed(procedure),
            Cause::Rollout => self.revision_is_unknown(),
            _ => false,
        };
        if doubtful || pod.is_released() || self.paused_by().is_some() {
            return None;
        }
        let heard = (self.memory.heard.get(&Topic::Procedure(procedure.id)))
            .filter(|heard| heard.basis == self.go_basis(pod) && !self.reached(heard.at + GO_IS_FRESH));
        let mut go = Go { at: self.view.now, forced: false };
        for vote in &procedure.votes {
            let usable = self.view.rule(&vote.policy).is_some_and(|r| !matches!(r.state, RuleState::Unusable(_)));
            let said_go = |r: &super::memory::Reply| r.policy == vote.policy && r.answer.verdict == Verdict::Go;
            match heard.filter(|heard| usable && heard.replies.iter().any(said_go)) {
                Some(heard) => go.at = heard.at,
                None if vote.verdict != Verdict::Go && self.is_overruled(procedure, vote) => go.forced = true,
                None => return None,
            }
        }
        Some(go)
    }

    /// The facts without which a "go" means nothing.
    pub fn go_basis(&self, pod: &Pod) -> u64 {
        let restarts: Vec<u32> = pod.containers.iter().map(|container| container.restarts).collect();
        let rules: Vec<_> = self.view.rules.iter().map(|rule| &rule.digest).collect();
        let set = self.view.set.as_ref().map(|set| (set.range(), set.deletes_claims));
        digest((&pod.uid, pod.has_started(), self.never_ran(pod), restarts, rules, set))
    }

    /// Whether the policy's own deadline has passed and says to let go.
    fn is_overruled(&self, procedure: &ProcedureRecord, vote: &Vote) -> bool {
        let deadline = self.view.rule(&vote.policy).and_then(|rule| rule.deadline).filter(|deadline| deadline.releases);
        // The policy gets a last word, in case nobody has asked it for a long time.
        let heard = self.memory.heard.get(&Topic::Procedure(procedure.id));
        vote.verdict != Verdict::Asking
            && deadline.zip(heard).is_some_and(|(deadline, heard)| heard.at >= procedure.phase_since + deadline.after)
    }

    fn warn_if_overdue(&mut self, procedure: &mut ProcedureRecord) {
        let pending = procedure.votes.iter().filter(|vote| !matches!(vote.verdict, Verdict::Go | Verdict::Done));
        let mut deadlines = pending.filter_map(|vote| Some((vote, self.view.rule(&vote.policy)?.deadline?)));
        let passed = deadlines.find(|(_, deadline)| self.reached(procedure.phase_since + deadline.after));
        if let Some((vote, deadline)) = passed.filter(|_| !procedure.overdue && !procedure.paused) {
            let then = if deadline.releases { ", so it is overruled" } else { "" };
            let (pod, after) = (&procedure.pod, spell(deadline.after));
            let message = format!("{} has held {pod} past its deadline of {after}{then}: {}", vote.policy, vote.reason);
            self.notify(procedure, true, "DeadlinePassed", message);
            procedure.overdue = true;
        }
    }

    fn note_departure(&mut self, procedure: &mut ProcedureRecord) {
        let released = self.view.released.contains(&procedure.pod)
            || self.view.pod_by_uid(&procedure.uid).is_some_and(|pod| pod.is_released());
        // A "go" from before an outage says nothing of a pod whose set has changed since.
        let unchanged = procedure.go_generation == self.view.set.as_ref().map(|set| set.generation);
        let cleared = procedure.go_until.is_some_and(|until| unchanged || self.view.now < until);
        procedure.forced = procedure.forced && cleared || released && !cleared;
        procedure.agreed = cleared && !procedure.forced;
        let came_back = self.view.pod(&procedure.pod).is_some_and(|pod| pod.uid != procedure.uid && pod.has_run());
        if let Some(ordinal) =
            procedure.ordinal.filter(|_| procedure.agreed && procedure.cause == Cause::ScaleDown && !came_back)
        {
            self.ledger.members.remove(&ordinal);
        }
        if procedure.cause == Cause::Repair && cleared {
            self.count_repair(procedure);
        }
        self.begin_ending(procedure, Phase::Leaving);
    }

    fn begin_ending(&self, procedure: &mut ProcedureRecord, phase: Phase) {
        self.enter(procedure, phase);
        procedure.go_until = None;
        for vote in &mut procedure.votes {
            (vote.verdict, vote.reason, vote.progress) = (Verdict::Asking, String::new(), None);
        }
    }

    fn enter(&self, procedure: &mut ProcedureRecord, phase: Phase) {
        if procedure.phase != phase {
            (procedure.phase, procedure.phase_since, procedure.overdue) = (phase, self.view.now, false);
        }
    }

    /// Returns whether the procedure is over.
    fn advance_ending(&mut self, procedure: &mut ProcedureRecord) -> bool {
        let outcome = self.outcome(procedure);
        if procedure.phase == Phase::Lost {
            if self.view.is_out_of_range(procedure.ordinal) {
                return self.close_loss_if_settled(procedure);
            }
            self.begin_ending(procedure, Phase::Leaving);
        }
        let Some(outcome) = outcome else {
            let away = self.view.pod(&procedure.pod).is_none() && self.view.is_out_of_range(procedure.ordinal);
            self.enter(procedure, if away { Phase::Paused } else { Phase::Leaving });
            return self.ledger.policies.is_empty() && !self.has_pending_action(procedure);
        };
        if std::mem::replace(&mut procedure.told_lost, outcome == Outcome::Lost)
            && matches!(outcome, Outcome::Replaced(_))
        {
            self.begin_ending(procedure, Phase::Finishing);
        }
        self.enter(procedure, Phase::Finishing);
        self.warn_if_overdue(procedure);
        for index in 0..procedure.votes.len() {
            if self.paused_by().is_none() && self.is_overruled(procedure, &procedure.votes[index]) {
                procedure.votes[index].verdict = Verdict::Done;
            }
        }
        let undo_must_wait = outcome == Outcome::CalledOff && self.delete_may_land(procedure);
        if !procedure.is_concluded() || undo_must_wait || self.has_pending_action(procedure) {
            return false;
        }
        if outcome == Outcome::Lost {
            self.enter(procedure, Phase::Lost);
            return self.close_loss_if_settled(procedure);
        }
        let message = format!("the {} of {} is over: {outcome}", procedure.cause, procedure.pod);
        self.notify(procedure, false, "Finished", message);
        true
    }

    /// What became of the pod, once that can be told.
    pub fn outcome(&self, procedure: &ProcedureRecord) -> Option<Outcome> {
        if let Some(pod) = self.view.pod_by_uid(&procedure.uid) {
            // Another owner may keep a finished pod for good, and replace it all the same.
            if self.view.set.is_some() || !pod.is_finished() {
                return pod.is_staying().then_some(Outcome::CalledOff);
            }
        }
        if let Some(pod) = self.successor(procedure) {
            return (pod.is_staying() && pod.has_started()).then(|| Outcome::Replaced(pod.clone()));
        }
        match procedure.ordinal.filter(|_| self.view.set.is_some()) {
            Some(_) if !self.view.is_out_of_range(procedure.ordinal) => None,
            Some(ordinal) if !self.ledger.members.contains(&ordinal) && self.ledger.gates.holds => Some(Outcome::Left),
            Some(_) => (self.view.removal_cause() != Cause::Shutdown).then_some(Outcome::Lost),
            // If nothing replaces a repaired pod, repairing the next would only shrink the set.
            None if procedure.cause == Cause::Repair && !self.view.pods.is_empty() => None,
            None => (procedure.phase == Phase::Finishing || self.reached(procedure.phase_since + REPLACEMENT_COMES))
                .then_some(Outcome::Left),
        }
    }

    /// The pod that has taken this one's place.
    pub fn successor(&self, procedure: &ProcedureRecord) -> Option<&'a Arc<Pod>> {
        let namesake = self.view.pod(&procedure.pod).filter(|pod| pod.uid != procedure.uid);
        if self.view.set.is_some() || namesake.is_some() {
            return namesake;
        }
        let since = procedure.admitted_at.unwrap_or(procedure.since);
        let newer = |pod: &&Arc<Pod>| pod.uid != procedure.uid && pod.created_at + SECOND > since && pod.is_staying();
        self.view.pods.iter().filter(newer).max_by_key(|pod| pod.created_at)
    }
}

pub struct Go {
    pub at: Time,
    /// A deadline stood in for a policy.
    pub forced: bool,
}
