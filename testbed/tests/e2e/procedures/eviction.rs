//! `kubectl drain`, and other evictors.

use offramp_testbed::workloads::{Set, drain_policy, template};
use offramp_testbed::{Bed, Setup, eventually};
use serde_json::json;

use crate::{assert_held, drained};

#[test]
fn one_unmodified_drain_prints_the_reason_waits_and_succeeds() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).parallel(), "");
    ["db-0", "db-1"].into_iter().for_each(|pod| app.lock().pod(pod).pending = 4);
    let mut drain = bed.spawn_kubectl(&format!("drain {}", bed.node.name));
    eventually("kubectl prints both reasons", || {
        drain.log().contains("4 jobs left") && drain.log().contains("waiting for the budget")
    });
    assert!(drain.exit().is_none() && bed.departures().is_empty());

    ["db-0", "db-1"].into_iter().for_each(|pod| app.lock().pod(pod).pending = 0);
    assert!(drain.wait().success(), "{}", drain.log());
    bed.wait_until_settled("db");
    for pod in ["db-0", "db-1"] {
        assert_eq!(app.lock().changes(pod), ["POST /drain eviction", "DELETE /drain eviction"]);
    }
    assert_eq!(bed.host().metric(&["pod_deletions_total"]), 0.0, "the host deleted a pod in the evictor's stead");
}

#[test]
fn the_webhook_answers_while_the_app_hangs() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").hang = true;
    assert_eq!(bed.evict("db-0").unwrap_err().0, 429);
    eventually("the reconciler's call hangs", || !app.lock().calls.is_empty());
    // A webhook that waited would time out, and the gate would then answer 403.
    assert_eq!(bed.evict("db-0").unwrap_err().0, 429);
}

#[test]
fn dry_runs_have_no_effect_and_take_no_budget() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    bed.wait_until_settled("db");
    let version = || bed.get("guards", "db").unwrap()["metadata"]["resourceVersion"].take();
    let before = version();
    bed.kubectl(&format!("drain {} --dry-run=server", bed.node.name)).ok();
    bed.kubectl("delete pod db-0 --dry-run=server").ok();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-1"}});
    bed.api.must("POST", &format!("{}/db-1/eviction?dryRun=All", bed.path("pods")), &eviction);
    assert_eq!(version(), before);
    assert!(app.lock().calls.is_empty() && bed.uid("db-0").is_some() && bed.uid("db-1").is_some());
}

#[test]
fn a_request_that_is_not_repeated_lapses_and_is_undone() {
    let bed = Bed::with_flags(&["--eviction-lapse=4s"]);
    let app = drained(&bed, Set::new("db", 1), "whileLeaving: {labels: {serving: no}}");
    app.lock().pod("db-0").pending = 1;
    eventually("it is being drained", || bed.evict("db-0").unwrap_err().1.contains("1 job left"));
    eventually("it is undone", || {
        app.lock().changes("db-0").last().is_some_and(|call| call == "DELETE /drain eviction")
    });
    eventually("the label is back", || bed.label("db-0", "serving") == "yes");
    bed.wait_until_settled("db");
    assert!(bed.departures().is_empty());
}

#[test]
fn a_go_is_withdrawn_when_the_app_changes_its_mind() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 1;
    bed.evict("db-0").unwrap_err();
    app.lock().pod("db-0").pending = 0;
    bed.wait_for_status("db-0", "Cleared");
    app.lock().pod("db-0").pending = 2;
    bed.wait_for_status("db-0", "2 jobs left");
    assert!(bed.evict("db-0").unwrap_err().1.contains("2 jobs left"));
}

#[test]
fn the_pods_of_a_deployment_are_guarded_too() {
    let mut bed = Bed::start();
    let app = bed.serve("web", offramp_standins::drain::Drain::new());
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template("web")});
    bed.create("deployments", &json!({"metadata": {"name": "web"}, "spec": spec}));
    let pod = eventually("its pods are ready", || {
        Some(bed.names("pods")).filter(|pods| pods.len() == 2 && pods.iter().all(|pod| bed.is_ready(pod)))
    })[0]
        .clone();
    bed.policy("web", &drain_policy("web", ""));
    eventually("they have a Guard", || bed.names("guards").iter().any(|name| name == "web.deployment"));
    app.lock().pod(&pod).pending = 1;
    bed.evict(&pod).unwrap_err();
    assert_held(&bed, &app, &pod);
    bed.kill_host();
    assert_eq!(bed.evict(&pod).unwrap_err().0, 403);

    bed.start_host();
    app.lock().pod(&pod).pending = 0;
    eventually("it is evicted", || bed.evict(&pod).is_ok());
    bed.wait_for_event("is over: replaced");
}

#[test]
fn an_install_with_no_webhook_leaves_evictions_alone_and_says_so() {
    let bed = Bed::with(Setup { no_webhook: true, ..Setup::default() });
    let app = drained(&bed, Set::new("db", 1), "");
    assert!(bed.offramp("status").ok().contains("evictions and `kubectl delete pod` are not gated"));
    assert!(bed.offramp("install --external").stderr.contains("not gated"));
    bed.evict("db-0").unwrap();
    assert!(app.lock().calls.is_empty());
}

#[test]
fn a_forecast_says_what_a_drain_would_wait_for_and_changes_nothing() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-0").pending = 6;
    let forecast = bed.offramp(&format!("status --node {}", bed.node.name)).ok();
    assert!(forecast.contains("6 jobs left") && forecast.contains("takes its turn with db-0"), "{forecast}");
    assert!(app.lock().calls.iter().all(|call| call.method == "GET") && bed.status_of("db-0").is_empty());
    assert!(bed.offramp("status --node nowhere").err().contains("there is no node nowhere"));
}

/// The API server lists db-10 before db-2.
#[test]
fn a_pod_of_an_ordered_set_of_more_than_ten_is_evicted() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 11), "");
    eventually("the eviction is let through", || bed.evict("db-5").is_ok());
    eventually("it has left, and no other", || bed.departures() == ["db-5"]);
}
