//! Takes a node out of the cluster. Each call works out the next step from what the nodes say.

use offramp_sdk::{Departure, Pod, Result, Verdict};

use crate::client::Client;
use crate::cluster::{Cluster, Member};
use crate::nodes::Node;
use crate::{State, restart, slots, soon, wait};

pub fn prepare(client: &Client, cluster: &Cluster, departure: &Departure, state: &mut State) -> Result<Verdict> {
    let pod = &departure.pod;
    if let Some(reason) = incomplete(cluster) {
        return Ok(wait(reason).into());
    }
    // This holds even where no pod has slots, as before the cluster is first formed.
    if departure.is_pending_without_claims(None) && cluster.on(pod).is_none() && cluster.absentees().next().is_none() {
        return Ok(Verdict::go("it has not started and has no volume claim, and no other node knows it"));
    }
    let Some(member) = cluster.on(pod) else { return remove_silent(client, cluster, pod, state) };
    let node = &member.node;
    if !member.peers.is_empty() && state.node.as_ref() != Some(&node.id) {
        // Only now, since a primary that has given up its slots may become a replica in passing.
        if let Some(blocked) = thins_a_shard(client, cluster, member) {
            return Ok(blocked);
        }
        // Stored before anything changes, for the undo and in case the pod stops answering.
        state.node = Some(node.id.clone());
        state.follows = node.primary.clone();
        return Ok(soon(format!("it is the node {}", node.id)).into());
    }
    if let Some(verdict) = slots::close_open(client, cluster, member)? {
        return Ok(verdict);
    }
    if cluster.shard_stays(member) {
        return restart::fail_over(client, cluster, member, state);
    }
    if member.serves() {
        return slots::drain(client, cluster, member, state);
    }
    if let Some(reason) = restart::hold_reason(cluster, member) {
        return Ok(soon(reason).into());
    }
    if !node.replica && !member.databases.is_empty() {
        return Ok(Verdict::blocked("it has keys but no slots; run `valkey-cli --cluster fix`, or flush it"));
    }
    if let Some(verdict) = release_replicas(client, cluster, &node.id)? {
        return Ok(verdict);
    }
    if !member.peers.is_empty() {
        // Before the others forget it, so that it cannot introduce itself again. The server refuses this
        // if it has become a primary with keys since the survey.
        client.tell(pod, &["CLUSTER", "RESET", "SOFT"])?;
    } else if !cluster.members.iter().any(|other| other.view_of(&node.id).is_some()) {
        return Ok(Verdict::go("it has no slots or keys, and the other nodes have forgotten it"));
    }
    forget(client, cluster, &node.id)
}

/// A scale to zero that gives the data up. That is no licence to break a cluster which goes on outside the set.
pub fn destroy(cluster: &Cluster) -> Verdict {
    let is_unheard = cluster.members.is_empty() && cluster.standalone.is_empty();
    if let Some(silent) = cluster.silent.iter().find(|silent| is_unheard && silent.pod.ready) {
        let silence = cluster.why_silent(silent.pod);
        return wait(format!("no node says whether the cluster goes on without this set: {silence}")).into();
    }
    // A pod of the set that has just gone looks the same, until the node timeout has passed.
    let is_ours = |node: &Node| cluster.workload.pods.iter().any(|pod| node.looks_like(pod));
    match cluster.absentees().find(|node| !node.failed && !node.suspected && !is_ours(node)) {
        None => Verdict::go("the whole cluster is being destroyed"),
        Some(node) => wait(format!(
            "the node {} at {} is no pod of this set, and seems to be up; if the cluster goes on there, move this \
             set's slots with valkey-cli, and then run `offramp release`",
            node.id, node.ip
        ))
        .into(),
    }
}

fn thins_a_shard(client: &Client, cluster: &Cluster, member: &Member) -> Option<Verdict> {
    let primary = cluster.primary_of(member).unwrap_or(member);
    let shard = cluster.replicas_of(&primary.node.id).chain([primary]);
    let staying = shard.filter(|member| cluster.workload.keeps(member.pod)).count();
    client.settings.too_few_replicas(primary.pod, staying).filter(|_| cluster.shard_stays(primary))
}

