//! `bundled:kafka` with its own example policy, on clusters shaped as Bitnami's chart makes them.
//!
//! From Maven Central: org.apache.kafka:kafka_2.13:4.3.0 org.slf4j:slf4j-simple:1.7.36

mod client;
mod node;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use offramp_testbed::within;
use offramp_testbed::workloads::Set;
use serde_json::{Value, json};

use crate::harness::{Cluster, Image, PATIENCE, Pod, Server, proof};
use client::Client;
use node::{BROKERS, CLIENT_PORT, CONTROLLER_PORT, CONTROLLERS, Chart, PASSWORD};

const EXAMPLE: &str = include_str!("../../../plugins/kafka/policy.yaml");
/// The chart's defaults, with one more node to scale away.
const ONE_SET: Chart = Chart { controllers: 4, brokers: 0, is_hardened: false, has_static_quorum: false };
const TWO_SETS: Chart = Chart { controllers: 3, brokers: 2, is_hardened: true, has_static_quorum: true };

#[derive(Clone)]
struct Kafka {
    chart: Chart,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    client: OnceLock<Client>,
    first_replicas: OnceLock<Value>,
    /// For each controller that was stopped, whether it led the quorum.
    stops: Mutex<Vec<bool>>,
}

impl Kafka {
    fn new(chart: Chart) -> Self {
        Self { chart, seen: Arc::default() }
    }

    fn client(&self) -> &Client {
        self.seen.client.get().expect("a client")
    }

    /// Runs the proof, and checks what the plugin promises besides.
    fn prove(&self) -> Cluster {
        let cluster = proof::with_offramp(self.clone());
        assert_eq!(self.client().ask("dips"), json!([]), "these partitions fell below min.insync.replicas");
        let stops = self.seen.stops.lock().unwrap().clone();
        assert!(!stops[..self.chart.controllers as usize - 1].contains(&true), "the leader went early: {stops:?}");
        assert!(self.client().ask("replicas")["late-0"].is_array(), "no topic was made as the last pod stopped");
        cluster
    }

    fn try_alone(&self) {
        proof::without_offramp(self.clone());
        let stops = self.seen.stops.lock().unwrap().clone();
        let deposed = stops.iter().take(self.chart.controllers as usize).filter(|led| **led).count();
        println!("  the rollout stopped the quorum's leader {deposed} times");
        println!("  partitions that fell below min.insync.replicas: {}", self.client().ask("dips"));
    }
}

fn ids(list: &Value) -> BTreeSet<u32> {
    serde_json::from_value(list.clone()).expect("a list of numbers")
}

impl Image for Kafka {
    fn sets(&self) -> Vec<Set> {
        let sets = [(CONTROLLERS, self.chart.controllers), (BROKERS, self.chart.brokers)];
        let set = |(name, replicas)| {
            let mut set = Set::new(name, replicas).parallel().container("kafka");
            let template = &mut set.0["spec"]["template"];
            for label in ["app.kubernetes.io/instance", "app.kubernetes.io/part-of"] {
                template["metadata"]["labels"][label] = "kafka".into();
            }
            template["spec"]["containers"][0]["ports"] = json!([{"name": "client", "containerPort": CLIENT_PORT}]);
            set
        };
        sets.into_iter().filter(|(_, replicas)| *replicas > 0).map(set).collect()
    }

    fn install(&self, cluster: &Cluster) {
        let password = format!("--from-literal=system-user-password={PASSWORD}");
        cluster.bed.kubectl(&format!("create secret generic kafka-user-passwords {password}")).ok();
        if self.chart.is_hardened {
            cluster.bed.require_mutual_tls();
        }
    }

    fn command(&self, pod: &Pod) -> Command {
        self.chart.start(pod)
    }

    /// The chart has no hook. This is only the last moment at which to look.
    fn pre_stop(&self, pod: &Pod) -> Option<Command> {
        let (client, id) = (self.seen.client.get()?, node::id(pod));
        if pod.set == CONTROLLERS {
            let led = client.try_ask("leader").is_some_and(|leader| leader == id);
            self.seen.stops.lock().unwrap().push(led);
        }
        // A topic that is made after the "go" must not be left with a replica on a broker that has gone.
        if !client.try_ask("replicas")?.as_object()?.values().any(|replicas| ids(replicas).contains(&id)) {
            client.send("create/late", &json!([[id, 0, 1]]));
        }
        None
    }

    /// As in the chart, this passes long before the node has caught up.
    fn is_ready(&self, pod: &Pod) -> bool {
        pod.listens_on(if pod.set == CONTROLLERS { CONTROLLER_PORT } else { CLIENT_PORT })
    }
}

impl Server for Kafka {
    fn set_up(&self, cluster: &Cluster) {
        let client = self.seen.client.get_or_init(|| Client::start(cluster));
        let nodes: Vec<_> = cluster.wanted_pods().iter().map(node::id).collect();
        within(PATIENCE, "every broker serves", || cluster.wanted_pods().iter().all(|it| it.listens_on(CLIENT_PORT)));
        let replicas = |partition| nodes.iter().cycle().skip(partition).take(3).collect::<Vec<_>>();
        let replicas = self.seen.first_replicas.get_or_init(|| json!((0..8).map(replicas).collect::<Vec<_>>()));
        client.send("create/writes", replicas);
        within(PATIENCE, "the topic is known", || client.ask("replicas")["writes-0"].is_array());
        if self.chart.is_hardened {
            // The first three are all that the manual asks for.
            for right in ["user1/cluster/alter", "user1/topic/describe", "user1/topic/describe_configs"] {
                client.ask(&format!("allow/{right}"));
            }
            client.ask("allow/narrow/cluster/alter");
        }
    }

