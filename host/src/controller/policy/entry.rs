//! What is known of one policy: its ConfigMap, its last good version, and what is wrong.

use std::sync::Arc;

use tokio::sync::Notify;

use super::pending::Pending;
use crate::config::policy::{Mode, Outline};
use crate::domain::model::{Interfaces, Kind, Labels, Rule, RuleState, Selector, Sharing, Time};
use crate::domain::plan::POLICY_ARRIVES;
use crate::domain::text;
use crate::k8s::Observation;
use crate::plugin::sandbox::Policy;
use crate::support::sync::now;

const MAX_OBSERVED: usize = 10;

#[derive(Default)]
pub struct Entry {
    /// The ConfigMap's UID and version. None once it has gone.
    pub config_map: Option<(String, String)>,
    /// A version that the loader has yet to take.
    pub pending: Option<Pending>,
    /// Cuts short the wait before a load is tried again.
    pub edited: Arc<Notify>,
    /// Whether it has one of the places that `--max-policies` allows. A stored policy keeps its own over a restart.
    pub counted: bool,
    pub good: Option<Arc<Policy>>,
    /// What can be told of the latest version without compiling it. None until it has been looked at.
    pub outline: Option<(Outline, Interfaces)>,
    /// The selector that an edit replaced, and until when it still counts.
    pub earlier: Option<(Selector, Time)>,
    pub loading: bool,
    /// Whether one attempt to load it has run its course.
    pub attempted: bool,
    /// The version of the ConfigMap that was last accepted or refused.
    pub judged: String,
    /// Why that version is refused.
    pub error: Option<String>,
    /// The digest of the last good version, as kept in the host's namespace.
    pub copy: Option<String>,
    /// Why that copy could not be written.
    pub copy_error: Option<String>,
    /// The install leaves its namespace alone, so it only ends what it began.
    pub excluded: bool,
    /// The latest things that it would have done in observe mode, oldest first.
    pub observed: Vec<Observation>,
    /// For a cluster policy, how many pods its own watch finds here, or at home in all the namespaces that it covers.
    pub found: usize,
    /// For a cluster policy, whether this namespace has a status of it.
    pub is_reported: bool,
}

impl Entry {
    pub fn note(&mut self, observation: Observation) {
        self.observed.push(observation);
        self.observed.sort_by_key(|observation| observation.at);
        self.observed.drain(..self.observed.len().saturating_sub(MAX_OBSERVED));
    }

    pub fn selector(&self) -> Option<&Selector> {
        match &self.good {
            Some(policy) => Some(&policy.spec.selector),
            None => self.outline.as_ref()?.0.selector.as_ref(),
        }
    }

    /// A release may rename a label in the policy just before it does in the workload, which must not be freed between.
    pub fn earlier_selector(&self) -> Option<&Selector> {
        self.earlier.as_ref().filter(|(_, until)| now() < *until).map(|(selector, _)| selector)
    }

    pub fn earlier_selector_lapses_at(&self) -> Option<Time> {
        self.earlier.as_ref().map(|(_, until)| *until).filter(|until| now() < *until)
    }

    pub fn put_in_force(&mut self, policy: Arc<Policy>) {
        let earlier = self.good.as_ref().map(|good| &good.spec.selector).filter(|it| **it != policy.spec.selector);
        self.earlier = earlier.map(|selector| (selector.clone(), now() + POLICY_ARRIVES)).or(self.earlier.take());
        self.good = Some(policy);
    }

    /// The version that counts, if its plugin holds pods or may.
    pub fn holding_version(&self) -> Option<Outline> {
        let (outline, abilities) = match &self.good {
            Some(policy) => (Outline::from(&policy.spec), policy.abilities),
            None => self.outline.clone()?,
        };
        (abilities.holds() && self.concerns_workloads()).then_some(outline)
    }

    pub fn namespace_selector(&self) -> Option<&Selector> {
        match &self.good {
            Some(policy) => policy.spec.namespace_selector.as_ref(),
            None => self.outline.as_ref()?.0.namespace_selector.as_ref(),
        }
    }

    /// How the workloads that it selects share its budget, if they do.
    pub fn sharing(&self) -> Option<&Sharing> {
        self.live().filter(|policy| policy.spec.mode != Mode::Observe && self.concerns_workloads())?.spec.sharing()
    }

    /// One that will not load keeps any shared budget that it had.
    pub fn may_share(&self) -> bool {
        self.sharing().is_some() || self.good.is_none() && self.concerns_workloads()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.selector().is_some_and(|selector| selector.matches(labels))
    }

    /// The version in force, while its ConfigMap exists.
    pub fn live(&self) -> Option<&Arc<Policy>> {
        self.good.as_ref().filter(|_| self.config_map.is_some() && !self.excluded)
    }

    /// Whether it has a say over workloads, and not only over single pods.
    pub fn concerns_workloads(&self) -> bool {
        let abilities = self.good.as_ref().map(|policy| policy.abilities).or(self.outline.as_ref().map(|o| o.1));
        self.config_map.is_some()
            && !self.excluded
            && abilities.is_some_and(|abilities| abilities.holds() || abilities.repair)
    }

    /// How it bears on a workload that it `selects`, or whose Guard `lists` it.
    pub fn rule(&self, name: &str, selects: bool, lists: bool, kind: &Kind, paused: bool) -> Option<Rule> {
        let applies = selects && self.concerns_workloads();
        if let Some(policy) = &self.good {
            let mut rule = policy.spec.rule_for(name, &policy.digest, policy.abilities, kind);
            if !applies {
                rule.state = RuleState::Retired;
            }
            let bears = lists || rule.state != RuleState::Retired;
            if paused {
                rule.state = RuleState::Paused;
            }
            return bears.then_some(rule);
        }
        let outline = self.outline.as_ref().filter(|_| self.config_map.is_some());
        let asks_to_hold = outline.is_some_and(|(outline, abilities)| {
            outline.mode != Mode::Observe && (lists || applies && abilities.holds())
        });
        // A copy that will not load today may still owe a pod its drain.
        let owes = lists && self.copy.is_some();
        let why = text::reason(self.error.as_deref().unwrap_or("it is loading"));
        (asks_to_hold || owes).then(|| Rule {
            name: name.into(),
            state: RuleState::Unusable(why),
            deployments: outline.map(|(outline, _)| outline.deployments).unwrap_or_default(),
            holds_evictions: outline.and_then(|(outline, _)| outline.listed_as(name)).is_none_or(|it| it.needs_host),
            ..Rule::default()
        })
    }
}
