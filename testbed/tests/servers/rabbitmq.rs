//! `bundled:rabbitmq` on RabbitMQ with a quorum queue, from four nodes to three.
//!
//! From conda-forge: rabbitmq-server=4.2.5

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Process, eventually};
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, installed, proof};

const NODES: u32 = 4;
const PORT: u16 = 15672;
const USER: &str = "default_user";
const PASSWORD: &str = "long-enough-to-mask";
const LAST_POD: &str = "rabbitmq-server-3";
const OPERATOR: Stock = Stock {
    labels: &[("app.kubernetes.io/name", "rabbitmq"), ("app.kubernetes.io/component", "rabbitmq")],
    container: "rabbitmq",
    named_port: Some(("management", PORT)),
    grace_seconds: 604_800,
};

#[derive(Default)]
struct RabbitMq {
    /// Erlang's port mapper always listens on 127.0.0.1 too, so the pods have to share one.
    port_mapper: OnceLock<Process>,
}

fn call(pod: &Pod, method: &str, path: &str, body: &Value) -> Option<Value> {
    let login = format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    let (status, answer) = pod.http(PORT, &format!("{method} /api/{path}"), &[&login], body)?;
    (status < 300).then_some(answer)
}

/// Makes a quorum queue whose leader is on this pod.
fn declare(pod: &Pod, queue: &str, replicas: u32) {
    let arguments = json!({"x-queue-type": "quorum", "x-quorum-initial-group-size": replicas});
    let declaration = json!({"durable": true, "arguments": arguments});
    eventually("the queue is declared", || call(pod, "PUT", &format!("queues/%2F/{queue}"), &declaration));
}

/// The operator's names all start with `rabbit@`, which one port mapper could not tell apart.
fn node_name(pod: &Pod, ordinal: u32) -> String {
    format!("rabbit{ordinal}@{}-{ordinal}.{}", pod.set, pod.domain.trim_end_matches(".svc.cluster.local"))
}

impl Image for RabbitMq {
    fn sets(&self) -> Vec<Set> {
        vec![OPERATOR.set("rabbitmq-server", NODES).parallel().spec("serviceName", "rabbitmq-nodes".into())]
    }

    fn install(&self, cluster: &Cluster) {
        let log = cluster.bed.file("epmd.log");
        self.port_mapper.get_or_init(|| Process::spawn(Command::new(installed("bin/epmd")), &log));
        let login = json!({"username": USER, "password": PASSWORD});
        cluster.bed.create("secrets", &json!({"metadata": {"name": "rabbitmq-default-user"}, "stringData": login}));
    }

    fn command(&self, pod: &Pod) -> Command {
        let config = [
            format!("listeners.tcp.default = {}:5672", pod.ip),
            format!("management.tcp.ip = {}", pod.ip),
            format!("default_user = {USER}\ndefault_pass = {PASSWORD}"),
            // This backend always joins its seed. Under the classic one, a pod that starts before the seed stays alone.
            "log.console = true\ncluster_formation.peer_discovery_backend = k8s".into(),
            format!("cluster_formation.k8s.seed_node = {}\n", node_name(pod, 0)),
        ];
        let write = |file: &str, text: &str| std::fs::write(pod.data.join(file), text).expect("a configuration");
        write("rabbitmq.conf", &config.join("\n"));
        write("enabled_plugins", "[rabbitmq_management, rabbitmq_peer_discovery_k8s].");
        write(".erlang.cookie", "cookie");
        std::fs::set_permissions(pod.data.join(".erlang.cookie"), PermissionsExt::from_mode(0o600)).expect("a cookie");
        self.exec(pod, "rabbitmq-server")
    }

    /// As the operator's hook does.
    fn pre_stop(&self, pod: &Pod) -> Option<Command> {
        let mut hook = self.exec(pod, "/bin/sh");
        hook.args(["-c", "rabbitmq-upgrade await_online_quorum_plus_one -t 604800; rabbitmq-upgrade drain"]);
        Some(hook)
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        pod.listens_on(5672)
    }

    fn exec(&self, pod: &Pod, program: &str) -> Command {
        let path = [installed("lib/rabbitmq/sbin"), installed("bin"), "/usr/bin".into(), "/bin".into()];
        let mut command = pod.command(program);
        command.env("PATH", std::env::join_paths(path).expect("a search path"));
        command.env("RABBITMQ_NODENAME", node_name(pod, pod.ordinal)).env("RABBITMQ_USE_LONGNAME", "true");
        command.env("RABBITMQ_DIST_PORT", (25672 + pod.ordinal).to_string());
        command.env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none");
        command.env("RABBITMQ_CONFIG_FILE", pod.data.join("rabbitmq.conf"));
        command.env("RABBITMQ_ENABLED_PLUGINS_FILE", pod.data.join("enabled_plugins"));
        command.env("RABBITMQ_MNESIA_BASE", pod.data.join("data")).env("RABBITMQ_LOG_BASE", pod.data.join("log"));
        command
    }
}

impl Server for RabbitMq {
    fn set_up(&self, cluster: &Cluster) {
        declare(&cluster.pod(LAST_POD), "keys", 3);
    }

    fn policy(&self, cluster: &Cluster) -> String {
        recipe::lent(cluster, "rabbitmq")
    }

    /// The management API answers once the queue has confirmed the message.
    fn write(&self, pod: &Pod, key: u32) -> bool {
        let message = json!({
            "routing_key": "keys",
            "properties": {"delivery_mode": 2},
            "payload": key.to_string(),
            "payload_encoding": "string",
        });
        call(pod, "POST", "exchanges/%2F/amq.default/publish", &message).is_some_and(|answer| answer["routed"] == true)
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        // Reading them all at once would take longer than the harness waits for an answer.
        let (pod, mut keys) = (cluster.ready_pods().into_iter().next()?, BTreeSet::new());
        let batch = json!({"count": 50, "ackmode": "ack_requeue_false", "encoding": "auto"});
        loop {
            let messages = call(&pod, "POST", "queues/%2F/keys/get", &batch)?;
            if messages.as_array()?.is_empty() {
                return Some(keys);
            }
            keys.extend(messages.as_array()?.iter().filter_map(|it| it["payload"].as_str()?.parse::<u32>().ok()));
        }
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        let get = |path| call(&cluster.pod("rabbitmq-server-0"), "GET", path, &Value::Null).unwrap_or_default();
        let count = |list: &Value| list.as_array().map_or(0, Vec::len);
        let (nodes, pods) = (count(&get("nodes?columns=name")), cluster.wanted_pods().len());
        let queue = get("queues?disable_stats=true")[0].take();
        let (members, online) = (count(&queue["members"]), count(&queue["online"]));
        let faults = [
            (nodes != pods).then(|| format!("it has {nodes} nodes and {pods} pods")),
            (online < members.max(3)).then(|| format!("{online} of the queue's {members} replicas are online")),
        ];
        faults.into_iter().flatten().collect()
    }
}

#[test]
fn with_offramp() {
    let cluster = proof::with_offramp(RabbitMq::default());

    // A queue with one replica would leave the pod hanging in its hook. It is held before that, and says why.
    let (bed, pod) = (&cluster.bed, cluster.pod("rabbitmq-server-2"));
    declare(&pod, "lone", 1);
    assert!(bed.evict(&pod.name).is_err());
    bed.wait_for_status(&pod.name, "queue 'lone' in vhost '/' would lose its quorum");
}

#[test]
fn without_offramp() {
    proof::without_offramp(RabbitMq::default());
}
