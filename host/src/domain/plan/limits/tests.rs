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
