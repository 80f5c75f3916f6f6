//! Who must leave, and why? A pod may have several causes, and leaves for the first that nothing holds.

mod dying;
pub mod repair;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
pub use requests::{note_pods, settle};

use super::facts::Facts;
use super::stateful_set;
use crate::domain::model::*;

#[derive(Clone)]
pub struct DuePod<'a> {
    pub pod: &'a Arc<Pod>,
    pub cause: Cause,
    pub fault: Option<Fault>,
}

/// Most urgent first. Within a cause, pods that are down come first, and then the highest or the first victim.
///
/// Most of a large StatefulSet's outdated pods are idle: they are simply serving, and nobody has named them. They come
/// only for as long as `wants_idle` says so.
pub fn due_pods<'a, W: Fn() -> bool>(
    facts: &Facts<'a>,
    wants_idle: W,
) -> impl Iterator<Item = DuePod<'a>> + use<'a, W> {
    let (view, notable) = (facts.view, notable_pods(facts));
    let names: HashSet<&'a str> = notable.iter().map(|pod| pod.name.as_str()).collect();
    let outdated = (facts.ledger.gates.holds && view.kind.set().is_some()).then(|| view.outdated_pods());
    let idle = outdated.into_iter().flatten().take_while(move |_| wants_idle());
    let idle = idle.filter(move |pod| pod.is_staying() && !names.contains(pod.name.as_str()));
    let goes_first =
        |it: &DuePod, idle: &DuePod| it.cause != Cause::Rollout || !it.pod.ready || it.pod.ordinal > idle.pod.ordinal;
    causes(facts, notable)
        .into_iter()
        .merge_by(idle.map(|pod| DuePod { pod, cause: Cause::Rollout, fault: None }), goes_first)
}

/// The causes of the pods that someone has released.
pub fn released<'a>(facts: &Facts<'a>) -> Vec<DuePod<'a>> {
    causes(facts, facts.view.released_pods().collect())
}

/// The staying pods that are not idle.
pub fn notable_pods<'a>(facts: &Facts<'a>) -> Vec<&'a Arc<Pod>> {
    let (view, ledger) = (facts.view, &facts.ledger);
    let names = ledger.procedures.iter().map(|it| it.pod.as_str()).chain(facts.chosen());
    let requested = ledger.requests.iter().filter_map(|request| view.pod_by_uid(&request.uid));
    let blamed = repair::blamed(facts).filter_map(|uid| view.pod_by_uid(uid));
    let named = names.filter_map(|name| view.pod(name)).chain(requested).chain(blamed);
    let victims = facts.victims.all.iter().map(|(pod, _)| *pod);
    in_order(
        view.pods.unusual().chain(view.pods_out_of_range()).chain(victims).chain(named).filter(|it| it.is_staying()),
    )
}

fn causes<'a>(facts: &Facts<'a>, mut staying: Vec<&'a Arc<Pod>>) -> Vec<DuePod<'a>> {
    let turns: HashMap<_, _> = facts.victims.all.iter().enumerate().map(|(turn, (pod, _))| (&pod.uid, turn)).collect();
    staying.reverse();
    staying.sort_by_key(|pod| (pod.ready, turns.get(&pod.uid)));
    let (surplus, kept): (Vec<_>, Vec<_>) = staying.into_iter().partition(|pod| facts.is_surplus(pod));
    let due = |pod: &'a Arc<Pod>, cause| DuePod { pod, cause, fault: None };

    let held = surplus.into_iter().filter(|_| facts.ledger.gates.holds);
    let mut all: Vec<_> =
        held.map(|pod| due(pod, stateful_set::removal_cause(facts.view, &facts.ledger, pod.ordinal))).collect();
    for cause in [Cause::Deletion, Cause::Eviction] {
        let requests = facts.ledger.requests.iter().filter(|request| request.cause == cause);
        all.extend(requests.filter_map(|it| kept.iter().find(|pod| pod.uid == it.uid)).map(|pod| due(pod, cause)));
    }
    // The set's check is not asked again once its repair has begun.
    let fault = |pod| repair::fresh_fault(facts, pod).or_else(|| facts.ledger.under_way(pod)?.fault.clone());
    all.extend(kept.iter().filter_map(|pod| Some(DuePod { fault: Some(fault(pod)?), ..due(pod, Cause::Repair) })));
    all.extend(kept.iter().filter(|pod| is_due_for_rollout(facts, pod)).map(|pod| due(pod, Cause::Rollout)));
    all
}

pub fn is_due_for_rollout(facts: &Facts, pod: &Pod) -> bool {
    facts.ledger.gates.holds
        && match facts.view.kind {
            Kind::Deployment(_) => facts.victims.cause_of(pod) == Some(Cause::Rollout),
            _ => facts.view.is_outdated(pod),
        }
}

/// Whether the cause for which a procedure began still holds.
pub fn is_still_due(facts: &Facts, procedure: &Procedure, pod: &Pod) -> bool {
    let is_requested = |cause| facts.ledger.request(&pod.uid, cause).is_some();
    match procedure.cause {
        Cause::ScaleDown | Cause::Shutdown => {
            let cause = stateful_set::removal_cause(facts.view, &facts.ledger, pod.ordinal);
            facts.ledger.gates.holds && facts.is_surplus(pod) && cause == procedure.cause
        }
        _ if facts.is_surplus(pod) => false,
        Cause::ScaleUp => false,
        Cause::Deletion => is_requested(Cause::Deletion),
        Cause::Eviction => is_requested(Cause::Eviction) && !is_requested(Cause::Deletion),
        Cause::Repair => !repair::fault_has_passed(facts, procedure),
        Cause::Rollout => {
            // A restart never blocks a removal.
            let blocks_removal = !procedure.was_down && facts.has_pods_out_of_range();
            !blocks_removal && (is_due_for_rollout(facts, pod) || facts.view.kind.revision_is_unknown())
        }
    }
}

/// Whether the host may ever delete the pod for this cause.
pub fn is_left_to_host(facts: &Facts, pod: &Pod, cause: Cause) -> bool {
    match facts.ledger.request(&pod.uid, cause) {
        Some(request) if request.left_to_host => true,
        request => cause != Cause::Eviction && request.is_none_or(|it| it.asker() != Asker::Repeater),
    }
}
