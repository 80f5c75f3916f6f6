//! Pods that are taken out of their Services.

use std::sync::Arc;

use super::stage::{Stage, agreeable, busy};
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::Failure;

fn web(replicas: u32) -> Stage {
    let (mut stage, labels) =
        (Stage::deployment("web", replicas, Some(0)), Labels::from([("app".into(), "web".into())]));
    stage.cluster.set.selector.match_labels.clone_from(&labels);
    stage.cluster.set.template_labels.clone_from(&labels);
    stage.cluster.pods.iter_mut().for_each(|pod| Arc::make_mut(pod).labels.extend(labels.clone()));
    (stage.rules[0].out_of_service, stage.neighbours.network) = (true, Some(stage.cluster.network()));
    stage
}

fn out_of_service(stage: &Stage) -> Vec<&str> {
    stage.cluster.pods.iter().filter(|pod| !pod.withheld.is_empty()).map(|pod| &*pod.name).collect()
}

#[test]
fn a_scale_down_that_is_partly_called_off_keeps_its_first_victim() {
    let mut stage = web(4);
    stage.rules[0].max_unavailable = MaxUnavailable::Pods(2);
    stage.cluster.edit_set(|set| set.replicas = 2);
    stage.run(&busy);
    assert_eq!(out_of_service(&stage), ["web-2", "web-3"]);

    stage.cluster.rolling.as_mut().unwrap().may_create = false;
    stage.cluster.edit_set(|set| set.replicas = 3);
    stage.run(&busy);
    assert_eq!(out_of_service(&stage), ["web-3"]);
    assert!(!stage.cluster.pod("web-2").unwrap().is_detached());
    assert_eq!(stage.settle_for(MINUTE, &agreeable), ["web-3"]);
}

#[test]
fn a_policy_is_asked_only_once_the_pod_is_out_or_the_api_server_has_long_refused() {
    let mut stage = web(2);
    stage.refuses = |action| matches!(action, Action::Withhold { .. }).then(|| Failure::Other("denied".into()));
    stage.cluster.edit_set(|set| set.replicas = 1);
    stage.settle_for(10 * SECOND, &busy);
    assert_eq!(stage.asked, [""; 0]);
    stage.settle_for(10 * SECOND, &busy);
    assert!(!stage.asked.is_empty() && stage.ledger().summary().contains("it cannot leave its Services: denied"));
}

#[test]
fn replaced_pods_drain_side_by_side_only_if_every_policy_says_so() {
    for (second_counts, draining) in [(false, 6), (true, 1)] {
        let mut stage = web(6);
        stage.rules[0].counts_replaced = false;
        stage.rules.push(Rule { name: "b".into(), counts_replaced: second_counts, ..Rule::default() });
        stage.cluster.change_template("2".into());
        stage.settle(&busy);
        assert_eq!(stage.draining().len(), draining);
    }
}
