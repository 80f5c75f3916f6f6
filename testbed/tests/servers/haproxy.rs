//! `recipes/haproxy` on HAProxy, from three pods to two. A write is a download, which is stored once it has ended.
//!
//! From Debian: haproxy

use std::collections::{BTreeSet, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use offramp_testbed::workloads::Set;
use offramp_testbed::{eventually, fresh_address, source};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, as_deployment, installed, proof};

const WEB: u16 = 8080;
const PORT: u16 = 8404;
const PASSWORD: &str = "long-enough-to-mask";
/// How late the client learns which pods are ready.
const LAG: Duration = Duration::from_secs(2);
/// It outlasts the grace period, which is short to keep the test so.
const LONG_DOWNLOAD: Duration = Duration::from_secs(8);
const CHART: Stock = Stock {
    labels: &[("app.kubernetes.io/name", "haproxy")],
    container: "haproxy",
    named_port: Some(("offramp", PORT)),
    grace_seconds: 3,
};

struct HaProxy {
    backend: SocketAddr,
    client: Arc<Mutex<Client>>,
}

#[derive(Default)]
struct Client {
    /// Each pod that was ready, and when.
    endpoints: VecDeque<(Instant, Pod)>,
    /// Each gives its key if it ends whole.
    downloads: Vec<JoinHandle<Option<u32>>>,
    refused: usize,
}

impl HaProxy {
    fn new() -> Self {
        let listener = TcpListener::bind((fresh_address(), 0)).expect("a port");
        let backend = listener.local_addr().expect("an address");
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                std::thread::spawn(move || serve(stream));
            }
        });
        Self { backend, client: Arc::default() }
    }
}

fn read_head(stream: &mut BufReader<TcpStream>) -> String {
    let lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n").to_lowercase()
}

fn serve(stream: TcpStream) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head = read_head(&mut stream);
        if head.is_empty() {
            return Ok(());
        }
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\ne")?;
        if head.starts_with("get /long ") {
            std::thread::sleep(LONG_DOWNLOAD);
        }
        stream.get_mut().write_all(b"nd")?;
    }
}

fn connect(pod: &Pod) -> Option<BufReader<TcpStream>> {
    let stream = TcpStream::connect((pod.ip, WEB)).ok()?;
    stream.set_read_timeout(Some(LONG_DOWNLOAD * 3)).ok()?;
    Some(BufReader::new(stream))
}

/// Returns the head of an answer that has begun well.
fn request(stream: &mut BufReader<TcpStream>, path: &str) -> Option<String> {
    stream.get_mut().write_all(format!("GET {path} HTTP/1.1\r\nHost: web\r\n\r\n").as_bytes()).ok()?;
    Some(read_head(stream)).filter(|head| head.starts_with("http/1.1 200"))
}

fn ends_whole(stream: &mut BufReader<TcpStream>) -> bool {
    let mut body = [0; 3];
    stream.read_exact(&mut body).is_ok() && body == *b"end"
}

impl Image for HaProxy {
    fn sets(&self) -> Vec<Set> {
        vec![as_deployment(CHART.set("haproxy", 3))]
    }

    fn install(&self, cluster: &Cluster) {
        let secret = json!({"metadata": {"name": "haproxy-offramp"}, "stringData": {"password": PASSWORD}});
        cluster.bed.create("secrets", &secret);
    }

    fn command(&self, pod: &Pod) -> Command {
        let frontend = std::fs::read_to_string(source("recipes/haproxy/offramp.cfg")).expect("the recipe's frontend");
        let config = [
            "global\n maxconn 1024\ndefaults\n timeout client 300s\n timeout connect 60s\n timeout server 60s",
            &format!("listen web\n mode http\n bind {}:{WEB}\n server web {}", pod.ip, self.backend),
            " http-after-response set-header Connection close if { var(proc.leaving) -m found }",
            &frontend.replace("bind :", &format!("bind {}:", pod.ip)),
        ];
        std::fs::write(pod.data.join("haproxy.cfg"), config.join("\n")).expect("a configuration");
        let libraries = [installed("usr/lib"), installed(&format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH))];
        let mut haproxy = pod.command(installed("usr/sbin/haproxy"));
        haproxy.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).expect("a search path"));
        haproxy.env("OFFRAMP_PASSWORD", PASSWORD).args(["-W", "-db", "-f", "haproxy.cfg"]);
        haproxy
    }

    /// This is HAProxy's soft stop.
    fn stop_signal(&self) -> Signal {
        Signal::USR1
    }

    fn is_ready(&self, pod: &Pod) -> bool {
        pod.http(PORT, "GET /ready", &[], &Value::Null).is_some_and(|(status, _)| status == 200)
    }
}

impl Server for HaProxy {
    fn policy(&self, cluster: &Cluster) -> String {
        recipe::lent(cluster, "haproxy") + "settings: {lag: 4s}\n"
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        let mut client = self.client.lock().expect("a live test");
        client.endpoints.push_back((Instant::now(), pod.clone()));
        while client.endpoints.get(1).is_some_and(|(seen, _)| seen.elapsed() > LAG) {
            client.endpoints.pop_front();
        }
        let path = if key.is_multiple_of(7) { "/long" } else { "/" };
        let begun = connect(&client.endpoints[0].1).and_then(|mut stream| request(&mut stream, path).map(|_| stream));
        let Some(mut stream) = begun else {
            client.refused += 1;
            return false;
        };
        client.downloads.push(std::thread::spawn(move || ends_whole(&mut stream).then_some(key)));
        true
    }

    fn stored(&self, _cluster: &Cluster) -> Option<BTreeSet<u32>> {
        let downloads = std::mem::take(&mut self.client.lock().expect("a live test").downloads);
        Some(downloads.into_iter().filter_map(|download| download.join().expect("a download")).collect())
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        let serves = |pod: &Pod| connect(pod).and_then(|mut stream| request(&mut stream, "/")).is_some();
        let failing = cluster.ready_pods().into_iter().filter(|pod| !serves(pod));
        failing.map(|pod| format!("{} does not serve", pod.name)).collect()
    }
}

#[test]
fn with_offramp() {
    let server = HaProxy::new();
    let client = server.client.clone();
    let cluster = proof::with_offramp(server);
    assert_eq!(client.lock().expect("a live test").refused, 0);

    // The idlest pod goes, though Kubernetes would take the other. Its last client is told to reconnect.
    let (bed, pods) = (&cluster.bed, cluster.ready_pods());
    let (busy, idle) = (&pods[0], &pods[1]);
    assert_eq!(busy.http(PORT, "POST /leave", &[], &Value::Null).expect("an answer").0, 401);
    let cheap = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}});
    bed.patch("pods", &busy.name, &cheap);
    let [_first, _second, mut last] = [busy, busy, idle].map(|pod| {
        let mut stream = connect(pod).expect("a connection");
        assert!(request(&mut stream, "/").is_some() && ends_whole(&mut stream));
        stream
    });
    bed.scale_deployment("haproxy", 1);
    bed.wait_for_status(&idle.name, "1 connections are still open");
    assert!(request(&mut last, "/").expect("an answer").contains("connection: close") && ends_whole(&mut last));
    eventually("the scale-down ends", || cluster.is_settled());
    assert_eq!(bed.pods_of("haproxy"), [busy.name.as_str()]);
}

#[test]
fn without_offramp() {
    proof::without_offramp(HaProxy::new());
}
