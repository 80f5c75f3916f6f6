//! What GET requests can tell. The member list takes a POST, so each pod is taken for one voter.

use offramp_sdk::{Cause, Departure, Pod, Result, Verdict};

use crate::cluster::quorum;
use crate::gateway::{Gateway, tolerate};
use crate::leaving::{needed_for_restart, refuse_restart, verdict_if_down, wait};
use crate::settings::Etcd;

pub fn forecast(settings: &Etcd, departure: &Departure) -> Result<Verdict> {
    let gateway = Gateway::new(settings);
    let workload = &departure.workload;
    let removal = departure.cause == Cause::ScaleDown;
    if !removal && let Some(verdict) = verdict_if_down(&gateway, departure)? {
        return Ok(verdict);
    }
    let out_of_range = workload.pods.iter().filter(|pod| !workload.keeps(pod)).count();
    let voters = workload.replicas.map_or(workload.pods.len(), |kept| out_of_range.saturating_add(kept as usize));
    if !removal && let Some(refusal) = refuse_restart(settings, departure, voters) {
        return Ok(refusal);
    }
    let needed = if removal { quorum(voters.saturating_sub(1)) } else { needed_for_restart(voters) };
    let mut healthy = 0;
    for peer in departure.peers() {
        healthy += usize::from(tolerate(gateway.get(peer, "/health"))?.is_ok_and(|reply| reply.status == 200));
    }
    let health = format!("{healthy} other pods pass /health, and a quorum needs {needed} if each pod is one voter");
    if healthy < needed {
        return Ok(wait(health).into());
    }
    if (removal || voters > 2) && leads(&gateway, &departure.pod)? {
        return Ok(wait(format!("it leads, so leadership would be moved first; {health}")).into());
    }
    Ok(if removal { wait(format!("its member would be removed first; {health}")).into() } else { Verdict::go(health) })
}

fn leads(gateway: &Gateway, pod: &Pod) -> Result<bool> {
    let metrics = tolerate(gateway.get(pod, "/metrics"))?;
    Ok(metrics
        .is_ok_and(|reply| reply.body.split(|&byte| byte == b'\n').any(|line| line == b"etcd_server_is_leader 1")))
}
