//! One test's corner of the cluster: a namespace, a node, an install and a host.

mod actions;
mod certificates;
mod deployments;
mod policy_check;
mod probes;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::{
    Api, ControlPlane, Host, Node, Output, Process, built, control_plane, eventually, fresh_address, run, scratch,
};

pub struct Bed {
    pub plane: Arc<ControlPlane>,
    pub api: Api,
    pub namespace: String,
    /// The host's own.
    pub host_namespace: String,
    pub node: Node,
    /// Where the webhooks point.
    pub address: Ipv4Addr,
    /// Added to every host's command line.
    pub host_flags: Vec<String>,
    /// Each host's `RUST_LOG`.
    pub log_filter: &'static str,
    /// What `offramp install` printed.
    pub manifests: String,
    /// The `offramp` that installs and runs the host.
    pub program: PathBuf,
    install_flags: Vec<String>,
    host: Option<Host>,
    webhook: bool,
    dir: tempfile::TempDir,
}

#[derive(Default)]
pub struct Setup {
    pub plane: Option<Arc<ControlPlane>>,
    /// Gives the install its usual names and the whole cluster.
    pub cluster_wide: bool,
    pub no_webhook: bool,
    pub no_host: bool,
    /// Leaves pods unscheduled, here and in the namespaces beside it.
    pub no_node: bool,
    pub host_flags: &'static [&'static str],
    /// For the install and the host alike.
    pub shared_flags: &'static [&'static str],
    pub install_flags: &'static [&'static str],
    /// Installs the chart with this Helm. It takes `cluster_wide` and `no_webhook`.
    pub helm: Option<&'static str>,
    /// In place of this build's `offramp`.
    pub program: Option<PathBuf>,
}

const HOST_POD: &str = "offramp";

static COUNT: AtomicU32 = AtomicU32::new(0);

impl Bed {
    pub fn start() -> Self {
        Self::with(Setup::default())
    }

