use super::Facts;
use crate::domain::model::*;
use crate::domain::plan::testing::{NOW, deployment, held, procedure, set};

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

#[test]
fn a_ledger_that_lists_its_pods_by_name_still_tells_which_is_new() {
    let (view, mut left) = (deployment(3, "uuu"), procedure(7, Cause::Eviction, Verdict::Go));
    left.begin_ending(EndStep::Leaving, Exit::Agreed, NOW);
    let stored: Ledger = serde_json::from_str(r#"{"unselected": ["db-2"]}"#).unwrap();
    let gates = GateSpec { pods: vec!["db-0".into(), "db-7".into()], ..held().gates };
    let mut facts = Facts::unheard(&view, &Ledger { gates, procedures: vec![left], ..stored });
    super::settle(&mut facts);
    assert_eq!(facts.ledger.procedures[0].successor.as_deref(), Some("db-1"));
}
