//! A Redpanda cluster's admin API: membership, maintenance mode and decommissioning.
//!
//! Drains and decommissions end by the next request, unless a knob holds them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{App, Port, Reply, Request, Response, Start};

pub const PORT: u16 = 9644;
/// Ids are handed out from here, so that none is an ordinal.
pub const FIRST_NODE_ID: u32 = 10;

/// Every pod of the cluster.
#[derive(Debug, Default)]
pub struct Redpanda {
    /// The user name and password that every call but the health overview must carry.
    pub credentials: Option<(String, String)>,
    /// What PUT and DELETE of `/v1/brokers/{id}/maintenance` do in place of their work.
    pub maintenance_fault: Option<Fault>,
    /// The same for GET and PUT of `/v1/brokers/{id}/decommission`.
    pub decommission_fault: Option<Fault>,
    /// The same for `/v1/brokers/{id}/recommission`. A 400 is what "too late" looks like.
    pub recommission_fault: Option<Fault>,
    /// Leaderships that a broker in maintenance has yet to hand over. Above 0 holds the drain.
    pub leaders_left: u32,
    /// Replicas that a decommission has yet to move. Above 0 holds it.
    pub replicas_left: u32,
    /// A decommission that would leave fewer brokers than this never ends.
    pub replication_factor: usize,
    /// Above 0 makes the cluster unhealthy.
    pub under_replicated: u32,
    /// Partitions with no leader. Above 0 makes the cluster unhealthy.
    pub leaderless: u32,
    /// Some broker's disk is past its alert threshold, which makes the cluster unhealthy.
    pub disk_alert: bool,
    /// The brokers are older than 25.1, and have no `/v1/broker/pre_restart_probe`.
    pub no_restart_probe: bool,
    /// Brokers that join advertise their pod's IP in place of its DNS name.
    pub advertise_ips: bool,
    /// Every request taken, oldest first.
    pub calls: Vec<Call>,
    pods: BTreeMap<String, Server>,
    brokers: BTreeMap<u32, Broker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Status(u16),
    Hang,
}

/// One pod. Its knobs outlast a restart, so a test may set them before the pod exists.
#[derive(Clone, Debug, Default)]
pub struct Server {
    /// The id on its volume. Set it before the first start to choose it.
    pub node_id: Option<u32>,
    /// Fails its readiness probe.
    pub unready: bool,
    /// Refuses connections, though its peers still see it.
    pub deaf: bool,
    /// Its process is dead: it refuses connections, is unready, and its peers miss it.
    pub down: bool,
    /// The kind of risk, such as `unavailable`, under which its restart probe lists a partition.
    pub restart_risk: Option<&'static str>,
    running: bool,
    /// The member list as it last saw it, once it has been removed.
    stale_view: Option<Value>,
}

/// A node id that has joined at some time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub membership: Membership,
    pub in_maintenance: bool,
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    Active,
    /// Being decommissioned.
    Draining,
    Removed,
}

/// A request that a pod took.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub pod: String,
    pub method: String,
    pub path: String,
    /// None if it hung.
    pub status: Option<u16>,
}

impl Redpanda {
    pub fn new() -> Self {
        Self::default()
    }

    /// One pod's knobs.
    pub fn pod(&mut self, name: &str) -> &mut Server {
        self.pods.entry(name.into()).or_default()
    }

    /// The id on the volume of a pod that has started.
    pub fn node_id(&self, pod: &str) -> u32 {
        self.pods.get(pod).and_then(|server| server.node_id).unwrap_or_else(|| panic!("{pod} has never started"))
    }

    /// The broker of a pod that has started.
    pub fn broker(&mut self, pod: &str) -> &mut Broker {
        self.brokers.get_mut(&self.node_id(pod)).unwrap_or_else(|| panic!("{pod} has never joined"))
    }

    /// Decommissions a pod's broker at once. The pod stays unready until it has an empty volume.
    pub fn mark_decommissioned(&mut self, pod: &str) {
        self.remove(self.node_id(pod));
    }

    /// The calls that could change the cluster, such as `PUT /v1/brokers/12/maintenance 404`.
    pub fn changes(&self) -> Vec<String> {
        let status = |call: &Call| call.status.map_or("hung".into(), |status| status.to_string());
        (self.calls.iter().filter(|call| call.method != "GET"))
            .map(|call| format!("{} {} {}", call.method, call.path, status(call)))
            .collect()
    }

    fn members(&self) -> impl Iterator<Item = (u32, &Broker)> {
        self.brokers.iter().filter(|(_, broker)| broker.membership != Membership::Removed).map(|(id, it)| (*id, it))
    }

    fn is_alive(&self, id: u32) -> bool {
        self.pods.values().any(|server| server.node_id == Some(id) && server.running && !server.down)
    }

    fn nodes_down(&self) -> Vec<u32> {
        self.members().map(|(id, _)| id).filter(|id| !self.is_alive(*id)).collect()
    }

