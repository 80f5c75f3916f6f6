//! `deployments: replace-first`. A pod that someone wants gone is taken from its ReplicaSet, which starts another. It
//! stays in its Service, and belongs to its Deployment, so that it is collected with that.
//!
//! The pod's own label says that it is detached. So whatever crashes, one that nobody wants gone is given back.

use std::sync::Arc;

use super::due::DuePod;
use super::planner::Planner;
use super::{Action, Hold};
use crate::domain::model::*;

impl<'a> Planner<'a> {
    /// Under `Recreate` two of its pods must never run side by side for one.
    pub fn replaces_first(&self) -> bool {
        self.ledger.holds_surplus
            && self.view.owner.is_deployment()
            && self.view.deployment.as_ref().is_some_and(|deployment| !deployment.recreates())
            && self.rules_in_force().any(|rule| rule.deployments == DeploymentMode::ReplaceFirst)
    }

    /// What a pod waits for if it is yet to be detached. That is done as soon as the ledger is stored.
    pub fn detach_hold(&mut self, &DuePod { pod, cause, .. }: &DuePod) -> Option<Hold> {
        let is_requested = matches!(cause, Cause::Eviction | Cause::Deletion);
        // A pod that is down has nothing to keep up, and a victim is to have no replacement of its own.
        let is_worth_it = is_requested && pod.ready && self.victims.cause_of(pod).is_none();
        let deployment = self.view.deployment.as_deref().filter(|_| is_worth_it && self.replaces_first())?;
        let hash = deployment.replica_set_of(pod)?.hash.clone()?;

        let mut ahead = self.busy(super::budget::Stage::Start);
        ahead.extend(self.detached_pods().map(|pod| pod.name.as_str()));
        ahead.extend(self.detaching.iter().filter_map(|action| match action {
            Action::Detach { pod, .. } => Some(pod.as_str()),
            _ => None,
        }));
        if ahead.len() >= self.max_unavailable() {
            return Some(Hold::budget(self.max_unavailable(), ahead.into_iter(), 0));
        }
        self.detaching.push(Action::Detach { pod: pod.name.clone(), uid: pod.uid.clone(), hash });
        Some(Hold::ReplacementFirst(None))
    }

    fn detached_pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.view.pods.iter().filter(|pod| pod.is_staying() && pod.is_detached())
    }

    /// Gives back each detached pod that is not going to leave as one. Its ReplicaSet then has a surplus.
    pub fn reattachments(&self) -> impl Iterator<Item = Action> {
        let is_leaving = |pod: &Pod| {
            let is_requested = self.ledger.requests.iter().any(|request| request.uid == pod.uid);
            self.current(&pod.name).is_some() || is_requested && self.replaces_first()
        };
        let is_in_the_way = |pod: &Pod| self.has_broken_old_pods(pod.labels.get(DETACHED));
        self.detached_pods().filter(move |pod| !is_leaving(pod) && !is_in_the_way(pod)).filter_map(|pod| {
            let (deployment, hash) = (self.view.deployment.as_ref()?, pod.labels.get(DETACHED)?);
            // If its own has been deleted meanwhile, the pod is a victim.
            let set = deployment.replica_sets.iter().find(|set| set.hash.as_ref() == Some(hash))?;
            Some(Action::Reattach {
                pod: pod.name.clone(),
                uid: pod.uid.clone(),
                hash: hash.clone(),
                to: set.owner.clone(),
            })
        })
    }
}
