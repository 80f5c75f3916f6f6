//! A pod that will be replaced: maintenance mode on before it goes, and off once it is back.

use offramp_sdk::holding::{Hold, Step, optional};
use offramp_sdk::{Conclusion, Departure, Outcome, Pod, Verdict};

use crate::admin::Admin;
use crate::cluster::Cluster;
use crate::replies::{Broker, NodeId, RestartProbe};
use crate::{Mode, State, wait};

const RESTART_PROBE: &str = "/v1/broker/pre_restart_probe";

pub fn prepare(admin: &Admin, departure: &Departure, state: &mut State, mode: Mode) -> Step<Verdict> {
    let pod = &departure.pod;
    let cluster = Cluster::find(admin, &departure.workload, pod)?;
    let Some(id) = cluster.identify(pod, &mut state.node_id)? else {
        return Ok(Verdict::go("its broker is not a member of the cluster, so maintenance mode is skipped"));
    };
    let Some(broker) = cluster.member(id) else { return skip_non_member(&cluster, pod, id, mode) };
    let is_down = broker.is_alive == Some(false) && !pod.ready;
    if departure.has_no_claims() {
        require_other_copies(&cluster, pod, is_down)?;
    }
    if cluster.brokers.len() == 1 {
        return Ok(Verdict::go(format!("broker {id} is the only member, so no other can take its leaderships")));
    }
    if is_down {
        return Ok(Verdict::go(format!("broker {id} is already down, so it leads nothing")));
    }
    // Checked after the drain too, since another broker may have failed meanwhile.
    require_health(&cluster, pod, id)?;
    if broker.maintenance_status.draining {
        return Ok(drain_progress(broker));
    }
    if let Some(other) = cluster.brokers.iter().find(|other| other.maintenance_status.draining) {
        let other = other.node_id;
        let fix = format!("if it was left so, run `rpk cluster maintenance disable {other}`");
        return Ok(wait(format!("broker {other} is in maintenance mode, and only one may be; {fix}")).into());
    }
    if mode == Mode::Look {
        return Ok(wait(format!("broker {id} would enter maintenance mode and hand over its leaderships")).into());
    }
    cluster.send("PUT", id, "maintenance")?.accept()?;
    Ok(drain_progress(&admin.get(cluster.witness, &format!("/v1/brokers/{id}"))?))
}

/// With no claim the broker comes back empty.
fn require_other_copies(cluster: &Cluster, pod: &Pod, is_down: bool) -> Step<()> {
    let doubt = if cluster.brokers.len() == 1 {
        Some("it is the only member".into())
    } else if is_down {
        // A partition that has a leader without this broker has its data elsewhere.
        (cluster.health()?.leaderless_count != Some(0)).then(|| "some partitions have no leader without it".into())
    } else {
        let probe = cluster.admin.send(pod, "GET", RESTART_PROBE)?;
        match probe.status() {
            404 => Some("a broker before 25.1 cannot say whether it has a partition's only replica".into()),
            _ => probe.json::<RestartProbe>()?.sole_replica(),
        }
    };
    doubt.map_or(Ok(()), |doubt: String| {
        Err(Hold::Blocked(format!(
            "it has no volume claim, so it would come back empty, and {doubt}; accept the loss with `offramp release`"
        )))
    })
}

fn require_health(cluster: &Cluster, pod: &Pod, id: NodeId) -> Step<()> {
    let health = cluster.health()?;
    let problems = health.problems();
    if !problems.is_empty() {
        return Err(wait(format!("the cluster must be healthy before broker {id} restarts, but {problems}")).into());
    }
    if !health.has_only_a_disk_alert() {
        return Ok(());
    }
    // The probe speaks only for the broker that is asked.
    let doubt = match cluster.admin.get::<RestartProbe>(pod, RESTART_PROBE) {
        Ok(probe) => probe.worst_risk(),
        Err(Hold::Wait(wait)) => Some(wait.reason),
        Err(hold) => return Err(hold),
    };
    match doubt {
        None => Ok(()),
        Some(doubt) => {
            Err(wait(format!("a disk is nearly full, so broker {id} must be safe to restart, but {doubt}")).into())
        }
    }
}

