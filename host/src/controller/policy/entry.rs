//! The policies as they bear on one namespace at one moment, and so on its workloads.

use std::sync::Arc;

use super::state::{Latest, PolicyState};
use crate::config::names::cluster_policy_of;
use crate::config::policy::Mode;
use crate::domain::model::{Labels, Rule, RuleState};
use crate::domain::text;
use crate::k8s::workload::Parts;
use crate::plugin::sandbox::Policy;

pub struct Entry {
    /// As a Guard has it.
    pub name: String,
    pub state: Arc<PolicyState>,
    /// It has a ConfigMap, and both it and the install cover the namespace. Otherwise it only ends what it began.
    pub applies: bool,
}

impl Entry {
    pub fn is_of_cluster(&self) -> bool {
        cluster_policy_of(&self.name).is_some()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.state.selector().is_some_and(|selector| selector.matches(labels))
    }

    /// The version in force, with calls that see and reach only this namespace.
    pub fn policy_in(&self, namespace: &str) -> Option<Arc<Policy>> {
        let policy = self.state.in_force.as_ref()?;
        Some(if self.is_of_cluster() { Arc::new(policy.confined_to(namespace, &self.name)) } else { policy.clone() })
    }

    /// Whether this version is in force here.
    pub fn is_at(&self, digest: &str) -> bool {
        self.applies && self.state.in_force.as_ref().is_some_and(|policy| policy.digest == digest)
    }

    /// Whether it has a say over workloads, and not only over single pods.
    pub fn concerns_workloads(&self) -> bool {
        self.applies && (self.state.abilities.holds() || self.state.abilities.repair)
    }

    pub fn takes_out_of_service(&self) -> bool {
        self.state.in_force.as_ref().is_some_and(|policy| policy.spec.while_leaving.out_of_service)
    }

    /// One that will not load keeps any shared budget that it had.
    pub fn may_share(&self) -> bool {
        let shares = |policy: &Arc<Policy>| policy.spec.mode != Mode::Observe && policy.spec.sharing().is_some();
        self.concerns_workloads() && self.state.in_force.as_ref().is_none_or(shares)
    }

    /// Whether it has a say over any pod that the workload has or would have.
    pub fn selects(&self, parts: &Parts) -> bool {
        let earlier = self.state.earlier_selector().map(|(selector, _)| selector);
        self.concerns_workloads() && self.state.selector().into_iter().chain(earlier).any(|it| parts.is_selected_by(it))
    }

    /// `is_listed` says whether the workload's Guard answers to it.
    fn rule(&self, parts: &Parts, is_listed: bool, paused: bool) -> Option<Rule> {
        let (PolicyState { in_force, outline, abilities, copy, .. }, name) = (&*self.state, &self.name);
        if let Some(policy) = in_force {
            let rule = policy.spec.rule_for(name, &policy.digest, *abilities, &parts.kind);
            let state = if self.selects(parts) { rule.state.clone() } else { RuleState::Retired };
            let bears = is_listed || state != RuleState::Retired;
            return bears.then(|| Rule { state: if paused { RuleState::Paused } else { state }, ..rule });
        }
        let asks_to_hold =
            self.applies && outline.mode != Mode::Observe && (is_listed || abilities.holds() && self.selects(parts));
        // A copy that will not load today may still owe a pod its drain.
        (asks_to_hold || is_listed && copy.is_some()).then(|| Rule {
            name: name.clone(),
            state: RuleState::Unusable(text::reason(self.state.latest.refusal().unwrap_or("it is loading"))),
            deployments: outline.deployments,
            holds_evictions: outline.listed_as(name).is_none_or(|it| it.needs_host),
            // Such pods belong to many teams. Only a copy could owe a drain to one that this version does not select.
            selector: outline.selector.clone().filter(|_| parts.owner.is_unreplaced() && copy.is_none()),
            ..Rule::default()
        })
    }
}

/// By name.
pub struct Entries(pub Vec<Entry>);

impl Entries {
    pub fn iter(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.iter().find(|entry| entry.name == name)
    }

    /// Whether planning must wait for a policy whose bearing is not yet known. `listed` are those of the Guard.
    pub fn are_unsettled(&self, listed: &[String]) -> bool {
        self.iter().any(|Entry { name, state, .. }| {
            state.latest == Latest::Unread || state.is_loading() && state.in_force.is_none() && listed.contains(name)
        })
    }

    pub fn rules(&self, parts: &Parts, listed: &[String], paused: bool) -> Vec<Rule> {
        self.iter().filter_map(|entry| entry.rule(parts, listed.contains(&entry.name), paused)).collect()
    }

    pub fn observers(&self, namespace: &str, parts: &Parts) -> Vec<Arc<Policy>> {
        let observing = self.iter().filter(|entry| entry.state.outline.mode == Mode::Observe && entry.selects(parts));
        observing.filter_map(|entry| entry.policy_in(namespace)).collect()
    }
}
