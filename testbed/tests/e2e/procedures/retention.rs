//! No volume goes that Kubernetes alone would have kept.

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained};

fn when_scaled(bed: &Bed, fate: &str) {
    let retention = json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": fate}});
    bed.patch("statefulsets", "db", &json!({"spec": retention}));
}

fn wait_until_seen(bed: &Bed) {
    let generation = bed.get("statefulsets", "db").unwrap()["metadata"]["generation"].take();
    eventually("the host has seen the set", || {
        bed.get("guards", "db").unwrap()["status"]["setGeneration"] == generation
    });
}

#[test]
fn a_set_that_was_shut_down_keeps_its_volumes_when_it_is_told_to_delete_them_on_scale_down() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).parallel(), "");
    bed.lend("revive");
    bed.scale("db", 0);
    ["db-0", "db-1"].iter().for_each(|pod| drop(bed.wait_for_status(pod, "shut down")));
    when_scaled(&bed, "Delete");
    wait_until_seen(&bed);
    assert!(bed.status_of("db-1").contains("shut down") && bed.names("pods").is_empty());

    // Starting it smaller has the other ordinal drained, and still keeps its volume.
    bed.scale("db", 1);
    bed.wait_for_event("the claims of db-1 are kept");
    eventually("nothing is left on record", || bed.status_of("db-1").is_empty());
    // The drain begins again if db-0, which is starting too, takes the budget first. No undo may follow the last one.
    let mut changes = app.lock().changes("db-1");
    changes.dedup();
    let again = ["POST /drain scale-down", "DELETE /drain scale-down"].repeat(changes.len().saturating_sub(2) / 2);
    assert_eq!(changes, [&["POST /drain shutdown"], &again[..], &["POST /drain scale-down"]].concat());
    assert!(bed.has_claim("data-db-0") && bed.has_claim("data-db-1"));
}

#[test]
fn a_held_pod_keeps_the_volume_that_was_to_be_kept_when_it_left_the_range() {
    for host_sees_it in [true, false] {
        let mut bed = Bed::start();
        let app = drained(&bed, Set::new("db", 2).parallel(), "");
        app.lock().pod("db-1").pending = 1;
        wait_until_seen(&bed);
        if host_sees_it {
            bed.scale("db", 1);
            assert_held(&bed, &app, "db-1");
        }
        bed.kill_host();
        bed.scale("db", 1);
        when_scaled(&bed, "Delete");
        eventually("the set's controller ties the claim to the pod", || bed.claim_owners("data-db-1") == ["Pod"]);

        bed.start_host();
        app.lock().pod("db-1").pending = 0;
        bed.wait_until_settled("db");
        eventually("the claim is safe from the collector", || bed.claim_owners("data-db-1").is_empty());
        assert!(bed.has_claim("data-db-1"));
    }
}

#[test]
fn a_retain_that_no_host_saw_keeps_the_volume() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 2).deleting_claims(), "");
    wait_until_seen(&bed);
    bed.kill_host();
    when_scaled(&bed, "Retain");
    bed.scale("db", 1);
    when_scaled(&bed, "Delete");
    bed.start_host();
    bed.wait_for_event("ClaimsKept db: the claims of db-1");
    bed.wait_until_settled("db");
    eventually("the claim is safe from the collector", || bed.claim_owners("data-db-1").is_empty());
    assert!(bed.has_claim("data-db-1"));
}

#[test]
fn changes_that_come_faster_than_the_host_plans_are_no_gap() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 5).parallel().deleting_claims(), "");
    // A call that hangs keeps the worker from looking.
    app.lock().pod("db-4").hang = true;
    bed.scale("db", 4);
    eventually("it is being asked", || !app.lock().calls.is_empty());
    (1..4).rev().for_each(|replicas| bed.scale("db", replicas));
    app.lock().pod("db-4").hang = false;
    eventually("the drained claims have gone", || (1..5).all(|n| !bed.has_claim(&format!("data-db-{n}"))));
}

#[test]
fn a_claim_that_another_controller_owns_stays_and_is_said_to() {
    let bed = Bed::start();
    crate::drained(&bed, Set::new("db", 2).deleting_claims(), "");
    let operator = bed.create("configmaps", &json!({"metadata": {"name": "operator"}}));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": operator["metadata"]["uid"], "controller": true});
    bed.patch("persistentvolumeclaims", "data-db-1", &json!({"metadata": {"ownerReferences": [owner]}}));
    bed.scale("db", 1);
    bed.wait_for_event("its claim data-db-1 stays, since ConfigMap operator controls that");
    bed.wait_until_settled("db");
    assert!(bed.has_claim("data-db-1") && bed.offramp("history").ok().contains("data-db-1 stays"));
}
