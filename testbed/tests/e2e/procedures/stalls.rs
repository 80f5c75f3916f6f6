//! What Kubernetes alone would have finished finishes, though another cause or a policy that has gone is in the way.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{drained, draining, give_jobs, web};

fn closed_pdb(bed: &Bed, app: &str) {
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": app}}});
    bed.create("poddisruptionbudgets", &json!({"metadata": {"name": app}, "spec": spec}));
}

#[test]
fn an_eviction_that_a_pdb_refuses_does_not_block_the_rollout() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    closed_pdb(&bed, "db");
    eventually("the PDB holds it", || bed.evict("db-1").unwrap_err().1.contains("it can spare none"));
    bed.set_image("db", "v2");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-1", "db-0"]);
    assert_eq!(app.lock().changes("db-1"), ["POST /drain rollout", "DELETE /drain rollout"]);
}

#[test]
fn a_pod_that_waits_for_its_replacement_leaves_a_deployment_of_no_replicas() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 1, json!({}), "deployments: replace-first");
    closed_pdb(&bed, "web");
    app.lock().new_pods.unready = true;
    bed.evict(&pods[0]).unwrap_err();
    bed.wait_for_status(&pods[0], "it stays until it is replaced");
    bed.scale_deployment("web", 0);
    bed.wait_for_pods("web", 0);
    assert_eq!(app.lock().changes(&pods[0]), ["POST /drain scale-down"]);
}

#[test]
fn a_rollout_carries_on_around_one_busy_pod() {
    let bed = Bed::start();
    let strategy = json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    let (app, pods) = web(&bed, 3, strategy, "maxUnavailable: 2");
    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    let busy = eventually("a pod drains", || app.lock().draining().pop());
    let others: Vec<String> = pods.iter().filter(|pod| **pod != busy).cloned().collect();
    give_jobs(&app, &others, 0);
    others.iter().for_each(|pod| bed.wait_until_gone(pod));
    assert_eq!(draining(&app), busy);

    give_jobs(&app, &pods, 0);
    bed.wait_until_gone(&busy);
    bed.wait_for_deployment("web");
    assert_eq!(app.lock().fewest_serving, 3);
}

#[test]
fn a_percentage_is_of_the_pods_that_a_scale_down_starts_from() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 3, json!({}), "maxUnavailable: 100%");
    give_jobs(&app, &pods, 1);
    bed.scale_deployment("web", 0);
    eventually("all drain at once", || app.lock().draining().len() == 3);
}

#[test]
fn a_policy_that_goes_in_mid_rollout_undoes_its_drain_and_frees_the_workload() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({}), "");
    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    draining(&app);
    bed.delete("configmaps", "web");
    pods.iter().for_each(|pod| bed.wait_until_gone(pod));
    eventually("no Guard is left", || bed.names("guards").is_empty());
}

#[test]
fn release_ends_an_undo_that_cannot_pass_and_leaves_the_pod_held() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.protect("db", &drain_policy("db", "").replace("path: /drain, method: DELETE", "path: /missing"));
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    draining(&app);
    bed.scale("db", 2);
    bed.wait_for_status("db-1", "/missing");

    let said = "gave up waiting for db to finish the scale-down of db-1; check the app by hand";
    assert_eq!(bed.offramp("release db-1").ok().trim(), said);
    bed.wait_for_event(said);
    eventually("nothing is left on record", || bed.status_of("db-1").is_empty());
    assert_eq!(bed.evict("db-1").unwrap_err().0, 429);
}

#[test]
fn an_undo_that_a_stopped_and_outdated_pod_cannot_take_goes_to_its_replacement() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    draining(&app);
    bed.set_image("db", "v2");
    bed.crash("db-1");
    bed.scale("db", 2);
    eventually("it is replaced", || bed.departures().iter().any(|pod| pod == "db-1"));
    eventually("the scale-down is undone", || {
        app.lock().changes("db-1").iter().any(|it| it == "DELETE /drain scale-down")
    });
}
