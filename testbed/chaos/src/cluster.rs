//! The control plane that all histories share, with its scheduler and the install.

use std::process::Command;

use offramp_testbed::{Bed, Process, Setup};
use serde_json::json;

use crate::judge::exceptions::EVICTION_CEILING;
use crate::manifests::VOLUME;

/// Returns the install, which has no host yet, and the scheduler.
pub fn start() -> (Bed, Process) {
    let mut bed = Bed::with(Setup { cluster_wide: true, no_host: true, no_node: true, ..Setup::default() });
    bed.log_filter = "offramp=info";
    let ceiling = format!("--max-eviction-hold={}s", EVICTION_CEILING.as_secs());
    bed.host_flags.extend([ceiling, "--eviction-lapse=8s".into(), "--reach=direct".into()]);
    add_volume(&bed);
    let mut scheduler = Command::new("kube-scheduler");
    scheduler.arg("--kubeconfig").arg(&bed.plane.kubeconfig).env("NO_PROXY", "*");
    scheduler.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"]);
    let scheduler = Process::spawn(scheduler, &bed.file("scheduler.log"));
    (bed, scheduler)
}

fn add_volume(bed: &Bed) {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/unused"}});
    bed.api.must("POST", "/api/v1/persistentvolumes", &json!({"metadata": {"name": VOLUME}, "spec": spec}));
}
