//! `docs/shipping.md` and `examples/shipping`: a policy that ships with its app.

use std::process::Command;

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::{Bed, eventually, run, source};
use serde_json::Value;

const FOLDER: &str = "examples/shipping";

fn example(file: &str) -> String {
    std::fs::read_to_string(source(&format!("{FOLDER}/{file}"))).unwrap()
}

/// Returns once the example's pods are up and guarded.
#[track_caller]
fn wait_until_guarded(bed: &Bed) {
    bed.wait_until_settled("worker");
    eventually("the policy is in force", || {
        bed.get("policystatuses", "worker-policy").is_some_and(|it| it["status"]["state"] == "Enforcing")
    });
    bed.wait_until_held("worker");
}

/// Follows a scale-down to 2 that has just been applied.
#[track_caller]
fn assert_held_and_then_let_go(bed: &Bed, app: &Shared<Drain>) {
    bed.wait_for_refusal("worker");
    bed.wait_for_status("worker-2", "/drained still answers 503");
    let asked = || app.lock().calls.iter().filter(|call| call.pod == "worker-2").count();
    let before = asked();
    eventually("worker-2 is asked again", || asked() > before);
    assert!(bed.uid("worker-2").is_some() && bed.departures().is_empty(), "a pod went undrained");

    app.lock().pod("worker-2").draining = true;
    bed.wait_until_gone("worker-2");
    bed.wait_until_settled("worker");
    eventually("no other pod has gone", || bed.departures() == ["worker-2"]);
}

/// Checks rendered manifests as the page does, and that the policy would be applied before its workload.
#[track_caller]
fn check(bed: &Bed, manifests: &str) {
    let checked = run(&mut bed.offramp_command("check -"), manifests.as_bytes()).ok();
    assert!(checked.contains("worker-policy") && !checked.contains("warning"), "{checked}");
    let kinds: Vec<_> = manifests.lines().filter_map(|line| line.strip_prefix("kind: ")).collect();
    assert_eq!(kinds, ["ConfigMap", "StatefulSet"]);
}

#[test]
fn the_page_shows_the_files_as_they_are() {
    let page = std::fs::read_to_string(source("docs/shipping.md")).unwrap();
    let shown: Vec<_> = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert_eq!(shown, ["chart/templates/policy.yaml", "kustomize/kustomization.yaml", "flux/worker.yaml"].map(example));
}

#[test]
fn a_policy_in_the_apps_chart_holds_a_scale_down_until_the_pod_has_drained() {
    for helm in ["helm3", "helm"] {
        let bed = Bed::start();
        let app = bed.serve("worker", Drain::new());
        let release =
            |words: &str| bed.plane.helm(helm, &format!("{words} worker {FOLDER}/chart -n {}", bed.namespace)).ok();
        check(&bed, &release("template"));
        release("install");
        wait_until_guarded(&bed);
        release("upgrade --set replicas=2");
        assert_held_and_then_let_go(&bed, &app);
    }
}

#[test]
fn a_policy_that_kustomize_generates_holds_a_scale_down_until_the_pod_has_drained() {
    let bed = Bed::start();
    let app = bed.serve("worker", Drain::new());
    std::fs::create_dir(bed.file("kustomize")).unwrap();
    for file in ["kustomize/kustomization.yaml", "kustomize/policy.yaml", "kustomize/workload.yaml"] {
        bed.write(file, example(file));
    }
    check(&bed, &bed.kubectl("kustomize kustomize").ok());
    bed.kubectl("apply -k kustomize").ok();
    wait_until_guarded(&bed);
    bed.write("kustomize/workload.yaml", example("kustomize/workload.yaml").replace("replicas: 3", "replicas: 2"));
    bed.kubectl("apply -k kustomize").ok();
    assert_held_and_then_let_go(&bed, &app);
}

#[test]
fn what_flux_would_build_has_its_expressions_exempt_from_substitution() {
    let flux: Value = serde_saphyr::from_str(&example("flux/worker.yaml")).unwrap();
    let folder = source(flux["spec"]["path"].as_str().unwrap());
    let built = run(Command::new("kubectl").arg("kustomize").arg(folder), b"").ok();
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&built).unwrap();
    objects.retain(|object| object.to_string().contains("${"));
    assert_eq!(objects.len(), 1, "{built}");
    assert_eq!(objects[0]["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/substitute"], "disabled");
}
