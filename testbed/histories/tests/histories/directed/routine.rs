//! The short cuts that a rollout takes between one pod and the next.

use super::stage::{Stage, agreeable};
use crate::domain::model::*;
use crate::domain::plan::Action;

/// The first of three pods has gone, and its replacement is not up.
fn between_two_pods() -> Stage {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
    stage.cluster.edit_set(|set| (set.replicas, set.strategy) = (3, Strategy::Rolling { partition: 0 }));
    stage.settle(&agreeable);
    stage.cluster.change_template("db-2".into());
    assert_eq!(stage.run(&agreeable), ["db-2"]);
    assert!(is_marked(&stage, "db-1") && !is_marked(&stage, "db-0"));
    stage.asked.clear();
    stage
}

fn is_marked(stage: &Stage, pod: &str) -> bool {
    stage.cluster.pod(pod).unwrap().annotations.contains_key(PREPARED)
}

#[test]
fn the_next_pod_is_not_changed_between_its_turn_and_its_delete() {
    let mut stage = between_two_pods();
    stage.refuses = |action| matches!(action, Action::Label { pod, .. } if pod == "db-1").then(|| panic!("{action}"));
    assert_eq!(stage.settle(&agreeable), ["db-1", "db-0"]);
}

#[test]
fn a_pod_that_is_no_longer_next_loses_its_mark_and_is_asked_nothing() {
    let mut stage = between_two_pods();
    stage.cluster.edit_set(|set| set.strategy = Strategy::Rolling { partition: 2 });
    stage.run(&agreeable);
    assert!(!is_marked(&stage, "db-1") && stage.ledger().next.is_none() && stage.asked.is_empty(), "{:?}", stage.asked);
}

#[test]
fn a_lost_guard_does_not_start_the_next_pods_drain_past_the_budget() {
    let mut stage = between_two_pods();
    stage.cluster.store(None);
    stage.run(&agreeable);
    stage.pass(MINUTE);
    stage.run(&agreeable);
    assert_eq!(stage.asked, ["a finish called-off"]);
}

/// The replacement is up, and that is the last that the caches have heard.
fn with_late_caches() -> Stage {
    let mut stage = between_two_pods();
    stage.cluster.remove("db-2");
    stage.run(&agreeable);
    stage.cluster.run("db-2", true);
    stage.cached = Some(stage.cluster.clone());
    stage
}

#[test]
fn no_drain_begins_beside_a_pod_that_the_cache_still_shows_as_ready() {
    let mut stage = with_late_caches();
    stage.cluster.run("db-2", false);
    assert!(stage.run(&agreeable).is_empty());
    assert!(!stage.asked.iter().any(|it| it.contains("prepare")), "{:?}", stage.asked);
}

#[test]
fn no_pod_is_deleted_for_a_rollout_that_only_the_cache_still_shows() {
    let mut stage = with_late_caches();
    stage.cluster.edit_set(|set| set.strategy = Strategy::Rolling { partition: 2 });
    assert!(stage.run(&agreeable).is_empty());
    assert_eq!(stage.asked.last().unwrap(), "a finish called-off");
}
