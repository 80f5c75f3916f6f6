//! Installing, applying again, and uninstalling.

use std::process::Command;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, ControlPlane, Setup, built, eventually, run, source};
use serde_json::{Value, json};

use crate::{assert_held, drained};

#[test]
fn the_alert_rules_fire_as_they_should_and_use_only_metrics_that_exist() {
    run(Command::new("promtool").args(["test", "rules"]).arg(source("deploy/monitoring/alerts.test.yaml")), b"").ok();
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 3), "");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    let stuck = ["offramp_workload_hold_seconds", "kind=\"StatefulSet\"", "workload=\"db\""];
    eventually("a metric names the workload", || bed.host().metric(&stuck) > 0.0);
    let metrics = bed.host().get("/metrics").unwrap().1;
    let dashboard = std::fs::read_to_string(source("deploy/monitoring/dashboard.json")).unwrap();
    // As recording rules, the panels' queries can be checked by Prometheus's own parser.
    let panels = serde_json::from_str::<Value>(&dashboard).unwrap()["panels"].take();
    let queries = panels.as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |query: &Value| json!({"record": "panel", "expr": query["expr"].as_str().unwrap().replace("$__rate_interval", "5m")});
    let rules = json!({"groups": [{"name": "panels", "rules": queries.map(rule).collect::<Value>()}]});
    run(Command::new("promtool").args(["check", "rules"]).arg(bed.write("panels.yaml", rules.to_string())), b"").ok();
    let used = dashboard + &std::fs::read_to_string(source("deploy/monitoring/alerts.yaml")).unwrap();
    for name in used.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("offramp_"))
    {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "there is no metric {name}");
    }
    assert!(!metrics.contains("db-1"), "a pod's name is in a label");
}

#[test]
fn a_long_wait_stays_one_event_which_carries_the_policys_digest() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 4;
    bed.scale("db", 1);
    for jobs in [3, 2] {
        app.lock().pod("db-1").pending = jobs;
        bed.wait_for_event(&format!("Waiting db-1: db-1 (scale-down): db: GET /drained answered 503 {jobs} jobs"));
    }
    let waits: Vec<_> = bed
        .list("events")
        .into_iter()
        .filter(|it| it["reason"] == "Waiting" && it["involvedObject"]["name"] == "db-1")
        .collect();
    let digest = bed.get("policystatuses", "db").unwrap()["status"]["digest"].take();
    assert_eq!(waits.len(), 1);
    assert_eq!(
        waits[0]["metadata"]["annotations"]["offramp.dev/policy-digest"],
        format!("db={}", digest.as_str().unwrap())
    );
}

#[test]
fn the_binary_works_as_a_kubectl_plugin() {
    let bed = Bed::start();
    std::os::unix::fs::symlink(built("offramp"), bed.file("kubectl-offramp")).unwrap();
    let path = format!("{}:{}", bed.file("").display(), std::env::var("PATH").unwrap());
    let kubectl =
        |words: &[&str]| run(bed.plane.kubectl_command().env("PATH", &path).arg("offramp").args(words), b"").ok();
    assert!(kubectl(&["status", "-n", &bed.namespace]).contains("No policies in"));
    assert!(kubectl(&["--help"]).contains("Usage: kubectl offramp"));
}

#[test]
fn applying_again_changes_nothing_and_uninstalling_in_any_order_frees_every_set() {
    let plane = ControlPlane::start();
    let mut bed = Bed::with(Setup { plane: Some(plane.clone()), cluster_wide: true, ..Setup::default() });
    let kubectl =
        |bed: &Bed, words: &str| plane.kubectl(&words.split(' ').collect::<Vec<_>>(), bed.manifests.as_bytes()).ok();
    let app = drained(&bed, Set::new("db", 2).deleting_claims(), "");
    bed.deploy(Set::new("web", 3), Drain::new());
    let owners = "get validatingadmissionpolicybindings -o jsonpath={.items[*].metadata.ownerReferences[*].name}";
    eventually("the gates belong to the CRD", || kubectl(&bed, owners).matches("guards.offramp.dev").count() == 6);
    let versions = |bed: &Bed| kubectl(bed, "get -f - -o jsonpath={.items[*].metadata.resourceVersion}");
    let before = versions(&bed);
    kubectl(&bed, "apply -f -");
    assert_eq!(versions(&bed), before);

    // The documented order: policies first, and the install once no Guard is left.
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    kubectl(&bed, "delete configmaps --all-namespaces -l offramp.dev/policy=true");
    bed.destroy("db-1");
    eventually("no Guard is left", || bed.names("guards").is_empty());
    assert!(bed.has_claim("data-db-1"));

    // The worst order: the CRD first, with no host, and with a set under a policy.
    bed.protect("web", &offramp_testbed::workloads::drain_policy("web", ""));
    bed.kill_host();
    kubectl(&bed, "delete crd guards.offramp.dev");
    eventually("the gates have gone with it", || {
        !kubectl(&bed, "get validatingadmissionpolicybindings").contains("offramp-pods")
    });
    bed.scale("web", 2);
    bed.wait_until_gone("web-2");
    eventually("evictions work", || bed.evict("web-1").is_ok());

    kubectl(&bed, "delete --ignore-not-found --wait=false -f -");
    bed.scale("web", 0);
    bed.wait_until_gone("web-0");
    assert!(bed.has_claim("data-db-1"));
}
