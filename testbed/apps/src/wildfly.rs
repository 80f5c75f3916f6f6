//! WildFly servers: the management API, the recovery listener and the transaction log.

mod digest;
mod operations;

use std::collections::BTreeMap;

pub use digest::Realm;
use operations::Operation;
use serde_json::{Value, json};

use crate::{App, Port, Reply, Request, Response, Start};

pub const MANAGEMENT_PORT: u16 = 9990;
pub const RECOVERY_PORT: u16 = 4712;

/// How the recovery listener behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    On,
    Off,
    /// On, but connections are refused, as a port-forward finds one that is bound to the pod IP.
    Refusing,
    /// On, but nothing comes back, as behind a firewall.
    Silent,
    /// Answers `PING`, but its scans never end.
    Stuck,
}

/// A record in the transaction log, with one participant.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub id: String,
    /// The participant's status, such as `PREPARED` or `HEURISTIC_MIXED`.
    pub status: String,
    /// Whether the next scan completes it. No scan completes a heuristic one.
    pub recoverable: bool,
}

/// One pod's server and volume.
#[derive(Clone, Debug)]
pub struct Server {
    /// Its `server-state`. HTTP answers 503 while it is `starting` or `stopping`.
    pub state: String,
    /// A suspended server runs no recovery.
    pub suspended: bool,
    /// It calls itself running, but runs no recovery, and a probe succeeds without reading the log.
    pub admin_only: bool,
    /// The JVM's `start-time`. Change it to restart the JVM within its container.
    pub jvm_started_at: u64,
    pub transactions_subsystem: bool,
    pub datasources_subsystem: bool,
    pub ejb_subsystem: bool,
    pub listener: Listener,
    /// Whether `recovery-listener` reads as an expression, not a boolean.
    pub listener_is_expression: bool,
    /// Transactions in flight.
    pub live: u64,
    /// Transactions stuck in prepare, which are neither in flight nor logged.
    pub preparing: u64,
    /// The name of its one XA datasource.
    pub datasource: String,
    /// That datasource cannot connect. Scans then recover nothing, and still answer `DONE`.
    pub database_down: bool,
    /// Scans recover nothing, and verbose ones answer `ERROR`.
    pub scans_fail: bool,
    pub log: Vec<Transaction>,
    /// Branches that only the database knows of. One scan notices them, and the next rolls them back.
    pub orphans: u32,
    /// The entries of `ejb-xa-recovery`.
    pub ejb_records: Vec<String>,
    /// An operation that fails, as the call log names it, and its `failure-description`.
    pub failing: Option<(String, String)>,
    running: bool,
    /// Nothing checks a pooled connection, so it passes a test after its database has gone.
    has_pooled_connection: bool,
    noticed_orphans: u32,
    probed: Vec<Transaction>,
    records_made: u32,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            state: "running".into(),
            suspended: false,
            admin_only: false,
            jvm_started_at: 0,
            transactions_subsystem: true,
            datasources_subsystem: true,
            ejb_subsystem: false,
            listener: Listener::On,
            listener_is_expression: false,
            live: 0,
            preparing: 0,
            datasource: "OrdersDS".into(),
            database_down: false,
            scans_fail: false,
            log: Vec::new(),
            orphans: 0,
            ejb_records: Vec::new(),
            failing: None,
            running: false,
            has_pooled_connection: true,
            noticed_orphans: 0,
            probed: Vec::new(),
            records_made: 0,
        }
    }
}

impl Server {
    /// Logs transactions that stay in doubt until [`Self::resolve`] and a scan.
    pub fn add_in_doubt(&mut self, count: u32) {
        (0..count).for_each(|_| self.add_record("PREPARED"));
    }

    /// Logs a transaction that stays until a test takes it out of [`Self::log`].
    pub fn add_heuristic(&mut self) {
        self.add_record("HEURISTIC_MIXED");
    }

    /// The database is back, so the next scan completes what is in doubt.
    pub fn resolve(&mut self) {
        self.log.iter_mut().for_each(|record| record.recoverable = true);
    }

