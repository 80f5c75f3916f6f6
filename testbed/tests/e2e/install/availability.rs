//! Two replicas, SIGTERM, and an API server that goes away.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;

use offramp_testbed::workloads::{Set, finished, lone_pod};
use offramp_testbed::{Bed, ControlPlane, Proxy, Setup, Watches, eventually, fresh_address, run};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{assert_held, drained};

const CLEANUP: &str =
    "module: bundled:finished-pods\nselector: {matchLabels: {app: batch}}\nsettings: {succeededAfter: 1s}";

#[test]
fn sigterm_frees_the_ports_and_the_lease_despite_idle_connections_and_a_call_in_flight() {
    // With a lease this long, only its release can explain the takeover.
    let mut bed = Bed::with_flags(&["--lease-duration=1h", "--shutdown-delay=3s"]);
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").hang = true;
    bed.scale("db", 1);
    eventually("a call is in flight", || !app.lock().calls.is_empty());
    let mut idle = TcpStream::connect((bed.address, 9090)).unwrap();
    idle.write_all(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
    assert!(idle.read(&mut [0; 1024]).unwrap() > 0);
    let _silent = TcpStream::connect((bed.address, 9443)).unwrap();

    let mut host = bed.take_host();
    host.process.signal(Signal::TERM);
    eventually("it turns unready", || host.get("/readyz").is_some_and(|(status, _)| status == 503));
    assert_eq!(host.process.wait().code(), Some(0));
    assert!(bed.departures().is_empty());

    app.lock().pod("db-1").hang = false;
    bed.start_host();
    bed.wait_until_gone("db-1");
}

#[test]
fn a_standby_compiles_each_policy_before_it_is_needed() {
    let bed = Bed::start();
    let mut standby = bed.spawn_host(fresh_address());
    standby.wait_until_ready();
    drained(&bed, Set::new("db", 1), "");
    eventually("it has compiled it", || standby.process.log().contains("compiled in advance"));
    assert!(bed.host().leads() && !standby.leads());
}

#[test]
fn a_standby_answers_webhooks_while_the_leader_does_the_work_and_then_takes_over() {
    let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
    let mut leader = bed.spawn_host(fresh_address());
    eventually("it leads", || leader.leads());
    // The webhooks point at this one.
    bed.start_host();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 3;
    eventually("the standby gives the plugin's reason", || bed.evict("db-1").unwrap_err().1.contains("3 jobs left"));
    app.lock().pod("db-1").pending = 0;
    eventually("the standby says yes", || bed.evict("db-1").is_ok());
    assert!(!bed.host().leads() && bed.host().metric(&["plugin_calls_total"]) == 0.0);

    bed.wait_for_event("the eviction of db-1 is over");
    leader.process.kill();
    bed.scale("db", 1);
    bed.wait_for_event("deleted db-1 for scale-down");
    assert!(bed.host().leads());
}

/// Returns its path.
fn take_the_lease(bed: &Bed) -> String {
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/offramp", bed.host_namespace);
    bed.api.must("PATCH", &lease, &json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}));
    eventually("it stands by", || bed.host().process.log().contains("lost the lease"));
    lease
}

#[test]
fn a_policy_that_went_while_another_led_is_not_reported_again() {
    let bed = Bed::start();
    bed.store_unchecked("bad", "nonsense", None);
    assert_eq!(bed.host().metric(&["offramp_policies", "Failed"]), 1.0);
    let lease = take_the_lease(&bed);
    bed.delete("configmaps", "bad");
    bed.api.must("PATCH", &lease, &json!({"spec": {"holderIdentity": null}}));
    bed.neighbour().policy("batch", CLEANUP);
    assert_eq!(bed.host().metric(&["offramp_policies", "Failed"]), 0.0);
}

#[test]
fn a_leader_that_has_lost_its_lease_starts_no_call_and_no_write() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    let lease = take_the_lease(&bed);

    let calls = bed.host().metric(&["plugin_calls_total"]);
    app.lock().pod("db-1").pending = 0;
    // The webhook keeps this waiting for some seconds, in which a leader would have asked again.
    assert!(bed.kubectl("delete pod db-1").err().contains("1 job left"));
    assert!(bed.host().metric(&["plugin_calls_total"]) == calls && bed.departures().is_empty());

    bed.api.must("PATCH", &lease, &json!({"spec": {"holderIdentity": null}}));
    bed.wait_until_gone("db-1");
}

#[test]
fn it_survives_an_api_server_restart_and_is_not_ready_before_it_knows_every_guard() {
    let plane = ControlPlane::start();
    let bed =
        Bed::with(Setup { plane: Some(plane.clone()), host_flags: &["--lease-duration=10m"], ..Setup::default() });
    let app = drained(&bed, Set::new("db", 2), "");
    bed.policy("batch", CLEANUP);
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");

    plane.stop_api_server();
    eventually("it says that it is degraded", || bed.host().metric(&["offramp_degraded"]) == 1.0);
    assert!(bed.host().get("/readyz").unwrap().1.contains("degraded"));
    app.lock().pod("db-1").pending = 0;
    let mut newcomer = bed.spawn_host(fresh_address());
    assert_eq!(eventually("the newcomer answers", || newcomer.get("/readyz")), (503, "reading the Guards\n".into()));

    plane.start_api_server();
    newcomer.wait_until_ready();
    bed.wait_until_gone("db-1");
    eventually("it has recovered", || bed.host().metric(&["offramp_degraded"]) == 0.0);
    finish_a_job(&bed);
    bed.wait_until_gone("job");
}

