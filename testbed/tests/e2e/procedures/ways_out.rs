//! What a person can do about a pod that is stuck.

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained};

fn stuck(bed: &Bed, more: &str) -> offramp_standins::Shared<offramp_standins::drain::Drain> {
    let app = drained(bed, Set::new("db", 2).deleting_claims(), more);
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    app
}

#[test]
fn release_lets_one_pod_go_keeps_its_claim_and_leaves_an_event() {
    for host_runs in [true, false] {
        let mut bed = Bed::start();
        bed.lend("revive");
        let app = stuck(&bed, "");
        assert_held(&bed, &app, "db-1");
        if !host_runs {
            bed.kill_host();
        }
        assert_eq!(bed.offramp("release db-1").ok(), "released db-1, keeping data-db-1\n");
        bed.wait_until_gone("db-1");
        bed.wait_for_event("Warning Released db: admin released db-1");
        if !host_runs {
            bed.start_host();
        }
        bed.wait_for_event("LeftUndrained");
        assert!(bed.has_claim("data-db-1") && bed.get("pods", "db-1").is_none());
    }
}

#[test]
fn the_annotation_releases_only_the_pod_whose_uid_it_holds() {
    let mut bed = Bed::start();
    let app = stuck(&bed, "");
    bed.kubectl("annotate pod db-1 offramp.dev/released=true").ok();
    assert_held(&bed, &app, "db-1");
    bed.kill_host();
    bed.kubectl(&format!("annotate --overwrite pod db-1 offramp.dev/released={}", bed.uid("db-1").unwrap())).ok();
    bed.wait_until_gone("db-1");
}

#[test]
fn a_released_pod_can_be_evicted() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 1;
    bed.evict("db-0").unwrap_err();
    bed.offramp("release db-0").ok();
    bed.evict("db-0").unwrap();
    eventually("its replacement is ready", || {
        bed.departures().len() == 1 && bed.uid("db-0").is_some() && bed.is_ready("db-0")
    });
    assert_eq!(bed.evict("db-0").unwrap_err().0, 429, "the release outlived its pod");
}

#[test]
fn with_no_host_one_workload_or_a_whole_namespace_can_be_freed() {
    let mut bed = Bed::start();
    for name in ["first", "second"] {
        drained(&bed, Set::new(name, 2), "");
    }
    crate::web(&bed, 2, json!({}), "");
    assert!(bed.offramp("release statefulset/first").err().contains("a host is running"));
    bed.kill_host();
    bed.set_image("first", "v2");
    bed.scale("second", 1);
    bed.scale_deployment("web", 1);
    bed.wait_for_refusal("first");

    bed.offramp("release statefulset/first").ok();
    bed.wait_until_settled("first");
    bed.evict("first-0").unwrap();
    assert_eq!(bed.pods_of("web").len(), 2);
    bed.offramp("release deployment/web").ok();
    bed.wait_for_pods("web", 1);
    assert!(bed.uid("second-1").is_some());

    bed.kubectl("delete guard pods.held").ok();
    bed.wait_until_gone("second-1");
    bed.start_host();
    bed.wait_until_held("first");
}

#[test]
fn freeing_a_set_that_no_host_has_seen_keeps_the_claims_of_its_held_pods() {
    let mut bed = Bed::start();
    bed.policy("db", &drain_policy("db", ""));
    bed.kill_host();
    bed.deploy(Set::new("db", 3).deleting_claims(), offramp_standins::drain::Drain::new());
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    assert!(bed.offramp("release statefulset/db").ok().contains("keeping data-db-1, data-db-2"));
    bed.wait_for_event("admin released StatefulSet db");
    bed.wait_until_gone("db-1");
    for claim in ["data-db-1", "data-db-2"] {
        eventually("the collector is done with it", || bed.claim_owners(claim) == ["Namespace"]);
    }
}

#[test]
fn a_release_that_a_running_host_turns_down_leaves_the_claim_to_go() {
    let bed = Bed::start();
    let app = stuck(&bed, "");
    assert_held(&bed, &app, "db-1");
    assert!(bed.offramp("release statefulset/db").err().contains("a host is running"));
    assert_held(&bed, &app, "db-1");
    app.lock().pod("db-1").pending = 0;
    eventually("its claim is collected", || !bed.has_claim("data-db-1"));
}

