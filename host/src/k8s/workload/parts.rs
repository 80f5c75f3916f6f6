//! What is asked for and what is found when a workload is read.

use crate::domain::model::{Kind, Owner, Pods, Selector, Time, View};

#[derive(Clone)]
pub struct Parts {
    pub owner: Owner,
    pub kind: Kind,
    pub pods: Pods,
}

impl Parts {
    pub fn of(owner: &Owner, pods: Pods) -> Self {
        Self { owner: owner.clone(), kind: Kind::Other, pods }
    }

    /// A view with no policies, claims or neighbours.
    pub fn into_view(self, now: Time) -> View {
        let Self { owner, kind, pods } = self;
        View { now, owner, kind, pods, ..View::default() }
    }

    pub fn is_selected_by(&self, selector: &Selector) -> bool {
        self.pods.any_matches(selector) || self.kind.would_have(selector)
    }

    pub fn is_deleting(&self) -> bool {
        self.kind.is_deleting()
    }

    /// Whether this very owner is there, and is not being deleted.
    pub fn is_still(&self, owner: &Owner) -> bool {
        self.owner.uid == owner.uid && !self.is_orphaned() && !self.is_deleting()
    }

    /// Whether the owner has gone, so that any pods are those that it left behind.
    pub fn is_orphaned(&self) -> bool {
        self.kind.is_other() && (self.owner.is_stateful_set() || self.owner.is_deployment())
    }
}

impl From<&View> for Parts {
    fn from(View { owner, kind, pods, .. }: &View) -> Self {
        Self { owner: owner.clone(), kind: kind.clone(), pods: pods.clone() }
    }
}

/// How to find a workload's pods.
#[derive(Default)]
pub struct Lookup {
    /// The selector that a StatefulSet or Deployment of this name was last seen with.
    pub set_selector: Option<Selector>,
    /// For an owner that the host cannot read, or that has gone.
    pub selectors: Vec<Selector>,
    /// Pods to read one by one if no selector finds them.
    pub names: Vec<String>,
}
