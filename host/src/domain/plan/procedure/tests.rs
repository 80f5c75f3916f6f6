use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::testing::{held, procedure, set};

#[test]
fn a_scale_down_moves_on_with_its_pod_and_never_on_a_stored_go() {
    for (replicas, pods, phase, exit) in [
        (1, "uu", Phase::Preparing, None),
        (2, "uu", Phase::Finishing, Some(Exit::Unapproved)),
        (1, "ut", Phase::Leaving, Some(Exit::Unapproved)),
    ] {
        let (view, procedures) = (set(replicas, pods), vec![procedure(1, Cause::ScaleDown, Verdict::Go)]);
        let mut facts = Facts::unheard(&view, &Ledger { procedures, ..held() });
        super::advance(&mut facts, &mut Vec::new());
        assert_eq!(facts.ledger.procedures.first().map(|it| (it.phase(), it.exit())), Some((phase, exit)), "{pods}");
    }
}
