//! Rollouts.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{BROKEN_IMAGE, Set};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained, guest};

#[test]
fn a_plugin_may_choose_the_order() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 3), Drain::new());
    bed.try_policy(
        "db",
        "selector: {matchLabels: {app: db}}\nsettings: {do: agree, order: [db-1, db-0, db-2]}",
        Some(&guest("unruly")),
    );
    bed.wait_until_held("db");
    bed.set_image("db", "v2");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-1", "db-0", "db-2"]);
}

#[test]
fn a_corrected_template_reaches_a_crash_looping_pod_with_no_manual_delete() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 3), "");
    bed.set_image("db", BROKEN_IMAGE);
    eventually("the first pod crashes", || bed.image("db-2") == BROKEN_IMAGE);
    bed.wait_for_status("db-2", "Finishing");
    bed.wait_for_status("db-1", "taken by db-2");
    bed.set_image("db", "v3");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-2", "db-2", "db-1", "db-0"]);
}

#[test]
fn a_partition_is_respected() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 3).spec("updateStrategy", json!({"rollingUpdate": {"partition": 2}})), "");
    bed.set_image("db", "v2");
    bed.wait_for_history("db", "db-2", "replaced");
    assert_eq!(bed.get("guards", "db").unwrap()["status"]["summary"], "");
    assert_eq!(["db-0", "db-1", "db-2"].map(|pod| bed.image(pod)), ["v1", "v1", "v2"]);

    bed.patch("statefulsets", "db", &json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}));
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-2", "db-1", "db-0"]);
}

#[test]
fn on_delete_waits_for_a_delete() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).spec("updateStrategy", json!({"type": "OnDelete"})), "");
    bed.set_image("db", "v2");
    bed.kubectl("delete pod db-0 --wait=false");
    bed.wait_for_event("the deletion of db-0 is over");
    assert_eq!(["db-0", "db-1"].map(|pod| bed.image(pod)), ["v2", "v1"]);
    assert!(app.lock().changes("db-1").is_empty() && bed.status_of("db-1").is_empty());
}

#[test]
fn reverting_the_template_calls_the_restart_off() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 1;
    bed.set_image("db", "v2");
    assert_held(&bed, &app, "db-1");
    bed.set_image("db", "v1");
    bed.wait_for_event("is over: called-off");
    assert_eq!(app.lock().changes("db-1"), ["POST /drain rollout", "DELETE /drain rollout"]);
    assert!(bed.departures().is_empty());
}

#[test]
fn a_pod_that_is_leaving_is_not_restarted_first() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 3), "");
    app.lock().pod("db-2").pending = 1;
    bed.set_image("db", "v2");
    assert_held(&bed, &app, "db-2");
    bed.scale("db", 2);
    bed.wait_for_status("db-2", "scale-down Preparing");
    app.lock().pod("db-2").pending = 0;
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-2", "db-1", "db-0"]);
    assert_eq!(app.lock().changes("db-2"), ["POST /drain rollout", "POST /drain scale-down"]);
}
