use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::testing::{held, procedure, set};

#[test]
fn a_status_gives_the_policys_reason_before_the_hosts() {
    for (pods, verdict, event, status) in [
        ("uu", Verdict::Asking, None, "asking its policies"),
        ("du", Verdict::Wait, Some("Waiting"), "p: why"),
        ("uu", Verdict::Failed, Some("PolicyFailed"), "p failed: why"),
        ("du", Verdict::Go, Some("Waiting"), "waiting for the budget: maxUnavailable is 1, taken by db-0 (not ready)"),
        ("uu", Verdict::Go, None, "its policies agree; it may go"),
    ] {
        let (view, procedures) = (set(2, pods), vec![procedure(1, Cause::Eviction, verdict)]);
        let facts = Facts::unheard(&view, &Ledger { procedures, ..held() });
        assert_eq!(super::status::of(&facts, &facts.ledger.procedures[0]), (event, status.into()));
    }
}

#[test]
fn an_unknown_strategy_rolls_nothing_and_is_reported_once_a_pod_is_outdated() {
    for (pods, reports) in [("uu", 0), ("uo", 1)] {
        let mut view = set(2, pods);
        let spec = view.kind.set_mut().unwrap();
        (spec.strategy, spec.unknown_strategy) = (Strategy::OnDelete, Some("New".into()));
        view.rules[0].rolls_on_delete = true;
        let problems = super::problems::of(&Facts::unheard(&view, &held()), &[]);
        assert_eq!(problems.iter().filter(|it| it.contains("update strategy New")).count(), reports);
        assert_eq!(view.outdated_pods().count(), 0);
    }
}
