//! The real controller of Argo Rollouts, which `cargo xtask chaos --argo-rollouts` installs.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offramp_testbed::{Bed, Process};
use serde_json::json;

use crate::side::{Side, until};

const ACCOUNT: &str = "argo-rollouts";
const CRDS: [&str; 5] = ["rollout", "experiment", "analysis-run", "analysis-template", "cluster-analysis-template"];

/// The folder that it is installed in. It listens on every address, so it runs only in a network of its own.
pub fn home() -> Result<PathBuf> {
    let advice = "run this with `cargo xtask chaos --argo-rollouts`";
    ensure!(std::env::var_os("OFFRAMP_PRIVATE_MACHINE").is_some(), advice);
    Ok(std::env::var_os("OFFRAMP_NEIGHBOUR").context(advice)?.into())
}

pub fn start(bed: &Bed, home: PathBuf) -> Process {
    for name in CRDS {
        let file = home.join(format!("source/manifests/crds/{name}-crd.yaml"));
        bed.kubectl(&format!("apply --server-side -f {}", file.display())).ok();
    }
    bed.kubectl("wait --for=condition=Established crd --all").ok();
    bed.kubectl(&format!("create namespace {ACCOUNT}")).ok();
    bed.kubectl(&format!("create serviceaccount {ACCOUNT} -n {ACCOUNT}")).ok();
    let rights = format!("--clusterrole cluster-admin --serviceaccount {ACCOUNT}:{ACCOUNT}");
    bed.kubectl(&format!("create clusterrolebinding {ACCOUNT} {rights}")).ok();
    let kubeconfig = bed.plane.kubeconfig_for(&bed.plane.token_of(ACCOUNT, ACCOUNT), ACCOUNT);

    let mut command = Command::new(home.join("bin/rollouts-controller"));
    command.args(["--leader-elect=false", "--metricsPort=0", "--healthzPort=0", "--qps=200", "--burst=400"]);
    command.current_dir(bed.file("")).env_clear();
    command.env("KUBECONFIG", bed.write("argo.kubeconfig", kubeconfig)).env("POD_NAMESPACE", ACCOUNT);
    Process::spawn(command, &bed.file("argo-rollouts.log"))
}

/// Until then an abort would strike the release before the latest.
pub async fn wait_until_seen(side: &Side, path: &str) -> Result<()> {
    let is_seen = async || {
        let Ok(rollout) = side.get(path).await else { return false };
        // Argo writes the number as text.
        rollout["status"]["observedGeneration"].as_str() == Some(&rollout["metadata"]["generation"].to_string())
    };
    until("Argo has seen the release", is_seen).await
}

pub async fn abort(side: &Side, path: &str) -> Result<()> {
    side.must("PATCH", &format!("{path}/status"), &json!({"status": {"abort": true}})).await.map(drop)
}
