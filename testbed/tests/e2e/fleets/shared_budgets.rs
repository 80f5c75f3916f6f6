//! Several workloads under one budget.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::assert_held;

/// A set for each of these zones, named after it. Its pods have the labels `tier: store` and `zone`.
fn zones<const N: usize>(bed: &Bed, names: [&str; N], replicas: u32) -> [Shared<Drain>; N] {
    names.map(|name| {
        let mut set = Set::new(name, replicas).parallel();
        let labels = &mut set.0["spec"]["template"]["metadata"]["labels"];
        (labels["tier"], labels["zone"]) = ("store".into(), name.into());
        bed.deploy(set, Drain::new())
    })
}

fn share(bed: &Bed, sets: &[&str], more: &str) {
    bed.policy("store", &drain_policy("x", more).replace("app: x", "tier: store"));
    sets.iter().for_each(|set| bed.wait_until_held(set));
    sets.iter().for_each(|set| bed.wait_until_taken_up(set));
    bed.node.state().history.clear();
}

/// At each moment since the policy came, the pods that were not ready.
fn outages(bed: &Bed, sets: &[&str], replicas: u32) -> Vec<Vec<String>> {
    let all: Vec<String> = sets.iter().flat_map(|set| (0..replicas).map(move |n| format!("{set}-{n}"))).collect();
    let down = |ready: &Vec<String>| all.iter().filter(|pod| !ready.contains(pod)).cloned().collect();
    bed.node.state().history.iter().map(down).collect()
}

#[test]
fn two_sets_take_turns_at_one_budget_through_a_restart_of_the_host() {
    let mut bed = Bed::start();
    let [a, b] = zones(&bed, ["a", "b"], 2);
    share(&bed, &["a", "b"], "sharedBudget: {}");
    a.lock().pod("a-1").pending = 1;
    bed.set_image("a", "v2");
    assert_held(&bed, &a, "a-1");
    bed.set_image("b", "v2");
    bed.wait_for_status("b-1", "the budget that store shares: maxUnavailable is 1, taken by a-1");
    assert!(bed.evict("b-0").is_err());
    bed.restart_host();
    assert_held(&bed, &a, "a-1");
    assert!(b.lock().calls.is_empty());

    let evicted = bed.uid("b-0");
    a.lock().pod("a-1").pending = 0;
    // Its rollout may take the pod between two tries, and the next must not then evict its replacement.
    eventually("it goes", || bed.uid("b-0") != evicted || bed.evict("b-0").is_ok());
    ["a", "b"].iter().for_each(|set| drop(bed.offramp(&format!("wait sts/{set} --timeout 2m")).ok()));
    assert_eq!(bed.departures()[..3], ["a-1", "b-0", "a-0"]);
    assert_eq!(outages(&bed, &["a", "b"], 2).iter().map(Vec::len).max(), Some(1));
}

#[test]
fn the_pods_of_one_zone_go_together_and_no_two_zones_are_down_at_once() {
    let (bed, sets) = (Bed::start(), ["a", "b", "c"]);
    let [a, ..] = zones(&bed, sets, 4);
    share(&bed, &sets, "sharedBudget: {byLabel: zone}\nmaxUnavailable: 50%");
    a.lock().pod("a-3").pending = 1;
    a.lock().pod("a-2").pending = 1;
    bed.set_image("a", "v2");
    ["a-3", "a-2"].iter().for_each(|pod| assert_held(&bed, &a, pod));
    bed.wait_for_status("a-1", "maxUnavailable is 2");
    ["b", "c"].iter().for_each(|set| bed.set_image(set, "v2"));
    bed.wait_for_status("b-3", "waiting for zone=a to recover (a-2, a-3)");

    ["a-3", "a-2"].iter().for_each(|pod| a.lock().pod(pod).pending = 0);
    eventually("a drain gets its turn among the rollouts", || bed.evict("c-0").is_ok());
    sets.iter().for_each(|set| drop(bed.offramp(&format!("wait sts/{set} --timeout 3m")).ok()));
    for down in outages(&bed, &sets, 4) {
        assert!(down.len() <= 2 && down.iter().all(|pod| pod[..1] == down[0][..1]), "{down:?}");
    }
}

