//! Workloads so large that the host takes their pods from its watch, once it has proved that to be up to date.

use std::sync::Arc;

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment, drain_policy};
use offramp_testbed::{Bed, ControlPlane, Proxy, Setup, eventually};
use serde_json::json;

use crate::assert_held;

const PODS: u32 = 24;

fn large_set(more: &str) -> (Bed, Proxy, Shared<Drain>) {
    let setup = Setup { plane: Some(ControlPlane::start()), cluster_wide: true, no_host: true, ..Setup::default() };
    let mut bed = Bed::with(setup);
    let proxy = Proxy::insert(&bed, Arc::new(|_| None));
    bed.create_host_pod();
    bed.start_host();
    let app = bed.deploy(Set::new("db", PODS).parallel(), Drain::new());
    bed.protect("db", &drain_policy("db", more));
    (bed, proxy, app)
}

#[test]
fn they_roll_within_their_budget_without_a_list_for_each_pod() {
    let (bed, proxy, app) = large_set("maxUnavailable: 3");
    let web = bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", PODS, json!({})));
    let old = bed.wait_for_pods("web", PODS as usize);
    bed.policy("web", &drain_policy("web", "deployments: hold\nmaxUnavailable: 3"));
    eventually("it is held", || {
        bed.list("pods").iter().all(|pod| pod["metadata"]["labels"]["offramp.dev/guarded"].is_string())
    });

    bed.node.state().history.clear();
    proxy.take_traffic();
    bed.set_image("db", "v2");
    bed.offramp("wait sts/db --timeout 3m").ok();
    assert!(bed.node.state().history.iter().all(|ready| ready.len() >= 2 * PODS as usize - 3));
    assert!((0..PODS).all(|n| app.lock().changes(&format!("db-{n}")).iter().any(|call| call.starts_with("POST"))));
    bed.set_deployment_image("web", "v2");
    bed.wait_for_deployment("web");
    assert!(old.iter().all(|pod| web.lock().pod(pod).draining));
    // On a busy machine a check may be late, and lists then stand in for a while.
    let lists = proxy.take_traffic().requests.get("LIST pods").copied().unwrap_or(0);
    let was_late = bed.host().process.log().contains("as now: it took too long");
    assert!(lists < PODS as usize || was_late, "{lists} lists");
}

#[test]
fn a_watch_that_has_silently_died_lets_no_pod_go_past_the_budget() {
    let (bed, proxy, app) = large_set("");
    app.lock().pod("db-23").pending = 1;
    bed.patch("statefulsets", "db", &json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 23}}}}));
    bed.set_image("db", "v2");
    assert_held(&bed, &app, "db-23");

    proxy.mute_pod_watches();
    app.lock().pod("db-0").unready = true;
    eventually("another pod is down", || !bed.is_ready("db-0"));
    app.lock().pod("db-23").pending = 0;
    eventually("it has heard the go", || {
        bed.get("guards", "db").is_some_and(|guard| guard["status"]["procedures"][0]["votes"][0]["verdict"] == "go")
            || !bed.departures().is_empty()
    });
    let asked = app.lock().calls.len();
    eventually("it asks again", || app.lock().calls.len() > asked + 1 || !bed.departures().is_empty());
    assert!(bed.departures().is_empty(), "db-23 went while db-0 was down");
}
