//! A cluster that goes on outside this set, as when each rack has a StatefulSet of its own.

use std::time::Duration;

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Cause, Departure, Pod};

use crate::client::{Client, Node};
use crate::settings::{Aerospike, OtherNodes};
use crate::{State, wait};

/// By default a cluster drops a dead node within a few seconds. Until then it looks like a node of another set.
const TIME_TO_DROP: Duration = Duration::from_secs(15);

impl OtherNodes {
    /// How many nodes the cluster should have with this many of the set's pods in it, given what some of them say.
    pub fn cluster_size(self, pods: usize, nodes: &[Node]) -> u64 {
        match self {
            Self::Count(count) => pods as u64 + u64::from(count),
            Self::Auto => nodes.iter().map(|node| node.view.size).fold(pods as u64, u64::max),
        }
    }
}

impl Aerospike {
    /// Whether every pod of the set is going, and the settings name no node that would outlive them.
    pub fn may_be_stopping_whole_cluster(&self, departure: &Departure) -> bool {
        let to_zero = departure.cause == Cause::ScaleDown && departure.workload.replicas == Some(0);
        (to_zero || departure.cause == Cause::Shutdown) && !matches!(self.other_nodes, OtherNodes::Count(1..))
    }
}

/// Whether the set's nodes see any node besides each other.
pub fn cluster_goes_on(client: &Client, departure: &Departure) -> Step<bool> {
    let running = departure.peers().chain([&departure.pod]).filter(|pod| !client.policy.is_stopped(pod));
    let (nodes, silence) = client.visit_all(running)?;
    if !nodes.is_empty() {
        let own = |node: &Node| nodes.iter().filter(|other| other.view.key == node.view.key).count() as u64;
        return Ok(nodes.iter().any(|node| node.view.size > own(node)));
    }
    if let Some((_, silence)) = silence.into_iter().next() {
        return Err(
            wait(format!("no node says whether the cluster goes on without this set: {}", silence.reason)).into()
        );
    }
    if client.policy.other_nodes == OtherNodes::Auto && departure.cause == Cause::ScaleDown {
        return Err(Hold::Blocked(
            "no node of this set is running to say whether other sets need its data; start one, or accept the loss \
             with `offramp release`"
                .into(),
        ));
    }
    Ok(false)
}

/// For a node that is down, and whose data goes with its pod. A node of another set may be down too, unseen, and would
/// be judged in the same way, so both copies would go.
pub fn refuse_to_risk_a_copy(departure: &Departure) -> Step<()> {
    if departure.may_be_the_cure() {
        return Ok(());
    }
    Err(Hold::Blocked(
        "its data is on no volume claim, and the other copy may be on a node of another set that is down too; let it \
         rejoin, or accept the risk with `offramp release`"
            .into(),
    ))
}

/// Holds until the nodes that no pod accounts for have stayed in the cluster for longer than a dead one would.
pub fn require_alive(departure: &Departure, key: u64, strangers: u64, state: &mut State) -> Step<()> {
    let is_leaving = |pod: &&Pod| pod.terminating && pod.name != departure.pod.name;
    if let Some(pod) = departure.workload.pods.iter().find(is_leaving) {
        state.steady = None;
        return Err(wait(format!("{} is being deleted, and may still be in the cluster", pod.name)).into());
    }
    let since = match state.steady {
        Some((known, since)) if known == key => since,
        _ => state.steady.insert((key, offramp_sdk::now())).1,
    };
    if offramp_sdk::since(since) < TIME_TO_DROP {
        return Err(wait(format!("making sure that the {strangers} nodes outside this set stay in the cluster")).into());
    }
    Ok(())
}
