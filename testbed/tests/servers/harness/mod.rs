//! What the tests of every server share.

mod cluster;
mod container;
mod deployment;
mod exec;
mod pod;
pub mod proof;
pub mod recipe;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use offramp_testbed::workloads::Set;
use rustix::process::Signal;

pub use cluster::Cluster;
pub use deployment::as_deployment;
pub use offramp_testbed::proof::PATIENCE;
pub use pod::Pod;

/// What an image and a chart would say about a server.
pub trait Image: Send + Sync + 'static {
    /// Each set's pods need a label `app`, by which the node finds them. The proof scales down the last set.
    /// One Deployment, from [`as_deployment`], may take their place.
    fn sets(&self) -> Vec<Set>;

    /// Makes what the pods need before they start, such as Secrets.
    fn install(&self, _cluster: &Cluster) {}

    /// The container's process, which must listen only on the pod's address. It is asked for at each start, on the
    /// pod's own thread, so this may first do an init container's work.
    fn command(&self, pod: &Pod) -> Command;

    /// The `preStop` hook.
    fn pre_stop(&self, _pod: &Pod) -> Option<Command> {
        None
    }

    /// The image's `STOPSIGNAL`.
    fn stop_signal(&self) -> Signal {
        Signal::TERM
    }

    /// The readiness probe, which runs twice a second.
    fn is_ready(&self, pod: &Pod) -> bool;

    /// What `kubectl exec` runs.
    fn exec(&self, pod: &Pod, program: &str) -> Command {
        pod.command(program)
    }
}

/// What the [`proof`] needs to know besides.
pub trait Server: Image {
    /// Runs once every pod is ready, to make a table or a topic.
    fn set_up(&self, _cluster: &Cluster) {}

    /// Returns `policy.yaml`, having lent what it needs.
    fn policy(&self, cluster: &Cluster) -> String;

    /// Stores a key through a pod that is ready, and says whether the server acknowledged it.
    fn write(&self, pod: &Pod, key: u32) -> bool;

    /// Every key that is stored, or None while they cannot be read.
    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>>;

    /// What is wrong with the cluster at rest, such as a member that has no pod. Each step must end with nothing.
    fn faults(&self, cluster: &Cluster) -> Vec<String>;

    /// What a person must do once a scale-down is called off, if the policy cannot undo it.
    fn take_back(&self, _cluster: &Cluster, _pod: &Pod) {}
}

/// A path in the server's install. Programs are in `bin`, and Maven's artifacts are in `maven`.
pub fn installed(path: &str) -> PathBuf {
    let home = std::env::var_os("OFFRAMP_SERVER").expect("run these with `cargo xtask test-servers`");
    PathBuf::from(home).join(path)
}
