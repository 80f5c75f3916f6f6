use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::testing::{NOW, held, set};

#[test]
fn a_pod_is_due_for_each_of_its_causes_and_the_most_urgent_come_first() {
    for (replicas, pods, evicted, due) in [
        (2, "uu", None, ""),
        (1, "udut", None, "db-1 scale-down, db-2 scale-down"),
        (2, "ooo", None, "db-2 scale-down, db-1 rollout, db-0 rollout"),
        (2, "oo", Some(0), "db-0 eviction, db-1 rollout, db-0 rollout"),
        (1, "uu", Some(1), "db-1 scale-down"),
    ] {
        let view = set(replicas, pods);
        let requests =
            Vec::from_iter(evicted.map(|n| Request::new(view.pod_at(n).unwrap(), Asker::Evictor, String::new(), NOW)));
        let found = super::due_pods(&Facts::unheard(&view, &Ledger { requests, ..held() }), || true);
        assert_eq!(Vec::from_iter(found.map(|it| format!("{} {}", it.pod.name, it.cause))).join(", "), due);
    }
}

/// The ledger of a set of one pod, once the host has heard at `NOW` that its node dies.
fn settled(view: &mut View, ledger: &Ledger, dies_in: Millis, notice: Option<Millis>) -> Ledger {
    view.pods.put(Pod { node: Some("a".into()), ..Pod::clone(view.pod("db-0").unwrap()) }.into());
    let death = NodeDeath { at: NOW + dies_in, noticed_at: NOW, notice };
    view.neighbours.dying = Some(Arc::new([("a".into(), death)].into()));
    let mut facts = Facts::unheard(view, ledger);
    super::settle(&mut facts, &mut Vec::new());
    facts.ledger
}

#[test]
fn the_ceiling_on_evictions_counts_only_from_an_evictors_request() {
    let mut view = View { max_eviction_hold: Some(MINUTE), ..set(1, "u") };
    let mut ledger = settled(&mut view, &held(), 10 * MINUTE, None);
    view.now = NOW + 5 * MINUTE;
    assert!(!Facts::unheard(&view, &ledger).is_overdue("db-0"));
    ledger.requests[0].repeat(&Request::new(view.pod("db-0").unwrap(), Asker::Evictor, "kured".into(), view.now));
    assert!(!Facts::unheard(&view, &ledger).is_overdue("db-0"));
    view.now = NOW + 7 * MINUTE;
    assert!(Facts::unheard(&view, &ledger).is_overdue("db-0"));
}

#[test]
fn an_earlier_death_stands_only_if_it_was_reckoned_from_the_same_taint() {
    let (short, long) = (Some(2 * MINUTE), Some(10 * MINUTE));
    for (earlier, dies_in) in [(long, 2 * MINUTE), (short, 10 * MINUTE), (None, 10 * MINUTE)] {
        let mut view = set(1, "u");
        let ledger = settled(&mut view, &held(), 2 * MINUTE, earlier);
        let ledger = settled(&mut view, &ledger, 10 * MINUTE, long);
        assert_eq!(ledger.last_call("db-0").unwrap().node_dies_at, NOW + dies_in, "{earlier:?}");
    }
}
