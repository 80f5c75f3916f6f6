//! Starts the procedures whose turn has come, and queues the rest with the reason why they wait.

use super::budget::Stage;
use super::due::DuePod;
use super::planner::Planner;
use super::procedure::Procedure;
use super::turns::Need;
use super::{Action, Hold};
use crate::domain::model::*;

/// The Guard lists this many queued pods, besides those that someone has asked for.
const MAX_QUEUED: usize = 10;
/// A pod that is replaced again and again without recovering keeps this many unfinished
/// procedures for one cause: the first and the latest ones.
const MAX_UNFINISHED: usize = 3;

impl Planner<'_> {
    pub fn start_procedures(&mut self) {
        let (mut queue, mut need) = (Vec::new(), Need::None);
        let (mut news, mut no_room_for) = (Vec::new(), None);
        let spent = self.busy(Stage::Start).len() >= self.ledger.max_unavailable as usize;
        for due in self.due_pods() {
            let is_asked_for = matches!(due.cause, Cause::Eviction | Cause::Deletion);
            let listed = queue.len() < MAX_QUEUED || is_asked_for;
            // The many healthy pods of a large set could neither start nor be listed.
            let has_no_room = spent || no_room_for == Some(due.cause);
            let hopeless = has_no_room && !listed && due.pod.ready && self.current(&due.pod.name).is_none();
            if hopeless || due.pod.is_released() || self.under_way(due.pod).is_some() {
                continue;
            }
            let hold = self.hold_of(&due);
            if due.pod.ready && matches!(hold, Some(Hold::Budget { .. } | Hold::Floor { .. })) {
                no_room_for = Some(due.cause);
            }
            need = need.max(hold.as_ref().map(Need::of).unwrap_or_default());
            match hold.or_else(|| self.refusal_hold(&due)) {
                None if self.needs_trial(&due) => {
                    // Those behind it keep their places until the dry run has decided.
                    self.trials.insert(0, self.trial(&due));
                    let waiting = std::mem::take(&mut self.ledger.queue).into_iter();
                    self.ledger.queue = waiting.filter(|queued| self.is_still_waiting(queued)).collect();
                    return self.note_turn(Need::Turn);
                }
                None => self.start(due),
                Some(hold) if listed => {
                    let queued = Queued { pod: due.pod.name.clone(), cause: due.cause, status: hold.to_string() };
                    news.extend(self.is_news(&queued, &hold, is_asked_for || queue.is_empty()).then(|| queued.clone()));
                    queue.push(queued);
                }
                Some(_) => {}
            }
        }
        self.announce_queue(&news);
        self.ledger.queue = queue;
        self.note_turn(need);
    }

    fn hold_of(&mut self, due: &DuePod) -> Option<Hold> {
        if self.is_overdue(&due.pod.uid) {
            return self.obstacle(due.pod, due.cause, Stage::Start).filter(|_| !self.takes_over(due));
        }
        let of_policies = self.policy_hold(due.cause).or_else(|| self.window_hold(due.pod, due.cause));
        of_policies.or_else(|| self.detach_hold(due)).or_else(|| self.start_hold(due))
    }

    /// A removal takes over a restart, and the budget with it.
    fn takes_over(&self, due: &DuePod) -> bool {
        due.cause.is_removal() && self.current(&due.pod.name).is_some_and(|p| p.takes_budget() && !p.cause.is_removal())
    }

    fn is_still_waiting(&self, queued: &Queued) -> bool {
        self.view.pod(&queued.pod).is_some_and(|pod| self.under_way(pod).is_none())
    }

    /// No pod is drained for a delete that the API server would refuse, so the host tries each of its own first.
    fn needs_trial(&self, due: &DuePod) -> bool {
        self.is_left_to_host(due.pod, due.cause) && !self.memory.may_delete(&due.pod.uid, self.view.now)
    }

    fn trial(&self, due: &DuePod) -> Action {
        let options = self.delete_options(&due.pod.uid, due.cause);
        Action::TryDelete { pod: due.pod.name.clone(), uid: due.pod.uid.clone(), options }
    }

    /// A dry run that failed holds its pod, and is tried again in its turn.
    fn refusal_hold(&mut self, due: &DuePod) -> Option<Hold> {
        let trial = self.needs_trial(due).then(|| self.trial(due))?;
        let why = self.memory.failure_of(&trial)?.error.clone();
        self.trials.push(trial);
        Some(Hold::DeleteRefused(why))
    }

    fn start_hold(&self, due: &DuePod) -> Option<Hold> {
        if self.takes_over(due) {
            return None;
        }
        if let Some(earlier) = self.current(&due.pod.name).filter(|p| p.takes_budget() && awaits_undo(due, p)) {
            return Some(Hold::UndoFirst(earlier.cause));
        }
        let turn = match due.cause {
            Cause::Repair => self.repair_hold(),
            Cause::Rollout => self.rollout_hold(due.pod),
            _ => None,
        };
        turn.or_else(|| self.obstacle(due.pod, due.cause, Stage::Start)).or_else(|| self.order_hold(due))
    }

    fn policy_hold(&self, cause: Cause) -> Option<Hold> {
        let unusable =
            |rule: &Rule| Some(Hold::PolicyUnusable { policy: rule.name.clone(), why: rule.why_unusable()?.into() });
        let paused = self.paused_by().map(|rule| Hold::PolicyPaused(rule.name.clone()));
        let mut holding = self.rules_in_force().filter(|rule| rule.abilities.holds() && rule.causes.contains(cause));
        paused.or_else(|| self.expected_hold()).or_else(|| holding.find_map(unusable))
    }

    fn start(&mut self, due: DuePod) {
        let (pod, cause) = (due.pod, due.cause);
        let mut procedure = self.new_procedure(&pod.name, &pod.uid, pod.ordinal, cause);
        procedure.unconfirmed = self.needs_share(pod) && !self.takes_over(&due);
        (procedure.zones, procedure.account) = (self.zones_of(pod), self.open_account(pod, cause, due.fault.as_ref()));
        (procedure.was_down, procedure.never_ran, procedure.fault) = (!pod.ready, self.never_ran(pod), due.fault);
        procedure.empties = self.emptied_with(pod, cause);
        self.add_label_swaps(&mut procedure, pod);
        if !procedure.unconfirmed {
            self.announce_start(&procedure);
        }
        self.trim_unfinished(&pod.name, cause);
        self.procedures.push(procedure);
    }

    pub fn announce_start(&mut self, procedure: &Procedure) {
        let Procedure { pod, uid, cause, fault, .. } = procedure;
        let why = match (fault, self.ledger.request(uid, *cause)) {
            (Some(fault), _) => format!(", as {} found: {}", fault.policy, fault.reason),
            (None, Some(request)) => format!(", as {} asked", request.by),
            (None, None) => String::new(),
        };
        self.inform(procedure, "Preparing", format!("preparing {pod} for {cause}{why}"));
    }

    fn trim_unfinished(&mut self, pod: &str, cause: Cause) {
        let alike = self.procedures.iter().filter(|p| p.pod == pod && p.cause == cause);
        let unfinished: Vec<u64> = alike.map(|p| p.id).collect();
        if unfinished.len() >= MAX_UNFINISHED {
            self.procedures.retain(|p| p.id != unfinished[1]);
        }
    }

    pub fn new_procedure(&mut self, pod: &str, uid: &str, ordinal: Option<u32>, cause: Cause) -> Procedure {
        self.ledger.last_id = self.ledger.last_id.wrapping_add(1);
        let mut procedure = Procedure::new(self.ledger.last_id, pod, uid, ordinal, cause, self.view.now);
        procedure.successor = (!self.view.owner.is_stateful_set()).then(String::new);
        self.enrol_voters(&mut procedure);
        procedure
    }
}

/// Whether an earlier departure of the same pod must be undone before this one begins.
fn awaits_undo(due: &DuePod, earlier: &Procedure) -> bool {
    // A pod that has just been drained is often unready, so its undo gets a first try.
    let undo_is_hopeless = !due.pod.ready && earlier.all_have_answered() && !earlier.is_concluded();
    earlier.uid == due.pod.uid && due.cause != Cause::ScaleDown && !undo_is_hopeless
}
