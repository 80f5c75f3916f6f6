use offramp_sdk::Phase;
use offramp_sdk::testing::{self, START, World};
use serde_json::{Value, json};

use super::*;

const STAYS: Result<Disposal> = Ok(Disposal::AskAgain(300_000));

fn pod(workload: &str) -> Pod {
    let labels = vec![(SCAN_NAME.into(), "cis".into()), ("workload".into(), workload.into())];
    Pod { labels, phase: Phase::Succeeded, ..testing::pod("cis-node-pod") }
}

/// A scan that ended at [`START`].
fn done() -> Value {
    json!({"metadata": {"name": "cis"}, "spec": {}, "status": {"phase": "DONE", "endTimestamp": "2030-01-01T00:00:00Z"}})
}

fn goes() -> Result<Disposal> {
    Ok(Disposal::delete("the ComplianceScan cis is DONE"))
}

fn review(scan: &Value, pod: &Pod) -> Result<Disposal> {
    let _world = World::new().object(scan::KIND, "cis", scan).enter();
    testing::policy::<ScanCleanup>("{}")?.review(pod)
}

#[test]
fn scanner_and_aggregator_pods_go_at_done_whatever_their_phase() {
    assert_eq!(review(&done(), &pod("aggregator")), goes());
    assert_eq!(review(&done(), &Pod { phase: Phase::Pending, ..pod("scanner") }), goes());
    assert_eq!(review(&json!({"status": {"phase": "DONE", "result": "ERROR"}}), &pod("scanner")), goes());
}

#[test]
fn other_pods_are_left_alone() {
    assert_eq!(review(&done(), &pod("resultserver")), Ok(Disposal::Keep));
    let nameless = Pod { labels: vec![("workload".into(), "scanner".into())], ..pod("scanner") };
    assert_eq!(review(&done(), &nameless), Ok(Disposal::Keep));
}

#[test]
fn a_succeeded_pod_stays_while_its_scan_runs() {
    for phase in ["PENDING", "LAUNCHING", "RUNNING", "AGGREGATING"] {
        assert_eq!(review(&json!({"status": {"phase": phase}}), &pod("scanner")), STAYS);
    }
    assert_eq!(review(&json!({"spec": {}}), &pod("scanner")), STAYS);
}

#[test]
fn debug_or_a_rescan_keeps_the_pods() {
    let (mut debug, mut rescan) = (done(), done());
    debug["spec"]["debug"] = json!(true);
    rescan["metadata"]["annotations"] = json!({"compliance.openshift.io/rescan": ""});
    assert_eq!(review(&debug, &pod("scanner")), STAYS);
    assert_eq!(review(&rescan, &pod("scanner")), STAYS);
}

#[test]
fn a_pod_newer_than_the_end_of_the_scan_stays() {
    assert_eq!(review(&done(), &Pod { created_at: START + 1000, ..pod("scanner") }), STAYS);
    assert_eq!(review(&done(), &Pod { created_at: START, ..pod("scanner") }), goes());
}

#[test]
fn a_scan_that_is_missing_or_cannot_be_read_keeps_the_pods() {
    let world = World::new().object(scan::KIND, "another", done()).enter();
    assert_eq!(ScanCleanup {}.review(&pod("scanner")), STAYS);
    drop(world);
    let error = ScanCleanup {}.review(&pod("scanner")).unwrap_err();
    assert!(error.to_string().starts_with("cannot read the ComplianceScan cis"), "{error}");
}

#[test]
fn a_garbled_end_time_is_an_error() {
    let mut random = fastrand::Rng::with_seed(820);
    for _ in 0..2000 {
        let mut time: Vec<char> = "2030-01-01T00:00:00Z".chars().collect();
        time[random.usize(..20)] = random.choice(['x', 'é', '\0', '/', '時']).unwrap();
        let mut scan = done();
        scan["status"]["endTimestamp"] = json!(String::from_iter(time));
        assert!(review(&scan, &pod("scanner")).is_err(), "{scan}");
    }
}
