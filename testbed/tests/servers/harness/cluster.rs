//! A server's StatefulSets or its Deployment, with a real process in each pod.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use offramp_standins::{App, Port, Shared, Start};
use offramp_testbed::proof::{PATIENCE, Proof};
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, ControlPlane, PlaneSetup, Setup, fresh_address, within};
use serde_json::Value;

use super::container::Container;
use super::{Image, Pod, deployment, exec};

pub struct Cluster {
    pub bed: Bed,
    /// The names of the StatefulSets.
    pub sets: Vec<String>,
    pub deployment: Option<String>,
    containers: Shared<Containers>,
    _exec: exec::Listener,
}

impl Cluster {
    /// Returns once every pod is ready. The host runs, but has no policy yet.
    pub fn start(image: Arc<dyn Image>) -> Self {
        // This also keeps a run outside the private machine from changing the real list of hosts.
        assert!(std::env::var_os("OFFRAMP_PRIVATE_MACHINE").is_some(), "run these with `cargo xtask test-servers`");
        let plane = ControlPlane::with(PlaneSetup { api_server_flags: exec::API_SERVER_FLAGS, ..Default::default() });
        let bed = Bed::with(Setup { plane: Some(plane), ..Default::default() });
        let (deployments, sets): (Vec<_>, Vec<_>) =
            image.sets().into_iter().partition(|it| it.0["kind"] == "Deployment");
        let deployment = deployments.first().map(|it| text(&it.0["metadata"]["name"]));
        let pods: Vec<_> = sets.iter().flat_map(|set| pods_of(&bed, set)).collect();
        publish_addresses(&bed, &pods);

        let (logs, running) = (bed.file(""), BTreeMap::new());
        let containers = Containers { image: image.clone(), pods, deployment: deployment.clone(), logs, running };
        let containers = Shared::new(containers);
        for set in sets.iter().chain(&deployments) {
            let app = text(&set.0["spec"]["template"]["metadata"]["labels"]["app"]);
            bed.node.state().apps.insert(app, containers.erased());
        }
        let (known, runner) = (containers.clone(), image.clone());
        let _exec = exec::serve(&bed, move |pod, program| {
            let pod = known.lock().pod(pod)?;
            Some(runner.exec(&pod, program))
        });
        let names = sets.iter().map(|set| text(&set.0["metadata"]["name"])).collect();
        let cluster = Self { bed, sets: names, deployment, containers, _exec };

        image.install(&cluster);
        for set in &sets {
            cluster.bed.create("statefulsets", &set.0);
        }
        for deployment in &deployments {
            cluster.bed.create("deployments", &deployment.0);
        }
        within(PATIENCE, "every pod is ready", || cluster.is_settled());
        cluster
    }

    /// Any pod that the sets began with or the Deployment has had, whether or not it runs now.
    pub fn pod(&self, name: &str) -> Pod {
        self.containers.lock().pod(name).unwrap_or_else(|| panic!("no set has a pod {name}"))
    }

    /// The pods to which a Service would send clients.
    pub fn ready_pods(&self) -> Vec<Pod> {
        let containers = self.containers.lock();
        let serves = |container: &Container| container.is_ready() && !container.is_terminating();
        containers.pods.iter().filter(|pod| containers.running.get(&pod.name).is_some_and(serves)).cloned().collect()
    }

    /// The pods that the sets call for now.
    pub fn wanted_pods(&self) -> Vec<Pod> {
        let pods = self.containers.lock().pods.clone();
        pods.into_iter().filter(|pod| pod.ordinal < self.replicas(&pod.set)).collect()
    }

    pub fn replicas(&self, set: &str) -> u32 {
        replicas(&self.bed.get("statefulsets", set).expect("the set"))
    }

    /// Whether each set is at its size, up to date and ready, with no pod leaving.
    pub fn is_settled(&self) -> bool {
        let is_settled = |name: &String| deployment::is_settled(&self.bed, name);
        Proof::of(&self.bed, &self.sets).is_settled() && self.deployment.iter().all(is_settled)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.bed.node.state().apps.clear();
        self.containers.lock().running.clear();
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("a set lacks its name, its Service or the label `app`")).into()
}

fn replicas(set: &Value) -> u32 {
    set["spec"]["replicas"].as_u64().and_then(|count| count.try_into().ok()).expect("a number of replicas")
}

fn pods_of(bed: &Bed, set: &Set) -> Vec<Pod> {
    let (set_name, service) = (text(&set.0["metadata"]["name"]), text(&set.0["spec"]["serviceName"]));
    let pod = |ordinal| {
        let name = format!("{set_name}-{ordinal}");
        let (domain, data) = (format!("{service}.{}.svc.cluster.local", bed.namespace), bed.file(&name));
        Pod { name, set: set_name.clone(), ordinal, ip: fresh_address(), domain, data }
    };
    (0..replicas(&set.0)).map(pod).collect()
}

/// Stands in for cluster DNS.
fn publish_addresses(bed: &Bed, pods: &[Pod]) {
    let mut hosts = String::from("127.0.0.1 localhost");
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").expect("this machine's name");
    hosts.push_str(&format!(" {}\n", machine.trim()));
    for pod in pods {
        let full = format!("{}.{}", pod.name, pod.domain);
        let shorter: Vec<_> = full.match_indices('.').map(|(dot, _)| &full[..dot]).collect();
        hosts.push_str(&format!("{} {full} {}\n", pod.ip, shorter.join(" ")));
        bed.node.state().addresses.insert(pod.name.clone(), vec![pod.ip.into()]);
    }
    std::fs::write("/etc/hosts", hosts).expect("the private machine's list of hosts");
}

struct Containers {
    image: Arc<dyn Image>,
    pods: Vec<Pod>,
    deployment: Option<String>,
    /// The bed prints the end of each log in this folder when a test fails.
    logs: PathBuf,
    running: BTreeMap<String, Container>,
}

impl Containers {
    fn pod(&self, name: &str) -> Option<Pod> {
        self.pods.iter().find(|pod| pod.name == name).cloned()
    }
}

impl App for Containers {
    fn started(&mut self, start: Start<'_>) {
        if let Some(set) = self.deployment.clone() {
            let (name, ip, data) = (start.pod.into(), start.ip.parse().expect("an address"), self.logs.join(start.pod));
            self.pods.push(Pod { name, set, ordinal: 0, ip, domain: "local".into(), data });
        }
        let pod = self.pod(start.pod).expect("a set grows no larger than it began");
        if start.empty_volume {
            std::fs::remove_dir_all(&pod.data).ok();
        }
        std::fs::create_dir_all(&pod.data).expect("a data folder");
        let log = self.logs.join(format!("{}.log", pod.name));
        self.running.insert(start.pod.into(), Container::start(self.image.clone(), pod, log));
    }

    fn terminate(&mut self, pod: &str, grace: Duration) -> bool {
        self.running.get(pod).is_none_or(|container| {
            container.terminate(grace);
            container.has_ended()
        })
    }

    fn stopped(&mut self, pod: &str) {
        self.running.remove(pod);
    }

    /// The processes listen for themselves.
    fn ports(&self, _pod: &str) -> Vec<Port> {
        Vec::new()
    }

    fn ready(&self, pod: &str) -> bool {
        self.running.get(pod).is_some_and(Container::is_ready)
    }
}
