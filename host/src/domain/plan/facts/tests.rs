use super::Facts;
use crate::domain::model::*;
use crate::domain::plan::testing::{held, procedure, set};

#[test]
fn a_policy_that_has_gone_holds_only_its_scale_downs() {
    let rolling = || vec![procedure(1, Cause::Rollout, Verdict::Wait)];
    for (pods, procedures, is_bound, holds) in [
        ("uu", vec![], false, false),
        ("uuu", vec![], true, true),
        ("oo", vec![], false, false),
        ("oo", rolling(), true, false),
    ] {
        let mut view = set(2, pods);
        view.rules[0].state = RuleState::Retired;
        let mut facts = Facts::unheard(&view, &Ledger { procedures, ..held() });
        super::settle(&mut facts);
        assert_eq!((facts.ledger.retired.contains_key("p"), facts.ledger.gates.holds), (is_bound, holds), "{pods}");
    }
}
