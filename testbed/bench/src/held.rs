//! What held Deployments cost the ReplicaSet controller when it deletes a pod of one that is not held.

use offramp_testbed::workloads::{deployment, drain_policy};
use offramp_testbed::{Api, Bed, Setup};
use serde_json::json;

use crate::load::{bed, in_parallel};
use crate::measure::{median, patiently, report, seconds, settle, sized};

pub fn run(sizes: [usize; 2]) {
    let bed = bed(Setup { no_node: true, ..Setup::default() });
    let bare = bed.outsider();
    [&bed, &bare].iter().for_each(|bed| drop(bed.create("deployments", &deployment("free", 1, json!({})))));
    report("with no Offramp", time_delete(&bare), "ms");
    bed.policy("held", &drain_policy("x", "").replace("app: x", "held: yes"));
    let mut made = 0;
    for count in [1, sizes[0], sizes[1]] {
        in_parallel(made..count, |n| {
            let mut object = deployment(&format!("web{n}"), 0, json!({}));
            object["spec"]["template"]["metadata"]["labels"]["held"] = "yes".into();
            bed.create("deployments", &object);
        });
        made = count;
        let listed = || Some(bed.get("guards", "pods.held")?["spec"]["prefixes"].as_object()?.len());
        patiently("all are held", || listed() == Some(count));
        settle();
        report(format!("beside {count} held Deployments"), time_delete(&bed), "ms");
    }
}

/// As dry runs, so that one pod serves for all.
fn time_delete(bed: &Bed) -> f64 {
    let pod = patiently("it has its pod", || bed.names("pods").pop());
    let token = bed.plane.token_of("kube-system", "replicaset-controller");
    let controller = Api::new(&bed.write("controller.kubeconfig", bed.plane.kubeconfig_for(&token, "default")));
    let (path, options) = (format!("{}/{pod}", bed.path("pods")), json!({"dryRun": ["All"]}));
    median((0..sized(101, 1)).map(|_| seconds(|| drop(controller.must("DELETE", &path, &options))) * 1000.0))
}
