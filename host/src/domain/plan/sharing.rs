//! A budget that several workloads share, beside each one's own. It holds only pods that are up.
//!
//! Each workload has its own Guard, so no one write can take a share. A procedure is therefore stored as unconfirmed,
//! and the other Guards are then read again. Of two workloads that take the last share at once, at least one sees the
//! other, and drops its procedure before anything has been done.

use std::collections::BTreeSet;

use super::Hold;
use super::budget::Stage;
use super::planner::Planner;
use super::procedure::Procedure;
use super::times::LABEL_ARRIVES;
use crate::domain::model::*;

/// No cluster has as many pods.
const MAX_MISSING: usize = 200_000;

/// A pod that counts against a shared budget.
pub struct Down {
    name: String,
    /// With none, it is a zone of its own.
    zone: Option<String>,
}

impl Planner<'_> {
    pub fn settle_shared_budgets(&mut self) {
        let budget = |rule: &Rule| {
            let by_label = rule.sharing.as_ref()?.by_label.clone();
            let desired = self.peers(&rule.name).chain([&*self]).map(|workload| workload.kind.desired()).sum();
            Some(SharedBudget { policy: rule.name.clone(), max_unavailable: rule.budget_of(desired), by_label })
        };
        self.ledger.shared = self.rules_in_force().filter_map(budget).collect();
    }

    /// Whether the pod can leave only with a share of each such budget.
    pub fn needs_share(&self, pod: &Pod) -> bool {
        !self.ledger.shared.is_empty() && pod.ready && !self.must_follow(pod)
    }

    pub fn shared_hold(&self, pod: &Pod, stage: Stage) -> Option<Hold> {
        self.ledger.shared.iter().filter(|_| self.needs_share(pod)).find_map(|budget| {
            let (policy, down) = (budget.policy.clone(), self.down_in(budget, pod, stage));
            if let Some(hold) = budget.by_label.as_ref().and_then(|label| self.zone_hold(&policy, label, pod, &down)) {
                return Some(hold);
            }
            let max = budget.max_unavailable.max(1) as usize;
            let taken_by = || down.iter().map(|down| down.name.clone()).collect();
            (down.len() >= max).then(|| Hold::SharedBudget { policy, max, taken_by: taken_by() })
        })
    }

    fn zone_hold(&self, policy: &str, label: &str, pod: &Pod, down: &[Down]) -> Option<Hold> {
        let own = self.zone_of(&pod.name, label);
        let other = down.iter().find(|down| own.is_none() || down.zone != own)?;
        // No watch tells of a node's new label.
        if own.is_none() || other.zone.is_none() {
            self.reached(self.view.now + LABEL_ARRIVES);
        }
        let zone = other.zone.as_ref().map_or(format!("pods with no {label}"), |zone| format!("{label}={zone}"));
        let down = down.iter().filter(|down| down.zone == other.zone).map(|down| down.name.clone()).collect();
        Some(Hold::OtherZone { policy: policy.into(), zone, down })
    }

    /// All that count against this pod, in its own workload and in the others.
    pub fn down_in(&self, budget: &SharedBudget, pod: &Pod, stage: Stage) -> Vec<Down> {
        let patience = self.patience_of(pod);
        let (mut names, missing) = self.unavailable(stage, Some(pod), patience);
        names.remove(pod.name.as_str());
        let mut down = self.with_zones(budget, names, missing);
        let since = self.procedures.iter().find(|p| stage == Stage::Go(p.id)).map(|procedure| procedure.since);
        for peer in self.peers(&budget.policy) {
            let wins_ties = self.sort_key() < peer.sort_key();
            let stage = since.map_or(Stage::Start, |since| Stage::PeersGo { since, wins_ties });
            let (names, missing) = match peer.is_stranded() && self.is_stranded() {
                // Each would wait for ever for the pods that the other lacks.
                true => (peer.busy_for(stage, patience).into_iter().chain(peer.down()).collect(), 0),
                false => peer.unavailable(stage, None, patience),
            };
            down.extend(peer.with_zones(budget, names, missing));
            // One of its pods may be waiting out `minReadySeconds`.
            peer.wake.get().into_iter().for_each(|time| _ = self.reached(time));
        }
        down
    }

    /// Settles ties between workloads.
    pub fn sort_key(&self) -> (&str, &str) {
        (&self.view.owner.name, &self.view.owner.uid)
    }

    fn with_zones(&self, budget: &SharedBudget, names: BTreeSet<&str>, missing: usize) -> Vec<Down> {
        let label = budget.by_label.as_deref();
        let named = |name: &str| Down { name: name.into(), zone: label.and_then(|label| self.zone_of(name, label)) };
        let unnamed = |_| Down {
            name: format!("a missing pod of {}", self.view.owner.name),
            zone: label.and_then(|label| self.template_label(label)),
        };
        // Someone may ask for billions of replicas.
        let missing = missing.min(budget.max_unavailable.max(1) as usize).min(MAX_MISSING);
        names.into_iter().map(named).chain((0..missing).map(unnamed)).collect()
    }

    /// A pod that has gone, or has no node yet, is taken to be where its predecessor was.
    fn zone_of(&self, name: &str, label: &str) -> Option<String> {
        let pod = self.view.pod(name);
        let of_node = || self.view.node_labels.get(pod?.node.as_ref()?)?.get(label);
        let of_procedure = || {
            let is_its =
                |p: &&Procedure| p.pod == name || pod.is_some_and(|pod| p.successor.as_ref() == Some(&pod.uid));
            self.procedures.iter().rfind(is_its)?.zones.get(label).filter(|_| pod.is_none_or(|pod| pod.node.is_none()))
        };
        let known = pod.and_then(|pod| pod.labels.get(label)).or_else(of_node).or_else(of_procedure);
        known.cloned().or_else(|| self.template_label(label).filter(|_| pod.is_none()))
    }

    fn template_label(&self, label: &str) -> Option<String> {
        let of_set = self.view.set.as_ref().map(|set| &set.template_labels);
        of_set.or(self.view.deployment.as_ref().map(|it| &it.template_labels))?.get(label).cloned()
    }

    /// What a procedure keeps for when its pod has gone.
    pub fn zones_of(&self, pod: &Pod) -> Labels {
        let labels = self.ledger.shared.iter().filter_map(|budget| budget.by_label.as_ref());
        labels.filter_map(|label| Some((label.clone(), self.zone_of(&pod.name, label)?))).collect()
    }

    /// This is sound only on a view that was read after the ledger was stored.
    pub fn confirm_procedures(&mut self) {
        for index in (0..self.procedures.len()).rev() {
            let procedure = &self.procedures[index];
            if !procedure.unconfirmed {
                continue;
            }
            if self.staying_pod(procedure).is_some_and(|pod| self.shared_hold(pod, Stage::Start).is_some()) {
                self.procedures.remove(index);
                continue;
            }
            self.announce_start(&procedure.clone());
            self.procedures[index].unconfirmed = false;
            self.ledger.turn.iter_mut().for_each(|turn| turn.taken = turn.taken.saturating_add(1));
        }
    }
}
