//! `deployments: replace-first`. A pod that someone wants gone is taken from its ReplicaSet, which starts another. It
//! stays in its Service, and belongs to its Deployment, so that it is collected with that.
//!
//! The pod's own label says that it is detached. So whatever crashes, one that nobody wants gone is given back.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::limits::{Stage, disruption, tally};
use crate::domain::plan::{Action, Hold};

/// Under `Recreate` two of its pods must never run side by side for one. An Argo Rollout's Services select the label that a
/// detached pod loses.
pub fn is_on(Facts { view, ledger, .. }: &Facts) -> bool {
    let can_detach = |it: &Deployment| it.owner.is_deployment() && it.release.is_none() && !it.recreates();
    ledger.replaces_first && view.kind.deployment().is_some_and(can_detach)
}

/// Whether the pod is detached, as many others serve as are wanted, and its PodDisruptionBudget would release it.
pub fn is_replaced(facts: &Facts, pod: &Pod) -> bool {
    pod.is_detached()
        && is_on(facts)
        && facts.census().serving(&[pod.name.as_str()].into()) >= facts.view.desired()
        && !disruption::refuses(facts, pod)
}

/// What a pod waits for if it is yet to be detached. That is added to `detaching` when its turn has come.
pub fn hold(facts: &Facts, pod: &Pod, cause: Cause, detaching: &mut Vec<Action>) -> Option<Hold> {
    // A pod that is down has nothing to keep up, and a victim is to have no replacement of its own.
    let is_worth_it = matches!(cause, Cause::Eviction | Cause::Deletion) && pod.ready && !facts.is_victim(pod);
    let is_worth_it = is_worth_it && !facts.is_dying(pod);
    let set = facts.view.kind.deployment().filter(|_| is_worth_it && is_on(facts))?.replica_set_of(pod)?;
    let detachment = super::detachment(pod, set)?;
    let (mut ahead, busy) = (tally::spenders(facts), tally::busy(facts, Stage::Start));
    ahead.extend(facts.view.detached_pods().map(|pod| pod.name.as_str()).filter(|name| !busy.contains(name)));
    ahead.extend(
        detaching.iter().filter_map(|it| if let Action::Detach { pod, .. } = it { Some(&**pod) } else { None }),
    );
    if ahead.len() >= facts.max_unavailable() && !pod.is_expedited() {
        return Some(Hold::budget(facts.max_unavailable(), ahead.into_iter().map(String::from), 0));
    }
    detaching.push(detachment);
    Some(Hold::ReplacementFirst(None))
}

/// Gives back each detached pod that is not going to leave as one. Its ReplicaSet then has a surplus.
pub fn reattachments(facts: &Facts) -> Vec<Action> {
    let Facts { view, ledger, .. } = facts;
    let is_leaving = |pod: &Pod| ledger.current(&pod.name).is_some() || ledger.is_requested(&pod.uid) && is_on(facts);
    let reattachment = |pod: &Arc<Pod>| {
        let ReplicaSet { hash, owner, .. } = view.kind.deployment()?.former_set_of(pod)?.clone();
        Some(Action::Reattach { pod: pod.name.clone(), uid: pod.uid.clone(), hash: hash?, to: owner })
    };
    view.detached_pods().filter(|pod| !is_leaving(pod) && !facts.is_victim(pod)).filter_map(reattachment).collect()
}
