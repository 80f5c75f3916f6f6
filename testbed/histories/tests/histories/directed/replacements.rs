//! A replacement that has to leave before its predecessor's procedure is over.

use super::stage::{Stage, agreeable, busy};
use crate::domain::model::*;

#[test]
fn a_predecessor_is_not_finished_while_its_replacement_is_being_drained() {
    for stays in [false, true] {
        let mut stage = Stage::deployment("web", 2, Some(0));
        stage.rules[0].max_unavailable = MaxUnavailable::Pods(2);
        stage.cluster.admit("web-0", Cause::Deletion).unwrap_err();
        assert_eq!(stage.run(&agreeable), ["web-0"]);
        stage.cluster.run("web-2", true);
        stage.cluster.edit_set(|set| set.replicas = 1);
        stage.run(&busy);
        assert_eq!(stage.cluster.guard.as_ref().unwrap().current("web-2").unwrap().phase(), Phase::Preparing);

        stage.cluster.remove("web-0");
        stage.run(&busy);
        stage.asked.retain(|question| question.contains("finish"));
        assert_eq!(stage.asked, [""; 0]);

        // It waits for the replacement, so it must not keep the budget from it.
        stage.rules[0].max_unavailable = MaxUnavailable::Pods(1);
        stage.cluster.edit_set(|set| set.replicas += u32::from(stays));
        stage.pass(MINUTE);
        assert_eq!(stage.settle(&agreeable).is_empty(), stays);
        stage.asked.retain(|question| question.contains("finish"));
        assert_eq!(
            stage.asked,
            if stays { ["a finish called-off", "a finish replaced"] } else { ["a finish left"; 2] }
        );
        assert!(stage.cluster.guard.unwrap().is_idle());
    }
}
