//! What a pod's status alone can tell.

use std::time::Duration;

use offramp_sdk::{Container, ContainerState, Phase, Pod, RestartPolicy};

use crate::settings::Aerospike;

const FAILED_WAITS: [&str; 5] =
    ["CrashLoopBackOff", "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"];

/// What has failed, if anything. The phase stays Running while any container lives.
fn any_failure(pod: &Pod) -> Option<String> {
    let in_container = pod.containers.iter().find_map(|Container { name, state, .. }| match state {
        ContainerState::Terminated(end) if end.exit_code != 0 => {
            Some(format!("its container {name} exited with code {}", end.exit_code))
        }
        ContainerState::Waiting(reason) if FAILED_WAITS.contains(&reason.as_str()) => {
            Some(format!("its container {name} is in {reason}"))
        }
        _ => None,
    });
    let reason = pod.reason.as_deref().unwrap_or("no reason given");
    in_container.or_else(|| (pod.phase == Phase::Failed).then(|| format!("the pod has failed: {reason}")))
}

/// Whether the pod has started, and the kubelet will start its containers again. A server then finds what it left in
/// shared memory or an `emptyDir`, whatever claims the pod has.
pub fn may_restart_with_data(pod: &Pod) -> bool {
    let has_run =
        pod.phase != Phase::Pending || pod.containers.iter().any(|it| !it.init && it.last_termination.is_some());
    has_run && pod.restart_policy != RestartPolicy::Never && !matches!(pod.phase, Phase::Succeeded | Phase::Failed)
}

/// Whether `other` was created while `pod` was down, and so could get no copy from it.
pub fn came_while_down(other: &Pod, pod: &Pod) -> bool {
    !pod.ready && pod.ready_changed_at.is_some_and(|since| other.created_at > since)
}

/// How long since the pod, or any of its containers, last started.
pub fn uptime(pod: &Pod) -> Duration {
    let starts = pod.containers.iter().filter_map(|container| match container.state {
        ContainerState::Running(since) => since,
        _ => None,
    });
    offramp_sdk::since(starts.chain(pod.started_at).fold(pod.created_at, u64::max))
}

impl Aerospike {
    /// What keeps the pod's server from running, if anything. A sidecar is not worth a live node.
    pub fn failure(&self, pod: &Pod) -> Option<String> {
        let has_server = pod.containers.iter().any(|container| container.name == self.container);
        any_failure(pod).filter(|_| !has_server || self.is_stopped(pod))
    }

    /// Whether it is known that the pod's server is not running. If no container has the server's
    /// name, any but an init container may be the server.
    pub fn is_stopped(&self, pod: &Pod) -> bool {
        pod.app_is_stopped(Some(&self.container))
    }
}
