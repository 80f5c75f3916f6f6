//! What becomes of claims when the host misses changes, or the set stops being held.

use super::stage::{Stage, agreeable, say};
use crate::domain::model::*;
use crate::domain::plan::hand_back;

type Edit = fn(&mut Set);

/// Three pods that the host has seen under `whenScaled: Delete`.
fn held(takes_claims_along: bool) -> Stage {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
    stage.cluster.edit_set(|set| (set.replicas, set.takes_claims_along) = (3, takes_claims_along));
    stage.settle(&agreeable);
    stage
}

fn restart_host(stage: &mut Stage) {
    (stage.driver, stage.cluster.set.watched) = Default::default();
}

fn anchors(stage: &Stage) -> Vec<Anchor> {
    stage.cluster.claims.iter().map(|claim| claim.anchor).collect()
}

#[test]
fn claims_go_only_if_no_retain_can_have_been_missed() {
    let [retain, delete, to_2, to_1]: [Edit; 4] =
        [|it| it.deletes_claims = false, |it| it.deletes_claims = true, |it| it.replicas = 2, |it| it.replicas = 1];
    // The edits that the host is down for, those that only its watch sees, and how many claims are then spared.
    let cases: [(&[Edit], &[Edit], usize); 8] = [
        (&[to_1], &[], 0),
        (&[], &[to_2, to_1], 0),
        (&[to_2], &[to_1], 0),
        (&[], &[retain, delete, to_1], 0),
        (&[retain, delete], &[to_1], 0),
        (&[], &[retain, to_2, delete, to_1], 1),
        (&[retain, to_1, delete], &[], 2),
        (&[to_2, to_1], &[], 2),
    ];
    for (case, (missed, watched, spared)) in cases.into_iter().enumerate() {
        let mut stage = held(false);
        missed.iter().for_each(|edit| stage.cluster.edit_set(edit));
        restart_host(&mut stage);
        watched.iter().for_each(|edit| stage.cluster.edit_set(edit));
        assert_eq!(stage.settle(&agreeable), ["db-2", "db-1"]);
        assert_eq!(stage.cluster.claims.len(), 1 + spared, "case {case}");
        assert_eq!(stage.told.contains(&"ClaimsKept"), spared > 0, "case {case}");
    }
}

#[test]
fn a_scale_down_that_an_earlier_release_was_holding_still_frees_its_claim() {
    let mut stage = Stage::scaling_down(&["a"]);
    stage.run(&|_, _| say(Verdict::Wait));
    stage.cluster.guard.as_mut().unwrap().ordinals.set_generation = None;
    restart_host(&mut stage);
    stage.pass(MINUTE);
    stage.settle(&agreeable);
    assert_eq!(stage.cluster.claims.len(), 1);
}

#[test]
fn a_pod_that_dies_unseen_is_lost_though_its_claim_no_longer_names_it() {
    let mut stage = held(false);
    stage.cluster.edit_set(|set| set.replicas = 2);
    while stage.cluster.reconcile().is_some() {}
    stage.cluster.remove("db-2");
    while stage.cluster.reconcile().is_some() {}
    assert!(stage.cluster.claims[2].pod_owner.is_none());
    restart_host(&mut stage);
    stage.settle(&agreeable);
    assert_eq!(stage.asked, ["a finish lost"]);
    assert_eq!(stage.cluster.guard.unwrap().procedures[0].phase(), Phase::Lost);
}

#[test]
fn a_set_that_is_no_longer_held_has_its_claims_to_itself() {
    for loses_guard in [false, true] {
        let mut stage = held(false);
        assert_eq!(anchors(&stage), [Anchor::Lasting; 3]);
        stage.cluster.terminate("db-0", &stage.cluster.pod("db-0").unwrap().uid.clone()).unwrap();
        stage.rules.clear();
        stage.cluster.guard.take_if(|_| loses_guard);
        stage.run(&agreeable);
        assert!(anchors(&stage) == [Anchor::None; 3] && stage.cluster.guard.is_none());
    }
}

#[test]
fn held_and_lost_claims_go_with_their_set_unless_something_says_otherwise() {
    let mut stage = held(true);
    stage.cluster.edit_set(|set| set.replicas = 1);
    stage.run(&|_, _| say(Verdict::Wait));
    stage.cluster.remove("db-2");
    stage.run(&|_, _| say(Verdict::Wait));
    assert_eq!(anchors(&stage), [Anchor::None, Anchor::UntilSetGoes, Anchor::UntilSetGoes]);

    let (set, claim, pod) = (&stage.cluster.set, &stage.cluster.claims[1], &**stage.cluster.pod("db-1").unwrap());
    assert!(hand_back(set, claim, Some(pod)).is_some() && hand_back(set, &stage.cluster.claims[2], None).is_some());
    for set in [Set { orphans: true, ..set.clone() }, Set { takes_claims_along: false, ..set.clone() }] {
        assert_eq!(hand_back(&set, claim, Some(pod)), None);
    }
    for claim in [Claim { anchor: Anchor::Lasting, ..claim.clone() }, Claim { kept: Some("u".into()), ..claim.clone() }]
    {
        assert_eq!(hand_back(set, &claim, Some(pod)), None);
    }
    let successors = Pod { owners: vec![Owner { uid: "new".into(), ..set.owner() }], ..pod.clone() };
    assert_eq!(hand_back(set, claim, Some(&successors)), None);
}
