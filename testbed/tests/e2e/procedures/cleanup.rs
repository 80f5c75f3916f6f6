//! "Delete this finished pod?"

use offramp_testbed::workloads::{Set, finished, lone_pod};
use offramp_testbed::{Bed, eventually, source};
use serde_json::{Value, json};

use crate::{assert_held, drained, guest};

fn scan(bed: &Bed, name: &str, spec: Value) {
    let (api_version, status) = ("compliance.openshift.io/v1alpha1", json!({"phase": "RUNNING"}));
    bed.create("compliancescans", &json!({"apiVersion": api_version, "kind": "ComplianceScan", "metadata": {"name": name}, "spec": spec, "status": status}));
    scanner(bed, name);
}

fn scanner(bed: &Bed, scan: &str) {
    bed.create("pods", &lone_pod(scan, json!({"workload": "scanner", "compliance.openshift.io/scan-name": scan})));
    bed.patch("pods", &format!("{scan}/status"), &finished("Succeeded", 0));
}

fn set_phase(bed: &Bed, scan: &str, phase: &str) {
    bed.patch("compliancescans", scan, &json!({"status": {"phase": phase}}));
}

fn batch_pod(bed: &Bed, name: &str, status: &Value) {
    bed.create("pods", &lone_pod(name, json!({"app": "batch"})));
    bed.patch("pods", &format!("{name}/status"), status);
}

fn finished_pods(more: &str) -> String {
    format!("module: bundled:finished-pods\nselector: {{matchLabels: {{app: batch}}}}\n{more}")
}

#[test]
fn scan_pods_go_at_done_and_stay_otherwise() {
    let bed = Bed::start();
    for (name, debug) in
        [("running", false), ("debugged", true), ("rescanned", false), ("done", false), ("last", false)]
    {
        scan(&bed, name, json!({"debug": debug}));
    }
    set_phase(&bed, "done", "DONE");
    bed.policy("scans", &std::fs::read_to_string(source("examples/scan-cleanup/policy.yaml")).unwrap());
    let denial = bed.wait_for_event("Warning PolicyFailed done:");
    assert!(bed.departures().is_empty(), "a pod went although its scan cannot be read");
    bed.follow_advice(&denial);
    bed.wait_until_gone("done");

    bed.patch(
        "compliancescans",
        "rescanned",
        &json!({"metadata": {"annotations": {"compliance.openshift.io/rescan": ""}}}),
    );
    // The next run's pod has the same name as the one that was just deleted.
    set_phase(&bed, "done", "RUNNING");
    scanner(&bed, "done");
    for name in ["debugged", "rescanned", "last"] {
        set_phase(&bed, name, "DONE");
    }
    bed.wait_until_gone("last");
    assert_eq!(bed.names("pods"), ["debugged", "done", "rescanned", "running"]);

    // By now every review has succeeded, so only the watch on scans can notice this.
    bed.patch("compliancescans", "debugged", &json!({"spec": {"debug": false}}));
    bed.wait_until_gone("debugged");
}

#[test]
fn finished_pods_go_when_their_time_comes_and_odd_ones_stay() {
    let bed = Bed::start();
    bed.policy("batch", &finished_pods("settings: {succeededAfter: 3s}"));
    batch_pod(&bed, "failed", &finished("Failed", 9999));
    bed.create("pods", &lone_pod("no-status", json!({"app": "batch"})));
    batch_pod(&bed, "bare", &json!({"status": {"phase": "Succeeded"}}));
    batch_pod(&bed, "timed", &finished("Succeeded", 0));
    bed.wait_for_event("CleanedUp timed");
    bed.wait_until_gone("bare");
    assert_eq!(bed.names("pods"), ["failed", "no-status"]);
    assert!(bed.host().metric(&["calls_total", "review"]) < 20.0, "it polls");
}

#[test]
fn a_policy_and_the_platform_each_limit_the_rate() {
    for (flags, limit) in [(&[][..], "maxDeletesPerMinute: 1"), (&["--max-deletes-per-minute=1"], "")] {
        let bed = Bed::with_flags(flags);
        (0..5).for_each(|n| batch_pod(&bed, &format!("job-{n}"), &finished("Succeeded", 60)));
        bed.policy("batch", &finished_pods(&format!("settings: {{succeededAfter: 1s}}\n{limit}")));
        eventually("all are judged", || bed.host().metric(&["calls_total", "verdict=\"delete\""]) >= 5.0);
        bed.wait_for_event("CleanedUp");
        assert_eq!(bed.names("pods").len(), 4);
    }
}

#[test]
fn a_job_keeps_its_outcome_under_a_policy_that_deletes_everything() {
    let bed = Bed::start();
    bed.try_policy("all", "selector: {matchLabels: {app: batch}}", Some(&guest("unruly-cleanup")));
    let template = lone_pod("", json!({"app": "batch"}));
    bed.create("jobs", &json!({"metadata": {"name": "once"}, "spec": {"backoffLimit": 0, "template": template}}));
    let pod = eventually("the Job has a pod", || bed.names("pods").pop());
    bed.create("pods", &lone_pod("marker", json!({"app": "batch"})));
    bed.wait_until_gone("marker");
    assert!(bed.uid(&pod).is_some(), "a Job's pod was deleted while it ran");

    bed.patch("pods", &format!("{pod}/status"), &finished("Succeeded", 0));
    bed.wait_until_gone(&pod);
    let status = eventually("the Job completes", || {
        Some(bed.get("jobs", "once")?["status"].take()).filter(|status| status["succeeded"] == 1)
    });
    assert!(status["failed"].is_null());
}

#[test]
fn cleanup_of_a_guarded_pod_goes_through_its_guard_and_lapses_with_its_verdict() {
    let bed = Bed::with_flags(&["--eviction-lapse=6s"]);
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 1;
    let selector = "selector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-1}}";
    bed.try_policy("all", &format!("{selector}\nsettings: {{do: delete}}"), Some(&guest("unruly-cleanup")));
    assert_held(&bed, &app, "db-1");
    assert_eq!(app.lock().changes("db-1"), ["POST /drain deletion"]);
    bed.delete("configmaps", "all");
    bed.wait_for_event("the deletion of db-1 is over: called-off");
    app.lock().pod("db-1").pending = 0;
    bed.try_policy("all", selector, Some(&guest("unruly-cleanup")));
    bed.wait_for_event("deleted db-1 for deletion");
}
