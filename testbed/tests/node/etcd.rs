//! Real etcd, from five members to two.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

use crate::machine::{addresses, claim, program, vacate};
use crate::writer::{self, Writes};

fn call(ip: &str, path: &str, body: &Value) -> Option<Value> {
    let mut stream =
        TcpStream::connect_timeout(&format!("{ip}:2379").parse().ok()?, Duration::from_millis(300)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
    let body = body.to_string();
    write!(stream, "POST /v3/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok()?;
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

/// `judge` gets the address of a surviving member, and what was written.
fn run(guarded: bool, judge: impl FnOnce(&Bed, &str, Writes)) {
    let (bed, machine) = claim(if guarded { "etcd" } else { "etcd-alone" });
    let (hosts, done) = (machine.shared_file("hosts"), AtomicBool::new(false));
    let peers: Vec<_> = (0..5).map(|n| format!("etcd-{n}=http://etcd-{n}:2380")).collect();
    let script = format!(
        "until grep -q \"$IP $HOSTNAME\" /etc/hosts; do sleep 0.2; done; exec /etcd --name $HOSTNAME --data-dir /data/etcd \
         --listen-client-urls http://$IP:2379 --advertise-client-urls http://$HOSTNAME:2379 --listen-peer-urls http://$IP:2380 \
         --initial-advertise-peer-urls http://$HOSTNAME:2380 --initial-cluster {}",
        peers.join(",")
    );
    let probe = json!({"httpGet": {"path": "/health", "port": 2379}});
    let set = machine.set(&bed, "etcd", 5, &script, probe, &[(&program("etcd"), "/etcd"), (&hosts, "/etc/hosts")]);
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
            if guarded {
                bed.protect(
                    "etcd",
                    "module: bundled:etcd\nselector: {matchLabels: {app: etcd}}\nallow: {ports: [2379]}",
                );
            }
            let writes = writer::during(&bed, put, |more| writer::upheaval(&bed, "etcd", "etcd-1", 2, more));
            println!(
                "etcd, guarded: {guarded}: {} writes acknowledged, {} refused",
                writes.acknowledged.len(),
                writes.refused
            );
            judge(&bed, &addresses(&bed)[0].1, writes);
        }));
        done.store(true, Ordering::SeqCst);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    vacate(&bed);
}

fn members(ip: &str) -> usize {
    eventually("it lists its members", || {
        Some(call(ip, "cluster/member/list", &json!({}))?["members"].as_array()?.len())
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
