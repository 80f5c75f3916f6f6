//! The cluster as an up-to-date broker sees it, and which node a pod is.

use std::collections::{BTreeMap, BTreeSet};

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Pod, Workload, namespace};

use crate::login::log_in;
use crate::model::{Broker, NodeId, Partition, Quorum};
use crate::pods::{self, Pods};
use crate::settings::Kafka;
use crate::wait;
use crate::wire::Session;

pub struct Cluster<'a> {
    pub settings: &'a Kafka,
    pub pods: Pods<'a>,
    pub id: String,
    pub brokers: Vec<Broker>,
    pub quorum: Quorum,
    pub partitions: Vec<Partition>,
    /// The name of each node's pod, where its address gives one.
    pod_names: BTreeMap<NodeId, String>,
}

/// Puts a question to one pod after another, until one answers. Those most likely to answer are first.
pub fn ask_any<T>(settings: &Kafka, pods: &Pods, mut ask: impl FnMut(Session) -> Step<T>) -> Step<T> {
    let mut running: Vec<_> = pods.all().filter(|pod| !pod.terminating && !settings.is_stopped(pod)).collect();
    running.sort_by_key(|pod| (!pod.ready, pods.workload.in_flight.contains(&pod.name)));
    let (mut silence, mut trouble, mut denial) = (None, None, None);
    for pod in running {
        // A node that is only a controller lacks the port, so what a broker said is the better reason.
        match Session::open(settings, pod) {
            Err(Hold::Wait(wait)) => silence = silence.or(Some(wait.reason)),
            Err(hold) => denial = denial.or(Some(hold)),
            Ok(mut session) => match log_in(settings, &mut session, pod).and_then(|()| ask(session)) {
                Err(Hold::Wait(wait)) => trouble = trouble.or(Some(wait.reason)),
                answer => return answer,
            },
        }
    }
    Err(match (trouble.or(silence), denial) {
        (Some(reason), _) => wait(format!("no broker can describe the cluster: {reason}")).into(),
        (None, Some(denial)) if pods.others.iter().all(|pod| !settings.is_stopped(pod)) => denial,
        (None, _) => wait("no broker is running, so none can describe the cluster").into(),
    })
}

impl<'a> Cluster<'a> {
    /// Also returns the session of the broker that answered.
    pub fn survey(settings: &'a Kafka, workload: &'a Workload) -> Step<(Self, Session)> {
        let companions = pods::companions()?;
        ask_any(settings, &Pods::new(workload, &companions), |mut session| {
            let ((id, brokers), quorum) = (session.brokers()?, session.quorum()?);
            let (pods, partitions, pod_names) = (Pods::new(workload, &companions), Vec::new(), BTreeMap::new());
            let mut cluster = Self { settings, pods, id, brokers, quorum, partitions, pod_names };
            cluster.pod_names = cluster.find_pod_names();
            cluster.require_current(&session.pod)?;
            cluster.partitions = session.partitions()?;
            Ok((cluster, session))
        })
    }

    fn find_pod_names(&self) -> BTreeMap<NodeId, String> {
        let name = |(id, host)| Some((id, self.pods.name_at(host, self.quorum.current.contains(&id))?.into()));
        self.addresses().filter_map(name).collect()
    }

    fn addresses(&self) -> impl Iterator<Item = (NodeId, &str)> {
        let voters = self.quorum.voters.iter().flat_map(|it| it.hosts.iter().map(|host| (it.id, host.as_str())));
        voters.chain(self.brokers.iter().map(|broker| (broker.id, broker.host.as_str())))
    }

    /// A broker describes partitions from its own copy of the metadata.
    fn require_current(&self, witness: &str) -> Step<()> {
        match self.identify(witness, &mut None)? {
            Some(id) if self.is_up(id) => Ok(()),
            _ => Err(wait(format!("{witness} is not keeping up with the cluster's metadata")).into()),
        }
    }

    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.brokers.iter().find(|broker| broker.id == id)
    }

    /// Kafka takes 9 s to fence a broker that has died, but its silence shows sooner.
    pub fn is_up(&self, broker: NodeId) -> bool {
        self.broker(broker).is_some_and(|it| !it.fenced) && self.quorum.current.contains(&broker)
    }

    pub fn pod_name(&self, id: NodeId) -> Option<&str> {
        self.pod_names.get(&id).map(String::as_str)
    }

    /// Whether the node may be a pod of a set that the policy does not show. No policy can show one that is outside
    /// the namespace, so a policy with companions has done all that it can for such a node.
    pub fn is_unseen(&self, id: NodeId, companions: &[Pod]) -> bool {
        let is_here = |(node, host)| node == id && pods::namespace_in(host).is_some_and(|it| it == namespace());
        self.pod_name(id).is_none() && (companions.is_empty() || self.addresses().any(is_here))
    }

    pub fn pod(&self, id: NodeId) -> Option<&Pod> {
        self.pods.named(self.pod_name(id)?)
    }

    /// The partitions with a replica on this broker.
    pub fn held_by(&self, id: NodeId) -> Vec<&Partition> {
        self.partitions.iter().filter(|partition| partition.replicas.contains(&id)).collect()
    }

    /// The pod's node id, which is noted in `known`. `None` means that no node can be this pod.
    pub fn identify(&self, pod: &str, known: &mut Option<NodeId>) -> Step<Option<NodeId>> {
        let named: Vec<_> = self.pod_names.iter().filter(|(_, name)| *name == pod).map(|(id, _)| *id).collect();
        let alive: Vec<_> = named.iter().copied().filter(|id| self.quorum.current.contains(id)).collect();
        *known = match (&named[..], &alive[..]) {
            ([id], _) | (_, [id]) => Some(*id),
            _ if known.is_some() => *known,
            ([first, second, ..], _) => {
                let fix = "unregister the one that is gone for good";
                return Err(Hold::Blocked(format!("nodes {first} and {second} both have the address of {pod}; {fix}")));
            }
            ([], _) => self.rule_out(pod).map(|()| None)?,
        };
        Ok(*known)
    }

    /// Succeeds only if every node is known to be some other pod.
    fn rule_out(&self, pod: &str) -> Step<()> {
        let mut explained: BTreeSet<_> = self.pod_names.keys().copied().collect();
        explained.extend(self.addresses().filter(|(_, host)| pods::namespace_in(host).is_some()).map(|(id, _)| id));
        if let Some((id, host)) = self.addresses().find(|(id, _)| !explained.contains(id)) {
            return Err(Hold::Blocked(format!(
                "no node has the address of {pod}, which may be node {id} at {host}; set `port` to a listener that \
                 advertises the pods' own names"
            )));
        }
        let stray = |it: &Partition| it.replicas.iter().copied().find(|id| !explained.contains(id));
        match self.partitions.iter().find_map(|partition| Some((partition, stray(partition)?))) {
            None => Ok(()),
            Some((partition, id)) => Err(Hold::Blocked(format!(
                "{} has a replica on broker {id}, which is not registered and may be {pod}; start that broker, or \
                 reassign the partition",
                partition.name
            ))),
        }
    }
}
