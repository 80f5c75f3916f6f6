//! An Aerospike cluster's binary info protocol, with login.
//!
//! Every live node is in one cluster, but for those that a knob splits off.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{App, Port, Reply, Start};

pub const PORT: u16 = 3000;
/// The only account of a `secured` cluster.
pub const USER: &str = "admin";
pub const PASSWORD: &str = "hunter2";
/// What a client sends for [`PASSWORD`], as libxcrypt computes it.
const CREDENTIAL: &str = "$2a$10$7EqJtq98hPqEX7fNZaFWoO8yAYKkwj9u0Glt4pJOdKWgUtLymqj3.";

const INFO: u8 = 1;
const SECURITY: u8 = 2;

/// Every pod of the cluster.
#[derive(Debug)]
pub struct Aerospike {
    /// Partitions that each node has yet to migrate.
    pub migrations: u64,
    /// What `migrations` rises to whenever a pod starts or stops.
    pub migrations_per_change: u64,
    /// Fails `cluster-stable` alone, as just before a rebalance or with unavailable partitions.
    pub unstable: bool,
    /// The `time_since_rebalance` statistic, an hour by default: how old a split looks.
    pub seconds_since_rebalance: u64,
    /// Of the only namespace, `test`. 2 by default.
    pub replication_factor: u32,
    /// `test` keeps its records only in memory.
    pub in_memory: bool,
    /// With one, `test` has strong consistency.
    pub roster: Option<Roster>,
    /// Refuses every command until the connection has logged in.
    pub secured: bool,
    /// The account lacks the service-control permission.
    pub read_only: bool,
    /// Every command taken, oldest first. A login is `login`.
    pub commands: Vec<Command>,
    pods: BTreeMap<String, Server>,
}

/// One pod. A restart mends `killed` and `split`; the other knobs outlast it.
#[derive(Clone, Debug, Default)]
pub struct Server {
    /// Its process is dead: it refuses connections, is unready, and leaves the cluster.
    pub killed: bool,
    /// It answers, as a cluster of one.
    pub split: bool,
    /// Refuses connections, but is ready and stays in the cluster.
    pub deaf: bool,
    /// The same, but takes connections and never answers.
    pub hang: bool,
    /// Fails its readiness probe.
    pub unready: bool,
    running: bool,
    /// The pods that it no longer has as seeds.
    cleared: BTreeSet<String>,
}

/// Lists of node ids, as the server writes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    pub active: String,
    /// What `recluster:` puts in force.
    pub pending: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub pod: String,
    pub text: String,
}

impl Default for Aerospike {
    fn default() -> Self {
        Self {
            migrations: 0,
            migrations_per_change: 0,
            unstable: false,
            seconds_since_rebalance: 3600,
            replication_factor: 2,
            in_memory: false,
            roster: None,
            secured: false,
            read_only: false,
            commands: Vec::new(),
            pods: BTreeMap::new(),
        }
    }
}

impl Aerospike {
    pub fn new() -> Self {
        Self::default()
    }

    /// One pod's knobs.
    pub fn pod(&mut self, name: &str) -> &mut Server {
        self.pods.entry(name.into()).or_default()
    }

    /// The commands that could change a node, such as `as-0 services-alumni-reset`.
    pub fn changes(&self) -> Vec<String> {
        let changes = self.commands.iter().filter(|command| is_change(&command.text));
        changes.map(|command| format!("{} {}", command.pod, command.text)).collect()
    }

    /// The pods in this pod's cluster.
    pub fn cluster_of(&self, pod: &str) -> Vec<&str> {
        let alone = self.pods.get(pod).is_some_and(|server| server.split);
        (self.pods.iter().filter(|(_, server)| server.running && !server.killed))
            .filter(|(name, server)| if alone { *name == pod } else { !server.split })
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// Turns strong consistency on, with these pods as the roster.
    pub fn set_roster(&mut self, pods: &[&str]) {
        self.roster = Some(Roster { active: node_ids(pods), pending: node_ids(pods) });
    }

    fn info(&mut self, pod: &str, body: &[u8], logged_in: bool) -> Vec<u8> {
        if self.secured && !logged_in {
            return b"ERROR:80:not authenticated\n".into();
        }
        let mut reply = String::new();
        for command in String::from_utf8_lossy(body).split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            self.commands.push(Command { pod: pod.into(), text: command.into() });
            reply += &format!("{command}\t{}\n", self.run(pod, command));
        }
        reply.into()
    }

