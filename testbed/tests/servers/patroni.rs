//! `bundled:patroni` on PostgreSQL under Patroni, from three servers to two. Patroni keeps its state in Kubernetes.
//!
//! From conda-forge: python=3.11 pip postgresql=18 psycopg2
//! From PyPI: patroni==4.1.5

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::OnceLock;

use offramp_testbed::eventually;
use offramp_testbed::workloads::Set;
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, installed, proof};

const SERVERS: u32 = 3;
const PORT: u16 = 8008;
const FIRST_LEADER: &str = "acid-2";
const OPERATOR: Stock = Stock {
    labels: &[("application", "spilo"), ("cluster-name", "acid")],
    container: "postgres",
    named_port: None,
    grace_seconds: 300,
};

#[derive(Default)]
struct Patroni {
    /// The namespace, and a kubeconfig for it.
    access: OnceLock<(String, String)>,
}

/// Reaches whichever server takes writes, as the operator's Service does.
fn sql(pod: &Pod, statement: &str) -> Option<String> {
    let others = (0..SERVERS).map(|ordinal| format!("acid-{ordinal}")).filter(|name| *name != pod.name);
    let hosts = std::iter::once(pod.name.clone()).chain(others).collect::<Vec<_>>().join(",");
    let server = format!("host={hosts} user=postgres target_session_attrs=read-write connect_timeout=2");
    let output = Command::new(installed("bin/psql")).args([&server, "-XAtc", statement]).output().expect("psql");
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
}

fn members(cluster: &Cluster) -> Vec<Value> {
    let (_, answer) = cluster.pod("acid-0").http(PORT, "GET /cluster", &[], &Value::Null).unwrap_or_default();
    answer["members"].as_array().cloned().unwrap_or_default()
}

fn leads(cluster: &Cluster, pod: &str) -> bool {
    members(cluster).iter().any(|member| member["name"] == pod && member["role"] == "leader")
}

fn make_leader(cluster: &Cluster, pod: &str) {
    eventually(&format!("{pod} leads"), || {
        let leader = members(cluster).into_iter().find(|member| member["role"] == "leader")?;
        if leader["name"] != pod {
            let switchover = json!({"leader": leader["name"], "candidate": pod});
            cluster.pod(pod).http(PORT, "POST /switchover", &[], &switchover);
        }
        (leader["name"] == pod && faults(cluster).is_empty()).then_some(())
    });
}

fn faults(cluster: &Cluster) -> Vec<String> {
    let members = members(cluster);
    let count = |key: &str, value: &str| members.iter().filter(|member| member[key] == value).count();
    let (leaders, replicas, pods) = (count("role", "leader"), count("state", "streaming"), cluster.wanted_pods().len());
    let fault = || format!("its {pods} pods have {leaders} leaders and {replicas} streaming replicas");
    Vec::from_iter((leaders != 1 || replicas + 1 != pods).then(fault))
}

impl Image for Patroni {
    fn sets(&self) -> Vec<Set> {
        vec![OPERATOR.set("acid", SERVERS).spec("updateStrategy", json!({"type": "OnDelete"}))]
    }

    fn install(&self, cluster: &Cluster) {
        let bed = &cluster.bed;
        self.access.get_or_init(|| (bed.namespace.clone(), bed.plane.admin_kubeconfig_in(&bed.namespace)));
    }

    fn command(&self, pod: &Pod) -> Command {
        let (namespace, kubeconfig) = self.access.get().expect("a namespace");
        let (api, postgres) = (format!("{}:{PORT}", pod.ip), format!("{}:5432", pod.ip));
        let config = json!({
            "scope": "acid",
            "name": pod.name,
            "restapi": {"listen": api, "connect_address": api},
            "kubernetes": {
                "context": "testbed",
                "namespace": namespace,
                "labels": {"application": "spilo"},
                "scope_label": "cluster-name",
                "role_label": "spilo-role",
            },
            "bootstrap": {"dcs": {"postgresql": {"use_pg_rewind": true}}, "initdb": ["data-checksums", "no-sync"]},
            "postgresql": {
                "listen": postgres,
                "connect_address": postgres,
                "data_dir": pod.data.join("pgdata"),
                "bin_dir": installed("bin"),
                "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "standby"}},
                "parameters": {"unix_socket_directories": "", "shared_buffers": "16MB"},
                "basebackup": {"checkpoint": "fast"},
                "pg_hba": ["host all all all trust", "host replication all all trust"],
            },
        });
        std::fs::write(pod.data.join("patroni.yaml"), config.to_string()).expect("a configuration");
        std::fs::write(pod.data.join("kubeconfig"), kubeconfig).expect("a kubeconfig");
        // PostgreSQL refuses to run as root.
        let mut patroni = pod.command("unshare");
        patroni.args(["--map-user=65534", "--map-group=65534"]).arg(installed("bin/patroni")).arg("patroni.yaml");
        patroni.env("KUBECONFIG", pod.data.join("kubeconfig"));
        patroni
    }

    /// The operator sets no probe by default, so a pod is ready as soon as it runs.
    fn is_ready(&self, _pod: &Pod) -> bool {
        true
    }
}

impl Server for Patroni {
    fn set_up(&self, cluster: &Cluster) {
        eventually("every replica streams", || faults(cluster).is_empty());
        sql(&cluster.pod("acid-0"), "create table keys (key int)").expect("a table");
        make_leader(cluster, FIRST_LEADER);
    }

    fn policy(&self, _cluster: &Cluster) -> String {
        recipe::policy("patroni")
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        sql(pod, &format!("insert into keys values ({key})")).is_some()
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        sql(&cluster.pod("acid-0"), "select key from keys")?.lines().map(|key| key.parse().ok()).collect()
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        faults(cluster)
    }
}

#[test]
fn with_offramp() {
    let cluster = proof::with_offramp(Patroni::default());
    recipe::assert_rolled_last(&cluster, FIRST_LEADER, SERVERS);

    // The leader of two is scaled away. Strict mode holds it, and without that it hands over first.
    let (bed, survivor) = (&cluster.bed, cluster.pod("acid-0"));
    let set_strict = |strict: bool| {
        let config = json!({"synchronous_mode": true, "synchronous_mode_strict": strict});
        assert_eq!(survivor.http(PORT, "PATCH /config", &[], &config).expect("an answer").0, 200);
    };
    make_leader(&cluster, "acid-1");
    set_strict(true);
    eventually("a standby is synchronous", || members(&cluster).iter().any(|member| member["role"] == "sync_standby"));
    bed.scale("acid", 1);
    bed.wait_for_status("acid-1", "would stop all writes");
    set_strict(false);
    bed.wait_until_gone("acid-1");
    let log = std::fs::read_to_string(bed.file("acid-1.log")).expect("its log");
    assert!(log.contains("received switchover request with leader=acid-1 candidate=acid-0"), "{log}");
    assert!(leads(&cluster, "acid-0"));
}

#[test]
fn without_offramp() {
    proof::without_offramp(Patroni::default());
}
