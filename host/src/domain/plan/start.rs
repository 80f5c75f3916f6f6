//! Starts the procedures whose turn has come, and queues the rest.

use std::sync::Arc;

use super::budget::Stage;
use super::due::DuePod;
use super::planner::Planner;
use super::{GO_IS_FRESH, Topic};
use crate::domain::model::*;

/// The Guard lists this many queued pods, besides those that someone has asked for.
const MAX_QUEUED: usize = 10;
/// A pod that is replaced again and again without recovering keeps this many unfinished
/// procedures for one cause: the first and the latest ones.
const MAX_UNFINISHED: usize = 3;

impl<'a> Planner<'a> {
    pub fn start_procedures(&mut self) {
        let mut queue = Vec::new();
        let spent = self.ledger.at_work().filter(|p| p.takes_budget()).count() >= self.ledger.max_unavailable as usize;
        for want in self.wants() {
            // The many healthy pods of a large set could neither start nor be listed.
            let hopeless =
                spent && queue.len() >= MAX_QUEUED && want.pod.ready && self.ledger.current(&want.pod.name).is_none();
            let requested = matches!(want.cause, Cause::Eviction | Cause::Deletion);
            if hopeless && !requested || want.pod.is_released() || self.is_served(&want) {
                continue;
            }
            match self.holdup(&want) {
                None => self.start(want),
                Some(status) if queue.len() < MAX_QUEUED || requested => {
                    queue.push(Queued { pod: want.pod.name.clone(), cause: want.cause, status });
                }
                Some(_) => {}
            }
        }
        self.announce_queue(&queue);
        self.ledger.queue = queue;
    }

    fn is_served(&self, want: &DuePod) -> bool {
        self.ledger.current(&want.pod.name).is_some_and(|p| p.uid == want.pod.uid && p.is_under_way())
    }

    fn holdup(&self, want: &DuePod) -> Option<String> {
        if let Some(rule) = self.paused_by() {
            return Some(format!("policy {} is paused", rule.name));
        }
        let unusable = self.rules_in_force().filter(|rule| rule.abilities.holds()).find_map(|rule| match &rule.state {
            RuleState::Unusable(why) => Some(format!("policy {} cannot be asked: {why}", rule.name)),
            _ => None,
        });
        if unusable.is_some() {
            return unusable;
        }
        if let Some(earlier) = self.ledger.current(&want.pod.name).filter(|p| p.takes_budget()) {
            let same_pod = earlier.uid == want.pod.uid;
            // A removal takes over a restart, and the budget with it.
            if want.cause.is_removal() && !earlier.cause.is_removal() {
                return None;
            }
            // A pod that has just been drained is often unready, so its undo gets a first try.
            let undo_is_hopeless = !want.pod.ready && earlier.votes.iter().all(|v| v.verdict != Verdict::Asking);
            if same_pod && want.cause != Cause::ScaleDown && (!undo_is_hopeless || earlier.is_concluded()) {
                return Some(format!("waiting for its {} to be undone", earlier.cause));
            }
        }
        let turn = match want.cause {
            Cause::Repair => self.repair_holdup(),
            Cause::Rollout => self.rollout_holdup(want.pod),
            _ => None,
        };
        turn.or_else(|| self.obstacle(want.pod, Stage::Start)).or_else(|| self.order_holdup(want))
    }

    fn rollout_holdup(&self, pod: &Pod) -> Option<String> {
        let set = self.view.set.as_ref()?;
        if pod.ready && self.has_surplus() {
            return Some("waiting for the scale-down to finish".into());
        }
        let higher = self.view.pods.iter().rfind(|other| other.ordinal > pod.ordinal && set.is_outdated(other))?;
        let comes_back_unchanged = pod.ready || pod.revision() == set.current_revision.as_deref();
        (set.strategy == Strategy::TopDown && comes_back_unchanged).then(|| format!("waiting for {}", higher.name))
    }

