//! Before a pod goes: every partition must have its copies on the nodes that stay.

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Cause, Departure, Phase, Pod, Verdict, Wait};

use crate::client::Client;
use crate::settings::Aerospike;
use crate::wait;
use crate::wire::{self, Statistics};

impl Aerospike {
    /// The verdicts that need no node.
    pub fn verdict_from_status(&self, departure: &Departure) -> Option<Verdict> {
        let scale_down = departure.cause == Cause::ScaleDown;
        Some(if departure.never_ran {
            Verdict::go("it never ran, so it holds no data")
        } else if self.is_stopping_whole_cluster(departure) {
            Verdict::go("the whole cluster is stopping, so there is nowhere to migrate to")
        } else if !scale_down && self.is_stopped(&departure.pod) {
            Verdict::go("its server is not running, so the cluster is already without it")
        } else if departure.is_pending_without_claims(Some(&self.container)) {
            Verdict::go("it has not started and has no volume claim, so it holds no data")
        } else if scale_down && departure.pod.phase == Phase::Pending {
            Verdict::wait("its volume may hold data that no other node has, and the pod has not started")
        } else {
            return None;
        })
    }

    pub fn is_stopping_whole_cluster(&self, departure: &Departure) -> bool {
        let to_zero = departure.cause == Cause::ScaleDown && departure.workload.replicas == Some(0);
        (to_zero || departure.cause == Cause::Shutdown) && self.other_nodes == 0
    }
}

pub fn prepare(client: &Client, departure: &Departure) -> Step<Verdict> {
    let (policy, pod) = (client.policy, &departure.pod);
    // A pod that is being deleted is no peer, so the sizes differ until the cluster has let it go.
    let peers: Vec<_> = departure.peers().filter(|peer| !policy.is_stopped(peer)).collect();
    let has_peers = policy.cluster_size(peers.len()) > 0;
    let down = departure.peers().count() - peers.len();
    // Another owner may not replace a pod that is deleted.
    let for_good = departure.cause == Cause::ScaleDown
        || (departure.cause == Cause::Deletion && departure.workload.replicas.is_none());
    if !has_peers && (for_good || down > 0) {
        return Ok(wait("no other node is running, so it has the only live copy of the data").into());
    }

    let outside = !peers.is_empty() && is_outside(client, pod, &peers, for_good)?;
    let members: Vec<_> = peers.iter().copied().chain((!outside).then_some(pod)).collect();
    let size = require_stable(client, &members)?;
    if for_good {
        // Nodes that went down together with this one may have taken its partitions' other copies.
        let missing = if outside { 1 + down as u64 } else { 1 };
        if let Some(blocked) = check_copies(client, members[0], missing)? {
            return Ok(blocked);
        }
    }
    Ok(Verdict::go(match outside {
        true => format!("it is out of the cluster, and the other {size} nodes are stable without it"),
        false => format!("the cluster of {size} is stable, with no migrations left"),
    }))
}

/// Whether the peers alone decide. They must then be a whole, stable cluster without this pod.
fn is_outside(client: &Client, pod: &Pod, peers: &[&Pod], for_good: bool) -> Step<bool> {
    if client.policy.is_stopped(pod) {
        return Ok(true);
    }
    match client.visit(pod) {
        // A node that has split off may have taken writes, so it may restart but not leave.
        Ok(node) => Ok(!for_good && node.view.size < client.policy.cluster_size(peers.len())),
        Err(Hold::Wait(_)) if !pod.ready && !for_good => Ok(true),
        Err(hold) => Err(hold),
    }
}

/// Holds unless these pods are exactly one cluster, at rest. Gives its size.
fn require_stable(client: &Client, pods: &[&Pod]) -> Step<u64> {
    // Not "at least": a node that has just died is still counted, and its migrations are yet to start.
    let size = client.policy.cluster_size(pods.len());
    let mut agreed_key = None;
    for pod in pods {
        let mut session = client.connect(pod)?;
        let view = session.statistics()?;
        if view.size != size {
            let hint = if view.size > size { "; if some are outside this set, count them in `otherNodes`" } else { "" };
            return Err(wait(format!("{} sees {} nodes, where {size} are expected{hint}", pod.name, view.size)).into());
        }
        if let Some(wait) = migrating(pod, &view) {
            return Err(wait.into());
        }
        // The statistics read 0 just before a rebalance, and say nothing of unavailable partitions.
        let key = session.parsed(&format!("cluster-stable:size={size};ignore-migrations=false"), wire::cluster_key)?;
        if key != view.key || *agreed_key.get_or_insert(key) != key {
            return Err(wait(format!("the cluster is re-forming: {} has another cluster key", pod.name)).into());
        }
    }
    Ok(size)
}

pub fn migrating(pod: &Pod, view: &Statistics) -> Option<Wait> {
    match view.migrations {
        0 if view.migrations_allowed => None,
        0 => Some(wait(format!("{} is about to rebalance", pod.name))),
        left => Some(wait(format!("waiting for migrations: {} has {left} partitions left", pod.name))),
    }
}

/// A node does not hand over its data. Its peers rebuild it from their own copies.
fn check_copies(client: &Client, member: &Pod, missing: u64) -> Step<Option<Verdict>> {
    let mut session = client.connect(member)?;
    for namespace in session.value("namespaces")?.split(';').filter(|name| !name.is_empty()) {
        let copies: u64 =
            session.parsed(&format!("namespace/{namespace}"), |pairs| wire::field(pairs, "replication-factor"))?;
        if copies <= missing {
            let fix = if missing > 1 { "start the nodes that are down" } else { "raise the replication factor" };
            return Ok(Some(Verdict::blocked(format!(
                "the namespace {namespace} has replication factor {copies}, so this pod may hold the last copy of \
                 some records; {fix}, or accept the loss with `offramp release`"
            ))));
        }
    }
    Ok(None)
}
