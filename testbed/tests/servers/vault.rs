//! `bundled:vault` on Vault with Raft storage, from four servers to three.
//!
//! From conda-forge: vault=2.0.1

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::OnceLock;

use offramp_testbed::workloads::Set;
use offramp_testbed::{eventually, source};
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, installed, proof};

const SERVERS: u32 = 4;
const PORT: u16 = 8200;
const FIRST_LEADER: &str = "vault-3";
const CHART: Stock = Stock {
    labels: &[("app.kubernetes.io/name", "vault"), ("component", "server")],
    container: "vault",
    named_port: Some(("http", PORT)),
    grace_seconds: 10,
};

#[derive(Default)]
struct Vault {
    /// The unseal key and the root token.
    keys: OnceLock<Value>,
}

impl Vault {
    fn call(&self, pod: &Pod, method: &str, path: &str, body: &Value) -> Option<Value> {
        let token = format!("X-Vault-Token: {}", self.keys.get()?["root_token"].as_str()?);
        let (status, answer) = pod.http(PORT, &format!("{method} /v1/{path}"), &[&token], body)?;
        (status < 300).then_some(answer)
    }

    /// Stands in for `vault operator init`, and then for auto-unseal.
    fn unseal(&self, pod: &Pod) {
        if pod.name == FIRST_LEADER && self.keys.get().is_none() {
            // This can take longer than the harness waits for an answer, and the keys are given only once.
            let mut init = pod.command(installed("bin/vault"));
            init.args(["operator", "init", "-format=json", "-key-shares=1", "-key-threshold=1"]);
            let output = init.env("VAULT_ADDR", format!("http://{}:{PORT}", pod.ip)).output().expect("vault");
            if let Ok(keys) = serde_json::from_slice(&output.stdout) {
                self.keys.get_or_init(|| keys);
            }
        }
        if let Some(keys) = self.keys.get() {
            self.call(pod, "PUT", "sys/unseal", &json!({"key": keys["unseal_keys_b64"][0]}));
        }
    }
}

impl Image for Vault {
    fn sets(&self) -> Vec<Set> {
        let set = CHART.set("vault", SERVERS).parallel().spec("serviceName", "vault-internal".into());
        vec![set.spec("updateStrategy", json!({"type": "OnDelete"}))]
    }

    fn command(&self, pod: &Pod) -> Command {
        let join = json!([{"leader_api_addr": format!("http://{FIRST_LEADER}.vault-internal:{PORT}")}]);
        let listener = json!({
            "address": format!("{}:{PORT}", pod.ip),
            "cluster_address": format!("{}:8201", pod.ip),
            "tls_disable": true,
        });
        let config = json!({
            "disable_mlock": true,
            "api_addr": format!("http://{}:{PORT}", pod.ip),
            "cluster_addr": format!("https://{}.vault-internal:8201", pod.name),
            "listener": {"tcp": listener},
            "storage": {"raft": {"path": pod.data, "retry_join": join}},
        });
        std::fs::write(pod.data.join("config.json"), config.to_string()).expect("a configuration");
        let mut vault = pod.command(installed("bin/vault"));
        vault.args(["server", "-config=config.json"]);
        vault
    }

    /// The chart gives Services this long to drop the pod.
    fn pre_stop(&self, pod: &Pod) -> Option<Command> {
        let mut sleep = pod.command("sleep");
        sleep.arg("5");
        Some(sleep)
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        let Some((_, status)) = pod.http(PORT, "GET /v1/sys/seal-status", &[], &Value::Null) else { return false };
        if status["sealed"] == true {
            self.unseal(pod);
        }
        status["sealed"] == false
    }
}

impl Server for Vault {
    fn set_up(&self, cluster: &Cluster) {
        let leader = cluster.pod(FIRST_LEADER);
        eventually("every server votes", || self.faults(cluster).is_empty());
        self.call(&leader, "POST", "sys/mounts/kv", &json!({"type": "kv"})).expect("a mount");
    }

    fn policy(&self, cluster: &Cluster) -> String {
        let (leader, rules) = (cluster.pod(FIRST_LEADER), source("recipes/vault/offramp.hcl"));
        let rules = json!({"policy": std::fs::read_to_string(rules).expect("the token's rules")});
        self.call(&leader, "PUT", "sys/policies/acl/offramp", &rules).expect("a policy");
        let request = json!({"policies": ["offramp"], "period": "768h"});
        let issued = self.call(&leader, "POST", "auth/token/create-orphan", &request).expect("a token");
        let secret = json!({"token": issued["auth"]["client_token"]});
        cluster.bed.create("secrets", &json!({"metadata": {"name": "vault-offramp"}, "stringData": secret}));
        recipe::lent(cluster, "vault")
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        self.call(pod, "PUT", &format!("kv/{key}"), &json!({"key": key})).is_some()
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        let list = self.call(cluster.ready_pods().first()?, "GET", "kv/?list=true", &Value::Null)?;
        list["data"]["keys"].as_array()?.iter().map(|key| key.as_str()?.parse().ok()).collect()
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        let state = self.call(&cluster.pod("vault-0"), "GET", "sys/storage/raft/autopilot/state", &Value::Null);
        let (state, pods) = (state.unwrap_or_default()["data"].take(), cluster.wanted_pods().len());
        let voters = state["voters"].as_array().map_or(0, Vec::len);
        let fault = || format!("it has {voters} voters and {pods} pods, and can lose {}", state["failure_tolerance"]);
        Vec::from_iter((voters != pods || state["healthy"] != true).then(fault))
    }
}

#[test]
fn with_offramp() {
    let cluster = proof::with_offramp(Vault::default());
    recipe::assert_rolled_last(&cluster, FIRST_LEADER, SERVERS);

    // Two servers are still a majority of three, but one is no majority of two.
    cluster.bed.scale("vault", 1);
    cluster.bed.wait_until_gone("vault-2");
    cluster.bed.wait_for_status("vault-1", "no majority of 2");
}

#[test]
fn without_offramp() {
    proof::without_offramp(Vault::default());
}
