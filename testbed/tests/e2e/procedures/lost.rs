//! Ordinals that leave the range with no "go".

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained};

/// Scales 2 → 1, and returns once `db-1`'s claim is tied to it.
fn hold_the_last_pod(bed: &Bed) -> Shared<Drain> {
    let app = drained(bed, Set::new("db", 2).deleting_claims(), "");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(bed, &app, "db-1");
    // The host adds one owner and the set's controller the other, in either order.
    eventually("the claim has both owners", || bed.claim_owners("data-db-1") == ["Namespace", "Pod"]);
    app
}

fn claim(bed: &Bed) -> serde_json::Value {
    bed.get("persistentvolumeclaims", "data-db-1").expect("the claim")
}

/// Waits until the garbage collector has dealt with the pod's dependants, by giving it one more.
fn lose_the_pod(bed: &Bed) {
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "db-1", "uid": bed.uid("db-1")});
    bed.create("configmaps", &json!({"metadata": {"name": "canary", "ownerReferences": [owner]}}));
    bed.destroy("db-1");
    eventually("the collector has run", || bed.get("configmaps", "canary").is_none());
}

#[test]
fn the_claim_survives_with_the_host_down_and_the_pod_is_brought_back_to_drain() {
    let mut bed = Bed::start();
    let app = hold_the_last_pod(&bed);
    let volume = claim(&bed)["metadata"]["uid"].take();
    bed.lend("revive");
    bed.kill_host();
    let as_collector =
        "delete pvc data-db-1 --dry-run=server --as=system:serviceaccount:kube-system:generic-garbage-collector";
    assert!(bed.kubectl(as_collector).err().contains("Offramp keeps this claim"));
    lose_the_pod(&bed);
    assert!(bed.has_claim("data-db-1"));

    bed.start_host();
    bed.wait_for_event("Revived db:");
    eventually("it is being drained again", || app.lock().changes("db-1").len() >= 2);
    assert_eq!(claim(&bed)["metadata"]["uid"], volume);
    assert!(bed.host().metric(&["finish", "done"]) > 0.0, "the plugin was not told");
    app.lock().pod("db-1").pending = 0;
    eventually("the drained claim is collected", || !bed.has_claim("data-db-1"));
    eventually("nothing is left on record", || bed.status_of("db-1").is_empty());
}

#[test]
fn without_the_right_it_says_what_was_left_and_scaling_back_up_works() {
    let bed = Bed::start();
    let app = hold_the_last_pod(&bed);
    let volume = claim(&bed)["metadata"]["uid"].take();
    lose_the_pod(&bed);
    let status = bed.wait_for_status("db-1", "has not lent pod creation");
    assert!(
        status.contains("undrained") && status.contains("data-db-1") && status.contains("offramp release db-1"),
        "{status}"
    );
    bed.wait_for_event("Warning Lost db:");
    assert!(bed.host().metric(&["finish", "done"]) > 0.0, "the plugin was not told");

    bed.scale("db", 2);
    bed.wait_until_settled("db");
    eventually("the drain is undone", || {
        app.lock().changes("db-1") == ["POST /drain scale-down", "DELETE /drain scale-down"]
    });
    assert_eq!(claim(&bed)["metadata"]["uid"], volume);
}

#[test]
fn a_pod_that_was_restarting_when_replicas_dropped_is_lost_too() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).deleting_claims(), "");
    bed.node.state().lingering.insert("db-1".into());
    bed.set_image("db", "v2");
    bed.wait_for_event("deleted db-1 for rollout");
    bed.scale("db", 1);
    eventually("the claim belongs to the pod", || bed.claim_owners("data-db-1").contains(&"Pod".into()));
    bed.node.state().lingering.clear();
    let status = bed.wait_for_status("db-1", "has not lent pod creation");
    assert!(bed.has_claim("data-db-1"));

    // Otherwise db-0 could take the budget from the revived pod, whose drain would begin again.
    bed.wait_for_history("db", "db-0", "replaced");
    bed.follow_advice(&status);
    eventually("it is drained, and its claim collected", || !bed.has_claim("data-db-1"));
    assert_eq!(app.lock().distinct_changes("db-1"), ["POST /drain rollout", "POST /drain scale-down"]);
    bed.wait_until_settled("db");
}

