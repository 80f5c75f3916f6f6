//! Before a pod goes: every partition must have its copies on the nodes that stay.

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Answered, Cause, Departure, Phase, Pod, Stopped, Verdict, Wait};

use crate::client::Client;
use crate::roster::{self, Leaver};
use crate::settings::{Aerospike, OtherNodes};
use crate::wire::{Namespace, Statistics};
use crate::{State, pods, racks, wait};

impl Aerospike {
    /// The verdicts that need no node.
    pub fn verdict_from_status(&self, departure: &Departure) -> Option<Verdict> {
        if departure.never_ran {
            return Some(Verdict::go("it never ran, so it holds no data"));
        }
        if departure.is_pending_without_claims(Some(&self.container)) {
            return Some(Verdict::go("it has not started and has no volume claim, so it holds no data"));
        }
        let stopped = departure.stopped(Some(&self.container), Answered::default())?;
        (!self.needs_its_peers(departure, stopped)).then(|| stopped.verdict())
    }

    /// Whether only its peers can show that a stopped pod may go.
    fn needs_its_peers(&self, departure: &Departure, stopped: Stopped) -> bool {
        let has_crashed = |peer: &Pod| self.is_stopped(peer) && peer.phase != Phase::Pending;
        match departure.cause {
            Cause::ScaleDown => true,
            Cause::Shutdown => false,
            // They may let it go before it has restarted. With several down they cannot bring the copies back.
            _ if departure.may_be_the_cure() => stopped == Stopped::Restarting && !departure.peers().any(has_crashed),
            // A claim may be only the work directory's.
            _ => pods::may_restart_with_data(&departure.pod),
        }
    }
}

pub fn prepare(client: &Client, departure: &Departure, state: &mut State) -> Step<Verdict> {
    let (policy, pod) = (client.policy, &departure.pod);
    let mut others = policy.other_nodes;
    if policy.may_be_stopping_whole_cluster(departure) {
        state.cluster_goes_on = racks::cluster_goes_on(client, departure)?;
        if !state.cluster_goes_on {
            return Ok(Verdict::go("the whole cluster is stopping, so there is nowhere to migrate to"));
        }
        others = OtherNodes::Auto;
    }
    if departure.cause == Cause::ScaleDown && pod.phase == Phase::Pending {
        return Ok(Verdict::wait("its volume may hold data that no other node has, and the pod has not started"));
    }

    // A pod that is being deleted is no peer, so the sizes differ until the cluster has let it go.
    let peers: Vec<_> = departure.peers().filter(|peer| !policy.is_stopped(peer)).collect();
    let down = departure.peers().count() - peers.len();
    // Another owner may not replace a pod that is deleted.
    let for_good = departure.cause == Cause::ScaleDown
        || (departure.cause == Cause::Deletion && departure.workload.replicas.is_none());
    // A shutdown comes this far only if the cluster goes on without this set.
    let loses_its_copy = for_good || departure.cause == Cause::Shutdown;
    let alone = || Ok(wait("no other node is running, so it has the only copy of the data").into());
    if peers.is_empty() && policy.is_stopped(pod) {
        return alone();
    }

    let outside = !peers.is_empty() && is_outside(client, others, pod, &peers, for_good)?;
    let members: Vec<_> = peers.iter().copied().chain((!outside).then_some(pod)).collect();
    let size = expected_size(client, others, &members)?;
    if size == 1 && !outside && (loses_its_copy || down > 0) {
        return alone();
    }
    let key = require_stable(client, &members, size)?;
    let mut at_risk = client.connect(members[0])?.namespaces()?;
    // Nobody asked for a repair, so it does not take a file to be on the claim.
    let trusts_claim = !loses_its_copy && !departure.has_no_claims() && departure.cause != Cause::Repair;
    at_risk.retain(|namespace| !(trusts_claim && namespace.has_storage));
    // Nodes that went down together with this one may have taken its partitions' other copies.
    let also_missing = if outside { down + emptied(departure, &peers, &at_risk) } else { 0 };
    require_copies(&at_risk, 1 + also_missing as u64, size + u64::from(outside))?;
    let leaver = match (outside, down) {
        (false, _) => Leaver::Member(pod),
        (true, 0) => Leaver::OnlyAbsentee,
        (true, _) => Leaver::OneOfSeveralAbsentees,
    };
    for namespace in at_risk.iter().filter(|namespace| for_good && namespace.strong_consistency) {
        let listed = roster::check(client, members[0], &namespace.name, namespace.copies, &leaver)?;
        state.node = listed.or(state.node.take());
    }
    let strangers = size - members.len() as u64;
    if others == OtherNodes::Auto && strangers > 0 {
        if outside && at_risk.iter().any(|namespace| goes_with_the_pod(namespace, pod)) {
            racks::refuse_to_risk_a_copy(departure)?;
        }
        racks::require_alive(departure, key, strangers, state)?;
    }
    state.key_with_it = (!outside).then_some(key);
    Ok(Verdict::go(match outside {
        true => format!("it is out of the cluster, and the other {size} nodes are stable without it"),
        false => format!("the cluster of {size} is stable, with no migrations left"),
    }))
}

