//! What pipelines and GitOps tools see of a held workload.

use std::process::Command;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy, template};
use offramp_testbed::{Bed, Process, eventually, run, source};
use serde_json::{Value, json};

use crate::{assert_held, drained};

/// The one that is true, given that the status describes the object as it is.
fn condition(bed: &Bed, plural: &str) -> Option<String> {
    let object =
        bed.get(plural, "db").filter(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])?;
    let conditions = object["status"]["conditions"].as_array()?.iter().filter(|it| it["status"] == "True");
    Some(conditions.filter_map(|it| it["type"].as_str()).collect())
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => format!("{{{}}}", items.iter().map(lua).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            format!(
                "{{{}}}",
                fields.iter().map(|(key, it)| format!("[ [==[{key}]==] ]={}", lua(it))).collect::<Vec<_>>().join(",")
            )
        }
        plain => plain.to_string(),
    }
}

/// Runs the shipped check as Argo CD does: in Lua 5.1, with the object as `obj` and no string library.
fn argo_health(bed: &Bed, plural: &str, kind: &str) -> String {
    let checks: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(source("deploy/argocd/health.yaml")).unwrap()).unwrap();
    let check = checks["data"][format!("resource.customizations.health.{kind}")].as_str().unwrap();
    let mut object = bed.get(plural, "db").unwrap();
    object["metadata"]["managedFields"].take();
    let script = format!("obj = {}\nstring = nil\nio.write((function() {check} end)().status)", lua(&object));
    run(Command::new("lua").arg("-"), script.as_bytes()).ok()
}

#[test]
fn a_held_scale_down_is_unfinished_to_offramp_wait_kubectl_wait_and_argo_cd() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    let health = || {
        [("statefulsets", "apps_StatefulSet"), ("guards", "offramp.dev_Guard")]
            .map(|(plural, kind)| argo_health(&bed, plural, kind))
    };
    app.lock().pod("db-1").pending = 2;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    bed.wait_for_generation("db");
    assert!(bed.kubectl("rollout status statefulset/db").ok().contains("complete"), "kubectl has learnt to count them");
    let refusal = bed.offramp("wait sts/db --timeout 0s").err();
    assert!(
        refusal.contains("has not settled in time: db-1 (scale-down)") && refusal.contains("2 jobs left"),
        "{refusal}"
    );
    bed.kubectl("wait --for=condition=Reconciling guard/db").ok();
    assert_eq!(condition(&bed, "guards").as_deref(), Some("Reconciling"));
    assert_eq!(health(), ["Progressing"; 2]);

    let mut waiting = Process::spawn(bed.offramp_command("wait statefulset/db --timeout 5m"), &bed.file("wait.log"));
    eventually("it says why it waits", || waiting.log().contains("2 jobs left"));
    app.lock().pod("db-1").pending = 0;
    assert!(waiting.wait().success() && bed.get("pods", "db-1").is_none(), "{}", waiting.log());
    bed.kubectl("wait --for=condition=Ready guard/db policystatus/db").ok();
    assert_eq!(health(), ["Healthy"; 2]);
}

#[test]
fn wait_sees_a_held_rollout_with_no_host_and_takes_other_kinds() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    bed.kill_host();
    bed.set_image("db", "v2");
    bed.wait_for_generation("db");
    assert!(bed.offramp("wait statefulset.apps/db --timeout 1s").err().contains("0 of 1 pods are up to date"));
    assert!(bed.offramp("wait sts/other").err().contains("there is no StatefulSet other"));
    assert!(bed.offramp("wait pod/db-0").err().contains("must be statefulset, deployment, daemonset or rollout"));

    bed.serve("web", Drain::new());
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template("web")});
    bed.create("deployments", &json!({"metadata": {"name": "web"}, "spec": spec}));
    bed.offramp("wait deploy/web --timeout 2m").ok();
    assert_eq!(bed.get("deployments", "web").unwrap()["status"]["availableReplicas"], 2);
}

#[test]
fn a_lost_pod_and_a_refused_policy_are_stalled_and_erased_conditions_come_back() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    bed.patch("guards", "db", &json!({"status": {"conditions": null, "observedGeneration": null}}));
    eventually("they are back", || condition(&bed, "guards").is_some_and(|it| it == "Ready"));

    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    bed.destroy("db-1");
    bed.wait_for_status("db-1", "left undrained");
    assert_eq!(condition(&bed, "guards").as_deref(), Some("Stalled"));
    assert!(bed.offramp("wait sts/db --timeout 0s").err().contains("left undrained"));

    assert_eq!(condition(&bed, "policystatuses").as_deref(), Some("Ready"));
    bed.store_unchecked("db", "selector: [", None);
    assert_eq!(condition(&bed, "policystatuses").as_deref(), Some("Stalled"));
    assert_eq!(argo_health(&bed, "policystatuses", "offramp.dev_PolicyStatus"), "Degraded");
}

#[test]
fn observe_mode_shows_what_it_would_have_held_in_the_status_and_a_metric() {
    let mut bed = Bed::start();
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.policy("db", &drain_policy("db", "mode: observe"));
    app.lock().pod("db-1").pending = 3;
    bed.node.state().lingering.insert("db-1".into());
    bed.scale("db", 1);
    let shown = |bed: &Bed| {
        bed.offramp("status")
            .ok()
            .lines()
            .filter(|line| line.contains("WouldHold") && line.contains("3 jobs left"))
            .count()
    };
    eventually("the status shows it", || shown(&bed) == 1);
    assert_eq!(bed.host().metric(&["offramp_observed_total", "policy=\"db\"", "WouldHold"]), 1.0);

    bed.node.state().lingering.clear();
    bed.wait_until_gone("db-1");
    bed.restart_host();
    bed.policy("db", &drain_policy("db", "mode: observe\nmaxUnavailable: 2"));
    assert_eq!(shown(&bed), 1, "a new leader forgot it");
}

