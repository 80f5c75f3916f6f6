//! A pod that leaves for good: decommission its broker, or recommission it if it is to stay.

use std::time::Duration;

use offramp_sdk::holding::{Hold, Step, optional};
use offramp_sdk::{Conclusion, Departure, Outcome, Phase, Pod, Verdict};

use crate::admin::Admin;
use crate::cluster::Cluster;
use crate::replies::{Broker, Decommission, NodeId};
use crate::{Mode, State, wait};

/// How long a silent new pod may take to join before its volume is taken to be the old one.
const TIME_TO_JOIN: Duration = Duration::from_secs(300);

pub fn prepare(admin: &Admin, departure: &Departure, state: &mut State, mode: Mode) -> Step<Verdict> {
    if departure.workload.replicas == Some(0) {
        return destroy(admin, departure);
    }
    let pod = &departure.pod;
    let cluster = Cluster::find(admin, &departure.workload, pod)?;
    let Some(id) = cluster.identify(pod, &mut state.node_id)? else {
        return Ok(Verdict::go("its broker is not a member of the cluster, so there is nothing to decommission"));
    };
    let Some(broker) = cluster.member(id) else {
        return Ok(Verdict::go(match cluster.was_removed(pod, id)? {
            true => format!("broker {id} has been decommissioned"),
            false => format!("broker {id} never joined, so there is nothing to decommission"),
        }));
    };
    if broker.is_active() {
        if cluster.witness.name == pod.name {
            return Ok(
                wait(format!("no other broker answers, so none is known to take the data of broker {id}")).into()
            );
        }
        // With no claim, the broker is an earlier pod's, and this one could not bring its data back.
        if pod.phase == Phase::Pending && !departure.is_pending_without_claims(Some(&admin.policy.container)) {
            let fix = format!("to go on without it, run `rpk redpanda admin brokers decommission {id}`");
            return Ok(wait(format!("broker {id} has data on its volume, and its pod has not started; {fix}")).into());
        }
        if mode == Mode::Look {
            return Ok(wait(format!("broker {id} would be decommissioned, which moves all its replicas")).into());
        }
        cluster.send("PUT", id, "decommission")?.accept()?;
    }
    Ok(progress(id, cluster.send("GET", id, "decommission")?.json()?, state))
}

fn progress(id: NodeId, status: Decommission, state: &mut State) -> Verdict {
    if status.finished {
        return Verdict::go(format!("broker {id} has been decommissioned"));
    }
    if let Some(partition) = status.allocation_failures.first() {
        return Verdict::blocked(format!(
            "decommissioning broker {id} is stuck: no other broker can take {partition} ({} such partitions); \
             lower the replication factor, free disk space, or scale back up",
            status.allocation_failures.len()
        ));
    }
    let left = status.replicas_left;
    state.replicas = state.replicas.max(left);
    wait(format!("decommissioning broker {id}: {left} replicas are left to move"))
        .progress(state.replicas - left, state.replicas, "replicas")
        .into()
}

/// Scaling to zero without keeping claims. The last pods have no quorum, so a refusal cannot hold them.
fn destroy(admin: &Admin, departure: &Departure) -> Step<Verdict> {
    let prefix = format!("{}-", departure.workload.owner.name);
    let is_ours = |broker: &Broker| broker.host().strip_prefix(&prefix).is_some_and(|n| n.parse::<u32>().is_ok());
    let (mut silence, mut has_answer) = (None, false);
    for pod in departure.peers().chain([&departure.pod]).filter(|pod| !admin.policy.is_stopped(pod)) {
        let Some(brokers) = optional(admin.get::<Vec<Broker>>(pod, "/v1/brokers"))? else {
            // A broker tells its own id with no quorum, so a ready one that does not is out of reach.
            match admin.node_id(pod) {
                Ok(_) => has_answer = true,
                Err(hold) => silence = silence.or(pod.ready.then_some(hold)),
            }
            continue;
        };
        has_answer = true;
        if let Some(outsider) = brokers.iter().find(|broker| !is_ours(broker))
            && brokers.iter().any(is_ours)
        {
            return Err(Hold::Blocked(format!(
                "the cluster goes on outside this set, at {}; decommission this set's brokers with rpk, then \
                 run `offramp release` on their pods",
                outsider.internal_rpc_address
            )));
        }
        break;
    }
    if let Some(hold) = silence.filter(|_| !has_answer) {
        return Err(hold);
    }
    Ok(Verdict::go("the whole cluster is being deleted with its data, so nobody is decommissioned"))
}

pub fn finish(admin: &Admin, departure: &Departure, outcome: &Outcome) -> Step<Conclusion> {
    let Some(pod) = departure.successor(outcome) else { return Ok(Conclusion::Done) };
    match rejoin(admin, departure, pod, *outcome == Outcome::CalledOff) {
        // It is out of range again, and its next departure must not wait on this one.
        _ if !departure.workload.keeps(pod) => Ok(Conclusion::Done),
        conclusion => conclusion,
    }
}

fn rejoin(admin: &Admin, departure: &Departure, pod: &Pod, same_pod: bool) -> Step<Conclusion> {
    // It will join under a new id. Recommissioning an earlier pod's broker would only bring back a dead one.
    if same_pod && departure.is_pending_without_claims(Some(&admin.policy.container)) {
        return Ok(Conclusion::Done);
    }
    let cluster = Cluster::find(admin, &departure.workload, pod)?;
    let joining = || Ok(wait(format!("{} has not yet joined the cluster", pod.name)).into());
    // The stored id is not used: a replacement on an empty volume has a new one.
    let id = match optional(admin.node_id(pod))? {
        Some(Some(id)) => id,
        Some(None) => return joining(),
        None => match cluster.deduce(pod)? {
            Some(id) => id,
            None if same_pod || offramp_sdk::since(pod.created_at) > TIME_TO_JOIN => {
                return Ok(cannot_return("its broker does not answer and is no longer a member"));
            }
            None => return joining(),
        },
    };
    match cluster.member(id) {
        Some(broker) if broker.is_active() => Ok(Conclusion::Done),
        Some(_) => recommission(&cluster, id),
        None if cluster.was_removed(pod, id)? => Ok(cannot_return(&format!("broker {id} has been decommissioned"))),
        None => joining(),
    }
}

fn recommission(cluster: &Cluster, id: NodeId) -> Step<Conclusion> {
    let answer = cluster.send("PUT", id, "recommission")?;
    if answer.is_unknown_broker(id) {
        return Ok(cannot_return(&format!("broker {id} has been decommissioned")));
    }
    if answer.status() != 400 {
        answer.accept()?;
    }
    // A 400 means that it is too late, or that an earlier call has already done it.
    let broker: Broker = cluster.admin.get(cluster.witness, &format!("/v1/brokers/{id}"))?;
    Ok(match answer.status() {
        _ if broker.is_active() => Conclusion::Done,
        400 => cannot_return(&format!("the decommission of broker {id} is too far along to be undone")),
        _ => wait(format!("broker {id} is being recommissioned")).into(),
    })
}

fn cannot_return(why: &str) -> Conclusion {
    Conclusion::CannotReturn(format!("{why}, and a removed broker can rejoin only with an empty volume"))
}
