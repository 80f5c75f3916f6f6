//! Orders of events that chance finds once in many thousands of histories.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::stage::{Stage, agreeable, busy, say};
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Failure};

fn guarded(replicas: u32, repair: bool) -> Stage {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, repair, ..Interfaces::default() });
    stage.cluster.edit_set(|set| (set.replicas, set.strategy) = (replicas, Strategy::Rolling { partition: 0 }));
    stage.settle(&agreeable);
    stage
}

#[test]
fn a_pod_that_is_released_after_its_go_keeps_its_claim() {
    let mut stage = Stage::scaling_down(&["a"]);
    assert!(stage.deletes(&agreeable));
    stage.cluster.edit_pod("db-1", |pod| _ = pod.annotations.insert(RELEASED.into(), pod.uid.clone()));
    stage.driver = Default::default();
    stage.pass(10 * MINUTE);
    stage.settle(&agreeable);
    assert_eq!((stage.cluster.pods.len(), stage.cluster.claims.len()), (1, 2));
}

#[test]
fn an_eviction_that_may_still_land_keeps_its_slot_when_it_is_overtaken() {
    let mut stage = guarded(2, false);
    ["db-0", "db-1"].iter().for_each(|pod| stage.cluster.run(pod, false));
    stage.cluster.admit("db-0", Cause::Eviction).unwrap_err();
    stage.run(&agreeable);
    stage.cluster.admit("db-0", Cause::Eviction).unwrap();
    ["db-0", "db-1"].iter().for_each(|pod| _ = stage.cluster.admit(pod, Cause::Deletion).unwrap_err());
    let only_the_second = |policy: &str, question: &Question| match question.subject() {
        Some(pod) if pod.name == "db-0" => busy(policy, question),
        _ => agreeable(policy, question),
    };
    assert_eq!(stage.run(&only_the_second), [""; 0]);
    stage.pass(MINUTE);
    assert_eq!(stage.run(&only_the_second), ["db-1"]);
}

#[test]
fn an_ordinal_that_came_and_went_unseen_keeps_its_claim_with_the_others() {
    let mut stage = guarded(2, false);
    stage.cluster.edit_set(|set| (set.replicas, set.deletes_claims) = (1, false));
    stage.run(&busy);
    stage.cluster.edit_set(|set| set.deletes_claims = true);
    stage.cluster.create(2);
    stage.cluster.run("db-2", true);
    while stage.cluster.reconcile().is_some() {}
    stage.cluster.remove("db-2");
    stage.run(&busy);
    assert_eq!(stage.ledger().ordinals.claim_fates, [(1, ClaimFate::Kept), (2, ClaimFate::Kept)].into());
}

/// The rollout is draining `db-1`, which is down, when `db-0` comes back on the new template and does not start.
fn behind_a_stopped_rollout(was_down: bool) -> Stage {
    let mut stage = guarded(2, true);
    stage.cluster.run("db-1", !was_down);
    stage.cluster.change_template("bad".into());
    stage.run(&busy);
    assert_eq!(stage.draining(), ["db-1"]);
    stage.cluster.run("db-1", false);
    stage.cluster.remove("db-0");
    stage.pass(SECOND);
    stage
}

#[test]
fn a_rollout_that_has_stopped_gives_back_the_pod_that_its_drain_keeps_down() {
    let mut stage = behind_a_stopped_rollout(false);
    stage.run(&busy);
    assert!(stage.asked.contains(&"a finish called-off".into()), "{:?}", stage.asked);
}

#[test]
fn a_rollout_that_has_stopped_gives_a_broken_pod_over_to_its_repair() {
    let mut stage = behind_a_stopped_rollout(true);
    let finds_it_broken = |policy: &str, question: &Question| match question {
        Question::CheckPod { pod, .. } if pod.name == "db-1" => say(Verdict::Replace),
        _ => agreeable(policy, question),
    };
    assert_eq!(stage.run(&finds_it_broken), ["db-1"]);
}

