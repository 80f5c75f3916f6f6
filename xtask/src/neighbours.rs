//! The other controllers that the host is tested beside, and the other versions of Kubernetes.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::go::Module;
use crate::tools::{self, Kit};

pub const ALL: [Module; 4] = [
    Module { name: "karpenter", path: "sigs.k8s.io/karpenter", version: "v1.14.0", programs: &["kwok"] },
    Module {
        name: "argo_rollouts",
        path: "github.com/argoproj/argo-rollouts",
        version: "v1.10.0",
        programs: &["cmd/rollouts-controller"],
    },
    Module { name: "descheduler", path: "sigs.k8s.io/descheduler", version: "v0.36.0", programs: &["cmd/descheduler"] },
    NEWEST,
];

const OLDEST: Kit = Kit {
    folder: "kubernetes-1.30.3",
    programs: &["kube-apiserver", "kube-controller-manager"],
    packages: &["kubernetes-server=1.30.3"],
};

const NEWEST: Module = Module {
    name: "kubernetes",
    path: "k8s.io/kubernetes",
    version: "v1.37.2",
    programs: &["cmd/kube-apiserver", "cmd/kube-controller-manager"],
};

/// The folder of the API server and the controller manager that `OFFRAMP_KUBERNETES` asks for, if it is set.
pub fn other_kubernetes() -> Result<Option<PathBuf>> {
    let Ok(version) = std::env::var("OFFRAMP_KUBERNETES") else { return Ok(None) };
    Ok(Some(match version.as_str() {
        "1.30" => tools::links_to(&OLDEST)?,
        "1.37" => NEWEST.install().context("cannot build Kubernetes")?.join("bin"),
        _ => bail!("OFFRAMP_KUBERNETES is 1.30 or 1.37, or is not set for 1.34"),
    }))
}
