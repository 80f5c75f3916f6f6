//! Pods that are down already: each gets its fix, and a bad template spoils no more of them than under Kubernetes alone.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{BROKEN_IMAGE, MISSING_IMAGE, Set};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::drained;

fn make_unready(bed: &Bed, app: &Shared<Drain>, pods: &[&str]) {
    pods.iter().for_each(|pod| app.lock().pod(pod).unready = true);
    eventually("they are unready", || !pods.iter().any(|pod| bed.is_ready(pod)));
}

#[test]
fn an_image_that_cannot_start_replaces_only_one_of_three_unready_pods() {
    for image in [BROKEN_IMAGE, MISSING_IMAGE] {
        let bed = Bed::start();
        let (app, pods) = (drained(&bed, Set::new("db", 3).parallel(), ""), ["db-0", "db-1", "db-2"]);
        make_unready(&bed, &app, &pods);
        bed.set_image("db", image);
        let spoilt = eventually("one is replaced", || pods.into_iter().find(|pod| bed.image(pod) == image));
        for pod in pods.into_iter().filter(|pod| *pod != spoilt) {
            bed.wait_for_status(pod, &format!("waiting for {spoilt} to start on the new template"));
        }
        assert_eq!(bed.departures(), [spoilt]);

        pods.iter().for_each(|pod| app.lock().pod(pod).unready = false);
        bed.set_image("db", "v3");
        bed.wait_until_settled("db");
    }
}

#[test]
fn a_down_pod_that_must_wait_does_not_keep_another_from_its_fix() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 3).parallel(), "");
    app.lock().pod("db-2").pending = 1;
    make_unready(&bed, &app, &["db-1", "db-2"]);
    bed.set_image("db", "v2");
    eventually("the one that is drained is replaced", || bed.image("db-1") == "v2");
    bed.wait_for_status("db-2", "1 job left");
    assert_eq!(bed.departures(), ["db-1"]);
}

#[test]
fn a_down_pod_keeps_its_slot_until_its_replacement_has_started() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).parallel(), "");
    make_unready(&bed, &app, &["db-0", "db-1"]);
    bed.node.state().pending.insert("db-0".into());
    eventually("the first is evicted", || bed.evict("db-0").is_ok());
    bed.wait_for_status("db-0", "waiting for its replacement to start");
    eventually("the second waits for it", || bed.evict("db-1").unwrap_err().1.contains("taken by db-0"));

    app.lock().pod("db-0").unready = false;
    bed.node.state().pending.clear();
    eventually("the second is evicted", || bed.evict("db-1").is_ok());
}

#[test]
fn a_set_with_no_volumes_scales_down_past_a_replacement_that_never_started() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 2).parallel().spec("volumeClaimTemplates", json!([])), "");
    bed.node.state().pending.insert("db-1".into());
    let first = bed.uid("db-1");
    eventually("it is evicted", || bed.evict("db-1").is_ok());
    eventually("it is replaced", || bed.uid("db-1").is_some_and(|uid| Some(uid) != first));
    bed.scale("db", 1);
    bed.wait_until_settled("db");
}

#[test]
fn a_corrected_template_reaches_a_pod_whose_sidecar_runs_and_whose_image_is_missing() {
    let bed = Bed::start();
    let mut set = Set::new("db", 1).parallel();
    set.0["spec"]["template"]["spec"]["initContainers"] =
        json!([{"name": "proxy", "image": "v1", "restartPolicy": "Always"}]);
    drained(&bed, set, "");
    bed.set_image("db", MISSING_IMAGE);
    eventually("only the sidecar runs", || {
        bed.get("pods", "db-0").is_some_and(|pod| pod["status"].to_string().contains("ImagePullBackOff"))
    });
    bed.set_image("db", "v3");
    bed.wait_until_settled("db");
}

#[test]
fn a_deadline_for_rollouts_rolls_a_hung_release_back_and_leaves_scale_downs_held() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).parallel(), "deadline: {after: 1s, then: release, causes: [rollout]}");
    app.lock().pod("db-1").pending = 1;
    bed.set_image("db", "v2");
    bed.wait_until_settled("db");
    bed.wait_for_event("deleted db-1 for rollout: db: its deadline passed");

    bed.scale("db", 1);
    bed.wait_for_status("db-1", "1 job left");
    // The plugin is asked once a second, so this is well past the deadline.
    bed.host().wait_for_calls("prepare", 4);
    assert_eq!(bed.departures(), ["db-1", "db-0"]);
}

#[test]
fn a_policy_is_asked_only_about_its_causes_and_the_budget_covers_the_rest() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).parallel(), "causes: [scale-down]");
    bed.node.state().pending.insert("db-1".into());
    bed.set_image("db", "v2");
    bed.wait_for_status("db-0", "taken by db-1");
    bed.node.state().pending.clear();
    bed.wait_until_settled("db");
    assert!(app.lock().calls.is_empty());
    bed.scale("db", 1);
    bed.wait_until_settled("db");
    assert_eq!(app.lock().changes("db-1"), ["POST /drain scale-down"]);
}