    pub fn with_flags(host_flags: &'static [&'static str]) -> Self {
        Self::with(Setup { host_flags, ..Setup::default() })
    }

    pub fn with(setup: Setup) -> Self {
        let plane = setup.plane.unwrap_or_else(control_plane);
        let namespace =
            if setup.cluster_wide { "shop".into() } else { format!("t{}", COUNT.fetch_add(1, Ordering::Relaxed)) };
        let host_namespace = if setup.cluster_wide { "offramp-system".into() } else { format!("{namespace}-host") };
        let mut scope = vec![format!("--host-namespace={host_namespace}")];
        let mut bed = Self::beside(plane, namespace, host_namespace, !setup.no_node);
        if !setup.cluster_wide {
            create_namespace(&bed.api, &bed.neighbour_namespace());
            scope.push(format!("--namespaces={},{}", bed.namespace, bed.neighbour_namespace()));
        }
        bed.webhook = !setup.no_webhook;
        scope.extend(setup.shared_flags.iter().map(ToString::to_string));
        bed.install_flags = scope.iter().cloned().chain(setup.install_flags.iter().map(ToString::to_string)).collect();
        bed.program = setup.program.unwrap_or(bed.program.clone());
        match setup.helm {
            Some(helm) => {
                let words =
                    "install offramp deploy/chart -n offramp-system --create-namespace --set webhook.enabled=false";
                bed.plane.helm(helm, words).ok();
            }
            None => bed.install(),
        }
        let token = bed.plane.token_of(&bed.host_namespace, "offramp");
        bed.write("host.kubeconfig", bed.plane.kubeconfig_for(&token, "default"));
        bed.host_flags = scope.into_iter().chain(setup.host_flags.iter().map(ToString::to_string)).collect();
        bed.wait_for_gates();
        if !setup.no_host {
            bed.start_host();
        }
        bed
    }

    /// Applies what `offramp install` prints.
    pub fn install(&mut self) {
        let webhook = self.webhook.then(|| format!("--webhook-url=https://{}:9443", self.address));
        self.manifests = run(
            Command::new(&self.program).args(["install", "--external"]).args(&self.install_flags).args(webhook),
            b"",
        )
        .ok();
        self.plane.kubectl(&["apply", "-f", "-"], self.manifests.as_bytes()).ok();
    }

    /// A namespace that the shipped install serves, and whose pods a real kubelet runs.
    pub fn on_real_node(plane: Arc<ControlPlane>, namespace: &str) -> Self {
        Self::beside(plane, namespace.into(), "offramp-system".into(), false)
    }

    fn beside(plane: Arc<ControlPlane>, namespace: String, host_namespace: String, stand_in_node: bool) -> Self {
        let api = plane.api.clone();
        create_namespace(&api, &namespace);
        let (node, address, dir) =
            (if stand_in_node { Node::start(&api, &namespace) } else { Node::absent() }, fresh_address(), scratch());
        let (host_flags, manifests) = Default::default();
        let bed = Self {
            plane,
            api,
            namespace,
            host_namespace,
            node,
            address,
            host_flags,
            log_filter: "offramp=debug,plugin=debug",
            manifests,
            program: built("offramp"),
            install_flags: Vec::new(),
            host: None,
            webhook: false,
            dir,
        };
        bed.write("admin.kubeconfig", bed.plane.admin_kubeconfig_in(&bed.namespace));
        eventually("the namespace has its service account", || bed.get("serviceaccounts", "default"));
        bed
    }

    fn neighbour_namespace(&self) -> String {
        format!("{}-neighbour", self.namespace)
    }

    /// Another team's namespace under the same host.
    pub fn neighbour(&self) -> Self {
        Self::beside(
            self.plane.clone(),
            self.neighbour_namespace(),
            self.host_namespace.clone(),
            self.node.is_present(),
        )
    }

    /// A namespace that the install does not serve.
    pub fn outsider(&self) -> Self {
        Self::beside(self.plane.clone(), format!("{}-outsider", self.namespace), self.host_namespace.clone(), false)
    }

    /// A new admission policy takes a moment to apply, so the last one installed is tried on a decoy.
    fn wait_for_gates(&self) {
        if !self.webhook {
            let policy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "decoy", "labels": {"offramp.dev/policy": "true"}}});
            self.kubectl("create role decoy --verb=create --resource=configmaps").ok();
            self.kubectl("create rolebinding decoy --role=decoy --user=decoy").ok();
            let attempt =
                || self.kubectl_with("create --as=decoy --dry-run=server -f -", policy.to_string().as_bytes());
            return eventually("the gates apply", || attempt().stderr.contains("Offramp policy"));
        }
        let target = json!({"apiVersion": "v1", "kind": "Decoy", "name": "decoy", "uid": "0"});
        let spec = json!({"target": target, "pods": ["decoy"]});
        self.create(
            "guards",
            &json!({"apiVersion": "offramp.dev/v1", "kind": "Guard", "metadata": {"name": "decoy"}, "spec": spec}),
        );
        eventually("the gates apply", || self.evict("decoy").is_err_and(|(_, why)| why.contains("not answering")));
        self.delete("guards", "decoy");
    }

    /// Starts a host under the install's own RBAC, without waiting for it.
    pub fn spawn_host(&self, address: Ipv4Addr) -> Host {
        let mut command = Command::new(&self.program);
        command
            .arg("run")
            .arg("--kubeconfig")
            .arg(self.file("host.kubeconfig"))
            .arg("--cache-dir")
            .arg(built("").join("cache"));
        command.args([format!("--webhook-address={address}:9443"), format!("--health-address={address}:9090")]);
        command.arg("--lease-duration=6s").args(&self.host_flags).env_clear().env("RUST_LOG", self.log_filter);
        command.env("HOSTNAME", HOST_POD);
        let log = self.file(&format!("host-{}.log", COUNT.fetch_add(1, Ordering::Relaxed)));
        Host { process: Process::spawn(command, &log), address }
    }

    /// Gives the hosts, which are plain processes, the pod that an installed one has.
    pub fn create_host_pod(&self) {
        let mut pod = crate::workloads::lone_pod(HOST_POD, json!({}));
        pod["spec"]["containers"][0]["securityContext"] = json!({
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        self.api.must("POST", &format!("/api/v1/namespaces/{}/pods", self.host_namespace), &pod);
    }

    /// Returns once the API server can call its webhooks.
    pub fn start_host(&mut self) {
        let mut host = self.spawn_host(self.address);
        host.wait_until_ready();
        eventually("the webhook answers", || {
            self.evict("decoy").ok();
            !self.webhook || host.metric(&["offramp_admissions_total"]) > 0.0
        });
        // The validating webhooks get their certificate in a write of their own.
        let checks_policies = self.program == built("offramp")
            && self.validating_hooks().is_some_and(|it| it.to_string().contains("\"policies."));
        eventually("policies are checked", || !checks_policies || self.refuses_an_empty_policy());
        self.host = Some(host);
    }

    /// With SIGKILL.
    pub fn kill_host(&mut self) {
        self.host = None;
    }

    pub fn adopt_host(&mut self, host: Host) {
        self.host = Some(host);
    }

    pub fn take_host(&mut self) -> Host {
        self.host.take().expect("a running host")
    }

    pub fn restart_host(&mut self) {
        self.kill_host();
        self.start_host();
    }

    pub fn host(&self) -> &Host {
        self.host.as_ref().expect("a running host")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.file(name), contents).expect("a scratch file");
        self.file(name)
    }

    fn kubectl_command(&self, words: &str) -> Command {
        let mut kubectl = self.plane.kubectl_command();
        kubectl.args(["--namespace", &self.namespace]).args(words.split_whitespace()).current_dir(self.dir.path());
        kubectl
    }

    /// As an administrator, in the test's namespace. The words are split at spaces.
    pub fn kubectl(&self, words: &str) -> Output {
        self.kubectl_with(words, b"")
    }

    pub fn kubectl_with(&self, words: &str, input: &[u8]) -> Output {
        run(&mut self.kubectl_command(words), input)
    }

    pub fn spawn_kubectl(&self, words: &str) -> Process {
        Process::spawn(
            self.kubectl_command(words),
            &self.file(&format!("kubectl-{}.log", COUNT.fetch_add(1, Ordering::Relaxed))),
        )
    }

    pub fn offramp_command(&self, words: &str) -> Command {
        let mut offramp = Command::new(built("offramp"));
        offramp.args(words.split_whitespace()).current_dir(self.dir.path()).env_clear();
        offramp.env("KUBECONFIG", self.file("admin.kubeconfig")).env("OFFRAMP_CACHE_DIR", built("").join("cache"));
        offramp
    }

    pub fn offramp(&self, words: &str) -> Output {
        run(&mut self.offramp_command(words), b"")
    }

    /// The name of the install's ClusterRole and webhook, with which its other names start.
    pub fn prefix(&self) -> String {
        if self.host_namespace == "offramp-system" {
            "offramp".into()
        } else {
            format!("offramp-{}", self.host_namespace)
        }
    }

    fn explain_failure(&self) {
        let mut logs: Vec<_> =
            std::fs::read_dir(self.dir.path()).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        logs.sort();
        for path in logs.iter().filter(|path| path.extension().is_some_and(|it| it == "log")) {
            let text = std::fs::read_to_string(path).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            eprintln!("--- {}\n{}", path.display(), lines[lines.len().saturating_sub(40)..].join("\n"));
        }
        eprintln!("{}{}", self.offramp("status").stdout, self.kubectl("get pods,pvc").stdout);
    }
}

fn create_namespace(api: &Api, name: &str) {
    match api.call("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}})) {
        Ok(_) | Err((409, _)) => {}
        Err(refusal) => panic!("cannot create {name}: {refusal:?}"),
    }
}

impl Drop for Bed {
    /// Takes away what would cost the other tests time.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.explain_failure();
        }
        self.host = None;
        let remove = |path: String| drop(self.api.call("DELETE", &path, &Value::Null));
        let admission = "/apis/admissionregistration.k8s.io/v1";
        if !self.manifests.is_empty() {
            remove(format!("{admission}/mutatingwebhookconfigurations/{}", self.prefix()));
            remove(self.validating_hooks_path());
            let gates = "pods pods-strict pods-cluster claims claims-strict evictions authors guards host";
            for gate in gates.split(' ') {
                remove(format!("{admission}/validatingadmissionpolicybindings/{}-{gate}", self.prefix()));
            }
        }
    }
}
