//! All that is known of one policy. Its loader alone writes this, and everyone else reads it from a channel.

use std::sync::Arc;

use crate::config::policy::Outline;
use crate::domain::model::{Interfaces, Selector, Time};
use crate::domain::plan::POLICY_ARRIVES;
use crate::plugin::sandbox::Policy;
use crate::support::sync::now;

/// How the latest version stands.
#[derive(Clone, Default, PartialEq)]
pub enum Latest {
    /// No version is in force, and nobody knows yet which pods this one selects.
    #[default]
    Unread,
    Loading,
    Accepted,
    Refused(String),
    Deleted,
}

impl Latest {
    pub fn refusal(&self) -> Option<&str> {
        if let Self::Refused(why) = self { Some(why) } else { None }
    }
}

#[derive(Clone, Default)]
pub struct PolicyState {
    /// The UID and the version of its ConfigMap, if it has one.
    pub config_map: Option<(String, String)>,
    pub latest: Latest,
    /// The last good version. It outlives its ConfigMap, to end what it began.
    pub in_force: Option<Arc<Policy>>,
    /// These two are of the version in force, or else what can be told of the latest without compiling it.
    pub outline: Outline,
    pub abilities: Interfaces,
    /// The selector that an edit replaced, and until when it still counts.
    pub earlier: Option<(Selector, Time)>,
    /// The digest of the version that is kept in the host's namespace.
    pub copy: Option<String>,
    /// Why that copy could not be written.
    pub copy_error: Option<String>,
}

impl PolicyState {
    /// Takes up a new version of the ConfigMap, or its absence.
    pub fn begin(&mut self, config_map: Option<(String, String)>) {
        // A deleted policy's copy may be going at this moment.
        self.copy.take_if(|_| self.latest == Latest::Deleted);
        self.latest = if config_map.is_some() && self.in_force.is_none() { Latest::Unread } else { Latest::Loading };
        self.config_map = config_map;
    }

    pub fn put_in_force(&mut self, policy: Arc<Policy>) {
        let earlier = self.in_force.as_ref().map(|it| &it.spec.selector).filter(|it| **it != policy.spec.selector);
        self.earlier = earlier.map(|selector| (selector.clone(), now() + POLICY_ARRIVES)).or(self.earlier.take());
        (self.outline, self.abilities) = (Outline::from(&policy.spec), policy.abilities);
        self.in_force = Some(policy);
    }

    pub fn selector(&self) -> Option<&Selector> {
        self.outline.selector.as_ref()
    }

    /// A release may rename a label in the policy just before it does in the workload, which must not be freed between.
    pub fn earlier_selector(&self) -> Option<&(Selector, Time)> {
        self.earlier.as_ref().filter(|(_, until)| now() < *until)
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.latest, Latest::Unread | Latest::Loading)
    }
}
