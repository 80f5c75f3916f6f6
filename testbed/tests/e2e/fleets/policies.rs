//! Loading, reloading, observing and deleting policies.

use std::io::Write;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy, finished, lone_pod};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained, plugin};

/// For a module that is shipped in the ConfigMap.
fn shipped(app: &str) -> String {
    drain_policy(app, "").replace("module: bundled:http-drain\n", "")
}

#[test]
fn each_bad_update_names_its_cause_and_the_last_good_version_outlives_a_restart() {
    let mut bed = Bed::start();
    let (app, other) = (bed.deploy(Set::new("db", 2), Drain::new()), drained(&bed, Set::new("other", 2), ""));
    let (spec, good) = (shipped("db"), plugin("http-drain"));
    let first = bed.try_policy("db", &spec, Some(&good));
    assert_eq!((&first["state"], &first["matchedPods"]), (&json!("Enforcing"), &json!(2)));

    let faults: [(&str, &[u8], &str); 7] = [
        (&spec, b"", "the module is empty"),
        (&spec, &good[..good.len() / 2], "truncated"),
        (&spec, b"<html>404</html>", "not WebAssembly"),
        (&spec, b"\0asm\x01\0\0\0", "a core wasm module, not a component"),
        (&format!("{spec}maxUnavaliable: 2"), &good, "did you mean `maxUnavailable`?"),
        (&spec.replace("port: 8080", "port: 80000"), &good, "refuses its settings: port"),
        (&format!("{spec}mode: [oops"), &good, "policy.yaml"),
    ];
    for (spec, module, cause) in faults {
        let status = bed.store_unchecked("db", spec, Some(module));
        assert!(status["state"] == "LastGood" && status["digest"] == first["digest"], "{status}");
        assert!(bed.kubectl("get policystatus db").ok().contains(cause), "{status}");
    }
    eventually("the ConfigMap says why", || {
        bed.kubectl("describe configmap db").ok().contains("last good version stays in force")
    });

    bed.restart_host();
    bed.scale("db", 1);
    bed.scale("other", 1);
    bed.wait_until_settled("db");
    bed.wait_until_settled("other");
    assert_eq!([app.lock().changes("db-1"), other.lock().changes("other-1")], [["POST /drain scale-down"]; 2]);
    assert_eq!(bed.get("policystatuses", "other").unwrap()["status"]["state"], "Enforcing");
}

#[test]
fn with_no_good_version_the_pods_are_held_until_there_is_one() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 2), Drain::new());
    let status = bed.store_unchecked("db", &format!("{}mode: [oops", shipped("db")), Some(b"junk"));
    assert_eq!(status["state"], "Failed");
    bed.wait_until_held("db");
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "policy db cannot be asked");
    bed.wait_for_refusal("db");
    assert!(bed.departures().is_empty());

    bed.policy("db", &drain_policy("db", ""));
    bed.wait_until_gone("db-1");
}

#[test]
fn a_gzipped_module_ships_with_kubectl_alone_and_every_bundled_one_fits_a_config_map() {
    let bed = Bed::start();
    let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzipped.write_all(&plugin("http-drain")).unwrap();
    bed.write("policy.wasm", gzipped.finish().unwrap());
    bed.write("policy.yaml", format!("\u{feff}{}", shipped("db").replace('\n', "\r\n")));
    bed.kubectl("create configmap plain --from-file=policy.yaml --from-file=policy.wasm").ok();
    bed.kubectl("label configmap plain offramp.dev/policy=true").ok();

    for entry in std::fs::read_dir(offramp_testbed::source("plugins")).unwrap() {
        let dir = entry.unwrap().path();
        let name = dir.file_name().unwrap().to_str().unwrap();
        let spec = std::fs::read_to_string(dir.join("policy.yaml")).unwrap();
        bed.write("policy.yaml", spec.replace(&format!("module: bundled:{name}\n"), ""));
        bed.write("policy.wasm", plugin(name));
        let packed = bed.offramp(&format!("pack policy.yaml --name {name}"));
        // With its CEL interpreter, `steps` is too large for the annotation that a plain apply adds.
        let (notes, flag) = if name == "steps" { (1, "--server-side") } else { (0, "") };
        assert_eq!(packed.stderr.lines().count(), notes, "{name}: {}", packed.stderr);
        assert!(packed.stderr.contains(flag));
        bed.kubectl_with(&format!("apply {flag} -f -"), packed.ok().as_bytes()).ok();
    }
    let enforcing = || bed.list("policystatuses").iter().filter(|it| it["status"]["state"] == "Enforcing").count();
    eventually("all are loaded", || enforcing() == bed.list("configmaps").len());
}

