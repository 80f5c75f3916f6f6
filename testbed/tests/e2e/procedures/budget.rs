//! One budget for every exit.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained, guest};

const SIZE: usize = 5;

/// Starts a drain, a rollout, a scale-down and a repair in a shuffled order, round after round.
fn race(set: Set, max_unavailable: usize, seed: u64) {
    let bed = Bed::start();
    drained(&bed, set, &format!("maxUnavailable: {max_unavailable}"));
    let repair =
        format!("selector: {{matchLabels: {{app: db}}}}\nsettings: {{do: agree}}\nmaxUnavailable: {max_unavailable}");
    bed.try_policy("repair", &repair, Some(&guest("unruly")));
    let mut random = fastrand::Rng::with_seed(seed);
    for round in 0..4 {
        bed.node.state().history.clear();
        let [evicted, sick] = [(); 2].map(|()| format!("db-{}", random.usize(..SIZE - 1)));
        let (evicted_uid, sick_uid) = (bed.uid(&evicted), bed.uid(&sick));
        let mut moves = [0, 1, 2, 3];
        random.shuffle(&mut moves);
        for next in moves {
            match next {
                0 => bed.set_image("db", &format!("v{}", round + 2)),
                1 => bed.scale("db", SIZE as u32 - 1),
                2 => drop(bed.evict(&evicted)),
                // An earlier move may have taken the pod, so this waits for its replacement.
                _ => eventually("a pod is sick", || {
                    let patch = json!({"metadata": {"annotations": {"sick": "yes"}}});
                    bed.api.call("PATCH", &format!("{}/{sick}", bed.path("pods")), &patch).is_ok()
                }),
            }
        }
        eventually("the evictor is satisfied", || bed.uid(&evicted) != evicted_uid || bed.evict(&evicted).is_ok());
        eventually("the sick pod has gone", || bed.uid(&sick) != sick_uid);
        bed.wait_until_settled("db");

        let history = std::mem::take(&mut bed.node.state().history);
        assert!(!history.is_empty());
        for up in history {
            let down = (0..SIZE - 1).filter(|n| !up.contains(&format!("db-{n}"))).count();
            assert!(down <= max_unavailable, "round {round}: only {up:?} were up");
        }
        bed.scale("db", SIZE as u32);
        bed.wait_until_settled("db");
    }
}

#[test]
fn racing_exits_of_an_ordered_set_stay_within_the_budget() {
    race(Set::new("db", SIZE as u32), 1, 1);
}

#[test]
fn racing_exits_of_a_parallel_set_stay_within_the_budget() {
    race(Set::new("db", SIZE as u32).parallel(), 1, 2);
}

#[test]
fn racing_exits_stay_within_a_budget_of_two() {
    race(Set::new("db", SIZE as u32).parallel(), 2, 3);
}

#[test]
fn an_unready_pod_spends_the_budget() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 3).parallel(), "");
    app.lock().pod("db-0").unready = true;
    eventually("it is unready", || !bed.is_ready("db-0"));
    bed.scale("db", 2);
    bed.wait_for_status("db-2", "taken by db-0");
    assert!(app.lock().calls.is_empty());
    app.lock().pod("db-0").unready = false;
    bed.wait_until_gone("db-2");
}

#[test]
fn several_policies_must_all_agree_and_the_smallest_budget_wins() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 3).parallel(), Drain::new());
    bed.try_policy(
        "eager",
        "selector: {matchLabels: {app: db}}\nsettings: {do: agree}\nmaxUnavailable: 3",
        Some(&guest("unruly")),
    );
    bed.protect("db", &drain_policy("db", ""));
    eventually("both are bound", || bed.get("guards", "db").unwrap()["status"]["policyNames"] == "db,eager");
    app.lock().pod("db-2").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-2");
    assert!(bed.status_of("db-1").contains("maxUnavailable is 1"));
    app.lock().pod("db-2").pending = 0;
    let deleted = bed.wait_for_event("deleted db-2");
    assert!(deleted.contains("db: GET /drained answered 200") && deleted.contains("eager: agreed"), "{deleted}");
}
