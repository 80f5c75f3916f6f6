//! `offramp scan`.

use offramp_testbed::workloads::{Set, deployment};
use offramp_testbed::{Bed, ControlPlane, PlaneSetup, eventually};
use serde_json::{Value, json};

use super::json_of;
use crate::drained;

/// One workload for each sign, and one with none.
fn populate(bed: &Bed) {
    let with = |name: &str, replicas, pointer: &str, key: &str, value: Value| {
        let mut object = deployment(name, replicas, json!({}));
        object.pointer_mut(&format!("/spec/template/spec{pointer}")).unwrap()[key] = value;
        bed.create("deployments", &object);
    };
    let hook = json!({"preStop": {"exec": {"command": ["sh", "-c", "sleep 25"]}}});
    with("known", 3, "/containers/0", "image", "example.com/team/vault:2.0".into());
    with("sleeper", 2, "/containers/0", "lifecycle", hook);
    with("patient", 2, "", "terminationGracePeriodSeconds", 3600.into());
    with("alone", 1, "/containers/0", "ports", json!([{"containerPort": 80}]));
    for name in ["plain", "pinned", "killed"] {
        bed.create("deployments", &deployment(name, 2, json!({})));
    }
    bed.kubectl("create pdb pinned --selector app=pinned --min-available 51%").ok();
    bed.kubectl("create pdb plain --selector app=plain --max-unavailable 1%").ok();
    let end = json!({"terminated": {"exitCode": 137, "reason": "Error"}});
    let status =
        json!({"name": "main", "image": "v1", "imageID": "", "ready": false, "restartCount": 1, "lastState": end});
    let pod = eventually("it has a pod", || bed.pods_of("killed").pop());
    bed.patch("pods", &format!("{pod}/status"), &json!({"status": {"containerStatuses": [status]}}));
}

fn listed(bed: &Bed, flags: &str) -> Vec<String> {
    let line = |row: &Value| {
        let sign = row["signs"][0]["sign"].as_str().unwrap_or("-");
        format!("{} {} {sign}", row["name"].as_str().unwrap(), row["protection"].as_str().unwrap())
    };
    json_of(bed, &format!("scan {flags}")).as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_viewer_of_a_cluster_with_no_install_sees_the_likeliest_first() {
    let plane = ControlPlane::with(PlaneSetup { no_crds: true, ..PlaneSetup::default() });
    let bed = Bed::on_real_node(plane, "shop");
    populate(&bed);
    bed.kubectl("create clusterrolebinding viewer --clusterrole view --serviceaccount shop:default").ok();
    let may = "auth can-i list deployments --as system:serviceaccount:shop:default";
    eventually("it may view", || bed.kubectl(may).stdout.contains("yes"));
    bed.write("viewer", bed.plane.kubeconfig_for(&bed.plane.token_of("shop", "default"), "default"));
    let expected = [
        "known none recipe",
        "killed none killed",
        "sleeper none pre-stop-sleep",
        "pinned none closed-pdb",
        "patient none long-grace",
        "alone none one-replica",
        "plain none -",
    ];
    assert_eq!(listed(&bed, "-A --kubeconfig viewer"), expected);
    let table = bed.offramp("scan -A --kubeconfig viewer");
    assert_eq!(table.stderr, "");
    assert!(table.ok().contains("preStop sleeps 25s"));
}

#[test]
fn its_policies_apply_as_they_are_and_only_observe() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    populate(&bed);
    let policies = bed.offramp("scan -o policies").ok();
    assert!(policies.contains("bundled:vault") && policies.contains("{for: 25s}"), "{policies}");
    assert_eq!(bed.kubectl_with("apply -f -", policies.as_bytes()).ok().lines().count(), 6);
    eventually("all observe", || {
        bed.list("policystatuses").iter().filter(|it| it["status"]["state"] == "Observing").count() == 6
    });
    let rows = listed(&bed, "");
    assert_eq!(rows[0], "known observed recipe");
    assert_eq!(rows[6..], ["plain none -", "db enforced one-replica"]);
    assert_eq!((bed.offramp("scan -o policies").ok().as_str(), bed.guards()), ("", vec!["db".into()]));
}