#[test]
fn someone_who_repeats_a_delete_during_every_write_does_not_hold_it_up() {
    let mut stage = guarded(2, false);
    for _ in 0..50 {
        stage.pass(100);
        if stage.cluster.admit("db-1", Cause::Deletion).is_ok() {
            return;
        }
        let Stage { driver, cluster, rules, .. } = &mut stage;
        match driver.next(cluster.now) {
            Command::Read(_) => driver.read(cluster, cluster.view(rules.clone())),
            Command::Ask(_) => {
                driver.event = Some(crate::domain::worker::Event::Answered(vec![(say(Verdict::Go), cluster.now)]))
            }
            Command::Act(Action::Delete { .. }) => return,
            other => _ = driver.write(cluster, &other),
        }
    }
    panic!("{:?}", stage.ledger());
}

#[test]
fn a_deadline_for_evictions_lets_no_pod_go_for_its_rollout() {
    let mut stage = guarded(2, false);
    stage.rules[0].deadline =
        Some(Deadline { after: MINUTE, releases: true, causes: Causes::only(&[Cause::Eviction]) });
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    stage.run(&busy);
    stage.cluster.change_template("new".into());
    assert_eq!(stage.settle_for(2 * MINUTE, &busy), [""; 0]);
    stage.cluster.admit("db-1", Cause::Eviction).unwrap();
}

#[test]
fn a_guard_goes_with_its_policy_though_a_shutdown_has_overtaken_an_eviction() {
    let mut stage = guarded(1, false);
    stage.cluster.admit("db-0", Cause::Eviction).unwrap_err();
    stage.run(&busy);
    stage.cluster.edit_set(|set| (set.replicas, set.deletes_claims) = (0, false));
    assert_eq!(stage.settle(&agreeable), ["db-0"]);
    stage.rules[0].state = RuleState::Retired;
    stage.settle(&agreeable);
    assert_eq!(stage.cluster.guard, None);
}

#[test]
fn an_overdue_eviction_that_a_pdb_refuses_does_not_hurry_the_pods_rollout() {
    let mut stage = guarded(2, false);
    stage.max_eviction_hold = Some(MINUTE);
    stage.neighbours.pdbs = vec![Pdb { selector: Some(Selector::default()), ..Pdb::default() }.into()];
    stage.rules[0].state = RuleState::Paused;
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    stage.cluster.change_template("new".into());
    assert_eq!(stage.settle_for(2 * MINUTE, &busy), [""; 0]);
}

#[test]
fn a_policy_that_went_long_ago_still_gets_one_try_at_its_undo() {
    let mut stage = guarded(2, false);
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    stage.run(&agreeable);
    stage.cluster.admit("db-1", Cause::Eviction).unwrap();
    stage.rules[0].state = RuleState::Retired;
    stage.run(&agreeable);
    stage.pass(HOUR);
    stage.run(&agreeable);
    assert_eq!(stage.asked.last().unwrap(), "a finish called-off");
}

#[test]
fn a_pod_loses_its_place_to_a_refusal_of_its_own_and_not_to_an_outage() {
    static ERRORS_LEFT: AtomicU32 = AtomicU32::new(0);
    let rollout = |stage: &mut Stage| stage.cluster.change_template("new".into());
    let scale_down = |stage: &mut Stage| stage.cluster.edit_set(|set| set.replicas = 0);
    for change in [rollout, scale_down] {
        for errors in 1..8 {
            let mut stage = guarded(3, false);
            ERRORS_LEFT.store(errors, Relaxed);
            stage.refuses = |action| {
                let count_down = || ERRORS_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
                (matches!(action, Action::TryDelete { .. }) && count_down()).then(|| Failure::Other("500".into()))
            };
            change(&mut stage);
            assert_eq!(stage.settle_for(MINUTE, &agreeable), ["db-2", "db-1", "db-0"], "after {errors} errors");
        }
        let mut stage = guarded(3, false);
        stage.refuses = |action| {
            matches!(action, Action::TryDelete { pod, .. } if pod == "db-2").then(|| Failure::Other("403".into()))
        };
        change(&mut stage);
        assert_eq!(stage.settle_for(MINUTE, &agreeable), ["db-1", "db-0"]);
    }
}
