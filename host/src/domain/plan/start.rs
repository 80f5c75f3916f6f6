//! Starts the procedures whose turn has come, and queues the rest with the reason why they wait.

use super::Hold;
use super::budget::Stage;
use super::due::DuePod;
use super::planner::Planner;
use super::procedure::Procedure;
use crate::domain::model::*;

/// The Guard lists this many queued pods, besides those that someone has asked for.
const MAX_QUEUED: usize = 10;
/// A pod that is replaced again and again without recovering keeps this many unfinished
/// procedures for one cause: the first and the latest ones.
const MAX_UNFINISHED: usize = 3;

impl Planner<'_> {
    pub fn start_procedures(&mut self) {
        let mut queue = Vec::new();
        let spent = self.at_work().filter(|p| p.takes_budget()).count() >= self.ledger.max_unavailable as usize;
        for due in self.due_pods() {
            let listed = queue.len() < MAX_QUEUED || matches!(due.cause, Cause::Eviction | Cause::Deletion);
            // The many healthy pods of a large set could neither start nor be listed.
            let hopeless = spent && !listed && due.pod.ready && self.current(&due.pod.name).is_none();
            if hopeless || due.pod.is_released() || self.under_way(due.pod).is_some() {
                continue;
            }
            match self.start_hold(&due) {
                None => self.start(due),
                Some(hold) if listed => {
                    queue.push(Queued { pod: due.pod.name.clone(), cause: due.cause, status: hold.to_string() });
                }
                Some(_) => {}
            }
        }
        self.announce_queue(&queue);
        self.ledger.queue = queue;
    }

    fn start_hold(&self, due: &DuePod) -> Option<Hold> {
        if let Some(hold) = self.policy_hold() {
            return Some(hold);
        }
        if let Some(earlier) = self.current(&due.pod.name).filter(|p| p.takes_budget()) {
            // A removal takes over a restart, and the budget with it.
            if due.cause.is_removal() && !earlier.cause.is_removal() {
                return None;
            }
            if awaits_undo(due, earlier) {
                return Some(Hold::UndoFirst(earlier.cause));
            }
        }
        let turn = match due.cause {
            Cause::Repair => self.repair_hold(),
            Cause::Rollout => self.rollout_hold(due.pod),
            _ => None,
        };
        turn.or_else(|| self.obstacle(due.pod, Stage::Start)).or_else(|| self.order_hold(due))
    }

    fn policy_hold(&self) -> Option<Hold> {
        let unusable =
            |rule: &Rule| Some(Hold::PolicyUnusable { policy: rule.name.clone(), why: rule.why_unusable()?.into() });
        let paused = self.paused_by().map(|rule| Hold::PolicyPaused(rule.name.clone()));
        paused.or_else(|| self.rules_in_force().filter(|rule| rule.abilities.holds()).find_map(unusable))
    }

    fn start(&mut self, DuePod { pod, cause, fault }: DuePod) {
        let why = match (&fault, self.ledger.request(&pod.uid, cause)) {
            (Some(fault), _) => format!(", as {} found: {}", fault.policy, fault.reason),
            (None, Some(request)) => format!(", as {} asked", request.by),
            (None, None) => String::new(),
        };
        let mut procedure = self.new_procedure(&pod.name, &pod.uid, pod.ordinal, cause);
        (procedure.was_down, procedure.fault) = (!pod.ready, fault);
        self.add_label_swaps(&mut procedure, pod);
        self.inform(&procedure, "Preparing", format!("preparing {} for {cause}{why}", pod.name));
        self.trim_unfinished(&pod.name, cause);
        self.procedures.push(procedure);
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
        self.enrol_voters(&mut procedure);
        procedure
    }

    /// Notes each `whileLeaving` label that the procedure lacks, with the value that it replaces.
    pub fn add_label_swaps(&self, procedure: &mut Procedure, pod: &Pod) {
        let usable = self.voters(procedure.cause).filter(|rule| rule.why_unusable().is_none());
        let wanted: Labels = usable.flat_map(|rule| rule.while_leaving.clone()).collect();
        for (key, during) in wanted {
            if procedure.labels.iter().any(|known| known.key == key) {
                continue;
            }
            // An overtaken procedure may have changed the label already.
            let mut earlier = self.procedures.iter().filter(|p| p.uid == pod.uid).flat_map(|p| &p.labels);
            let before =
                earlier.find(|swap| swap.key == key).map_or(pod.labels.get(&key).cloned(), |swap| swap.before.clone());
            procedure.labels.push(LabelSwap { key, during, before });
        }
    }
}

/// Whether an earlier departure of the same pod must be undone before this one begins.
fn awaits_undo(due: &DuePod, earlier: &Procedure) -> bool {
    // A pod that has just been drained is often unready, so its undo gets a first try.
    let undo_is_hopeless = !due.pod.ready && earlier.all_have_answered() && !earlier.is_concluded();
    earlier.uid == due.pod.uid && due.cause != Cause::ScaleDown && !undo_is_hopeless
}