fn finish_a_job(bed: &Bed) {
    bed.create("pods", &lone_pod("job", json!({"app": "batch"})));
    bed.patch("pods", "job/status", &finished("Succeeded", 60));
}

fn behind_a_proxy() -> (Bed, Proxy) {
    let mut bed = Bed::with(Setup { no_host: true, host_flags: &["--lease-duration=10m"], ..Setup::default() });
    let proxy = Proxy::insert(&bed, Arc::new(|_| None));
    bed.start_host();
    (bed, proxy)
}

#[test]
fn an_expired_watch_is_reported_and_what_it_missed_is_made_up() {
    let (bed, proxy) = behind_a_proxy();
    drained(&bed, Set::new("db", 2), "");
    proxy.set(Watches::Expired);
    eventually("the API server refuses the version", || {
        let log = bed.host().process.log();
        log.lines().any(|line| line.contains("degraded: cannot watch") && line.contains("too old resource version"))
    });
    bed.scale("db", 1);
    proxy.set(Watches::Sound);
    bed.wait_for_event("deleted db-1 for scale-down");
    eventually("it has recovered", || bed.host().metric(&["offramp_degraded"]) == 0.0);
}

#[test]
fn a_blind_host_that_could_still_write_deletes_nothing_and_its_webhook_reads_afresh() {
    let (bed, proxy) = behind_a_proxy();
    let app = drained(&bed, Set::new("db", 2), "");
    bed.policy("batch", CLEANUP);
    proxy.set(Watches::BlindToGuards);
    eventually("it is blind", || bed.host().process.log().contains("cannot watch Guards: refused by the test"));
    bed.scale("db", 1);
    finish_a_job(&bed);
    bed.wait_for_event("cannot delete job: the host is degraded");
    bed.wait_for_refusal("db");

    // This Guard is not in the host's memory.
    bed.deploy(Set::new("late", 1), offramp_standins::drain::Drain::new());
    let uid = bed.get("statefulsets", "late").unwrap()["metadata"]["uid"].take();
    let spec = json!({"target": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "late", "uid": uid}});
    let guard = json!({"apiVersion": "offramp.dev/v1", "kind": "Guard", "metadata": {"name": "late"}, "spec": spec});
    bed.create("guards", &guard);
    assert_eq!(bed.evict("late-0").unwrap_err().0, 429);
    assert!(bed.departures().is_empty() && app.lock().calls.is_empty());

    proxy.set(Watches::Sound);
    bed.wait_until_gone("db-1");
    bed.wait_until_gone("job");
}

#[test]
fn a_new_leader_leaves_a_status_that_still_holds_alone() {
    let mut bed = Bed::start();
    bed.policy("batch", CLEANUP);
    bed.wait_for_event("PolicyLoaded batch");
    bed.kubectl("delete events --all").ok();
    bed.restart_host();
    // Statuses and events are written in the order of their names.
    bed.policy("later", CLEANUP);
    bed.wait_for_event("PolicyLoaded later");
    assert_eq!(bed.events().len(), 1, "{:?}", bed.events());
}

fn certificate(bed: &Bed) -> Value {
    bed.api.get(&format!("/api/v1/namespaces/{}/secrets/offramp-webhook", bed.host_namespace)).unwrap()["data"]["tls.crt"].take()
}

#[test]
fn certificates_rotate_with_no_failed_call() {
    let bed = Bed::with_flags(&["--certificate-period=3s"]);
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 1;
    let mut seen = vec![certificate(&bed)];
    eventually("it has rotated four times", || {
        // A call that failed would be let through, and the gate would answer 403.
        assert_eq!(bed.evict("db-0").unwrap_err().0, 429);
        seen.push(certificate(&bed));
        seen.dedup();
        seen.len() > 4
    });
}

#[test]
fn a_certificate_from_files_is_served_and_followed_when_it_is_renewed() {
    let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
    let issue = |bed: &Bed| {
        let issued = rcgen::generate_simple_self_signed([bed.address.to_string()]).unwrap();
        bed.write("tls.key", issued.signing_key.serialize_pem());
        bed.write("tls.crt", issued.cert.pem());
        // As cert-manager's injector does.
        let bundle = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, issued.cert.pem());
        for (kind, names) in [("mutating", &["evictions"][..]), ("validating", &["deletions", "policies"])] {
            let hook = |name| json!({"name": format!("{name}.offramp.dev"), "clientConfig": {"caBundle": bundle}});
            let patch = json!({"webhooks": names.iter().map(hook).collect::<Vec<_>>()});
            bed.kubectl(&format!("patch {kind}webhookconfiguration {} -p {patch}", bed.prefix())).ok();
        }
    };
    issue(&bed);
    bed.host_flags.push(format!("--tls-dir={}", bed.file("").display()));
    bed.start_host();
    issue(&bed);
    let served = || {
        run(
            Command::new("curl")
                .args(["-sS", "--noproxy", "*", "--cacert"])
                .arg(bed.file("tls.crt"))
                .arg(format!("https://{}:9443/", bed.address)),
            b"",
        )
    };
    eventually("the new one is served", || served().stdout.contains("not an AdmissionReview"));
    assert!(bed.api.list(&format!("/api/v1/namespaces/{}/secrets", bed.host_namespace)).is_empty());
}
