//! No way of uninstalling costs an undrained volume.

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, ControlPlane, Setup, eventually};
use serde_json::json;

use crate::{assert_held, drained, wait_for_anchors};

/// The second is only queued.
const HELD_CLAIMS: [&str; 2] = ["data-db-2", "data-db-1"];

fn hold_a_scale_down(bed: &Bed) {
    let app = drained(bed, Set::new("db", 3).parallel().deleting_claims(), "");
    app.lock().pod("db-2").pending = 1;
    bed.scale("db", 1);
    assert_held(bed, &app, "db-2");
    eventually("the claims have a second owner", || {
        HELD_CLAIMS.iter().all(|it| bed.claim_owners(it) == ["Namespace", "Pod"])
    });
}

/// Waits until the garbage collector has dealt with them.
#[track_caller]
fn assert_claims_outlive_their_pods(bed: &Bed) {
    for claim in HELD_CLAIMS {
        eventually("it no longer hangs on its pod", || {
            // A refused controller backs off, and any change to its set wakes it.
            bed.patch("statefulsets", "db", &json!({"metadata": {"annotations": {"at": jiff::Timestamp::now()}}}));
            bed.get("pods", &claim["data-".len()..]).is_none() && !bed.claim_owners(claim).contains(&"Pod".into())
        });
        assert!(bed.has_claim(claim), "{claim} was deleted undrained");
    }
}

#[test]
fn helm_uninstall_during_a_held_scale_down_keeps_the_claims() {
    let plane = Some(ControlPlane::start());
    let mut bed =
        Bed::with(Setup { plane, cluster_wide: true, no_webhook: true, helm: Some("helm"), ..Setup::default() });
    hold_a_scale_down(&bed);
    bed.kill_host();
    bed.plane.helm("helm", "uninstall offramp -n offramp-system").ok();
    assert_claims_outlive_their_pods(&bed);
}

#[test]
fn deleting_the_manifests_during_a_held_scale_down_keeps_the_claims() {
    let bed = Bed::with(Setup { plane: Some(ControlPlane::start()), cluster_wide: true, ..Setup::default() });
    hold_a_scale_down(&bed);
    bed.plane.kubectl(&["delete", "--ignore-not-found", "-f-"], bed.manifests.as_bytes()).ok();
    assert_claims_outlive_their_pods(&bed);
}

#[test]
fn a_scale_down_that_is_called_off_takes_its_claims_from_their_pods() {
    let bed = Bed::start();
    hold_a_scale_down(&bed);
    bed.scale("db", 3);
    wait_for_anchors(&bed);
}

#[test]
fn deleting_the_manifests_after_a_scale_down_that_no_host_saw_keeps_the_claims() {
    let mut bed = Bed::with(Setup { plane: Some(ControlPlane::start()), cluster_wide: true, ..Setup::default() });
    drained(&bed, Set::new("db", 3).parallel().deleting_claims(), "");
    wait_for_anchors(&bed);
    bed.kill_host();
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    bed.plane.kubectl(&["delete", "--ignore-not-found", "-f-"], bed.manifests.as_bytes()).ok();
    assert_claims_outlive_their_pods(&bed);

    // The manual says how to take the owner off again.
    let uid = bed.kubectl(&format!("get namespace {} -o jsonpath={{.metadata.uid}}", bed.namespace)).ok();
    let patch = json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": uid}]}});
    bed.kubectl(&format!("patch pvc {} -p {patch}", HELD_CLAIMS.join(" "))).ok();
    assert!(HELD_CLAIMS.iter().all(|claim| bed.claim_owners(claim).is_empty() && bed.has_claim(claim)));
}

#[test]
fn the_documented_way_finishes_when_apps_will_neither_drain_nor_undo() {
    let bed = Bed::with(Setup { plane: Some(ControlPlane::start()), cluster_wide: true, ..Setup::default() });
    hold_a_scale_down(&bed);
    let web = drained(&bed, Set::new("web", 3), "");
    web.lock().pod("web-2").pending = 1;
    bed.set_image("web", "v2");
    assert_held(&bed, &web, "web-2");
    web.lock().pod("web-2").fail_with = Some(500);

    bed.plane.kubectl(&["delete", "configmaps", "-A", "-l", "offramp.dev/policy=true"], b"").ok();
    let released = bed.offramp("release --all -A").ok();
    assert!(released.contains("released shop/db-1, keeping data-db-1") && !released.contains("web-1"), "{released}");
    bed.plane.kubectl(&["wait", "--for=delete", "guards", "--all", "-A", "--timeout=110s"], b"").ok();
    assert_claims_outlive_their_pods(&bed);
    assert_eq!(bed.offramp("release --all").ok(), "no pod is being held\n");
    let deleted = bed.plane.kubectl(&["delete", "--ignore-not-found", "-f-"], bed.manifests.as_bytes());
    assert!(deleted.success && deleted.stderr.is_empty(), "{deleted:?}");
    bed.wait_until_settled("web");
}

#[test]
fn release_all_keeps_the_claims_of_a_scale_down_that_no_host_has_seen() {
    let mut bed = Bed::with(Setup { plane: Some(ControlPlane::start()), cluster_wide: true, ..Setup::default() });
    // The claims of such a set have no second owner ahead of time.
    let retention = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    drained(&bed, Set::new("db", 3).parallel().spec("persistentVolumeClaimRetentionPolicy", retention), "");
    bed.kill_host();
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    bed.offramp("release --all").ok();
    bed.plane.kubectl(&["delete", "--ignore-not-found", "-f-"], bed.manifests.as_bytes()).ok();
    assert_claims_outlive_their_pods(&bed);
}
