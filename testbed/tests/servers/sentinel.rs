//! `recipes/sentinel` on Valkey and on Redis, each with a password, from four pods to three.
//!
//! From conda-forge: valkey-server=9.1.0
//! From conda-forge, apart: redis-server=8.8.0

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use offramp_testbed::workloads::Set;
use offramp_testbed::{eventually, source};
use serde_json::Value;

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, installed, proof};

const PODS: u32 = 4;
const PORT: &str = "6379";
const SENTINEL_PORT: &str = "26379";
const PASSWORD: &str = "long-enough-to-mask";
const FIRST_PRIMARY: &str = "store-node-3";

#[derive(Clone, Copy)]
struct Product {
    name: &'static str,
    programs: &'static str,
    labels: &'static [(&'static str, &'static str)],
}

const VALKEY: Product = Product {
    name: "valkey",
    programs: "bin",
    labels: &[("app.kubernetes.io/name", "valkey"), ("app.kubernetes.io/component", "node")],
};
const REDIS: Product = Product {
    name: "redis",
    programs: "apart/bin",
    labels: &[("app.kubernetes.io/name", "redis"), ("app.kubernetes.io/component", "node")],
};

struct Sentinel {
    product: Product,
    /// Like one that keeps its connection, the client asks Sentinel again only when a write fails.
    client_writes_to: Mutex<Option<String>>,
}

fn host(pod: &Pod, ordinal: u32) -> String {
    format!("{}-{ordinal}.{}", pod.set, pod.domain)
}

impl Product {
    fn server(self) -> Sentinel {
        Sentinel { product: self, client_writes_to: Mutex::default() }
    }

    fn program(self, name: &str) -> PathBuf {
        installed(self.programs).join(format!("{}-{name}", self.name))
    }

    fn call(self, host: &str, port: &str, command: &str) -> Option<Value> {
        let mut cli = Command::new("timeout");
        cli.arg("5").arg(self.program("cli")).args(["--json", "-h", host, "-p", port]).args(command.split(' '));
        serde_json::from_slice(&cli.env("REDISCLI_AUTH", PASSWORD).output().expect("a client").stdout).ok()
    }

    fn primary(self, sentinel: &str) -> Option<String> {
        self.call(sentinel, SENTINEL_PORT, "sentinel get-master-addr-by-name main")?[0].as_str().map(String::from)
    }

    fn faults(self, cluster: &Cluster) -> Vec<String> {
        let (pods, primary) = (cluster.wanted_pods(), self.primary("store-node-0").unwrap_or_default());
        let fault = |pod: &Pod| {
            let role = self.call(&pod.name, PORT, "role").unwrap_or_default();
            let watched = self.call(&pod.name, SENTINEL_PORT, "sentinel master main").unwrap_or_default();
            let known = |key: &str| watched[key].as_str().and_then(|count| count.parse().ok()).unwrap_or(0) + 1;
            let (sentinels, servers): (usize, usize) = (known("num-other-sentinels"), known("num-slaves"));
            let follows = role[1] == primary && role[3] == "connected";
            let leads = role[0] == "master" && host(pod, pod.ordinal) == primary;
            if !(leads || follows) || watched["ip"] != primary || watched["flags"] != "master" {
                return Some(format!("{} is not in step with {primary}", pod.name));
            }
            let count = || format!("{} knows {sentinels} Sentinels and {servers} servers", pod.name);
            (sentinels != pods.len() || servers != pods.len()).then(count)
        };
        pods.iter().filter_map(fault).collect()
    }
}

impl Image for Sentinel {
    fn sets(&self) -> Vec<Set> {
        let Product { name, labels, .. } = self.product;
        let chart = Stock { labels, container: name, named_port: None, grace_seconds: 30 };
        vec![chart.set("store-node", PODS).parallel().spec("serviceName", "store-headless".into())]
    }

