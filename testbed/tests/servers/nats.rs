//! `recipes/nats` on NATS with JetStream, from four servers to three. One stream has three replicas, and one has one.
//!
//! From Go: github.com/nats-io/nats-server/v2@v2.15.3

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use offramp_testbed::eventually;
use offramp_testbed::workloads::Set;
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, installed, proof};

const SERVERS: u32 = 4;
const PORT: u16 = 4222;
const MONITOR: u16 = 8222;
const PASSWORD: &str = "long-enough-to-mask";
const LAST_POD: &str = "nats-3";
const CHART: Stock = Stock {
    labels: &[("app.kubernetes.io/name", "nats"), ("app.kubernetes.io/component", "nats")],
    container: "nats",
    named_port: Some(("monitor", MONITOR)),
    grace_seconds: 60,
};

struct Nats;

/// The user is `app`, or `sys` of the system account.
fn request(pod: &Pod, user: &str, subject: &str, body: &Value) -> Option<Value> {
    let mut stream = TcpStream::connect((pod.ip, PORT)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
    let (login, inbox) =
        (json!({"user": user, "pass": PASSWORD}), format!("inbox.{}", stream.local_addr().ok()?.port()));
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let words = format!("CONNECT {login}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} {}\r\n{body}\r\n", body.len());
    stream.write_all(words.as_bytes()).ok()?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.find(|line| line.starts_with("MSG "))?;
    serde_json::from_str::<Value>(&lines.next()?).ok().filter(|answer| answer["error"].is_null())
}

fn api(pod: &Pod, subject: &str, body: &Value) -> Option<Value> {
    request(pod, "app", &format!("$JS.API.STREAM.{subject}"), body)
}

fn meta_group(pod: &Pod) -> Value {
    pod.http(MONITOR, "GET /jsz", &[], &Value::Null).unwrap_or_default().1["meta_cluster"].take()
}

/// Makes streams until one lands on this pod, and returns its name.
fn lone_stream_on(pod: &Pod) -> String {
    let mut attempt = 0;
    eventually("a stream lands on the pod", || {
        attempt += 1;
        let name = format!("lone{attempt}");
        let stream = api(pod, &format!("CREATE.{name}"), &json!({"name": name}))?;
        (stream["cluster"]["leader"] == pod.name).then_some(name)
    })
}

impl Image for Nats {
    fn sets(&self) -> Vec<Set> {
        let mut set = CHART.set("nats", SERVERS).parallel().spec("serviceName", "nats-headless".into());
        let ports = set.0["spec"]["template"]["spec"]["containers"][0]["ports"].as_array_mut().expect("its ports");
        ports.push(json!({"name": "nats", "containerPort": PORT}));
        vec![set]
    }

    fn install(&self, cluster: &Cluster) {
        let login = json!({"password": PASSWORD});
        cluster.bed.create("secrets", &json!({"metadata": {"name": "nats-sys"}, "stringData": login}));
    }

    fn command(&self, pod: &Pod) -> Command {
        let routes: Vec<_> = (0..SERVERS).map(|ordinal| format!("nats://nats-{ordinal}.nats-headless:6222")).collect();
        let account = |user: &str| json!([{"user": user, "password": PASSWORD}]);
        let config = json!({
            "server_name": pod.name,
            "listen": format!("{}:{PORT}", pod.ip),
            "http": format!("{}:{MONITOR}", pod.ip),
            "pid_file": "nats.pid",
            // The chart's is 10 s, which would only make the test longer.
            "lame_duck_grace_period": "1s",
            "lame_duck_duration": "30s",
            "cluster": {"name": "nats", "listen": format!("{}:6222", pod.ip), "no_advertise": true, "routes": routes},
            "jetstream": {"store_dir": pod.data, "max_file_store": 1 << 30},
            "accounts": {"APP": {"jetstream": "enabled", "users": account("app")}, "SYS": {"users": account("sys")}},
            "system_account": "SYS",
        });
        std::fs::write(pod.data.join("nats.conf"), format!("{config:#}")).expect("a configuration");
        let mut server = pod.command(installed("bin/nats-server"));
        server.args(["--config", "nats.conf"]);
        server
    }

    /// As the chart's hook does, this starts the lame duck mode, in which a server passes on what it leads.
    fn pre_stop(&self, pod: &Pod) -> Option<Command> {
        let mut hook = pod.command(installed("bin/nats-server"));
        hook.arg("-sl=ldm=nats.pid");
        Some(hook)
    }

    /// The chart's startup probe asks for full health, and its readiness probe for less.
    fn is_ready(&self, pod: &Pod) -> bool {
        let passes = |path| pod.http(MONITOR, path, &[], &Value::Null).is_some_and(|(status, _)| status == 200);
        let (pid, started) = (std::fs::read(pod.data.join("nats.pid")).ok(), pod.data.join("started"));
        if pid.is_some() && std::fs::read(&started).ok() == pid {
            return passes("GET /healthz?js-server-only=true");
        }
        passes("GET /healthz") && pid.is_some_and(|pid| std::fs::write(started, pid).is_ok())
    }
}

impl Server for Nats {
    fn set_up(&self, cluster: &Cluster) {
        let last = cluster.pod(LAST_POD);
        eventually("every server has joined", || meta_group(&last)["cluster_size"] == SERVERS);
        eventually("the stream is made", || api(&last, "CREATE.keys", &json!({"name": "keys", "num_replicas": 3})));
        let lone = lone_stream_on(&last);
        eventually("a message is stored", || request(&last, "app", &lone, &json!("only here")));
        eventually("the last pod leads", || {
            let choice = json!({"placement": {"preferred": LAST_POD}});
            request(&last, "sys", "$JS.API.META.LEADER.STEPDOWN", &choice);
            meta_group(&last)["leader"] == LAST_POD
        });
    }

    fn policy(&self, cluster: &Cluster) -> String {
        recipe::lent(cluster, "nats")
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        request(pod, "app", "keys", &key.into()).is_some_and(|answer| answer["stream"] == "keys")
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        let pod = cluster.pod("nats-0");
        let key = |sequence| {
            let found = api(&pod, "MSG.GET.keys", &json!({"seq": sequence}))?;
            serde_json::from_slice(&BASE64_STANDARD.decode(found["message"]["data"].as_str()?).ok()?).ok()
        };
        (1..=api(&pod, "INFO.keys", &Value::Null)?["state"]["last_seq"].as_u64()?).map(key).collect()
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        let (pod, pods) = (cluster.pod("nats-0"), cluster.wanted_pods().len());
        let (members, list) = (meta_group(&pod)["cluster_size"].take(), api(&pod, "LIST", &Value::Null));
        let streams = list.as_ref().and_then(|list| list["streams"].as_array()).cloned().unwrap_or_default();
        let lacks_replicas = |stream: &Value| {
            let replicas = stream["cluster"]["replicas"].as_array().into_iter().flatten();
            let current = replicas.filter(|replica| replica["current"] == true && replica["offline"] != true);
            stream["config"]["num_replicas"] != current.count() + 1
        };
        let has_message = |stream: &Value| stream["config"]["name"] != "keys" && stream["state"]["messages"] == 1;
        let faults = [
            (members != pods).then(|| format!("it has {members} members and {pods} pods")),
            streams.iter().any(lacks_replicas).then(|| "a stream lacks a replica".into()),
            (!streams.iter().any(has_message)).then(|| "the stream with one replica cannot be read".into()),
        ];
        faults.into_iter().flatten().collect()
    }
}

#[test]
fn with_offramp() {
    let cluster = proof::with_offramp(Nats);
    recipe::assert_rolled_last(&cluster, LAST_POD, SERVERS);

    cluster.bed.scale("nats", 2);
    cluster.bed.wait_for_status("nats-2", "the stream keys has 3 replicas");
}

#[test]
fn without_offramp() {
    proof::without_offramp(Nats);
}
