//! A small Valkey cluster, in which gossip is instant.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use offramp_sdk::testing::{Entered, Stream, World};
use offramp_sdk::{IoError, IoErrorKind};

#[derive(Default)]
pub struct Server {
    pub down: bool,
    /// The others have noticed that it is down.
    pub failed: bool,
    pub syncing: bool,
    pub loading: bool,
    pub cluster_mode_off: bool,
    pub no_save_points: bool,
    pub append_only: bool,
    /// Its answer to `CLUSTER NODES`, if it has stopped hearing gossip.
    pub stale_view: Option<String>,
    pub primary: Option<usize>,
    pub knows: BTreeSet<usize>,
    pub keys: BTreeSet<(u16, String)>,
    pub migrating: BTreeMap<u16, usize>,
    pub importing: BTreeMap<u16, usize>,
}

#[derive(Default)]
pub struct Fake {
    /// By the ordinal of the pod.
    pub servers: Vec<Server>,
    pub owners: BTreeMap<u16, usize>,
    pub password: Option<&'static str>,
    /// The start of a command, and what it answers in place of doing its job.
    pub script: Option<(&'static str, String)>,
    /// After this many more commands, one is carried out and its reply is lost.
    pub cut_after: Option<usize>,
    /// Each command that could change something, after the ordinal that took it.
    pub changes: Vec<String>,
    pub commands: usize,
}

pub fn id(ordinal: usize) -> String {
    format!("{ordinal:040}")
}

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

/// Pods `valkey-0` and up, each with the primary that it follows. A primary gets `slots` slots with a key in each.
pub fn start(primaries: &[Option<usize>], slots: u16) -> (Rc<RefCell<Fake>>, Entered) {
    let mut fake = Fake::default();
    for (at, &primary) in primaries.iter().enumerate() {
        let mut server = Server { primary, knows: (0..primaries.len()).collect(), ..Server::default() };
        for _ in (0..slots).filter(|_| primary.is_none()) {
            let slot = fake.owners.len() as u16;
            fake.owners.insert(slot, at);
            server.keys.insert((slot, format!("key{slot}")));
        }
        fake.servers.push(server);
    }
    let fake = Rc::new(RefCell::new(fake));
    let served = fake.clone();
    let world = World::new().secret("admin", "password", "hunter2").tcp(move |endpoint| {
        let at: usize = endpoint.pod["valkey-".len()..].parse().unwrap();
        if served.borrow().servers[at].down {
            return Err(IoError::new(IoErrorKind::Refused, "connection refused"));
        }
        Ok(Box::new(Link { fake: served.clone(), at, welcome: false, unread: VecDeque::new() }))
    });
    (fake, world.enter())
}

struct Link {
    fake: Rc<RefCell<Fake>>,
    at: usize,
    welcome: bool,
    unread: VecDeque<u8>,
}

impl Stream for Link {
    fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
        let words: Vec<&str> = str::from_utf8(bytes).unwrap().split("\r\n").skip(2).step_by(2).collect();
        let fake = &mut *self.fake.borrow_mut();
        let reply = match words[..] {
            ["AUTH", password] if fake.password == Some(password) => {
                self.welcome = true;
                "+OK\r\n".into()
            }
            ["AUTH", ..] => "-WRONGPASS invalid username-password pair\r\n".into(),
            _ if fake.password.is_some() && !self.welcome => "-NOAUTH Authentication required.\r\n".into(),
            _ => fake.answer(self.at, &words),
        };
        fake.commands += 1;
        if fake.cut_after != Some(0) {
            self.unread.extend(reply.bytes());
        }
        fake.cut_after = fake.cut_after.and_then(|left| left.checked_sub(1));
        Ok(())
    }

    fn read(&mut self, max: u32) -> Result<Vec<u8>, IoError> {
        Ok(self.unread.drain(..self.unread.len().min(max as usize)).collect())
    }
}

impl Fake {
    pub fn slots_of(&self, at: usize) -> usize {
        self.owners.values().filter(|&&owner| owner == at).count()
    }

    /// The keys that are on the node which owns their slot.
    pub fn reachable_keys(&self) -> usize {
        let reachable =
            |(at, server): (usize, &Server)| server.keys.iter().filter(|key| self.owners[&key.0] == at).count();
        self.servers.iter().enumerate().map(reachable).sum()
    }

