//! Workloads take turns at a shared budget, so that none starves. The one that has waited longest goes next, and goes
//! to the back of the line once it has begun as many procedures as the budget allows.

use super::Hold;
use super::budget::Stage;
use super::planner::Planner;
use super::times::TURN_IS_KEPT;
use crate::domain::model::*;

/// How far a workload's best-placed pod is from starting.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// No shared budget is what keeps any pod waiting.
    #[default]
    None,
    /// This policy's budget has no room.
    Room(String),
    /// It starts as soon as its turn comes.
    Turn,
}

impl Need {
    pub fn of(hold: &Hold) -> Self {
        match hold {
            Hold::Turn { .. } | Hold::NotChosen(_) => Self::Turn,
            _ => hold.shared_by().map_or(Self::None, |policy| Self::Room(policy.into())),
        }
    }
}

impl Planner<'_> {
    pub fn turn_hold(&self, pod: &Pod) -> Option<Hold> {
        // A pod whose predecessor still takes budget takes no more, and may be what the others are waiting for.
        if !self.needs_share(pod) || self.current(&pod.name).is_some_and(|p| p.takes_budget()) {
            return None;
        }
        let since = self.own_turn().map_or(Time(Millis::MAX), |turn| turn.since);
        self.ledger.shared.iter().find_map(|budget| {
            let waiting = self.peers(&budget.policy).filter_map(|peer| Some((peer.ledger.turn.as_ref()?, peer)));
            let ahead = waiting.filter(|(turn, peer)| (turn.since, peer.sort_key()) < (since, self.sort_key()));
            let ahead = ahead.filter(|(turn, _)| !self.may_pass(turn, budget, pod));
            // The others may be waiting for the pods that it lacks.
            let ahead = ahead.filter(|(_, peer)| !self.is_stranded() || peer.is_stranded());
            // Naming the one just ahead keeps most statuses as they are while the line moves.
            let (_, peer) = ahead.max_by_key(|(turn, peer)| (turn.since, peer.sort_key()))?;
            Some(Hold::Turn { policy: budget.policy.clone(), after: peer.view.owner.name.clone() })
        })
    }

    /// Whether a workload has been kept for long by something that does not keep this pod.
    fn may_pass(&self, turn: &Turn, budget: &SharedBudget, pod: &Pod) -> bool {
        let is_kept_out = |policy: &String| {
            *policy != budget.policy || budget.by_label.is_some() && !self.down_in(budget, pod, Stage::Start).is_empty()
        };
        turn.held_by.as_ref().is_some_and(is_kept_out) && self.reached(turn.since + TURN_IS_KEPT)
    }

    /// None once it is used up.
    fn own_turn(&self) -> Option<&Turn> {
        let most = self.ledger.shared.iter().map(|budget| budget.max_unavailable).min()?;
        self.ledger.turn.as_ref().filter(|turn| turn.taken < most.min(self.ledger.max_unavailable))
    }

    pub fn note_turn(&mut self, need: Need) {
        // If two workloads both drop their procedures, their places say which tries again.
        let need = if self.procedures.iter().any(|p| p.unconfirmed) { Need::Turn } else { need };
        let held_by = match need {
            Need::Room(policy) => Some(policy),
            Need::Turn if !self.ledger.shared.is_empty() => None,
            _ => return self.ledger.turn = None,
        };
        let kept = self.own_turn().filter(|turn| turn.taken == 0 || held_by.is_none());
        let (since, taken) = kept.map_or((self.view.now, 0), |turn| (turn.since, turn.taken));
        self.ledger.turn = Some(Turn { since, taken, held_by });
    }
}
