//! Procedures begin only inside their policies' windows.

use jiff::{SignedDuration, Timestamp};
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained, draining, give_jobs, web};

/// A window that opens and closes so many minutes from now, in a zone that is nine hours ahead all year.
fn window(opens: i64, closes: i64, more: &str) -> String {
    let clock =
        |minutes: i64| (Timestamp::now() + SignedDuration::from_mins(minutes + 9 * 60)).strftime("%H:%M").to_string();
    format!("windows: [{{from: '{}', to: '{}', timeZone: Asia/Tokyo{more}}}]", clock(opens), clock(closes))
}

#[test]
fn outside_its_window_a_rollout_waits_but_for_broken_and_released_pods() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 3).parallel(), &window(120, 180, ""));
    bed.set_image("db", "v2");
    let status = bed.wait_for_status("db-2", "waiting for db's next window for rollout, which opens on");
    assert!(status.ends_with("Asia/Tokyo") && app.lock().calls.is_empty(), "{status}");

    app.lock().pod("db-0").unready = true;
    eventually("the broken pod gets its fix", || bed.image("db-0") == "v2");
    app.lock().pod("db-0").unready = false;
    bed.offramp("release db-1").ok();
    eventually("the released pod goes", || bed.image("db-1") == "v2");
    assert_eq!(bed.departures(), ["db-0", "db-1"]);
    eventually("an eviction waits for no window", || bed.evict("db-0").is_ok());
    assert!(!app.lock().calls.iter().any(|call| call.pod == "db-2"));
}

#[test]
fn a_window_opens_by_itself_and_what_has_begun_finishes_after_it_closes() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 3), &window(1, 60, ", causes: [scale-down]"));
    app.lock().pod("db-2").pending = 1;
    bed.scale("db", 1);
    offramp_testbed::within(std::time::Duration::from_secs(180), "it opens", || app.lock().pod("db-2").draining);
    assert_held(&bed, &app, "db-2");

    bed.policy("db", &drain_policy("db", &window(120, 180, ", causes: [scale-down]")));
    app.lock().pod("db-2").pending = 0;
    bed.wait_until_gone("db-2");
    bed.wait_for_status("db-1", "next window for scale-down");
    assert!(!app.lock().pod("db-1").draining);
}

#[test]
fn the_forecast_names_a_closed_window_and_windows_that_never_meet_are_a_problem() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 1), &window(120, 180, ", causes: [eviction]"));
    let forecast = bed.offramp(&format!("status --node {} -n {}", bed.node.name, bed.namespace)).ok();
    assert!(forecast.contains("next window for eviction"), "{forecast}");

    bed.policy("other", &drain_policy("db", &window(240, 300, ", causes: [eviction]")));
    bed.evict("db-0").unwrap_err();
    bed.wait_for_status("db-0", "the windows of db, other are never open together");
    bed.kubectl("wait guard/db --for=condition=Stalled").ok();
}

#[test]
fn a_pod_that_was_only_briefly_unready_waits_for_its_window_after_all() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), &window(120, 180, ""));
    app.lock().pod("db-0").pending = 1;
    app.lock().pod("db-0").unready = true;
    bed.set_image("db", "v2");
    assert_held(&bed, &app, "db-0");
    app.lock().pod("db-0").unready = false;
    bed.wait_for_event("the rollout of db-0 is over: called-off");
    bed.wait_for_status("db-0", "next window for rollout");
    assert_eq!(app.lock().changes("db-0"), ["POST /drain rollout", "DELETE /drain rollout"]);
}

#[test]
fn a_recreate_that_has_lost_a_pod_finishes_after_its_window_closes() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 3, json!({"strategy": {"type": "Recreate"}}), "deployments: hold");
    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    draining(&app);
    bed.policy("web", &drain_policy("web", &format!("deployments: hold\n{}", window(120, 180, ""))));
    give_jobs(&app, &pods, 0);
    bed.wait_for_deployment("web");
    assert!(pods.iter().all(|pod| bed.uid(pod).is_none()));
}
