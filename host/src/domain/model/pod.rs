//! The compact view of a pod.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{EXPEDITED, Labels, PREPARED, RELEASED, Time, WATCH_CHECK, digest};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// Its `resourceVersion`.
    pub version: String,
    pub ordinal: Option<u32>,
    /// A label that is withheld has its own value here.
    pub labels: Labels,
    /// The keys of the labels that the host has changed to take it out of its Services, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    pub annotations: Labels,
    pub owners: Vec<Owner>,
    pub phase: PodPhase,
    pub reason: Option<String>,
    pub ready: bool,
    pub ready_changed_at: Option<Time>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub terminating: bool,
    /// When its grace period ends, if it is terminating.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// Its `terminationGracePeriodSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<u32>,
    /// Who is taking it, if Kubernetes has said so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
    pub node: Option<String>,
    /// The scheduler has found no node for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unschedulable: bool,
    pub ips: Vec<String>,
    /// The ports that it declares, if it shares its node's network.
    pub host_ports: Option<Vec<u16>>,
    pub restart_policy: RestartPolicy,
    pub containers: Vec<Container>,
    pub claims: Vec<String>,
    /// Its Job has not counted it yet.
    pub tracked_by_job: bool,
}

impl Pod {
    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller)
    }

    /// Whose Guard it is in, or that of whose Deployment. A StatefulSet's orphan waits for its set to be made again.
    pub fn holder(&self) -> Option<&Owner> {
        match self.controller() {
            // Some operators make one owner for each build, and name its pod alike.
            Some(it) if it.is_job() || it.name == self.name && self.restart_policy != RestartPolicy::Always => {
                Some(&UNREPLACED)
            }
            None if !self.is_detached() && !self.labels.contains_key(POD_NAME_LABEL) => Some(&UNREPLACED),
            controller => controller,
        }
    }

    /// Of all that may change, but for the host's own notes, so that writing one is no reason to ask again.
    pub fn digest(&self) -> u64 {
        let Self { uid, labels, owners, phase, reason, ready, terminating, node, ips, containers, .. } = self;
        let annotations = self.annotations.iter().filter(|(key, _)| ![PREPARED, WATCH_CHECK].contains(&key.as_str()));
        let state = (phase, reason, ready, self.ready_changed_at, terminating, node, ips, containers);
        digest((uid, labels, &self.withheld, Vec::from_iter(annotations), owners, state, self.unschedulable))
    }

    pub fn revision(&self) -> Option<&str> {
        self.labels.get(REVISION_LABEL).map(String::as_str)
    }

    pub fn is_released(&self) -> bool {
        self.annotations.get(RELEASED) == Some(&self.uid)
    }

    pub fn is_expedited(&self) -> bool {
        self.annotations.get(EXPEDITED) == Some(&self.uid)
    }

    /// What keeps it from being ready, if that shows.
    pub fn trouble(&self) -> Option<&str> {
        let waiting = self.containers.iter().find_map(|container| match &container.state {
            ContainerState::Waiting(reason) if !reason.is_empty() => Some(reason.as_str()),
            _ => None,
        });
        let unplaced = if self.unschedulable { "Pending, unschedulable" } else { "not scheduled" };
        waiting.or(self.node.is_none().then_some(unplaced))
    }

    /// Whether the host has taken it from its ReplicaSet, to have it replaced before it leaves.
    pub(crate) fn is_detached(&self) -> bool {
        self.labels.contains_key(DETACHED) && self.controller().is_none_or(Owner::is_deployment)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Not on its way out by anyone's doing.
    pub fn is_staying(&self) -> bool {
        !self.terminating && !self.is_finished()
    }

    /// Its containers have ended by themselves. The kubelet gives a reason when it has stopped them.
    pub fn has_run_its_course(&self) -> bool {
        self.is_finished() && !self.terminating && self.reason.is_none() && self.restart_policy != RestartPolicy::Always
    }

    /// Whether cleanup may judge it. A Job counts a pod that is deleted too soon as failed, or runs it again.
    pub fn is_reviewable(&self) -> bool {
        let job_needs_it = self.controller().is_some_and(Owner::is_job) && (self.tracked_by_job || !self.is_finished());
        !self.terminating && !job_needs_it
    }

    /// Whether any container, an init container included, may have run.
    pub fn has_run(&self) -> bool {
        self.phase != PodPhase::Pending || self.containers.iter().any(Container::has_run)
    }

    /// Whether it has got past its init containers.
    pub fn has_started(&self) -> bool {
        self.phase == PodPhase::Running || self.containers.iter().any(|c| !c.init && c.has_run())
    }
}

/// Stands for the owner of all the pods of a namespace that nothing replaces, so that they need only one Guard.
pub static UNREPLACED: LazyLock<Owner> = LazyLock::new(|| Owner {
    api_version: "offramp.dev/v1".into(),
    kind: "Pods".into(),
    name: "unreplaced".into(),
    uid: "unreplaced".into(),
    controller: true,
});

