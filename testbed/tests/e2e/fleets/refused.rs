//! kubectl carries on after an error, so a first policy that is refused must still hold what comes with it.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};

use crate::{apply, config_map};

fn typo() -> String {
    drain_policy("db", "").replace("ready:", "raedy:")
}

fn scale_down_beside_a_typo(bed: &Bed) -> Shared<Drain> {
    let app = bed.deploy(Set::new("db", 2).deleting_claims(), Drain::new());
    let objects = [config_map("db", &typo()), Set::new("db", 1).deleting_claims().0];
    let refusal = apply(bed, "--server-side --force-conflicts", &objects).err();
    assert!(refusal.contains("raedy") && refusal.contains("is held until it is fixed"), "{refusal}");
    assert!(bed.wait_for_status("db-1", "policy db was refused").contains("raedy"));
    app
}

/// The selector leaves the held list when the time for new departures is over.
fn wait_out_the_refusal(bed: &Bed) {
    eventually("its selector is off the list", || {
        bed.get("guards", "pods.held").is_none_or(|list| list["spec"]["policies"] == serde_json::json!([]))
    });
}

#[test]
fn the_scale_down_waits_for_the_fix_under_whatever_name() {
    let mut bed = Bed::start();
    let app = scale_down_beside_a_typo(&bed);
    wait_out_the_refusal(&bed);
    bed.restart_host();
    bed.evict("db-0").unwrap_err();
    bed.wait_for_status("db-0", "policy db was refused");
    assert!(bed.departures().is_empty());

    bed.policy("db-v2", &drain_policy("db", ""));
    eventually("its claim is collected", || !bed.has_claim("data-db-1"));
    assert_eq!(app.lock().changes("db-1"), ["POST /drain scale-down"]);
}

#[test]
fn a_release_ends_the_wait_and_keeps_the_claim() {
    for what in ["db-1", "statefulset/db"] {
        let bed = Bed::start();
        scale_down_beside_a_typo(&bed);
        assert!(bed.offramp(&format!("release {what}")).ok().contains("keeping data-db-1"));
        bed.wait_until_gone("db-1");
        eventually("nothing is left", || bed.names("guards").is_empty());
        eventually("the collector is done with it", || !bed.claim_owners("data-db-1").iter().any(|it| it == "Pod"));
        assert!(bed.has_claim("data-db-1"));
    }
}

#[test]
fn a_refusal_says_so_if_it_can_hold_nothing() {
    let bed = Bed::start();
    let refusal =
        apply(&bed, "", &[config_map("db", &drain_policy("db", "").replace("matchLabels", "matchLabel"))]).err();
    assert!(refusal.contains("this version holds no pod"), "{refusal}");
}

#[test]
fn a_rollout_goes_ahead_once_the_workload_is_released_or_the_fix_only_observes() {
    for releases in [true, false] {
        let bed = Bed::start();
        bed.deploy(Set::new("db", 2), Drain::new());
        apply(&bed, "", &[config_map("db", &typo())]).err();
        bed.set_image("db", "v2");
        bed.wait_for_status("db-1", "policy db was refused");
        match releases {
            true => assert!(bed.offramp("release statefulset/db").ok().contains("no longer waits")),
            false => bed.policy("db", &drain_policy("db", "mode: observe")),
        }
        bed.wait_until_settled("db");
    }
}

#[test]
fn with_no_departure_the_hold_ends_by_itself() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 2), Drain::new());
    apply(&bed, "", &[config_map("db", &typo())]).err();
    assert_eq!(bed.guards(), ["db"]);
    eventually("nothing is left", || bed.names("guards").is_empty());
    bed.scale("db", 1);
    bed.wait_until_gone("db-1");
}

#[test]
fn a_refused_edit_promises_no_hold_since_the_version_before_stays_in_force() {
    let bed = Bed::start();
    crate::drained(&bed, Set::new("db", 2), "");
    let refusal = apply(&bed, "", &[config_map("db", &drain_policy("db", "raedy: true"))]).err();
    assert!(refusal.contains("raedy") && !refusal.contains("is held until it is fixed"), "{refusal}");
}
