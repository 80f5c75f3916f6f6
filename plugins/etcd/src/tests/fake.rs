//! A small etcd cluster behind its JSON gateway.

use std::cell::RefCell;
use std::rc::Rc;

use offramp_sdk::http::{Request, Response};
use offramp_sdk::testing::{Entered, World};
use offramp_sdk::{IoError, IoErrorKind};
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    #[default]
    Up,
    /// Answers for its status, but serves no reads.
    Lagging,
    Refusing,
    Unreachable,
}

#[derive(Default)]
pub struct Server {
    pub name: String,
    pub peer_url: String,
    pub health: Health,
    pub learner: bool,
    pub removed: bool,
    pub foreign: bool,
}

#[derive(Default)]
pub struct Fake {
    /// By the ordinal of the pod.
    pub servers: Vec<Server>,
    pub leader: usize,
    pub password: Option<&'static str>,
    /// A path, and what it answers in place of doing its job.
    pub script: Option<(&'static str, Response)>,
    pub changes: Vec<String>,
    pub requests: Vec<Request>,
}

/// Ids use all 64 bits, as real ones do.
fn id(ordinal: usize) -> String {
    (u64::MAX - ordinal as u64).to_string()
}

pub fn refusal(status: u16, message: &str) -> Response {
    Response::new(status, json!({"message": format!("etcdserver: {message}")}).to_string())
}

/// Pods `etcd-0` and up, led by the first.
pub fn start(size: usize) -> (Rc<RefCell<Fake>>, Entered) {
    let server =
        |n| Server { name: format!("etcd-{n}"), peer_url: format!("http://etcd-{n}.etcd:2380"), ..Server::default() };
    let fake = Rc::new(RefCell::new(Fake { servers: (0..size).map(server).collect(), ..Fake::default() }));
    let served = fake.clone();
    let world = World::new().secret("root", "password", "hunter2");
    (fake, world.http(move |request| served.borrow_mut().answer(request)).enter())
}

impl Fake {
    fn answer(&mut self, request: &Request) -> Result<Response, IoError> {
        self.requests.push(request.clone());
        let at: usize = request.endpoint.pod["etcd-".len()..].parse().unwrap();
        let server = &self.servers[at];
        if server.removed || server.health == Health::Refusing {
            return Err(IoError::new(IoErrorKind::Refused, "connection refused"));
        } else if server.health == Health::Unreachable {
            return Err(IoError::new(IoErrorKind::TimedOut, "timed out"));
        } else if let Some((_, response)) = self.script.as_ref().filter(|(path, _)| request.path.ends_with(path)) {
            return Ok(response.clone());
        }
        let voters = || self.servers.iter().filter(|server| !server.removed && !server.learner);
        let quorate = voters().filter(|server| server.health != Health::Refusing).count() > voters().count() / 2;
        let serves = quorate && server.health == Health::Up && !server.learner;
        let header = json!({"cluster_id": if server.foreign { "2" } else { "1" }, "member_id": id(at)});
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let named = |field| (0..self.servers.len()).find(|&n| body[field] == id(n)).unwrap();
        let has_token = request.headers.contains(&("Authorization".into(), "token".into()));
        let reply = match request.path.as_str() {
            "/version" => json!({}),
            "/health" => return Ok(Response::new(if serves { 200 } else { 503 }, "")),
            "/metrics" => {
                return Ok(Response::new(200, format!("etcd_server_is_leader {}\n", u8::from(at == self.leader))));
            }
            "/v3/auth/authenticate" => match self.password {
                None => return Ok(refusal(400, "authentication is not enabled")),
                Some(password) if body == json!({"name": "root", "password": password}) => json!({"token": "token"}),
                Some(_) => return Ok(refusal(400, "authentication failed, invalid user ID or password")),
            },
            _ if self.password.is_some() && !has_token => return Ok(refusal(400, "user name is empty")),
            "/v3/maintenance/status" if quorate => json!({"header": header, "leader": id(self.leader)}),
            "/v3/maintenance/status" => json!({"header": header}),
            _ if !serves => return Ok(refusal(503, "request timed out")),
            "/v3/kv/range" => json!({"header": header}),
            "/v3/cluster/member/list" => {
                let members = self.servers.iter().enumerate().filter(|(_, server)| !server.removed).map(|(n, server)| {
                    json!({"ID": id(n), "name": server.name, "peerURLs": [server.peer_url], "isLearner": server.learner})
                });
                json!({"members": members.collect::<Vec<_>>()})
            }
            "/v3/maintenance/transfer-leadership" if at != self.leader => return Ok(refusal(400, "not leader")),
            "/v3/maintenance/transfer-leadership" => {
                self.leader = named("targetID");
                self.changes.push(format!("lead {}", self.leader));
                json!({})
            }
            "/v3/cluster/member/remove" => {
                let member = named("ID");
                self.servers[member].removed = true;
                self.changes.push(format!("remove {member} through {at}"));
                json!({})
            }
            path => panic!("unexpected request for {path}"),
        };
        Ok(Response::new(200, reply.to_string()))
    }
}
