//! Turns the host's view into the contract's records. It only copies.

use super::bindings::{pods, removal, types};
use crate::domain::model::*;

fn pairs(labels: &Labels) -> Vec<(String, String)> {
    labels.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn stamp(time: Option<Time>) -> Option<u64> {
    time.map(|time| time.0)
}

pub fn pod(pod: &Pod) -> types::Pod {
    types::Pod {
        name: pod.name.clone(),
        uid: pod.uid.clone(),
        ordinal: pod.ordinal,
        labels: pairs(&pod.labels),
        annotations: pairs(&pod.annotations),
        owners: pod.owners.iter().map(owner).collect(),
        phase: match pod.phase {
            PodPhase::Pending => types::Phase::Pending,
            PodPhase::Running => types::Phase::Running,
            PodPhase::Succeeded => types::Phase::Succeeded,
            PodPhase::Failed => types::Phase::Failed,
            PodPhase::Unknown => types::Phase::Unknown,
        },
        reason: pod.reason.clone(),
        ready: pod.ready,
        ready_changed_at: stamp(pod.ready_changed_at),
        created_at: pod.created_at.0,
        started_at: stamp(pod.started_at),
        terminating: pod.terminating,
        node: pod.node.clone(),
        ips: pod.ips.clone(),
        host_network: pod.host_ports.is_some(),
        restart_policy: match pod.restart_policy {
            RestartPolicy::Always => types::RestartPolicy::Always,
            RestartPolicy::OnFailure => types::RestartPolicy::OnFailure,
            RestartPolicy::Never => types::RestartPolicy::Never,
        },
        containers: pod.containers.iter().map(container).collect(),
        claims: pod.claims.clone(),
    }
}

fn owner(owner: &Owner) -> types::Owner {
    let Owner { api_version, kind, name, uid, controller } = owner.clone();
    types::Owner { api_version, kind, name, uid, controller }
}

fn container(container: &Container) -> types::Container {
    types::Container {
        name: container.name.clone(),
        image: container.image.clone(),
        init: container.init,
        ready: container.ready,
        restarts: container.restarts,
        state: match &container.state {
            ContainerState::Unknown => types::ContainerState::Unknown,
            ContainerState::Waiting(reason) => types::ContainerState::Waiting(reason.clone()),
            ContainerState::Running(since) => types::ContainerState::Running(stamp(*since)),
            ContainerState::Terminated(end) => types::ContainerState::Terminated(termination(end)),
        },
        last_termination: container.last_termination.as_deref().map(termination),
    }
}

fn termination(end: &Termination) -> types::Termination {
    let Termination { exit_code, reason, message, started_at, finished_at } = end.clone();
    types::Termination { exit_code, reason, message, started_at: stamp(started_at), finished_at: stamp(finished_at) }
}

pub fn port(NamedPort { name, number, container }: NamedPort) -> pods::NamedPort {
    pods::NamedPort { name, number, container }
}

pub fn condition(PodCondition { kind, status, reason, message, changed_at }: PodCondition) -> pods::Condition {
    pods::Condition { kind, status, reason, message, changed_at: stamp(changed_at) }
}

pub fn workload(workload: &Workload) -> types::Workload {
    types::Workload {
        owner: owner(&workload.owner),
        replicas: workload.replicas,
        first_ordinal: workload.first_ordinal,
        service_name: workload.service_name.clone(),
        pods: workload.pods.iter().map(|member| pod(member)).collect(),
        outdated: workload.outdated.clone(),
        in_flight: workload.in_flight.clone(),
    }
}

pub fn departure(departure: &Departure) -> types::Departure {
    types::Departure {
        cause: match departure.cause {
            Cause::ScaleDown => types::Cause::ScaleDown,
            Cause::Shutdown => types::Cause::Shutdown,
            // A pod that joins has no departure.
            Cause::Rollout | Cause::ScaleUp => types::Cause::Rollout,
            Cause::Eviction => types::Cause::Eviction,
            Cause::Deletion => types::Cause::Deletion,
            Cause::Repair => types::Cause::Repair,
        },
        pod: pod(&departure.pod),
        workload: workload(&departure.workload),
        since: departure.since.0,
        never_ran: departure.never_ran,
        claims: match departure.claims {
            ClaimFate::None => types::ClaimFate::None,
            ClaimFate::Kept => types::ClaimFate::Kept,
            ClaimFate::Deleted => types::ClaimFate::Deleted,
        },
    }
}

pub fn outcome(outcome: &Outcome) -> removal::Outcome {
    match outcome {
        Outcome::Left => removal::Outcome::Left,
        Outcome::Replaced(successor) => removal::Outcome::Replaced(pod(successor)),
        Outcome::Lost => removal::Outcome::Lost,
        Outcome::CalledOff => removal::Outcome::CalledOff,
    }
}
