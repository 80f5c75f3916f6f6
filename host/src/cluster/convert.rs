//! Turns Kubernetes objects into compact views.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

use crate::model::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
const MAX_TERMINATION_MESSAGE: usize = 1 << 10;

fn time(stamp: Option<meta::Time>) -> Option<Time> {
    stamp.map(|stamp| stamp.0.into())
}

fn count(number: Option<i32>, default: u32) -> u32 {
    number.map_or(default, |number| number.try_into().unwrap_or(0))
}

pub fn owners(references: Option<Vec<meta::OwnerReference>>) -> Vec<Owner> {
    let owner = |meta::OwnerReference { api_version, kind, name, uid, controller, .. }| Owner {
        api_version,
        kind,
        name,
        uid,
        controller: controller == Some(true),
    };
    references.into_iter().flatten().map(owner).collect()
}

pub fn pod(pod: core::Pod) -> Pod {
    let (metadata, spec, status) = (pod.metadata, pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
    let name = metadata.name.unwrap_or_default();
    let owners = owners(metadata.owner_references);
    let set = owners.iter().find(|owner| owner.controller && owner.is_stateful_set());
    let ready = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready");
    let mut annotations = metadata.annotations.unwrap_or_default();
    annotations.remove(LAST_APPLIED);
    let mut ips: Vec<String> = status.pod_ips.into_iter().flatten().map(|address| address.ip).collect();
    ips.extend(status.pod_ip.filter(|_| ips.is_empty()));

    let inits = spec.init_containers.unwrap_or_default();
    let declared = inits.iter().chain(&spec.containers).flat_map(|container| container.ports.iter().flatten());
    let declared = declared.filter_map(|port| port.container_port.try_into().ok());
    let host_ports = (spec.host_network == Some(true)).then(|| declared.collect());
    let mut statuses: Vec<_> =
        status.init_container_statuses.into_iter().chain(status.container_statuses).flatten().collect();
    let all = inits.into_iter().map(|spec| (spec, true)).chain(spec.containers.into_iter().map(|spec| (spec, false)));
    let containers = all.map(|(spec, init)| {
        let status = statuses.iter().position(|status| status.name == spec.name).map(|at| statuses.swap_remove(at));
        container(spec, init, status.unwrap_or_default())
    });
    Pod {
        ordinal: split_ordinal(&name).filter(|(prefix, _)| set.is_some_and(|set| set.name == *prefix)).map(|(_, n)| n),
        name,
        uid: metadata.uid.unwrap_or_default(),
        version: metadata.resource_version.unwrap_or_default(),
        labels: metadata.labels.unwrap_or_default(),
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
        ready: ready.as_ref().is_some_and(|condition| condition.status == "True"),
        ready_changed_at: time(ready.and_then(|condition| condition.last_transition_time)),
        created_at: time(metadata.creation_timestamp).unwrap_or_default(),
        started_at: time(status.start_time),
        terminating: metadata.deletion_timestamp.is_some(),
        node: spec.node_name,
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
    }
}

fn container(spec: core::Container, init: bool, status: core::ContainerStatus) -> Container {
    let state = match status.state.unwrap_or_default() {
        core::ContainerState { terminated: Some(end), .. } => ContainerState::Terminated(termination(end)),
        core::ContainerState { running: Some(running), .. } => ContainerState::Running(time(running.started_at)),
        core::ContainerState { waiting: Some(waiting), .. } => {
            ContainerState::Waiting(waiting.reason.unwrap_or_default())
        }
        _ => ContainerState::Unknown,
    };
    Container {
        name: spec.name,
        image: spec.image.unwrap_or_default(),
        init,
        ready: status.ready,
        restarts: count(Some(status.restart_count), 0),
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

pub fn set(set: StatefulSet) -> Set {
    let (metadata, spec, status) = (set.metadata, set.spec.unwrap_or_default(), set.status.unwrap_or_default());
    let strategy = spec.update_strategy.unwrap_or_default();
    let templates = spec.volume_claim_templates.into_iter().flatten();
    let retention = spec.persistent_volume_claim_retention_policy.unwrap_or_default();
    Set {
        name: metadata.name.unwrap_or_default(),
        uid: metadata.uid.unwrap_or_default(),
        generation: metadata.generation.unwrap_or_default(),
        deleting: metadata.deletion_timestamp.is_some(),
        replicas: count(spec.replicas, 1),
        first_ordinal: count(spec.ordinals.and_then(|ordinals| ordinals.start), 0),
        service_name: spec.service_name.filter(|name| !name.is_empty()),
        selector: selector(spec.selector),
        template_labels: spec.template.metadata.and_then(|metadata| metadata.labels).unwrap_or_default(),
        ordered: spec.pod_management_policy.as_deref() != Some("Parallel"),
        min_ready: Millis::from(count(spec.min_ready_seconds, 0)) * SECOND,
        strategy: match (strategy.type_.as_deref(), strategy.rolling_update) {
            (Some("OnDelete"), _) => Strategy::OnDelete,
            (Some(_), None) => Strategy::TopDown,
            (_, rolling) => Strategy::Rolling { partition: count(rolling.and_then(|rolling| rolling.partition), 0) },
        },
        current_revision: status.current_revision,
        update_revision: status.update_revision.filter(|_| status.observed_generation == metadata.generation),
        claim_templates: templates.filter_map(|template| template.metadata.name).collect(),
        deletes_claims: retention.when_scaled.as_deref() == Some("Delete"),
    }
}

fn selector(selector: meta::LabelSelector) -> Selector {
    let requirement = |meta::LabelSelectorRequirement { key, operator, values }| {
        Some(Requirement {
            key,
            operator: serde_json::from_value(operator.into()).ok()?,
            values: values.unwrap_or_default(),
        })
    };
    Selector {
        match_labels: selector.match_labels.unwrap_or_default(),
        match_expressions: selector.match_expressions.into_iter().flatten().filter_map(requirement).collect(),
    }
}

/// None for a claim that no StatefulSet's template could have made.
pub fn claim(claim: core::PersistentVolumeClaim) -> Option<Claim> {
    let (metadata, spec) = (claim.metadata, claim.spec.unwrap_or_default());
    let name = metadata.name?;
    let mut annotations = metadata.annotations.unwrap_or_default();
    // A volume that was made for the claim is named after it. Any other may hold data.
    let foreign_volume = spec
        .volume_name
        .is_some_and(|volume| !volume.is_empty() && metadata.uid.as_ref().is_none_or(|uid| !volume.contains(uid)));
    Some(Claim {
        ordinal: split_ordinal(&name)?.1,
        name,
        version: metadata.resource_version.unwrap_or_default(),
        created_at: time(metadata.creation_timestamp).unwrap_or_default(),
        seeded: spec.data_source.is_some() || spec.data_source_ref.is_some() || foreign_volume,
        terminating: metadata.deletion_timestamp.is_some(),
        blocks_owner: metadata
            .owner_references
            .iter()
            .flatten()
            .any(|it| it.kind == "Pod" && it.block_owner_deletion == Some(true)),
        pod_owner: owners(metadata.owner_references)
            .into_iter()
            .find(|owner| owner.kind == "Pod")
            .map(|owner| owner.uid),
        released: annotations.remove(RELEASED),
        kept: annotations.remove(KEPT),
    })
}

/// Whether one of the set's templates made the claim of this name.
pub fn is_claim_of(set: &Set, claim: &str) -> bool {
    let template = split_ordinal(claim).and_then(|(stem, _)| stem.strip_suffix(&set.name)?.strip_suffix('-'));
    template.is_some_and(|template| set.claim_templates.iter().any(|known| known == template))
}