/// How many of the running peers have started empty since this pod went down.
fn emptied(departure: &Departure, peers: &[&Pod], namespaces: &[Namespace]) -> usize {
    // The same rollout, or the same person, has replaced those.
    if matches!(departure.cause, Cause::Rollout | Cause::Deletion) {
        return 0;
    }
    let starts_empty = |peer| namespaces.iter().any(|namespace| goes_with_the_pod(namespace, peer));
    peers.iter().filter(|peer| starts_empty(peer) && pods::came_while_down(peer, &departure.pod)).count()
}

/// Whether the pod's replacement would start with none of this namespace's records.
pub fn goes_with_the_pod(namespace: &Namespace, pod: &Pod) -> bool {
    pod.claims.is_empty() || !namespace.has_storage
}

/// How many nodes a cluster should have that holds these pods, and no other of the set.
fn expected_size(client: &Client, others: OtherNodes, pods: &[&Pod]) -> Step<u64> {
    let witness = pods.first().filter(|_| others == OtherNodes::Auto).map(|pod| client.visit(pod)).transpose()?;
    Ok(others.cluster_size(pods.len(), witness.as_slice()))
}

/// Whether the peers alone decide. They must then be a whole, stable cluster without this pod.
fn is_outside(client: &Client, others: OtherNodes, pod: &Pod, peers: &[&Pod], for_good: bool) -> Step<bool> {
    if client.policy.is_stopped(pod) {
        return Ok(true);
    }
    match client.visit(pod) {
        // A node that has split off may have taken writes, so it may restart but not leave.
        Ok(node) => Ok(!for_good && node.view.size < expected_size(client, others, peers)?),
        Err(Hold::Wait(_)) if !pod.ready && !for_good => Ok(true),
        Err(hold) => Err(hold),
    }
}

/// Holds unless these pods are in one cluster of exactly this size, at rest. Gives its key.
fn require_stable(client: &Client, pods: &[&Pod], size: u64) -> Step<u64> {
    let mut agreed_key = None;
    for pod in pods {
        let mut session = client.connect(pod)?;
        let view = session.statistics()?;
        // Not "at least": a node that has just died is still counted, and its migrations are yet to start.
        if view.size != size {
            let may_be_others = view.size > size && client.policy.other_nodes != OtherNodes::Auto;
            let hint = if may_be_others { "; if some are outside this set, set `otherNodes: auto`" } else { "" };
            return Err(wait(format!("{} sees {} nodes, where {size} are expected{hint}", pod.name, view.size)).into());
        }
        if let Some(wait) = migrating(pod, &view) {
            return Err(wait.into());
        }
        // The statistics read 0 just before a rebalance, and say nothing of unavailable partitions.
        let key = session.stable_key(size)?;
        if key != view.key || *agreed_key.get_or_insert(key) != key {
            return Err(wait(format!("the cluster is re-forming: {} has another cluster key", pod.name)).into());
        }
    }
    agreed_key.ok_or_else(|| wait("there is no node to ask").into())
}

pub fn migrating(pod: &Pod, view: &Statistics) -> Option<Wait> {
    match view.migrations {
        0 if view.migrations_allowed => None,
        0 => Some(wait(format!("{} is about to rebalance", pod.name))),
        left => Some(wait(format!("waiting for migrations: {} has {left} partitions left", pod.name))),
    }
}

/// A node does not hand over its data. Its peers rebuild it from their own copies.
fn require_copies(namespaces: &[Namespace], missing: u64, nodes: u64) -> Step<()> {
    let short = namespaces.iter().find(|namespace| namespace.copies <= missing || nodes == 1);
    let Some(Namespace { name, copies, .. }) = short else { return Ok(()) };
    let fix = match (missing, nodes) {
        (2.., _) => "start the nodes that are down",
        (_, 1) => "add a node",
        _ => "raise the replication factor",
    };
    Err(Hold::Blocked(format!(
        "the namespace {name} has replication factor {copies}, so this pod may hold the last copy of some records; \
         {fix}, or accept the loss with `offramp release`"
    )))
}
