//! The last release's own binary and manifests, upgraded to this build in the middle of its procedures.

use std::path::PathBuf;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment, drain_policy};
use offramp_testbed::{Bed, ControlPlane, Setup, built, eventually};
use serde_json::json;

fn released() -> PathBuf {
    std::env::var_os("OFFRAMP_RELEASED").expect("`cargo xtask test-upgrade` builds the release").into()
}

/// Those of these pods that their controller could now delete.
fn unheld(bed: &Bed, pods: &[String]) -> Vec<String> {
    let is_held = |pod: &&String| {
        let controller = if pod.starts_with("db") { "statefulset" } else { "replicaset" };
        let user = format!("system:serviceaccount:kube-system:{controller}-controller");
        bed.kubectl(&format!("delete pod {pod} --dry-run=server --as={user}")).stderr.contains("Offramp holds")
    };
    pods.iter().filter(|pod| !is_held(pod)).cloned().collect()
}

#[test]
fn every_pod_stays_held_throughout_and_the_procedures_carry_on() {
    let mut bed =
        Bed::with(Setup { plane: Some(ControlPlane::start()), program: Some(released()), ..Setup::default() });
    let db = bed.deploy(Set::new("db", 3).deleting_claims(), Drain::new());
    bed.protect("db", &drain_policy("db", "whileLeaving: {labels: {serving: no}}"));
    let web = bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", 2, json!({})));
    let mut pods = bed.wait_for_pods("web", 2);
    bed.policy("web", &drain_policy("web", "deployments: hold"));
    pods.iter().for_each(|pod| web.lock().pod(pod).pending = 1);
    eventually("the Deployment is held", || unheld(&bed, &pods).is_empty());
    pods.extend(["db-0", "db-1", "db-2"].map(String::from));
    db.lock().pod("db-2").pending = 1;
    bed.scale("db", 1);
    bed.scale_deployment("web", 1);
    bed.wait_for_status("db-2", "1 job left");
    let victim = eventually("a pod drains", || web.lock().draining().pop());

    // The manifests come first, and then a new replica starts beside the old one.
    let (watcher, old) = (Bed::on_real_node(bed.plane.clone(), &bed.namespace), bed.take_host());
    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            bed.program = built("offramp");
            bed.install();
            let mut standby = bed.spawn_host(offramp_testbed::fresh_address());
            standby.wait_until_ready();
            drop(old);
            bed.start_host();
            eventually("the old list has gone", || bed.get("guards", "deployments.held").is_none());
            bed.wait_until_labelled();
        });
        eventually("the upgrade is over", || {
            assert_eq!(unheld(&watcher, &pods), [""; 0]);
            upgrade.is_finished()
        });
    });
    assert!(bed.departures().is_empty());
    let as_the_release_would = bed.kubectl("label guard db offramp.dev/listed- --dry-run=server");
    assert!(as_the_release_would.err().contains("a newer release of Offramp keeps this Guard"));

    db.lock().pod("db-2").pending = 0;
    web.lock().pod(&victim).pending = 0;
    bed.wait_until_settled("db");
    bed.wait_for_deployment("web");
    eventually("the claims are collected", || !bed.has_claim("data-db-2") && !bed.has_claim("data-db-1"));
    for (app, pod) in [(&db, "db-2"), (&web, &victim)] {
        assert_eq!(app.lock().changes(pod), ["POST /drain scale-down"], "the plugin's state was lost");
    }
}
