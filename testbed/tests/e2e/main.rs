//! The real host and real components, against a real API server and controller manager.

mod adoption;
mod deployments;
mod fleets;
mod install;
mod plugins;
mod procedures;

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

/// Deploys the drain stand-in under `http-drain`, with more lines for `policy.yaml`.
fn drained(bed: &Bed, set: Set, more: &str) -> Shared<Drain> {
    let name = set.0["metadata"]["name"].as_str().unwrap().to_string();
    let app = bed.deploy(set, Drain::new());
    bed.protect(&name, &drain_policy(&name, more));
    app
}

/// Deploys the drain stand-in as the Deployment `web` under `http-drain`, and returns it with its pods.
fn web(bed: &Bed, replicas: u32, spec: Value, more: &str) -> (Shared<Drain>, Vec<String>) {
    let app = bed.serve("web", Drain::new());
    bed.create("deployments", &offramp_testbed::workloads::deployment("web", replicas, spec));
    let pods = bed.wait_for_pods("web", replicas as usize);
    bed.policy("web", &drain_policy("web", more));
    eventually("it has a Guard", || {
        bed.get("guards", "web.deployment").is_some_and(|it| it["status"]["policyNames"] == "web")
    });
    bed.wait_until_labelled();
    eventually("its gate is as asked", || bed.holds_from_replica_set(&pods[0]) != more.contains("evictions-only"));
    app.lock().fewest_serving = pods.len();
    (app, pods)
}

/// Gives each of these pods so many jobs.
fn give_jobs(app: &Shared<Drain>, pods: &[String], jobs: u32) {
    pods.iter().for_each(|pod| app.lock().pod(pod).pending = jobs);
}

/// The one pod that is draining, once there is one.
#[track_caller]
fn draining(app: &Shared<Drain>) -> String {
    let mut pods = eventually("a pod drains", || Some(app.lock().draining()).filter(|pods| !pods.is_empty()));
    assert_eq!(pods.len(), 1, "{pods:?}");
    pods.remove(0)
}

/// Shows that a pod is held: its app is asked again, and the pod is still there afterwards.
#[track_caller]
fn assert_held(bed: &Bed, app: &Shared<Drain>, pod: &str) {
    let asked = || app.lock().calls.iter().filter(|call| call.pod == pod).count();
    let before = asked();
    eventually(&format!("{pod} is asked again"), || asked() > before);
    bed.wait_for_status(pod, "left");
    assert!(bed.uid(pod).is_some() && !bed.departures().iter().any(|gone| gone == pod), "{pod} went");
}

fn config_map(name: &str, spec: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"offramp.dev/policy": "true"}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": spec}})
}

/// One `kubectl apply` of them all, in order.
fn apply(bed: &Bed, flags: &str, objects: &[Value]) -> offramp_testbed::Output {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    bed.kubectl_with(&format!("apply -f - {flags}"), list.to_string().as_bytes())
}

/// Waits until the namespace is the only owner of every claim.
#[track_caller]
fn wait_for_anchors(bed: &Bed) {
    let claims = bed.names("persistentvolumeclaims");
    eventually("the namespace owns the claims", || claims.iter().all(|claim| bed.claim_owners(claim) == ["Namespace"]));
}

fn plugin(name: &str) -> Vec<u8> {
    std::fs::read(offramp_testbed::built(&format!("plugins/{name}.wasm"))).unwrap()
}

fn guest(name: &str) -> Vec<u8> {
    std::fs::read(offramp_testbed::built(&format!("guests/{name}.wasm"))).unwrap()
}

/// What `offramp install` prints with these flags.
fn printed(flags: &str) -> String {
    let mut offramp = std::process::Command::new(offramp_testbed::built("offramp"));
    offramp_testbed::run(offramp.arg("install").args(flags.split_whitespace()), b"").ok()
}
