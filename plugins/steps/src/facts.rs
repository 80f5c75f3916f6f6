//! The variables that describe the cluster: their values for a call, and their names for checking on load.

use offramp_sdk::{Container, ContainerState, Departure, Outcome, Phase, Pod, Termination, Workload};

use crate::expression::{Datum, Field, Fields, Names, Scope, TEXT, Type};
use crate::settings::List;

/// In milliseconds. A pod has this long if its node is not dying, so that no expression needs a case for that.
const CENTURY: u64 = 100 * 365 * 24 * 3600 * 1000;

/// All that is known of a pod that has gone.
const IDENTITY: &[Field] = &[("name", TEXT), ("namespace", TEXT), ("uid", TEXT), ("ordinal", Type::Number)];
const STATUS: &[Field] = &[
    ("labels", Type::Map(&TEXT)),
    ("annotations", Type::Map(&TEXT)),
    ("phase", Type::Text(&["Pending", "Running", "Succeeded", "Failed", "Unknown"])),
    ("reason", TEXT),
    ("ready", Type::Bool),
    ("node", TEXT),
    ("ip", TEXT),
    ("containers", Type::List(&CONTAINER)),
    ("initContainers", Type::List(&CONTAINER)),
    ("createdAt", Type::Time),
    ("startedAt", Type::Time),
    ("finishedAt", Type::Time),
];
const CONTAINER: Type = Type::Record(&[&[
    ("name", TEXT),
    ("image", TEXT),
    ("ready", Type::Bool),
    ("running", Type::Bool),
    ("restarts", Type::Number),
    ("reason", TEXT),
    ("exitCode", Type::Number),
]]);
pub const MEMBER: Type = Type::Record(&[IDENTITY, STATUS, &[("staying", Type::Bool), ("outdated", Type::Bool)]]);
const WORKLOAD: Type = Type::Record(&[&[("name", TEXT), ("replicas", Type::Number), ("serviceName", TEXT)]]);
const CAUSE: Type = Type::Text(&["scale-down", "shutdown", "rollout", "eviction", "deletion", "repair"]);

pub fn pod_names() -> Names<'static> {
    Names::default().with("now", Type::Time).with("pod", Type::Record(&[IDENTITY, STATUS]))
}

pub fn of_pod(pod: &Pod, now: u64) -> Scope<'_> {
    at(Scope::default().with("pod", || live_pod(pod)), now)
}

pub fn at(scope: Scope<'_>, now: u64) -> Scope<'_> {
    scope.with_known("now", move || Datum::time(now))
}

pub fn member_names() -> Names<'static> {
    pod_names().with("pod", MEMBER).with("peers", Type::List(&MEMBER)).with("workload", WORKLOAD)
}

pub fn of_member<'a>(pod: &'a Pod, workload: &'a Workload) -> Scope<'a> {
    let others = workload.pods.iter().filter(|other| other.name != pod.name);
    at(Scope::default(), offramp_sdk::now())
        .with("pod", || member(pod, workload))
        .with("peers", || others.map(|other| member(other, workload).into()).collect::<Datum>())
        .with("workload", || {
            (Fields::default().with("name", &*workload.owner.name))
                .with_known("replicas", workload.replicas.map(i64::from))
                .with_known("serviceName", workload.service_name.as_deref())
        })
}

pub fn departure_names(list: List) -> Names<'static> {
    let names = match list {
        List::Prepare => member_names().with(crate::owner::NAME, Type::Any),
        List::Restore => member_names().with("outcome", Type::Text(&["called-off", "replaced"])),
        List::AfterLeaving => member_names().with("pod", Type::Record(&[IDENTITY])),
        List::AfterJoining => return member_names().with("since", Type::Time),
    };
    names.with("cause", CAUSE).with("since", Type::Time).with("hasClaims", Type::Bool).with("deadline", Type::Time)
}

