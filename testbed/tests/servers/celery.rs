//! `recipes/celery` on Celery with a Redis broker, from three workers to two. A write is a task, which is stored once
//! it has ended.
//!
//! From conda-forge: python=3.11 celery=5.6.3 redis-py redis-server=8.8.0

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Process, eventually, source};
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, as_deployment, installed, proof};

const QUEUES: [&str; 2] = ["mail", "reports"];
/// It outlasts the grace period, which is short to keep the test so.
const LONG_TASK_SECONDS: u32 = 10;
const CHART: Stock =
    Stock { labels: &[("component", "worker")], container: "worker", named_port: None, grace_seconds: 3 };

#[derive(Default)]
struct Celery {
    broker: OnceLock<Process>,
}

fn broker(words: &[&str]) -> Option<String> {
    let output = Command::new(installed("bin/redis-cli")).arg("-e").args(words).output().expect("redis-cli");
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Writes version 2 of Celery's protocol, since its own client takes a second to start.
fn send(queue: &str, key: u32, seconds: u32, eta: Option<jiff::Timestamp>) -> bool {
    let id = key.to_string();
    let message = json!({
        "body": BASE64_STANDARD.encode(json!([[key, seconds], {}, {}]).to_string()),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": {"task": "work", "id": id, "eta": eta.map(|eta| eta.to_string())},
        "properties": {
            "body_encoding": "base64",
            "delivery_tag": id,
            "delivery_info": {"exchange": "", "routing_key": queue},
        },
    });
    broker(&["lpush", queue, &message.to_string()]).is_some()
}

fn in_pod(pod: &Pod, program: &str) -> Command {
    let mut command = pod.command(installed("bin").join(program));
    command.env("PYTHONPATH", source("testbed/tests/servers/celery")).env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("BROKER", "redis://127.0.0.1").env("C_FORCE_ROOT", "1");
    command
}

/// What a worker answers to `celery inspect` or `celery control`.
fn ask(pod: &Pod, words: &[&str]) -> Option<Value> {
    let (mut celery, worker) = (in_pod(pod, "celery"), format!("celery@{}", pod.name));
    celery.args(["--app=tasks", words[0], "--json", "--timeout=5", "--destination", &worker]).args(&words[1..]);
    let output = String::from_utf8(celery.output().expect("celery").stdout).ok()?;
    serde_json::from_str::<Value>(output.lines().last()?).ok()?.get(&worker).cloned()
}

fn count(pod: &Pod, what: &str) -> Option<usize> {
    ask(pod, &["inspect", what])?.as_array().map(Vec::len)
}

fn faults(cluster: &Cluster) -> Vec<String> {
    let deaf = cluster.ready_pods().into_iter().filter(|pod| count(pod, "active_queues") != Some(QUEUES.len()));
    deaf.map(|pod| format!("{} does not take from every queue", pod.name)).collect()
}

impl Image for Celery {
    fn sets(&self) -> Vec<Set> {
        vec![as_deployment(CHART.set("worker", 3))]
    }

    fn install(&self, cluster: &Cluster) {
        let mut redis = Command::new(installed("bin/redis-server"));
        redis.args(["--bind", "127.0.0.1", "--save", ""]);
        self.broker.get_or_init(|| Process::spawn(redis, &cluster.bed.file("broker.log")));
        eventually("the broker answers", || broker(&["ping"]));
    }

    fn command(&self, pod: &Pod) -> Command {
        let mut worker = in_pod(pod, "celery");
        worker.args(["--app=tasks", "worker", "--concurrency=4", "--loglevel=info", "--queues", &QUEUES.join(",")]);
        worker.args(["--hostname", &format!("celery@{}", pod.name)]);
        worker
    }

    /// Charts give a worker no readiness probe.
    fn is_ready(&self, _pod: &Pod) -> bool {
        true
    }

    fn exec(&self, pod: &Pod, program: &str) -> Command {
        in_pod(pod, program)
    }
}

impl Server for Celery {
    fn policy(&self, cluster: &Cluster) -> String {
        recipe::lent(cluster, "celery")
    }

    fn write(&self, _pod: &Pod, key: u32) -> bool {
        let seconds = if key.is_multiple_of(41) { LONG_TASK_SECONDS } else { 0 };
        send(QUEUES[key as usize % QUEUES.len()], key, seconds, None)
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        let is_idle = |pod: &Pod| count(pod, "reserved") == Some(0) && count(pod, "active") == Some(0);
        let has_ended = broker(&["exists", QUEUES[0], QUEUES[1]])? == "0" && cluster.ready_pods().iter().all(is_idle);
        has_ended.then(|| broker(&["smembers", "done"]))??.lines().map(|key| key.parse().ok()).collect()
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        faults(cluster)
    }
}

#[test]
fn with_offramp() {
    let cluster = proof::with_offramp(Celery::default());
    let (bed, pods) = (&cluster.bed, cluster.ready_pods());
    let has = |set: &str, key: u32| broker(&["sismember", set, &key.to_string()]).is_some_and(|found| found == "1");

    // The idlest worker goes, though Kubernetes would take the other.
    let (endless, tomorrow) = (1_000_000, 1_000_001);
    assert!(send(QUEUES[0], endless, 3600, None));
    eventually("the task runs", || has("running", endless));
    let busy = pods.iter().find(|pod| count(pod, "active") == Some(1)).expect("a busy worker");
    let idle = pods.iter().find(|pod| pod.name != busy.name).expect("an idle worker");
    let cheap = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}});
    bed.patch("pods", &busy.name, &cheap);

    // A task for another day holds nothing, and is passed on.
    ask(idle, &["control", "add_consumer", "later"]);
    eventually("it takes from one more queue", || count(idle, "active_queues") == Some(QUEUES.len() + 1));
    assert!(send("later", tomorrow, 0, Some(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24))));
    eventually("the task is scheduled", || count(idle, "scheduled") == Some(1));
    bed.scale_deployment("worker", 1);
    eventually("the scale-down ends", || cluster.is_settled());
    assert_eq!(bed.pods_of("worker"), [busy.name.as_str()]);
    assert_eq!(broker(&["llen", "later"]).as_deref(), Some("1"));

    bed.scale_deployment("worker", 0);
    bed.wait_for_status(&busy.name, "1 tasks are unfinished");
}

#[test]
fn without_offramp() {
    proof::without_offramp(Celery::default());
}
