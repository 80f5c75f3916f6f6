//! A set's controller makes no pod while a claim still names the last one as its owner, and it does not watch claims. So
//! once such a claim is free or has gone, the host wakes it by changing another of its pods.

use super::{fates, must_wait_for};
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::times::SLOW_RETRY;

/// Whether the controller could make this ordinal's pod, and may not know.
pub fn may_be_overlooked(facts: &Facts, ordinal: u32) -> bool {
    let Facts { view, ledger, .. } = facts;
    (fates::deletes_claims(view) && !view.kind.is_out_of_range(Some(ordinal)) && view.pod_at(ordinal).is_none())
        && ledger.current(&view.pod_name(ordinal)).is_none_or(|procedure| procedure.cause == Cause::ScaleDown)
        && view.claims_of(Some(ordinal)).all(|claim| claim.pod_owner.is_none())
        && must_wait_for(facts, Some(ordinal)).is_none()
}

/// The controller's cache may lag, so this is repeated. The annotation comes off when the pod is there.
pub fn action(facts: &Facts) -> Option<Action> {
    let Facts { view, ledger, clock, .. } = facts;
    let mut ordinals =
        ledger.procedures.iter().filter_map(|it| it.ordinal).chain(ledger.ordinals.members.iter().copied());
    let is_due = ordinals.any(|ordinal| may_be_overlooked(facts, ordinal));
    let woken = view.pods.iter().find(|pod| pod.annotations.contains_key(WOKEN) && view.kind.set().is_some());
    let woken_at = woken.and_then(|pod| pod.annotations.get(WOKEN)?.parse::<jiff::Timestamp>().ok()).map(Time::from);
    let is_recent = |at: Time| at <= view.now && !clock.has_passed_or_wake(at + SLOW_RETRY);
    let pod = woken.or(view.pods.first().filter(|_| is_due)).filter(|_| !is_due || !woken_at.is_some_and(is_recent))?;
    let annotations = [(WOKEN.into(), is_due.then(|| view.now.to_string()))].into();
    Some(Action::Label { pod: pod.name.clone(), uid: pod.uid.clone(), labels: Default::default(), annotations })
}
