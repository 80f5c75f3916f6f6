//! `bundled:opensearch` on OpenSearch, from three nodes to two. This build has no security plugin, so it speaks plain
//! HTTP and ignores the login.
//!
//! From conda-forge: opensearch=3.5.0

use std::collections::BTreeSet;
use std::process::Command;

use offramp_testbed::workloads::Set;
use offramp_testbed::{eventually, run};
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, installed, proof};

const NODES: u32 = 3;
const PORT: u16 = 9200;
const SET: &str = "opensearch-cluster-master";
const CHART: Stock = Stock {
    labels: &[("app.kubernetes.io/name", "opensearch")],
    container: "opensearch",
    named_port: Some(("http", PORT)),
    grace_seconds: 120,
};
const SMALL_JVM: [&str; 4] = ["-Xms384m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

struct OpenSearch;

fn call(pod: &Pod, request: &str, body: &Value) -> Option<Value> {
    let (status, answer) = pod.http(PORT, request, &[], body)?;
    (status < 300).then_some(answer)
}

fn get(cluster: &Cluster, path: &str) -> Value {
    call(&cluster.pod(&format!("{SET}-0")), &format!("GET {path}"), &Value::Null).unwrap_or_default()
}

fn keys(cluster: &Cluster) -> Option<BTreeSet<u32>> {
    call(cluster.ready_pods().first()?, "POST /keys/_refresh", &Value::Null)?;
    let found = get(cluster, "/keys/_search?size=10000&_source=false");
    found["hits"]["hits"].as_array()?.iter().map(|hit| hit["_id"].as_str()?.parse().ok()).collect()
}

fn faults(cluster: &Cluster) -> Vec<String> {
    let (health, pods) = (get(cluster, "/_cluster/health"), cluster.wanted_pods().len());
    let settings = get(cluster, "/_cluster/settings")["transient"].take();
    let votes = get(cluster, "/_cluster/state/metadata")["metadata"]["cluster_coordination"].take();
    let faults = [
        (health["status"] != "green").then(|| format!("its health is {}", health["status"])),
        (health["number_of_nodes"] != pods)
            .then(|| format!("it has {} nodes and {pods} pods", health["number_of_nodes"])),
        (settings != json!({})).then(|| format!("its transient settings are {settings}")),
        (votes["voting_config_exclusions"] != json!([])).then(|| format!("its votes are {votes}")),
    ];
    faults.into_iter().flatten().collect()
}

impl Image for OpenSearch {
    fn sets(&self) -> Vec<Set> {
        vec![CHART.set(SET, NODES).parallel().spec("serviceName", format!("{SET}-headless").into())]
    }

    fn command(&self, pod: &Pod) -> Command {
        let nodes: Vec<_> = (0..NODES).map(|ordinal| format!("{SET}-{ordinal}")).collect();
        let settings = json!({
            "node.name": pod.name,
            "network.host": pod.ip,
            "discovery.seed_hosts": nodes,
            "cluster.initial_cluster_manager_nodes": nodes,
            // The machine's disk may be nearly full, which is no concern of this test.
            "cluster.routing.allocation.disk.threshold_enabled": false,
        });
        // The pod's folder is its home, with only the module that serves HTTP, so that it starts sooner.
        let (install, config) = (installed("libexec/opensearch"), pod.data.join("config"));
        for folder in ["bin", "config", "lib", "modules", "plugins"] {
            std::fs::create_dir_all(pod.data.join(folder)).expect("a folder");
        }
        for (part, folder) in [("modules/transport-netty4", "modules"), ("config/log4j2.properties", "config")] {
            run(pod.command("cp").arg("-r").arg(install.join(part)).arg(folder), b"").ok();
        }
        std::fs::write(config.join("opensearch.yml"), settings.to_string()).expect("a configuration");
        // OpenSearch refuses to run as root.
        let mut opensearch = pod.command("unshare");
        opensearch.args(["--map-user=65534", "--map-group=65534"]).arg(installed("lib/jvm/bin/java")).args(SMALL_JVM);
        opensearch.args([
            format!("-javaagent:{}/agent/opensearch-agent.jar", install.display()),
            format!("-Dopensearch.path.home={}", pod.data.display()),
            format!("-Dopensearch.path.conf={}", config.display()),
        ]);
        opensearch.args(["-Dopensearch.distribution.type=tar", "-Dlog4j2.disable.jmx=true", "-cp"]);
        opensearch.arg(install.join("lib/*")).arg("org.opensearch.bootstrap.OpenSearch");
        opensearch
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        pod.listens_on(PORT)
    }
}

impl Server for OpenSearch {
    fn set_up(&self, cluster: &Cluster) {
        eventually("the cluster has formed", || faults(cluster).is_empty());
        let index = json!({"settings": {"number_of_shards": 3}, "mappings": {"dynamic": false}});
        call(&cluster.wanted_pods()[0], "PUT /keys?wait_for_active_shards=0", &index).expect("an index");
    }

    fn policy(&self, cluster: &Cluster) -> String {
        let login = json!({"metadata": {"name": "opensearch-admin"}, "stringData": {"password": "not-checked"}});
        cluster.bed.create("secrets", &login);
        recipe::lent(cluster, "opensearch") + "settings: {tls: false}"
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        call(pod, &format!("PUT /keys/_doc/{key}"), &json!({"key": key})).is_some()
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        keys(cluster)
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        faults(cluster)
    }
}

#[test]
fn with_offramp() {
    let cluster = proof::with_offramp(OpenSearch);

    // One node has no room for a replica, so the next pod is held until the index does without.
    let (bed, before) = (&cluster.bed, keys(&cluster).expect("the keys"));
    bed.scale(SET, 1);
    bed.wait_for_status(&format!("{SET}-1"), "3 shards are left");
    call(&cluster.wanted_pods()[0], "PUT /keys/_settings", &json!({"number_of_replicas": 0})).expect("a setting");
    eventually("the last node serves alone", || cluster.is_settled() && faults(&cluster).is_empty());
    assert_eq!(keys(&cluster), Some(before));
}

#[test]
fn without_offramp() {
    proof::without_offramp(OpenSearch);
}