fn drain_progress(Broker { node_id: id, maintenance_status: status, .. }: &Broker) -> Verdict {
    if status.draining && status.finished {
        return Verdict::go(format!("broker {id} is in maintenance mode and has handed over its leaderships"));
    }
    let errors = if status.errors { ", and some transfers failed" } else { "" };
    wait(format!("broker {id} is entering maintenance mode: {} leaderships are left{errors}", status.eligible)).into()
}

fn skip_non_member(cluster: &Cluster, pod: &Pod, id: NodeId, mode: Mode) -> Step<Verdict> {
    let why = if cluster.was_removed(pod, id)? { "has been decommissioned" } else { "never joined" };
    // A cluster of one refuses maintenance mode with a 400 before it looks at the id.
    if mode == Mode::Look || cluster.brokers.len() == 1 {
        return Ok(Verdict::go(format!("broker {id} {why}, so it is not a member and maintenance mode is skipped")));
    }
    // Reads come from the witness's copy of the member list. A change gets the controller's word.
    let answer = cluster.send("PUT", id, "maintenance")?;
    if answer.is_unknown_broker(id) {
        return Ok(Verdict::go(format!(
            "broker {id} {why}: maintenance mode answered 404, not a member, and is skipped"
        )));
    }
    answer.accept()?;
    Ok(wait(format!("broker {id} has just joined, and is entering maintenance mode")).into())
}

pub fn finish(admin: &Admin, departure: &Departure, outcome: &Outcome, state: &mut State) -> Step<Conclusion> {
    let workload = &departure.workload;
    let Some(pod) = departure.successor(outcome) else {
        // Left on, maintenance mode would refuse every other broker. A lost pod is not waited for.
        let _ = Cluster::find(admin, workload, &departure.pod)
            .and_then(|cluster| end_maintenance(&cluster, &departure.pod, state.node_id, state));
        return Ok(Conclusion::Done);
    };
    // Waiting for such a pod would hold up the very departure that mends or removes it.
    let leaves_again = !workload.keeps(pod) || (workload.outdated.contains(&pod.name) && !pod.ready);
    let cluster = match Cluster::find(admin, workload, pod) {
        Err(_) if leaves_again => return Ok(Conclusion::Done),
        found => found?,
    };
    let reported = optional(admin.node_id(pod))?.flatten();
    let id = match reported.or(state.node_id) {
        None if leaves_again => cluster.deduce(pod).unwrap_or(None),
        None => cluster.deduce(pod)?,
        id => id,
    };
    let member = id.and_then(|id| cluster.member(id));
    let Some(broker) = member.filter(|_| !leaves_again && *outcome != Outcome::CalledOff) else {
        end_maintenance(&cluster, pod, id, state)?;
        return Ok(Conclusion::Done);
    };
    let id = broker.node_id;
    if reported.is_none() || broker.is_alive == Some(false) {
        return Ok(wait(format!("broker {id} has not yet come back")).into());
    }
    end_maintenance(&cluster, pod, Some(id), state)?;
    let health = cluster.health()?;
    let problems = health.problems();
    // Another broker that is down may need its own turn. Healthy ones are still held by `prepare`.
    if problems.is_empty() || health.nodes_down.iter().any(|down| *down != id) {
        return Ok(Conclusion::Done);
    }
    Ok(wait(format!("broker {id} is back, and the cluster is recovering: {problems}")).into())
}

/// Covers the pod's present broker, and an earlier one whose volume it has lost.
fn end_maintenance(cluster: &Cluster, pod: &Pod, id: Option<NodeId>, state: &mut State) -> Step<()> {
    let ids: Vec<_> = cluster.named_after(pod).map(|broker| broker.node_id).chain(id).chain(state.node_id).collect();
    for broker in cluster.brokers.iter().filter(|broker| ids.contains(&broker.node_id)) {
        // Sent once whatever the list says, since a PUT that timed out may not show in it yet.
        if broker.maintenance_status.draining || (!state.maintenance_ended && cluster.brokers.len() > 1) {
            let answer = cluster.send("DELETE", broker.node_id, "maintenance")?;
            if !answer.is_unknown_broker(broker.node_id) {
                answer.accept()?;
            }
        }
    }
    state.maintenance_ended = true;
    Ok(())
}
