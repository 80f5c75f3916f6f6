//! A pod that leaves for good. Its replicas move first, and it stays a member until it has gone, so that an undo has
//! only to move them back.

use std::net::IpAddr;

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Conclusion, Departure, Pod, Verdict, Workload};

use crate::cluster::{Cluster, ask_any};
use crate::model::{Broker, NodeId};
use crate::pods::{self, Pods};
use crate::settings::Kafka;
use crate::turns::{Support, serves};
use crate::{State, moves, restart, wait};

pub fn prepare(settings: &Kafka, departure: &Departure, state: &mut State) -> Step<Verdict> {
    if ends_the_cluster(settings, &departure.workload)? {
        return Ok(Verdict::go("every broker is being deleted with its data"));
    }
    let (cluster, mut session) = Cluster::survey(settings, &departure.workload)?;
    let Some(id) = cluster.identify(&departure.pod.name, &mut state.node_id)? else {
        return Ok(Verdict::go("it is neither a broker nor a voter of the cluster"));
    };
    require_removable(&cluster, id)?;
    moves::drain(&cluster, &mut session, id, state)?;
    if cluster.quorum.voter(id).is_none() {
        return Ok(Verdict::go(format!("node {id} has no replicas, and does not vote")));
    }
    restart::spare_voter(&cluster, id, &Support::without(&cluster, departure, id, &mut state.labelled_at)?)?;
    Ok(Verdict::go(format!("node {id} has no replicas, and the quorum can spare it")))
}

/// Whether the set is scaled to zero, and has every broker. Its last pods have no quorum to ask.
fn ends_the_cluster(settings: &Kafka, workload: &Workload) -> Step<bool> {
    if workload.replicas != Some(0) {
        return Ok(false);
    }
    let companions = pods::companions()?;
    let pods = Pods::new(workload, &companions);
    let is_ours = |broker: &Broker| match pods.name_at(&broker.host, true) {
        Some(name) => pods.is_in_this_set(name),
        // A pod that has gone cannot be told by its IP address.
        None => broker.fenced && broker.host.parse::<IpAddr>().is_ok() && pods.others.is_empty(),
    };
    // Only the companions can show that the set is alone. Without them, silence is believed once no pod is ready.
    let is_alone = pods.others.is_empty() && (!companions.is_empty() || workload.pods.iter().all(|pod| !pod.ready));
    match ask_any(settings, &pods, |mut session| session.brokers()) {
        Ok((_, brokers)) => Ok(brokers.iter().all(is_ours)),
        Err(_) if is_alone => Ok(true),
        Err(hold) => Err(hold),
    }
}

fn require_removable(cluster: &Cluster, id: NodeId) -> Step<()> {
    let Some(voter) = cluster.quorum.voter(id) else { return Ok(()) };
    Err(Hold::Blocked(match cluster.quorum.voters.len() {
        _ if voter.directory.is_nil() => format!(
            "controller {id} cannot leave a static quorum; scale back up, or first make the quorum dynamic \
             (kraft.version 1)"
        ),
        1 => format!("controller {id} is the only voter; scale back up"),
        2 => format!(
            "the quorum would stop with controller {id}, one of its two voters; scale back up, or first run \
             `kafka-metadata-quorum.sh remove-controller`"
        ),
        _ => return Ok(()),
    }))
}

/// Takes a node whose pod has gone out of the quorum, and out of the list of brokers.
pub fn remove(settings: &Kafka, departure: &Departure, state: &mut State) -> Step<Conclusion> {
    let workload = &departure.workload;
    match ends_the_cluster(settings, workload) {
        Ok(false) => {}
        // Only a pod that was drained has a node to remove. After any other, nobody may be left to ask.
        Err(hold) if state.node_id.is_some() => return Err(hold),
        _ => return Ok(Conclusion::Done),
    }
    let (cluster, mut session) = Cluster::survey(settings, workload)?;
    let Some(id) = cluster.identify(&departure.pod.name, &mut state.node_id)? else { return Ok(Conclusion::Done) };
    if cluster.quorum.current.contains(&id) || cluster.broker(id).is_some_and(|broker| !broker.fenced) {
        return Ok(wait(format!("node {id} has not yet stopped")).into());
    }
    if let Some(voter) = cluster.quorum.voter(id) {
        require_removable(&cluster, id)?;
        session.remove_voter(&cluster.id, voter)?;
    }
    // Kafka gives a new topic replicas on any broker that is registered, even one that is down.
    if cluster.broker(id).is_some() {
        // Once it is unregistered, Kafka forgets which partitions it could safely lead again.
        moves::require_leaders(&cluster.held_by(id), id)?;
        session.unregister(id)?;
        return Ok(wait(format!("broker {id} is being unregistered")).into());
    }
    moves::drain(&cluster, &mut session, id, state)?;
    Ok(Conclusion::Done)
}

/// Gives a broker that is staying after all its replicas back.
pub fn undo(settings: &Kafka, workload: &Workload, pod: &Pod, state: &mut State) -> Step<Conclusion> {
    let (cluster, mut session) = match Cluster::survey(settings, workload) {
        // After a scale to zero there is no quorum until more pods are back.
        Err(_) if state.node_id.is_none() => return Ok(Conclusion::Done),
        survey => survey?,
    };
    let Some(id) = cluster.identify(&pod.name, &mut state.node_id)? else { return Ok(Conclusion::Done) };
    moves::undo(&cluster, &mut session, id, serves(&cluster, id)?, state)?;
    restart::give_back_leaderships(&cluster, &mut session, id);
    Ok(Conclusion::Done)
}
