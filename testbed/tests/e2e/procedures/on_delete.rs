//! Sets whose own update strategy differs from what Offramp does.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, ControlPlane, PlaneSetup, Setup, eventually};
use serde_json::json;

use crate::{assert_held, drained, guest};

fn on_delete(replicas: u32) -> Set {
    Set::new("db", replicas).spec("updateStrategy", json!({"type": "OnDelete"}))
}

#[test]
fn an_on_delete_set_is_rolled_only_with_the_key() {
    let bed = Bed::start();
    let app = drained(&bed, on_delete(2), "");
    bed.set_image("db", "v2");
    bed.offramp("wait sts/db --timeout 1m").ok();
    // By the time that this is held, the host has planned with the new template.
    app.lock().pod("db-0").pending = 1;
    bed.evict("db-0").unwrap_err();
    assert_held(&bed, &app, "db-0");
    assert!(bed.status_of("db-1").is_empty() && bed.departures().is_empty());
    app.lock().pod("db-0").pending = 0;
    eventually("it is evicted", || bed.evict("db-0").is_ok());

    app.lock().pod("db-1").pending = 1;
    bed.policy("db", &drain_policy("db", "onDelete: roll"));
    assert_held(&bed, &app, "db-1");
    app.lock().pod("db-1").pending = 0;
    bed.offramp("wait sts/db --timeout 2m").ok();
    assert_eq!([bed.image("db-0"), bed.image("db-1")], ["v2"; 2]);
    assert_eq!(bed.get("statefulsets", "db").unwrap()["spec"]["updateStrategy"], json!({"type": "OnDelete"}));
}

#[test]
fn it_is_rolled_in_the_plugins_order_and_a_pipeline_waits_for_that() {
    let bed = Bed::start();
    bed.deploy(on_delete(3), Drain::new());
    let spec = "selector: {matchLabels: {app: db}}\nonDelete: roll\nsettings: {do: agree, order: [db-1, db-0]}";
    bed.try_policy("db", spec, Some(&guest("unruly")));
    eventually("the Guard says so", || bed.get("guards", "db").is_some_and(|it| it["status"]["rollsOnDelete"] == true));
    bed.set_image("db", "v2");
    bed.offramp("wait sts/db --timeout 2m").ok();
    assert_eq!(bed.departures(), ["db-1", "db-0", "db-2"]);
}

#[test]
fn the_status_says_when_a_sets_own_max_unavailable_is_overridden() {
    let api_server_flags = &["--feature-gates=MaxUnavailableStatefulSet=true"];
    let plane = ControlPlane::with(PlaneSetup { api_server_flags, ..PlaneSetup::default() });
    let bed = Bed::with(Setup { plane: Some(plane), ..Setup::default() });
    drained(&bed, Set::new("db", 4).spec("updateStrategy", json!({"rollingUpdate": {"maxUnavailable": "50%"}})), "");
    let says_so = || {
        let words = "db's rollingUpdate.maxUnavailable of 2 is overridden by its policies' maxUnavailable of 1";
        bed.offramp("status").ok().contains(words)
    };
    eventually("it says so", says_so);
    bed.policy("db", &drain_policy("db", "maxUnavailable: 2"));
    eventually("it no longer does", || !bed.offramp("status").ok().contains("overridden"));
}
