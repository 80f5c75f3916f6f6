//! Readies a node for a restart.

use std::time::Duration;

use offramp_sdk::{Context, Departure, Pod, Result, Verdict, now, since};

use crate::client::Client;
use crate::cluster::{Cluster, Member, Silent};
use crate::resp::Reply;
use crate::{State, soon, wait};

/// The server gives a manual failover 5 s, and asking again would start it afresh.
const FAILOVER_TIME: Duration = Duration::from_secs(6);

pub fn prepare(client: &Client, cluster: &Cluster, departure: &Departure, state: &mut State) -> Result<Verdict> {
    let Some(member) = cluster.on(&departure.pod) else { return Ok(silent(cluster, departure)) };
    let node = &member.node;
    if !node.replica && (!node.migrating.is_empty() || !node.importing.is_empty()) {
        return Ok(wait("a slot is half moved; if nothing is moving it, run `valkey-cli --cluster fix`").into());
    }
    if !member.serves() {
        return Ok(match (hold_reason(cluster, member), cluster.primary_of(member)) {
            (Some(reason), _) => soon(reason).into(),
            (None, Some(primary)) => Verdict::go(format!("it is a replica, and {} serves its shard", primary.pod.name)),
            (None, None) => Verdict::go("it has no slots"),
        });
    }
    let listed = member.peers.iter().any(|peer| peer.follows(&node.id));
    if listed || cluster.replicas_of(&node.id).next().is_some() {
        return fail_over(client, cluster, member, state);
    }
    if !client.settings.allow_downtime {
        let fix = "add one, or set `allowDowntime: true`";
        return Ok(Verdict::blocked(format!("it is a primary with no replica to fail over to; {fix}")));
    }
    let go = || Verdict::go("it has no replica, and allowDowntime is set: its slots will be down until it is back");
    Ok(would_come_back_empty(client, departure)?.unwrap_or_else(go))
}

/// Blocks the restart of a primary that would lose its keys, which `allowDowntime` does not accept.
pub fn would_come_back_empty(client: &Client, departure: &Departure) -> Result<Option<Verdict>> {
    let pod = &departure.pod;
    let lack = match departure.has_no_claims() {
        true => "has no volume claim",
        false if persists(client, pod).context(format_args!("cannot tell if {} saves its keys", pod.name))? => {
            return Ok(None);
        }
        false => "has neither `appendonly` nor `save` on",
    };
    Ok(Some(Verdict::blocked(format!(
        "it is a primary and {lack}, so it would come back empty, and any replica would copy that; accept the loss \
         with `offramp release`"
    ))))
}

/// A server with any save point also saves as it shuts down.
fn persists(client: &Client, pod: &Pod) -> Result<bool> {
    let mut session = client.dial(pod, client.settings.timeout.0)?;
    if session.run(&["INFO"])?.lines().any(|line| line == "aof_enabled:1") {
        return Ok(true);
    }
    let reply = session.run_bytes(&[b"CONFIG", b"GET", b"save"])?;
    Ok(matches!(reply, Reply::List(pair) if pair.get(1).is_some_and(|points| !points.is_empty())))
}

/// Why a node without slots is still needed.
pub fn hold_reason(cluster: &Cluster, member: &Member) -> Option<String> {
    if member.node.replica && cluster.primary_of(member).is_none() {
        return Some("its primary does not answer as one, so it may hold the only copy of its shard".into());
    }
    let behind = cluster.who_routes_to(&member.node.id)?;
    Some(format!("{} still sends clients to it", behind.pod.name))
}

/// Hands a primary's role to a replica. The answer is always "wait": only the next survey is believed.
pub fn fail_over(client: &Client, cluster: &Cluster, primary: &Member, state: &mut State) -> Result<Verdict> {
    if state.failover_at.is_some_and(|asked| since(asked) < FAILOVER_TIME) {
        return Ok(soon("waiting for a replica to take over").into());
    }
    let workload = cluster.workload;
    let heir = (cluster.replicas_of(&primary.node.id))
        .filter(|replica| replica.in_sync && !workload.in_flight.contains(&replica.pod.name))
        .filter(|replica| workload.keeps(replica.pod) || workload.keeps(primary.pod))
        .min_by_key(|replica| (!workload.keeps(replica.pod), workload.outdated.contains(&replica.pod.name)));
    let Some(heir) = heir else {
        return Ok(wait("it is a primary, and none of its replicas is both in sync and staying up").into());
    };
    state.failover_at = Some(now());
    client.tell(heir.pod, &["CLUSTER", "FAILOVER"])?;
    Ok(soon(format!("failing over to {}", heir.pod.name)).into())
}

fn silent(cluster: &Cluster, departure: &Departure) -> Verdict {
    let pod = &departure.pod;
    if cluster.silence_of(pod).is_some_and(is_down)
        && let Some(verdict) = departure.stopped_member(pod.stopped_container())
    {
        return verdict;
    }
    let mut lines = cluster.absentees().filter(|node| node.looks_like(pod)).peekable();
    if lines.peek().is_some() && lines.all(|node| node.failed && node.slots.is_empty()) {
        return Verdict::go("the cluster has marked it as failed, and it has no slots");
    }
    wait(cluster.why_silent(pod)).into()
}

/// Whether both the kubelet and the port say that the server is not running. Either alone can mislead.
pub fn is_down(Silent { pod, refused, .. }: &Silent) -> bool {
    pod.app_is_stopped(None) || (*refused && pod.app_is_partly_stopped())
}
