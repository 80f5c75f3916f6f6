//! What happens as a policy's ConfigMap is written, and what its status then owns up to.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment, drain_policy, lone_pod};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{apply, config_map, drained};

fn wait_for_message(bed: &Bed, policy: &str, words: &str) {
    eventually(&format!("the status says `{words}`"), || {
        bed.get("policystatuses", policy).is_some_and(|it| it["status"]["message"].as_str().unwrap().contains(words))
    });
}

fn flawed() -> [(String, &'static str); 2] {
    let good = drain_policy("db", "");
    [(good.replace("{path: /drained}", ""), "settings.ready is empty"), (good.replace("[8080]", "[80]"), "allow.ports")]
}

#[test]
fn a_scale_down_in_the_same_apply_as_its_policy_is_held() {
    let bed = Bed::start();
    let names = ["a", "b", "c", "d", "e", "f"];
    let apps = names.map(|name| bed.deploy(Set::new(name, 2).parallel(), Drain::new()));
    let objects = names.map(|name| [config_map(name, &drain_policy(name, "")), Set::new(name, 1).parallel().0]);
    apply(&bed, "--server-side --force-conflicts", objects.as_flattened()).ok();
    for (name, app) in names.into_iter().zip(apps) {
        bed.wait_until_settled(name);
        assert_eq!(app.lock().changes(&format!("{name}-1")), ["POST /drain scale-down"], "{name}-1 left undrained");
    }
}

#[test]
fn a_policy_that_cannot_work_is_refused_and_with_no_host_nothing_is() {
    let mut bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    let good = drain_policy("db", "");
    let broken = [
        (format!("{good}maxUnavaliable: 2"), "did you mean `maxUnavailable`?"),
        (good.replace("http-drain", "http-drian"), "did you mean `http-drain`?"),
        (good.replace("port: 8080", "port: 80000"), "refuses its settings"),
    ];
    assert_eq!(apply(&bed, "--dry-run=server", &[config_map("db", &good)]).stderr, "");
    apply(&bed, "--dry-run=server", &[config_map("db", &broken[0].0)]).err();
    assert!(bed.names("guards").is_empty());
    for (spec, cause) in broken.iter().chain(&flawed()) {
        let refusal = apply(&bed, "", &[config_map("db", spec)]).err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(bed.names("configmaps").is_empty());

    bed.kill_host();
    apply(&bed, "", &[config_map("db", &broken[0].0)]).ok();
    bed.start_host();
    bed.kubectl("annotate configmap db note=only").ok();
}

#[test]
fn a_flawed_policy_that_is_already_stored_loads_with_a_warning() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    bed.stop_checking_policies();
    for (spec, flaw) in flawed() {
        let status = bed.try_policy("db", &spec, None);
        assert!(status["state"] == "Enforcing" && status["message"].as_str().unwrap().contains(flaw), "{status}");
    }
    assert_eq!(bed.try_policy("db", &drain_policy("db", ""), None)["message"], "");
}

#[test]
fn the_hold_for_a_policy_that_is_never_stored_ends_by_itself() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 2), Drain::new());
    // That it exists already is found out only after admission.
    bed.kubectl("create configmap db").ok();
    bed.api.call("POST", &bed.path("configmaps"), &config_map("db", &drain_policy("db", ""))).unwrap_err();
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "policy db is being created");
    bed.wait_until_gone("db-1");
    eventually("its Guard has gone", || bed.names("guards").is_empty());
}

#[test]
fn a_quota_that_refuses_the_guard_is_named_until_it_is_lifted() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    let none = json!({"count/guards.offramp.dev": "0"});
    bed.create("resourcequotas", &json!({"metadata": {"name": "tight"}, "spec": {"hard": none}}));
    bed.patch("resourcequotas", "tight/status", &json!({"status": {"hard": none, "used": none}}));
    let spec = json!({"target": {"apiVersion": "v1", "kind": "Decoy", "name": "decoy", "uid": "0"}});
    let decoy = json!({"apiVersion": "offramp.dev/v1", "kind": "Guard", "metadata": {"name": "decoy"}, "spec": spec});
    eventually("the quota applies", || {
        bed.api.call("POST", &format!("{}?dryRun=All", bed.path("guards")), &decoy).is_err()
    });

    let applied = apply(&bed, "", &[config_map("db", &drain_policy("db", ""))]);
    assert!(applied.success && applied.stderr.contains("exceeded quota"), "{applied:?}");
    wait_for_message(&bed, "db", "db is not protected, since its Guard cannot be written");
    bed.delete("resourcequotas", "tight");
    eventually("the warning has gone", || bed.get("policystatuses", "db").unwrap()["status"]["message"] == "");
    bed.wait_until_held("db");
}

#[test]
fn what_is_selected_and_not_held_is_named_and_labels_do_not_wedge_a_deployment() {
    let bed = Bed::start();
    let app = bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", 2, json!({})));
    let pod = bed.wait_for_pods("web", 2).remove(0);
    // Only an orphan of a StatefulSet is not held. The eviction of any other pod without an owner is.
    bed.create("pods", &lone_pod("stray", json!({"app": "web", "statefulset.kubernetes.io/pod-name": "stray"})));
    bed.create("pods", &lone_pod("build", json!({"app": "web"})));
    let spec = drain_policy("web", "deployments: evictions-only\nwhileLeaving: {labels: {serving: no}}");
    let applied = apply(&bed, "", &[config_map("web", &spec)]);
    assert!(applied.success && applied.stderr.contains("nothing holds stray"), "{applied:?}");
    wait_for_message(&bed, "web", "nothing holds stray");
    wait_for_message(&bed, "web", "a Deployment's pods get no whileLeaving labels");
    eventually("it is evicted", || bed.evict(&pod).is_ok());
    assert_eq!(app.lock().changes(&pod), ["POST /drain eviction"]);
}

#[test]
fn a_selector_that_matches_nothing_is_warned_of_until_a_template_matches() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    let applied = apply(&bed, "", &[config_map("db", &drain_policy("bd", ""))]);
    assert!(applied.success && applied.stderr.contains("Warning: its selector matches no pod"), "{applied:?}");
    wait_for_message(&bed, "db", "its selector matches no pod");
    let report = bed.offramp(&format!("doctor --host-namespace {}", bed.host_namespace)).ok();
    assert!(report.contains(&format!("warn  selector of {}/db", bed.namespace)), "{report}");

    bed.create("deployments", &deployment("bd", 0, json!({})));
    eventually("the warning has gone", || bed.get("policystatuses", "db").unwrap()["status"]["message"] == "");
    assert_eq!(apply(&bed, "", &[config_map("other", &drain_policy("bd", ""))]).stderr, "");
}

#[test]
fn kubectl_explains_what_a_status_holds() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    for (field, words) in
        [("guard.status.procedures.phase", "Preparing, Cleared"), ("policystatus.status.state", "LastGood")]
    {
        eventually("it is explained", || bed.kubectl(&format!("explain {field}")).stdout.contains(words));
    }
}