    fn policy(&self, cluster: &Cluster) -> String {
        cluster.bed.lend("secrets");
        if !self.chart.is_hardened {
            return EXAMPLE.into();
        }
        hardened_policy("user1", "SCRAM-SHA-512")
    }

    /// Kafka's producer finds the partition's leader for itself.
    fn write(&self, _pod: &Pod, key: u32) -> bool {
        self.client().try_ask(&format!("write/{key}")).is_some()
    }

    fn stored(&self, _cluster: &Cluster) -> Option<BTreeSet<u32>> {
        self.client().try_ask("stored").map(|keys| ids(&keys))
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        let [Some(brokers), Some(voters), Some(replicas), Some(in_sync)] =
            ["brokers", "voters", "replicas", "in-sync"].map(|path| self.client().try_ask(path))
        else {
            return vec!["it does not answer".into()];
        };
        let nodes: BTreeSet<_> = cluster.wanted_pods().iter().map(node::id).collect();
        let mut faults = Vec::new();
        for (role, members) in [("broker", brokers), ("voter", voters)] {
            faults.extend(ids(&members).difference(&nodes).map(|id| format!("{role} {id} has no pod")));
        }
        let partitions: BTreeMap<String, Value> = serde_json::from_value(replicas).expect("a map");
        let is_whole =
            |name: &str, replicas| in_sync.get(name).map(ids) == Some(ids(replicas)) && ids(replicas).len() == 3;
        let short = partitions.iter().filter(|(name, replicas)| !is_whole(name, replicas)).count();
        faults.extend((short > 0).then(|| format!("{short} of {} partitions lack a replica", partitions.len())));
        faults
    }

    /// Nobody has anything to do, so this only checks that the undo is exact.
    fn take_back(&self, _cluster: &Cluster, _pod: &Pod) {
        within(PATIENCE, "every replica is back in its place", || {
            let replicas = self.client().ask("replicas");
            let replicas: Value = (0..8).map(|partition| replicas[format!("writes-{partition}")].clone()).collect();
            Some(&replicas) == self.seen.first_replicas.get()
        });
    }
}

/// It moves two replicas at a time, so that a scale-down takes several batches.
fn hardened_policy(user: &str, mechanism: &str) -> String {
    let tls = "tls: {secret: tls, clientSecret: tls, serverName: app.test}";
    EXAMPLE
        .replace("settings:", &format!("settings:\n  {tls}\n  mechanism: {mechanism}\n  maxMoves: 2"))
        .replace("user1", user)
        .replace("secrets: [", "secrets: [tls, ")
}

#[test]
fn one_set_with_offramp() {
    let cluster = Kafka::new(ONE_SET).prove();
    cluster.bed.scale(CONTROLLERS, 2);
    cluster.bed.wait_for_status("kafka-controller-2", "has 3 replicas, and only 2 brokers would stay");
}

#[test]
fn a_cordoned_broker_takes_no_replica() {
    let kafka = Kafka::new(ONE_SET);
    let cluster = Cluster::start(Arc::new(kafka.clone()));
    kafka.set_up(&cluster);
    cluster.bed.policy(proof::POLICY, &kafka.policy(&cluster));
    cluster.bed.wait_until_held(CONTROLLERS);
    kafka.client().ask("cordon/0/all");
    cluster.bed.scale(CONTROLLERS, 3);
    cluster.bed.wait_for_status("kafka-controller-3", "clear cordoned.log.dirs on broker 0");
    kafka.client().ask("cordon/0/none");
    within(PATIENCE, "the pod goes", || cluster.bed.uid("kafka-controller-3").is_none());
}

#[test]
fn one_set_without_offramp() {
    Kafka::new(ONE_SET).try_alone();
}

#[test]
fn two_sets_with_offramp() {
    let kafka = Kafka::new(TWO_SETS);
    let cluster = kafka.prove();
    let (bed, good) = (&cluster.bed, hardened_policy("user1", "SCRAM-SHA-512"));
    bed.scale(CONTROLLERS, 2);
    bed.wait_for_status("kafka-controller-2", "cannot leave a static quorum");
    for (policy, reason) in [
        (hardened_policy("narrow", "SCRAM-SHA-256"), "cannot see every topic"),
        (hardened_policy("user1", "SCRAM-SHA-256"), "refused the login"),
        (hardened_policy("user1", "PLAIN"), "set `mechanism` to one of"),
        (good.replace("  credentials:", "  #").replace("  mechanism:", "  #"), "give `credentials`"),
        (EXAMPLE.into(), "check `port` and `tls`"),
    ] {
        bed.policy(proof::POLICY, &policy);
        bed.wait_for_status("kafka-controller-2", reason);
    }
}

#[test]
fn two_sets_without_offramp() {
    Kafka::new(TWO_SETS).try_alone();
}