/// Why too little is known. A pod that stays must hear of the removal, and may be what keeps a shard.
fn incomplete(cluster: &Cluster) -> Option<String> {
    let workload = cluster.workload;
    if let Some(silent) = cluster.silent.iter().find(|silent| workload.keeps(silent.pod)) {
        return Some(cluster.why_silent(silent.pod));
    }
    let staying = cluster.members.iter().filter(|member| workload.keeps(member.pod)).count();
    if staying < workload.replicas.unwrap_or(0) as usize {
        return Some("a pod that stays is missing".into());
    }
    let owner = cluster.absentees().find(|node| !node.slots.is_empty())?;
    Some(match cluster.silent.iter().find(|silent| owner.looks_like(silent.pod)) {
        Some(silent) => format!("a primary with slots must come back or fail over: {}", cluster.why_silent(silent.pod)),
        None => format!("the node {} at {} has slots, and no pod of this set answers for it", owner.id, owner.ip),
    })
}

/// Every slot is known by now to be on a pod that answers.
fn remove_silent(client: &Client, cluster: &Cluster, pod: &Pod, state: &mut State) -> Result<Verdict> {
    if !cluster.members.iter().any(Member::serves) {
        return Ok(wait(format!("no other pod has slots, and {}", cluster.why_silent(pod))).into());
    }
    let is_this = |node: &&Node| state.node.as_ref().map_or_else(|| node.looks_like(pod), |id| *id == node.id);
    let Some(node) = cluster.absentees().find(is_this) else {
        let explained = |node: &Node| cluster.silent.iter().any(|silent| node.looks_like(silent.pod));
        return Ok(match cluster.absentees().find(|node| state.node.is_none() && !explained(node)) {
            None => Verdict::go("it does not answer, and no other node knows it"),
            Some(node) => Verdict::blocked(format!(
                "cannot tell whether this pod is the node {0}, which no pod answers for; start that node, or send \
                 `CLUSTER FORGET {0}` to every other",
                node.id
            )),
        });
    };
    let receives = |member: &Member| member.node.migrating.iter().any(|(_, to)| *to == node.id);
    if !node.failed || cluster.members.iter().any(receives) {
        return Ok(wait(format!("the cluster still counts on it, but {}", cluster.why_silent(pod))).into());
    }
    let primary = node.primary.as_deref().and_then(|id| cluster.member(id)).filter(|_| state.node.is_none());
    if let Some(blocked) = primary.and_then(|primary| thins_a_shard(client, cluster, primary)) {
        return Ok(blocked);
    }
    state.node = Some(node.id.clone());
    match release_replicas(client, cluster, &node.id)? {
        Some(verdict) => Ok(verdict),
        None => forget(client, cluster, &node.id),
    }
}

/// Points the replicas of a node without slots elsewhere, since none can forget its own primary.
fn release_replicas(client: &Client, cluster: &Cluster, id: &str) -> Result<Option<Verdict>> {
    let Some(replica) = cluster.replicas_of(id).next() else { return Ok(None) };
    let primaries = cluster.members.iter().filter(|member| cluster.shard_stays(member));
    let Some(primary) = primaries.min_by_key(|primary| cluster.replicas_of(&primary.node.id).count()) else {
        return Ok(Some(slots::nowhere_to_go()));
    };
    client.tell(replica.pod, &["CLUSTER", "REPLICATE", &primary.node.id])?;
    Ok(Some(soon(format!("making {} a replica of {}", replica.pod.name, primary.pod.name)).into()))
}

fn forget(client: &Client, cluster: &Cluster, id: &str) -> Result<Verdict> {
    for member in cluster.members.iter().filter(|member| member.view_of(id).is_some()) {
        match client.tell(member.pod, &["CLUSTER", "FORGET", id]) {
            // Gossip may have told it first.
            Err(error) if !error.to_string().contains("Unknown node") => return Err(error),
            _ => {}
        }
    }
    Ok(soon("told the other nodes to forget it; confirming").into())
}
