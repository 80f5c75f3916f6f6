use crate::domain::model::*;
use crate::domain::plan::testing::{deployment, held, procedure};

#[test]
fn the_victim_is_the_pod_in_hand_then_one_that_is_down_then_the_chosen_then_the_newest() {
    for (pods, pinned, chosen, victim) in [
        ("udu", Some(0), Some("db-2"), Some("db-0")),
        ("udu", None, Some("db-0"), Some("db-1")),
        ("uuu", None, Some("db-0"), Some("db-0")),
        ("uuu", None, None, Some("db-2")),
        ("utu", None, None, None),
    ] {
        let (view, procedures) =
            (deployment(2, pods), Vec::from_iter(pinned.map(|n| procedure(n, Cause::ScaleDown, Verdict::Wait))));
        let victims = super::victims(&view, &Ledger { procedures, ..held() }, chosen);
        assert_eq!(Vec::from_iter(victims.all.iter().map(|(pod, _)| &*pod.name)), Vec::from_iter(victim), "{pods}");
    }
}

#[test]
fn beginning_an_eviction_does_not_make_its_pod_the_victim_in_place_of_one_that_is_down() {
    let (view, procedures) = (deployment(2, "udu"), vec![procedure(0, Cause::Eviction, Verdict::Wait)]);
    assert_eq!(super::victims(&view, &Ledger { procedures, ..held() }, None).all[0].0.name, "db-1");
}
