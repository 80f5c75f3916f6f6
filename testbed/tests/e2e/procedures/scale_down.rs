//! Every way of shrinking a set, and of changing one's mind.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained};

#[test]
fn a_parallel_set_leaves_one_at_a_time_from_the_top() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 4).parallel(), "");
    app.lock().pod("db-3").pending = 1;
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    assert_held(&bed, &app, "db-3");
    assert!(app.lock().calls.iter().all(|call| call.pod == "db-3") && bed.departures().is_empty());
    app.lock().pod("db-3").pending = 0;
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-3", "db-2", "db-1"]);
}

#[test]
fn raising_the_first_ordinal_is_a_scale_down() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-0").pending = 1;
    bed.patch("statefulsets", "db", &json!({"spec": {"ordinals": {"start": 1}}}));
    bed.wait_for_refusal("db");
    assert_held(&bed, &app, "db-0");
    assert_eq!(app.lock().changes("db-0"), ["POST /drain scale-down"]);
    app.lock().pod("db-0").pending = 0;
    bed.wait_until_gone("db-0");
}

#[test]
fn leaving_replicas_out_of_an_applied_manifest_is_a_scale_down() {
    let bed = Bed::start();
    let (mut set, app) = (Set::new("db", 2).0, bed.serve("db", Drain::new()));
    bed.kubectl_with("apply -f -", set.to_string().as_bytes()).ok();
    bed.wait_until_settled("db");
    bed.protect("db", &drain_policy("db", ""));
    app.lock().pod("db-1").pending = 1;
    set["spec"].as_object_mut().unwrap().remove("replicas");
    bed.kubectl_with("apply -f -", set.to_string().as_bytes()).ok();
    bed.wait_for_refusal("db");
    assert_held(&bed, &app, "db-1");
    assert_eq!(bed.get("statefulsets", "db").unwrap()["metadata"]["generation"], 2, "the host wrote to the set");
}

#[test]
fn scaling_back_up_undoes_the_preparation_and_a_later_scale_down_starts_afresh() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "whileLeaving: {labels: {serving: no, leaving: yes}}");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    bed.scale("db", 2);
    eventually("the labels are back", || [bed.label("db-1", "serving"), bed.label("db-1", "leaving")] == ["yes", ""]);
    bed.wait_until_settled("db");

    app.lock().pod("db-1").pending = 0;
    bed.scale("db", 1);
    bed.wait_until_gone("db-1");
    assert_eq!(
        app.lock().changes("db-1"),
        ["POST /drain scale-down", "DELETE /drain scale-down", "POST /drain scale-down"]
    );
}

#[test]
fn an_ordinal_that_never_ran_does_not_block() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1).deleting_claims(), "");
    bed.node.state().pending.insert("db-1".into());
    bed.scale("db", 2);
    eventually("the pod is scheduled", || {
        bed.get("pods", "db-1").is_some_and(|pod| pod["spec"]["nodeName"].is_string())
    });
    bed.scale("db", 1);
    bed.wait_until_gone("db-1");
    eventually("its empty claim is collected", || !bed.has_claim("data-db-1"));
    assert!(app.lock().calls.is_empty());
}

#[test]
fn a_pending_replacement_on_a_used_volume_blocks() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).deleting_claims(), "");
    let first = bed.uid("db-1");
    bed.node.state().pending.insert("db-1".into());
    bed.destroy("db-1");
    eventually("it is replaced", || bed.uid("db-1").filter(|uid| Some(uid) != first.as_ref()));
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "scale-down Preparing: db:");
    bed.host().wait_for_calls("prepare", 1);
    assert!(bed.uid("db-1").is_some() && bed.has_claim("data-db-1"));

    bed.node.state().pending.clear();
    bed.wait_until_gone("db-1");
    assert_eq!(app.lock().distinct_changes("db-1"), ["POST /drain scale-down"]);
}

#[test]
fn a_selector_that_matches_one_pod_guards_the_whole_set() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.protect("db", &drain_policy("db", "").replace("app: db", "statefulset.kubernetes.io/pod-name: db-0"));
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
}

#[test]
fn an_app_that_never_answers_delays_no_other_workload() {
    let bed = Bed::start();
    let stuck = drained(&bed, Set::new("stuck", 2), "");
    drained(&bed, Set::new("db", 3), "");
    stuck.lock().pod("stuck-1").hang = true;
    bed.scale("stuck", 1);
    eventually("the call hangs", || !stuck.lock().calls.is_empty());
    bed.scale("db", 1);
    bed.wait_until_settled("db");
    bed.wait_for_status("stuck-1", "no answer");
    assert_eq!(bed.departures(), ["db-2", "db-1"]);
}
