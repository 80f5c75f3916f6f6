//! A node's end, as its taints and its annotation tell of it.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};

use crate::{assert_held, drained};

fn dies_in(bed: &Bed, seconds: i64) -> String {
    let deadline = format!("{:.0}", jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds));
    bed.kubectl(&format!("annotate node {} --overwrite offramp.dev/deadline={deadline}", bed.node.name)).ok();
    deadline
}

#[test]
fn its_pods_are_prepared_at_once_and_each_goes_in_time_for_its_grace_period() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 4).parallel().deleting_claims(), "");
    bed.kubectl("create pdb db --selector app=db --max-unavailable 0").ok();
    ["db-1", "db-3"].into_iter().for_each(|pod| app.lock().pod(pod).pending = 1);
    bed.scale("db", 3);
    assert_held(&bed, &app, "db-3");
    app.lock().pod("db-2").hang = true;
    bed.node.state().lingering.extend(["db-1", "db-2", "db-3"].map(String::from));

    let deadline = dies_in(&bed, 55);
    bed.wait_for_status("db-1", "its node is about to die");
    eventually("all have gone", || bed.departures().len() == 4);
    for pod in ["db-1", "db-2", "db-3"] {
        let ends_at = bed.get("pods", pod).unwrap()["metadata"]["deletionTimestamp"].take();
        assert!(ends_at.as_str().unwrap() <= deadline.as_str(), "{pod} ends at {ends_at}, after {deadline}");
    }
    app.lock().pod("db-2").hang = false;
    bed.node.state().lingering.clear();
    ["db-1", "db-2", "db-3"].into_iter().for_each(|pod| bed.wait_for_history("db", pod, "overruled"));
    bed.wait_until_settled("db");
    bed.wait_for_event("Warning NodeDying db:");
    // The new pods are on the same node, and replacing them would never end.
    assert!(bed.departures().len() == 4 && bed.has_claim("data-db-3"));
}

#[test]
fn a_spot_taint_begins_the_drain_which_is_told_the_deadline_and_is_undone_if_the_taint_goes() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 1), Drain::new());
    bed.protect(
        "db",
        "module: bundled:steps\nselector: {matchLabels: {app: db}}\nallow: {ports: [8080]}\nsettings:
  prepare:
    - http: {method: POST, port: 8080, path: /drain}
    - {until: 'false', reason: \"${deadline - now < duration('90s') ? 'soon' : 'never'}\"}
  restore: [{http: {method: DELETE, port: 8080, path: /drain}}]",
    );
    let taint = format!("taint node {} aws-node-termination-handler/spot-itn", bed.node.name);
    bed.kubectl(&format!("{taint}:NoSchedule")).ok();
    bed.wait_for_status("db-0", "db: soon");
    bed.kubectl(&format!("{taint}-")).ok();
    bed.wait_for_history("db", "db-0", "called-off");
    assert!(app.lock().draining().is_empty() && bed.departures().is_empty());
    bed.evict("db-0").unwrap_err();
    bed.wait_for_status("db-0", "db: never");
}

#[test]
fn a_deadline_that_is_far_off_or_long_past_lifts_no_budget_and_overrules_nothing() {
    for seconds in [86_400, -86_400] {
        let bed = Bed::start();
        let app = drained(&bed, Set::new("db", 2).parallel(), "");
        dies_in(&bed, seconds);
        app.lock().pod("db-0").pending = 1;
        bed.evict("db-0").unwrap_err();
        assert_held(&bed, &app, "db-0");
        bed.evict("db-1").unwrap_err();
        bed.wait_for_status("db-1", "waiting for the budget");
        assert_held(&bed, &app, "db-0");
    }
}

#[test]
fn a_drain_that_an_autoscaler_calls_off_is_undone_at_once() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 1), Drain::new());
    bed.protect("db", &drain_policy("db", ""));
    app.lock().pod("db-0").pending = 1;
    for taint in ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"] {
        bed.kubectl(&format!("taint node {} {taint}:NoSchedule", bed.node.name)).ok();
        bed.evict("db-0").unwrap_err();
        eventually("the taint is seen", || {
            bed.get("guards", "db").unwrap()["status"]["requests"][0]["cordoned"] == true
        });
        assert_held(&bed, &app, "db-0");
        bed.kubectl(&format!("taint node {} {taint}-", bed.node.name)).ok();
        eventually("it is undone", || app.lock().draining().is_empty());
        bed.wait_until_settled("db");
    }
}
