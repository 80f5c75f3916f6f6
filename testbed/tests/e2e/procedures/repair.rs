//! "Which pod is really broken?"

use offramp_standins::Shared;
use offramp_standins::aerospike::Aerospike;
use offramp_testbed::workloads::{BROKEN_IMAGE, Set, template};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

const POLICY: &str = "module: bundled:aerospike\nselector: {matchLabels: {app: as}}\n\
                      settings: {container: main, splitAfter: 0}\nallow: {ports: [3000]}";

fn cluster(bed: &Bed) -> Shared<Aerospike> {
    let app = bed.deploy(Set::new("as", 3), Aerospike::new());
    bed.protect("as", POLICY);
    eventually("the set is found sound", || bed.host().metric(&["check-set", "healthy"]) > 0.0);
    app
}

#[test]
fn the_pod_with_the_dead_server_is_replaced_and_no_healthy_one_is_touched() {
    let mut bed = Bed::start();
    let app = cluster(&bed);
    bed.kill_host();
    app.lock().pod("as-2").killed = true;
    bed.crash("as-2");
    assert_eq!(bed.get("pods", "as-2").unwrap()["status"]["phase"], "Running");
    assert_eq!(app.lock().cluster_of("as-0"), ["as-0", "as-1"]);

    bed.start_host();
    bed.wait_for_event("deleted as-2 for repair");
    bed.wait_for_event("the repair of as-2 is over");
    eventually("the set is found sound again", || bed.host().metric(&["check-set", "healthy"]) > 0.0);
    assert_eq!(bed.departures(), ["as-2"]);
    assert_eq!(bed.host().metric(&["check-set", "replace"]), 0.0, "the set was judged while a pod was broken");
}

#[test]
fn a_pod_that_split_off_is_found_by_the_set_check() {
    let bed = Bed::start();
    let app = cluster(&bed);
    app.lock().pod("as-1").split = true;
    bed.patch("pods", "as-0", &json!({"metadata": {"annotations": {"look": "now"}}}));
    bed.wait_for_event("the repair of as-1 is over");
    assert_eq!(bed.departures(), ["as-1"]);
}

#[test]
fn a_pod_that_cannot_be_reached_is_not_broken() {
    let bed = Bed::start();
    let app = cluster(&bed);
    app.lock().pod("as-1").deaf = true;
    app.lock().pod("as-1").unready = true;
    eventually("it is unready", || !bed.is_ready("as-1"));
    bed.host().wait_for_calls("check-pod", 6);
    assert!(bed.departures().is_empty() && bed.status_of("as-1").is_empty());
}

#[test]
fn a_removal_waits_for_migrations_and_is_followed_by_tip_clear() {
    let bed = Bed::start();
    let app = cluster(&bed);
    app.lock().migrations = 12;
    bed.scale("as", 2);
    bed.wait_for_status("as-2", "migrat");
    assert!(bed.departures().is_empty());
    app.lock().migrations = 0;
    bed.wait_until_settled("as");
    assert!(app.lock().changes().iter().any(|command| command.contains("tip-clear")), "{:?}", app.lock().changes());
}

#[test]
fn another_controllers_pod_is_repaired_and_one_with_no_controller_is_not() {
    let bed = Bed::start();
    let app = bed.serve("as", Aerospike::new());
    let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": "as", "serving": "yes"}}, "template": template("as")});
    bed.create("replicasets", &json!({"metadata": {"name": "as"}, "spec": spec}));
    let pods = eventually("its pods are ready", || {
        Some(bed.names("pods")).filter(|pods| pods.len() == 3 && pods.iter().all(|pod| bed.is_ready(pod)))
    });
    let mut lone = template("as");
    (lone["metadata"]["name"], lone["metadata"]["labels"]["serving"]) = ("lone".into(), "no".into());
    lone["spec"]["containers"][0]["image"] = BROKEN_IMAGE.into();
    bed.create("pods", &lone);
    eventually("the lone pod crashes", || bed.get("pods", "lone").unwrap()["status"]["phase"] == "Running");
    app.lock().pod("lone").killed = true;

    bed.policy("as", POLICY);
    app.lock().pod(&pods[1]).killed = true;
    bed.crash(&pods[1]);
    bed.wait_for_event(&format!("the repair of {} is over", pods[1]));
    assert_eq!(bed.departures(), [pods[1].clone()]);
}

#[test]
fn repeated_repairs_back_off_and_raise_a_warning() {
    let bed = Bed::start();
    let app = cluster(&bed);
    for count in 1..=3 {
        app.lock().pod("as-2").killed = true;
        bed.crash("as-2");
        eventually("it is repaired", || {
            bed.departures().len() == count && bed.is_ready("as-2") && bed.uid("as-2").is_some()
        });
    }
    bed.wait_for_event("Warning RepeatedRepairs as:");
    app.lock().pod("as-2").killed = true;
    bed.crash("as-2");
    bed.wait_for_status("as-2", "backing off for 40s after repair 3");
}
