//! Requests and replies on a connection to one broker.

use std::time::Duration;

use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Error, IoError, IoErrorKind, Pod, tcp, time_left};

use crate::bounded::Bounded;
use crate::settings::Kafka;
use crate::wait;

/// Kept back from the call's time, to answer in.
const RESERVE: Duration = Duration::from_secs(2);
/// Metadata of this size takes most of a call's memory once it is decoded.
const LARGEST_REPLY: usize = 6 << 20;

pub trait Call: Encodable + HeaderVersion {
    const KEY: ApiKey;
    const NAME: &str;
    /// Every Kafka 4 speaks this version.
    const VERSION: i16;
    type Reply: Decodable + HeaderVersion;
}

macro_rules! calls {
    ($($key:ident $version:literal: $request:ty => $reply:ty,)+) => {$(
        impl Call for $request {
            const KEY: ApiKey = ApiKey::$key;
            const NAME: &str = stringify!($key);
            const VERSION: i16 = $version;
            type Reply = $reply;
        }
    )+};
}

calls! {
    AlterPartitionReassignments 0: AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse,
    ApiVersions 0: ApiVersionsRequest => ApiVersionsResponse,
    DescribeCluster 2: DescribeClusterRequest => DescribeClusterResponse,
    DescribeConfigs 4: DescribeConfigsRequest => DescribeConfigsResponse,
    DescribeQuorum 2: DescribeQuorumRequest => DescribeQuorumResponse,
    ElectLeaders 2: ElectLeadersRequest => ElectLeadersResponse,
    ListPartitionReassignments 0: ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse,
    Metadata 12: MetadataRequest => MetadataResponse,
    RemoveRaftVoter 0: RemoveRaftVoterRequest => RemoveRaftVoterResponse,
    SaslAuthenticate 2: SaslAuthenticateRequest => SaslAuthenticateResponse,
    SaslHandshake 1: SaslHandshakeRequest => SaslHandshakeResponse,
    UnregisterBroker 0: UnregisterBrokerRequest => UnregisterBrokerResponse,
}

pub struct Session {
    pub pod: String,
    stream: tcp::Connection,
    timeout: Duration,
    versions: ApiVersionsResponse,
}

impl Session {
    /// Returns once the pod has answered as a broker, which takes no login.
    pub fn open(settings: &Kafka, pod: &Pod) -> Step<Self> {
        let timeout = settings.timeout.0;
        let endpoint = settings.port.on(pod).map_err(|error| unanswered(&pod.name, error))?.tls(settings.tls.as_ref());
        require_time(timeout)?;
        let stream = tcp::connect(&endpoint, timeout).map_err(|error| unanswered(&pod.name, error))?;
        let mut session = Self { pod: pod.name.clone(), stream, timeout, versions: Default::default() };
        session.versions = session.call(&ApiVersionsRequest::default())?;
        Ok(session)
    }

    pub fn speaks(&self, key: ApiKey, version: i16) -> bool {
        self.versions.api_keys.iter().any(|api| api.api_key == key as i16 && api.max_version >= version)
    }

    /// How long the controller may take over a request.
    pub fn timeout_ms(&self) -> i32 {
        self.timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }

    pub fn call<C: Call>(&mut self, request: &C) -> Step<C::Reply> {
        self.call_version(request, C::VERSION)
    }

    pub fn call_version<C: Call>(&mut self, request: &C, version: i16) -> Step<C::Reply> {
        // One request is open at a time, so its key will do as its id. The client's id names it in a timeline.
        let header = RequestHeader::default()
            .with_request_api_key(C::KEY as i16)
            .with_request_api_version(version)
            .with_correlation_id(C::KEY as i32)
            .with_client_id(Some(text(&format!("offramp-{}", C::NAME))));
        let mut message = Vec::new();
        (header.encode(&mut message, C::header_version(version)).and_then(|()| request.encode(&mut message, version)))
            .map_err(|error| Error::new(format_args!("cannot write {}: {error}", C::NAME)))?;

        let mut reply = Bounded::new(self.exchange(C::KEY, C::NAME, &message)?);
        let header_version = C::Reply::header_version(version);
        let answers =
            ResponseHeader::decode(&mut reply, header_version).is_ok_and(|it| it.correlation_id == C::KEY as i32);
        reply.has_wide_lengths = header_version == 0;
        let body = answers.then(|| C::Reply::decode(&mut reply, version).ok()).flatten();
        body.ok_or_else(|| wait(format!("{} gave a garbled reply to {}", self.pod, C::NAME)).into())
    }

    fn exchange(&mut self, key: ApiKey, name: &str, message: &[u8]) -> Step<Vec<u8>> {
        require_time(self.timeout)?;
        let pod = &self.pod;
        let failed = |mut error: IoError| {
            // Kafka hangs up on a client that skips TLS or the login.
            error.message += match (error.kind, key) {
                (IoErrorKind::Failed, ApiKey::ApiVersions) => "; check `port` and `tls`",
                (IoErrorKind::Failed, ApiKey::DescribeCluster) => "; if the listener has SASL, give `credentials`",
                (IoErrorKind::TimedOut, ApiKey::DescribeQuorum) => "; the quorum may have no leader",
                _ => "",
            };
            unanswered(&format!("{name} on {pod}"), error)
        };
        self.stream.write(&[&(message.len() as u32).to_be_bytes(), message].concat()).map_err(failed)?;
        let length =
            self.stream.read_exact(4).map_err(failed)?.iter().fold(0, |sum, byte| (sum << 8) | usize::from(*byte));
        match key {
            _ if length <= LARGEST_REPLY => self.stream.read_exact(length).map_err(failed),
            ApiKey::ApiVersions => Err(wait(format!("{pod} does not answer as Kafka; check `port` and `tls`")).into()),
            _ => Err(wait(format!("the reply of {pod} to {name} is over {} MiB", LARGEST_REPLY >> 20)).into()),
        }
    }
}

fn require_time(timeout: Duration) -> Step<()> {
    if time_left() < timeout + RESERVE { Err(wait("no time was left to ask a broker").into()) } else { Ok(()) }
}

fn unanswered(what: &str, error: IoError) -> Hold {
    match error.kind {
        IoErrorKind::Denied => Error::from(error).into(),
        _ => wait(format!("{what}: {error}")).into(),
    }
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// Turns an error code into a hold. `doing` follows "cannot".
pub fn check(code: i16, message: &Option<StrBytes>, doing: &str) -> Step<()> {
    let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
    let detail: String = message.as_deref().unwrap_or_default().chars().take(200).collect();
    let reason = format!("cannot {doing}: {error:?} {detail}").trim_end().to_string();
    Err(match error {
        ResponseError::ClusterAuthorizationFailed | ResponseError::TopicAuthorizationFailed => Hold::Blocked(format!(
            "{reason}; give the policy's user Alter on the cluster, and Describe and DescribeConfigs on the topic *"
        )),
        // A move names every broker that keeps its replica too, and so does a move back.
        ResponseError::InvalidReplicaAssignment if detail.contains("cordon") => Hold::Blocked(format!(
            "{reason}; clear cordoned.log.dirs on that broker, since Kafka refuses any move that names it"
        )),
        _ => wait(reason).into(),
    })
}
