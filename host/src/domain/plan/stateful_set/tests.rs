use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::testing::{NOW, held, procedure, set};

#[test]
fn a_claim_is_due_to_go_only_if_the_host_saw_that_it_was() {
    use ClaimFate::{Deleted, Kept};
    for (deletes, seen, earlier, fate) in [
        (true, Some(4), None, Deleted),
        (false, Some(4), None, Kept),
        (true, Some(3), None, Kept),
        (true, None, None, Kept),
        (true, Some(4), Some(Kept), Kept),
        (false, Some(4), Some(Deleted), Kept),
    ] {
        let mut view = set(1, "uu");
        let spec = view.kind.set_mut().unwrap();
        (spec.claim_templates, spec.deletes_claims, spec.generation) = (vec!["data".into()], deletes, 5);
        let ordinals = Ordinals {
            set_generation: seen,
            claim_fates: earlier.map(|it| (1, it)).into_iter().collect(),
            ..Default::default()
        };
        let mut ledger = Ledger { ordinals, ..held() };
        super::settle_fates(&view, &mut ledger, &mut Vec::new());
        assert_eq!(ledger.ordinals.claim_fates, [(1, fate)].into(), "{deletes} {seen:?} {earlier:?}");
    }
}

#[test]
fn a_loss_stays_on_record_only_while_some_policy_is_in_force() {
    for has_gone in [false, true] {
        let mut view = set(1, "u");
        view.claims = Claims::from_iter([Claim { ordinal: 1, ..Claim::default() }]);
        let retired = has_gone.then(|| ("p".into(), NOW)).into_iter().collect();
        let ordinals = Ordinals { members: (0..2).collect(), ..Ordinals::default() };
        let mut facts = Facts::unheard(&view, &Ledger { ordinals, retired, ..held() });
        let lost = procedure(1, Cause::ScaleDown, Verdict::Done);
        assert_eq!(super::close_loss(&mut facts, &lost, &mut Vec::new()), has_gone);
    }
}

#[test]
fn a_pod_that_is_not_made_again_wakes_its_set_whatever_it_left_for() {
    for cause in [Cause::ScaleDown, Cause::Rollout, Cause::Eviction] {
        for (since, wakes) in [(NOW, false), (Time(NOW.0 - MINUTE), true)] {
            let mut view = set(2, "u-");
            let spec = view.kind.set_mut().unwrap();
            (spec.claim_templates, spec.deletes_claims) = (vec!["data".into()], true);
            let mut left = procedure(1, cause, Verdict::Done);
            left.begin_ending(EndStep::Leaving, Exit::Unapproved, since);
            let facts = Facts::unheard(&view, &Ledger { procedures: vec![left], ..held() });
            assert_eq!(super::may_be_overlooked(&facts, 1), wakes, "{cause} {since}");
        }
    }
}
