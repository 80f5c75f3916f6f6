//! The budget of a Deployment, which may have more pods than it wants. So it is not the pods that are down that count,
//! but how far those that really serve fall short. A pod that is being prepared does not serve.

use std::collections::BTreeSet;

use super::Hold;
use super::budget::Stage;
use super::planner::Planner;
use super::times::UNDO_SHOWS;
use crate::domain::model::*;

impl Planner<'_> {
    /// The names that count against the budget, and how many more pods are missing.
    pub fn shortfall(&self, stage: Stage, except: Option<&Pod>, patience: Option<Millis>) -> (BTreeSet<&str>, usize) {
        let mut names = self.busy_for(stage, patience);
        names.retain(|name| except.is_none_or(|pod| pod.name != *name));
        let serving = self.serving(&names).count();
        let short = self.kind.desired().saturating_sub(serving);
        // The pods that have gone say best who is to blame, and then those that are not up.
        let awaited = self.at_work().filter(|p| self.staying_pod(p).is_none()).map(|p| p.pod.as_str());
        for name in self.down().chain(awaited) {
            if names.len() >= short {
                break;
            }
            names.insert(name);
        }
        let missing = short.saturating_sub(names.len());
        (names, missing)
    }

    fn serving<'s>(&'s self, busy: &'s BTreeSet<&str>) -> impl Iterator<Item = &'s str> {
        let available = self.view.pods.iter().filter(|pod| self.is_available(pod) && !pod.is_released());
        available.map(|pod| pod.name.as_str()).filter(|name| !busy.contains(name))
    }

    pub fn down(&self) -> impl Iterator<Item = &str> {
        self.view.pods.iter().filter(|pod| pod.is_staying() && !self.is_available(pod)).map(|pod| pod.name.as_str())
    }

    /// The newest pod that is not up, with what keeps it down if that shows.
    fn awaited(&self) -> Option<String> {
        let pod = self.down().filter_map(|name| self.view.pod(name)).max_by_key(|pod| pod.created_at)?;
        let waiting = pod.containers.iter().find_map(|container| match &container.state {
            ContainerState::Waiting(reason) if !reason.is_empty() => Some(reason.as_str()),
            _ => None,
        });
        Some(match waiting.or(pod.node.is_none().then_some("not scheduled")) {
            Some(why) => format!("{} ({why})", pod.name),
            None => pod.name.clone(),
        })
    }

    /// Many apps fail their probe while they drain, and for a moment after the undo. Such a pod is not broken.
    pub fn could_serve(&self, pod: &Pod) -> bool {
        let undoing = self.procedures.iter().filter(|p| p.uid == pod.uid && !p.was_down).map(|p| &p.account);
        let undone = self.ledger.history.iter().filter(|past| past.uid == pod.uid).map(|past| &past.account);
        let mut called_off_at = undoing.chain(undone).filter_map(|account| account.held_until);
        pod.ready
            || self.under_way(pod).is_some_and(|procedure| !procedure.was_down)
            || called_off_at.any(|at| !self.reached(at + UNDO_SHOWS))
    }

    pub fn none_serves(&self) -> bool {
        self.serving(&self.busy(Stage::Start)).next().is_none()
    }

    /// Holds a pod without which fewer would serve than its kind of departure allows.
    pub fn floor_hold(&self, pod: &Pod, cause: Cause, stage: Stage) -> Option<Hold> {
        let (deployment, desired) = (self.view.deployment.as_ref()?, self.kind.desired());
        let may_lack = match cause {
            _ if self.is_overdue(&pod.uid) || self.is_recreated(pod) => return None,
            _ if pod.is_detached() => 0,
            Cause::Rollout => deployment.max_unavailable? as usize,
            // A rollout's victim is not detached, since its replacement has been made already.
            Cause::Eviction | Cause::Deletion if self.replaces_first() && self.victims.cause_of(pod).is_some() => {
                deployment.max_unavailable? as usize
            }
            // The victim itself takes one place in the budget.
            Cause::ScaleDown => self.max_unavailable() - 1,
            _ => return None,
        };
        let busy = self.busy(stage);
        let others = self.serving(&busy).filter(|name| *name != pod.name).count();
        let (floor, awaited) = (desired.saturating_sub(may_lack), self.awaited());
        (others < floor).then(|| match pod.is_detached() {
            true => Hold::ReplacementFirst(awaited),
            false => Hold::Floor { floor, awaited },
        })
    }

    /// What keeps a Deployment from working as its policies ask.
    pub fn deployment_problems(&self) -> Vec<String> {
        let Some(deployment) = self.view.deployment.as_ref().filter(|_| self.ledger.holds_surplus) else {
            return Vec::new();
        };
        let rolls = self.victims.all.iter().any(|(_, cause)| *cause == Cause::Rollout);
        let late = deployment.missed_deadline.filter(|_| rolls).map(|seconds| {
            format!(
                "its rollout has outlasted progressDeadlineSeconds ({seconds}), so Kubernetes reports it as failed; it \
                 carries on, and the setting should be longer than a drain"
            )
        });
        Vec::from_iter(late)
    }
}
