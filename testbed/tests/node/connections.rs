//! `examples/long-connections`: clients of a Deployment through a rollout, a drain and a scale-down.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use offramp_testbed::{Bed, eventually, source};
use serde_json::Value;

use crate::machine::claim;

const CLIENTS: usize = 8;
/// Longer than the pods' grace period, and than the policy's first step.
const SESSION: Duration = Duration::from_secs(8);

#[derive(Default)]
struct Clients {
    stop: AtomicBool,
    finished: AtomicUsize,
    cut: AtomicUsize,
}

impl Clients {
    /// Takes each of the Service's ready endpoints in turn, as kube-proxy would.
    fn run(&self, bed: &Bed, first: usize) {
        for turn in (first..).take_while(|_| !self.stop.load(Relaxed)) {
            let mut stream = eventually("a pod takes the client", || {
                let endpoints = ready_endpoints(bed);
                let address = format!("{}:7000", endpoints.get(turn % endpoints.len().max(1))?).parse().ok()?;
                TcpStream::connect_timeout(&address, Duration::from_secs(2)).ok()
            });
            let outcome = if talk(&mut stream).is_ok() { &self.finished } else { &self.cut };
            outcome.fetch_add(1, Relaxed);
        }
    }
}

pub fn ready_endpoints(bed: &Bed) -> Vec<String> {
    let slices = bed.api.list(&format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", bed.namespace));
    let endpoints = slices.iter().flat_map(|slice| slice["endpoints"].as_array()).flatten();
    let address = |endpoint: &Value| endpoint["addresses"][0].as_str().map(String::from);
    endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).filter_map(address).collect()
}

fn talk(stream: &mut TcpStream) -> std::io::Result<()> {
    let began = Instant::now();
    stream.set_read_timeout(Some(Duration::from_secs(20)))?;
    while began.elapsed() < SESSION {
        stream.write_all(b"x")?;
        stream.read_exact(&mut [0])?;
        // This is the client's pace, and waits for nothing.
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

fn read(file: &str) -> String {
    std::fs::read_to_string(source(&format!("examples/long-connections/{file}"))).unwrap()
}

/// Returns how many sessions were cut in each of the three.
fn sessions_cut(namespace: &str, policy: Option<&str>) -> [usize; 3] {
    let (bed, _machine) = claim(namespace);
    bed.kubectl_with("apply -f -", read("workload.yaml").replace("busybox:1.37", "busybox:test").as_bytes()).ok();
    let pods = bed.wait_for_pods("chat", 4);
    if let Some(policy) = policy {
        if policy.contains("bundled:connections") {
            bed.lend_to("chat", policy);
        }
        bed.policy("chat", policy);
        eventually("it is held", || bed.holds_from_replica_set(&pods[0]));
    }
    let drain = || {
        let mut drain = bed.spawn_kubectl("drain node --pod-selector=app=chat");
        eventually("the drain has begun", || drain.log().contains("evicting pod"));
        // There is no other node for the replacements. The drain goes on with the pods that it has listed.
        bed.kubectl("uncordon node").ok();
        assert!(drain.wait().success(), "{}", drain.log());
    };
    let changes: [&dyn Fn(); 3] =
        [&|| drop(bed.kubectl("rollout restart deployment/chat").ok()), &drain, &|| bed.scale_deployment("chat", 1)];

    let clients = Clients::default();
    let cut = changes.map(|change| {
        clients.stop.store(false, Relaxed);
        std::thread::scope(|scope| {
            let _stop = StopOnDrop(&clients.stop);
            let (clients, bed) = (&clients, &bed);
            (0..CLIENTS).for_each(|first| drop(scope.spawn(move || clients.run(bed, first))));
            let has_clients =
                |pod: &String| bed.kubectl(&format!("exec {pod} -- netstat -tn")).stdout.contains(":7000");
            eventually("every pod has clients", || bed.pods_of("chat").iter().all(has_clients));
            change();
            bed.offramp("wait deployment/chat --timeout 4m").ok();
        });
        clients.cut.swap(0, Relaxed)
    });
    println!(
        "{namespace}: {} sessions finished; cut in a rollout, a drain and a scale-down: {cut:?}",
        clients.finished.load(Relaxed)
    );
    bed.delete("deployments", "chat");
    eventually("its pods have gone", || bed.names("pods").is_empty());
    cut
}

/// The clients must end even if the test fails.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn with_offramp_no_connection_is_cut() {
    assert_eq!(sessions_cut("chat-guarded", Some(&read("policy.yaml"))), [0; 3]);
}

#[test]
fn nor_under_the_recipe_which_asks_nothing_of_the_app() {
    let policy = "module: bundled:connections\nselector: {matchLabels: {app: chat}}\nsettings: {settle: 2s}";
    assert_eq!(sessions_cut("chat-recipe", Some(policy)), [0; 3]);
}

#[test]
fn without_it_some_are() {
    assert!(sessions_cut("chat-plain", None).iter().sum::<usize>() > 0);
}
