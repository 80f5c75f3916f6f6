//! Finds the brokers whose log directories are all cordoned, which an operator does to keep new replicas off them.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::ensure;
use kafka_protocol::messages::{ApiKey, DescribeLogDirsRequest};
use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use offramp_sdk::holding::Step;
use offramp_sdk::{Pod, log, now, since};

use crate::cluster::Cluster;
use crate::login::log_in;
use crate::model::NodeId;
use crate::wire::{Call, Session};

/// Brokers that do not answer must leave time for the moves themselves.
const TIME_TO_ASK: Duration = Duration::from_secs(10);

/// Only a broker itself can tell. One that does not counts as open, since a replica on a cordoned broker is still safe.
pub fn cordoned(cluster: &Cluster, witness: &Session, leaver: NodeId) -> BTreeSet<NodeId> {
    if !witness.speaks(AskCordons::KEY, AskCordons::VERSION) {
        return BTreeSet::new();
    }
    let began = now();
    let ask = |pod: &Pod| -> Step<bool> {
        let mut session = Session::open(cluster.settings, pod)?;
        log_in(cluster.settings, &mut session, pod)?;
        let Cordons(of_each) = session.call(&AskCordons)?;
        Ok(!of_each.is_empty() && of_each.iter().all(|is_cordoned| *is_cordoned))
    };
    let says_so = |pod: &Pod| {
        let answer =
            ask(pod).inspect_err(|why| log::info(&format!("cannot tell whether {} is cordoned: {why:?}", pod.name)));
        answer == Ok(true)
    };
    let others = cluster.brokers.iter().map(|broker| broker.id).filter(|id| *id != leaver && cluster.is_up(*id));
    let in_time = others.take_while(|_| since(began) < TIME_TO_ASK);
    in_time.filter(|id| cluster.pod(*id).is_some_and(says_so)).collect()
}

/// DescribeLogDirs about no topic, in the version of Kafka 4.3, which the protocol's crate lacks.
struct AskCordons;

/// For each log directory that works.
struct Cordons(Vec<bool>);

/// Its request has not changed since this version.
const KNOWN_VERSION: i16 = 4;

impl Call for AskCordons {
    const KEY: ApiKey = ApiKey::DescribeLogDirs;
    const NAME: &str = "DescribeLogDirs";
    const VERSION: i16 = 5;
    type Reply = Cordons;
}

fn request() -> DescribeLogDirsRequest {
    DescribeLogDirsRequest::default().with_topics(Some(Vec::new()))
}

impl Encodable for AskCordons {
    fn encode<B: ByteBufMut>(&self, bytes: &mut B, _: i16) -> anyhow::Result<()> {
        request().encode(bytes, KNOWN_VERSION)
    }

    fn compute_size(&self, _: i16) -> anyhow::Result<usize> {
        request().compute_size(KNOWN_VERSION)
    }
}

impl HeaderVersion for AskCordons {
    fn header_version(_: i16) -> i16 {
        AskCordons::KEY.request_header_version(KNOWN_VERSION)
    }
}

impl HeaderVersion for Cordons {
    fn header_version(_: i16) -> i16 {
        AskCordons::KEY.response_header_version(KNOWN_VERSION)
    }
}

impl Decodable for Cordons {
    fn decode<B: ByteBuf>(bytes: &mut B, _: i16) -> anyhow::Result<Self> {
        let (_throttle, error) = (bytes.try_get_i32()?, bytes.try_get_i16()?);
        ensure!(error == 0, "the broker refused");
        let mut of_each = Vec::new();
        for _ in 1..number(bytes)? {
            let (error, path_length) = (bytes.try_get_i16()?, number(bytes)?);
            bytes.try_get_bytes(path_length.saturating_sub(1))?;
            ensure!(number(bytes)? == 1, "it describes a topic");
            let (_total_bytes, _usable_bytes) = (bytes.try_get_i64()?, bytes.try_get_i64()?);
            let is_cordoned = bytes.try_get_i8()? != 0;
            of_each.extend((error == 0).then_some(is_cordoned));
            for _ in 0..number(bytes)? {
                let (_tag, length) = (number(bytes)?, number(bytes)?);
                bytes.try_get_bytes(length)?;
            }
        }
        Ok(Self(of_each))
    }
}

/// Seven bits a byte. A list's or a text's length is written as one more than it is.
fn number(bytes: &mut impl ByteBuf) -> anyhow::Result<usize> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = bytes.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    anyhow::bail!("a number is too long")
}
