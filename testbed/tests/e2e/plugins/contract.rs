//! What contract 0.2 added, against a real API server and real sockets.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::{Arc, Mutex};

use offramp_standins::drain::Drain;
use offramp_standins::{App, Port, Reply, Request, Response, Start};
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Process, built, eventually, fresh_address};
use serde_json::{Value, json};

use super::recording::{recording_bed, recordings};
use crate::guest;

const ZONE: &str = "topology.kubernetes.io/zone";
const MUTUAL: &str = "tls: {secret: tls, clientSecret: tls, serverName: app.test}";

pub fn with_port(mut set: Set, name: &str, number: u16) -> Set {
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"name": name, "containerPort": number}]);
    set
}

/// Holds `db-1` in a scale-down, and returns its address.
fn leaving(bed: &Bed) -> Ipv4Addr {
    let address = fresh_address();
    bed.node.state().addresses.insert("db-1".into(), vec![address.into()]);
    bed.deploy(with_port(Set::new("db", 2), "admin", 8080), Drain::new());
    deed(bed, "", "");
    bed.wait_until_held("db");
    bed.scale("db", 1);
    address
}

fn deed(bed: &Bed, settings: &str, allow: &str) {
    let spec = format!("selector: {{matchLabels: {{app: db}}}}\nsettings: {{{settings}}}\nallow: {{{allow}}}");
    assert_eq!(bed.try_policy("db", &spec, Some(&guest("curious")))["state"], "Enforcing");
}

/// Shows that a recorded call, whose reason has these words, replays with no difference.
#[track_caller]
fn assert_replays(bed: &Bed, words: &str) {
    let (path, _) = eventually("it is recorded", || recordings(bed).into_iter().find(|(_, text)| text.contains(words)));
    let replayed = bed.offramp(&format!("replay {path} --wasm {}", built("guests/curious.wasm").display())).ok();
    assert!(replayed.contains("no difference") && replayed.contains(words), "{replayed}");
}

/// The drain stand-in, whose pods listen on whichever port was the newest when they started.
struct Moving {
    drain: Drain,
    newest: u16,
    ports: HashMap<String, u16>,
    /// Such as `db-1:8080 POST`.
    changes: Vec<String>,
}

impl App for Moving {
    fn started(&mut self, start: Start<'_>) {
        self.ports.insert(start.pod.into(), self.newest);
        self.drain.started(start);
    }

    fn ports(&self, pod: &str) -> Vec<Port> {
        self.ports.get(pod).copied().map(Port::Http).into_iter().collect()
    }

    fn http(&mut self, pod: &str, port: u16, request: &Request) -> Reply<Response> {
        self.changes.extend((request.method != "GET").then(|| format!("{pod}:{port} {}", request.method)));
        self.drain.http(pod, port, request)
    }
}

#[test]
fn a_release_that_moves_a_port_stalls_on_its_number_and_goes_through_on_its_name() {
    let bed = Bed::start();
    let app = Moving { drain: Drain::new(), newest: 8080, ports: HashMap::new(), changes: Vec::new() };
    let app = bed.deploy(with_port(Set::new("db", 2), "admin", 8080), app);
    let policy = |port| drain_policy("db", "").replace("8080", port);
    bed.protect("db", &policy("9090"));
    app.lock().newest = 9090;
    let template: Value = with_port(Set::new("db", 2), "admin", 9090).0["spec"]["template"].take();
    bed.patch("statefulsets", "db", &json!({"spec": {"template": template}}));
    bed.wait_for_status("db-1", "refused");
    assert!(bed.departures().is_empty());

    bed.policy("db", &policy("admin"));
    bed.wait_until_settled("db");
    let mut changes = app.lock().changes.clone();
    changes.dedup();
    assert_eq!(changes, ["db-1:8080 POST", "db-1:9090 DELETE", "db-0:8080 POST", "db-0:9090 DELETE"]);
}

#[test]
fn a_plugin_sees_ports_conditions_the_zone_and_the_kind() {
    let bed = recording_bed(&[]);
    leaving(&bed);
    deed(&bed, "do: describe", "");
    bed.wait_for_status("db-1", "StatefulSet in no zone; main/admin=8080; Ready=Some(true):");
    bed.kubectl(&format!("label node {} {ZONE}=east", bed.node.name)).ok();
    bed.wait_for_status("db-1", "StatefulSet in east;");
    bed.kubectl(&format!("label pod db-1 {ZONE}=west")).ok();
    let conditions =
        json!([{"type": "Ready", "status": "True"}, {"type": "Synced", "status": "Unknown", "reason": "Lag"}]);
    bed.patch("pods", "db-1/status", &json!({"status": {"conditions": conditions}}));
    bed.wait_for_status("db-1", "in west; main/admin=8080; Ready=Some(true): Synced=None:Lag");
    assert_replays(&bed, "Synced=None:Lag");
}

