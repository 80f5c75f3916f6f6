//! The steps of the proof for a server that runs as a Deployment, whose pods have no lasting names.

use offramp_testbed::proof::{Finding, Proof};
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

use super::Cluster;
use super::proof::{hold, stop_holding, verdict};

/// The same pods, with no claims.
pub fn as_deployment(Set(mut set): Set) -> Set {
    let spec = set["spec"].take();
    set["kind"] = "Deployment".into();
    set["spec"] = json!({"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]});
    Set(set)
}

fn guard(name: &str) -> String {
    format!("{name}.deployment")
}

fn get(bed: &Bed, name: &str) -> Value {
    bed.get("deployments", name).expect("the Deployment")
}

pub fn is_settled(bed: &Bed, name: &str) -> bool {
    let object = get(bed, name);
    let (status, replicas) = (&object["status"], &object["spec"]["replicas"]);
    let is_busy = |guard: Value| guard["status"]["inFlight"] != 0 || guard["status"]["queued"] != 0;
    status["observedGeneration"] == object["metadata"]["generation"]
        && ["replicas", "readyReplicas", "updatedReplicas"].iter().all(|count| status[count] == *replicas)
        && *replicas == bed.pods_of(name).len()
        && !bed.get("guards", &guard(name)).is_some_and(is_busy)
}

pub fn wait_until_held(bed: &Bed, name: &str) {
    bed.wait_until_taken_up(&guard(name));
    eventually(&format!("{name} is held"), || bed.pods_of(name).iter().all(|pod| bed.holds_from_replica_set(pod)));
}

pub fn take_steps(proof: &Proof, cluster: &Cluster, name: &str, guarded: bool) {
    let (bed, replicas) = (&cluster.bed, cluster.bed.pods_of(name).len() as u32);
    let settle = || proof.wait("the Deployment did not settle", || cluster.is_settled());
    let scale = |replicas| {
        bed.scale_deployment(name, replicas);
        settle()
    };
    proof.step("rollout", || {
        bed.patch("deployments", name, &json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}}));
        settle()
    });
    proof.step("eviction", || evict(proof, bed, &bed.pods_of(name)[0]).and_then(|()| settle()));
    proof.step("called-off scale-down", || match guarded {
        true => call_off_at_the_last_moment(proof, cluster, name),
        false => scale(replicas - 1).and_then(|()| scale(replicas)),
    });
    proof.step("scale-down", || scale(replicas - 1));
}

fn evict(proof: &Proof, bed: &Bed, pod: &str) -> Finding {
    proof.retry(|| match bed.uid(pod) {
        Some(_) => bed.evict(pod).map(drop).map_err(|(_, why)| format!("{pod} was not let go: {why}")),
        None => Ok(()),
    })
}

fn call_off_at_the_last_moment(proof: &Proof, cluster: &Cluster, name: &str) -> Finding {
    let (bed, pods) = (&cluster.bed, cluster.bed.pods_of(name));
    hold(bed, &get(bed, name), "scale-down");
    bed.scale_deployment(name, pods.len() as u32 - 1);
    proof.wait("the policy never agreed", || pods.iter().any(|pod| verdict(bed, &guard(name), pod) == "go"))?;
    bed.scale_deployment(name, pods.len() as u32);
    proof.wait("the drain was not undone", || cluster.is_settled())?;
    assert_eq!(bed.pods_of(name), pods, "the pod was not held");
    stop_holding(proof, bed)
}
