//! Whatever Kubernetes would have finished finishes, unless an app, a budget or a window says "wait".

use std::sync::Arc;

use super::stage::{Stage, agreeable, busy, say};
use crate::domain::model::*;

fn rolling_set() -> Stage {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
    stage.cluster.edit_set(|set| set.strategy = Strategy::Rolling { partition: 0 });
    stage.settle(&agreeable);
    stage
}

fn closed_pdb() -> Arc<Pdb> {
    let selector = Some(Selector::default());
    Arc::new(Pdb { selector, is_counted: true, expected: 2, healthy: 2, needed: 2, ..Pdb::default() })
}

fn replacing_first(replicas: u32) -> Stage {
    let mut stage = Stage::deployment("web", replicas, Some(1));
    stage.rules[0].deployments = DeploymentMode::ReplaceFirst;
    stage.cluster.rolling.as_mut().unwrap().may_create = false;
    stage.cluster.admit("web-0", Cause::Eviction).unwrap_err();
    assert!(stage.settle(&agreeable).is_empty() && stage.cluster.pod("web-0").unwrap().is_detached());
    stage
}

#[test]
fn an_eviction_that_a_pdb_refuses_does_not_block_the_rollout() {
    let mut stage = rolling_set();
    stage.neighbours.pdbs = vec![closed_pdb()];
    stage.cluster.admit("db-1", Cause::Eviction).unwrap_err();
    stage.cluster.change_template("2".into());
    assert_eq!(stage.settle(&agreeable), ["db-1", "db-0"]);
}

#[test]
fn the_drain_for_an_evictor_that_gave_up_serves_the_rollout_unless_that_has_more_voters() {
    for has_more_voters in [false, true] {
        let mut stage = rolling_set();
        let causes = Causes::only(&[Cause::Rollout]);
        stage.rules.extend(has_more_voters.then(|| Rule { name: "b".into(), causes, ..Rule::default() }));
        stage.cluster.admit("db-0", Cause::Eviction).unwrap_err();
        stage.settle(&agreeable);
        stage.cluster.change_template("2".into());
        let deleted = stage.settle_for(MINUTE, &agreeable);
        assert_eq!(deleted, ["db-0", "db-1"][..if has_more_voters { 0 } else { 2 }]);
        assert!(!stage.asked.iter().any(|question| question.contains("called-off")));
    }
}

#[test]
fn a_detached_pod_leaves_a_deployment_of_no_replicas_whatever_its_pdb_says() {
    let mut stage = replacing_first(1);
    stage.neighbours.pdbs = vec![closed_pdb()];
    stage.cluster.edit_set(|set| set.replicas = 0);
    assert_eq!(stage.settle(&agreeable), ["web-0"]);
}

#[test]
fn a_pod_that_waits_for_a_replacement_goes_in_a_rollout_that_has_room_for_it() {
    let mut stage = replacing_first(2);
    stage.cluster.change_template("2".into());
    assert_eq!(stage.settle(&agreeable), ["web-0"]);
}

#[test]
fn a_busy_pod_takes_only_its_own_place_in_the_budget() {
    for (budget, left) in [(1, 0), (3, 2)] {
        let mut stage = Stage::deployment("web", 3, Some(0));
        stage.rules[0].max_unavailable = MaxUnavailable::Pods(budget);
        stage.cluster.change_template("2".into());
        stage.settle(&busy);
        let slow = stage.draining()[0].to_string();
        let plugin = |policy: &str, question: &Question| match question.subject() {
            Some(pod) if pod.name == slow => busy(policy, question),
            _ => agreeable(policy, question),
        };
        assert_eq!(stage.settle_for(MINUTE, &plugin).len(), left);
        assert_eq!(stage.cluster.pod(&slow).unwrap().is_detached(), left > 0);
        assert!(stage.settle_for(MINUTE, &agreeable).contains(&slow) && stage.ledger().is_idle());
    }
}

#[test]
fn a_percentage_is_of_the_pods_that_a_scale_down_starts_from() {
    for (percent, replicas, draining) in [(100, 0, 4), (100, 1, 3), (50, 0, 2), (10, 0, 1)] {
        for sharing in [None, Some(Sharing::default())] {
            let mut stage = Stage::deployment("web", 4, Some(0));
            (stage.rules[0].max_unavailable, stage.rules[0].sharing) = (MaxUnavailable::Percent(percent), sharing);
            stage.cluster.edit_set(|set| set.replicas = replicas);
            stage.settle(&busy);
            assert_eq!(stage.draining().len(), draining, "{percent}% to {replicas}");
        }
    }
}

#[test]
fn a_policy_that_goes_in_mid_rollout_frees_the_workload() {
    let mut stage = Stage::deployment("web", 2, None);
    stage.cluster.change_template("2".into());
    let first = |policy: &str, question: &Question| match question.subject() {
        Some(pod) if pod.name == "web-0" => busy(policy, question),
        _ => agreeable(policy, question),
    };
    assert_eq!(stage.settle(&first), ["web-1"]);
    stage.rules[0].state = RuleState::Retired;
    stage.settle_for(MINUTE, &first);
    let names: Vec<_> = stage.cluster.pods.iter().map(|pod| &pod.name).collect();
    assert_eq!((names, &stage.cluster.guard), (vec![&"web-2".into(), &"web-3".into()], &None));
}

#[test]
fn a_renamed_policy_takes_over_its_predecessors_scale_down_and_its_state() {
    for (successor, takes_over) in [("db-9c8h4tkm52", true), ("other-9c8h4tkm52", false), ("db-backup", false)] {
        let mut stage = Stage::scaling_down(&["db-5f7bd2g6kt"]);
        let plugin = |policy: &str, question: &Question| match question {
            _ if policy == "db-5f7bd2g6kt" => Answer { state: Some(Bytes(vec![7])), ..say(Verdict::Failed) },
            Question::Prepare { state, .. } if state.0 != [7] && takes_over => say(Verdict::Wait),
            _ => agreeable(policy, question),
        };
        stage.settle(&plugin);
        stage.rules[0].state = RuleState::Retired;
        stage.rules.push(Rule { name: successor.into(), ..Rule::default() });
        assert_eq!(stage.settle_for(MINUTE, &plugin).len(), usize::from(takes_over), "{successor}");
        assert_eq!(stage.cluster.claims.len(), if takes_over { 1 } else { 2 });
    }
}
