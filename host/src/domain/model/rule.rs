//! What the planner knows of a policy.

use super::{Cause, Causes, DeploymentMode, Labels, Millis, Pod, Selector, Window};

/// A policy, as it bears on one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: String,
    pub digest: String,
    pub state: RuleState,
    pub abilities: Interfaces,
    /// The causes that it is asked about.
    pub causes: Causes,
    pub max_unavailable: MaxUnavailable,
    pub sharing: Option<Sharing>,
    pub windows: Vec<Window>,
    pub while_leaving: Labels,
    /// `whileLeaving.outOfService`.
    pub out_of_service: bool,
    /// Whether a Deployment's pod takes budget even while as many others serve as are wanted.
    pub counts_replaced: bool,
    pub deadline: Option<Deadline>,
    pub holds_evictions: bool,
    /// The pods that it is asked about. None for all, as in a StatefulSet or where it selects the template.
    pub selector: Option<Selector>,
    pub deployments: DeploymentMode,
    /// `onDelete: roll`.
    pub rolls_on_delete: bool,
}

impl Default for Rule {
    /// A removal policy with every key left out.
    fn default() -> Self {
        Self {
            name: String::new(),
            digest: String::new(),
            state: RuleState::Active,
            abilities: Interfaces { removal: true, ..Interfaces::default() },
            causes: Causes::default(),
            max_unavailable: MaxUnavailable::Pods(1),
            sharing: None,
            windows: Vec::new(),
            while_leaving: Labels::new(),
            out_of_service: false,
            counts_replaced: true,
            deadline: None,
            holds_evictions: true,
            selector: None,
            deployments: DeploymentMode::Hold,
            rolls_on_delete: false,
        }
    }
}

impl Rule {
    /// Whether it has a say in the procedures of this cause.
    pub fn votes_on(&self, cause: Cause) -> bool {
        self.abilities.removal
            && if cause == Cause::ScaleUp { self.abilities.joining } else { self.causes.contains(cause) }
    }

    pub fn is_retired(&self) -> bool {
        self.state == RuleState::Retired
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(&pod.labels))
    }

    pub fn why_unusable(&self) -> Option<&str> {
        match &self.state {
            RuleState::Unusable(why) => Some(why),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxUnavailable {
    Pods(u32),
    Percent(u32),
}

impl MaxUnavailable {
    pub fn of(self, pods: usize) -> u32 {
        match self {
            Self::Pods(count) => count,
            Self::Percent(percent) => u32::try_from(pods as u64 * u64::from(percent) / 100).unwrap_or(u32::MAX).max(1),
        }
    }
}

/// One budget for all the workloads that the policy selects.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default, expecting = "a mapping, such as {} or {byLabel: zone}")]
pub struct Sharing {
    /// Only pods with one value of this label are down at a time. It is the pod's label, or else its node's.
    pub by_label: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RuleState {
    Active,
    Paused,
    /// Deleted, only observing, or no longer matching. It ends what it began.
    Retired,
    /// It cannot be asked, for this reason, so it holds every pod.
    Unusable(String),
}

/// The interfaces that a plugin exports, or those of them that a policy answers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interfaces {
    pub settings: bool,
    pub removal: bool,
    pub preview: bool,
    pub order: bool,
    pub cleanup: bool,
    pub repair: bool,
    pub joining: bool,
    /// It prepares and finishes a departure without looking at the workload's other pods.
    pub ignores_peers: bool,
}

impl Interfaces {
    /// Whether the workload's pods must be held for the plugin to have its say.
    pub fn holds(self) -> bool {
        self.removal || self.order
    }

    pub fn decides_anything(self) -> bool {
        self.holds() || self.cleanup || self.repair
    }

    pub fn without(self, other: Self) -> Self {
        Self {
            settings: self.settings && !other.settings,
            removal: self.removal && !other.removal,
            preview: self.preview && !other.preview,
            order: self.order && !other.order,
            cleanup: self.cleanup && !other.cleanup,
            repair: self.repair && !other.repair,
            joining: self.joining && !other.joining,
            ignores_peers: self.ignores_peers || other.ignores_peers,
        }
    }

    pub fn names(self) -> Vec<&'static str> {
        let Self { settings, removal, preview, order, cleanup, repair, joining, .. } = self;
        let names = ["removal", "preview", "order", "cleanup", "repair", "joining", "settings"];
        (names.into_iter().zip([removal, preview, order, cleanup, repair, joining, settings]))
            .filter_map(|(name, exported)| exported.then_some(name))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline {
    pub after: Millis,
    pub releases: bool,
    pub causes: Causes,
}
