//! A held set's claims follow its `whenDeleted`, and are left with no owner of the host's making.

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained, wait_for_anchors};

/// Leaves ordinal 2 lost, 1 held and 0 in range.
fn hold_a_scale_down(bed: &Bed, when_deleted: &str) {
    let retention = json!({"whenScaled": "Delete", "whenDeleted": when_deleted});
    let app = drained(bed, Set::new("db", 3).parallel().spec("persistentVolumeClaimRetentionPolicy", retention), "");
    ["db-1", "db-2"].iter().for_each(|pod| app.lock().pod(pod).pending = 1);
    bed.scale("db", 1);
    assert_held(bed, &app, "db-2");
    bed.destroy("db-2");
    assert_held(bed, &app, "db-1");
    eventually("the held claim has both owners", || bed.claim_owners("data-db-1") == ["Namespace", "Pod"]);
}

#[track_caller]
fn assert_claims_are_left_alone(bed: &Bed) {
    let claims = ["data-db-0", "data-db-1", "data-db-2"];
    eventually("they have no owner", || claims.iter().all(|claim| bed.claim_owners(claim).is_empty()));
    assert!(claims.iter().all(|claim| bed.has_claim(claim)));
}

#[test]
fn held_and_lost_claims_go_with_a_set_that_deletes_its_claims() {
    for what in [
        "statefulset/db",
        "statefulset/db --cascade=foreground",
        "configmap/db statefulset/db",
        "statefulset/db configmap/db",
    ] {
        let bed = Bed::start();
        hold_a_scale_down(&bed, "Delete");
        bed.kubectl(&format!("delete {what} --timeout=100s")).ok();
        eventually(&format!("the claims go with {what}"), || bed.names("persistentvolumeclaims").is_empty());
    }
}

#[test]
fn they_stay_if_the_set_orphans_them() {
    let bed = Bed::start();
    hold_a_scale_down(&bed, "Delete");
    bed.kubectl("delete statefulset db --cascade=orphan").ok();
    assert_claims_are_left_alone(&bed);
}

#[test]
fn they_stay_if_the_set_retains_them() {
    let bed = Bed::start();
    hold_a_scale_down(&bed, "Retain");
    bed.kubectl("delete statefulset/db configmap/db").ok();
    assert_claims_are_left_alone(&bed);
}

#[test]
fn a_foreground_delete_finishes_after_a_scale_down_that_no_host_saw() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 2).deleting_claims(), "");
    wait_for_anchors(&bed);
    bed.kill_host();
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    bed.kubectl("delete statefulset db --cascade=foreground --timeout=100s").ok();
    assert!(bed.has_claim("data-db-1"));
}

#[test]
fn one_of_a_set_that_deletes_its_claims_finishes_once_the_held_pod_is_released() {
    let mut bed = Bed::start();
    let retention = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    drained(&bed, Set::new("db", 2).spec("persistentVolumeClaimRetentionPolicy", retention), "");
    bed.kill_host();
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    bed.kubectl("delete statefulset db --cascade=foreground --wait=false").ok();
    bed.wait_until_gone("db-0");
    // The pod may go before the command has marked it, so this does not look at what it says.
    bed.offramp("release db-1");
    eventually("the set has gone", || bed.get("statefulsets", "db").is_none());
}

#[test]
fn a_set_whose_policy_has_gone_deletes_its_claims_by_itself_again() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 2).deleting_claims(), "");
    wait_for_anchors(&bed);
    bed.delete("configmaps", "db");
    eventually("the set is free", || bed.names("guards").is_empty());
    bed.scale("db", 1);
    eventually("the claim is collected", || !bed.has_claim("data-db-1"));
}
