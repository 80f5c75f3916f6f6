//! Pods that a scale-up adds to a StatefulSet.

use super::stage::{Stage, agreeable, say};
use crate::domain::model::*;

fn pair() -> Stage {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, joining: true, ..Interfaces::default() });
    stage.settle(&agreeable);
    stage
}

fn never_joins(policy: &str, question: &Question) -> Answer {
    if matches!(question, Question::Join { .. }) { say(Verdict::Wait) } else { agreeable(policy, question) }
}

fn joins(stage: &Stage) -> usize {
    stage.asked.iter().filter(|question| question.contains("join")).count()
}

#[test]
fn only_a_pod_whose_ordinal_is_no_member_joins() {
    for (sizes, keeps_claims, wanted) in
        [(&[3][..], false, 1), (&[1, 2], false, 1), (&[3, 2, 3], true, 2), (&[0, 2], true, 0), (&[0, 2], false, 0)]
    {
        let mut stage = pair();
        stage.cluster.edit_set(|set| set.deletes_claims = !keeps_claims);
        for size in sizes {
            stage.settle_for(SECOND, &agreeable);
            stage.cluster.edit_set(|set| set.replicas = *size);
        }
        stage.settle_for(SECOND, &agreeable);
        assert_eq!((joins(&stage), stage.ledger().is_idle()), (wanted, true), "{sizes:?}");
        assert!(stage.ledger().history.iter().all(|past| past.cause != Cause::ScaleUp));
    }
}

#[test]
fn a_pod_that_has_not_joined_takes_the_budget_and_can_be_scaled_away() {
    let mut stage = pair();
    stage.cluster.edit_set(|set| set.replicas = 4);
    stage.settle(&never_joins);
    stage.cluster.admit("db-0", Cause::Deletion).unwrap_err();
    assert_eq!(stage.settle_for(MINUTE, &never_joins), [""; 0]);

    stage.cluster.edit_set(|set| set.replicas = 2);
    assert_eq!(stage.settle_for(MINUTE, &never_joins), ["db-3", "db-2", "db-0"]);
    assert!(stage.ledger().is_idle());
}
