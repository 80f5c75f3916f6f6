//! Each time limit at its default: nothing has happened just before it, and the wait is over just after.

use super::stage::{Plugin, Stage, agreeable, busy, say};
use crate::domain::model::*;
use crate::domain::plan;

const MARGIN: Millis = 2 * SECOND;

#[track_caller]
fn ends_after(limit: Millis, stage: &mut Stage, plugin: Plugin, is_over: impl Fn(&Stage) -> bool) {
    stage.settle_for(limit - MARGIN, plugin);
    assert!(!is_over(stage), "it ended early");
    stage.settle_for(2 * MARGIN, plugin);
    assert!(is_over(stage), "it did not end: {:?}", stage.cluster.guard);
}

fn guarded() -> Stage {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
    stage.settle(&agreeable);
    stage
}

fn is_undone(stage: &Stage) -> bool {
    stage.asked.iter().any(|question| question.contains("called-off"))
}

fn has_no_guard(stage: &Stage) -> bool {
    stage.cluster.guard.is_none()
}

fn ask_as_cleanup(stage: &mut Stage) {
    let pod = stage.cluster.pod("db-1").unwrap().clone();
    stage.cluster.clean_up(&pod, &Request::new(&pod, Asker::Cleanup, String::new(), stage.cluster.now));
}

#[test]
fn an_eviction_lapses_after_ten_minutes() {
    let mut stage = guarded();
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    ends_after(10 * MINUTE, &mut stage, &busy, is_undone);
}

#[test]
fn a_cleanup_request_lapses_after_a_minute_unless_it_is_repeated_as_the_host_does() {
    let (mut stage, pause) = (guarded(), Asker::Cleanup.repeats_after(plan::EVICTION_LAPSES).unwrap());
    for _ in 0..10 {
        ask_as_cleanup(&mut stage);
        stage.settle_for(pause, &busy);
    }
    ask_as_cleanup(&mut stage);
    ends_after(MINUTE, &mut stage, &busy, is_undone);
}

#[test]
fn a_release_that_is_not_used_lapses_after_ten_minutes() {
    let mut stage = guarded();
    stage.cluster.edit_pod("db-1", |pod| _ = pod.annotations.insert(RELEASED.into(), pod.uid.clone()));
    ends_after(10 * MINUTE, &mut stage, &agreeable, |stage| !stage.cluster.pod("db-1").unwrap().is_released());
}

#[test]
fn an_undo_waits_35_seconds_for_an_eviction_that_was_let_through() {
    let mut stage = guarded();
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    stage.settle(&agreeable);
    stage.cluster.admit("db-1", Cause::Eviction).unwrap();
    stage.cluster.guard.as_mut().unwrap().requests.clear();
    ends_after(35 * SECOND, &mut stage, &agreeable, is_undone);
}

#[test]
fn a_drain_is_undone_ten_seconds_after_its_pdb_has_lost_its_room() {
    let mut stage = guarded();
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    stage.settle(&busy);
    let selector = Some(Selector::default());
    stage.neighbours.pdbs = vec![Pdb { selector, is_counted: true, healthy: 2, needed: 2, ..Pdb::default() }.into()];
    ends_after(10 * SECOND, &mut stage, &busy, is_undone);
}

#[test]
fn a_policy_that_never_arrives_holds_for_30_seconds() {
    let mut stage = Stage::new(&[], Interfaces::default());
    let (view, policy) = (stage.cluster.view(Vec::new()), ListedPolicy::default());
    stage.cluster.store(Some(plan::expect_policy(&view, &Ledger::default(), &policy, None)));
    ends_after(30 * SECOND, &mut stage, &agreeable, has_no_guard);
}

#[test]
fn a_policy_that_has_gone_tries_its_undo_for_five_minutes_with_the_gates_open() {
    let mut stage = guarded();
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    stage.settle(&busy);
    stage.rules[0].state = RuleState::Retired;
    let failing = |_: &str, _: &Question| say(Verdict::Failed);
    stage.settle(&failing);
    assert!(!stage.ledger().gates.holds);
    ends_after(5 * MINUTE, &mut stage, &failing, has_no_guard);
    assert!(stage.told.contains(&"Unfinished") && stage.cluster.pods.iter().all(|pod| pod.annotations.is_empty()));
}

#[test]
fn it_holds_a_scale_down_for_five_minutes_if_it_fails_and_for_good_if_it_waits() {
    let has_left = |stage: &Stage| stage.cluster.pod("db-1").is_none();
    let retired = |plugin: Plugin| {
        let mut stage = Stage::scaling_down(&["a"]);
        stage.settle(plugin);
        stage.rules[0].state = RuleState::Retired;
        stage
    };
    let failing = |_: &str, _: &Question| say(Verdict::Failed);
    let mut stage = retired(&failing);
    ends_after(5 * MINUTE, &mut stage, &failing, has_left);
    ends_after(30 * SECOND - MARGIN, &mut stage, &failing, has_no_guard);
    assert_eq!(stage.cluster.claims.len(), 2);
    assert!(retired(&busy).settle_for(HOUR, &busy).is_empty());
}

#[test]
fn a_pod_that_is_stuck_terminating_counts_for_30_seconds_after_its_grace_period() {
    let mut stage = Stage::deployment("web", 2, Some(0));
    stage.cluster.admit("web-0", Cause::Deletion).unwrap_err();
    assert_eq!(stage.run(&agreeable), ["web-0"]);
    let end = stage.cluster.now + MINUTE;
    stage.cluster.edit_pod("web-0", |pod| pod.ends_at = Some(end));
    stage.cluster.run("web-2", true);
    stage.cluster.admit("web-1", Cause::Deletion).unwrap_err();
    stage.pass(MINUTE + 30 * SECOND - MARGIN);
    assert!(stage.run(&agreeable).is_empty());
    stage.pass(2 * MARGIN);
    assert_eq!(stage.run(&agreeable), ["web-1"]);
}

#[test]
fn a_slow_victim_keeps_its_controller_waiting_for_five_seconds() {
    let mut stage = Stage::deployment("web", 3, Some(0));
    stage.rules[0].max_unavailable = MaxUnavailable::Pods(2);
    stage.cluster.change_template("2".into());
    ends_after(5 * SECOND, &mut stage, &busy, |stage| stage.draining().len() == 2);
}
