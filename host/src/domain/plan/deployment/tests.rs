use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::testing::{NOW, deployment, held, procedure};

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

#[test]
fn beginning_an_eviction_does_not_make_its_pod_the_victim_in_place_of_one_that_is_down() {
    let (view, procedures) = (deployment(2, "udu"), vec![procedure(0, Cause::Eviction, Verdict::Wait)]);
    assert_eq!(super::victims(&view, &Ledger { procedures, ..held() }, None).all[0].0.name, "db-1");
}

fn changed(mut view: View, change: impl FnOnce(&mut Deployment)) -> View {
    let Kind::Deployment(deployment) = &mut view.kind else { unreachable!() };
    change(Arc::make_mut(deployment));
    view
}

#[test]
fn an_argo_rollout_is_never_replaced_first() {
    for (release, is_on) in [(None, true), (Some(Release::default()), false)] {
        let owner = Owner::of_apps("Deployment", "db", "");
        let view = changed(deployment(1, "u"), |it| (it.owner, it.release) = (owner, release));
        let facts = Facts::unheard(&view, &Ledger { replaces_first: true, ..held() });
        assert_eq!(super::replace_first::is_on(&facts), is_on);
    }
}

#[test]
fn a_paused_rollout_does_not_take_a_pod_that_was_detached_for_its_eviction() {
    for (paused, cause) in [(false, Some(Cause::Rollout)), (true, None)] {
        let mut view = changed(deployment(2, "u"), |it| {
            let set = |hash: &str, template| {
                let owner = Owner::of_apps("ReplicaSet", hash, hash);
                Arc::new(ReplicaSet { owner, hash: Some(hash.into()), replicas: 1, template, revision: template })
            };
            (it.paused, it.template, it.replica_sets) = (paused, 2, vec![set("old", 1), set("new", 2)]);
        });
        let labels = [(DETACHED.into(), "old".into())].into();
        let pod = Pod { labels, owners: vec![view.owner.clone()], ..Pod::clone(view.pod("db-0").unwrap()) };
        view.pods.put(pod.clone().into());
        let requests = vec![Request::new(&pod, Asker::Evictor, String::new(), NOW)];
        assert_eq!(super::victims(&view, &Ledger { requests, ..held() }, None).cause_of(&pod), cause);
    }
}
