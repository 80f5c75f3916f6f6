//! Evictors other than `kubectl drain`, each with its real timing, and the end of a drain that is given up.

use std::time::Duration;

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::drained;

/// As the descheduler and the VPA do. A loaded machine may miss the wait, so each try is on a fresh pod.
#[test]
fn an_app_that_agrees_at_once_is_evicted_on_the_first_request() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    eventually("a first request succeeds", || {
        app.lock().calls.clear();
        let succeeded = bed.evict("db-0").is_ok();
        if !succeeded {
            eventually("a later one does", || bed.evict("db-0").is_ok());
            eventually("it has been replaced", || app.lock().changes("db-0").len() > 1);
            bed.wait_until_settled("db");
        }
        succeeded
    });
    assert_eq!(app.lock().changes("db-0")[0], "POST /drain eviction");
}

/// The descheduler runs every two minutes as a CronJob, and every five as a Deployment.
#[test]
fn an_evictor_that_returns_after_two_or_five_minutes_finds_its_drain_still_there() {
    let bed = Bed::start();
    let evictors = [("two", 2), ("five", 5)].map(|(set, minutes)| (set, minutes, drained(&bed, Set::new(set, 1), "")));
    std::thread::scope(|scope| {
        for (set, minutes, app) in &evictors {
            let (bed, pod) = (&bed, format!("{set}-0"));
            scope.spawn(move || {
                app.lock().pod(&pod).pending = 1;
                assert_eq!(bed.evict(&pod).unwrap_err().0, 429);
                bed.wait_for_status(&pod, "1 job left");
                app.lock().pod(&pod).pending = 0;
                // This is the evictor's own period, and not a wait for the host.
                std::thread::sleep(Duration::from_secs(60 * minutes));
                assert_eq!(app.lock().changes(&pod), ["POST /drain eviction"], "the drain lapsed");
                eventually("it is evicted", || bed.evict(&pod).is_ok());
            });
        }
    });
}

#[test]
fn an_uncordon_calls_the_drain_off() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "whileLeaving: {labels: {serving: no}}");
    app.lock().pod("db-0").pending = 1;
    let mut drain = bed.spawn_kubectl(&format!("drain {}", bed.node.name));
    eventually("the host has seen the cordon", || {
        bed.get("guards", "db").unwrap()["status"]["requests"][0]["cordoned"] == true
    });
    bed.wait_for_status("db-0", "1 job left");
    drain.kill();
    bed.kubectl(&format!("uncordon {}", bed.node.name)).ok();
    // The request would last far longer than this waits.
    bed.wait_until_settled("db");
    assert_eq!(app.lock().changes("db-0"), ["POST /drain eviction", "DELETE /drain eviction"]);
    assert!(bed.label("db-0", "serving") == "yes" && bed.departures().is_empty());
}

/// A loaded machine may miss the eviction's wait, so this is tried until the uncordon comes in time.
#[test]
fn an_uncordon_calls_off_a_drain_whose_first_eviction_still_waits() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 1;
    let node = format!("/api/v1/nodes/{}", bed.node.name);
    let cordon = |is_on: bool| bed.api.must("PATCH", &node, &json!({"spec": {"unschedulable": is_on}}));
    eventually("the waiting evictor hears of it", || {
        cordon(true);
        let (_, why) = std::thread::scope(|scope| {
            let eviction = scope.spawn(|| bed.evict("db-0"));
            eventually("the host has seen the cordon", || {
                bed.get("guards", "db").unwrap()["status"]["requests"][0]["cordoned"] == true
            });
            cordon(false);
            eviction.join().unwrap().unwrap_err()
        });
        eventually("the request is dropped", || bed.get("guards", "db").unwrap()["status"]["requests"].is_null());
        bed.wait_until_settled("db");
        why.contains("called off")
    });
    assert!(app.lock().draining().is_empty() && bed.departures().is_empty());
}
