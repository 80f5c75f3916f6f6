//! The descheduler, which asks for every pod that it dislikes at each of its rounds.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{PlaneSetup, eventually};
use serde_json::json;

use crate::{assert_held, cluster, draining, records, start};

#[test]
fn its_evictions_wait_for_the_app_and_take_one_pod_at_a_time() {
    let bed = cluster(PlaneSetup::default(), &[]);
    let app = bed.deploy(Set::new("db", 3).parallel(), Drain::new());
    bed.protect("db", &drain_policy("db", ""));
    let pods = ["db-0", "db-1", "db-2"];
    pods.into_iter().for_each(|pod| app.lock().pod(pod).pending = 1);
    bed.kubectl("label pods -l app=db old=yes").ok();
    let args = json!({"maxPodLifeTimeSeconds": 1, "labelSelector": {"matchLabels": {"old": "yes"}}});
    let profile = json!({
        "name": "old", "pluginConfig": [{"name": "PodLifeTime", "args": args}],
        "plugins": {"deschedule": {"enabled": ["PodLifeTime"]}},
    });
    let policy = json!({"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile]});
    bed.write("descheduler.yaml", policy.to_string());
    bed.node.state().fewest_ready = 3;
    let flags = "--kubeconfig neighbour.kubeconfig --policy-config-file descheduler.yaml --descheduling-interval 2s";
    let _descheduler = start(&bed, "descheduler", "descheduler", flags);

    let first = draining(&app, 1).remove(0);
    eventually("it has asked for all three", || bed.get("guards", "db").unwrap()["status"]["queued"] == 2);
    assert_held(&bed, &app, &first);
    pods.into_iter().for_each(|pod| app.lock().pod(pod).pending = 0);
    assert!(records(&bed, 3).iter().all(|record| record["drained"] == true && record["cause"] == "eviction"));
    assert_eq!(bed.node.state().fewest_ready, 2);
}
