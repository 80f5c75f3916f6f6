//! A primary and its replicas, with cluster mode off.
//!
//! Roles are fixed by the configuration, and clients are sent to the primary by name. So nothing is ever failed over.

use offramp_sdk::{Cause, Conclusion, Departure, Pod, Result, Verdict, bail};

use crate::client::Client;
use crate::cluster::Cluster;
use crate::settings::Valkey;
use crate::{restart, wait};

/// What a pod says of itself in `INFO`.
pub struct Server<'a> {
    pod: &'a Pod,
    primary: bool,
    /// Whether it is a replica with a live link to its primary.
    in_sync: bool,
    /// Whether it is still reading its keys from disk.
    loading: bool,
}

impl<'a> Server<'a> {
    pub fn parse(pod: &'a Pod, info: &str) -> Result<Self> {
        let has = |wanted| info.lines().any(|line| line == wanted);
        let primary = has("role:master");
        if primary == has("role:slave") {
            bail!("INFO names no role");
        }
        Ok(Self { pod, primary, in_sync: has("master_link_status:up"), loading: has("loading:1") })
    }
}

fn server_on<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Server<'a>> {
    cluster.standalone.iter().find(|server| server.pod.name == pod.name)
}

/// The primary, if exactly one pod serves as one.
fn sole_primary<'a>(cluster: &'a Cluster) -> Option<&'a Server<'a>> {
    let mut primaries = cluster.standalone.iter().filter(|server| server.primary);
    primaries.next().filter(|first| !first.loading && primaries.next().is_none())
}

pub fn prepare(client: &Client, cluster: &Cluster, departure: &Departure) -> Result<Verdict> {
    match server_on(cluster, &departure.pod).is_some_and(|server| server.primary) {
        true if departure.cause == Cause::ScaleDown => Ok(keeps_the_primary()),
        true => restart_primary(client, departure),
        false => Ok(judge_other(client.settings, cluster, departure)),
    }
}

/// For a replica, or a pod that does not answer.
fn judge_other(settings: &Valkey, cluster: &Cluster, departure: &Departure) -> Verdict {
    let (pod, scale_down) = (&departure.pod, departure.cause == Cause::ScaleDown);
    if server_on(cluster, pod).is_none() {
        let down = cluster.silence_of(pod).is_some_and(restart::is_down) || departure.is_pending_without_claims(None);
        if !down {
            return wait(cluster.why_silent(pod)).into();
        }
        if !scale_down {
            return restart_stopped(cluster, departure);
        }
    }
    let Some(primary) = sole_primary(cluster) else {
        return wait("no single pod answers as the primary, so this one may hold the only copy of the keys").into();
    };
    let workload = cluster.workload;
    if scale_down && !workload.keeps(primary.pod) {
        return keeps_the_primary();
    }
    let staying = cluster.standalone.iter().filter(|server| workload.keeps(server.pod)).count();
    let too_few = settings.too_few_replicas(primary.pod, staying).filter(|_| scale_down);
    too_few.unwrap_or_else(|| Verdict::go(format!("it is not the primary, and {} serves the keys", primary.pod.name)))
}

fn keeps_the_primary() -> Verdict {
    Verdict::blocked(
        "the scale-down would remove a primary, and cluster mode is off; make a pod that stays the primary, or scale \
         back up",
    )
}

fn restart_stopped(cluster: &Cluster, departure: &Departure) -> Verdict {
    let loses_its_keys = departure.has_no_claims() && !departure.is_pending_without_claims(None);
    let only_replicas_run = !cluster.standalone.is_empty() && cluster.standalone.iter().all(|server| !server.primary);
    match loses_its_keys && only_replicas_run {
        true => Verdict::blocked(
            "it may be the primary and has no volume claim, so it would come back empty and its replicas would copy \
             that; accept the loss with `offramp release`",
        ),
        false => (departure.stopped_member(departure.pod.stopped_container()))
            .unwrap_or_else(|| Verdict::go("the server is not running in it, and another pod is the primary")),
    }
}

fn restart_primary(client: &Client, departure: &Departure) -> Result<Verdict> {
    if !client.settings.allow_downtime && !departure.has_no_claims() {
        return Ok(Verdict::blocked(
            "it is the primary, and with cluster mode off no replica takes over; set `allowDowntime: true`",
        ));
    }
    let go = || Verdict::go("it is the primary, and allowDowntime is set: no write is taken until it is back");
    Ok(restart::would_come_back_empty(client, departure)?.unwrap_or_else(go))
}

pub fn after_restart(cluster: &Cluster, pod: &Pod) -> Conclusion {
    let Some(server) = server_on(cluster, pod) else { return wait(cluster.why_silent(pod)).into() };
    if server.loading {
        return wait("it is loading its keys").into();
    }
    // With no primary a replica will not recover by waiting, and the primary may need a turn of its own.
    if !server.primary && !server.in_sync && sole_primary(cluster).is_some() {
        return wait("it is not yet in sync with its primary").into();
    }
    Conclusion::Done
}