pub fn of_departure<'a>(departure: &'a Departure, outcome: Option<&'a Outcome>) -> Scope<'a> {
    let pod = outcome.and_then(|outcome| departure.successor(outcome)).unwrap_or(&departure.pod);
    let scope = (of_member(pod, &departure.workload).with("cause", || departure.cause.name()))
        .with("hasClaims", || !departure.has_no_claims())
        .with_known("since", || Datum::time(departure.since))
        .with_known("deadline", || Datum::time(offramp_sdk::node_deadline().unwrap_or(departure.since + CENTURY)));
    match outcome {
        None => scope,
        Some(Outcome::CalledOff) => scope.with("outcome", || "called-off"),
        Some(Outcome::Replaced(_)) => scope.with("outcome", || "replaced"),
        Some(Outcome::Left | Outcome::Lost) => scope.with("pod", || gone_pod(pod)),
    }
}

pub fn with_peer<'a>(scope: Scope<'a>, peer: Pod, stays: bool, workload: &'a Workload) -> Scope<'a> {
    scope.with("peer", move || member(&peer, workload).with("staying", stays))
}

fn gone_pod(pod: &Pod) -> Fields {
    (Fields::default().with("name", &*pod.name).with("namespace", &*offramp_sdk::namespace()).with("uid", &*pod.uid))
        .with_known("ordinal", pod.ordinal.map(i64::from))
}

fn live_pod(pod: &Pod) -> Fields {
    let containers = |init| pod.containers.iter().filter(|it| it.init == init).map(container).collect::<Datum>();
    let phase = match pod.phase {
        Phase::Pending => "Pending",
        Phase::Running => "Running",
        Phase::Succeeded => "Succeeded",
        Phase::Failed => "Failed",
        Phase::Unknown => "Unknown",
    };
    gone_pod(pod)
        .with("labels", Fields::of_pairs(&pod.labels))
        .with("annotations", Fields::of_pairs(&pod.annotations))
        .with("phase", phase)
        .with("reason", pod.reason.as_deref().unwrap_or_default())
        .with("ready", pod.ready)
        .with_known("node", pod.node.as_deref())
        .with_known("ip", pod.ips.first().map(String::as_str))
        .with("containers", containers(false))
        .with("initContainers", containers(true))
        .with_known("createdAt", Datum::time(pod.created_at))
        .with_known("startedAt", pod.started_at.and_then(Datum::time))
        .with_known("finishedAt", finished_at(pod).and_then(Datum::time))
}

fn member(pod: &Pod, workload: &Workload) -> Fields {
    (live_pod(pod).with("staying", workload.keeps(pod) && !pod.terminating))
        .with("outdated", workload.outdated.contains(&pod.name))
}

fn container(container: &Container) -> Datum {
    let reason = match &container.state {
        ContainerState::Waiting(reason) | ContainerState::Terminated(Termination { reason, .. }) => reason,
        ContainerState::Running(_) | ContainerState::Unknown => "",
    };
    (Fields::default().with("name", &*container.name).with("image", &*container.image))
        .with("ready", container.ready)
        .with("running", matches!(container.state, ContainerState::Running(_)))
        .with("restarts", i64::from(container.restarts))
        .with("reason", reason)
        .with_known("exitCode", ending(container).map(|run| i64::from(run.exit_code)))
        .into()
}

fn ending(container: &Container) -> Option<&Termination> {
    match &container.state {
        ContainerState::Terminated(run) => Some(run),
        _ => None,
    }
}

/// When a finished pod's last container ended. Evicted and rejected pods often do not say, and then the latest time
/// in the pod stands in.
fn finished_at(pod: &Pod) -> Option<u64> {
    if !matches!(pod.phase, Phase::Succeeded | Phase::Failed) {
        return None;
    }
    // Runtimes write the epoch for a time that they do not know.
    let ends = || pod.containers.iter().map(|it| ending(it)?.finished_at.filter(|&time| time > 0));
    let latest = || ends().chain([pod.started_at, pod.ready_changed_at]).flatten().fold(pod.created_at, u64::max);
    Some(ends().collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max()).unwrap_or_else(latest))
}
