//! `recipes/cassandra` on Cassandra, from four nodes to three. Each row has three replicas, and is written to a quorum.
//!
//! From conda-forge: openjdk=17
//! From Maven Central: org.apache.cassandra:cassandra-all:5.0.9

mod cql;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;

use offramp_testbed::workloads::Set;
use offramp_testbed::{eventually, within};
use serde_json::json;

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, PATIENCE, Pod, Server, installed, proof};

const NODES: u32 = 4;
const CHART: Stock = Stock {
    labels: &[("app.kubernetes.io/name", "cassandra")],
    container: "cassandra",
    named_port: None,
    grace_seconds: 30,
};
/// What it reaches into, which its start script would otherwise say.
const OPENED: &str = "java.base/java.io java.base/java.lang java.base/java.lang.reflect java.base/java.nio \
    java.base/java.util java.base/java.util.concurrent java.base/java.util.concurrent.atomic java.base/sun.nio.ch \
    java.base/jdk.internal.misc java.base/jdk.internal.ref java.rmi/sun.rmi.registry java.rmi/sun.rmi.server \
    java.management/com.sun.jmx.remote.security java.management.rmi/com.sun.jmx.remote.internal.rmi \
    jdk.management/com.sun.management.internal";

struct Cassandra {
    nodes: u32,
}

/// JMX listens only on 127.0.0.1, which the pods share.
fn jmx_port(pod: &Pod) -> u32 {
    7200 + pod.ordinal
}

fn java(pod: &Pod) -> Command {
    let mut java = pod.command(installed("bin/java"));
    java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx512m", "-Dlogback.configurationFile=logback.xml"]);
    java.args(OPENED.split_whitespace().map(|package| format!("--add-opens={package}=ALL-UNNAMED")));
    // `nodetool stopdaemon` reads the server's configuration too.
    java.arg(format!("-Dcassandra.config=file://{}", pod.data.join("cassandra.yaml").display()));
    java.arg("-Dcassandra.storagedir=storage").arg("-cp").arg(installed("maven/*"));
    java
}

fn nodetool(pod: &Pod) -> Command {
    let mut nodetool = java(pod);
    nodetool.args(["org.apache.cassandra.tools.NodeTool", "-p", &jmx_port(pod).to_string()]);
    nodetool
}

fn faults(cluster: &Cluster) -> Vec<String> {
    let output = nodetool(&cluster.pod("cassandra-0")).arg("status").output().expect("nodetool");
    let (status, pods) = (String::from_utf8_lossy(&output.stdout), cluster.wanted_pods().len());
    let states: Vec<_> = status.lines().filter(|line| line.contains(" 127.")).map(|line| &line[..2]).collect();
    Vec::from_iter((states != vec!["UN"; pods]).then(|| format!("it has {pods} pods, and its nodes are {states:?}")))
}

impl Image for Cassandra {
    fn sets(&self) -> Vec<Set> {
        vec![CHART.set("cassandra", self.nodes).parallel()]
    }

    fn command(&self, pod: &Pod) -> Command {
        // Fixed tokens let the first nodes start together. Only one that comes back with no data has to stream.
        let rejoins = pod.data.join("rejoins").exists();
        if rejoins {
            std::fs::remove_file(pod.data.join("rejoins")).expect("its mark");
            std::fs::remove_dir_all(pod.data.join("storage")).expect("its data");
        }
        let seeds = json!([{"seeds": "cassandra-0,cassandra-1"}]);
        let config = json!({
            "cluster_name": "test",
            "num_tokens": 1,
            "initial_token": ((i64::from(pod.ordinal) - 2) * (i64::MAX / 2)).to_string(),
            "auto_bootstrap": rejoins,
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "seed_provider": [{"class_name": "org.apache.cassandra.locator.SimpleSeedProvider", "parameters": seeds}],
            "listen_address": pod.ip,
            "rpc_address": pod.ip,
            "commitlog_sync": "periodic",
            "commitlog_sync_period": "10s",
        });
        let write = |file: &str, text: &str| std::fs::write(pod.data.join(file), text).expect("a configuration");
        write("cassandra.yaml", &config.to_string());
        write("logback.xml", include_str!("cassandra/logback.xml"));
        let mut server = java(pod);
        server.arg(format!("-javaagent:{}", installed("maven/jamm-0.4.0.jar").display()));
        server.arg(format!("-Dcassandra.jmx.local.port={}", jmx_port(pod)));
        server.args(["-Dcassandra-foreground=yes", "-Dlevel=info"]);
        // These waits suit a large ring, and would only make the test longer.
        server.args(["-Dcassandra.ring_delay_ms=4000", "-Dcassandra.skip_wait_for_gossip_to_settle=0"]);
        server.args(["-Dcassandra.broadcast_interval_ms=1000", "org.apache.cassandra.service.CassandraDaemon"]);
        server
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        pod.listens_on(cql::PORT)
    }

    fn exec(&self, pod: &Pod, program: &str) -> Command {
        if program == "nodetool" { nodetool(pod) } else { pod.command(program) }
    }
}

impl Server for Cassandra {
    fn set_up(&self, cluster: &Cluster) {
        eventually("the ring is whole", || faults(cluster).is_empty());
        let keyspace =
            "keyspace if not exists test with replication = {'class': 'SimpleStrategy', 'replication_factor': 3}";
        for what in [keyspace, "table if not exists test.keys (key int primary key)"] {
            eventually("the table is made", || cql::run(&cluster.pod("cassandra-0"), &format!("create {what}")));
        }
    }

    fn policy(&self, cluster: &Cluster) -> String {
        recipe::lent(cluster, "cassandra")
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        cql::run(pod, &format!("insert into test.keys (key) values ({key})")).is_some()
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        cql::numbers(&cql::run(&cluster.pod("cassandra-0"), "select key from test.keys")?)
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        faults(cluster)
    }

    /// A node that was decommissioned joins again only with an empty volume.
    fn take_back(&self, cluster: &Cluster, pod: &Pod) {
        cluster.bed.wait_for_status(&pod.name, "needs an empty volume");
        std::fs::write(pod.data.join("rejoins"), "").expect("a mark");
        nodetool(pod).arg("stopdaemon").output().expect("nodetool");
        within(PATIENCE, "it has joined again", || pod.listens_on(cql::PORT));
    }
}

#[test]
fn with_offramp() {
    proof::with_offramp(Cassandra { nodes: NODES });
}

#[test]
fn a_drained_node_that_stays_serves_again() {
    let cluster = Cluster::start(Arc::new(Cassandra { nodes: 1 }));
    let (bed, pod) = (&cluster.bed, cluster.pod("cassandra-0"));
    bed.policy(proof::POLICY, &recipe::lent(&cluster, "cassandra"));
    bed.wait_until_held("cassandra");
    proof::hold(bed, &bed.get("statefulsets", "cassandra").expect("the set"), "rollout");
    let uid = bed.uid(&pod.name);
    bed.set_image("cassandra", "v2");
    eventually("it is drained", || proof::verdict(bed, "cassandra", &pod.name) == "go");
    assert!(!pod.listens_on(cql::PORT));

    bed.set_image("cassandra", "v1");
    eventually("it serves again", || cluster.is_settled() && cql::run(&pod, "select key from system.local").is_some());
    assert_eq!(bed.uid(&pod.name), uid);
}

#[test]
fn without_offramp() {
    proof::without_offramp(Cassandra { nodes: NODES });
}
