//! A Deployment and its ReplicaSets, which want a number of pods and do not care which.

use std::sync::Arc;

use super::{Cause, DETACHED, Labels, Millis, Owner, Pod, Pods, Selector};

/// A ReplicaSet that has no Deployment is described as one, with itself as its only ReplicaSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    pub owner: Owner,
    pub generation: i64,
    pub deleting: bool,
    pub replicas: u32,
    pub selector: Selector,
    pub template_labels: Labels,
    /// A digest of its template.
    pub template: u64,
    pub min_ready: Millis,
    /// How many pods a rollout may leave it short of. None under `Recreate`.
    pub max_unavailable: Option<u32>,
    pub paused: bool,
    /// Its `progressDeadlineSeconds`, if its controller says that they have passed.
    pub missed_deadline: Option<u32>,
    /// Oldest first.
    pub replica_sets: Vec<Arc<ReplicaSet>>,
    /// None unless it is an Argo Rollout.
    pub release: Option<Release>,
}

/// Where an Argo Rollout stands. It wants several templates at once, and sizes each ReplicaSet exactly.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release {
    /// The hash of the template that is to have all the pods in the end. After an abort that is the stable one.
    pub target: Option<String>,
    /// The hash of the template that has been given up.
    pub aborted: Option<String>,
    /// The hashes of the templates that get traffic, if that is switched by template.
    pub routed: Option<Vec<String>>,
    /// How long it may make no progress before it fails, or aborts.
    pub progress_deadline: Millis,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplicaSet {
    pub owner: Owner,
    /// Its `pod-template-hash`.
    pub hash: Option<String>,
    pub replicas: u32,
    /// A digest of its template, less that label.
    pub template: u64,
    /// Its Deployment counts its templates by this.
    pub revision: u64,
}

impl Deployment {
    /// The ReplicaSet that is to have all the pods, if that exists yet.
    pub fn current(&self) -> Option<&ReplicaSet> {
        if let Some(Release { target, .. }) = &self.release {
            return self.replica_sets.iter().map(Arc::as_ref).rfind(|set| set.hash == *target);
        }
        // The digest leaves out fields that the host does not know, so several may match. The latest is then the one.
        let of_template = self.replica_sets.iter().rfind(|set| set.template == self.template);
        // A paused Deployment ignores its new template, and scales its latest ReplicaSet.
        let latest = || self.replica_sets.iter().filter(|_| self.paused).max_by_key(|set| set.revision);
        of_template.or_else(latest).map(Arc::as_ref)
    }

    pub fn is_current(&self, set: &ReplicaSet) -> bool {
        self.current().is_some_and(|current| current.owner.uid == set.owner.uid)
    }

    pub fn recreates(&self) -> bool {
        self.max_unavailable.is_none()
    }

    pub fn replica_set_of(&self, pod: &Pod) -> Option<&ReplicaSet> {
        self.replica_sets.iter().map(Arc::as_ref).find(|set| set.owns(pod))
    }

    /// The ReplicaSet that the host has taken the pod from, if that is still there.
    pub fn former_set_of(&self, pod: &Pod) -> Option<&ReplicaSet> {
        let hash = pod.labels.get(DETACHED)?;
        self.replica_sets.iter().map(Arc::as_ref).find(|set| set.hash.as_ref() == Some(hash))
    }

    /// How many pods this ReplicaSet is to have. After an undo the current one grows back in steps, and the pods that
    /// it still has are not surplus in the meantime.
    pub fn wanted(&self, set: &ReplicaSet) -> usize {
        let will_grow = self.is_current(set)
            && match &self.release {
                Some(release) => release.aborted.is_some(),
                None => !(self.paused && self.has_others_than(set)),
            };
        set.replicas.max(if will_grow { self.replicas } else { 0 }) as usize
    }

    fn has_others_than(&self, set: &ReplicaSet) -> bool {
        self.replica_sets.iter().any(|other| other.owner.uid != set.owner.uid && other.replicas > 0)
    }

    /// How many more of these pods the ReplicaSet has than it is to have.
    pub fn surplus(&self, set: &ReplicaSet, pods: &Pods) -> usize {
        set.count(pods).saturating_sub(self.wanted(set))
    }

    /// Why the surplus of this ReplicaSet leaves.
    pub fn cause_for(&self, set: &ReplicaSet) -> Cause {
        if self.replicas == 0 || self.is_current(set) { Cause::ScaleDown } else { Cause::Rollout }
    }

    pub fn is_outdated(&self, pod: &Pod) -> bool {
        let set = self.replica_set_of(pod).or_else(|| self.former_set_of(pod));
        set.is_some_and(|set| self.cause_for(set) == Cause::Rollout)
    }

    /// Whether the pod's template has been given up, so that it should stop serving at once.
    pub fn is_aborted(&self, pod: &Pod) -> bool {
        self.release.as_ref().and_then(|it| it.aborted.as_ref()).is_some_and(|hash| self.hash_of(pod) == Some(hash))
    }

    /// Whether no traffic is sent to the pod's template.
    pub fn is_idle(&self, pod: &Pod) -> bool {
        let routed = self.release.as_ref().and_then(|release| release.routed.as_ref());
        routed.zip(self.hash_of(pod)).is_some_and(|(routed, hash)| !routed.contains(hash))
    }

    /// That of its template, even if it is detached.
    pub fn hash_of<'p>(&self, pod: &'p Pod) -> Option<&'p String> {
        pod.labels.get(self.owner.hash_label()).or(pod.labels.get(DETACHED))
    }

    /// Whether its controllers have yet to make some pod.
    pub fn expects_pods(&self, pods: &Pods) -> bool {
        let has_no_current = self.replicas > 0 && !self.paused && self.current().is_none();
        has_no_current || self.replica_sets.iter().any(|set| set.count(pods) < self.wanted(set))
    }
}

impl ReplicaSet {
    pub fn owns(&self, pod: &Pod) -> bool {
        pod.controller().is_some_and(|controller| controller.uid == self.owner.uid)
    }

    /// As its controller counts them.
    pub fn count(&self, pods: &Pods) -> usize {
        pods.staying_under(&self.owner.uid)
    }
}

/// What a policy does for a Deployment, beyond asking about evictions and deletes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DeploymentMode {
    /// Nothing. Its scale-downs and rollouts go ahead unasked.
    EvictionsOnly,
    /// Hold its scale-downs and rollouts too.
    #[default]
    Hold,
    /// The same, and prepare a pod for an eviction or a delete only once its replacement is ready.
    ReplaceFirst,
}

impl DeploymentMode {
    pub fn holds(self) -> bool {
        self != Self::EvictionsOnly
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_templates_that_look_the_same_the_later_is_current() {
        let set = |revision| Arc::new(ReplicaSet { revision, ..ReplicaSet::default() });
        let deployment = Deployment { replica_sets: vec![set(1), set(2)], ..Deployment::default() };
        assert_eq!(deployment.current().map(|set| set.revision), Some(2));
    }
}
