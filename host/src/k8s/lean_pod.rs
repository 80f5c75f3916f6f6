//! A pod as the API server sends it, less what no view needs. Most of a pod is skipped as it is parsed.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde::{Deserialize, Deserializer};

use super::fields::{count, owners, time};
use crate::domain::model::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
const MAX_TERMINATION_MESSAGE: usize = 1 << 10;

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
pub struct LeanPod {
    #[serde(default, deserialize_with = "lean_metadata")]
    metadata: meta::ObjectMeta,
    spec: Option<Spec>,
    status: Option<Status>,
}

/// Leaves out `managedFields`, which costs more to parse than all the rest.
pub(super) fn lean_metadata<'de, D: Deserializer<'de>>(source: D) -> Result<meta::ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        labels: Option<Labels>,
        annotations: Option<Labels>,
        owner_references: Option<Vec<meta::OwnerReference>>,
        creation_timestamp: Option<meta::Time>,
        deletion_timestamp: Option<meta::Time>,
        finalizers: Option<Vec<String>>,
    }
    let lean = Metadata::deserialize(source)?;
    Ok(meta::ObjectMeta {
        name: lean.name,
        namespace: lean.namespace,
        uid: lean.uid,
        resource_version: lean.resource_version,
        labels: lean.labels,
        annotations: lean.annotations,
        owner_references: lean.owner_references,
        creation_timestamp: lean.creation_timestamp,
        deletion_timestamp: lean.deletion_timestamp,
        finalizers: lean.finalizers,
        ..Default::default()
    })
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    init_containers: Option<Vec<ContainerSpec>>,
    containers: Option<Vec<ContainerSpec>>,
    volumes: Option<Vec<Volume>>,
    host_network: Option<bool>,
    node_name: Option<String>,
    restart_policy: Option<String>,
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Deserialize)]
struct ContainerSpec {
    name: Option<String>,
    image: Option<String>,
    ports: Option<Vec<core::ContainerPort>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    phase: Option<String>,
    reason: Option<String>,
    start_time: Option<meta::Time>,
    conditions: Option<Vec<Condition>>,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    #[serde(rename = "podIPs")]
    pod_ips: Option<Vec<core::PodIP>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: Option<String>,
    status: Option<String>,
    reason: Option<String>,
    last_transition_time: Option<meta::Time>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerStatus {
    name: Option<String>,
    ready: Option<bool>,
    restart_count: Option<i32>,
    state: Option<core::ContainerState>,
    last_state: Option<core::ContainerState>,
}

impl From<LeanPod> for Pod {
    fn from(pod: LeanPod) -> Self {
        let (metadata, spec, status) = (pod.metadata, pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let name = metadata.name.unwrap_or_default();
        let owners = owners(metadata.owner_references);
        let set = owners.iter().find(|owner| owner.controller && owner.is_stateful_set());
        let conditions = status.conditions.unwrap_or_default();
        let condition = |kind| conditions.iter().find(|condition| condition.kind.as_deref() == Some(kind));
        let reason_of =
            |kind, truth| condition(kind).filter(|it| it.status.as_deref() == Some(truth))?.reason.as_deref();
        let ready = condition("Ready");
        let mut annotations = metadata.annotations.unwrap_or_default();
        annotations.remove(LAST_APPLIED);
        // A map that has been emptied still holds its node.
        let annotations = if annotations.is_empty() { Labels::new() } else { annotations };
        let mut ips: Vec<String> = status.pod_ips.into_iter().flatten().map(|address| address.ip).collect();
        ips.extend(status.pod_ip.filter(|_| ips.is_empty()));

        let (inits, mains) = (spec.init_containers.unwrap_or_default(), spec.containers.unwrap_or_default());
        let declared = inits.iter().chain(&mains).flat_map(|container| container.ports.iter().flatten());
        let declared = declared.filter_map(|port| port.container_port.try_into().ok());
        let host_ports = (spec.host_network == Some(true)).then(|| declared.collect());
        let mut statuses: Vec<_> =
            status.init_container_statuses.into_iter().chain(status.container_statuses).flatten().collect();
        let all = inits.into_iter().map(|spec| (spec, true)).chain(mains.into_iter().map(|spec| (spec, false)));
        let containers = all.map(|(spec, init)| {
            let status = statuses.iter().position(|status| status.name == spec.name).map(|at| statuses.swap_remove(at));
            container(spec, init, status.unwrap_or_default())
        });
        let mut pod = Self {
            ordinal: split_ordinal(&name)
                .filter(|(prefix, _)| set.is_some_and(|set| set.name == *prefix))
                .map(|(_, n)| n),
            name,
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            withheld: Vec::new(),
            annotations,
            owners,
            phase: match status.phase.as_deref() {
                Some("Pending") => PodPhase::Pending,
                Some("Running") => PodPhase::Running,
                Some("Succeeded") => PodPhase::Succeeded,
                Some("Failed") => PodPhase::Failed,
                _ => PodPhase::Unknown,
            },
            reason: status.reason,
            ready: ready.is_some_and(|condition| condition.status.as_deref() == Some("True")),
            ready_changed_at: time(ready.and_then(|condition| condition.last_transition_time.clone())),
            created_at: time(metadata.creation_timestamp).unwrap_or_default(),
            started_at: time(status.start_time),
            terminating: metadata.deletion_timestamp.is_some(),
            ends_at: time(metadata.deletion_timestamp),
            grace_seconds: spec.termination_grace_period_seconds.map(|it| it.max(0).try_into().unwrap_or(u32::MAX)),
            disruption: reason_of("DisruptionTarget", "True").and_then(Disruption::of),
            node: spec.node_name,
            unschedulable: reason_of("PodScheduled", "False") == Some("Unschedulable"),
            ips,
            host_ports,
            restart_policy: match spec.restart_policy.as_deref() {
                Some("Never") => RestartPolicy::Never,
                Some("OnFailure") => RestartPolicy::OnFailure,
                _ => RestartPolicy::Always,
            },
            containers: containers.collect(),
            claims: spec
                .volumes
                .into_iter()
                .flatten()
                .filter_map(|v| Some(v.persistent_volume_claim?.claim_name))
                .collect(),
            tracked_by_job: metadata.finalizers.iter().flatten().any(|finalizer| finalizer == JOB_TRACKING),
        };
        pod.recall_own_values();
        pod
    }
}

fn container(spec: ContainerSpec, init: bool, status: ContainerStatus) -> Container {
    let state = match status.state.unwrap_or_default() {
        core::ContainerState { terminated: Some(end), .. } => ContainerState::Terminated(termination(end)),
        core::ContainerState { running: Some(running), .. } => ContainerState::Running(time(running.started_at)),
        core::ContainerState { waiting: Some(waiting), .. } => {
            ContainerState::Waiting(waiting.reason.unwrap_or_default())
        }
        _ => ContainerState::Unknown,
    };
    Container {
        name: spec.name.unwrap_or_default(),
        image: spec.image.unwrap_or_default(),
        init,
        ready: status.ready == Some(true),
        restarts: count(status.restart_count, 0),
        state,
        last_termination: status.last_state.and_then(|state| state.terminated).map(termination),
    }
}

fn termination(end: core::ContainerStateTerminated) -> Box<Termination> {
    let message = end.message.unwrap_or_default();
    Box::new(Termination {
        exit_code: end.exit_code,
        reason: end.reason.unwrap_or_default(),
        message: message[..message.floor_char_boundary(MAX_TERMINATION_MESSAGE)].into(),
        started_at: time(end.started_at),
        finished_at: time(end.finished_at),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_field_of_the_view_is_read_and_nulls_are_no_obstacle() {
        let at = |second: u64| format!("1970-01-01T00:00:0{second}Z");
        let ended = json!({"exitCode": 3, "reason": "Error", "message": "m", "startedAt": null, "finishedAt": at(5)});
        let sent = json!({
            "metadata": {
                "name": "db-2", "uid": "u", "resourceVersion": "7", "labels": {"app": "db"},
                "annotations": {"a": "b", LAST_APPLIED: "{}"}, "finalizers": [JOB_TRACKING], "managedFields": [{}],
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "s", "controller": true}],
                "creationTimestamp": at(1), "deletionTimestamp": at(9),
            },
            "spec": {
                "hostNetwork": true, "nodeName": "n", "restartPolicy": "OnFailure",
                "initContainers": [{"name": "init", "image": "i", "ports": null}],
                "containers": [{"name": "main", "image": "m", "ports": [{"containerPort": 80}], "env": [{"name": "A"}]}],
                "volumes": [{"name": "v", "emptyDir": {}}, {"name": "d", "persistentVolumeClaim": {"claimName": "data-db-2"}}],
            },
            "status": {
                "phase": "Running", "reason": "r", "startTime": at(2), "podIP": "::1", "podIPs": [{"ip": "::1"}, {"ip": "127.0.0.1"}],
                "conditions": [{"type": "Other", "status": "False"}, {"type": "Ready", "status": "True", "lastTransitionTime": at(3)}],
                "initContainerStatuses": [{"name": "init", "state": {"waiting": {"reason": "w"}}, "lastState": null}],
                "containerStatuses": [{
                    "name": "main", "ready": true, "restartCount": 2,
                    "state": {"running": {"startedAt": at(6)}}, "lastState": {"terminated": ended},
                }],
            },
        });
        let expected = json!({
            "name": "db-2", "uid": "u", "version": "7", "ordinal": 2, "labels": {"app": "db"}, "annotations": {"a": "b"},
            "owners": sent["metadata"]["ownerReferences"], "phase": "Running", "reason": "r", "ready": true,
            "createdAt": at(1), "startedAt": at(2), "readyChangedAt": at(3), "terminating": true, "endsAt": at(9),
            "node": "n", "ips": ["::1", "127.0.0.1"], "hostPorts": [80], "restartPolicy": "OnFailure",
            "claims": ["data-db-2"], "trackedByJob": true,
            "containers": [
                {"name": "init", "image": "i", "init": true, "ready": false, "restarts": 0, "state": {"waiting": "w"}, "lastTermination": null},
                {"name": "main", "image": "m", "init": false, "ready": true, "restarts": 2, "state": {"running": at(6)}, "lastTermination": ended},
            ],
        });
        let pod = Pod::from(LeanPod::deserialize(&sent).unwrap());
        assert_eq!(json!(pod), expected);
        assert_eq!(crate::k8s::convert::pod(serde_json::from_value(sent).unwrap()), pod);
    }
}