    /// Runs one recovery scan. There is no clock, so a test calls this for periodic recovery.
    pub fn recover(&mut self) {
        if self.scans_fail || self.database_down || self.suspended || self.admin_only {
            return;
        }
        self.log.retain(|record| !record.recoverable || record.status.starts_with("HEURISTIC"));
        self.orphans = self.orphans.saturating_sub(self.noticed_orphans);
        self.noticed_orphans = self.orphans;
    }

    /// Whether removing this pod now would abandon nothing.
    pub fn is_clean(&self) -> bool {
        self.live + self.preparing == 0 && self.log.is_empty() && self.orphans == 0 && self.ejb_records.is_empty()
    }

    fn add_record(&mut self, status: &str) {
        self.records_made += 1;
        let id = format!("0:ffff0a000007:1a2b3c:5d9d0001:{:x}", self.records_made);
        self.log.push(Transaction { id, status: status.into(), recoverable: false });
    }

    fn is_serving(&self) -> bool {
        !matches!(self.state.as_str(), "starting" | "stopping")
    }
}

/// Every server of one StatefulSet.
#[derive(Debug, Default)]
pub struct WildFly {
    /// Who may use HTTP management. With none, anyone may.
    pub realm: Option<Realm>,
    /// What a server is like when its pod is first heard of.
    pub template: Server,
    /// The pod and the name of each call taken, such as `probe`, `VERBOSE_SCAN`,
    /// `read-attribute server-state`, `jboss-cli.sh` or `ls ejb-xa-recovery`.
    pub calls: Vec<(String, String)>,
    /// Pods that stopped while they were not clean.
    pub stopped_dirty: Vec<String>,
    servers: BTreeMap<String, Server>,
}

impl WildFly {
    /// Servers with the listener on and no authentication.
    pub fn new() -> Self {
        Self::default()
    }

    /// Servers that ask for Digest authentication.
    pub fn with_user(username: &str, password: &str) -> Self {
        Self { realm: Some(Realm::new(username, password)), ..Self::default() }
    }

    /// A pod's server. Starting on an empty volume wipes what it has logged.
    pub fn server(&mut self, pod: &str) -> &mut Server {
        self.servers.entry(pod.into()).or_insert_with(|| self.template.clone())
    }

    /// How often a pod took this call.
    pub fn count(&self, pod: &str, call: &str) -> usize {
        self.calls.iter().filter(|taken| taken.0 == pod && taken.1 == call).count()
    }

    fn record(&mut self, pod: &str, call: &str) {
        self.calls.push((pod.into(), call.into()));
    }

    fn operate(&mut self, pod: &str, operation: &Operation) -> Value {
        self.record(pod, &operation.label());
        self.server(pod).operate(operation)
    }

    fn manage(&mut self, pod: &str, request: &Request) -> Response {
        if !self.server(pod).is_serving() {
            return Response { headers: vec![("retry-after".into(), "2".into())], ..Response::new(503, "") };
        }
        if let Some(refusal) = self.realm.as_mut().and_then(|realm| realm.refusal(request)) {
            return refusal;
        }
        let operation = match request.method.as_str() {
            _ if !request.path.starts_with("/management") => return Response::new(404, ""),
            "GET" => Operation::from_url(&request.path),
            "POST" if request.header("content-type") == Some("application/json") => Operation::from_json(&request.body),
            "POST" => return Response::new(415, ""),
            _ => return Response::new(405, ""),
        };
        let Some(operation) = operation else {
            return Response::new(500, json!("the request cannot be parsed").to_string());
        };
        let reply = self.operate(pod, &operation);
        match (reply["outcome"] == "success", request.method == "GET") {
            (true, true) => Response::new(200, reply["result"].to_string()),
            (true, false) => Response::new(200, reply.to_string()),
            (false, _) => Response::new(500, reply.to_string()),
        }
    }