    fn has_quorum(&self) -> bool {
        self.nodes_down().len() * 2 < self.members().count()
    }

    fn has_room(&self) -> bool {
        let active = self.members().filter(|(_, broker)| broker.membership == Membership::Active).count();
        active >= self.replication_factor.max(1)
    }

    fn remove(&mut self, id: u32) {
        self.change(id, |broker| broker.membership = Membership::Draining);
        let last_view = self.list();
        self.change(id, |broker| (broker.membership, broker.in_maintenance) = (Membership::Removed, false));
        for server in self.pods.values_mut().filter(|server| server.node_id == Some(id)) {
            server.unready = true;
            server.stale_view = Some(last_view.clone());
        }
    }

    fn change(&mut self, id: u32, change: impl FnOnce(&mut Broker)) -> Response {
        self.brokers.get_mut(&id).map(change);
        Response::new(200, "")
    }

    fn end_decommissions(&mut self) {
        if self.replicas_left == 0 && self.has_room() && self.has_quorum() {
            let draining = self.members().filter(|(_, broker)| broker.membership == Membership::Draining);
            for id in draining.map(|(id, _)| id).collect::<Vec<_>>() {
                self.remove(id);
            }
        }
    }

    fn describe(&self, id: u32, broker: &Broker) -> Value {
        // Only a live broker reports how far its drain has come.
        let maintenance = match broker.in_maintenance && self.is_alive(id) {
            true => json!({"draining": true, "finished": self.leaders_left == 0, "errors": false,
                "partitions": 12, "eligible": self.leaders_left, "transferring": 0, "failed": 0}),
            false => json!({"draining": broker.in_maintenance}),
        };
        let membership = if broker.membership == Membership::Active { "active" } else { "draining" };
        json!({"node_id": id, "num_cores": 2, "internal_rpc_address": broker.address, "internal_rpc_port": 33145,
            "membership_status": membership, "maintenance_status": maintenance})
    }

    fn list(&self) -> Value {
        let listed = |(id, broker)| {
            let mut entry = self.describe(id, broker);
            entry["is_alive"] = self.is_alive(id).into();
            entry
        };
        self.members().map(listed).collect()
    }

    fn health(&self) -> Value {
        let down = self.nodes_down();
        let checks = [
            ("nodes_down", !down.is_empty()),
            ("high_disk_usage_nodes", self.disk_alert),
            ("leaderless_partitions", self.leaderless > 0),
            ("under_replicated_partitions", self.under_replicated > 0),
            ("no_elected_controller", !self.has_quorum()),
        ];
        let reasons: Vec<_> = checks.iter().filter(|(_, applies)| *applies).map(|(reason, _)| reason).collect();
        let all: Vec<_> = self.members().map(|(id, _)| id).collect();
        let controller = all.iter().find(|id| self.has_quorum() && self.is_alive(**id)).map_or(-1, |id| i64::from(*id));
        json!({"is_healthy": reasons.is_empty(), "unhealthy_reasons": reasons, "controller_id": controller,
            "all_nodes": all, "nodes_down": down, "leaderless_partitions": [], "leaderless_count": self.leaderless,
            "under_replicated_partitions": [], "under_replicated_count": self.under_replicated})
    }