pub const REVISION_LABEL: &str = "controller-revision-hash";
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
/// A ReplicaSet selects on this label, and a Service does not.
pub const HASH_LABEL: &str = "pod-template-hash";
/// The same for an Argo Rollout, whose Services may select it.
pub const ARGO_HASH_LABEL: &str = "rollouts-pod-template-hash";
/// The label of a pod that the host has taken from its ReplicaSet. Its value is the hash that the pod had.
pub const DETACHED: &str = "offramp.dev/detached";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Splits `db-2` into `db` and 2.
pub fn split_ordinal(name: &str) -> Option<(&str, u32)> {
    let (set, digits) = name.rsplit_once('-')?;
    Some((set, digits.parse().ok().filter(|ordinal: &u32| ordinal.to_string() == digits)?))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub controller: bool,
}

impl Owner {
    pub fn is_stateful_set(&self) -> bool {
        self.kind == "StatefulSet" && self.api_version.starts_with("apps/")
    }

    /// Whether it keeps a ReplicaSet for each template, as an Argo Rollout does too.
    pub(crate) fn is_deployment(&self) -> bool {
        self.kind == "Deployment" && self.api_version.starts_with("apps/") || self.is_argo_rollout()
    }

    pub(crate) fn is_argo_rollout(&self) -> bool {
        self.kind == "Rollout" && self.api_version.starts_with("argoproj.io/")
    }

    /// The label by which its ReplicaSets tell their pods apart.
    pub(crate) fn hash_label(&self) -> &'static str {
        if self.is_argo_rollout() { ARGO_HASH_LABEL } else { HASH_LABEL }
    }

    pub(crate) fn is_replica_set(&self) -> bool {
        self.kind == "ReplicaSet" && self.api_version.starts_with("apps/")
    }

    /// Whether a ReplicaSet's controller deletes its pods.
    pub fn has_replica_sets(&self) -> bool {
        self.is_deployment() || self.is_replica_set()
    }

    /// One of Kubernetes' own `apps` kinds.
    pub(crate) fn of_apps(kind: &str, name: &str, uid: &str) -> Self {
        Self { api_version: "apps/v1".into(), kind: kind.into(), name: name.into(), uid: uid.into(), controller: true }
    }

    /// What it has in common with one that is made again.
    pub fn key(&self) -> (String, String) {
        (self.kind.clone(), self.name.clone())
    }

    pub fn is_job(&self) -> bool {
        self.kind == "Job" && self.api_version.starts_with("batch/")
    }

    pub fn is_unreplaced(&self) -> bool {
        self.uid == UNREPLACED.uid
    }

    /// A Job counts a deleted pod as failed, and a node's mirror pod is only a picture.
    pub fn replaces_pods(&self) -> bool {
        !(self.is_job() || self.is_unreplaced() || self.kind == "Node" && self.api_version == "v1")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PodPhase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    Unknown,
}

/// The reason of a pod's `DisruptionTarget` condition.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Disruption {
    Eviction,
    Preemption,
    Taint,
    LostNode,
    Kubelet,
}

impl Disruption {
    pub fn of(reason: &str) -> Option<Self> {
        Some(match reason {
            "EvictionByEvictionAPI" => Self::Eviction,
            "PreemptionByScheduler" => Self::Preemption,
            "DeletionByTaintManager" => Self::Taint,
            "DeletionByPodGC" => Self::LostNode,
            "TerminationByKubelet" => Self::Kubelet,
            _ => return None,
        })
    }

    /// Who takes the pod, unless it is someone whom a policy could hold.
    pub fn unstoppable_by(self) -> Option<&'static str> {
        match self {
            Self::Eviction => None,
            Self::Preemption => Some("the scheduler, for a pod of higher priority"),
            Self::Taint => Some("a taint of its node"),
            Self::LostNode => Some("the loss of its node"),
            Self::Kubelet => Some("its kubelet"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub init: bool,
    pub ready: bool,
    pub restarts: u32,
    pub state: ContainerState,
    pub last_termination: Option<Box<Termination>>,
}

impl Container {
    pub fn has_just_ended(&self) -> bool {
        matches!(self.state, ContainerState::Terminated(_))
    }

    fn has_run(&self) -> bool {
        self.restarts > 0
            || self.last_termination.is_some()
            || matches!(self.state, ContainerState::Running(_) | ContainerState::Terminated(_))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ContainerState {
    #[default]
    Unknown,
    Waiting(String),
    Running(Option<Time>),
    Terminated(Box<Termination>),
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Termination {
    pub exit_code: i32,
    pub reason: String,
    pub message: String,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

/// What few plugins want of a pod. It is read when one asks, so that no cache has to hold it.
#[derive(Clone, Debug, Default)]
pub struct PodDetails {
    pub ports: Vec<NamedPort>,
    pub conditions: Vec<PodCondition>,
}

/// A TCP port to which a container or a native sidecar gives a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedPort {
    pub name: String,
    pub number: u16,
    pub container: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodCondition {
    pub kind: String,
    /// None is `Unknown`.
    pub status: Option<bool>,
    pub reason: String,
    pub message: String,
    pub changed_at: Option<Time>,
}
