//! Which nodes may be counted on while a pod is away.
//!
//! Each set has a budget of its own, so pods of two sets can be asked about at once. They see each other by a label.
//! A pod does not count on one that has it, and so of two that need each other neither would go. The first by name
//! therefore stops minding the other, once any "go" that the other got before it saw the label has expired.

use std::collections::BTreeSet;
use std::time::Duration;

use offramp_sdk::holding::{Step, optional};
use offramp_sdk::{ContainerState, Departure, Pod, now, since};

use crate::cluster::Cluster;
use crate::model::NodeId;
use crate::pods::{self, COMPANIONS, Pods};
use crate::wait;
use crate::wire::Session;

pub const LEAVING: &str = "kafka.offramp.dev/leaving";
/// The host acts on a "go" for 15 s at most, and the API server may take 35 s more to carry the delete out.
const GO_EXPIRES: Duration = Duration::from_secs(50);
/// Longer than any likely `broker.session.timeout.ms`.
const NEWLY_STARTED: Duration = Duration::from_secs(120);

pub struct Support {
    pub brokers: BTreeSet<NodeId>,
    pub voters: BTreeSet<NodeId>,
    /// The nodes that are left out because they may be about to stop, with their pods' names.
    leaving: Vec<(NodeId, String)>,
    /// The nodes that are left out because their pods cannot be seen, and so may be leaving too.
    unseen: Vec<NodeId>,
}

impl Support {
    /// `labelled_at` is when the pod was first seen with its label.
    pub fn without(cluster: &Cluster, departure: &Departure, id: NodeId, labelled_at: &mut Option<u64>) -> Step<Self> {
        let pod = &departure.pod;
        let mut brokers = BTreeSet::new();
        for broker in cluster.brokers.iter().filter(|broker| broker.id != id) {
            brokers.extend(serves(cluster, broker.id)?.then_some(broker.id));
        }
        let voters = cluster.quorum.voters.iter().filter(|voter| voter.id != id && voter.is_current);
        let mut voters: BTreeSet<_> = voters.map(|voter| voter.id).collect();

        // The labels are read last, so that the answer follows at once.
        let companions = pods::companions()?;
        let pods = Pods::new(cluster.pods.workload, &companions);
        let has_waited = !pods.others.is_empty() && since(announced(pod, &companions, labelled_at)?) >= GO_EXPIRES;
        let may_stop = |other: &Pod| {
            let is_in_flight = pods.workload.in_flight.contains(&other.name);
            // The host asks about all unready pods of a set at once, so those take turns in the same way.
            let yields = match is_in_flight {
                true => !pod.ready && !other.ready && since(departure.since) >= GO_EXPIRES,
                false => has_waited,
            };
            let has_turn = (is_in_flight || other.label(LEAVING).is_some()) && !(yields && pod.name < other.name);
            other.terminating || cluster.settings.is_stopped(other) || has_turn
        };
        let named = brokers.union(&voters).filter_map(|id| Some((*id, cluster.pod_name(*id)?.to_string())));
        let leaving: Vec<_> = named.filter(|(_, name)| pods.named(name).is_none_or(may_stop)).collect();
        let unseen: Vec<_> = brokers.union(&voters).copied().filter(|id| cluster.is_unseen(*id, &companions)).collect();
        for id in leaving.iter().map(|(id, _)| id).chain(&unseen) {
            brokers.remove(id);
            voters.remove(id);
        }
        Ok(Self { brokers, voters, leaving, unseen })
    }

    /// The end of a reason, if one of these nodes was left out.
    pub fn note(&self, nodes: &[NodeId]) -> String {
        if let Some(id) = self.unseen.iter().find(|id| nodes.contains(id)) {
            return format!(
                ", since node {id} is outside this set and may be leaving too; have `allow.companions.{COMPANIONS}` \
                 select the pods of every set, and `whileLeaving.labels` set {LEAVING}"
            );
        }
        let leaving = self.leaving.iter().find(|(id, _)| nodes.contains(id));
        leaving.map(|(_, pod)| format!(", since {pod} is leaving too")).unwrap_or_default()
    }
}

fn announced(pod: &Pod, companions: &[Pod], labelled_at: &mut Option<u64>) -> Step<u64> {
    if companions.iter().any(|it| it.uid == pod.uid && it.label(LEAVING).is_some()) {
        return Ok(*labelled_at.get_or_insert_with(now));
    }
    *labelled_at = None;
    Err(wait(format!(
        "the cluster's other sets cannot yet see that it is leaving; `whileLeaving.labels` must set {LEAVING}, and \
         `allow.companions.{COMPANIONS}` must select this pod too"
    ))
    .into())
}

/// A broker that was killed stays in sync, as Kafka sees it, while its next process already fetches the metadata. That
/// one does not answer on its port until it has taken over.
pub fn serves(cluster: &Cluster, id: NodeId) -> Step<bool> {
    let is_new = |state: &ContainerState| match state {
        ContainerState::Running(Some(started)) => since(*started) < NEWLY_STARTED,
        state => !matches!(state, ContainerState::Terminated(_)),
    };
    match cluster.pod(id) {
        _ if !cluster.is_up(id) => Ok(false),
        Some(pod) if pod.containers.iter().any(|container| is_new(&container.state)) => {
            Ok(optional(Session::open(cluster.settings, pod))?.is_some())
        }
        _ => Ok(true),
    }
}