    /// As in the chart, a pod asks the other Sentinels whom to follow, and its own Sentinel has a lasting name.
    fn command(&self, pod: &Pod) -> Command {
        let (own, others) = (host(pod, pod.ordinal), (0..PODS).filter(|ordinal| *ordinal != pod.ordinal));
        let primary = others.filter_map(|ordinal| self.product.primary(&host(pod, ordinal))).next();
        let primary = primary.unwrap_or_else(|| host(pod, PODS - 1));
        let shared = format!("bind {}\nrequirepass {PASSWORD}", pod.ip);
        let server = [
            format!("{shared}\nmasterauth {PASSWORD}\nappendonly yes\nsave \"\"\nreplica-announce-ip {own}"),
            if primary == own { String::new() } else { format!("replicaof {primary} {PORT}") },
        ];
        let sentinel = [
            format!("{shared}\nsentinel resolve-hostnames yes\nsentinel announce-hostnames yes"),
            format!("sentinel announce-ip {own}\nsentinel myid {:040}", pod.ordinal + 1),
            format!("sentinel monitor main {primary} {PORT} 2\nsentinel auth-pass main {PASSWORD}"),
            "sentinel down-after-milliseconds main 60000\nsentinel failover-timeout main 180000".into(),
        ];
        let write = |file: &str, text: &str| std::fs::write(pod.data.join(file), text).expect("a configuration");
        write("server.conf", &server.join("\n"));
        write("sentinel.conf", &sentinel.join("\n"));
        write("password", PASSWORD);
        let mut both = self.exec(pod, "sh");
        let script =
            r#"trap 'kill $a $b; wait' TERM; "$0" server.conf & a=$!; "$0" sentinel.conf --sentinel & b=$!; wait"#;
        both.args(["-c", script]).arg(self.product.program("server"));
        both
    }

    fn pre_stop(&self, pod: &Pod) -> Option<Command> {
        let mut hook = self.exec(pod, "bash");
        hook.arg(source("testbed/tests/servers/sentinel/pre-stop")).arg(self.product.program("cli"));
        hook.env("REDISCLI_AUTH", PASSWORD);
        Some(hook)
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        [PORT, SENTINEL_PORT].iter().all(|port| self.product.call(&pod.name, port, "ping").is_some())
    }

    fn exec(&self, pod: &Pod, program: &str) -> Command {
        let path = [installed(self.product.programs), "/usr/bin".into(), "/bin".into()];
        let mut command = pod.command(program);
        command.env("PATH", std::env::join_paths(path).expect("a search path"));
        command.env(format!("{}_PASSWORD_FILE", self.product.name.to_uppercase()), pod.data.join("password"));
        command
    }
}

impl Server for Sentinel {
    fn set_up(&self, cluster: &Cluster) {
        eventually("every Sentinel knows every pod", || self.product.faults(cluster).is_empty());
    }

    fn policy(&self, cluster: &Cluster) -> String {
        let name = self.product.name;
        let policy = recipe::policy("sentinel").replace("valkey", name) + &format!("settings: {{container: {name}}}");
        cluster.bed.lend_to("sentinel", &policy);
        policy
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        let mut writes_to = self.client_writes_to.lock().expect("a live test");
        let primary = writes_to.take().or_else(|| self.product.primary(&pod.name));
        let add = |host: &String| self.product.call(host, PORT, &format!("sadd keys {key}")).is_some_and(|it| it == 1);
        *writes_to = primary.filter(add);
        writes_to.is_some()
    }

    fn stored(&self, _cluster: &Cluster) -> Option<BTreeSet<u32>> {
        let keys = self.product.call(&self.product.primary("store-node-0")?, PORT, "smembers keys")?;
        keys.as_array()?.iter().map(|key| key.as_str()?.parse().ok()).collect()
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        self.product.faults(cluster)
    }
}

fn prove(product: Product) {
    let cluster = proof::with_offramp(product.server());
    recipe::assert_rolled_last(&cluster, FIRST_PRIMARY, PODS);
    for pod in (0..PODS).map(|ordinal| cluster.pod(&format!("store-node-{ordinal}"))) {
        assert!(!pod.data.join("stopped-as-primary").exists(), "{} left the handover to its hook", pod.name);
    }
}

#[test]
fn valkey_with_offramp() {
    prove(VALKEY);
}

#[test]
fn valkey_without_offramp() {
    proof::without_offramp(VALKEY.server());
}

#[test]
fn redis_with_offramp() {
    prove(REDIS);
}

#[test]
fn redis_without_offramp() {
    proof::without_offramp(REDIS.server());
}
