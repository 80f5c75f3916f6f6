//! A Deployment with the strategy `Recreate`, whose pods come back only once all have gone.

use jiff::civil::Weekday;
use jiff::tz::TimeZone;

use super::stage::{Stage, agreeable, busy, say};
use crate::domain::model::*;

fn sharing(name: &str, replicas: u32, max_unavailable: Option<u32>) -> Stage {
    let mut stage = Stage::deployment(name, replicas, max_unavailable);
    stage.rules[0].sharing = Some(Sharing::default());
    stage
}

/// Shows a stage the other as it is now.
fn beside<'a>(stage: &'a mut Stage, other: &Stage) -> &'a mut Stage {
    let (view, ledger) = (other.cluster.view(Vec::new()), other.cluster.guard.clone().unwrap());
    stage.peers = vec![Peer { view, ledger, policies: vec!["a".into()] }];
    stage.pass(10 * SECOND);
    stage
}

/// The new pod cannot come until the old ones have gone.
fn grow_and_roll(stage: &mut Stage) {
    stage.cluster.change_template("2".into());
    stage.cluster.edit_set(|set| set.replicas += 1);
    stage.cluster.rolling.as_mut().unwrap().may_create = false;
    while stage.cluster.reconcile().is_some() {}
    stage.cluster.rolling.as_mut().unwrap().may_create = true;
}

/// Its window is the second hour of the day on which the clock starts.
fn with_a_window() -> Stage {
    let mut stage = Stage::deployment("web", 3, None);
    let (days, causes) = (vec![Weekday::Thursday], Causes::default());
    stage.rules[0].windows = vec![Window { days, from: 60, to: 120, zone: TimeZone::UTC, causes }];
    stage.cluster.change_template("2".into());
    stage
}

#[test]
fn a_missing_pod_is_no_share_of_a_budget() {
    let (mut a, mut b) = (sharing("a", 1, Some(0)), sharing("b", 2, None));
    a.cluster.run("a-0", false);
    grow_and_roll(&mut b);
    assert!(beside(&mut b, &a).settle(&agreeable).is_empty() && b.asked.is_empty());

    a.cluster.run("a-0", true);
    assert_eq!(beside(&mut b, &a).run(&agreeable).len(), 1);
    // It has begun, so it must go on.
    a.cluster.run("a-0", false);
    assert_eq!(beside(&mut b, &a).settle(&agreeable).len(), 1);
}

#[test]
fn the_shared_budget_is_checked_again_at_the_first_go() {
    let (mut a, mut b) = (sharing("a", 1, Some(0)), sharing("b", 2, None));
    b.cluster.change_template("2".into());
    beside(&mut b, &a).run(&busy);
    assert!(!b.asked.is_empty());
    a.cluster.run("a-0", false);
    assert!(beside(&mut b, &a).settle(&agreeable).is_empty());
}

#[test]
fn two_that_each_lack_a_pod_go_one_after_the_other() {
    let (mut a, mut b) = (sharing("a", 2, None), sharing("b", 2, None));
    [&mut a, &mut b].into_iter().for_each(grow_and_roll);
    assert_eq!(beside(&mut a, &b).run(&agreeable).len(), 1);
    assert!(beside(&mut b, &a).settle(&agreeable).is_empty());
    assert_eq!(beside(&mut a, &b).settle(&agreeable).len(), 1);
    assert_eq!(beside(&mut b, &a).settle(&agreeable).len(), 2);
}

#[test]
fn a_drain_that_waits_for_its_missing_pod_gives_way_to_it() {
    let (mut a, mut b) = (sharing("a", 2, Some(0)), sharing("b", 2, None));
    a.cluster.edit_set(|set| set.replicas = 1);
    beside(&mut a, &b).run(&busy);
    grow_and_roll(&mut b);
    assert!(beside(&mut b, &a).settle(&agreeable).is_empty());
    assert!(beside(&mut a, &b).settle(&agreeable).is_empty());
    assert_eq!(a.asked.last().unwrap(), "a finish called-off");
    assert_eq!(beside(&mut b, &a).settle(&agreeable).len(), 2);
    assert_eq!(beside(&mut a, &b).settle(&agreeable).len(), 1);
}

#[test]
fn a_pod_that_is_down_waits_for_the_window_while_another_is_up() {
    let mut stage = with_a_window();
    stage.cluster.run("web-0", false);
    assert!(stage.settle(&agreeable).is_empty() && stage.asked.is_empty());
    ["web-1", "web-2"].into_iter().for_each(|pod| stage.cluster.run(pod, false));
    assert_eq!(stage.settle(&agreeable).len(), 3);
}

#[test]
fn only_a_healthy_pod_that_left_lets_the_others_outlast_the_window() {
    for (is_up, rest) in [(true, 2), (false, 0)] {
        let mut stage = with_a_window();
        stage.cluster.run("web-0", is_up);
        stage.pass(HOUR);
        stage.run(&busy);
        // Many apps fail their probe while they drain.
        let drained = stage.cluster.guard.as_ref().unwrap().procedures[0].pod.clone();
        stage.cluster.run(&drained, false);
        stage.pass(HOUR);
        assert_eq!(stage.settle(&agreeable).len(), 1 + rest);
    }
}

#[test]
fn one_rollout_that_is_still_finishing_does_not_open_the_window_for_the_next() {
    let mut stage = with_a_window();
    let recovering = |policy: &str, question: &Question| match question {
        Question::Finish { .. } => say(Verdict::Wait),
        _ => agreeable(policy, question),
    };
    stage.pass(HOUR);
    assert_eq!(stage.settle(&recovering).len(), 3);
    stage.pass(HOUR);
    stage.rules[0].max_unavailable = MaxUnavailable::Pods(6);
    stage.cluster.change_template("3".into());
    assert!(stage.settle(&recovering).is_empty());
}
