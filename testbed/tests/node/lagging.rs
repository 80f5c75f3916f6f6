//! The recipe `wait`, with clients that learn of a Service's changes some seconds late, as load balancers do.

use std::collections::VecDeque;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::connections::{StopOnDrop, ready_endpoints};
use crate::machine::claim;

const LAG: Duration = Duration::from_secs(3);
const PODS: usize = 3;

/// Connects to each pod that was an endpoint a while ago, until it is stopped and has caught up. Returns how many
/// connections were accepted, and how many were not.
fn connect(bed: &Bed, stop: &AtomicBool) -> (usize, usize) {
    let (mut seen, mut outcomes, mut stopped) = (VecDeque::new(), Vec::new(), None);
    while stopped.is_none_or(|at: Instant| at.elapsed() < LAG) {
        stopped = stopped.or(stop.load(Relaxed).then(Instant::now));
        seen.push_back((Instant::now(), ready_endpoints(bed)));
        while seen.get(1).is_some_and(|(at, _)| at.elapsed() > LAG) {
            seen.pop_front();
        }
        for address in seen[0].1.iter().map(|ip| format!("{ip}:8080").parse().unwrap()) {
            outcomes.push(TcpStream::connect_timeout(&address, Duration::from_secs(2)).is_ok());
        }
        // This is the client's pace, and waits for nothing.
        std::thread::sleep(Duration::from_millis(100));
    }
    let accepted = outcomes.iter().filter(|is_accepted| **is_accepted).count();
    (accepted, outcomes.len() - accepted)
}

/// In a rollout, an eviction and a scale-down of a Deployment whose Service selects just what it does.
fn refused(namespace: &str, policy: Option<&str>) -> usize {
    let (bed, _machine) = claim(namespace);
    let (labels, script) = (json!({"app": "web"}), "trap exit TERM; httpd -f -p 8080 & wait");
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let container =
        json!({"name": "web", "image": "busybox:test", "command": ["sh", "-c", script], "readinessProbe": probe});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": PODS, "selector": {"matchLabels": labels}, "template": template});
    bed.create("deployments", &json!({"metadata": {"name": "web"}, "spec": spec}));
    bed.kubectl("expose deployment web --port 8080").ok();
    let pods = bed.wait_for_pods("web", PODS);
    eventually("the Service has them", || ready_endpoints(&bed).len() == PODS);
    if let Some(policy) = policy {
        bed.policy("web", policy);
        eventually("it is held", || bed.holds_from_replica_set(&pods[0]));
    }

    let stop = AtomicBool::new(false);
    let (accepted, refused) = std::thread::scope(|scope| {
        let (clients, stopping) = (scope.spawn(|| connect(&bed, &stop)), StopOnDrop(&stop));
        let settle = |pods| {
            bed.wait_for_deployment("web");
            eventually("the old pods have gone", || bed.names("pods").len() == pods);
        };
        bed.kubectl("rollout restart deployment/web").ok();
        settle(PODS);
        let evicted = bed.pods_of("web").remove(0);
        eventually("it is evicted", || bed.evict(&evicted).is_ok());
        settle(PODS);
        bed.scale_deployment("web", 1);
        settle(1);
        drop(stopping);
        clients.join().unwrap()
    });
    println!("{namespace}: {accepted} connections were accepted, and {refused} were not");
    assert!(accepted > 0);
    bed.delete("deployments", "web");
    eventually("its pods have gone", || bed.names("pods").is_empty());
    refused
}

#[test]
fn with_wait_no_client_is_refused() {
    let policy = "module: bundled:wait\nselector: {matchLabels: {app: web}}\nsettings: {for: 8s}";
    assert_eq!(refused("web-guarded", Some(policy)), 0);
}

#[test]
fn without_it_some_are() {
    assert!(refused("web-plain", None) > 0);
}
