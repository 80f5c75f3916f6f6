//! Guests, modules and apps that misbehave.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually, fresh_address};
use serde_json::json;

use crate::{drained, guest};

/// Holds `db-1` in a scale-down, under a guest that does what `deed` then tells it.
pub fn leaving(bed: &Bed) -> offramp_standins::Shared<Drain> {
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    deed(bed, "do: wait, millis: 1000", "");
    bed.wait_until_held("db");
    bed.scale("db", 1);
    app
}

pub fn deed(bed: &Bed, settings: &str, allow: &str) {
    let spec = format!("selector: {{matchLabels: {{app: db}}}}\nsettings: {{{settings}}}\nallow: {{{allow}}}");
    assert_eq!(bed.try_policy("db", &spec, Some(&guest("unruly")))["state"], "Enforcing");
}

#[test]
fn each_stops_at_its_own_limit_while_the_pod_stays_and_another_team_carries_on() {
    let bed = Bed::with_flags(&["--call-cpu=3s", "--call-timeout=40s"]);
    let neighbour = bed.neighbour();
    let deeds = [
        ("spin", "computed for more than 3s"),
        ("recurse", "ran out of stack"),
        ("panic", "panicked"),
        ("grow", "more than 64 MiB of memory"),
        ("huge-reason", "more than 4 MiB at once"),
        ("huge-state", "bytes of state"),
        ("flood-log", "more than 10000 host calls"),
        ("flood-streams", "hold 32 streams"),
        ("flood-calls", "more than 10000 host calls"),
        ("sleep", "did not answer in 40s"),
    ];
    drained(&neighbour, Set::new("theirs", deeds.len() as u32), "");
    leaving(&bed);
    for (n, (name, limit)) in deeds.iter().enumerate() {
        deed(&bed, &format!("do: {name}, port: 8080"), "ports: [8080]");
        neighbour.scale("theirs", (deeds.len() - n - 1) as u32);
        neighbour.wait_until_settled("theirs");
        bed.wait_for_status("db-1", limit);
    }
    assert!(bed.host().process.log().lines().all(|line| line.len() < 2000));
    assert!(bed.departures().is_empty());
    deed(&bed, "do: agree", "");
    bed.wait_until_gone("db-1");
}

#[test]
fn the_memory_of_a_stopped_call_is_given_back() {
    let bed = Bed::with_flags(&["--total-call-memory-mib=64"]);
    leaving(&bed);
    deed(&bed, "do: grow", "");
    bed.wait_for_status("db-1", "more than 64 MiB");
    // The whole allowance is needed to get that far, so a leak would change the reason.
    bed.host().wait_for_calls("prepare", 2);
    assert!(bed.status_of("db-1").contains("more than 64 MiB"));
}

#[test]
fn wasi_is_closed_and_absurd_retry_times_are_bounded() {
    let bed = Bed::start();
    leaving(&bed);
    deed(&bed, "do: look-around", "");
    bed.wait_for_status("db-1", "0 variables, 0 folders, socket: false");
    for millis in [u64::MAX >> 1, 0] {
        deed(&bed, &format!("do: wait, millis: {millis}"), "");
        bed.wait_for_status("db-1", "waiting");
    }
    bed.host().wait_for_calls("prepare", 3);
    assert!(bed.departures().is_empty());
}

#[test]
fn a_verdict_that_names_another_pod_is_refused() {
    let bed = Bed::start();
    bed.deploy(Set::new("victim", 1), Drain::new());
    bed.deploy(Set::new("db", 2), Drain::new());
    deed(&bed, "do: agree, pod: victim-0", "");
    bed.wait_until_held("db");
    bed.set_image("db", "v2");
    bed.wait_for_status("db-1", "it named victim-0");
    deed(&bed, "do: agree, pod: db-0", "");
    bed.set_image("db", "v1");
    bed.wait_until_settled("db");
    let before = bed.departures();
    bed.patch("pods", "db-1", &json!({"metadata": {"annotations": {"sick": "yes"}}}));
    bed.wait_for_event("repair check failed: it named db-0");
    assert!(bed.departures() == before && !before.contains(&"victim-0".into()));
}

