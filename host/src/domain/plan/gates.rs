//! Which policies a Guard answers to, and what its gates enforce. A policy that has gone keeps its say until it has
//! ended what it began.

use std::sync::Arc;

use super::planner::Planner;
use super::procedure::Procedure;
use super::times::POLICY_ARRIVES;
use super::{Hold, Memory};
use crate::domain::model::*;

/// Holds a workload for a policy whose ConfigMap is being written, before any host can have loaded it. If admission
/// refuses it, the rest of the same `kubectl apply` still goes ahead, so the workload is held all the same.
pub fn expect_policy(view: &View, ledger: &Ledger, policy: &ListedPolicy, refusal: Option<&str>) -> Ledger {
    let memory = Memory::default();
    let mut planner = Planner::new(view, ledger.clone(), &memory);
    // The fix may come under another name, as from a generator of ConfigMaps.
    planner.ledger.forget_refused(|_| refusal.is_none());
    planner.ledger.refused.extend(refusal.map(|why| (policy.name.clone(), why.into())));
    planner.ledger.expected.insert(policy.name.clone(), view.now + POLICY_ARRIVES);
    planner.ledger.gates.holds = true;
    planner.ledger.gates.holds_evictions |= policy.needs_host;
    planner.ledger.holds_surplus |= policy.holds_deployments && view.owner.has_replica_sets();
    planner.ledger.selectors.clear();
    planner.fill_gates();
    // A scale-down in the same apply comes before any watch has seen the set.
    if ledger.policies.is_empty() && ledger.set_generation.is_none() {
        planner.note_retention();
    }
    // The view has only the pods that this policy selects.
    let unlisted: Vec<String> = ledger.gates.pods.iter().filter(|name| view.pod(name).is_none()).cloned().collect();
    planner.ledger.gates.pods.extend(unlisted);
    // Until it has loaded, no "go" of the other policies is enough.
    planner.procedures.iter_mut().for_each(Procedure::withdraw_go);
    planner.to_ledger()
}

impl Planner<'_> {
    pub fn settle_gates(&mut self) {
        self.forget_expected_policies();
        let expecting = !self.ledger.expected.is_empty();
        let bound: Vec<&Rule> = (self.view.rules.iter())
            .filter(|rule| rule.state != RuleState::Retired || self.has_unfinished_work(rule))
            .collect();
        let holding = || bound.iter().filter(|rule| rule.abilities.holds());
        // The gates stay up until no undrained claim hangs on a pod that has gone.
        let is_owed = self.ledger.gates.holds && self.has_claims_at_risk();
        // Nothing else would remove a detached pod whose ReplicaSet has gone.
        let has_stray = self.victims.all.iter().any(|(pod, _)| pod.is_detached());
        let holds = expecting || holding().next().is_some() || is_owed || has_stray;
        self.ledger.gates.holds = holds;
        self.ledger.gates.holds_evictions =
            holding().any(|rule| rule.holds_evictions) || expecting && self.ledger.gates.holds_evictions;
        self.ledger.holds_surplus = self.view.owner.has_replica_sets()
            && (holding().any(|rule| rule.deployments.holds()) || expecting && self.ledger.holds_surplus);
        self.ledger.rolls_on_delete = self.kind.updates_on_delete()
            && holding().any(|rule| rule.rolls_on_delete && rule.state != RuleState::Retired);
        let selectors: Option<Vec<Selector>> = holding().map(|rule| rule.selector.clone()).collect();
        self.ledger.selectors = selectors.filter(|_| !expecting).unwrap_or_default();
        self.fill_gates();
        self.ledger.max_unavailable = bound.iter().map(|rule| rule.budget_of(self.kind.desired())).min().unwrap_or(1);
        self.ledger.policies = bound.iter().map(|rule| rule.name.clone()).collect();
    }

    /// The gates know a StatefulSet's pods and claims by their names, which a successor will take over.
    fn fill_gates(&mut self) {
        if let Some(templates) = self.kind.claim_templates() {
            (self.ledger.gates.claim_templates, self.ledger.gates.pods) = (templates.to_vec(), Vec::new());
        }
        if self.view.owner.is_stateful_set() {
            return;
        }
        let is_guarded = |pod: &&Arc<Pod>| self.ledger.guards(pod) || self.current(&pod.name).is_some();
        let (guarded, others): (Vec<_>, Vec<_>) = self.view.pods.iter().partition(is_guarded);
        let names = |pods: Vec<&Arc<Pod>>| pods.iter().map(|pod| pod.name.clone()).collect();
        (self.ledger.gates.pods, self.ledger.unselected) = (names(guarded), names(others));
    }

    /// Each has either arrived, or was never written after all.
    fn forget_expected_policies(&mut self) {
        // The version that has loaded may be the one before an edit of `deployments`.
        let is_earlier = self.ledger.holds_surplus && !self.rules_in_force().any(|rule| rule.deployments.holds());
        let has_arrived =
            |name: &str| !is_earlier && self.rules_in_force().any(|rule| rule.name == name && rule.abilities.holds());
        let holds_a_departure = |name: &str| self.ledger.refused.contains_key(name) && self.has_departures();
        let mut expected = self.ledger.expected.clone();
        expected.retain(|name, until| !has_arrived(name) && (!self.reached(*until) || holds_a_departure(name)));
        self.ledger.refused.retain(|name, _| expected.contains_key(name));
        self.ledger.expected = expected;
    }

    /// A Deployment's rollout has begun even while it waits for a new pod, and none of the old is due.
    fn has_departures(&self) -> bool {
        let outdated = self.view.pods.iter().filter(|pod| pod.is_staying() && self.kind.is_outdated(pod));
        outdated.chain(self.due_pods().iter().map(|due| due.pod)).any(|pod| !pod.is_released())
    }

    pub fn expected_hold(&self) -> Option<Hold> {
        match self.ledger.refused.first_key_value() {
            Some((policy, why)) => Some(Hold::PolicyRefused { policy: policy.clone(), why: why.clone() }),
            None => self.ledger.expected.keys().next().cloned().map(Hold::PolicyExpected),
        }
    }

    fn has_unfinished_work(&self, rule: &Rule) -> bool {
        let votes = |p: &Procedure| p.votes.iter().any(|v| v.policy == rule.name && v.verdict != Verdict::Done);
        let is_owed = |pod: &Arc<Pod>| {
            self.is_surplus(pod) && rule.selects(pod) && rule.causes.contains(self.removal_cause(pod.ordinal))
        };
        self.ledger.policies.contains(&rule.name)
            && rule.abilities.removal
            && (self.view.pods.iter().any(is_owed) || self.procedures.iter().any(|p| p.takes_budget() && votes(p)))
    }

    fn has_claims_at_risk(&self) -> bool {
        self.view.claims.iter().any(|claim| self.is_orphaned(claim))
    }

    /// A release belongs to one cause, so one that finds none does not wait for the next.
    pub fn note_unused_releases(&mut self) {
        let mut released = self.view.pods.iter().filter(|pod| pod.is_staying() && pod.is_released()).peekable();
        let due = if released.peek().is_some() { self.due_pods() } else { Vec::new() };
        let unused = released.filter(|pod| !due.iter().any(|due| due.pod.uid == pod.uid));
        let since = |uid: &String| self.ledger.unused_releases.get(uid).copied().unwrap_or(self.view.now);
        self.ledger.unused_releases = unused.map(|pod| (pod.uid.clone(), since(&pod.uid))).collect();
    }
}
