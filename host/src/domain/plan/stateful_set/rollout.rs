//! The order that a StatefulSet's controller keeps to. A pod that went out of that order would not come back as wanted.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::times::OWNER_REACTS;

/// The pod whose state would keep one of this ordinal from being created.
pub fn must_wait_for(facts: &Facts, ordinal: Option<u32>) -> Option<String> {
    let view = facts.view;
    let first = view.kind.set().filter(|set| set.ordered && !view.kind.is_out_of_range(ordinal))?.first_ordinal;
    let lower = first..ordinal?;
    let down = facts.census().unavailable.iter().filter_map(|pod| pod.ordinal).find(|n| lower.contains(n));
    let missing = view.pods.ordinals().gaps(lower).first().map(|gap| gap.start);
    down.into_iter().chain(missing).min().map(|n| view.pod_name(n))
}

/// The pod that must be updated first, or this one would come back unchanged.
pub fn updates_first(view: &View, pod: &Pod) -> Option<String> {
    let comes_back_unchanged = |set: &&Set| pod.ready || pod.revision() == set.current_revision.as_deref();
    view.kind.set().filter(|set| set.strategy == Strategy::TopDown).filter(comes_back_unchanged)?;
    let higher = view.outdated_pods().next().filter(|highest| highest.ordinal > pod.ordinal);
    higher.map(|higher| higher.name.clone())
}

/// Kubernetes stops a rollout at the first pod that does not come up, so a bad template spoils no more than that.
pub fn stops_rollout(facts: &Facts) -> Option<String> {
    let revision = facts.view.kind.set()?.update_revision.as_deref()?;
    let updated = facts.view.unusual_pods().filter(|pod| pod.revision() == Some(revision));
    let mut unstarted = updated.filter(|pod| !facts.is_surplus(pod) && !facts.has_come_up(pod));
    unstarted.nth(facts.max_unavailable() - 1).map(|pod| pod.name.clone())
}

/// Whether the set's controller could make this ordinal's pod, and may not know. It makes none while a claim still names
/// the last one as its owner, and it does not watch claims.
pub fn may_be_overlooked(facts: &Facts, ordinal: u32) -> bool {
    let Facts { view, ledger, clock, .. } = facts;
    let has_had_its_time = |procedure: &Procedure| clock.has_passed_or_wake(procedure.timer.since + OWNER_REACTS);
    (super::fates::deletes_claims(view) && !view.kind.is_out_of_range(Some(ordinal)) && view.pod_at(ordinal).is_none())
        && view.claims_of(Some(ordinal)).all(|claim| claim.pod_owner.is_none())
        && must_wait_for(facts, Some(ordinal)).is_none()
        && ledger.current(&view.pod_name(ordinal)).is_none_or(has_had_its_time)
}
