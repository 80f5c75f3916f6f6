//! What only the newest Kubernetes has.

use offramp_standins::drain::Drain;
use offramp_testbed::PlaneSetup;
use offramp_testbed::workloads::{Set, drain_policy};
use serde_json::json;

use crate::{assert_held, cluster, draining, records};

const RECREATE: &[&str] = &["--feature-gates=StatefulSetRecreateStrategy=true"];

#[test]
fn a_set_that_recreates_has_each_pod_drained_in_turn_and_gets_them_all_back() {
    let bed =
        cluster(PlaneSetup { api_server_flags: RECREATE, controller_flags: RECREATE, ..PlaneSetup::default() }, &[]);
    let app = bed.deploy(Set::new("db", 4).spec("updateStrategy", json!({"type": "Recreate"})), Drain::new());
    bed.protect("db", &drain_policy("db", ""));
    app.lock().pod("db-2").pending = 1;
    bed.set_image("db", "v2");
    bed.wait_until_gone("db-3");
    assert_held(&bed, &app, "db-2");
    assert_eq!(draining(&app, 1), ["db-2"]);
    // Neither a pod that is down nor a scale-down may then wait for a replacement.
    bed.crash("db-0");
    bed.scale("db", 2);
    app.lock().pod("db-2").pending = 0;
    // The scale-down found this one restarting, so it is lost as under any other strategy.
    bed.wait_for_status("db-3", "left undrained");
    bed.offramp("release db-3 --claims keep").ok();
    bed.offramp("wait statefulset/db --timeout 2m").ok();
    assert_eq!([bed.image("db-0"), bed.image("db-1")], ["v2"; 2]);
}

#[test]
fn a_max_unavailable_that_the_api_server_has_filled_in_is_no_cause_for_a_warning() {
    let bed = cluster(PlaneSetup::default(), &[]);
    bed.deploy(Set::new("db", 2), Drain::new());
    let strategy = bed.get("statefulsets", "db").unwrap()["spec"]["updateStrategy"].take();
    assert_eq!(strategy["rollingUpdate"]["maxUnavailable"], 1);
    bed.protect("db", &drain_policy("db", "maxUnavailable: 2"));
    bed.set_image("db", "v2");
    records(&bed, 2);
    assert_eq!(bed.get("policystatuses", "db").unwrap()["status"]["message"], "");
}