    fn route(&mut self, pod: &str, request: &Request) -> Option<Response> {
        let authorized = self.credentials.as_ref().is_none_or(|(user, password)| {
            request.header("authorization")
                == Some(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
        });
        let server = self.pod(pod).clone();
        let path: Vec<_> = request.path.split('/').skip(1).collect();
        Some(match (request.method.as_str(), path.as_slice(), server.stale_view) {
            ("GET", ["v1", "cluster", "health_overview"], _) => ok(self.health()),
            _ if !authorized => refuse(401, "Unauthorized"),
            ("GET", ["v1", "node_config"], _) => ok(json!({"node_id": server.node_id, "rack": null})),
            ("GET", ["v1", "broker", "pre_restart_probe"], _) if !self.no_restart_probe => {
                let kinds = ["rf1_offline", "full_acks_produce_unavailable", "unavailable", "acks1_data_loss"];
                let listed = |kind| Vec::from_iter((server.restart_risk == Some(kind)).then_some("kafka/orders/0"));
                ok(json!({"risks": BTreeMap::from(kinds.map(|kind| (kind, listed(kind))))}))
            }
            ("GET", ["v1", "brokers"], Some(stale_view)) => ok(stale_view),
            (_, ["v1", "brokers", ..], stale_view) if stale_view.is_some() || !self.has_quorum() => {
                refuse(503, "no controller leader")
            }
            ("GET", ["v1", "brokers"], _) => ok(self.list()),
            (method, ["v1", "brokers", id, action @ ..], _) => match (self.fault(action), id.parse()) {
                (Some(Fault::Hang), _) => return None,
                (Some(Fault::Status(status)), _) => refuse(status, "forced failure"),
                (None, Ok(id)) => self.act(method, id, action),
                (None, Err(_)) => refuse(400, &format!("Broker id: {id}, must be an integer")),
            },
            _ => refuse(404, "Not found"),
        })
    }

    fn fault(&self, action: &[&str]) -> Option<Fault> {
        match action {
            ["maintenance"] => self.maintenance_fault,
            ["decommission"] => self.decommission_fault,
            ["recommission"] => self.recommission_fault,
            _ => None,
        }
    }

    fn act(&mut self, method: &str, id: u32, action: &[&str]) -> Response {
        use Membership::{Active, Draining, Removed};
        let invalid = refuse(400, &format!("can not update broker {id} state, invalid state transition requested"));
        let another_in_maintenance = self.members().any(|(other, broker)| other != id && broker.in_maintenance);
        match (method, action, self.brokers.get(&id).map(|broker| broker.membership)) {
            ("GET", [], Some(Active | Draining)) => ok(self.describe(id, &self.brokers[&id])),
            ("GET", [], _) => refuse(404, &format!("broker with id: {id} not found")),
            ("GET", ["decommission"], None) => refuse(404, &format!("Node {id} does not exists")),
            ("GET", ["decommission"], Some(Active)) => refuse(400, &format!("Node {id} is not decommissioning")),
            ("GET", ["decommission"], Some(Removed)) => ok(json!({"finished": true, "replicas_left": 0})),
            ("GET", ["decommission"], _) if self.has_room() => {
                ok(json!({"finished": false, "replicas_left": self.replicas_left, "partitions": []}))
            }
            ("GET", ["decommission"], _) => {
                ok(json!({"finished": false, "replicas_left": 1, "allocation_failures": ["kafka/orders/0"]}))
            }
            // The server tests this before it looks the id up.
            ("PUT", ["maintenance"], _) if self.members().count() < 2 => {
                refuse(400, "Maintenance mode may not be used on a single node cluster")
            }
            ("PUT" | "DELETE", ["maintenance" | "decommission" | "recommission"], None | Some(Removed)) => {
                refuse(404, &format!("broker with id {id} not found"))
            }
            ("PUT", ["maintenance"], _) if another_in_maintenance => invalid,
            ("PUT" | "DELETE", ["maintenance"], _) => self.change(id, |broker| broker.in_maintenance = method == "PUT"),
            ("PUT", ["decommission"], Some(Active)) => self.change(id, |broker| broker.membership = Draining),
            ("PUT", ["recommission"], Some(Draining)) => self.change(id, |broker| broker.membership = Active),
            ("PUT", ["decommission" | "recommission"], _) => invalid,
            _ => refuse(404, "Not found"),
        }
    }
}

fn ok(body: Value) -> Response {
    Response::new(200, body.to_string())
}

fn refuse(status: u16, message: &str) -> Response {
    Response::new(status, json!({"message": message, "code": status}).to_string())
}

impl App for Redpanda {
    /// A pod on an empty volume joins under a new id, and leaves its old one behind as a dead member.
    fn started(&mut self, start: Start<'_>) {
        let fresh_id = self.brokers.keys().next_back().map_or(0, |id| id + 1).max(FIRST_NODE_ID);
        let set = start.pod.rsplit_once('-').map_or(start.pod, |(set, _)| set);
        let address = match self.advertise_ips {
            true => start.ip.into(),
            false => format!("{}.{set}.default.svc.cluster.local.", start.pod),
        };
        let server = self.pods.entry(start.pod.into()).or_default();
        server.running = true;
        if start.empty_volume {
            server.node_id.take_if(|id| self.brokers.contains_key(id));
            server.unready &= server.stale_view.take().is_none();
        }
        let joined = Broker { membership: Membership::Active, in_maintenance: false, address: String::new() };
        self.brokers.entry(*server.node_id.get_or_insert(fresh_id)).or_insert(joined).address = address;
    }

    fn stopped(&mut self, pod: &str) {
        self.pod(pod).running = false;
    }

    fn ports(&self, pod: &str) -> Vec<Port> {
        let listens = self.pods.get(pod).is_some_and(|server| server.running && !server.down && !server.deaf);
        listens.then_some(Port::Http(PORT)).into_iter().collect()
    }

    fn ready(&self, pod: &str) -> bool {
        self.pods.get(pod).is_some_and(|server| server.running && !server.down && !server.unready)
    }

    fn http(&mut self, pod: &str, _port: u16, request: &Request) -> Reply<Response> {
        self.end_decommissions();
        let response = self.route(pod, request);
        self.calls.push(Call {
            pod: pod.into(),
            method: request.method.clone(),
            path: request.path.clone(),
            status: response.as_ref().map(|response| response.status),
        });
        response.map_or(Reply::Hang, Reply::Send)
    }
}
