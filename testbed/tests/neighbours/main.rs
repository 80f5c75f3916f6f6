//! The host beside other real controllers, in a network of their own. `cargo xtask test-neighbours [NAME]` runs these.

mod argo_rollouts;
mod descheduler;
mod karpenter;
mod kubernetes;

use std::path::PathBuf;
use std::process::Command;

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::{Bed, ControlPlane, PlaneSetup, Process, Setup, eventually};
use serde_json::Value;

/// A file of the neighbour that is being tested.
fn installed(path: &str) -> PathBuf {
    assert!(std::env::var_os("OFFRAMP_PRIVATE_MACHINE").is_some(), "run this with `cargo xtask test-neighbours`");
    PathBuf::from(std::env::var_os("OFFRAMP_NEIGHBOUR").expect("the neighbour's folder")).join(path)
}

/// The usual install, on a control plane that has these files or folders of CRDs.
fn cluster(setup: PlaneSetup, crds: &[&str]) -> Bed {
    let bed = Bed::with(Setup { plane: Some(ControlPlane::with(setup)), cluster_wide: true, ..Setup::default() });
    for path in crds {
        bed.kubectl(&format!("apply --server-side -f {}", installed(path).display())).ok();
    }
    bed.kubectl("wait --for=condition=Established crd --all").ok();
    bed
}

/// Starts a neighbour under a service account of its usual name, whose kubeconfig is the file `neighbour.kubeconfig`.
fn start(bed: &Bed, account: &str, program: &str, flags: &str) -> Process {
    bed.kubectl(&format!("create namespace {account}")).ok();
    bed.kubectl(&format!("create serviceaccount {account} -n {account}")).ok();
    bed.kubectl(&format!(
        "create clusterrolebinding {account} --clusterrole cluster-admin --serviceaccount {account}:{account}"
    ))
    .ok();
    let kubeconfig =
        bed.write("neighbour.kubeconfig", bed.plane.kubeconfig_for(&bed.plane.token_of(account, account), account));
    let mut command = Command::new(installed(&format!("bin/{program}")));
    command.args(flags.split_whitespace()).current_dir(bed.file("")).env_clear();
    command.env("KUBECONFIG", kubeconfig).env("SYSTEM_NAMESPACE", account).env("POD_NAMESPACE", account);
    Process::spawn(command, &bed.file(&format!("{account}.log")))
}

/// Returns the history once it has so many entries.
#[track_caller]
fn records(bed: &Bed, count: usize) -> Vec<Value> {
    eventually(&format!("{count} are on record"), || {
        let records: Vec<Value> = serde_json::from_str(&bed.offramp("history -o json").ok()).unwrap();
        Some(records).filter(|records| records.len() == count)
    })
}

/// Returns the pods that are draining, once there are so many.
#[track_caller]
fn draining(app: &Shared<Drain>, count: usize) -> Vec<String> {
    eventually(&format!("{count} pods drain"), || Some(app.lock().draining()).filter(|pods| pods.len() == count))
}

/// Returns once the pod's app has been asked twice more, and shows that the pod is still there.
#[track_caller]
fn assert_held(bed: &Bed, app: &Shared<Drain>, pod: &str) {
    let asked = || app.lock().calls.iter().filter(|call| call.pod == pod).count();
    let before = asked();
    eventually(&format!("{pod} is asked again"), || asked() > before + 1);
    assert!(bed.uid(pod).is_some() && !bed.departures().iter().any(|gone| gone == pod), "{pod} went");
}