    fn orderer(&self) -> Option<&'a Rule> {
        self.rules_in_force().find(|rule| rule.abilities.order && rule.state == RuleState::Active)
    }

    fn is_candidate(&self, want: &DuePod) -> bool {
        (want.cause == Cause::Rollout && want.pod.ready && !want.pod.is_released())
            && self.ledger.current(&want.pod.name).is_none_or(|p| p.uid != want.pod.uid)
            && self.rollout_holdup(want.pod).or_else(|| self.obstacle(want.pod, Stage::Start)).is_none()
    }

    /// The policy that orders rollouts, and the pods among which it may choose now.
    pub fn order_question(&self) -> Option<(&'a Rule, Vec<&'a Arc<Pod>>)> {
        let rule = self.orderer()?;
        let candidates: Vec<_> =
            self.wants().iter().filter(|want| self.is_candidate(want)).map(|want| want.pod).rev().collect();
        (!candidates.is_empty()).then_some((rule, candidates))
    }

    fn order_holdup(&self, want: &DuePod) -> Option<String> {
        let rule = self.orderer().filter(|_| want.cause == Cause::Rollout && want.pod.ready)?;
        // Judging every pod again for each one would make a large set's rollout cubic.
        if !self.is_candidate(want) {
            self.order_question()?;
        }
        let heard = self.memory.heard.get(&Topic::Order).filter(|heard| heard.basis == self.order_basis());
        match heard.and_then(|heard| Some((heard.at, heard.replies.first()?))) {
            Some((at, reply)) if reply.answer.verdict == Verdict::Next => {
                let chosen = reply.uid.as_ref() == Some(&want.pod.uid) && !self.reached(at + GO_IS_FRESH);
                (!chosen).then(|| format!("waiting for {} to choose it", rule.name))
            }
            Some((_, reply)) => Some(format!("{}: {}", rule.name, reply.answer.reason)),
            None => Some(format!("waiting for {} to choose it", rule.name)),
        }
    }

    pub fn order_basis(&self) -> u64 {
        super::planner::digest((self.shape(), self.ledger.last_id))
    }

    fn start(&mut self, want: DuePod) {
        let DuePod { pod, cause, fault } = want;
        let mut procedure = self.new_procedure(&pod.name, &pod.uid, pod.ordinal, cause);
        procedure.was_down = !pod.ready;
        procedure.labels = self.label_swaps(pod, cause);
        let why = match (&fault, self.ledger.request(&pod.uid, cause)) {
            (Some(fault), _) => format!(", as {} found: {}", fault.policy, fault.reason),
            (None, Some(request)) => format!(", as {} asked", request.by),
            (None, None) => String::new(),
        };
        procedure.fault = fault;
        self.notify(&procedure, false, "Preparing", format!("preparing {} for {cause}{why}", pod.name));

        let alike = |p: &ProcedureRecord| p.pod == pod.name && p.cause == cause;
        let unfinished: Vec<u64> = self.ledger.procedures.iter().filter(|p| alike(p)).map(|p| p.id).collect();
        if unfinished.len() >= MAX_UNFINISHED {
            self.ledger.procedures.retain(|p| p.id != unfinished[1]);
        }
        self.ledger.procedures.push(procedure);
    }

    pub fn new_procedure(&mut self, pod: &str, uid: &str, ordinal: Option<u32>, cause: Cause) -> ProcedureRecord {
        self.ledger.last_id = self.ledger.last_id.wrapping_add(1);
        let mut procedure = ProcedureRecord {
            id: self.ledger.last_id,
            pod: pod.into(),
            uid: uid.into(),
            ordinal,
            cause,
            since: self.view.now,
            phase: Phase::Preparing,
            phase_since: self.view.now,
            status: String::new(),
            votes: Vec::new(),
            was_down: false,
            go_until: None,
            go_generation: None,
            told_lost: false,
            paused: false,
            admitted_at: None,
            agreed: false,
            forced: false,
            overdue: false,
            labels: Vec::new(),
            fault: None,
        };
        self.enrol_voters(&mut procedure);
        procedure
    }

    pub fn enrol_voters(&self, procedure: &mut ProcedureRecord) {
        for rule in self.voters(procedure.cause).filter(|rule| self.ledger.policies.contains(&rule.name)) {
            if !procedure.votes.iter().any(|vote| vote.policy == rule.name) {
                procedure.votes.push(Vote { policy: rule.name.clone(), ..Vote::default() });
                procedure.go_until = None;
            }
        }
    }

    pub fn label_swaps(&self, pod: &Pod, cause: Cause) -> Vec<LabelSwap> {
        let usable = self.voters(cause).filter(|rule| !matches!(rule.state, RuleState::Unusable(_)));
        let wanted: Labels = usable.flat_map(|rule| rule.while_leaving.clone()).collect();
        let swap = |(key, during): (String, String)| {
            // An overtaken procedure may have changed the label already.
            let mut earlier = self.ledger.procedures.iter().filter(|p| p.uid == pod.uid).flat_map(|p| &p.labels);
            let before =
                earlier.find(|swap| swap.key == key).map_or(pod.labels.get(&key).cloned(), |swap| swap.before.clone());
            LabelSwap { key, during, before }
        };
        wanted.into_iter().map(swap).collect()
    }
}
