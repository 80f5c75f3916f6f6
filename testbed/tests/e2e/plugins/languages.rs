//! The JavaScript and Python examples, under the real host and its default limits.

use std::process::Command;
use std::time::Duration;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, finished, lone_pod};
use offramp_testbed::{Bed, Setup, built, run, source, within};
use serde_json::json;

use super::registry::Registry;

/// Ships an example from a registry, since it is far too large for a ConfigMap.
fn shipped(example: &str) -> Bed {
    let dir = source(&format!("examples/{example}"));
    // An unoptimised host compiles these several times slower than the shipped one.
    let patient = "--compile-timeout=15m";
    let mut bed = Bed::with(Setup { no_host: true, host_flags: &["--compile-timeout=15m"], ..Setup::default() });
    let too_large = bed.offramp(&format!("pack {} --name big", dir.join("policy.yaml").display())).err();
    assert!(too_large.contains("offramp push"), "{too_large}");
    let registry = Registry::start(&bed);
    let reference = registry.push(&bed, &dir.join("policy.wasm"), example);
    bed.host_flags.push(format!("--allow-registry=http://{}", registry.host));
    bed.lend("secrets");
    bed.start_host();
    let spec = std::fs::read_to_string(dir.join("policy.yaml")).unwrap();
    bed.put_policy(example, &format!("{spec}module: {reference}\npullSecret: pull\n"), None);
    let judged =
        || Some(bed.get("policystatuses", example)?["status"].take()).filter(|status| status["state"] != "Loading");
    let status = within(Duration::from_secs(900), "it has compiled", judged);
    assert_eq!(status["state"], "Enforcing", "{status}");
    run(
        Command::new(built("offramp"))
            .args(["test", patient])
            .current_dir(dir)
            .env("OFFRAMP_CACHE_DIR", built("").join("cache")),
        b"",
    )
    .ok();
    bed
}

#[test]
fn the_javascript_policy_drains_a_pod() {
    let bed = shipped("javascript");
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.wait_until_held("db");
    app.lock().pod("db-1").pending = 2;
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "2 jobs left");
    app.lock().pod("db-1").pending = 0;
    bed.wait_until_gone("db-1");
}

#[test]
fn the_python_policy_cleans_up_a_pod() {
    let bed = shipped("python");
    for pod in ["kept", "done"] {
        bed.create("pods", &lone_pod(pod, json!({"app": "batch"})));
        bed.patch("pods", &format!("{pod}/status"), &finished("Succeeded", 0));
    }
    bed.patch("pods", "done", &json!({"metadata": {"annotations": {"example.dev/done": "yes"}}}));
    bed.wait_until_gone("done");
    assert_eq!(bed.names("pods"), ["kept"]);
}
