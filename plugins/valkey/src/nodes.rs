//! The text of `CLUSTER NODES`.

use std::ops::RangeInclusive;

use offramp_sdk::{Context, Pod, Result};

pub const SLOTS: u16 = 16384;

/// One line: a node, as the answering node sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub id: String,
    pub ip: String,
    pub port: String,
    pub bus_port: String,
    pub hostname: String,
    pub myself: bool,
    /// A majority of the primaries cannot reach it.
    pub failed: bool,
    /// The answering node cannot reach it.
    pub suspected: bool,
    pub replica: bool,
    /// The node that a replica follows, if known.
    pub primary: Option<String>,
    pub slots: Vec<RangeInclusive<u16>>,
    /// Slots on their way out, each with the node that it goes to. Only a node's own line has these.
    pub migrating: Vec<(u16, String)>,
    /// Slots on their way in.
    pub importing: Vec<u16>,
}

impl Node {
    pub fn slot_count(&self) -> usize {
        self.slots.iter().map(ExactSizeIterator::len).sum()
    }

    pub fn owns(&self, slot: u16) -> bool {
        self.slots.iter().any(|range| range.contains(&slot))
    }

    pub fn follows(&self, id: &str) -> bool {
        self.primary.as_deref() == Some(id)
    }

    /// Whether it announces this pod's name or, if it announces none, has this pod's address.
    pub fn looks_like(&self, pod: &Pod) -> bool {
        match self.hostname.split('.').next() {
            None | Some("") => pod.ips.contains(&self.ip),
            Some(name) => name == pod.name,
        }
    }
}

/// Nodes in a handshake are left out: their ids are made up.
pub fn parse(text: &str) -> Result<Vec<Node>> {
    let settled = |line: &&str| !line.split(' ').nth(2).is_some_and(|flags| flags.contains("handshake"));
    let lines = text.lines().filter(|line| !line.is_empty()).filter(settled);
    lines.map(|line| parse_line(line).context("CLUSTER NODES has a line that cannot be read")).collect()
}

fn parse_line(line: &str) -> Option<Node> {
    let words: Vec<&str> = line.split_ascii_whitespace().collect();
    let ([id, address, flags, primary, _ping, _pong, _epoch, _link], slots) = words.split_first_chunk()?;
    if id.len() != 40 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    let mut address = address.split(',');
    let (client, bus_port) = address.next()?.split_once('@')?;
    let (ip, port) = client.rsplit_once(':')?;
    let flagged = |name| flags.split(',').any(|flag| flag == name);
    let mut node = Node {
        id: (*id).into(),
        ip: ip.into(),
        port: port.into(),
        bus_port: bus_port.into(),
        hostname: address.next().unwrap_or_default().into(),
        myself: flagged("myself"),
        failed: flagged("fail"),
        suspected: flagged("fail?"),
        replica: flagged("slave"),
        primary: (*primary != "-").then(|| (*primary).into()),
        ..Node::default()
    };
    for word in slots {
        if let Some(open) = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            match open.split_once("->-") {
                Some((number, to)) => node.migrating.push((slot(number)?, to.into())),
                None => node.importing.push(slot(open.split_once("-<-")?.0)?),
            }
        } else {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            node.slots.push(Some(slot(first)?..=slot(last)?).filter(|range| !range.is_empty())?);
        }
    }
    (node.slot_count() <= SLOTS.into()).then_some(node)
}

fn slot(number: &str) -> Option<u16> {
    number.parse().ok().filter(|&slot| slot < SLOTS)
}
