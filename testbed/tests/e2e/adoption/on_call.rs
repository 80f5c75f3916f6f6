//! What someone who has been woken up sees, and the ways out that they have.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, ControlPlane, Setup, eventually, run};
use serde_json::{Value, json};

use super::records;
use crate::{apply, assert_held, config_map, drained, web};

#[test]
fn only_budget_skips_the_budget_and_the_window_and_still_drains() {
    let bed = Bed::start();
    let later = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48);
    let window = format!("windows: [{{days: [{}], from: '00:00', to: '00:01'}}]", later.strftime("%a"));
    let app = drained(&bed, Set::new("db", 3), &window);
    bed.crash("db-0");
    app.lock().pod("db-1").pending = 1;
    bed.kubectl("delete pod db-1").err();
    bed.wait_for_status("db-1", "waiting for");

    assert!(bed.offramp("release db-1 --dry-run").ok().starts_with("would release db-1, keeping data-db-1"));
    assert!(bed.offramp(&format!("release --node {} --dry-run", bed.node.name)).ok().contains("would release"));
    let notes = bed.get("pods", "db-1").unwrap()["metadata"]["annotations"].to_string();
    assert!(!notes.contains("released") && app.lock().changes("db-1").is_empty(), "{notes}");

    bed.offramp("release db-1 --only-budget --reason=disk").ok();
    assert_held(&bed, &app, "db-1");
    app.lock().pod("db-1").pending = 0;
    eventually("it goes", || bed.departures() == ["db-1"]);
    bed.node.state().crashed.clear();
    let record = records(&bed, 1).remove(0);
    let why = record["why"].as_str().unwrap();
    assert!(record["drained"] == true && why.contains("admin let it skip its budget (disk)"), "{record}");
}

#[test]
fn a_pod_that_takes_the_budget_is_named_with_its_trouble() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 2).parallel(), "");
    // The node leaves the pods of an app that it does not know alone.
    bed.node.state().apps.remove("db");
    bed.scale("db", 3);
    eventually("it is made", || bed.uid("db-2"));
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    bed.patch("pods", "db-2/status", &json!({"status": {"conditions": [condition]}}));
    bed.evict("db-0").unwrap_err();
    bed.wait_for_status("db-0", "taken by db-2 (Pending, unschedulable)");
}

#[test]
fn a_call_that_keeps_failing_is_not_shown_as_waiting_and_a_busy_app_is() {
    let bed = Bed::start();
    let (broken, busy) = (drained(&bed, Set::new("db", 2), ""), drained(&bed, Set::new("jobs", 2), ""));
    let is_stalled = |guard| {
        let conditions = bed.get("guards", guard).unwrap()["status"]["conditions"].take();
        conditions.as_array().unwrap().iter().any(|it| it["type"] == "Stalled" && it["status"] == "True")
    };
    let failing = |workload| {
        bed.host().metric(&["offramp_workload_trouble", "trouble=\"failing\"", &format!("workload=\"{workload}\"")])
    };
    busy.lock().pod("jobs-1").pending = 1;
    bed.scale("jobs", 1);
    assert_held(&bed, &busy, "jobs-1");
    broken.lock().pod("db-1").fail_with = Some(500);
    bed.scale("db", 1);
    assert!(bed.wait_for_event("Warning Failing db:").contains("answered 500"));
    eventually("the metric says so", || failing("db") == 1.0);
    assert!(is_stalled("db") && !is_stalled("jobs") && failing("jobs") == 0.0);
    broken.lock().pod("db-1").pending = 1;
    broken.lock().pod("db-1").fail_with = None;
    eventually("it only waits again", || !is_stalled("db"));
}

#[test]
fn a_right_that_is_not_lent_shows_at_the_apply_and_until_it_is() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    let spec = "module: bundled:connections\nselector: {matchLabels: {app: db}}\nwhileLeaving: {}";
    let message = || Some(bed.get("policystatuses", "db")?["status"]["message"].as_str()?.to_string());
    eventually("the apply warns", || {
        apply(&bed, "--dry-run=server", &[config_map("db", spec)]).stderr.contains("not lent exec")
    });
    bed.policy("db", spec);
    assert!(message().unwrap().contains("has not lent exec"));
    bed.lend_to("db", spec);
    eventually("the warning has gone", || message().unwrap().is_empty());
}

#[test]
fn doctor_finds_a_policy_that_lacks_its_label() {
    let bed = Bed::start();
    bed.write("policy.yaml", drain_policy("db", ""));
    bed.kubectl("create configmap db --from-file policy.yaml").ok();
    bed.kubectl("create configmap other --from-literal policy.yaml=rules:").ok();
    let report = bed.offramp(&format!("doctor --host-namespace {}", bed.host_namespace)).err();
    assert!(
        report.contains(&format!("FAIL  ConfigMap {}/db:", bed.namespace)) && !report.contains("/other"),
        "{report}"
    );
    bed.follow_advice(report.lines().find(|line| line.contains("label configmap")).unwrap());
    eventually("it is seen", || bed.get("policystatuses", "db"));
}

#[test]
fn a_node_whose_drain_is_held_says_so() {
    let bed = Bed::with(Setup { plane: Some(ControlPlane::start()), cluster_wide: true, ..Setup::default() });
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 1;
    bed.evict("db-0").unwrap_err();
    eventually("the node has an event", || {
        bed.kubectl(&format!("describe node {}", bed.node.name))
            .ok()
            .contains("Offramp holds the eviction of shop/db-0")
    });
}

#[test]
fn a_deployed_policy_can_be_tried_on_a_scale_down_of_a_deployment() {
    let bed = Bed::start();
    let (_app, pods) = web(&bed, 2, json!({}), "");
    let said = bed.offramp(&format!("try {} --policy web --cause scale-down", pods[0])).ok();
    assert!(said.contains("/drained") && !said.contains("would not begin"), "{said}");
    assert!(bed.offramp(&format!("try {} --policy wev", pods[0])).err().contains("no policy of that name"));
}

#[test]
fn the_program_alone_runs_the_first_policy_of_the_readme() {
    let alone = tempfile::tempdir_in(offramp_testbed::built("")).unwrap();
    let program = alone.path().join("offramp");
    std::fs::copy(offramp_testbed::built("offramp"), &program).unwrap();
    let bed = Bed::with(Setup { program: Some(program.clone()), ..Setup::default() });
    let readme = std::fs::read_to_string(offramp_testbed::source("README.md")).unwrap();
    let policy = bed.write("policy.yaml", readme.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    let mut pack = std::process::Command::new(program);
    pack.arg("pack").arg(policy).args(["--name", "first"]).env_clear();
    let packed = run(pack.env("OFFRAMP_CACHE_DIR", offramp_testbed::built("").join("cache")), b"").ok();
    bed.kubectl_with("apply -f -", packed.as_bytes()).ok();
    let state = || bed.get("policystatuses", "first").map_or(Value::Null, |mut it| it["status"]["state"].take());
    eventually("it is in force", || state() == "Enforcing");
}