#[test]
fn observe_mode_reports_and_changes_nothing() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.policy("db", &drain_policy("db", "mode: observe\nwhileLeaving: {labels: {serving: no}}"));
    bed.policy("batch", "module: bundled:finished-pods\nmode: observe\nselector: {matchLabels: {app: batch}}\nsettings: {succeededAfter: 1s}");
    bed.create("pods", &lone_pod("job", json!({"app": "batch"})));
    bed.patch("pods", "job/status", &finished("Succeeded", 60));
    app.lock().pod("db-1").pending = 3;
    bed.node.state().lingering.insert("db-1".into());

    bed.scale("db", 1);
    assert!(bed.wait_for_event("WouldHold db:").contains("3 jobs left"));
    bed.wait_for_event("WouldDelete job");
    eventually("the controller deletes the pod unhindered", || bed.departures() == ["db-1"]);
    assert!(app.lock().changes("db-1").is_empty() && bed.names("guards").is_empty());
    assert_eq!(bed.label("db-1", "serving"), "yes");
    assert!(bed.uid("job").is_some());
}

#[test]
fn deleting_the_policy_lets_a_scale_down_finish_draining_even_across_a_restart() {
    let mut bed = Bed::start();
    let app = bed.deploy(Set::new("db", 3), Drain::new());
    bed.try_policy("db", &shipped("db"), Some(&plugin("http-drain")));
    bed.wait_until_held("db");
    app.lock().pod("db-2").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-2");
    bed.delete("configmaps", "db");
    assert_held(&bed, &app, "db-2");
    bed.restart_host();
    assert_held(&bed, &app, "db-2");

    app.lock().pod("db-2").pending = 0;
    eventually("the set is free", || bed.names("guards").is_empty());
    assert_eq!(bed.departures(), ["db-2", "db-1"]);
    assert_eq!(app.lock().changes("db-1"), ["POST /drain scale-down"]);
    let copies = format!("/api/v1/namespaces/{}/configmaps", bed.host_namespace);
    eventually("its copy is removed", || bed.api.list(&copies).is_empty());
}

#[test]
fn deleting_the_policy_undoes_a_restart_and_then_frees_the_set() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "whileLeaving: {labels: {serving: no}}");
    app.lock().pod("db-1").pending = 1;
    bed.set_image("db", "v2");
    assert_held(&bed, &app, "db-1");
    bed.delete("configmaps", "db");
    eventually("the set is free", || bed.names("guards").is_empty());
    assert_eq!(app.lock().changes("db-1"), ["POST /drain rollout", "DELETE /drain rollout"]);
    bed.wait_until_settled("db");
    assert!(app.lock().changes("db-0").is_empty());
}

#[test]
fn only_someone_who_may_delete_patch_and_forward_may_write_a_policy() {
    let bed = Bed::start();
    bed.stop_checking_policies();
    bed.kubectl("create role maps --verb=* --resource=configmaps").ok();
    bed.kubectl("create rolebinding maps --role=maps --user=dev").ok();
    bed.kubectl("create configmap p --from-literal=a=b --as=dev").ok();
    let label = || bed.kubectl("label configmap p offramp.dev/policy=true --as=dev");
    for (right, rule) in [
        ("delete", "delete --resource=pods"),
        ("patch", "patch --resource=pods"),
        ("port-forward", "create --resource=pods/portforward"),
    ] {
        eventually(&format!("the right to {right} is missed"), || {
            label().err().contains(&format!("the right to {right}"))
        });
        bed.kubectl(&format!("create role {right} --verb={rule}")).ok();
        bed.kubectl(&format!("create rolebinding {right} --role={right} --user=dev")).ok();
    }
    eventually("it is allowed", || label().success);

    bed.kubectl("create rolebinding view --clusterrole=view --user=viewer").ok();
    eventually("a viewer sees why it is refused", || {
        bed.kubectl("get offramp --as=viewer").stdout.contains("has no key policy.yaml")
    });
}

#[test]
fn a_deleted_policy_whose_copy_will_not_load_keeps_holding_what_it_owes() {
    let mut bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2).deleting_claims(), "");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    bed.kill_host();
    bed.delete("configmaps", "db");
    bed.write("http-drain.wasm", "damaged");
    bed.host_flags.push(format!("--plugin-dir={}", bed.file("").display()));
    bed.start_host();
    bed.wait_for_status("db-1", "cannot load its last good version");
    assert!(bed.departures().is_empty());

    bed.write("http-drain.wasm", plugin("http-drain"));
    app.lock().pod("db-1").pending = 0;
    eventually("it drains, and the set is free", || bed.names("guards").is_empty());
    assert_eq!(bed.departures(), ["db-1"]);
}

#[test]
fn a_namespace_whose_last_policy_has_gone_costs_nothing() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    let forgotten = || bed.host().process.log().matches("has no policies left").count();
    bed.policy("db", &drain_policy("db", "mode: observe"));
    let before = forgotten();
    bed.delete("configmaps", "db");
    eventually("it is forgotten", || forgotten() > before);
}