#[test]
fn only_declared_companions_of_the_namespace_are_reached_and_only_on_their_ports() {
    let bed = recording_bed(&[]);
    let neighbour = bed.neighbour();
    let theirs = neighbour.deploy(Set::new("watch", 3), Drain::new());
    let ours = bed.deploy(with_port(Set::new("watch", 2), "votes", 8080), Drain::new());
    leaving(&bed);
    let companion =
        |ports| format!("companions: {{watch: {{selector: {{matchLabels: {{app: watch}}}}, ports: [{ports}]}}}}");
    let poll = "do: poll-companions, name: watch, at: votes";
    deed(&bed, poll, "ports: [8080]");
    bed.wait_for_status("db-1", "watch is not allowed; add it to allow.companions");
    deed(&bed, poll, &format!("ports: [8080, votes], {}", companion("")));
    bed.wait_for_status("db-1", "votes is not allowed; add it to allow.companions.watch.ports");
    assert!(ours.lock().calls.is_empty());
    deed(&bed, poll, &companion("votes"));
    bed.wait_for_status("db-1", "companions: [watch-0 503, watch-1 503]");
    // The policy does not guard them.
    bed.scale("watch", 1);
    bed.wait_for_status("db-1", "companions: [watch-0 503]");
    assert!(theirs.lock().calls.is_empty());
    assert_replays(&bed, "[watch-0 503, watch-1 503]");
}

/// Greets in the clear, and then answers a PING over TLS. Returns the lines that it gets.
fn greeter(bed: &Bed, address: Ipv4Addr, port: u16) -> Arc<Mutex<Vec<String>>> {
    let config = bed.node.state().tls.as_ref().unwrap().config().clone();
    let (listener, heard) = (TcpListener::bind((address, port)).unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let lines = heard.clone();
    let serve = move |mut socket: std::net::TcpStream| -> std::io::Result<()> {
        socket.write_all(b"INFO {\"tls_required\":true}\r\n")?;
        let session = rustls::ServerConnection::new(config.clone()).unwrap();
        let (mut secured, mut line) = (BufReader::new(rustls::StreamOwned::new(session, socket)), String::new());
        while secured.read_line(&mut line)? > 0 {
            let line = std::mem::take(&mut line);
            lines.lock().unwrap().push(line.clone());
            secured.get_mut().write_all(if line == "PING\r\n" { b"PONG\r\n" } else { b"" })?;
        }
        Ok(())
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(serve(socket))));
    heard
}

#[test]
fn an_open_stream_is_secured_once_and_only_with_the_right_server() {
    let bed = recording_bed(&[]);
    bed.require_mutual_tls();
    bed.lend("secrets");
    let heard = greeter(&bed, leaving(&bed), 4222);
    let allow = "ports: [4222], secrets: [tls]";
    deed(&bed, &format!("do: ping, at: 4222, {MUTUAL}"), "ports: [4222]");
    bed.wait_for_status("db-1", "tls is not allowed; add it to allow.secrets");
    deed(&bed, &format!("do: ping, at: 4222, {}", MUTUAL.replace("app.test", "other.test")), allow);
    bed.wait_for_status("db-1", "not valid for name");
    deed(&bed, &format!("do: ping-in-two-layers, at: 4222, {MUTUAL}"), allow);
    bed.wait_for_status("db-1", "the stream has TLS already");
    assert!(heard.lock().unwrap().is_empty());
    deed(&bed, &format!("do: ping, at: 4222, {MUTUAL}"), allow);
    bed.wait_for_status("db-1", "INFO then PONG");
    assert_replays(&bed, "INFO then PONG");
}

/// Serves clients in the clear on 2379, and with mutual TLS on 2381.
fn etcd(bed: &Bed, address: Ipv4Addr) -> Process {
    let (clients, peers) = (format!("http://{address}:2379,https://{address}:2381"), format!("http://{address}:2380"));
    let mut etcd = Command::new("etcd");
    etcd.current_dir(bed.file("")).args(["--data-dir=etcd", "--unsafe-no-fsync", "--client-cert-auth"]);
    etcd.args(["--trusted-ca-file=ca.crt", "--cert-file=tls.crt", "--key-file=tls.key"]);
    etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients, "--listen-peer-urls", &peers]);
    etcd.args(["--initial-advertise-peer-urls", &peers, "--initial-cluster", &format!("default={peers}")]);
    let mut etcd = Process::spawn(etcd, &bed.file("etcd.log"));
    eventually("etcd serves", || {
        etcd.assert_running();
        etcd.log().contains("ready to serve client requests")
    });
    etcd
}

#[test]
fn unary_grpc_calls_reach_a_real_etcd_in_the_clear_and_with_mutual_tls() {
    let bed = recording_bed(&[]);
    bed.require_mutual_tls();
    bed.lend("secrets");
    let _etcd = etcd(&bed, leaving(&bed));
    let (plain, secured) = ("at: 2379", &*format!("at: 2381, {MUTUAL}"));
    // In both requests, field 1 is the key. In a Put, field 2 is the value.
    for (to, method, message, outcome) in [
        (plain, "grpc.health.v1.Health/Check", &b""[..], r"replied \x08\x01"),
        (plain, "etcdserverpb.KV/Range", b"", "gRPC status 3: etcdserver: key is not provided"),
        (plain, "etcdserverpb.KV/Put", b"\x0a\x01k\x12\x07drained", "replied"),
        (secured, "etcdserverpb.KV/Range", b"\x0a\x01k", "drained"),
        (secured, "etcdserverpb.KV/Missing", b"", "gRPC status 12"),
        (&format!("at: 8080, {MUTUAL}"), "a.B/C", b"", "does not offer HTTP/2"),
    ] {
        let settings = format!("do: grpc, {to}, name: /{method}, message: {message:?}");
        deed(&bed, &settings, "ports: [2379, 2381, 8080], secrets: [tls]");
        bed.wait_for_status("db-1", outcome);
    }
    assert_replays(&bed, "gRPC status 3");
}
