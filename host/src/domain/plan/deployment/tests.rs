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