    /// Runs comma-separated commands up to the first that fails.
    fn cli(&mut self, pod: &str, commands: &str) -> (i32, String) {
        self.record(pod, "jboss-cli.sh");
        let mut output = String::from("WARNING: An illegal reflective access operation has occurred\n");
        if !self.server(pod).running {
            return (1, output + "Failed to connect to the controller: The controller is not available\n");
        }
        for command in commands.split("),") {
            let Some(operation) = Operation::from_cli(command) else {
                return (1, output + "Unexpected command\n");
            };
            let reply = self.operate(pod, &operation);
            // The CLI first asks what the operation takes, which fails in plain text if there is no such kind of resource.
            if let Some(failure) = reply["failure-description"].as_str().filter(|it| it.starts_with("WFLYCTL0030")) {
                return (1, output + &format!("Failed to get the list of the operation properties: \"{failure}\"\n"));
            }
            output += &format!("{reply:#}\n");
            if reply["outcome"] != "success" {
                return (1, output);
            }
        }
        (0, output)
    }
}

impl App for WildFly {
    fn started(&mut self, start: Start<'_>) {
        let server = self.server(start.pod);
        if start.empty_volume {
            server.log.clear();
            server.ejb_records.clear();
        }
        server.running = true;
        server.jvm_started_at += 1;
        (server.live, server.preparing) = (0, 0);
        server.noticed_orphans = 0;
        server.probed.clear();
    }

    fn stopped(&mut self, pod: &str) {
        let server = self.server(pod);
        if std::mem::take(&mut server.running) && !server.is_clean() {
            self.stopped_dirty.push(pod.into());
        }
    }

    fn ports(&self, pod: &str) -> Vec<Port> {
        match self.servers.get(pod).filter(|server| server.running) {
            None => Vec::new(),
            Some(Server { listener: Listener::Off | Listener::Refusing, .. } | Server { admin_only: true, .. }) => {
                vec![Port::Http(MANAGEMENT_PORT)]
            }
            Some(_) => vec![Port::Http(MANAGEMENT_PORT), Port::Tcp(RECOVERY_PORT)],
        }
    }

    fn ready(&self, pod: &str) -> bool {
        self.servers.get(pod).is_some_and(|server| server.running && server.is_serving())
    }

    fn http(&mut self, pod: &str, _port: u16, request: &Request) -> Reply<Response> {
        Reply::Send(self.manage(pod, request))
    }

    fn tcp(&mut self, pod: &str, _port: u16, inbox: &mut Vec<u8>, session: &mut String) -> Reply<Vec<u8>> {
        let Some(end) = inbox.iter().position(|&byte| byte == b'\n') else {
            return Reply::Send(Vec::new());
        };
        let line: Vec<u8> = inbox.drain(..=end).collect();
        // A connection carries one request.
        if !session.is_empty() {
            return Reply::Reset;
        }
        *session = "used".into();
        let request = String::from_utf8_lossy(&line).trim_end().to_owned();
        self.record(pod, &request);
        let server = self.server(pod);
        let reply = match request.as_str() {
            _ if server.listener == Listener::Silent => return Reply::Hang,
            "PING" => "PONG\n",
            _ if !request.ends_with("SCAN") => "ERROR\n",
            _ if server.listener == Listener::Stuck || server.suspended => return Reply::Hang,
            "VERBOSE_SCAN" if server.scans_fail => "ERROR\n",
            _ => {
                server.recover();
                "DONE\n"
            }
        };
        Reply::Send(reply.into())
    }

    fn exec(&mut self, pod: &str, argv: &[String]) -> (i32, String) {
        let mentions = |text: &str| argv.iter().any(|word| word.contains(text));
        match argv.iter().find_map(|word| word.strip_prefix("--commands=")) {
            Some(commands) if mentions("jboss-cli.sh") && mentions("--output-json") => self.cli(pod, commands),
            None if mentions("ejb-xa-recovery") => {
                self.record(pod, "ls ejb-xa-recovery");
                (0, self.server(pod).ejb_records.iter().map(|name| format!("{name}\n")).collect())
            }
            _ => (127, String::new()),
        }
    }
}
