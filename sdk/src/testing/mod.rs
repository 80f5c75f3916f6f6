//! Runs a policy under plain `cargo test`: make a view, enter a [`World`], and call the trait.

pub(crate) mod world;

pub use world::{Entered, Stream, World, replies};

use crate::{
    Cause, ClaimFate, Container, ContainerState, Departure, Owner, Phase, Pod, Policy, RestartPolicy, Result,
    Termination, Workload,
};

/// The time at which a [`World`] starts: 2030-01-01T00:00:00Z.
pub const START: u64 = 1_893_456_000_000;

/// Reads and validates settings given as JSON, as the host does on load.
pub fn policy<P: Policy>(settings: &str) -> Result<P> {
    let policy: P = crate::glue::load(settings)?;
    policy.validate()?;
    Ok(policy)
}

/// A ready pod, an hour old, with one container named `app`. A name such as `db-2` gives it an
/// ordinal and a claim.
pub fn pod(name: &str) -> Pod {
    let created_at = START - 3_600_000;
    let ordinal: Option<u32> = name.rsplit_once('-').and_then(|(_, suffix)| suffix.parse().ok());
    Pod {
        name: name.into(),
        uid: format!("uid-{name}"),
        ordinal,
        labels: Vec::new(),
        annotations: Vec::new(),
        owners: Vec::new(),
        phase: Phase::Running,
        reason: None,
        ready: true,
        ready_changed_at: Some(created_at),
        created_at,
        started_at: Some(created_at),
        terminating: false,
        node: Some("node".into()),
        ips: vec![format!("127.0.1.{}", ordinal.unwrap_or(0) % 250 + 1)],
        host_network: false,
        restart_policy: RestartPolicy::Always,
        containers: vec![Container {
            name: "app".into(),
            image: "app".into(),
            init: false,
            ready: true,
            restarts: 0,
            state: ContainerState::Running(Some(created_at)),
            last_termination: None,
        }],
        claims: ordinal.map(|_| format!("data-{name}")).into_iter().collect(),
    }
}

/// A StatefulSet of ready pods.
pub fn stateful_set(name: &str, replicas: u32) -> Workload {
    let owner = Owner {
        api_version: "apps/v1".into(),
        kind: "StatefulSet".into(),
        name: name.into(),
        uid: format!("uid-{name}"),
        controller: true,
    };
    let owned = |ordinal| Pod { owners: vec![owner.clone()], ..pod(&format!("{name}-{ordinal}")) };
    Workload {
        pods: (0..replicas).map(owned).collect(),
        owner,
        replicas: Some(replicas),
        first_ordinal: 0,
        service_name: Some(name.into()),
        outdated: Vec::new(),
        in_flight: Vec::new(),
    }
}

/// The departure of one of a workload's pods, with claims kept. A scale-down or a shutdown lowers
/// `replicas` to match.
pub fn departure(cause: Cause, pod_name: &str, mut workload: Workload) -> Departure {
    let pod = workload.pod(pod_name).cloned().unwrap_or_else(|| pod(pod_name));
    match cause {
        Cause::ScaleDown => workload.replicas = workload.replicas.min(pod.ordinal),
        Cause::Shutdown => workload.replicas = Some(0),
        _ => {}
    }
    workload.in_flight.push(pod_name.into());
    Departure { cause, pod, workload, since: START, never_ran: false, claims: ClaimFate::Kept }
}

/// Makes a departure one from a set with no volume claims.
pub fn drop_claims(departure: &mut Departure) {
    departure.claims = ClaimFate::None;
    departure.workload.pods.iter_mut().chain([&mut departure.pod]).for_each(|pod| pod.claims.clear());
}

/// Makes the pod of this name one that is Pending on no node, wherever the departure shows it.
pub fn unschedule(departure: &mut Departure, pod_name: &str) {
    for pod in departure.workload.pods.iter_mut().chain([&mut departure.pod]).filter(|pod| pod.name == pod_name) {
        (pod.phase, pod.ready, pod.node, pod.started_at, pod.ips) = (Phase::Pending, false, None, None, Vec::new());
        for container in &mut pod.containers {
            (container.ready, container.state) = (false, ContainerState::Unknown);
        }
    }
}

/// Ends the run of the first container of the pod of this name now, wherever the departure shows it. One that is
/// down already restarts, and crashes at once. Enter a [`World`] first, for its clock.
pub fn crash(departure: &mut Departure, pod_name: &str) {
    let now = Some(crate::now());
    for pod in departure.workload.pods.iter_mut().chain([&mut departure.pod]).filter(|pod| pod.name == pod_name) {
        if std::mem::take(&mut pod.ready) {
            pod.ready_changed_at = now;
        }
        let Some(container) = pod.containers.first_mut() else { continue };
        let started_at = match container.state {
            ContainerState::Running(since) => since,
            _ => {
                container.restarts += 1;
                now
            }
        };
        let (reason, message) = ("Error".into(), String::new());
        container.last_termination = Some(Termination { exit_code: 1, reason, message, started_at, finished_at: now });
        (container.ready, container.state) = (false, ContainerState::Waiting("CrashLoopBackOff".into()));
    }
}

/// [Crashes](crash) it so often that it counts as a crash loop.
pub fn crash_loop(departure: &mut Departure, pod_name: &str) {
    (0..4).for_each(|_| crash(departure, pod_name));
}

/// What a gRPC server sends when a call succeeds with this message.
pub fn grpc_reply(message: &[u8]) -> crate::http2::Response {
    let header = |name: &str, value: &str| vec![(name.into(), value.into())];
    crate::http2::Response {
        status: 200,
        headers: header("content-type", "application/grpc"),
        body: crate::grpc::frame(message),
        trailers: header("grpc-status", "0"),
    }
}
