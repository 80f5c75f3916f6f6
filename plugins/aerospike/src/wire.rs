//! The bytes of the info protocol.

use std::str::FromStr;

use offramp_sdk::{Context, Result, bail};

pub const HEADER: usize = 8;
const VERSION: u8 = 2;
/// The protocol allows 128 MiB. The longest reply that is asked for has a few dozen KiB.
const MAX_BODY: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub enum Kind {
    Info = 1,
    Security = 2,
}

pub fn frame(kind: Kind, body: &[u8]) -> Vec<u8> {
    [&[VERSION, kind as u8], &(body.len() as u64).to_be_bytes()[2..], body].concat()
}

pub fn body_length(kind: Kind, header: &[u8]) -> Result<usize> {
    let Some(length) = header.strip_prefix(&[VERSION, kind as u8]) else {
        bail!("the reply is not in Aerospike's protocol; check `port` and `tls`");
    };
    match length.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)) {
        length @ ..=MAX_BODY => Ok(length as usize),
        length => bail!("a reply of {length} bytes is over the limit of {MAX_BODY}"),
    }
}

pub fn login_request(user: &str, credential: &str) -> Vec<u8> {
    const LOGIN: u8 = 20;
    let fields = [(0, user), (3, credential)];
    let mut body = vec![0; 16];
    (body[2], body[3]) = (LOGIN, fields.len() as u8);
    for (id, data) in fields {
        body.extend((data.len() as u32 + 1).to_be_bytes());
        body.push(id);
        body.extend(data.as_bytes());
    }
    body
}

pub fn login_result(body: &[u8]) -> Result<u8> {
    body.get(1).copied().context("the reply to a login is cut short")
}

/// What a server says to one command.
#[derive(Debug, PartialEq)]
pub enum Answer {
    Value(String),
    /// The start of its error text.
    Refusal(String),
}

impl Answer {
    pub fn parse(command: &str, body: &[u8]) -> Result<Self> {
        let body = String::from_utf8_lossy(body);
        let echoed = body.lines().find_map(|line| line.strip_prefix(command)?.strip_prefix('\t'));
        // Some errors take the place of the whole body.
        let text = echoed.unwrap_or(&body).trim();
        if text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error")) {
            return Ok(Self::Refusal(text.chars().take(200).collect()));
        }
        let value = echoed.context(format_args!("the server does not know {command}; it must be 4.3.1 or later"))?;
        Ok(Self::Value(value.into()))
    }

    pub fn has_code(&self, code: u8) -> bool {
        matches!(self, Self::Refusal(text) if text.split(':').nth(1).is_some_and(|field| field.parse() == Ok(code)))
    }
}

/// One value out of `key=value;key=value`.
pub fn field<T: FromStr>(pairs: &str, key: &str) -> Result<T> {
    let value = pairs.split(';').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    value.and_then(|value| value.parse().ok()).context(format_args!("the reply has no valid {key}"))
}

pub fn cluster_key(hex: &str) -> Result<u64> {
    u64::from_str_radix(hex, 16).ok().context("the cluster key is not a hexadecimal number")
}

/// One node's view of its cluster.
#[derive(Debug, PartialEq)]
pub struct Statistics {
    pub size: u64,
    pub key: u64,
    pub migrations: u64,
    pub migrations_allowed: bool,
    pub seconds_since_rebalance: Option<u64>,
}

impl Statistics {
    pub fn parse(pairs: &str) -> Result<Self> {
        Ok(Self {
            size: field(pairs, "cluster_size")?,
            key: cluster_key(&field::<String>(pairs, "cluster_key")?)?,
            migrations: field(pairs, "migrate_partitions_remaining")?,
            migrations_allowed: field(pairs, "migrate_allowed")?,
            seconds_since_rebalance: field(pairs, "time_since_rebalance").ok(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Namespace {
    pub name: String,
    pub copies: u64,
    pub strong_consistency: bool,
    /// Whether it is known to keep its records in a file or on a device, and not only in memory.
    pub has_storage: bool,
}

impl Namespace {
    pub fn parse(name: &str, pairs: &str) -> Result<Self> {
        let strong_consistency = field::<String>(pairs, "strong-consistency").is_ok_and(|value| value != "false");
        // From 7.0 the memory engine can be backed by storage too.
        let signs = ["storage-engine=device", "storage-engine=pmem", "storage-engine.file[", "storage-engine.device["];
        let has_storage = pairs.split(';').any(|pair| signs.iter().any(|sign| pair.starts_with(sign)));
        Ok(Self { name: name.into(), copies: field(pairs, "replication-factor")?, strong_consistency, has_storage })
    }
}