#[test]
fn helm_waits_for_held_pods_and_its_rollback_asks_the_policy_too() {
    for (helm, roll_back) in [("helm3", "--atomic"), ("helm", "--rollback-on-failure")] {
        let bed = Bed::start();
        let app = bed.serve("db", Drain::new());
        std::fs::create_dir_all(bed.file("chart/templates")).unwrap();
        bed.write("chart/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}");
        let set = Set::new("db", 99).0.to_string().replace(":99", ": {{ .Values.replicas }} ");
        bed.write("chart/templates/db.yaml", set.replace("\"image\":\"v1\"", "\"image\": \"{{ .Values.image }}\""));
        let upgrade = |more: &str| {
            bed.plane.helm(
                helm,
                &format!("upgrade --install db {} -n {} {more}", bed.file("chart").display(), bed.namespace),
            )
        };
        upgrade("--set replicas=2,image=v1 --wait").ok();
        bed.protect("db", &drain_policy("db", ""));

        // One pod rolls and the other is held, so the rollback has a pod to roll again.
        app.lock().pod("db-0").pending = 1;
        upgrade(&format!("--set replicas=2,image=v2 {roll_back} --timeout 20s")).err();
        bed.offramp("wait sts/db --timeout 2m").ok();
        assert_eq!([bed.image("db-0"), bed.image("db-1")], ["v1"; 2], "{helm}");
        let drains = app.lock().changes("db-1").iter().filter(|call| call.starts_with("POST")).count();
        assert!(bed.departures().iter().all(|pod| pod == "db-1") && drains >= bed.departures().len(), "{helm}");

        app.lock().pod("db-1").pending = 1;
        bed.node.state().departures.clear();
        upgrade("--set replicas=1,image=v1 --wait --timeout 5s").err();
        assert_held(&bed, &app, "db-1");

        // Deleting the workload asks no policy.
        let asked = app.lock().changes("db-0");
        bed.plane.helm(helm, &format!("uninstall db -n {}", bed.namespace)).ok();
        eventually("its pods have gone", || bed.names("pods").is_empty());
        assert_eq!(app.lock().changes("db-0"), asked);
    }
}

#[test]
fn argo_cd_waits_for_an_on_delete_set_that_says_that_its_policy_rolls_it() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1).spec("updateStrategy", json!({"type": "OnDelete"})), "onDelete: roll");
    bed.kubectl("annotate statefulset db offramp.dev/on-delete=roll").ok();
    app.lock().pod("db-0").pending = 1;
    bed.set_image("db", "v2");
    assert_held(&bed, &app, "db-0");
    assert_eq!(argo_health(&bed, "statefulsets", "apps_StatefulSet"), "Progressing");
    app.lock().pod("db-0").pending = 0;
    bed.wait_until_settled("db");
    assert_eq!(argo_health(&bed, "statefulsets", "apps_StatefulSet"), "Healthy");
}

#[test]
fn the_hook_makes_helm_3_wait_for_a_deployments_held_pods() {
    let bed = Bed::start();
    let app = bed.serve("web", Drain::new());
    app.lock().new_pods.pending = 1;
    bed.policy("web", &drain_policy("web", ""));
    std::fs::create_dir_all(bed.file("chart/templates")).unwrap();
    bed.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    bed.write("chart/values.yaml", "{image: v1, offramp: {image: offramp, workload: deployment/web}}");
    let web = offramp_testbed::workloads::deployment("web", 2, json!({"strategy": {"rollingUpdate": {"maxSurge": 2}}}));
    bed.write(
        "chart/templates/web.yaml",
        web.to_string().replace("\"image\":\"v1\"", "\"image\":\"{{ .Values.image }}\""),
    );
    let helm = |words: &str| {
        bed.plane.helm(
            "helm3",
            &format!("upgrade --install web {} -n {} --wait {words}", bed.file("chart").display(), bed.namespace),
        )
    };
    helm("").ok();
    let old = bed.wait_for_pods("web", 2);
    eventually("they are held", || bed.holds_from_replica_set(&old[0]));
    helm("--set image=v2").ok();
    assert!(old.iter().all(|pod| bed.uid(pod).is_some()), "Helm has come to wait by itself");

    std::fs::copy(source("examples/shipping/wait-hook.yaml"), bed.file("chart/templates/wait-hook.yaml")).unwrap();
    assert!(helm("--set image=v2 --timeout 5s").err().contains("post-upgrade hooks failed"));
    // The stand-in node runs no image, so the hook's command runs here with the hook's rights.
    let args = bed.get("jobs", "web-wait").unwrap()["spec"]["template"]["spec"]["containers"][0]["args"].take();
    bed.write(
        "hook.kubeconfig",
        bed.plane.kubeconfig_for(&bed.plane.token_of(&bed.namespace, "web-wait"), &bed.namespace),
    );
    let words = format!("{} {} --kubeconfig hook.kubeconfig", args[0].as_str().unwrap(), args[1].as_str().unwrap());
    let mut hook = Process::spawn(bed.offramp_command(&words), &bed.file("hook.log"));
    eventually("it waits", || hook.log().contains("1 job left"));
    old.iter().for_each(|pod| app.lock().pod(pod).pending = 0);
    assert!(hook.wait().success() && old.iter().all(|pod| bed.uid(pod).is_none()), "{}", hook.log());
}
