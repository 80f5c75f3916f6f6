//! Which of a set's pods are to join its app. Those are the ones that a scale-up adds, unless their ordinal is still a
//! member. A set that has no member has nothing to join, so its first pods are not asked to.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;

/// Bounds the size of the Guard.
const MAX_JOINING: usize = 16;

pub(super) fn joined(Facts { view, ledger, .. }: &Facts) -> Option<OrdinalSet> {
    let (members, earlier) = (&ledger.ordinals.members, ledger.ordinals.joined.clone());
    // A policy that cannot be loaded now may still have pods join.
    let may_ask = |rule: &Rule| rule.votes_on(Cause::ScaleUp) || earlier.is_some() && rule.why_unusable().is_some();
    view.rules_in_force().find(|rule| may_ask(rule))?;
    let Some(set) = view.kind.set() else { return earlier };
    let Some(mut joined) = earlier.filter(|_| !members.is_empty()) else {
        let mut all = OrdinalSet::of_range(set.range());
        all.add_all(members);
        return Some(all);
    };
    joined.outside(set.range()).filter(|ordinal| !members.contains(ordinal)).for_each(|ordinal| joined.remove(ordinal));
    Some(joined)
}

/// The pods whose turn has come. What is left of an ordinal's last departure is finished first.
pub fn joiners<'a>(Facts { view, ledger, .. }: &Facts<'a>) -> Vec<&'a Arc<Pod>> {
    let can_ask = view.rules_in_force().any(|rule| rule.votes_on(Cause::ScaleUp));
    let Some(joined) = ledger.ordinals.joined.as_ref().filter(|_| can_ask) else { return Vec::new() };
    let new = view.pods.ordinals().without(joined).filter(|ordinal| !view.kind.is_out_of_range(Some(*ordinal)));
    let is_due = |pod: &&Arc<Pod>| pod.is_staying() && pod.has_started() && ledger.current(&pod.name).is_none();
    let joining = ledger.procedures.iter().filter(|procedure| procedure.cause == Cause::ScaleUp).count();
    new.filter_map(|ordinal| view.pod_at(ordinal)).filter(is_due).take(MAX_JOINING.saturating_sub(joining)).collect()
}
