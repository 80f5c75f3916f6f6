//! Takes a server through a rollout, an eviction, a called-off scale-down and a scale-down, and reads its writes back.

use std::sync::Arc;
use std::time::Instant;

use offramp_testbed::Bed;
use offramp_testbed::proof::{Finding, Proof};
use serde_json::{Value, json};

use super::{Cluster, Pod, Server, deployment};

/// The name of the server's own policy.
pub const POLICY: &str = "server";

/// Fails unless each step ends with no fault and no acknowledged write is lost. Returns the cluster, one pod smaller,
/// for a server's own checks.
pub fn with_offramp(server: impl Server) -> Cluster {
    run(Arc::new(server), true)
}

/// Prints what went wrong, if anything did. It fails only if the server never worked.
pub fn without_offramp(server: impl Server) {
    run(Arc::new(server), false);
}

fn run(server: Arc<dyn Server>, guarded: bool) -> Cluster {
    let began = Instant::now();
    let cluster = Cluster::start(server.clone());
    server.set_up(&cluster);
    if guarded {
        cluster.bed.policy(POLICY, &server.policy(&cluster));
        cluster.sets.iter().for_each(|set| cluster.bed.wait_until_held(set));
        cluster.deployment.iter().for_each(|name| deployment::wait_until_held(&cluster.bed, name));
    }
    let name = cluster.deployment.clone().unwrap_or_else(|| cluster.sets.join(" and "));
    println!("{name} {} Offramp", if guarded { "with" } else { "without" });
    prove(&*server, &cluster, guarded);
    println!("  {} s in all", began.elapsed().as_secs());
    cluster
}

fn prove(server: &dyn Server, cluster: &Cluster, guarded: bool) {
    let proof = Proof::of(&cluster.bed, &cluster.sets).judged_by(|| server.faults(cluster));
    let write = |key: u32| {
        let pods = cluster.ready_pods();
        pods.get(key as usize % pods.len().max(1)).is_some_and(|pod| server.write(pod, key))
    };
    let writes = proof.while_writing(write, || {
        if !guarded {
            proof.allow_trouble();
        }
        match &cluster.deployment {
            Some(name) => deployment::take_steps(&proof, cluster, name, guarded),
            None => take_steps(&proof, server, cluster, guarded),
        }
    });
    let stored = proof.retry(|| server.stored(cluster).ok_or("the writes cannot be read".into()));
    let lost = stored.map(|stored| writes.acknowledged.iter().filter(|key| !stored.contains(key)).count());
    let none_lost = |lost| if lost == 0 { Ok(()) } else { Err(format!("{lost} acknowledged writes were lost")) };
    proof.note("at the end", lost.and_then(none_lost));
}

fn take_steps(proof: &Proof, server: &dyn Server, cluster: &Cluster, guarded: bool) {
    let pods = cluster.wanted_pods();
    let (first, last) = pods.first().zip(pods.last()).expect("a pod");
    proof.roll_out();
    proof.evict(&first.name);
    match guarded {
        true => proof.step("called-off scale-down", || call_off_at_the_last_moment(proof, server, cluster, last)),
        false => proof.call_off_a_scale_down_too_late(&last.set),
    }
    proof.scale_down(&last.set, last.ordinal);
}

/// A second policy, which never agrees, keeps a pod until the server's own has done all of its work.
pub fn hold(bed: &Bed, workload: &Value, cause: &str) {
    let holder = json!({
        "module": "bundled:http-drain",
        "selector": workload["spec"]["selector"],
        "causes": [cause],
        "settings": {"port": 1, "ready": {"path": "/never"}},
        "allow": {"ports": [1]},
    });
    bed.policy("holder", &holder.to_string());
}

pub(super) fn stop_holding(proof: &Proof, bed: &Bed) -> Finding {
    bed.delete("configmaps", "holder");
    proof.wait("the second policy stayed", || bed.get("policystatuses", "holder").is_none())
}

fn call_off_at_the_last_moment(proof: &Proof, server: &dyn Server, cluster: &Cluster, pod: &Pod) -> Finding {
    let bed = &cluster.bed;
    hold(bed, &bed.get("statefulsets", &pod.set).expect("the set"), "scale-down");
    let uid = bed.uid(&pod.name);
    bed.scale(&pod.set, pod.ordinal);
    proof.wait("the policy never agreed", || verdict(bed, &pod.set, &pod.name) == "go")?;
    assert_eq!(bed.uid(&pod.name), uid, "the pod was not held");

    bed.scale(&pod.set, pod.ordinal + 1);
    bed.wait_for_event(&format!("the scale-down of {} is called off", pod.name));
    server.take_back(cluster, pod);
    stop_holding(proof, bed)
}

/// What the server's own policy last said of a pod.
pub fn verdict(bed: &Bed, guard: &str, pod: &str) -> Value {
    let find = |list: &Value, key: &str, wanted: &str| {
        list.as_array().into_iter().flatten().find(|entry| entry[key] == wanted).cloned().unwrap_or_default()
    };
    let guard = bed.get("guards", guard).unwrap_or_default();
    let procedure = find(&guard["status"]["procedures"], "pod", pod);
    find(&procedure["votes"], "policy", POLICY)["verdict"].clone()
}
