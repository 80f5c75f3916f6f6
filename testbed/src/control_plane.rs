//! etcd, kube-apiserver and kube-controller-manager, with RBAC and one service account for each controller.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};

use crate::{Api, Output, Process, built, eventually, fresh_address, run, scratch};

/// Nothing here watches nodes, since the stand-in node sends no heartbeats.
const CONTROLLERS: &str = "statefulset,garbagecollector,serviceaccount,namespace,disruption,job,replicaset,deployment,\
                           pvc-protection,resourcequota,ephemeral-volume,clusterrole-aggregation";

pub struct ControlPlane {
    pub api: Api,
    /// An administrator's.
    pub kubeconfig: PathBuf,
    pub server: String,
    address: Ipv4Addr,
    setup: PlaneSetup,
    api_server: Mutex<Process>,
    others: Mutex<Vec<Process>>,
    dir: tempfile::TempDir,
}

/// How a control plane differs from the usual one.
#[derive(Clone, Copy, Default)]
pub struct PlaneSetup {
    /// It has never heard of Offramp's kinds.
    pub no_crds: bool,
    /// All controllers act as one user.
    pub shared_credentials: bool,
    pub api_server_flags: &'static [&'static str],
    pub controller_flags: &'static [&'static str],
}

/// The one that this process shares.
pub fn control_plane() -> Arc<ControlPlane> {
    static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(ControlPlane::start);
    SHARED.clone()
}

impl ControlPlane {
    /// A control plane of one's own, for a test that would disturb the others.
    pub fn start() -> Arc<Self> {
        Self::with(PlaneSetup::default())
    }

    pub fn with(setup: PlaneSetup) -> Arc<Self> {
        Self::launch(fresh_address(), setup)
    }

    /// For a private machine, where pods reach it on the usual Service address and port.
    pub fn for_real_node(address: Ipv4Addr) -> Arc<Self> {
        Self::launch(address, PlaneSetup::default())
    }

