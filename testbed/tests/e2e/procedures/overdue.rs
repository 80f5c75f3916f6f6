//! The platform team's ways past a policy that holds a node's drain.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};

use crate::{assert_held, drained};

const CEILING: &[&str] = &["--max-eviction-hold=5s"];

#[test]
fn past_the_ceiling_an_evicted_pod_goes_within_the_budget_and_a_warning_names_the_policy() {
    let bed = Bed::with_flags(CEILING);
    let app = drained(&bed, Set::new("db", 2).parallel(), "");
    app.lock().pod("db-0").pending = 1;
    app.lock().pod("db-1").unready = true;
    eventually("the budget is spent", || !bed.is_ready("db-1"));
    bed.evict("db-0").unwrap_err();
    bed.wait_for_event("so policy db is overruled");
    assert!(bed.evict("db-0").is_err_and(|(_, why)| why.contains("waiting for the budget")));

    app.lock().pod("db-1").unready = false;
    eventually("it is evicted", || bed.evict("db-0").is_ok());
    assert!(app.lock().calls.iter().any(|call| call.pod == "db-0"), "its policy had no last word");
    eventually("it is on record", || {
        bed.offramp("history").ok().contains("--max-eviction-hold overruled its policies")
    });
}

#[test]
fn no_pause_window_or_broken_policy_outlasts_it() {
    let bed = Bed::with_flags(CEILING);
    drained(&bed, Set::new("paused", 2).parallel(), "mode: paused");
    let in_two_days = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48)).strftime("%a").to_string();
    drained(&bed, Set::new("closed", 1), &format!("windows: [{{days: [{in_two_days}], causes: [eviction]}}]"));
    bed.deploy(Set::new("broken", 1), Drain::new());
    bed.store_unchecked("broken", &drain_policy("broken", "maxUnavailable: 0"), None);
    bed.wait_until_held("broken");
    let pods = ["paused-0", "paused-1", "closed-0", "broken-0"];
    pods.iter().for_each(|pod| drop(bed.evict(pod).unwrap_err()));
    pods.iter().for_each(|pod| eventually(&format!("{pod} is evicted"), || bed.evict(pod).is_ok()));
}

#[test]
fn a_scale_down_is_overruled_only_for_an_eviction_and_its_claim_is_kept() {
    let bed = Bed::with_flags(CEILING);
    let app = drained(&bed, Set::new("db", 2).deleting_claims(), "");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    (0..3).for_each(|_| assert_held(&bed, &app, "db-1"));
    bed.evict("db-1").unwrap_err();
    bed.wait_until_gone("db-1");
    eventually("its claim has no owner", || bed.claim_owners("data-db-1").is_empty());
    bed.wait_until_settled("db");
    assert!(bed.has_claim("data-db-1"));
}

#[test]
fn releasing_a_node_lets_its_guarded_pods_go_and_no_others() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    bed.kubectl(&format!("cordon {}", bed.node.name)).ok();
    bed.scale("db", 2);
    bed.wait_until_settled("db");
    ["db-0", "db-1"].iter().for_each(|pod| app.lock().pod(pod).pending = 1);
    bed.evict("db-0").unwrap_err();
    assert_held(&bed, &app, "db-0");

    let released = bed.offramp(&format!("release --node {}", bed.node.name)).ok();
    assert_eq!(released, format!("released {}/db-0, keeping data-db-0\n", bed.namespace));
    eventually("the host has seen it", || bed.get("guards", "db").unwrap().to_string().contains("released it"));
    bed.evict("db-0").unwrap();
    eventually("it is on record", || bed.offramp("history pod/db-0").ok().contains("released it"));
    bed.evict("db-1").unwrap_err();
    assert!(bed.offramp("release --node nowhere").err().contains("there is no node nowhere"));
}

#[test]
fn a_policy_that_asks_for_a_long_pause_does_not_stretch_it() {
    let bed = Bed::with_flags(CEILING);
    bed.deploy(Set::new("db", 1), Drain::new());
    let steps = "module: bundled:steps\nsettings: {prepare: [{until: 'false', interval: 10m}]}";
    bed.protect("db", &format!("selector: {{matchLabels: {{app: db}}}}\n{steps}"));
    eventually("it is evicted", || bed.evict("db-0").is_ok());
}
