//! Real etcd, from five members to two. The plugin's port takes mutual TLS, and every port takes a password.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use offramp_testbed::proof::Writes;
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

use crate::machine::{PASSWORD, SECURED, addresses, claim, program, vacate};
use crate::upheaval;

/// The test's own way in, which the policy does not allow.
const PLAIN_PORT: u16 = 2381;

fn call(ip: &str, path: &str, body: &Value) -> Option<Value> {
    let login = post(ip, "auth/authenticate", "", &json!({"name": "root", "password": PASSWORD}))?;
    post(ip, path, &format!("Authorization: {}\r\n", login["token"].as_str()?), body)
}

fn post(ip: &str, path: &str, headers: &str, body: &Value) -> Option<Value> {
    let mut stream =
        TcpStream::connect_timeout(&format!("{ip}:{PLAIN_PORT}").parse().ok()?, Duration::from_millis(300)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
    let body = body.to_string();
    write!(stream, "POST /v3/{path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    serde_json::from_str(response.strip_prefix("HTTP/1.0 200")?.split_once("\r\n\r\n")?.1).ok()
}

fn key(number: u32) -> String {
    BASE64_STANDARD.encode(format!("k{number}"))
}

fn put(ip: &str, number: u32) -> bool {
    call(ip, "kv/put", &json!({"key": key(number), "value": ""})).is_some()
}

fn require_password(ip: &str) {
    for (path, body) in [
        ("auth/user/add", json!({"name": "root", "password": PASSWORD})),
        ("auth/user/grant", json!({"user": "root", "role": "root"})),
        ("auth/enable", json!({})),
    ] {
        post(ip, path, "", &body).expect(path);
    }
    assert_eq!(post(ip, "kv/put", "", &json!({"key": key(0)})), None);
}

/// `judge` gets the address of a surviving member, and what was written.
fn run(guarded: bool, judge: impl FnOnce(&Bed, &str, Writes)) {
    let (bed, machine) = claim(if guarded { "etcd" } else { "etcd-alone" });
    let (hosts, done) = (machine.shared_file("hosts"), AtomicBool::new(false));
    let peers: Vec<_> = (0..5).map(|n| format!("etcd-{n}=http://etcd-{n}:2380")).collect();
    let script = format!(
        "until grep -q \"$IP $HOSTNAME\" /etc/hosts; do sleep 0.2; done; exec /etcd --name $HOSTNAME --data-dir /data/etcd \
         --listen-client-urls https://$IP:2379,http://$IP:{PLAIN_PORT} --advertise-client-urls https://$HOSTNAME:2379 --bcrypt-cost 4 \
         --client-cert-auth --trusted-ca-file /tls/ca.crt --cert-file /tls/tls.crt --key-file /tls/tls.key --listen-peer-urls http://$IP:2380 \
         --initial-advertise-peer-urls http://$HOSTNAME:2380 --initial-cluster {}",
        peers.join(",")
    );
    let probe = json!({"httpGet": {"path": "/health", "port": PLAIN_PORT}});
    bed.require_mutual_tls();
    let set = machine.set(
        &bed,
        "etcd",
        5,
        &script,
        probe,
        &[(&program("etcd"), "/etcd"), (&hosts, "/etc/hosts"), (&bed.file(""), "/tls")],
    );
    std::thread::scope(|scope| {
        // Stands in for cluster DNS.
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                let table: String = addresses(&bed).iter().map(|(name, ip)| format!("{ip} {name}\n")).collect();
                std::fs::OpenOptions::new()
                    .write(true)
                    .open(&hosts)
                    .unwrap()
                    .write_all(format!("{table:999}\n").as_bytes())
                    .unwrap();
                std::thread::sleep(Duration::from_millis(300));
            }
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            bed.create("statefulsets", &set.0);
            bed.wait_until_settled("etcd");
            require_password(&addresses(&bed)[0].1);
            if guarded {
                bed.lend_login("root", PASSWORD);
                let allow = "allow: {ports: [2379], secrets: [tls, login]}";
                bed.protect(
                    "etcd",
                    &format!("module: bundled:etcd\nselector: {{matchLabels: {{app: etcd}}}}\n{SECURED}\n{allow}"),
                );
            }
            let writes = upheaval::run(&bed, "etcd", "etcd-1", 2, put);
            judge(&bed, &addresses(&bed)[0].1, writes);
        }));
        done.store(true, Ordering::SeqCst);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    vacate(&bed);
}

fn members(ip: &str) -> usize {
    eventually("it lists its members", || {
        Some(post(ip, "cluster/member/list", "", &json!({}))?["members"].as_array()?.len())
    })
}

#[test]
fn under_offramp_no_write_is_lost_and_it_ends_healthy() {
    run(true, |_, ip, writes| {
        assert_eq!(members(ip), 2);
        eventually("it takes a write", || put(ip, u32::MAX));
        let all =
            json!({"key": BASE64_STANDARD.encode("k"), "range_end": BASE64_STANDARD.encode("l"), "keys_only": true});
        let stored = eventually("it serves a read", || call(ip, "kv/range", &all))["kvs"].to_string();
        let lost = writes.acknowledged.iter().filter(|number| !stored.contains(&format!("\"{}\"", key(**number))));
        assert_eq!(lost.count(), 0);
    });
}

#[test]
fn without_offramp_it_loses_its_quorum() {
    run(false, |bed, ip, _| {
        eventually("no member is ready", || !bed.is_ready("etcd-0") && !bed.is_ready("etcd-1"));
        assert_eq!(members(ip), 5);
        assert!(!put(ip, u32::MAX));
    });
}
