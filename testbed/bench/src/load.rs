//! The clusters and objects that the rows work on.

use std::time::Duration;

use base64::Engine;
use offramp_testbed::workloads::{finished, lone_pod};
use offramp_testbed::{Bed, ControlPlane, Setup};
use serde_json::{Value, json};

/// A control plane of its own, so that one row's objects do not slow the next. The host runs with its defaults.
pub fn bed(setup: Setup) -> Bed {
    let mut bed = Bed::with(Setup { plane: Some(ControlPlane::start()), no_host: true, ..setup });
    bed.host_flags.extend(["--lease-duration=15s".into(), format!("--cache-dir={}", bed.file("cache").display())]);
    bed.log_filter = "offramp=info,plugin=info";
    bed.start_host();
    bed
}

/// With SIGTERM, so that the next host need not wait for the lease.
pub fn stop_host(bed: &mut Bed) {
    let mut host = bed.take_host();
    host.process.signal(rustix::process::Signal::TERM);
    host.process.wait();
}

/// As many requests at once as a cleanup policy makes.
pub fn in_parallel(numbers: std::ops::Range<usize>, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..8 {
            let (work, numbers) = (&work, numbers.clone());
            scope.spawn(move || numbers.skip(first).step_by(8).for_each(work));
        }
    });
}

pub fn cleanup_policy(app: &str, after: &str) -> String {
    format!("selector: {{matchLabels: {{app: {app}}}}}\nsettings: {{succeededAfter: {after}}}\n")
}

pub fn bundled_cleanup_policy(app: &str, after: &str) -> String {
    format!("module: bundled:finished-pods\n{}", cleanup_policy(app, after))
}

/// Changes a message in a module's data, so that no two share a digest or compiled code.
pub fn variant(module: &[u8], n: usize) -> Vec<u8> {
    let at = module.windows(12).position(|window| window == b"invalid type").expect("a message");
    [&module[..at], format!("{n:012}").as_bytes(), &module[at + 12..]].concat()
}

/// Makes the namespace too, if need be.
pub fn ship(bed: &Bed, namespace: &str, name: &str, spec: &str, module: &[u8]) {
    bed.api.call("POST", "/api/v1/namespaces", &json!({"metadata": {"name": namespace}})).ok();
    let map = json!({
        "metadata": {"name": name, "labels": {"offramp.dev/policy": "true"}},
        "data": {"policy.yaml": spec},
        "binaryData": {"policy.wasm": base64::prelude::BASE64_STANDARD.encode(module)},
    });
    bed.api.must("POST", &format!("/api/v1/namespaces/{namespace}/configmaps"), &map);
}

pub fn pod(name: &str, app: &str) -> Value {
    let mut pod = lone_pod(name, json!({"app": app, "team": "payments", "version": "1.42.0"}));
    let variable = |n| json!({"name": format!("SETTING_{n}"), "value": "a value of about the usual length"});
    pod["metadata"]["annotations"] = json!({"example.dev/checksum": "0123456789abcdef".repeat(4)});
    pod["spec"]["containers"][0]["env"] = (0..8).map(variable).collect();
    pod
}

/// A pod that succeeded a minute ago, of about 3.5 KB as the API server sends it.
pub fn finished_pod(bed: &Bed, name: &str, app: &str) -> Value {
    bed.create("pods", &pod(name, app));
    let mut patch = finished("Succeeded", 60);
    let at = format!("{:.0}", jiff::Timestamp::now() - Duration::from_secs(60));
    patch["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "lastTransitionTime": at}]);
    bed.patch("pods", &format!("{name}/status"), &patch)
}

/// A pod that is bound and running, so that its delete is a graceful one.
pub fn running_pod(bed: &Bed, mut pod: Value) {
    pod["spec"]["nodeName"] = format!("{}-node", bed.namespace).into();
    let name = bed.create("pods", &pod)["metadata"]["name"].take();
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    bed.patch("pods", &format!("{}/status", name.as_str().expect("a name")), &json!({"status": status}));
}
