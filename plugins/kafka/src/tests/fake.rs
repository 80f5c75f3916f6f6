//! A model of a cluster that speaks Kafka's protocol.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, decode_request_header_from_buffer};
use offramp_sdk::testing::{Stream, World};
use offramp_sdk::{IoError, IoErrorKind};
use uuid::Uuid;

use crate::wire::text;

const NOW: i64 = 1_000_000;

pub struct Node {
    pub id: i32,
    pub pod: String,
    pub host: String,
    pub rack: Option<&'static str>,
    pub is_broker: bool,
    pub is_voter: bool,
    pub fenced: bool,
    /// How long ago it last caught up with the metadata log, in milliseconds.
    pub lag: i64,
    pub listens: bool,
    /// For each of its log directories.
    pub cordons: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub name: String,
    pub minimum: usize,
    /// Each topic has one partition.
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    pub target: Option<Vec<i32>>,
}

type Meddler = Box<dyn FnMut(&mut Vec<u8>)>;

#[derive(Default)]
pub struct Fake {
    pub nodes: Vec<Node>,
    pub leader: i32,
    pub topics: Vec<Topic>,
    pub is_static: bool,
    pub hides_topics: bool,
    /// Its versions are those of Kafka 4.0, or with this of 3.9.
    pub is_old: bool,
    /// It knows of cordons, and refuses a move that names a cordoned broker, as the releases after 4.3.1 do.
    pub has_cordons: bool,
    /// What the brokers' metadata shows, while it lags.
    pub stale: Option<Vec<Topic>>,
    pub login: Option<&'static str>,
    pub changes: Vec<String>,
    pub meddler: Option<Meddler>,
}

pub type Shared = Rc<RefCell<Fake>>;

fn ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

fn less(left: &[i32], right: &[i32]) -> Vec<i32> {
    left.iter().copied().filter(|id| !right.contains(id)).collect()
}

impl Topic {
    fn all_replicas(&self) -> Vec<i32> {
        self.target.as_ref().map_or(self.replicas.clone(), |it| [it.clone(), less(&self.replicas, it)].concat())
    }
}

impl Fake {
    /// Brokers in the set `kafka`, of which the first three vote.
    pub fn new(size: i32) -> Self {
        let mut fake = Self::default();
        (0..size).for_each(|id| fake.add(id, &format!("kafka-{id}")).is_voter = id < 3);
        fake
    }

    pub fn add(&mut self, id: i32, pod: &str) -> &mut Node {
        let (pod, host) = (pod.into(), format!("{pod}.headless.default.svc.cluster.local"));
        let node = Node {
            id,
            pod,
            host,
            rack: None,
            is_broker: true,
            is_voter: false,
            fenced: false,
            lag: 0,
            listens: true,
            cordons: vec![false],
        };
        self.nodes.push(node);
        self.node(id)
    }

    pub fn node(&mut self, id: i32) -> &mut Node {
        self.nodes.iter_mut().find(|node| node.id == id).unwrap()
    }

    pub fn topic(&mut self, name: &str, minimum: usize, replicas: &[i32]) -> &mut Topic {
        let (replicas, in_sync) = (replicas.to_vec(), replicas.to_vec());
        self.topics.push(Topic { name: name.into(), minimum, replicas, in_sync, target: None });
        self.topics.last_mut().unwrap()
    }

    pub fn stop(&mut self, id: i32) {
        let node = self.node(id);
        (node.fenced, node.lag, node.listens) = (true, 60_000, false);
        self.topics.iter_mut().for_each(|topic| topic.in_sync.retain(|it| *it != id));
    }

    pub fn complete_moves(&mut self) {
        for topic in &mut self.topics {
            if let Some(target) = topic.target.take() {
                (topic.replicas, topic.in_sync) = (target.clone(), target);
            }
        }
    }

    pub fn replicas(&self) -> Vec<Vec<i32>> {
        self.topics.iter().map(Topic::all_replicas).collect()
    }

    pub fn serve(self, world: World) -> (Shared, World) {
        let fake = Rc::new(RefCell::new(self));
        let shared = fake.clone();
        let world = world.tcp(move |to| {
            match shared.borrow().nodes.iter().any(|it| it.pod == to.pod && it.listens && it.is_broker) {
                true => Ok(Box::new(Connection {
                    fake: shared.clone(),
                    pod: to.pod.clone(),
                    is_logged_in: false,
                    unread: Vec::new(),
                })),
                false => Err(IoError::new(IoErrorKind::Refused, "connection refused")),
            }
        });
        (fake, world)
    }

    fn versions(&self) -> ApiVersionsResponse {
        let api = api_versions_response::ApiVersion::default().with_api_key(ApiKey::DescribeCluster as i16);
        let log_dirs = api.clone().with_api_key(ApiKey::DescribeLogDirs as i16);
        ApiVersionsResponse::default().with_api_keys(vec![
            api.with_max_version(if self.is_old { 1 } else { 2 }),
            log_dirs.with_max_version(if self.has_cordons { 5 } else { 4 }),
        ])
    }

