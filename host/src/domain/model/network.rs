//! What else goes by the labels of a namespace's pods.

use std::sync::Arc;

use super::{Labels, Selector};

#[derive(Debug, Default)]
pub struct Network {
    pub services: Vec<Arc<Service>>,
    /// The selectors of NetworkPolicies that can match its pods, whichever namespace the policy is in.
    pub rules: Vec<NetworkRule>,
    pub autoscalers: Vec<Arc<Autoscaler>>,
}

/// One that has a selector.
#[derive(Debug, Default, PartialEq)]
pub struct Service {
    pub name: String,
    pub selector: Labels,
    pub is_headless: bool,
}

impl Service {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

/// The pods to which a NetworkPolicy applies, or those that it names as peers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkRule {
    /// The policy's name, with its namespace if that is another.
    pub policy: String,
    pub pods: Selector,
}

/// A HorizontalPodAutoscaler of a Deployment. It counts every pod that the Deployment's selector matches.
#[derive(Debug, Default, PartialEq)]
pub struct Autoscaler {
    pub name: String,
    pub deployment: String,
    pub goes_by_memory: bool,
}
