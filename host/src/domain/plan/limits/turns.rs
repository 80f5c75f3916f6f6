//! Workloads take turns at a shared budget, so that none starves. The one that has waited longest goes next, and goes
//! to the back of the line once it has begun as many procedures as the budget allows.

use super::sharing::{self, sort_key};
use super::{Leaver, Stage};
use crate::domain::model::*;
use crate::domain::plan::Hold;
use crate::domain::plan::deployment::recreate::is_stranded;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::times::TURN_IS_KEPT;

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

pub(super) fn hold(facts: &Facts, Leaver { pod, .. }: Leaver) -> Option<Hold> {
    // A pod whose predecessor still takes budget takes no more, and may be what the others are waiting for.
    if !sharing::needs_share(facts, pod) || facts.ledger.current(&pod.name).is_some_and(Procedure::takes_budget) {
        return None;
    }
    let own_place = (own_turn(&facts.ledger).map_or(Time(Millis::MAX), |turn| turn.since), sort_key(facts));
    facts.ledger.shared.iter().find_map(|budget| {
        let waiting = facts.peers(&budget.policy).filter_map(|peer| Some((peer.ledger.turn.as_ref()?, peer)));
        let ahead = waiting.filter(|(turn, peer)| (turn.since, sort_key(peer)) < own_place);
        let ahead = ahead.filter(|(turn, _)| !may_pass(facts, turn, budget, pod));
        // The others may be waiting for the pods that it lacks.
        let ahead = ahead.filter(|(_, peer)| !is_stranded(facts) || is_stranded(peer));
        // Naming the one just ahead keeps most statuses as they are while the line moves.
        let (_, peer) = ahead.max_by_key(|(turn, peer)| (turn.since, sort_key(peer)))?;
        Some(Hold::Turn { policy: budget.policy.clone(), after: peer.view.owner.name.clone() })
    })
}

/// Whether a workload has been kept for long by something that does not keep this pod.
fn may_pass(facts: &Facts, turn: &Turn, budget: &SharedBudget, pod: &Pod) -> bool {
    let is_in_use = || budget.by_label.is_some() && !sharing::down_in(facts, budget, pod, Stage::Start).is_empty();
    let is_kept_out = |policy: &String| *policy != budget.policy || is_in_use();
    turn.held_by.as_ref().is_some_and(is_kept_out) && facts.clock.has_passed_or_wake(turn.since + TURN_IS_KEPT)
}

/// None once it is used up.
fn own_turn(ledger: &Ledger) -> Option<&Turn> {
    let most = ledger.shared.iter().map(|budget| budget.max_unavailable).min()?;
    ledger.turn.as_ref().filter(|turn| turn.taken < most.min(ledger.max_unavailable))
}

/// The workload's place in the line, if it needs one.
pub fn place(Facts { view, ledger, .. }: &Facts, need: Need) -> Option<Turn> {
    // If two workloads both drop their procedures, their places say which tries again.
    let held_by = match if ledger.procedures.iter().any(|p| p.unconfirmed) { Need::Turn } else { need } {
        Need::Room(policy) => Some(policy),
        Need::Turn if !ledger.shared.is_empty() => None,
        _ => return None,
    };
    let kept = own_turn(ledger).filter(|turn| turn.taken == 0 || held_by.is_none());
    let (since, taken) = kept.map_or((view.now, 0), |turn| (turn.since, turn.taken));
    Some(Turn { since, taken, held_by })
}