    /// In version 5, which the protocol's crate lacks.
    fn log_dirs(&self, pod: &str, reply: &mut Vec<u8>) -> anyhow::Result<()> {
        let cordons = &self.nodes.iter().find(|node| node.pod == pod).unwrap().cordons;
        reply.extend([0, 0, 0, 0, 0, 0, cordons.len() as u8 + 1]);
        for is_cordoned in cordons {
            reply.extend([&b"\0\0\x05/log\x01"[..], &[0xff; 16], &[u8::from(*is_cordoned), 0]].concat());
        }
        reply.push(0);
        Ok(())
    }

    fn cluster(&self, request: DescribeClusterRequest) -> DescribeClusterResponse {
        let listed = self.nodes.iter().filter(|it| it.is_broker && (!it.fenced || request.include_fenced_brokers));
        let brokers = listed.map(|node| {
            let broker = describe_cluster_response::DescribeClusterBroker::default().with_broker_id(node.id.into());
            broker.with_host(text(&node.host)).with_rack(node.rack.map(text)).with_is_fenced(node.fenced)
        });
        DescribeClusterResponse::default().with_brokers(brokers.collect())
    }

    fn quorum(&self) -> DescribeQuorumResponse {
        use describe_quorum_response::{Listener, PartitionData, ReplicaState, TopicData};
        let states = |votes| {
            let states = self.nodes.iter().filter(|node| node.is_voter == votes).map(|node| {
                let directory = Uuid::from_u128(if self.is_static { 0 } else { 1 + node.id as u128 });
                let state = ReplicaState::default().with_replica_id(node.id.into());
                state.with_replica_directory_id(directory).with_last_caught_up_timestamp(NOW - node.lag)
            });
            states.collect()
        };
        let log = PartitionData::default().with_leader_id(self.leader.into());
        let log = log.with_current_voters(states(true)).with_observers(states(false));
        let nodes = self.nodes.iter().filter(|node| node.is_voter).map(|node| {
            let listeners = vec![Listener::default().with_host(text(&node.host))];
            describe_quorum_response::Node::default().with_node_id(node.id.into()).with_listeners(listeners)
        });
        let topics = vec![TopicData::default().with_partitions(vec![log])];
        DescribeQuorumResponse::default().with_topics(topics).with_nodes(nodes.collect())
    }

    fn metadata(&self, request: MetadataRequest) -> MetadataResponse {
        use metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
        assert!(!request.allow_auto_topic_creation);
        let describe = |topic: &Topic| {
            let partition = MetadataResponsePartition::default()
                .with_leader_id(topic.in_sync.first().copied().unwrap_or(-1).into())
                .with_replica_nodes(ids(&topic.all_replicas()))
                .with_isr_nodes(ids(&topic.in_sync));
            MetadataResponseTopic::default().with_name(Some(text(&topic.name).into())).with_partitions(vec![partition])
        };
        let refusal = |error: ResponseError| vec![MetadataResponseTopic::default().with_error_code(error.code())];
        MetadataResponse::default().with_topics(match (request.topics, self.hides_topics) {
            (Some(_), true) => refusal(ResponseError::TopicAuthorizationFailed),
            (Some(_), false) => refusal(ResponseError::UnknownTopicOrPartition),
            (None, true) => Vec::new(),
            (None, false) => self.stale.as_ref().unwrap_or(&self.topics).iter().map(describe).collect(),
        })
    }

    fn configs(&self, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
        use describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
        let results = request.resources.into_iter().filter_map(|resource| {
            let topic = self.topics.iter().find(|topic| topic.name == *resource.resource_name)?;
            let setting = DescribeConfigsResourceResult::default().with_name(text("min.insync.replicas"));
            let setting = setting.with_value(Some(text(&topic.minimum.to_string())));
            Some(
                DescribeConfigsResult::default().with_resource_name(resource.resource_name).with_configs(vec![setting]),
            )
        });
        DescribeConfigsResponse::default().with_results(results.collect())
    }

    fn reassignments(&self) -> ListPartitionReassignmentsResponse {
        use list_partition_reassignments_response::{OngoingPartitionReassignment, OngoingTopicReassignment};
        let topics = self.topics.iter().filter_map(|topic| {
            let target = topic.target.as_ref()?;
            let partition = OngoingPartitionReassignment::default()
                .with_replicas(ids(&topic.all_replicas()))
                .with_adding_replicas(ids(&less(target, &topic.replicas)))
                .with_removing_replicas(ids(&less(&topic.replicas, target)));
            Some(
                OngoingTopicReassignment::default()
                    .with_name(text(&topic.name).into())
                    .with_partitions(vec![partition]),
            )
        });
        ListPartitionReassignmentsResponse::default().with_topics(topics.collect())
    }

