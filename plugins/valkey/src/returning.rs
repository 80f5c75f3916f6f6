//! Waits for a node to recover, or undoes its removal.

use offramp_sdk::{Conclusion, Pod, Result, Verdict};

use crate::client::Client;
use crate::cluster::{Cluster, Member};
use crate::{State, slots, wait};

pub fn after_restart(cluster: &Cluster, pod: &Pod) -> Conclusion {
    let Some(member) = cluster.on(pod) else { return wait(cluster.why_silent(pod)).into() };
    // A node that is alone, or in a cluster that lacks a primary, will not recover by waiting.
    if member.peers.is_empty() || cluster.absentees().any(|node| !node.slots.is_empty()) {
        return Conclusion::Done;
    }
    if member.node.replica && !member.in_sync {
        return wait("it is not yet in sync with its primary").into();
    }
    let doubts = |other: &&Member| other.view_of(&member.node.id).is_some_and(|node| node.failed || node.suspected);
    match cluster.members.iter().find(doubts) {
        Some(other) => wait(format!("{} still takes it for failed", other.pod.name)).into(),
        None if !member.cluster_ok => wait("it says that the cluster is down").into(),
        None => Conclusion::Done,
    }
}

/// Closes the slot that was on the move, and brings a forgotten node back. Moved slots stay moved.
pub fn after_scale_down(client: &Client, cluster: &Cluster, pod: &Pod, state: &State) -> Result<Conclusion> {
    let Some(member) = cluster.on(pod) else { return Ok(wait(cluster.why_silent(pod)).into()) };
    let node = &member.node;
    match slots::close_open(client, cluster, member)? {
        Some(Verdict::Wait(wait)) => return Ok(wait.into()),
        Some(Verdict::Blocked(reason)) => return Ok(Conclusion::Blocked(reason)),
        _ => {}
    }
    // Any other node is a new one, and joining it is up to whoever set the cluster up.
    if state.node.as_ref() != Some(&node.id) {
        return Ok(Conclusion::Done);
    }
    let strangers: Vec<&Member> = (cluster.members.iter())
        .filter(|other| other.node.id != node.id && (other.serves() || !other.peers.is_empty()))
        .filter(|other| other.view_of(&node.id).is_none() || member.view_of(&other.node.id).is_none())
        .collect();
    for other in &strangers {
        let ip = other.pod.ips.first().unwrap_or(&other.node.ip);
        client.tell(pod, &["CLUSTER", "MEET", ip, &other.node.port, &other.node.bus_port])?;
    }
    if !strangers.is_empty() {
        return Ok(wait("it is rejoining; the other nodes may ban it for 60 s after they forget it").into());
    }
    let former = state.follows.as_deref().and_then(|id| cluster.member(id));
    let primary = former.and_then(|former| cluster.primary_of(former).or(Some(former)));
    match primary.filter(|primary| primary.serves() && !node.replica && node.slots.is_empty()) {
        Some(primary) => {
            client.tell(pod, &["CLUSTER", "REPLICATE", &primary.node.id])?;
            Ok(wait(format!("making it a replica of {} again", primary.pod.name)).into())
        }
        None => Ok(after_restart(cluster, pod)),
    }
}