    fn answer(&mut self, at: usize, words: &[&str]) -> String {
        let command = words.join(" ");
        if let Some((_, reply)) = self.script.as_ref().filter(|(start, _)| command.starts_with(start)) {
            return reply.clone();
        }
        let server = &self.servers[at];
        match *words {
            ["CLUSTER", ..] if server.cluster_mode_off => "-ERR This instance has cluster support disabled\r\n".into(),
            ["CLUSTER", "NODES"] => bulk(&server.stale_view.clone().unwrap_or_else(|| self.view(at))),
            ["CLUSTER", "INFO"] => bulk("cluster_state:ok\r\n"),
            ["INFO"] => {
                let link = if server.primary.is_some() && !server.syncing { "up" } else { "down" };
                let keys = if server.keys.is_empty() { "" } else { "db0:keys=1\r\n" };
                let (role, loading) = (server.primary.map_or("master", |_| "slave"), u8::from(server.loading));
                let aof = u8::from(server.append_only);
                bulk(&format!(
                    "loading:{loading}\r\naof_enabled:{aof}\r\nrole:{role}\r\nmaster_link_status:{link}\r\n{keys}"
                ))
            }
            ["CONFIG", "GET", "save"] => {
                format!("*2\r\n{}{}", bulk("save"), bulk(if server.no_save_points { "" } else { "3600 1" }))
            }
            ["CLUSTER", "GETKEYSINSLOT", slot, count] => {
                let slot: u16 = slot.parse().unwrap();
                let keys = server.keys.range((slot, String::new())..(slot + 1, String::new()));
                let keys: Vec<String> = keys.take(count.parse().unwrap()).map(|(_, key)| bulk(key)).collect();
                format!("*{}\r\n{}", keys.len(), keys.concat())
            }
            _ => {
                self.changes.push(format!("{at} {command}"));
                self.change(at, words).map_or_else(|error| format!("-ERR {error}\r\n"), |()| "+OK\r\n".into())
            }
        }
    }

    fn change(&mut self, at: usize, words: &[&str]) -> Result<(), &'static str> {
        let number = |text: &str| text.parse::<usize>().unwrap();
        let pod_at = |ip: &str| number(&ip["127.0.1.".len()..]) - 1;
        let server = &mut self.servers[at];
        match *words {
            ["CLUSTER", "FAILOVER"] => {
                let old = server.primary.take().ok_or("You should send CLUSTER FAILOVER to a replica")?;
                self.servers[at].keys = std::mem::take(&mut self.servers[old].keys);
                self.servers[old].primary = Some(old);
                let followers = self.servers.iter_mut().filter_map(|server| server.primary.as_mut());
                followers.chain(self.owners.values_mut()).filter(|n| **n == old).for_each(|n| *n = at);
            }
            ["CLUSTER", "SETSLOT", slot, mode, node] => {
                let (slot, node) = (number(slot) as u16, number(node));
                match (mode, self.owners[&slot] == at) {
                    ("IMPORTING", false) => drop(server.importing.insert(slot, node)),
                    ("MIGRATING", true) => drop(server.migrating.insert(slot, node)),
                    ("NODE", false) if node != at && !server.migrating.contains_key(&slot) => {}
                    ("NODE", _) => {
                        server.migrating.remove(&slot);
                        server.importing.remove(&slot);
                        self.owners.insert(slot, node);
                    }
                    _ => return Err("wrong owner of hash slot"),
                }
            }
            ["MIGRATE", ip, ..] => {
                if self.password.is_some_and(|password| !words.windows(2).any(|pair| pair == ["AUTH", password])) {
                    return Err("Target instance replied with error: NOAUTH");
                }
                let (&slot, _) = server.migrating.first_key_value().ok_or("no slot is migrating")?;
                for key in words.iter().skip_while(|word| **word != "KEYS").skip(1).map(|key| (slot, key.to_string())) {
                    self.servers[pod_at(ip)].importing.get(&slot).ok_or("Target instance replied with error: MOVED")?;
                    self.servers[at].keys.remove(&key);
                    self.servers[pod_at(ip)].keys.insert(key);
                }
            }
            ["CLUSTER", "REPLICATE", node] => server.primary = Some(number(node)),
            ["CLUSTER", "RESET", "SOFT"] if !server.keys.is_empty() => return Err("the primary has keys"),
            ["CLUSTER", "RESET", "SOFT"] => *server = Server { knows: [at].into(), ..Server::default() },
            ["CLUSTER", "FORGET", node] if server.primary == Some(number(node)) => {
                return Err("Can't forget my master!");
            }
            ["CLUSTER", "FORGET", node] => drop(server.knows.take(&number(node)).ok_or("Unknown node")?),
            ["CLUSTER", "MEET", ip, "6379", "16379"] => {
                server.knows.insert(pod_at(ip));
                self.servers[pod_at(ip)].knows.insert(at);
            }
            _ => panic!("unexpected command {words:?}"),
        }
        Ok(())
    }

    pub fn view(&self, at: usize) -> String {
        self.servers[at].knows.iter().map(|&n| self.line(n, n == at)).collect()
    }

    fn line(&self, n: usize, myself: bool) -> String {
        let server = &self.servers[n];
        let (role, primary) = server.primary.map_or(("master", "-".into()), |primary| ("slave", id(primary)));
        let (own, failed) = (if myself { "myself," } else { "" }, if server.failed { ",fail" } else { "" });
        let mut line = format!("{} 127.0.1.{}:6379@16379 {own}{role}{failed} {primary} 0 0 1 connected", id(n), n + 1);
        line.extend(self.owners.iter().filter(|(_, owner)| **owner == n).map(|(slot, _)| format!(" {slot}")));
        if myself {
            line.extend(server.migrating.iter().map(|(slot, to)| format!(" [{slot}->-{}]", id(*to))));
            line.extend(server.importing.iter().map(|(slot, from)| format!(" [{slot}-<-{}]", id(*from))));
        }
        line + "\n"
    }
}
