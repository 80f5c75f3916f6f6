//! Several policies that each have an order.

use super::stage::{Stage, agreeable, say};
use crate::domain::model::*;

/// How one policy chooses.
#[derive(Clone, Copy, Debug)]
struct Order<'a> {
    last: &'a [&'a str],
    /// Among the others it takes the lowest ordinal first, and not the highest.
    ascends: bool,
    /// It answers "wait" for a pod that goes last while another is in flight.
    waits: bool,
}

impl Order<'_> {
    fn next(self, workload: &Workload, candidates: &[String]) -> Answer {
        let mut pods: Vec<&String> = candidates.iter().collect();
        if !self.ascends {
            pods.reverse();
        }
        match pods.iter().find(|pod| !self.last.contains(&pod.as_str())) {
            None if self.waits && !workload.in_flight.is_empty() => say(Verdict::Wait),
            pod => Answer { pod: Some(pod.unwrap_or(&pods[0]).to_string()), ..say(Verdict::Next) },
        }
    }
}

fn rolling(replicas: u32, policies: &[&str]) -> Stage {
    let mut stage = Stage::new(policies, Interfaces { removal: true, order: true, ..Interfaces::default() });
    stage.cluster.edit_set(|set| (set.replicas, set.strategy) = (replicas, Strategy::Rolling { partition: 0 }));
    stage.settle(&agreeable);
    stage.cluster.change_template("db-2".into());
    stage
}

/// The pods in the order in which they went.
fn roll(stage: &mut Stage, orders: &[Order]) -> Vec<String> {
    stage.settle(&|policy, question| match question {
        Question::Next { workload, candidates } => orders[policy.parse::<usize>().unwrap()].next(workload, candidates),
        _ => agreeable(policy, question),
    })
}

#[test]
fn a_pod_that_either_policy_puts_last_goes_last() {
    let pods = ["db-0", "db-1", "db-2", "db-3"];
    let subset = |bits: u8| -> Vec<&str> { (0..4).filter(|n| bits >> n & 1 == 1).map(|n| pods[n]).collect() };
    for (first, second, ascends) in (0..16).flat_map(|a| (0..16).flat_map(move |b| [(a, b, false), (a, b, true)])) {
        let lasts = [subset(first), subset(second), subset(first | second)];
        let orders =
            [Order { last: &lasts[0], ascends: false, waits: true }, Order { last: &lasts[1], ascends, waits: true }];
        let went = roll(&mut rolling(4, &["0", "1"]), &orders);
        assert!(
            went.len() == 4 && went.is_sorted_by_key(|pod| lasts[2].contains(&pod.as_str())),
            "{orders:?}: {went:?}"
        );
    }
}

#[test]
fn a_plugin_that_never_waits_keeps_its_leader_for_last_too() {
    for (leader, place) in ["db-0", "db-1", "db-2", "db-3"].into_iter().flat_map(|pod| [(pod, 0), (pod, 1)]) {
        let mut orders = [Order { last: &[], ascends: false, waits: true }; 2];
        orders[place] = Order { last: std::slice::from_ref(&leader), ascends: true, waits: false };
        let went = roll(&mut rolling(4, &["0", "1"]), &orders);
        assert_eq!(went.get(3).map(String::as_str), Some(leader), "{orders:?}: {went:?}");
    }
}

#[test]
fn opposite_orders_cost_a_few_questions_for_each_pod() {
    let mut stage = rolling(40, &["0", "1", "2"]);
    let order = |last, ascends| Order { last, ascends, waits: true };
    let went = roll(&mut stage, &[order(&["db-1"], false), order(&["db-38"], true), order(&[], false)]);
    assert!(went.len() == 40 && went[38..].iter().all(|pod| pod == "db-1" || pod == "db-38"), "{went:?}");
    let asked = stage.asked.iter().filter(|question| question.starts_with("1 next")).count();
    assert!(asked <= 5 * 40, "{asked}");
}

#[test]
fn either_policy_can_hold_the_rollout() {
    for verdict in [Verdict::Wait, Verdict::Failed] {
        let mut stage = rolling(2, &["a", "b"]);
        let plugin = |policy: &str, question: &Question| match question {
            Question::Next { .. } if policy == "b" => Answer::new(verdict, "no leader"),
            Question::Next { candidates, .. } => Answer { pod: candidates.last().cloned(), ..say(Verdict::Next) },
            _ => agreeable(policy, question),
        };
        assert!(stage.settle(&plugin).is_empty());
        assert_eq!(stage.cluster.guard.unwrap().summary(), "db-1 (rollout): b: no leader");
    }
}

#[test]
fn the_last_pod_of_a_recreate_does_not_wait_for_the_others_to_be_replaced() {
    let mut stage = Stage::deployment("web", 3, None);
    (stage.rules[0].name, stage.rules[0].abilities.order) = ("0".into(), true);
    stage.cluster.change_template("2".into());
    let went = roll(&mut stage, &[Order { last: &["web-2"], ascends: false, waits: true }]);
    assert_eq!(went, ["web-1", "web-0", "web-2"]);
}