#[test]
fn text_from_a_plugin_stays_text() {
    let bed = Bed::with_flags(&["--log-format=json"]);
    leaving(&bed);
    deed(&bed, &format!(r#"do: say, text: "a\e[2J\r\nFORGED\u202e\0{}""#, "é".repeat(5000)), "");
    let status = bed.wait_for_status("db-1", "FORGED");
    let log = bed.host().process.log();
    for text in [status, bed.wait_for_event("FORGED"), bed.offramp("status").ok(), bed.kubectl("get guards").ok()] {
        assert!(
            !text.contains(['\x1b', '\r', '\0', '\u{202e}']) && !text.contains("\nFORGED") && text.len() < 2000,
            "{text:?}"
        );
    }
    assert!(log.contains("FORGED") && log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
    assert!(!bed.host().get("/metrics").unwrap().1.contains("FORGED"));

    deed(&bed, r#"do: get-with-header, port: 8080, path: /drained, text: "a\r\nX-Forged: yes""#, "ports: [8080]");
    bed.wait_for_status("db-1", "not valid HTTP");
}

fn component(core: &str, name: &str) -> Vec<u8> {
    let text = format!(
        r#"(component (core module $m {core} (func (export "f"))) (core instance $i (instantiate $m))
           (func $f (canon lift (core func $i "f"))) (instance $e (export "review" (func $f))) (export "{name}" (instance $e)))"#
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn a_module_that_cannot_start_or_costs_too_much_is_refused_once_with_its_reason() {
    let bed = Bed::with_flags(&["--call-cpu=1s", "--compile-memory-mib=128"]);
    let cleanup = |core: &str| component(core, "offramp:policy/cleanup@0.1.0");
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    bomb.write_all(&vec![0; 40 << 20]).unwrap();
    let mut costly = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    costly
        .write_all(&cleanup(&format!("(func $g) (func (export \"big\") {})", "(loop (call $g)) ".repeat(100_000))))
        .unwrap();
    let grow = |n| format!("(drop (memory.grow {n} (i32.const 600)))");
    for (module, reason) in [
        (cleanup("(func $s (loop (br 0))) (start $s)"), "computed for more than 1s"),
        (cleanup(&format!("(memory 1) (memory 1) (func $s {} {}) (start $s)", grow(0), grow(1))), "more than 64 MiB"),
        (cleanup(&"(memory 1)".repeat(20)), "past a limit of the sandbox"),
        (
            cleanup("(table 1 funcref) (func $s (drop (table.grow (ref.null func) (i32.const 9999999)))) (start $s)"),
            "table elements",
        ),
        (cleanup(&"(table 1 funcref)".repeat(20)), "past a limit of the sandbox"),
        (cleanup("(memory 2000)"), "--call-memory-mib"),
        (cleanup(""), "cannot start"),
        (component("", "offramp:policy/cleanup@7.0.0"), "contract version 7.0.0, and this host speaks 0.1.0"),
        (bomb.finish().unwrap(), "larger than 32 MiB unpacked"),
        (costly.finish().unwrap(), "--compile-memory-mib"),
    ] {
        let status = bed.store_unchecked("odd", "selector: {matchLabels: {app: none}}", Some(&module));
        assert!(
            status["state"] == "Failed" && status["message"].as_str().unwrap().contains(reason),
            "{reason}: {status}"
        );
    }
    drained(&bed, Set::new("db", 1), "");
    let children = std::fs::read_dir(format!("/proc/{}/task", bed.host().process.id())).unwrap();
    assert!(
        children.flatten().all(|task| std::fs::read(task.path().join("children")).unwrap_or_default().is_empty()),
        "it is still compiling"
    );
}

#[test]
fn a_namespace_has_a_quota_of_policies() {
    let bed = Bed::with_flags(&["--max-policies=1"]);
    bed.policy("first", &drain_policy("a", ""));
    assert!(
        bed.try_policy("second", &drain_policy("b", ""), None)["message"].as_str().unwrap().contains("--max-policies")
    );
    bed.neighbour().policy("theirs", &drain_policy("b", ""));
    bed.delete("configmaps", "first");
    eventually("the second takes its place", || {
        bed.get("policystatuses", "second").unwrap()["status"]["state"] == "Enforcing"
    });
}

/// Serves each connection to a port with a function of the raw socket, for as long as the process lives.
pub fn raw_server(
    address: Ipv4Addr,
    port: u16,
    serve: impl Fn(&mut TcpStream) -> std::io::Result<()> + Send + Sync + Clone + 'static,
) {
    let listener = TcpListener::bind((address, port)).unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || socket.read(&mut [0; 4096]).and_then(|_| serve(&mut socket)));
        }
    });
}

#[test]
fn each_kind_of_bad_app_is_bounded_and_holds_the_pod() {
    let (bed, address) = (Bed::start(), fresh_address());
    bed.node.state().addresses.insert("db-1".into(), vec![address.into()]);
    leaving(&bed);
    type Serve = fn(&mut TcpStream) -> std::io::Result<()>;
    let apps: [(Serve, &str); 5] = [
        (|socket| socket.read(&mut [0]).map(drop), "got no answer in 2s"),
        (
            |socket| {
                socket
                    .write_all(b"HTTP/1.1 200 OK\r\n\r\n")
                    .and_then(|()| std::io::copy(&mut std::io::repeat(b'x'), socket))
                    .map(drop)
            },
            "larger than 4 MiB",
        ),
        (
            |socket| loop {
                socket.write_all(b"H")?;
                std::thread::sleep(std::time::Duration::from_secs(1));
                socket.write_all(b"TTP/1.1 200 OK\r\nA: ")?;
            },
            ":9002",
        ),
        (|_| Ok(()), "connection closed"),
        (|socket| socket.write_all(b"\xff\x00\x1b garbage\r\n\r\n"), "invalid HTTP"),
    ];
    for (port, (serve, reason)) in (9000..).zip(apps) {
        raw_server(address, port, serve);
        deed(&bed, &format!("do: get, port: {port}, path: /"), &format!("ports: [{port}]"));
        assert!(bed.wait_for_status("db-1", reason).contains("failed"));
    }
    raw_server(address, 9100, |socket| socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n\xff\x1b[2J"));
    deed(&bed, "do: get, port: 9100, path: /", "ports: [9100]");
    bed.wait_for_status("db-1", "200 \u{fffd}\u{fffd}[2J");
    assert!(bed.departures().is_empty());
}
