//! Two of Kubernetes' controllers look again only when a pod changes, and a hold can leave every pod as it was. The host
//! then wakes them by annotating one.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::disruption;
use crate::domain::plan::times::SLOW_RETRY;
use crate::domain::plan::{Action, stateful_set};

/// A controller's cache may lag, so this is repeated. The annotation comes off when it is no longer needed.
pub fn action(facts: &Facts) -> Option<Action> {
    let Facts { view, ledger, clock, .. } = facts;
    let absent = ledger.ordinals.members.without(view.pods.ordinals());
    let mut ordinals = ledger.procedures.iter().filter_map(|it| it.ordinal).chain(absent);
    let first = view.pods.iter().next();
    let for_set = first.filter(|_| ordinals.any(|ordinal| stateful_set::may_be_overlooked(facts, ordinal)));
    let mut requested = ledger.requests.iter().filter_map(|request| view.pod_by_uid(&request.uid));
    let due = for_set.or_else(|| requested.find(|pod| disruption::is_miscounted(facts, pod)));

    let woken = view.pods.unusual().find(|pod| pod.annotations.contains_key(WOKEN));
    let woken_at = woken.and_then(|pod| pod.annotations.get(WOKEN)?.parse::<jiff::Timestamp>().ok()).map(Time::from);
    let is_recent = |at: Time| at <= view.now && !clock.has_passed_or_wake(at + SLOW_RETRY);
    let pod = woken.or(due).filter(|_| due.is_none() || !woken_at.is_some_and(is_recent))?;
    let annotations = [(WOKEN.into(), due.map(|_| view.now.to_string()))].into();
    Some(Action::Label { pod: pod.name.clone(), uid: pod.uid.clone(), labels: Default::default(), annotations })
}
