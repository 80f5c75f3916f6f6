//! Real Valkey, from four primaries to three, each with a replica. The plugin, replication and the cluster's bus all
//! use mutual TLS.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use offramp_testbed::eventually;
use serde_json::json;

use crate::machine::{PASSWORD, SECURED, addresses, claim, program, shell, vacate};
use crate::upheaval;

/// The test's own way in, which the policy does not allow.
const PLAIN_PORT: u16 = 6380;

/// The reply to the last of these commands.
fn send(address: &str, commands: &[&str]) -> Option<String> {
    let mut stream = TcpStream::connect_timeout(&address.parse().ok()?, Duration::from_millis(300)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
    stream.write_all(format!("AUTH {PASSWORD}\r\n{}\r\n", commands.join("\r\n")).as_bytes()).ok()?;
    let (mut reader, mut reply) = (BufReader::new(stream), String::new());
    for _ in 0..=commands.len() {
        reply.clear();
        reader.read_line(&mut reply).ok()?;
    }
    if let Some(length) = reply.strip_prefix('$').and_then(|length| length.trim().parse().ok()) {
        reply.clear();
        reader.take(length).read_to_string(&mut reply).ok()?;
    }
    Some(reply.trim().into())
}

/// Follows redirections, as a cluster client does.
fn command(ip: &str, command: &str) -> Option<String> {
    let mut reply = send(&format!("{ip}:{PLAIN_PORT}"), &[command])?;
    for _ in 0..3 {
        reply = match reply.split(' ').collect::<Vec<_>>()[..] {
            ["-MOVED", _, address] => send(address, &[command])?,
            ["-ASK", _, address] => send(address, &["ASKING", command])?,
            _ => break,
        };
    }
    Some(reply)
}

/// Returns how many acknowledged writes cannot be read afterwards, and `CLUSTER INFO`.
fn run(guarded: bool) -> (usize, String) {
    let (bed, machine) = claim(if guarded { "valkey" } else { "valkey-alone" });
    let server = program("valkey-server");
    let prefix = server.ancestors().nth(2).unwrap();
    let script = format!(
        "exec /valkey/bin/valkey-server --bind $IP --cluster-announce-ip $IP --dir /data --cluster-enabled yes --cluster-node-timeout 5000 \
         --appendonly yes --save '' --repl-diskless-sync-delay 0 --requirepass {PASSWORD} --masterauth {PASSWORD} --port {PLAIN_PORT} \
         --tls-port 6379 --tls-cluster yes --tls-replication yes --tls-ca-cert-file /tls/ca.crt --tls-cert-file /tls/tls.crt --tls-key-file /tls/tls.key"
    );
    bed.require_mutual_tls();
    bed.create(
        "statefulsets",
        &machine
            .set(
                &bed,
                "valkey",
                8,
                &script,
                json!({"tcpSocket": {"port": PLAIN_PORT}}),
                &[(prefix, "/valkey"), (&bed.file(""), "/tls")],
            )
            .0,
    );
    bed.wait_until_settled("valkey");
    let ips: Vec<String> = addresses(&bed).into_iter().map(|(_, ip)| ip).collect();
    let primaries: Vec<_> = ips.iter().step_by(2).map(|ip| format!("{ip}:6379")).collect();
    let cli = format!("valkey-cli -a {PASSWORD} --tls --cacert ca.crt --cert tls.crt --key tls.key");
    shell(&format!("cd {}; {cli} --cluster create {} --cluster-yes", bed.file("").display(), primaries.join(" ")));
    for pair in ips.chunks(2) {
        let replicate = format!("CLUSTER REPLICATE {}", command(&pair[0], "CLUSTER MYID").unwrap());
        command(&pair[1], &format!("CLUSTER MEET {} 6379", pair[0]));
        eventually("the replica follows its primary", || command(&pair[1], &replicate).as_deref() == Some("+OK"));
    }
    let knows_all = |ip: &String| command(ip, "CLUSTER NODES").is_some_and(|nodes| nodes.matches("slave").count() == 4);
    eventually("every node knows every other", || ips.iter().all(knows_all));
    if guarded {
        bed.lend_login("default", PASSWORD);
        let access = format!("{SECURED}\nallow: {{ports: [6379], secrets: [tls, login]}}");
        bed.protect("valkey", &format!("module: bundled:valkey\nselector: {{matchLabels: {{app: valkey}}}}\n{access}"));
    }

    let set = |ip: &str, key: u32| command(ip, &format!("SET k{key} v")).as_deref() == Some("+OK");
    let writes = upheaval::run(&bed, "valkey", "valkey-0", 6, set);
    let ip = addresses(&bed).remove(0).1;
    let state = if guarded { "cluster_state:ok" } else { "cluster_state:fail" };
    let info = eventually(state, || command(&ip, "CLUSTER INFO").filter(|info| info.contains(state)));
    let lost =
        writes.acknowledged.iter().filter(|key| command(&ip, &format!("GET k{key}")).as_deref() != Some("v")).count();
    println!("  {lost} writes cannot be read");
    vacate(&bed);
    (lost, info)
}

#[test]
fn under_offramp_no_write_is_lost_and_it_ends_healthy() {
    let (lost, info) = run(true);
    assert_eq!(lost, 0);
    assert!(
        ["cluster_size:3", "cluster_known_nodes:6", "cluster_slots_ok:16384"].iter().all(|line| info.contains(line)),
        "{info}"
    );
}

#[test]
fn without_offramp_a_quarter_of_the_slots_go_with_their_pods() {
    let (lost, info) = run(false);
    assert!(lost > 0 && info.contains("cluster_slots_ok:12288"), "{info}");
}