#[test]
fn a_pod_that_is_down_holds_the_other_zones_and_still_gets_its_fix() {
    let bed = Bed::start();
    let [a, b] = zones(&bed, ["a", "b"], 2);
    share(&bed, &["a", "b"], "sharedBudget: {byLabel: zone}\nmaxUnavailable: 2");
    a.lock().pod("a-0").unready = true;
    eventually("it is down", || !bed.is_ready("a-0"));
    bed.set_image("b", "v2");
    bed.wait_for_status("b-1", "waiting for zone=a to recover (a-0 (not ready))");
    let forecast = bed.offramp(&format!("status --node {} -n {}", bed.node.name, bed.namespace)).ok();
    assert!(forecast.contains("waiting for zone=a to recover"), "{forecast}");
    assert!(b.lock().draining().is_empty());

    eventually("the pod that is down may go", || bed.evict("a-0").is_ok());
    a.lock().pod("a-0").unready = false;
    bed.offramp("wait sts/b --timeout 2m").ok();
}

#[test]
fn a_pod_has_its_nodes_zone_and_is_otherwise_a_zone_of_its_own() {
    let bed = Bed::start();
    let [a, b] = zones(&bed, ["a", "b"], 1);
    share(&bed, &["a", "b"], "sharedBudget: {byLabel: rack}\nmaxUnavailable: 2");
    (a.lock().pod("a-0").pending, b.lock().pod("b-0").pending) = (1, 1);
    bed.evict("a-0").unwrap_err();
    assert_held(&bed, &a, "a-0");
    bed.evict("b-0").unwrap_err();
    bed.wait_for_status("b-0", "waiting for pods with no rack to recover (a-0)");

    let node = format!("/api/v1/nodes/{}", bed.node.name);
    bed.api.must("PATCH", &node, &json!({"metadata": {"labels": {"rack": "r1"}}}));
    eventually("both drain", || b.lock().pod("b-0").draining);
    assert!(a.lock().pod("a-0").draining);
}

#[test]
fn a_paused_policy_does_not_outlast_the_ceiling_by_its_shared_budget() {
    let bed = Bed::with_flags(&["--max-eviction-hold=5s"]);
    let _apps = zones(&bed, ["a", "b"], 1);
    share(&bed, &["a", "b"], "sharedBudget: {}\nmode: paused");
    ["a-0", "b-0"].iter().for_each(|pod| eventually(&format!("{pod} is evicted"), || bed.evict(pod).is_ok()));
    assert_eq!(outages(&bed, &["a", "b"], 1).iter().map(Vec::len).max(), Some(1));
}

#[test]
fn a_policy_that_will_not_load_keeps_its_shared_budget_for_overdue_evictions() {
    let mut bed = Bed::with_flags(&["--max-eviction-hold=5s"]);
    let [a, _b] = zones(&bed, ["a", "b"], 1);
    share(&bed, &["a", "b"], "sharedBudget: {}");
    bed.kill_host();
    let broken = drain_policy("x", "sharedBudget: {}\nmaxUnavailable: 0").replace("app: x", "tier: store");
    bed.put_policy("store", &broken, None);
    bed.kubectl(&format!("delete configmaps --all -n {}", bed.host_namespace)).ok();
    a.lock().pod("a-0").unready = true;
    eventually("it is down", || !bed.is_ready("a-0"));
    bed.start_host();
    eventually("the evictor is told why", || bed.evict("b-0").unwrap_err().1.contains("taken by a-0"));
    // The policy's status is written apart from the Guard, and may come later.
    eventually("it has failed", || bed.get("policystatuses", "store").unwrap()["status"]["state"] == "Failed");
    a.lock().pod("a-0").unready = false;
    eventually("it is evicted", || bed.evict("b-0").is_ok());
}

#[test]
fn two_policies_that_overlap_do_not_deadlock() {
    let (bed, sets) = (Bed::start(), ["a", "b", "c"]);
    let _apps = zones(&bed, sets, 2);
    for (name, members) in [("left", "[a, b]"), ("right", "[b, c]")] {
        let selector = format!("matchExpressions: [{{key: app, operator: In, values: {members}}}]");
        bed.policy(name, &drain_policy("x", "sharedBudget:").replace("matchLabels: {app: x}", &selector));
    }
    sets.iter().for_each(|set| bed.wait_until_held(set));
    bed.node.state().history.clear();
    sets.iter().for_each(|set| bed.set_image(set, "v2"));
    sets.iter().for_each(|set| drop(bed.offramp(&format!("wait sts/{set} --timeout 3m")).ok()));
    for pair in [["a", "b"], ["b", "c"]] {
        assert_eq!(outages(&bed, &pair, 2).iter().map(Vec::len).max(), Some(1));
    }
}
