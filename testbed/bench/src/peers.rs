//! The other programs, each given as a path and run with its defaults.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use offramp_testbed::{Bed, Process, built};
use serde_json::{Value, json};

use crate::load::variant;
use crate::measure::closely;

#[derive(clap::Args)]
#[command(next_help_heading = "Peers")]
pub struct Peers {
    /// Kubewarden's command
    #[arg(long, value_name = "FILE", value_parser = program)]
    pub kwctl: Option<PathBuf>,
    /// Kubewarden's server
    #[arg(long, value_name = "FILE", value_parser = program)]
    pub policy_server: Option<PathBuf>,
    /// Open Policy Agent
    #[arg(long, value_name = "FILE", value_parser = program)]
    pub opa: Option<PathBuf>,
    /// lwolf's kube-cleanup-operator
    #[arg(long, value_name = "FILE", value_parser = program)]
    pub kube_cleanup_operator: Option<PathBuf>,
    /// Grafana's rollout-operator
    #[arg(long, value_name = "FILE", value_parser = program)]
    pub rollout_operator: Option<PathBuf>,
}

fn program(path: &str) -> Result<PathBuf, &'static str> {
    std::fs::canonicalize(path).ok().filter(|path| path.is_file()).ok_or("give the path of the peer's binary")
}

/// In a scratch folder, which is its home too, and with an administrator's kubeconfig.
pub fn command(bed: &Bed, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(bed.file("")).env_clear().env("HOME", bed.file("")).env("KUBECONFIG", &bed.plane.kubeconfig);
    command
}

fn start(bed: &Bed, command: Command, port: u16, ready: &str) -> Process {
    let mut process = Process::spawn(command, &bed.file(&format!("peer-{port}.log")));
    let answers = || {
        let (mut stream, mut response) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?, String::new());
        write!(stream, "GET {ready} HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut response).ok()?;
        Some(response.split(' ').nth(1)? == "200")
    };
    closely("the peer is ready", || {
        process.assert_running();
        answers() == Some(true)
    });
    process
}

pub fn kubewarden_module() -> PathBuf {
    built("kubewarden_policy.wasm")
}

pub fn kubewarden_settings() -> Value {
    json!({"finishedBefore": format!("{:.0}", jiff::Timestamp::now())})
}

impl Peers {
    /// Deletes the namespace's lone pods so long after they finish.
    pub fn start_cleanup_operator(&self, bed: &Bed, after: &str) -> Option<Process> {
        let mut command = command(bed, self.kube_cleanup_operator.as_ref()?);
        command.args(["-run-outside-cluster", "-legacy-mode=false", "-listen-addr=127.0.0.1:7000"]);
        command.args(["-namespace", &bed.namespace, "-delete-orphaned-pods-after", after]);
        Some(start(bed, command, 7000, "/metrics"))
    }

    pub fn start_rollout_operator(&self, bed: &Bed) -> Option<Process> {
        let mut command = command(bed, self.rollout_operator.as_ref()?);
        // It is not ready until it can list this kind.
        let (group, plural) = ("rollout-operator.grafana.com", "zoneawarepoddisruptionbudgets");
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"kind": "ZoneAwarePodDisruptionBudget", "plural": plural});
        let kind = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        });
        bed.kubectl_with("apply -f -", kind.to_string().as_bytes()).ok();
        command.args(["-kubernetes.namespace", &bed.namespace, "-kubernetes.api-url", &bed.plane.server]);
        command.arg("-kubernetes.config-file").arg(&bed.plane.kubeconfig);
        Some(start(bed, command, 8001, "/ready"))
    }

    /// Returns once it has loaded so many policies, whose code differs, from local files.
    pub fn start_policy_server(&self, bed: &Bed, policies: usize) -> Option<Process> {
        let mut command = command(bed, self.policy_server.as_ref()?);
        let module = std::fs::read(kubewarden_module()).expect("the policy");
        let policy = |n| {
            let url = format!("file://{}", bed.write(&format!("p{n}.wasm"), variant(&module, n)).display());
            (format!("p{n}"), json!({"module": url, "settings": kubewarden_settings()}))
        };
        bed.write("policies.yml", (0..policies).map(policy).collect::<Value>().to_string());
        command.args(["--addr=127.0.0.1", "--readiness-probe-port=8081", "--policies=policies.yml"]);
        Some(start(bed, command, 8081, "/readiness"))
    }
}
