use super::{Stage, obstacle};
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::testing::{deployment, held, procedure, set};

#[test]
fn the_first_limit_that_applies_holds_the_first_pod() {
    for (view, busy, cause, hold) in [
        (set(2, "uu"), None, Cause::Eviction, None),
        (set(2, "ud"), None, Cause::Eviction, Some("maxUnavailable is 1, taken by db-1 (not ready)")),
        (set(2, "u-"), None, Cause::Eviction, Some("taken by 1 missing")),
        (set(2, "uu"), Some(1), Cause::Eviction, Some("taken by db-1")),
        (set(2, "dd"), None, Cause::Eviction, None),
        (deployment(2, "uud"), None, Cause::Eviction, None),
        (deployment(2, "ud"), None, Cause::Eviction, Some("taken by db-1 (not ready)")),
        (deployment(2, "uu"), None, Cause::Rollout, Some("2 of the Deployment's pods must keep serving")),
    ] {
        let procedures = Vec::from_iter(busy.map(|n| procedure(n, Cause::Deletion, Verdict::Wait)));
        let found = obstacle(
            &Facts::unheard(&view, &Ledger { procedures, ..held() }),
            view.pod("db-0").unwrap(),
            cause,
            Stage::Start,
        );
        let found = found.map(|hold| hold.to_string());
        assert!(
            found.as_ref().zip(hold).map_or(found.is_none() && hold.is_none(), |(it, end)| it.ends_with(end)),
            "{found:?}"
        );
    }
}

#[test]
fn of_two_sets_that_recreate_and_each_lack_a_pod_one_may_begin() {
    for (strategy, is_held) in [(Strategy::Recreate, false), (Strategy::Rolling { partition: 0 }, true)] {
        let short = |strategy| {
            let mut view = set(2, "o-");
            view.kind.set_mut().unwrap().strategy = strategy;
            view
        };
        let mut gone = Procedure { was_down: true, ..procedure(1, Cause::Rollout, Verdict::Go) };
        gone.begin_ending(EndStep::Leaving, Exit::Agreed, gone.since);
        let shared = vec![SharedBudget { policy: "p".into(), max_unavailable: 1, by_label: None }];
        let ledger = Ledger { shared, procedures: vec![gone], ..held() };
        let peer = Peer { view: short(strategy), ledger: ledger.clone(), policies: vec!["p".into()] };
        let view = View { peers: vec![peer], ..short(Strategy::Recreate) };
        let hold = obstacle(&Facts::unheard(&view, &ledger), view.pod("db-0").unwrap(), Cause::Rollout, Stage::Start);
        assert_eq!(hold.is_some(), is_held, "{hold:?}");
    }
}