    fn reassign(&mut self, request: AlterPartitionReassignmentsRequest) -> AlterPartitionReassignmentsResponse {
        use alter_partition_reassignments_response::{ReassignablePartitionResponse, ReassignableTopicResponse};
        let mut refusals = Vec::new();
        for change in request.topics {
            let mut named = change.partitions[0].replicas.iter().flatten();
            if let Some(id) = named.find(|id| self.node(id.0).cordons.iter().all(|it| *it)) {
                let refusal = ReassignablePartitionResponse::default()
                    .with_error_code(ResponseError::InvalidReplicaAssignment.code())
                    .with_error_message(Some(text(&format!("broker {} is cordoned", id.0))));
                refusals
                    .push(ReassignableTopicResponse::default().with_name(change.name).with_partitions(vec![refusal]));
                continue;
            }
            let topic = self.topics.iter_mut().find(|topic| topic.name == **change.name).unwrap();
            topic.target = change.partitions[0].replicas.as_ref().map(|ids| ids.iter().map(|id| id.0).collect());
            self.changes.push(match &topic.target {
                Some(target) => format!("move {} to {target:?}", topic.name),
                None => format!("cancel {}", topic.name),
            });
        }
        AlterPartitionReassignmentsResponse::default().with_responses(refusals)
    }

    fn elect(&mut self, request: ElectLeadersRequest) -> ElectLeadersResponse {
        self.changes.extend(request.topic_partitions.unwrap().iter().map(|it| format!("elect {}", it.topic.as_str())));
        Default::default()
    }

    fn unregister(&mut self, request: UnregisterBrokerRequest) -> UnregisterBrokerResponse {
        self.node(request.broker_id.0).is_broker = false;
        self.changes.push(format!("unregister {}", request.broker_id.0));
        Default::default()
    }

    fn remove_voter(&mut self, request: RemoveRaftVoterRequest) -> RemoveRaftVoterResponse {
        assert_eq!(request.voter_directory_id.as_u128(), 1 + request.voter_id as u128);
        self.node(request.voter_id).is_voter = false;
        self.changes.push(format!("remove voter {}", request.voter_id));
        Default::default()
    }
}

struct Connection {
    fake: Shared,
    pod: String,
    is_logged_in: bool,
    unread: Vec<u8>,
}

impl Stream for Connection {
    fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
        let (fake, mut body) = (&mut *self.fake.borrow_mut(), Bytes::copy_from_slice(&bytes[4..]));
        let header = decode_request_header_from_buffer(&mut body).unwrap();
        let (key, version) = (ApiKey::try_from(header.request_api_key).unwrap(), header.request_api_version);
        let mut reply = Vec::new();
        let reply_header = ResponseHeader::default().with_correlation_id(header.correlation_id);
        reply_header.encode(&mut reply, key.response_header_version(version)).unwrap();
        macro_rules! request {
            () => {
                Decodable::decode(&mut body, version).unwrap()
            };
        }
        match key {
            ApiKey::ApiVersions => fake.versions().encode(&mut reply, version),
            ApiKey::SaslHandshake => SaslHandshakeResponse::default().encode(&mut reply, version),
            ApiKey::SaslAuthenticate => {
                let request: SaslAuthenticateRequest = request!();
                self.is_logged_in = fake.login.is_some_and(|login| login == request.auth_bytes);
                let code = if self.is_logged_in { 0 } else { ResponseError::SaslAuthenticationFailed.code() };
                SaslAuthenticateResponse::default().with_error_code(code).encode(&mut reply, version)
            }
            _ if fake.login.is_some() && !self.is_logged_in => return Ok(()),
            ApiKey::DescribeCluster => fake.cluster(request!()).encode(&mut reply, version),
            ApiKey::DescribeQuorum => fake.quorum().encode(&mut reply, version),
            ApiKey::DescribeLogDirs => fake.log_dirs(&self.pod, &mut reply),
            ApiKey::Metadata => fake.metadata(request!()).encode(&mut reply, version),
            ApiKey::DescribeConfigs => fake.configs(request!()).encode(&mut reply, version),
            ApiKey::ListPartitionReassignments => fake.reassignments().encode(&mut reply, version),
            ApiKey::AlterPartitionReassignments => fake.reassign(request!()).encode(&mut reply, version),
            ApiKey::ElectLeaders => fake.elect(request!()).encode(&mut reply, version),
            ApiKey::UnregisterBroker => fake.unregister(request!()).encode(&mut reply, version),
            ApiKey::RemoveRaftVoter => fake.remove_voter(request!()).encode(&mut reply, version),
            _ => panic!("{key:?} is not modelled"),
        }
        .unwrap();
        fake.meddler.iter_mut().for_each(|meddle| meddle(&mut reply));
        self.unread = [&(reply.len() as u32).to_be_bytes(), &reply[..]].concat();
        Ok(())
    }

    fn read(&mut self, max: u32) -> Result<Vec<u8>, IoError> {
        Ok(self.unread.drain(..self.unread.len().min(max as usize)).collect())
    }
}
