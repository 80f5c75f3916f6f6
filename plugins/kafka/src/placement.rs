//! Chooses the brokers that take a leaving broker's replicas.

use std::collections::{BTreeMap, BTreeSet};

use offramp_sdk::holding::{Hold, Step};

use crate::cluster::Cluster;
use crate::model::{Broker, NodeId, Partition};
use crate::restart::and_more;
use crate::turns::LEAVING;
use crate::wait;

pub struct Placement<'a> {
    cluster: &'a Cluster<'a>,
    leaver: NodeId,
    staying: Vec<&'a Broker>,
    /// These keep the replicas that they have, and take no more.
    cordoned: BTreeSet<NodeId>,
    /// How many replicas each broker has, or has been chosen for.
    loads: BTreeMap<NodeId, usize>,
}

impl<'a> Placement<'a> {
    pub fn new(cluster: &'a Cluster<'a>, leaver: NodeId, cordoned: BTreeSet<NodeId>) -> Self {
        let is_out_of_range = |id| {
            let Some(name) = cluster.pod_name(id).filter(|name| cluster.pods.is_in_this_set(name)) else {
                return false;
            };
            let workload = cluster.pods.workload;
            workload.pod(name).map_or(!cluster.is_up(id), |pod| !workload.keeps(pod))
        };
        let staying = cluster.brokers.iter().filter(|it| it.id != leaver && !is_out_of_range(it.id)).collect();
        let mut loads = BTreeMap::new();
        for replica in cluster.partitions.iter().flat_map(|partition| &partition.replicas) {
            *loads.entry(*replica).or_default() += 1;
        }
        Self { cluster, leaver, staying, cordoned, loads }
    }

    /// Says at the start what would stop the last move, so that nothing is copied in vain.
    pub fn require_room(&self, held: &[&Partition]) -> Step<()> {
        let crowded: Vec<_> = held.iter().filter(|partition| partition.replicas.len() > self.staying.len()).collect();
        let Some(partition) = crowded.first() else { return Ok(()) };
        Err(Hold::Blocked(format!(
            "{} has {} replicas, and only {} brokers would stay{}; scale back up, or lower its replication factor",
            partition.name,
            partition.replicas.len(),
            self.staying.len(),
            and_more(crowded.len()),
        )))
    }

    /// Keeps the partition on as many racks as it can be, and then evens out the load.
    pub fn choose(&mut self, partition: &Partition) -> Step<NodeId> {
        let others = partition.replicas.iter().filter(|id| **id != self.leaver);
        let racks: Vec<_> = others.filter_map(|id| self.cluster.broker(*id)?.rack.as_ref()).collect();
        let rank = |broker: &&&Broker| {
            let neighbours = racks.iter().filter(|rack| Some(**rack) == broker.rack.as_ref()).count();
            (neighbours, !self.cluster.is_up(broker.id), self.loads.get(&broker.id).copied(), broker.id)
        };
        // A broker of another set may be leaving for good, and would take the replica with it.
        let is_leaving = |id| self.cluster.pod(id).is_some_and(|pod| pod.terminating || pod.label(LEAVING).is_some());
        let can_take = |broker: &&&Broker| !partition.replicas.contains(&broker.id) && !is_leaving(broker.id);
        let (cordoned, open): (Vec<_>, Vec<_>) =
            self.staying.iter().filter(can_take).partition(|broker| self.cordoned.contains(&broker.id));
        let (best, name) = (open.into_iter().min_by_key(rank), &partition.name);
        if let (None, Some(broker)) = (best, cordoned.first()) {
            return Err(Hold::Blocked(format!(
                "every broker that could take {name} is cordoned; clear cordoned.log.dirs on broker {}, or scale back up",
                broker.id
            )));
        }
        let taker = best.ok_or_else(|| wait(format!("every broker that could take {name} is leaving too")))?.id;
        if !self.cluster.is_up(taker) {
            return Err(
                wait(format!("broker {taker} is to take {name}, but is down; start it, or unregister it")).into()
            );
        }
        *self.loads.entry(taker).or_default() += 1;
        Ok(taker)
    }
}