    fn run(&mut self, pod: &str, command: &str) -> String {
        let members = self.cluster_of(pod);
        let (size, key) = (members.len(), hex_id(&members));
        let (observed, is_principal) = (node_ids(&members), members.first() == Some(&pod));
        let migrations = if size > 1 { self.migrations } else { 0 };
        let (name, parameters) = command.split_at(command.find(':').map_or(command.len(), |colon| colon + 1));
        let parameter = |key: &str| parameters.split(';').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        match name {
            _ if self.read_only && is_change(command) => "ERROR:81:role violation".into(),
            "build" => "8.1.1.0".into(),
            "node" => hex_id(&pod),
            "namespaces" => "test".into(),
            "namespace/test" => format!(
                "ns_cluster_size={size};effective_replication_factor={};replication-factor={};strong-consistency={};\
                 storage-engine={}",
                size.min(self.replication_factor as usize),
                self.replication_factor,
                self.roster.is_some(),
                if self.in_memory { "memory" } else { "device" }
            ),
            "statistics" => format!(
                "cluster_size={size};cluster_key={key};cluster_integrity=true;cluster_is_member=true;\
                 time_since_rebalance={};migrate_allowed=true;migrate_partitions_remaining={migrations}",
                self.seconds_since_rebalance
            ),
            "cluster-stable:" if parameter("size").is_some_and(|wanted| wanted.parse() != Ok(size)) => {
                "ERROR:7:cluster not specified size".into()
            }
            "cluster-stable:"
                if self.unstable || (migrations > 0 && parameter("ignore-migrations") != Some("true")) =>
            {
                "ERROR:7:unstable cluster".into()
            }
            "cluster-stable:" => key,
            "tip-clear:" => {
                let host = parameter("host-port-list").and_then(|list| list.strip_suffix(":3002"));
                let seed = host.and_then(|host| host.split('.').next()).filter(|seed| self.pods.contains_key(*seed));
                match seed.is_some_and(|seed| self.pod(pod).cleared.insert(seed.into())) {
                    true => "ok".into(),
                    false => "ERROR::0 cleared, 1 not found".into(),
                }
            }
            "services-alumni-reset" => "ok".into(),
            "roster:" | "roster-set:" | "recluster:" => match (name, &mut self.roster) {
                (_, None) => "ERROR:25:enterprise only".into(),
                ("roster:", Some(Roster { active, pending })) => {
                    format!("roster={active}:pending_roster={pending}:observed_nodes={observed}")
                }
                ("roster-set:", Some(roster)) => {
                    roster.pending = parameter("nodes").unwrap_or_default().into();
                    "ok".into()
                }
                (_, Some(roster)) if is_principal => {
                    roster.active = roster.pending.clone();
                    "ok".into()
                }
                _ => "ignored-by-non-principal".into(),
            },
            "quiesce:" | "quiesce-undo:" => "ERROR:25:enterprise only".into(),
            _ => "ERROR:4:unrecognized command".into(),
        }
    }

    /// Gives the result code.
    fn login(&mut self, pod: &str, body: &[u8]) -> u8 {
        self.commands.push(Command { pod: pod.into(), text: "login".into() });
        let Some((header, mut rest)) = body.split_first_chunk::<16>() else { return 55 };
        let mut fields = BTreeMap::new();
        for _ in 0..header[3] {
            let field = rest.split_first_chunk().and_then(|(length, tail)| {
                let (field, tail) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)?;
                rest = tail;
                field.split_first()
            });
            fields.extend(field);
        }
        match header[2] {
            _ if !self.secured => 52,
            20 if fields.get(&0) != Some(&USER.as_bytes()) => 60,
            20 if fields.get(&3) != Some(&CREDENTIAL.as_bytes()) => 65,
            20 => 0,
            _ => 54,
        }
    }
}

fn is_change(command: &str) -> bool {
    ["tip-clear:", "services-alumni-reset", "roster-set:", "recluster:"].iter().any(|name| command.starts_with(name))
}

/// The node ids of these pods, as a roster lists them.
pub fn node_ids(pods: &[&str]) -> String {
    pods.iter().map(hex_id).collect::<Vec<_>>().join(",")
}

fn hex_id(of: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    format!("{:X}", hasher.finish() >> 16)
}

fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[2, kind], &(body.len() as u64).to_be_bytes()[2..], body].concat()
}

impl App for Aerospike {
    fn started(&mut self, start: Start<'_>) {
        let server = self.pod(start.pod);
        (server.running, server.killed, server.split) = (true, false, false);
        for server in self.pods.values_mut() {
            server.cleared.remove(start.pod);
        }
        self.migrations = self.migrations.max(self.migrations_per_change);
    }

    fn stopped(&mut self, pod: &str) {
        self.pod(pod).running = false;
        self.migrations = self.migrations.max(self.migrations_per_change);
    }

    fn ports(&self, pod: &str) -> Vec<Port> {
        let listens = self.pods.get(pod).is_some_and(|server| server.running && !server.killed && !server.deaf);
        listens.then_some(Port::Tcp(PORT)).into_iter().collect()
    }

    fn ready(&self, pod: &str) -> bool {
        self.pods.get(pod).is_some_and(|server| server.running && !server.killed && !server.unready)
    }

    fn tcp(&mut self, pod: &str, _port: u16, inbox: &mut Vec<u8>, session: &mut String) -> Reply<Vec<u8>> {
        if self.pod(pod).hang {
            return Reply::Hang;
        }
        let mut replies = Vec::new();
        while let Some((&[version, kind, ref length @ ..], rest)) = inbox.split_first_chunk::<8>() {
            let length = length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
            let Some(body) = rest.get(..length) else { break };
            replies.extend(match (version, kind) {
                (2, INFO) => frame(INFO, &self.info(pod, body, !session.is_empty())),
                (2, SECURITY) => {
                    let mut reply = vec![0; 16];
                    reply[1] = self.login(pod, body);
                    if reply[1] == 0 {
                        *session = USER.into();
                        reply[3] = 1;
                        reply.extend(b"\0\0\0\x06\x05token");
                    }
                    frame(SECURITY, &reply)
                }
                _ => return Reply::Reset,
            });
            inbox.drain(..8 + length);
        }
        Reply::Send(replies)
    }
}
