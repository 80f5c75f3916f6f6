//! Evictions beside PodDisruptionBudgets, which the real disruption controller counts.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

use crate::drained;

/// Returns once its controller has counted so many healthy pods.
fn pdb(bed: &Bed, name: &str, mut spec: Value, healthy: u32) {
    spec["selector"] = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    bed.create("poddisruptionbudgets", &json!({"metadata": {"name": name}, "spec": spec}));
    eventually("it is counted", || {
        bed.get("poddisruptionbudgets", name).unwrap()["status"]["currentHealthy"] == healthy
    });
}

/// Its pods fail their readiness probes while they drain, and have a job left until the test takes that away.
fn unready_while_draining(bed: &Bed, name: &str, replicas: u32, more: &str) -> Shared<Drain> {
    let app = drained(bed, Set::new(name, replicas).parallel(), more);
    for pod in (0..replicas).map(|n| format!("{name}-{n}")) {
        app.lock().pod(&pod).unready_while_draining = true;
        app.lock().pod(&pod).pending = 1;
    }
    app
}

#[track_caller]
fn assert_refused_for(bed: &Bed, pod: &str, words: &str) {
    eventually(&format!("the evictor is told `{words}`"), || {
        let (code, why) = bed.evict(pod).unwrap_err();
        code == 429 && why.contains(words)
    });
}

#[test]
fn a_pod_that_its_pdb_will_not_release_is_not_drained_until_it_will() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    pdb(&bed, "all-up", json!({"minAvailable": 2}), 2);
    assert_refused_for(&bed, "db-1", "PodDisruptionBudget all-up: it needs 2 healthy and has 2");
    let forecast = bed.offramp(&format!("status --node {} -n {}", bed.node.name, bed.namespace)).ok();
    assert!(forecast.contains("PodDisruptionBudget all-up"), "{forecast}");
    assert!(bed.offramp("status").ok().contains("PodDisruptionBudget all-up"));
    assert!(app.lock().calls.iter().all(|call| call.method == "GET"));

    bed.patch("poddisruptionbudgets", "all-up", &json!({"spec": {"minAvailable": 1}}));
    bed.wait_for_status("db-1", "Cleared");
    eventually("it is evicted", || bed.evict("db-1").is_ok());
}

#[test]
fn a_pod_with_two_pdbs_is_not_drained() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    ["a", "b"].into_iter().for_each(|name| pdb(&bed, name, json!({"maxUnavailable": 1}), 2));
    assert_refused_for(&bed, "db-1", "several PodDisruptionBudgets, and this has a, b");
    assert!(app.lock().calls.is_empty());
}

/// The API server would evict any number of unready pods under `AlwaysAllow`.
#[test]
fn a_drain_that_fails_readiness_does_not_defeat_a_pdb() {
    let bed = Bed::start();
    let app = unready_while_draining(&bed, "db", 3, "maxUnavailable: 3");
    pdb(&bed, "one", json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}), 3);
    assert_refused_for(&bed, "db-0", "1 job left");
    assert_refused_for(&bed, "db-1", "PodDisruptionBudget one");
    assert!(app.lock().changes("db-1").is_empty());

    app.lock().pod("db-0").pending = 0;
    eventually("the first is evicted", || bed.evict("db-0").is_ok());
    assert_refused_for(&bed, "db-1", "1 job left");
    assert_eq!(bed.departures(), ["db-0"]);
}

#[test]
fn one_pdb_over_two_workloads_lets_only_one_drain() {
    let bed = Bed::start();
    let apps = ["a", "b"].map(|name| drained(&bed, Set::new(name, 1), ""));
    apps[0].lock().pod("a-0").pending = 1;
    pdb(&bed, "both", json!({"minAvailable": 1}), 2);
    assert_refused_for(&bed, "a-0", "1 job left");
    assert_refused_for(&bed, "b-0", "PodDisruptionBudget both: a-0 is ahead of it");
    assert!(apps[1].lock().calls.is_empty());
}

#[test]
fn a_drain_whose_pdb_runs_out_of_room_is_undone_and_not_evicted() {
    let bed = Bed::start();
    let app = unready_while_draining(&bed, "db", 3, "maxUnavailable: 3");
    pdb(&bed, "one", json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}), 3);
    assert_refused_for(&bed, "db-0", "1 job left");
    app.lock().pod("db-2").unready = true;
    eventually("the host has seen that", || {
        let request = bed.get("guards", "db").unwrap()["status"]["requests"][0].take();
        request["pdbRefusesSince"].is_string() || app.lock().changes("db-0").len() > 1
    });
    app.lock().pod("db-0").pending = 0;
    eventually("it is undone", || {
        bed.evict("db-0").unwrap_err();
        app.lock().changes("db-0") == ["POST /drain eviction", "DELETE /drain eviction"] && bed.is_ready("db-0")
    });
    assert_refused_for(&bed, "db-0", "PodDisruptionBudget one");
}

/// Kubernetes would release the pod while it is ready, and never once it is not.
#[test]
fn a_lone_replica_whose_drain_fails_readiness_is_still_evicted() {
    let bed = Bed::start();
    let app = unready_while_draining(&bed, "db", 1, "");
    pdb(&bed, "lone", json!({"maxUnavailable": 1}), 1);
    let mut drain = bed.spawn_kubectl(&format!("drain {}", bed.node.name));
    eventually("the PDB has no healthy pod", || {
        bed.get("poddisruptionbudgets", "lone").unwrap()["status"]["currentHealthy"] == 0
    });
    app.lock().pod("db-0").pending = 0;
    assert!(drain.wait().success(), "{}", drain.log());
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-0"]);
}

#[test]
fn a_pdb_that_counted_during_a_scale_to_zero_counts_again_once_that_is_called_off() {
    let mut bed = Bed::start();
    let (_, pods) = crate::web(&bed, 1, json!({}), "");
    pdb(&bed, "one-down", json!({"maxUnavailable": 1}), 1);
    let expected = |bed: &Bed| bed.get("poddisruptionbudgets", "one-down").unwrap()["status"]["expectedPods"].take();
    bed.kill_host();
    bed.scale_deployment("web", 0);
    bed.kubectl(&format!("annotate pod {} example.com/changed=yes", pods[0])).ok();
    eventually("it expects no pod", || expected(&bed) == 0);
    bed.scale_deployment("web", 1);
    eventually("the scale-down is called off", || bed.list("replicasets")[0]["spec"]["replicas"] == 1);
    assert_eq!(expected(&bed), 0);

    bed.start_host();
    eventually("it is evicted", || bed.evict(&pods[0]).is_ok());
}
