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