    fn launch(address: Ipv4Addr, setup: PlaneSetup) -> Arc<Self> {
        let (dir, real_node) = (scratch(), !address.is_loopback());
        let (path, server) = (dir.path(), format!("https://{address}:{}", if real_node { 443 } else { 6443 }));
        let write = |name: &str, text: String| std::fs::write(path.join(name), text).expect("a scratch file");
        let key = KeyPair::generate().expect("a key");
        write(
            "server.crt",
            CertificateParams::new([address.to_string(), "10.96.0.1".into()])
                .and_then(|it| it.self_signed(&key))
                .expect("a certificate")
                .pem(),
        );
        write("server.key", key.serialize_pem());
        let signing = KeyPair::generate().expect("a key");
        write("accounts.key", signing.serialize_pem());
        write("accounts.pub", signing.public_key_pem());
        let [admin, controllers] = [(); 2].map(|()| random_token());
        let manager = "system:kube-controller-manager";
        write("tokens.csv", format!("{admin},admin,admin,system:masters\n{controllers},{manager},{manager}\n"));
        write("admin.kubeconfig", kubeconfig(&server, path, &admin, "default"));
        write("controllers.kubeconfig", kubeconfig(&server, path, &controllers, "default"));

        let (clients, peers) = (format!("http://{address}:2379"), format!("http://{address}:2380"));
        let mut etcd = Command::new("etcd");
        etcd.current_dir(path).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--listen-client-urls",
            &clients,
            "--advertise-client-urls",
            &clients,
        ]);
        etcd.args([
            "--listen-peer-urls",
            &peers,
            "--initial-advertise-peer-urls",
            &peers,
            "--initial-cluster",
            &format!("default={peers}"),
        ]);
        let others = Mutex::new(vec![Process::spawn(etcd, &path.join("etcd.log"))]);
        let kubeconfig = path.join("admin.kubeconfig");
        let (api, api_server) = (Api::new(&kubeconfig), Mutex::new(api_server(path, address, setup)));
        let mut plane = Self { api, kubeconfig, server, address, setup, api_server, others, dir };
        plane.wait_until_ready();

        // The garbage collector and the gates look for new kinds only every 30 s, so these come first.
        let print_crds = || run(Command::new(built("offramp")).args(["install", "--crds-only"]), b"").ok();
        let crds = if setup.no_crds { String::new() } else { print_crds() };
        plane.kubectl(&["apply", "-f", "-"], (crds + "---\n" + include_str!("compliance-scan.yaml")).as_bytes()).ok();
        plane.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], b"").ok();
        let mut manager = Command::new("kube-controller-manager");
        manager.current_dir(plane.dir.path()).args(match setup.shared_credentials {
            true => ["--kubeconfig=admin.kubeconfig", "--use-service-account-credentials=false"],
            false => ["--kubeconfig=controllers.kubeconfig", "--use-service-account-credentials"],
        });
        manager.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"]);
        manager.args(if real_node { ["--root-ca-file", "server.crt"] } else { ["--controllers", CONTROLLERS] });
        manager.args(setup.controller_flags);
        let mut manager = Process::spawn(manager, &plane.dir.path().join("controllers.log"));
        eventually("the controllers run", || {
            manager.assert_running();
            plane.api.get("/api/v1/namespaces/default/serviceaccounts/default").is_some()
        });
        plane.others.get_mut().expect("the processes").push(manager);
        Arc::new(plane)
    }

    fn wait_until_ready(&self) {
        eventually("the API server is ready", || {
            self.api_server.lock().expect("the API server").assert_running();
            self.api.call("GET", "/readyz", &Value::Null).is_ok()
        });
    }

    /// For a cluster so large that its controllers would leave no time for anything else.
    pub fn freeze_controllers(&self) {
        self.others
            .lock()
            .expect("the processes")
            .last_mut()
            .expect("the controller manager")
            .signal(rustix::process::Signal::STOP);
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().expect("the API server").kill();
    }

    pub fn start_api_server(&self) {
        *self.api_server.lock().expect("the API server") = api_server(self.dir.path(), self.address, self.setup);
        self.wait_until_ready();
    }

    /// Never reads the user's own kubeconfig.
    pub fn kubectl_command(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.dir.path().join("kubectl"))
            .env("NO_PROXY", "*");
        kubectl
    }

    pub fn kubectl(&self, args: &[&str], input: &[u8]) -> Output {
        run(self.kubectl_command().args(args), input)
    }

    /// Runs `helm` or `helm3` as an administrator. The words are split at spaces.
    pub fn helm(&self, program: &str, words: &str) -> Output {
        let mut helm = Command::new(program);
        helm.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.dir.path()).env("NO_PROXY", "*");
        run(helm.args(words.split_whitespace()).current_dir(crate::source("")), b"")
    }

    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 604_800}});
        let issued =
            self.api.must("POST", &format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"), &request);
        issued["status"]["token"].as_str().expect("a token").into()
    }

    pub fn kubeconfig_for(&self, token: &str, namespace: &str) -> String {
        kubeconfig(&self.server, self.dir.path(), token, namespace)
    }

    /// The administrator's, with another default namespace.
    pub fn admin_kubeconfig_in(&self, namespace: &str) -> String {
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(&self.kubeconfig).expect("a kubeconfig")).expect("JSON");
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        config.to_string()
    }
}

fn random_token() -> String {
    let mut bytes = [0; 16];
    std::io::Read::read_exact(&mut std::fs::File::open("/dev/urandom").expect("randomness"), &mut bytes)
        .expect("randomness");
    format!("{:032x}", u128::from_le_bytes(bytes))
}

fn api_server(dir: &Path, address: Ipv4Addr, setup: PlaneSetup) -> Process {
    let mut server = Command::new("kube-apiserver");
    server.current_dir(dir).env("NO_PROXY", "*").args(setup.api_server_flags);
    server.args([
        format!("--etcd-servers=http://{address}:2379"),
        format!("--bind-address={address}"),
        format!("--advertise-address={address}"),
    ]);
    server.args([
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--cert-dir=.",
        "--endpoint-reconciler-type=none",
    ]);
    server.args(["--service-account-key-file=accounts.pub", "--service-account-signing-key-file=accounts.key"]);
    server.args(["--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/24"]);
    server.args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--enable-priority-and-fairness=false"]);
    if !address.is_loopback() {
        // With no kube-proxy, webhooks are called at their pods' own addresses.
        server.args([
            "--bind-address=0.0.0.0",
            "--secure-port=443",
            "--enable-aggregator-routing",
            "--kubelet-preferred-address-types=InternalIP",
        ]);
    }
    Process::spawn(server, &dir.join("apiserver.log"))
}

fn kubeconfig(server: &str, dir: &Path, token: &str, namespace: &str) -> String {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "testbed", "cluster": {"server": server, "certificate-authority": dir.join("server.crt")}}],
        "users": [{"name": "testbed", "user": {"token": token}}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed", "namespace": namespace}}],
        "current-context": "testbed",
    })
    .to_string()
}