#[test]
fn deleting_the_policy_does_not_hand_an_undrained_claim_to_the_collector() {
    let mut bed = Bed::start();
    hold_the_last_pod(&bed);
    bed.kill_host();
    lose_the_pod(&bed);
    bed.delete("configmaps", "db");
    bed.start_host();
    eventually("the set is free", || bed.names("guards").is_empty());
    assert!(bed.has_claim("data-db-1") && claim(&bed)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn a_held_claim_is_kept_or_freed_by_flag_with_no_host() {
    for (flag, kept) in [("keep", true), ("delete", false)] {
        let mut bed = Bed::start();
        hold_the_last_pod(&bed);
        bed.lend("revive");
        bed.kill_host();
        lose_the_pod(&bed);
        assert!(bed.offramp("release db-1").err().contains("--claims keep or --claims delete"));
        bed.offramp(&format!("release db-1 --claims {flag}")).ok();
        assert_eq!(bed.has_claim("data-db-1"), kept);

        bed.start_host();
        bed.wait_for_event("LeftUndrained");
        assert!(bed.get("pods", "db-1").is_none() && bed.status_of("db-1").is_empty());
        assert_eq!(bed.has_claim("data-db-1"), kept);
    }
}

#[test]
fn ephemeral_volumes_are_unaffected() {
    let bed = Bed::start();
    let mut set = Set::new("db", 1).deleting_claims();
    let template = json!({"spec": set.0["spec"]["volumeClaimTemplates"][0]["spec"]});
    set.0["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]);
    drained(&bed, set, "");
    let scratch = || bed.get("persistentvolumeclaims", "db-0-scratch").map(|mut claim| claim["metadata"]["uid"].take());
    let first = eventually("it has its claim", scratch);
    bed.set_image("db", "v2");
    eventually("the replacement has its own", || scratch().is_some_and(|now| now != first));
}

#[test]
fn a_pod_that_dies_as_its_scale_down_is_called_off_is_made_again() {
    let mut bed = Bed::start();
    let retention = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    drained(&bed, Set::new("db", 2).spec("persistentVolumeClaimRetentionPolicy", retention), "");
    let volume = claim(&bed)["metadata"]["uid"].take();
    bed.kill_host();
    bed.scale("db", 1);
    eventually("the pod owns its claim", || bed.claim_owners("data-db-1") == ["Pod"]);
    lose_the_pod(&bed);
    bed.scale("db", 2);
    bed.wait_for_generation("db");
    assert_eq!(bed.uid("db-1"), None, "the controller made the pod though its claim was another's");

    bed.start_host();
    bed.wait_until_settled("db");
    assert_eq!(claim(&bed)["metadata"]["uid"], volume);
    let is_woken = |pod: &serde_json::Value| !pod["metadata"]["annotations"]["offramp.dev/woken"].is_null();
    eventually("no pod is left annotated", || !bed.list("pods").iter().any(is_woken));
}

/// An ordered set's controller does nothing for the claims of an unready pod, and here no pod is left to wake it by.
#[test]
fn an_unready_pod_whose_scale_down_is_called_off_gives_its_claim_back() {
    for (when_deleted, owner) in [("Retain", "Namespace"), ("Delete", "StatefulSet")] {
        let bed = Bed::start();
        let retention = json!({"whenScaled": "Delete", "whenDeleted": when_deleted});
        let app = drained(&bed, Set::new("db", 1).spec("persistentVolumeClaimRetentionPolicy", retention), "");
        let volume = || bed.get("persistentvolumeclaims", "data-db-0").expect("the claim")["metadata"]["uid"].take();
        let first = volume();
        app.lock().pod("db-0").pending = 1;
        bed.scale("db", 0);
        assert_held(&bed, &app, "db-0");
        eventually("the claim has both owners", || bed.claim_owners("data-db-0") == ["Namespace", "Pod"]);
        bed.crash("db-0");

        bed.scale("db", 1);
        eventually("the claim has its usual owner", || bed.claim_owners("data-db-0") == [owner]);
        bed.destroy("db-0");
        bed.wait_until_settled("db");
        assert_eq!(volume(), first);
    }
}
