//! An app with an HTTP drain endpoint: `POST /drain`, `DELETE /drain` and `GET /drained`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{App, Port, Reply, Request, Response, Start};

pub const PORT: u16 = 8080;

/// Every pod of the app.
#[derive(Debug, Default)]
pub struct Drain {
    /// The user name and password that every call must carry.
    pub credentials: Option<(String, String)>,
    /// Every request taken, oldest first.
    pub calls: Vec<Call>,
    /// How each pod of a new name begins.
    pub new_pods: Server,
    /// The fewest pods that have been running, ready and not draining, since a test last set this.
    pub fewest_serving: usize,
    /// How long each pod takes to become ready.
    pub start_up: Duration,
    started_at: BTreeMap<String, Instant>,
    running: BTreeSet<String>,
    pods: BTreeMap<String, Server>,
}

/// One pod. All but `draining` outlasts a restart, so a test may set it before the pod exists.
#[derive(Clone, Debug, Default)]
pub struct Server {
    /// Jobs that keep `GET /drained` at 503.
    pub pending: u32,
    /// Answers every request with this status, and does nothing.
    pub fail_with: Option<u16>,
    /// Never answers.
    pub hang: bool,
    /// Refuses connections.
    pub deaf: bool,
    /// Fails its readiness probe.
    pub unready: bool,
    /// Fails it while it is draining.
    pub unready_while_draining: bool,
    /// Whether this run of the container has been asked to drain.
    pub draining: bool,
}

/// A request that a pod took.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub pod: String,
    pub method: String,
    pub path: String,
    /// The `Offramp-Cause` header.
    pub cause: Option<String>,
}

impl Drain {
    pub fn new() -> Self {
        Self::default()
    }

    /// One pod's knobs.
    pub fn pod(&mut self, name: &str) -> &mut Server {
        self.pods.entry(name.into()).or_insert_with(|| self.new_pods.clone())
    }

    /// The running pods that have been asked to drain.
    pub fn draining(&self) -> Vec<String> {
        self.running.iter().filter(|pod| self.pods.get(*pod).is_some_and(|server| server.draining)).cloned().collect()
    }

    fn count_serving(&mut self) {
        let serves = |pod: &&String| self.pods.get(*pod).is_some_and(|server| !server.draining && !server.unready);
        self.fewest_serving =
            self.fewest_serving.min(self.running.iter().filter(serves).take(self.fewest_serving).count());
    }

    /// The calls to one pod that could change it, such as `POST /drain scale-down`.
    pub fn changes(&self, pod: &str) -> Vec<String> {
        (self.calls.iter().filter(|call| call.pod == pod && call.method != "GET"))
            .map(|call| format!("{} {} {}", call.method, call.path, call.cause.as_deref().unwrap_or("-")))
            .collect()
    }

    /// As [`Self::changes`], with the same call twice in a row counted once. A pod that starts in the middle of a
    /// plugin's call is asked to drain again, because the plugin cannot tell which run of the app heard it.
    pub fn distinct_changes(&self, pod: &str) -> Vec<String> {
        let mut changes = self.changes(pod);
        changes.dedup();
        changes
    }
}

impl App for Drain {
    fn started(&mut self, start: Start<'_>) {
        self.pod(start.pod).draining = false;
        self.running.insert(start.pod.into());
        self.started_at.insert(start.pod.into(), Instant::now());
    }

    fn stopped(&mut self, pod: &str) {
        self.running.remove(pod);
        self.count_serving();
    }

    fn ports(&self, pod: &str) -> Vec<Port> {
        self.pods.get(pod).filter(|server| !server.deaf).map(|_| Port::Http(PORT)).into_iter().collect()
    }

    fn ready(&self, pod: &str) -> bool {
        let passes = |server: &Server| !(server.unready || server.unready_while_draining && server.draining);
        self.pods.get(pod).is_some_and(passes)
            && self.started_at.get(pod).is_none_or(|at| at.elapsed() >= self.start_up)
    }

    fn http(&mut self, pod: &str, _port: u16, request: &Request) -> Reply<Response> {
        self.calls.push(Call {
            pod: pod.into(),
            method: request.method.clone(),
            path: request.path.clone(),
            cause: request.header("offramp-cause").map(String::from),
        });
        let authorized = self.credentials.as_ref().is_none_or(|(user, password)| {
            request.header("authorization")
                == Some(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
        });
        let server = self.pod(pod);
        if server.hang {
            return Reply::Hang;
        }
        if let Some(status) = server.fail_with {
            return Reply::Send(Response::new(status, "forced failure"));
        }
        Reply::Send(match (request.method.as_str(), request.path.as_str()) {
            _ if !authorized => Response::new(401, "wrong credentials"),
            ("POST", "/drain") => {
                server.draining = true;
                self.count_serving();
                Response::new(202, "draining")
            }
            ("DELETE", "/drain") => {
                server.draining = false;
                Response::new(200, "serving")
            }
            ("GET", "/drained") => match server.pending {
                0 if server.draining => Response::new(200, "drained"),
                0 => Response::new(503, "not draining"),
                1 => Response::new(503, "1 job left"),
                jobs => Response::new(503, format!("{jobs} jobs left")),
            },
            _ => Response::new(404, "no such route"),
        })
    }
}
