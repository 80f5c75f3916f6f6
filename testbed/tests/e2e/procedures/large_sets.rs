//! The host takes pods from its watch, once it has proved that to be up to date, so a departure takes few requests.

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
fn they_roll_within_their_budget_with_no_list() {
    let (bed, proxy, app) = large_set("maxUnavailable: 3");
    let web = bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", PODS, json!({})));
    let old = bed.wait_for_pods("web", PODS as usize);
    bed.policy("web", &drain_policy("web", "deployments: hold\nmaxUnavailable: 3"));
    wait_for_labels(&bed);

    bed.node.state().history.clear();
    proxy.take_traffic();
    bed.set_image("db", "v2");
    bed.offramp("wait sts/db --timeout 3m").ok();
    assert!(bed.node.state().history.iter().all(|ready| ready.len() >= 2 * PODS as usize - 3));
    assert!((0..PODS).all(|n| app.lock().changes(&format!("db-{n}")).iter().any(|call| call.starts_with("POST"))));
    bed.set_deployment_image("web", "v2");
    bed.wait_for_deployment("web");
    assert!(old.iter().all(|pod| web.lock().pod(pod).draining));
    assert_eq!(lists(&proxy), [""; 0]);
}

fn lists(proxy: &Proxy) -> Vec<String> {
    proxy.take_traffic().requests.into_keys().filter(|request| request.starts_with("LIST")).collect()
}

/// Its host has no pod of its own to check the watch with.
fn counted() -> (Bed, Proxy) {
    let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
    let proxy = Proxy::insert(&bed, Arc::new(|_| None));
    bed.start_host();
    (bed, proxy)
}

fn wait_for_labels(bed: &Bed) {
    eventually("all are held", || {
        bed.list("pods").iter().all(|pod| pod["metadata"]["labels"]["offramp.dev/guarded"].is_string())
    });
}

#[test]
fn a_small_set_rolls_with_no_list_and_one_event_for_each_delete() {
    let (bed, proxy) = counted();
    bed.deploy(Set::new("db", 4), Drain::new());
    bed.protect("db", &drain_policy("db", ""));
    wait_for_labels(&bed);
    proxy.take_traffic();
    bed.set_image("db", "v2");
    bed.wait_for_history("db", "db-0", "replaced");
    assert_eq!(lists(&proxy), [""; 0]);
    bed.wait_for_event("Deleted db: deleted db-0");
    let deletes = || bed.events().iter().filter(|event| event.contains("Deleted ")).count();
    assert_eq!(deletes(), 4);

    bed.set_image("db", "v3");
    eventually("the same names have an event each again", || deletes() == 8);
}

#[test]
fn the_leader_lists_nothing_for_a_shared_budget() {
    let (bed, proxy) = counted();
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| drop(bed.deploy(Set::new(name, 2), Drain::new())));
    bed.policy("all", &drain_policy("x", "sharedBudget: {}").replace("app: x", "serving: yes"));
    let shares = |name: &&str| bed.get("guards", name).is_some_and(|guard| guard["status"]["shared"].is_array());
    eventually("all share the budget", || names.iter().all(shares));
    wait_for_labels(&bed);
    bed.node.state().fewest_ready = 6;
    proxy.take_traffic();
    names.iter().for_each(|name| bed.set_image(name, "v2"));
    names.iter().for_each(|name| bed.wait_for_history(name, &format!("{name}-0"), "replaced"));
    assert_eq!((lists(&proxy), bed.node.state().fewest_ready), (vec![], 5));
}

#[test]
fn pods_that_never_ran_are_asked_only_a_few_at_a_time() {
    let bed = Bed::start();
    bed.create("deployments", &deployment("web", 40, json!({})));
    eventually("it has its pods", || bed.names("pods").len() == 40);
    bed.policy("web", &drain_policy("web", ""));
    wait_for_labels(&bed);
    bed.patch("deployments", "web", &json!({"spec": {"replicas": 0}}));
    eventually("all have gone", || {
        let asked = bed.get("guards", "web.deployment")?["status"]["procedures"].as_array().map_or(0, Vec::len);
        assert!(asked <= 10, "the Guard has {asked} procedures");
        bed.names("pods").is_empty().then_some(())
    });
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
