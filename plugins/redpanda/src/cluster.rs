//! The cluster as a current member sees it, and which member a pod is.

use std::net::IpAddr;

use offramp_sdk::holding::{Hold, Step, optional};
use offramp_sdk::{Pod, Workload};

use crate::admin::{Admin, Answer};
use crate::replies::{Broker, Health, NodeId};
use crate::wait;

pub struct Cluster<'a> {
    pub admin: &'a Admin<'a>,
    /// The pod that gave this view, and that takes every change.
    pub witness: &'a Pod,
    pub brokers: Vec<Broker>,
    /// What follows the pod's name in a broker's address, if brokers are named after their pods.
    domain: Option<String>,
    workload: &'a Workload,
}

impl<'a> Cluster<'a> {
    /// Asks the pods that stay first, and `subject` last. A removed broker's view is stale, so only
    /// a pod that sees itself as an active member is believed.
    pub fn find(admin: &'a Admin<'a>, workload: &'a Workload, subject: &Pod) -> Step<Self> {
        let mut pods: Vec<_> = workload.pods.iter().filter(|pod| !pod.terminating).collect();
        pods.sort_by_key(|pod| (pod.name == subject.name, !pod.ready, !workload.keeps(pod)));
        let mut first_reason = None;
        for pod in pods {
            match Self::seen_by(admin, workload, pod) {
                Err(Hold::Wait(wait)) => first_reason = first_reason.or(Some(wait.reason)),
                answer => return answer,
            }
        }
        let reason = first_reason.unwrap_or_else(|| "the set has no pod to ask".into());
        Err(wait(format!("no broker can list the cluster's members: {reason}")).into())
    }

    fn seen_by(admin: &'a Admin<'a>, workload: &'a Workload, witness: &'a Pod) -> Step<Self> {
        let id = admin.node_id(witness)?;
        let brokers: Vec<Broker> = admin.get(witness, "/v1/brokers")?;
        let Some(itself) = brokers.iter().find(|broker| Some(broker.node_id) == id && broker.is_active()) else {
            return Err(wait(format!("{} is not an active member", witness.name)).into());
        };
        let domain = itself.internal_rpc_address.strip_prefix(&witness.name).filter(|_| itself.host() == witness.name);
        Ok(Self { admin, witness, domain: domain.map(String::from), brokers, workload })
    }

    pub fn member(&self, id: NodeId) -> Option<&Broker> {
        self.brokers.iter().find(|broker| broker.node_id == id)
    }

    pub fn health(&self) -> Step<Health> {
        self.admin.get(self.witness, "/v1/cluster/health_overview")
    }

    /// Calls `/v1/brokers/{id}/{action}`.
    pub fn send(&self, method: &str, id: NodeId, action: &str) -> Step<Answer> {
        self.admin.send(self.witness, method, &format!("/v1/brokers/{id}/{action}"))
    }

    /// The members that bear this pod's name. A lost volume leaves more than one.
    pub fn named_after(&self, pod: &Pod) -> impl Iterator<Item = &Broker> {
        let address = self.domain.as_ref().map(|domain| format!("{}{domain}", pod.name));
        self.brokers.iter().filter(move |broker| Some(&broker.internal_rpc_address) == address.as_ref())
    }

    /// The pod's node id, which is noted in `known`. `None` means that no member can be this pod.
    pub fn identify(&self, pod: &Pod, known: &mut Option<NodeId>) -> Step<Option<NodeId>> {
        *known = match optional(self.admin.node_id(pod))?.flatten().or(*known) {
            None => self.deduce(pod)?,
            id => id,
        };
        Ok(*known)
    }

    /// The node id of a pod that does not say. `None` means that no member can be this pod.
    pub fn deduce(&self, pod: &Pod) -> Step<Option<NodeId>> {
        match self.named_after(pod).collect::<Vec<_>>()[..] {
            [] => {}
            [broker] => return Ok(Some(broker.node_id)),
            [first, second, ..] => {
                return Err(Hold::Blocked(format!(
                    "{} does not say its node id, and brokers {} and {} both have its name; start it, or \
                     decommission the broker whose volume was lost",
                    pod.name, first.node_id, second.node_id
                )));
            }
        }
        let named_otherwise = |broker: &Broker| {
            let is_name = broker.internal_rpc_address.parse::<IpAddr>().is_err() && !broker.host().is_empty();
            self.domain.is_some() && is_name && broker.host() != pod.name
        };
        let mut unexplained: Vec<_> = self.brokers.iter().filter(|broker| !named_otherwise(broker)).collect();
        for peer in self.workload.pods.iter().filter(|peer| peer.name != pod.name) {
            if !unexplained.is_empty() {
                let claimed = optional(self.admin.node_id(peer))?.flatten();
                unexplained.retain(|broker| Some(broker.node_id) != claimed);
            }
        }
        match unexplained[..] {
            [] => Ok(None),
            // Addresses are reused, so one counts only when no other member could be this pod.
            [broker] if pod.ips.contains(&broker.internal_rpc_address) => Ok(Some(broker.node_id)),
            [broker, ..] => Err(wait(format!(
                "{} does not say its node id, and may be broker {} at {}",
                pod.name, broker.node_id, broker.internal_rpc_address
            ))
            .into()),
        }
    }

    /// For an id that is not listed: true if it was decommissioned, false if it never joined.
    pub fn was_removed(&self, pod: &Pod, id: NodeId) -> Step<bool> {
        let answer = self.send("GET", id, "decommission")?;
        if !answer.is_unknown_broker(id) {
            return match answer.json::<crate::replies::Decommission>()?.finished {
                true => Ok(true),
                false => Err(wait(format!("broker {id} has left the member list, but is not yet removed")).into()),
            };
        }
        // The witness may lag behind a join, or the two may be in different clusters.
        let own_view: Option<Vec<Broker>> = optional(self.admin.get(pod, "/v1/brokers"))?;
        if own_view.iter().flatten().any(|broker| broker.node_id == id) {
            let (pod, witness) = (&pod.name, &self.witness.name);
            return Err(wait(format!("{pod} serves as broker {id}, of which {witness} has never heard")).into());
        }
        Ok(false)
    }
}
