//! The kinds of workload, with what the host has read of each.

use std::sync::Arc;

use super::{Deployment, Labels, Millis, Selector, Set, Strategy};

/// A selector that names one pod is tried on this many of a set's ordinals.
const MAX_ORDINALS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub enum Kind {
    /// Its pods have ordinals and claims, and each is replaced by one of the same name.
    StatefulSet(Arc<Set>),
    /// A Deployment, or a ReplicaSet that has none. Any new pod may take the place of any that left.
    Deployment(Arc<Deployment>),
    /// An owner that the host cannot read, or that has gone and left its pods. It has no surplus and no rollouts.
    #[default]
    Other,
}

impl Kind {
    pub fn set(&self) -> Option<&Set> {
        if let Self::StatefulSet(set) = self { Some(set) } else { None }
    }

    pub fn set_mut(&mut self) -> Option<&mut Set> {
        if let Self::StatefulSet(set) = self { Some(Arc::make_mut(set)) } else { None }
    }

    pub fn deployment(&self) -> Option<&Deployment> {
        if let Self::Deployment(deployment) = self { Some(deployment) } else { None }
    }

    pub fn is_other(&self) -> bool {
        matches!(self, Self::Other)
    }

    /// Counts changes to its spec.
    pub fn generation(&self) -> Option<i64> {
        self.set().map(|set| set.generation).or(self.deployment().map(|it| it.generation))
    }

    pub fn selector(&self) -> Option<&Selector> {
        self.set().map(|set| &set.selector).or(self.deployment().map(|it| &it.selector))
    }

    pub fn template_labels(&self) -> Option<&Labels> {
        self.set().map(|set| &set.template_labels).or(self.deployment().map(|it| &it.template_labels))
    }

    /// How long a pod must have been ready to count as available.
    pub fn min_ready(&self) -> Millis {
        self.set().map(|set| set.min_ready).or(self.deployment().map(|it| it.min_ready)).unwrap_or(0)
    }

    pub fn is_deleting(&self) -> bool {
        self.set().is_some_and(|set| set.deleting) || self.deployment().is_some_and(|it| it.deleting)
    }

    /// Whether it no longer wants a pod of this ordinal.
    pub fn is_out_of_range(&self, ordinal: Option<u32>) -> bool {
        self.set().zip(ordinal).is_some_and(|(set, ordinal)| !set.range().contains(&ordinal))
    }

    /// Whether its controller leaves it to someone else to delete outdated pods.
    pub fn updates_on_delete(&self) -> bool {
        self.set().is_some_and(|set| set.strategy == Strategy::OnDelete && set.unknown_strategy.is_none())
    }

    /// Whether its controller has yet to say which pods are outdated.
    pub fn revision_is_unknown(&self) -> bool {
        self.set().is_some_and(|set| set.update_revision.is_none())
    }

    /// Whether the selector matches any pod that it would make.
    pub fn would_have(&self, selector: &Selector) -> bool {
        let tried = if selector.names_a_pod() { MAX_ORDINALS } else { 1 };
        match self {
            Self::StatefulSet(set) => {
                (set.first_ordinal..=set.range().end).take(tried).any(|n| selector.matches(&set.labels_of(n)))
            }
            Self::Deployment(it) => it.owner.is_deployment() && selector.matches(&it.template_labels),
            Self::Other => false,
        }
    }
}
