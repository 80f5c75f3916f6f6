//! The host's own Deployment.

use std::process::Command;

use offramp_testbed::{Bed, eventually, run, source};
use serde_json::json;

use crate::machine::{Machine, claim, vacate};

/// A set whose pods are drained once `/data/drained` exists, served on `address`.
pub fn deploy_web(bed: &Bed, machine: &Machine, name: &str, address: &str) {
    let script = format!("touch /data/drain; exec httpd -f -h /data -p {address}:8080");
    bed.create("statefulsets", &machine.set(bed, name, 2, &script, json!({"tcpSocket": {"port": 8080}}), &[]).0);
    bed.wait_until_settled(name);
    let settings = "{port: 8080, prepare: {method: GET, path: /drain}, ready: {path: /drained}}";
    bed.protect(name, &format!("module: bundled:http-drain\nselector: {{matchLabels: {{app: {name}}}}}\nsettings: {settings}\nallow: {{ports: [8080]}}"));
}

#[test]
fn a_rolling_restart_of_the_host_fails_no_drain() {
    let (bed, machine) = claim("restart");
    deploy_web(&bed, &machine, "web", "0.0.0.0");
    eventually("the webhook answers", || bed.evict("web-1").unwrap_err().1.contains("404"));
    let before = machine.hosts("get pods -o name");
    machine.hosts("rollout restart deployment/offramp");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            machine.wait_for_hosts();
            eventually("the old replicas have gone", || {
                !machine.hosts("get pods -o name").lines().any(|pod| before.contains(pod))
            });
        });
        // `kubectl drain` gives up on any refusal but 429. Its cordon would strand the new replicas, so this asks as it does.
        eventually("the restart is over", || {
            assert_eq!(bed.evict("web-1").unwrap_err().0, 429);
            waiting.is_finished()
        });
    });

    let mut drain = bed.spawn_kubectl("drain node --pod-selector=statefulset.kubernetes.io/pod-name=web-1");
    eventually("the drain waits", || drain.log().contains("404"));
    bed.kubectl("exec web-1 -- touch /data/drained").ok();
    let drained = drain.wait();
    bed.kubectl("uncordon node").ok();
    assert!(drained.success(), "{}", drain.log());
    vacate(&bed);
}

#[test]
fn it_runs_as_two_restricted_replicas_that_a_second_apply_leaves_alone() {
    let (bed, machine) = claim("install");
    assert_eq!(machine.hosts("get deployment offramp -o jsonpath={.status.readyReplicas}"), "2");
    assert_eq!(machine.hosts("get pods -o jsonpath={.items[*].status.containerStatuses[0].restartCount}"), "0 0");
    let manifests = source("deploy/manifests").display().to_string();
    let changes = machine.plane.kubectl(&["diff", "-k", &manifests], b"");
    assert!(changes.success, "{changes:?}");

    let ip = machine.hosts("get pods -o jsonpath={.items[0].status.podIP}");
    let request = json!({"request": {"operation": "DELETE", "namespace": bed.namespace, "name": "any"}}).to_string();
    let posing = run(
        Command::new("curl").args(["-sk", "--noproxy", "*", "-d", &request, &format!("https://{ip}:9443/admit")]),
        b"",
    );
    assert!(posing.ok().contains("only the API server"));
}
