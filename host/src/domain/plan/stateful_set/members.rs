//! A member is an ordinal that has run, and has not left with a scale-down "go". One that leaves the range without is
//! lost. It is reported to its policies, and keeps its claims until it has been brought back and drained, or a person
//! gives it up.

use super::{claims, is_orphaned, removal_cause};
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Action, Notice};

pub(super) fn members(facts: &Facts) -> OrdinalSet {
    let Facts { view, ledger, .. } = facts;
    if !ledger.gates.holds || view.kind.set().is_none() {
        return OrdinalSet::default();
    }
    let agreed = |p: &Procedure| p.exit() == Some(Exit::Agreed) || facts.left_on_its_go(p) && !p.is_waived();
    let was_drained =
        |uid: &str| ledger.procedures.iter().any(|p| p.uid == uid && p.cause == Cause::ScaleDown && agreed(p));
    let mut members = view.pods.ordinals().clone();
    let strangers = view.pods.unusual().filter(|pod| !pod.has_run() || !pod.is_staying() && was_drained(&pod.uid));
    strangers.filter_map(|pod| pod.ordinal).for_each(|ordinal| members.remove(ordinal));
    // A pod may have come and gone while no host was looking.
    let is_undrained =
        |claim: &&Claim| claim.kept != claim.pod_owner && !claim.pod_owner.as_deref().is_some_and(was_drained);
    let orphans = view.claims.unusual().filter(|claim| is_orphaned(view, claim)).filter(is_undrained);
    orphans.for_each(|claim| members.insert(claim.ordinal));
    members.add_all(&ledger.ordinals.members);
    members
}

/// The procedure's pod has left with every policy's scale-down "go". Returns what people should hear of its claims.
pub fn note_drained(facts: &mut Facts, procedure: &Procedure) -> Option<Notice> {
    let came_back = facts.view.successor(procedure).is_some_and(|pod| pod.has_run());
    facts.ledger.ordinals.members.remove(procedure.ordinal.filter(|_| !came_back)?);
    let message = format!(
        "the claims of {} are kept, since they may not have been due to go when it left the range; delete them by hand",
        procedure.pod
    );
    let uncollected = claims::uncollected(facts, procedure).map(|why| format!("{} has left, and {why}", procedure.pod));
    let message = claims::is_spared(facts, procedure).then_some(message).or(uncollected)?;
    Some(Notice::of(procedure, "ClaimsKept", message))
}

/// What it means that this ordinal has no pod. None if it is to have one again.
pub fn outcome_of_absence(facts: &Facts, ordinal: u32) -> Option<Outcome> {
    if !facts.view.kind.is_out_of_range(Some(ordinal)) {
        return None;
    }
    if facts.ledger.gates.holds && !facts.ledger.ordinals.members.contains(&ordinal) {
        return Some(Outcome::Left);
    }
    (removal_cause(facts.view, &facts.ledger, Some(ordinal)) != Cause::Shutdown).then_some(Outcome::Lost)
}

/// The members that were lost with no procedure in flight, each with its last pod's UID, if a claim shows that.
pub fn unreported_losses(facts: &Facts) -> Vec<(u32, String, Exit)> {
    let Facts { view, ledger, .. } = facts;
    let set = view.kind.set().filter(|_| !ledger.policies.is_empty());
    let out_of_range = set.into_iter().flat_map(|set| ledger.ordinals.members.outside(set.range()));
    let removed = out_of_range.filter(|ordinal| removal_cause(view, ledger, Some(*ordinal)) == Cause::ScaleDown);
    let loss = |ordinal: u32| {
        let name =
            Some(view.pod_name(ordinal)).filter(|name| view.pod(name).is_none() && ledger.current(name).is_none())?;
        let uid = view.claims_of(Some(ordinal)).find_map(|claim| claim.pod_owner.clone()).unwrap_or_default();
        Some((ordinal, uid, if view.released.contains(&name) { Exit::Forced } else { Exit::Unapproved }))
    };
    removed.filter_map(loss).collect()
}

/// The claims of a lost ordinal about which nobody has decided.
pub fn undrained_claims<'a>(view: &'a View, procedure: &Procedure) -> Vec<&'a str> {
    let undecided = view.claims_of(procedure.ordinal).filter(|claim| !claim.terminating && claim.kept.is_none());
    undecided.map(|claim| claim.name.as_str()).collect()
}

/// Ends the record of a loss once there is nothing to come back to. Returns whether it did.
pub fn close_loss(facts: &mut Facts, procedure: &Procedure, notices: &mut Vec<Notice>) -> bool {
    let has_pod = facts.view.pod(&procedure.pod).is_some_and(|pod| !facts.is_leftover(pod));
    let Facts { view, ledger, .. } = facts;
    // A policy that has gone may be waiting to finish a procedure that this one has overtaken.
    let all_have_gone = ledger.policies.iter().all(|policy| ledger.retired.contains_key(policy));
    let is_settled = undrained_claims(view, procedure).is_empty() || all_have_gone;
    let was_drained_since = procedure.ordinal.is_some_and(|ordinal| !ledger.ordinals.members.contains(&ordinal));
    if !(is_settled || was_drained_since) || has_pod {
        return false;
    }
    // Any procedure that this one overtook has yet to hear of the loss.
    let is_last = !ledger.procedures.iter().any(|p| p.pod == procedure.pod && p.id != procedure.id);
    if is_last && !was_drained_since {
        procedure.ordinal.into_iter().for_each(|ordinal| ledger.ordinals.members.remove(ordinal));
        let message = format!("{} has left without being drained", procedure.pod);
        notices.push(Notice::warning(procedure, "LeftUndrained", message));
    }
    true
}

/// What would bring a lost ordinal back to be drained, once its policies have heard of the loss.
pub fn revival(Facts { view, .. }: &Facts, procedure: &Procedure) -> Option<Action> {
    let is_wanted = procedure.all_have_answered()
        && procedure.exit() != Some(Exit::Forced)
        && !undrained_claims(view, procedure).is_empty()
        && view.rules_in_force().any(|rule| rule.votes_on(Cause::ScaleDown));
    // The new pod would be deleted along with a claim that its predecessor still owned.
    let is_free = || view.claims_of(procedure.ordinal).all(|claim| claim.pod_owner.is_none() && !claim.terminating);
    Some(Action::Revive { ordinal: procedure.ordinal.filter(|_| is_wanted && is_free())?, pod: procedure.pod.clone() })
}
