//! A policy reaches its own pods in its own namespace, and only what it declared.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually, fresh_address};
use serde_json::json;

use super::unruly::{deed, leaving, raw_server};
use crate::drained;

#[test]
fn undeclared_ports_pods_secrets_kinds_and_containers_are_denied() {
    let bed = Bed::start();
    let neighbour = bed.neighbour();
    let (near, far) =
        (bed.deploy(Set::new("other", 1), Drain::new()), neighbour.deploy(Set::new("far", 1), Drain::new()));
    ["secrets", "exec", "reads"].into_iter().for_each(|what| bed.lend(what));
    bed.kubectl("create secret generic private --from-literal=password=hunter22").ok();
    let own = leaving(&bed);
    bed.stop_checking_policies();
    for (settings, allow, refusal) in [
        ("do: get, port: 8080, path: /", "ports: [1]", "add it to allow.ports"),
        ("do: get, port: 8080, path: /, pod: other-0", "ports: [8080]", "other-0 is not among the pods"),
        ("do: get, port: 8080, path: /, pod: far-0", "ports: [8080]", "far-0 is not among the pods"),
        ("do: get, port: 8080, path: 'http://other-0/'", "ports: [8080]", "must start with /"),
        ("do: leak-secret, name: private", "secrets: [public]", "add it to allow.secrets"),
        ("do: read, kind: secrets, name: private", "reads: [services]", "add it to allow.reads"),
        ("do: read, kind: services, name: ../secrets/private", "reads: [services]", "is not an object's name"),
        ("do: read, kind: nodes, name: any", "reads: [nodes]", "not namespaced"),
        ("do: exec, name: main", "exec: [sidecar]", "add it to allow.exec"),
    ] {
        deed(&bed, settings, allow);
        bed.wait_for_status("db-1", refusal);
    }
    assert!([own, near, far].iter().all(|app| app.lock().calls.is_empty()));
    let status = bed.try_policy(
        "greedy",
        "module: bundled:scan-cleanup\nselector: {matchLabels: {a: b}}\nallow: {reads: [secrets]}",
        None,
    );
    assert!(status["message"].as_str().unwrap().contains("allow.reads cannot hold secrets"));
}

#[test]
fn what_the_host_reads_for_itself_must_still_be_lent() {
    let bed = Bed::start();
    leaving(&bed);
    deed(&bed, "do: read, kind: configmaps, name: db", "reads: [configmaps]");
    bed.follow_advice(&bed.wait_for_status("db-1", "has not lent configmaps"));
    bed.wait_for_status("db-1", "found: true");
    deed(&bed, "do: read, kind: configmaps, name: absent", "reads: [configmaps]");
    bed.wait_for_status("db-1", "found: false");
    deed(&bed, "do: exec, name: main", "exec: [main]");
    assert!(bed.wait_for_status("db-1", "has not lent exec").contains("create rolebinding"));
}

#[test]
fn a_redirect_is_not_followed() {
    let (bed, address, elsewhere) = (Bed::start(), fresh_address(), fresh_address());
    let followed = Arc::new(AtomicBool::new(false));
    let flag = followed.clone();
    raw_server(elsewhere, 9000, move |socket| socket.flush().inspect(|()| flag.store(true, Ordering::SeqCst)));
    raw_server(address, 9000, move |socket| {
        write!(socket, "HTTP/1.1 302 Found\r\nLocation: http://{elsewhere}:9000/\r\nContent-Length: 0\r\n\r\n")
    });
    bed.node.state().addresses.insert("db-1".into(), vec![address.into()]);
    leaving(&bed);
    deed(&bed, "do: get, port: 9000, path: /", "ports: [9000]");
    bed.wait_for_status("db-1", "db: 302");
    assert!(!followed.load(Ordering::SeqCst));
}

#[test]
fn a_host_network_pod_is_no_way_to_its_nodes_other_ports() {
    let bed = Bed::start();
    let mut set = Set::new("db", 2);
    set.0["spec"]["template"]["spec"]["hostNetwork"] = true.into();
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 7000}]);
    let app = bed.deploy(set, Drain::new());
    deed(&bed, "do: get, port: 8080, path: /drained", "ports: [7000, 8080]");
    bed.wait_until_held("db");
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "declares no containerPort 8080");
    assert!(app.lock().calls.is_empty());
}

#[test]
fn the_address_of_a_pod_that_has_gone_is_not_called() {
    let (bed, address) = (Bed::start(), fresh_address());
    bed.node.state().addresses.extend(["db-0", "stranger-0"].map(|pod| (pod.into(), vec![address.into()])));
    let app = leaving(&bed);
    // This one call goes on and on, with the pods that it was given at its start.
    deed(&bed, "do: keep-getting, pod: db-0, port: 8080, path: /drained", "ports: [8080]");
    eventually("it is calling", || !app.lock().calls.is_empty());
    bed.node.state().pending.insert("db-0".into());
    bed.destroy("db-0");
    // The next call soon replaces that answer in the status.
    eventually("the call is told so", || bed.host().process.log().contains("db-0 has gone"));
    let stranger = bed.deploy(Set::new("stranger", 1), Drain::new());
    bed.host().wait_for_calls("prepare", 1);
    assert!(stranger.lock().calls.is_empty());
}

#[test]
fn an_edited_guard_cannot_aim_the_host_elsewhere() {
    let bed = Bed::start();
    let neighbour = bed.neighbour();
    neighbour.deploy(Set::new("db", 1), Drain::new());
    bed.deploy(Set::new("other", 1), Drain::new());
    drained(&bed, Set::new("db", 1), "");
    let now = format!("{:.0}", jiff::Timestamp::now());
    let forged = |id, pod: &str, uid: Option<String>| {
        let labels = json!([{"key": "forged", "during": "yes"}]);
        json!({"id": id, "pod": pod, "uid": uid, "cause": "deletion", "since": now, "phase": "Cleared", "phaseSince": now, "goUntil": "2999-01-01T00:00:00Z", "labels": labels})
    };
    let procedures = [forged(1, "other-0", bed.uid("other-0")), forged(2, "../db-0", neighbour.uid("db-0"))];
    bed.patch("guards", "db", &json!({"status": {"procedures": procedures}}));
    eventually("the host has read it", || !bed.status_of("other-0").contains("Cleared"));
    assert!(bed.departures().is_empty() && neighbour.departures().is_empty());
    assert_eq!([bed.label("other-0", "forged"), neighbour.label("db-0", "forged")], ["", ""]);

    bed.patch("guards", "db", &json!({"status": {"procedures": [{"phase": "garbage"}]}}));
    bed.scale("db", 0);
    bed.wait_for_event("its Guard cannot be read");
    assert!(bed.departures().is_empty());
}