#[test]
fn a_paused_policy_holds_and_starts_nothing() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "mode: paused");
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "policy db is paused");
    bed.wait_for_refusal("db");
    assert!(app.lock().calls.is_empty() && bed.departures().is_empty());
    bed.policy("db", &drain_policy("db", ""));
    bed.wait_until_gone("db-1");
}

#[test]
fn a_paused_host_holds_and_cleans_up_nothing() {
    let mut bed = Bed::with_flags(&["--paused"]);
    let app = drained(&bed, Set::new("db", 2), "");
    bed.create("pods", &offramp_testbed::workloads::lone_pod("job", json!({"app": "batch"})));
    bed.patch("pods", "job/status", &offramp_testbed::workloads::finished("Succeeded", 60));
    bed.policy(
        "batch",
        "module: bundled:finished-pods\nselector: {matchLabels: {app: batch}}\nsettings: {succeededAfter: 1s}",
    );
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "paused");
    assert_eq!(bed.offramp("status").ok().matches("Paused").count(), 2);
    assert!(app.lock().calls.is_empty() && bed.departures().is_empty());

    bed.host_flags.pop();
    bed.restart_host();
    bed.wait_until_gone("db-1");
    bed.wait_until_gone("job");
}

#[test]
fn a_deadline_only_warns_by_default() {
    let bed = Bed::start();
    let app = stuck(&bed, "deadline: {after: 1s}");
    bed.wait_for_event("Warning DeadlinePassed db:");
    assert_held(&bed, &app, "db-1");
}

#[test]
fn a_deadline_that_releases_lets_the_pod_go_and_keeps_its_claim() {
    let bed = Bed::start();
    bed.lend("revive");
    stuck(&bed, "deadline: {after: 2s, then: release}");
    assert!(bed.wait_for_event("deleted db-1").contains("its deadline passed"));
    bed.wait_for_event("LeftUndrained");
    assert!(bed.has_claim("data-db-1") && bed.get("pods", "db-1").is_none());
}

#[test]
fn status_shows_progress_as_text_as_json_and_as_it_changes() {
    let bed = Bed::start();
    let app = stuck(&bed, "");
    let watch = offramp_testbed::Process::spawn(bed.offramp_command("status --watch"), &bed.file("watch.log"));
    eventually("it shows the wait", || watch.log().contains("1 job left"));
    let status: serde_json::Value = serde_json::from_str(&bed.offramp("status -o json").ok()).unwrap();
    assert_eq!(status["guards"][0]["procedures"][0]["cause"], "scale-down");
    assert_eq!(status["policies"][0]["state"], "Enforcing");
    assert!(bed.kubectl("get guards").ok().contains("db-1 (scale-down): db:"));
    app.lock().pod("db-1").pending = 0;
    eventually("it shows the end", || watch.log().contains("Nothing is leaving"));
}

#[test]
fn a_release_that_finds_no_cause_lapses() {
    let bed = Bed::with_flags(&["--eviction-lapse=1s"]);
    let app = drained(&bed, Set::new("db", 2), "");
    bed.offramp("release db-1").ok();
    bed.wait_for_event("ReleaseLapsed db-1");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
}

#[test]
fn a_pod_under_repair_can_be_released() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    bed.try_policy(
        "repair",
        "selector: {matchLabels: {app: db}}\nsettings: {do: agree}",
        Some(&crate::guest("unruly")),
    );
    app.lock().pod("db-0").pending = 1;
    bed.patch("pods", "db-0", &json!({"metadata": {"annotations": {"sick": "yes"}}}));
    assert_held(&bed, &app, "db-0");
    bed.offramp("release db-0").ok();
    bed.wait_for_event("deleted db-0 for repair: it was released");
}

#[test]
fn a_release_says_what_it_leaves_held_and_the_status_what_a_released_pod_waits_for() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    ["db-0", "db-1"].iter().for_each(|pod| app.lock().pod(pod).pending = 1);
    bed.evict("db-1").unwrap_err();
    assert_held(&bed, &app, "db-1");
    bed.evict("db-0").unwrap_err();
    bed.wait_for_status("db-0", "waiting for the budget");

    let said = bed.offramp("release --all").ok();
    assert!(said.contains("/db-1") && said.contains("stay held, such as db-0: waiting for the budget"), "{said}");
    bed.wait_for_status("db-1", "it is released, and goes when its eviction is repeated");
    bed.evict("db-1").unwrap();
}
