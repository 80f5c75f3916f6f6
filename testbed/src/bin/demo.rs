//! `cargo xtask demo`: three decisions, made by real components on a real API server.

use std::process::ExitCode;

use offramp_standins::redpanda::Redpanda;
use offramp_standins::wildfly::WildFly;
use offramp_testbed::workloads::{Set, finished, lone_pod};
use offramp_testbed::{Bed, ControlPlane, Setup, eventually, source};
use serde_json::json;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if args.iter().any(|arg| arg != "--keep") {
        eprintln!("usage: cargo xtask demo [--keep]");
        return ExitCode::FAILURE;
    }
    println!("Starting etcd, kube-apiserver, kube-controller-manager and the Offramp host on loopback.");
    println!("The node and the apps are stand-ins. Your own cluster is not touched.");
    let bed = Bed::with(Setup { plane: Some(ControlPlane::start()), cluster_wide: true, ..Setup::default() });
    wildfly(&bed);
    redpanda(&bed);
    scans(&bed);
    println!("\nAll three went as they should.");
    if !args.is_empty() {
        let (kubeconfig, programs) = (bed.file("admin.kubeconfig"), offramp_testbed::built(""));
        let tools = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .find(|dir| dir.join("kubectl").exists());
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!(
            "  export KUBECONFIG='{}' PATH='{}:{}':$PATH",
            kubeconfig.display(),
            programs.display(),
            tools.unwrap_or_default().display()
        );
        println!("  kubectl scale statefulset brokers --replicas=1; offramp status --watch");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        runtime.block_on(tokio::signal::ctrl_c()).expect("Ctrl-C");
    }
    ExitCode::SUCCESS
}

fn show(bed: &Bed, command: &str) {
    let output = match command.split_once(' ') {
        Some(("offramp", words)) => bed.offramp(words),
        Some((_, words)) => bed.kubectl(words),
        None => unreachable!("a command has words"),
    };
    println!("  $ {command}");
    output.ok().lines().for_each(|line| println!("{}", format!("    {line}").trim_end()));
}

fn example(name: &str) -> String {
    std::fs::read_to_string(source(&format!("examples/{name}/policy.yaml"))).expect("the example")
}

fn tell(bed: &Bed, words: &str) {
    let event = bed.wait_for_event(words);
    println!("  event: {}", event.split_once(": ").map_or(event.as_str(), |(_, message)| message));
}

fn wildfly(bed: &Bed) {
    println!("\n1. Can this pod be removed? A WildFly server has two transactions in doubt.");
    let app = bed.deploy(Set::new("orders", 2), WildFly::new());
    app.lock().server("orders-1").add_in_doubt(2);
    // The stand-in needs no time between scans, as a real server does.
    bed.protect("orders", &format!("{}settings: {{scanInterval: 1s}}", example("wildfly")));
    show(bed, "kubectl scale statefulset orders --replicas=1");
    bed.wait_for_status("orders-1", "2 in-doubt transactions");
    show(bed, "offramp status");
    assert!(bed.uid("orders-1").is_some(), "the pod went with transactions in doubt");
    println!("  The database comes back, and recovery completes them.");
    app.lock().server("orders-1").resolve();
    bed.wait_until_gone("orders-1");
    tell(bed, "Deleted orders:");
    assert!(app.lock().stopped_dirty.is_empty(), "a server stopped with work left");
}

fn redpanda(bed: &Bed) {
    println!("\n2. Skip maintenance on 404? A Redpanda broker is already decommissioned, and a restart is due.");
    let app = bed.deploy(Set::new("brokers", 4).container("redpanda"), Redpanda::new());
    bed.protect("brokers", &example("redpanda"));
    app.lock().mark_decommissioned("brokers-3");
    eventually("the broker turns unready", || !bed.is_ready("brokers-3"));
    show(bed, "kubectl set image statefulset/brokers redpanda=v2");
    let refusal = eventually("maintenance is refused", || {
        app.lock().changes().into_iter().find(|call| call.ends_with("maintenance 404"))
    });
    println!("  admin API: {refusal}");
    tell(bed, "deleted brokers-3 for rollout");
    show(bed, "kubectl scale statefulset brokers --replicas=3");
    bed.wait_until_settled("brokers");
    show(bed, "kubectl get statefulset brokers");
    println!("  Pods left in this order: {}.", bed.departures()[1..].join(", "));
}

fn scans(bed: &Bed) {
    println!("\n3. Delete this finished pod? Two compliance scans finish, and one has `debug` set.");
    bed.kubectl("create role scans --verb=get,list,watch --resource=compliancescans").ok();
    bed.kubectl("create rolebinding scans --role=scans --serviceaccount=offramp-system:offramp").ok();
    for (scan, debug) in [("nightly", false), ("debugged", true)] {
        let kind = ("compliance.openshift.io/v1alpha1", "ComplianceScan");
        bed.create(
            "compliancescans",
            &json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": scan}, "spec": {"debug": debug}}),
        );
        bed.create(
            "pods",
            &lone_pod(
                &format!("{scan}-scanner"),
                json!({"workload": "scanner", "compliance.openshift.io/scan-name": scan}),
            ),
        );
        bed.patch("pods", &format!("{scan}-scanner/status"), &finished("Succeeded", 0));
    }
    bed.policy("scans", &example("scan-cleanup"));
    show(bed, "kubectl get pods -l workload=scanner");
    println!("  Both scans reach DONE.");
    for scan in ["debugged", "nightly"] {
        bed.patch("compliancescans", scan, &json!({"status": {"phase": "DONE"}}));
    }
    tell(bed, "CleanedUp nightly-scanner");
    show(bed, "kubectl get pods -l workload=scanner");
    assert!(bed.uid("debugged-scanner").is_some() && bed.uid("nightly-scanner").is_none(), "the wrong scan's pod went");
}
