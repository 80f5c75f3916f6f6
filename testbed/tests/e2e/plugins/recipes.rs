//! Recipes by name, on a real control plane. Those of products are tried on their real servers.

use offramp_testbed::workloads::{finished, lone_pod};
use offramp_testbed::{Bed, eventually, source};
use serde_json::json;

fn policy(recipe: &str) -> String {
    std::fs::read_to_string(source(&format!("recipes/{recipe}/policy.yaml"))).unwrap()
}

#[test]
fn the_eviction_of_a_jobs_pod_waits_until_it_has_finished_and_the_job_loses_nothing() {
    let bed = Bed::start();
    bed.policy("builds", &policy("until-finished"));
    let template = lone_pod("", json!({"app": "build"}));
    let job = json!({"backoffLimit": 0, "parallelism": 2, "completions": 2, "template": template});
    bed.create("jobs", &json!({"metadata": {"name": "build"}, "spec": job}));
    let pods = eventually("the Job has its pods", || Some(bed.names("pods")).filter(|pods| pods.len() == 2));
    let container = json!({"name": "main", "image": "v1", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    let running = json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}});
    pods.iter().for_each(|pod| drop(bed.patch("pods", &format!("{pod}/status"), &running)));
    bed.wait_until_labelled();

    let is_held = |pod| bed.evict(pod).unwrap_err().1.contains("has not run to its end");
    eventually("both evictors are told why", || pods.iter().all(|pod| is_held(pod)));
    for (done, pod) in pods.iter().enumerate() {
        assert!(is_held(pod));
        bed.patch("pods", &format!("{pod}/status"), &finished("Succeeded", 0));
        eventually("the Job counts it", || bed.get("jobs", "build").unwrap()["status"]["succeeded"] == done + 1);
        eventually("it is evicted", || bed.evict(pod).is_ok());
    }
    assert!(bed.get("jobs", "build").unwrap()["status"]["failed"].is_null());
}

#[test]
fn a_wrong_setting_is_refused_as_the_policy_is_written_and_doctor_sees_what_the_recipe_needs() {
    let bed = Bed::start();
    let create = |policy: &str| {
        let metadata = json!({"name": "vault", "labels": {"offramp.dev/policy": "true"}});
        bed.api.call("POST", &bed.path("configmaps"), &json!({"metadata": metadata, "data": {"policy.yaml": policy}}))
    };
    let (_, refusal) = create(&(policy("vault") + "settings: {prot: 8200}")).unwrap_err();
    assert!(refusal.contains("settings.prot: the recipe vault has no such setting"), "{refusal}");
    create(&policy("vault")).unwrap();
    let findings = bed.offramp(&format!("doctor --host-namespace {}", bed.host_namespace)).stdout;
    assert!(
        findings.lines().any(|line| line.starts_with("FAIL  lent rights") && line.contains("vault-offramp")),
        "{findings}"
    );
}
