//! A whole cluster under one cluster policy. Its controllers are stopped, and the pods are made as they would make them.

use std::time::Duration;

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Setup};
use serde_json::{Value, json};

use crate::load::{bed, in_parallel, pod, stop_host};
use crate::measure::{median, patiently, peak_mib, processor_seconds, report, rest, seconds, settle, sized, target};

pub fn run(pods: usize) {
    let (in_a_set, in_a_namespace) = (sized(50, 1), sized(500, 2));
    let (sets, namespaces) = (pods.div_ceil(in_a_set), pods.div_ceil(in_a_namespace));
    let mut bed = filled(sets, in_a_set, namespaces);
    let policy = drain_policy("x", "namespaceSelector: {matchLabels: {team: yes}}").replace("app: x", "serving: yes");
    let map = json!({"metadata": {"name": "all", "labels": {"offramp.dev/cluster-policy": "true"}}, "data": {"policy.yaml": policy}});
    bed.api.must("POST", "/api/v1/namespaces/offramp-system/configmaps", &map);

    for start in ["the first host", "the next host"] {
        let time = seconds(|| {
            bed.adopt_host(bed.spawn_host(bed.address));
            patiently("it leads", || bed.host().leads() && bed.host().metric(&["offramp_guards"]) >= sets as f64);
            patiently("it has come to rest", || is_at_rest(&bed));
        });
        report(format!("{start}: until it rests, with {pods} pods in {namespaces} namespaces"), time, "s");
        settle();
        report("processor time", processor_seconds(&bed.host().process), "s");
        report("peak memory", bed.host().process.memory_mib("VmHWM"), "MiB");
        stop_host(&mut bed);
    }
}

/// The workloads have five pods each, and there are ten in a namespace.
pub fn scan(workloads: usize) {
    let bed = filled(workloads, sized(5, 1), workloads.div_ceil(10));
    for words in ["scan -A", "scan -A -o policies"] {
        let mut peak = 0.0;
        let time = median((0..sized(3, 1)).map(|_| seconds(|| peak = peak_mib(&mut bed.offramp_command(words)))));
        report(format!("offramp {words}, with {workloads} workloads"), time, "s");
        report("peak memory", peak, "MiB");
        target("under 5 s and 100 MiB", time < 5.0 && peak < 100.0);
    }
}

fn filled(sets: usize, in_a_set: usize, namespaces: usize) -> Bed {
    let mut bed = bed(Setup { cluster_wide: true, no_node: true, ..Setup::default() });
    bed.create_host_pod();
    stop_host(&mut bed);
    in_parallel(0..namespaces, |n| {
        bed.api.must(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": format!("team{n}"), "labels": {"team": "yes"}}}),
        );
        patiently("it has its account", || bed.api.get(&format!("/api/v1/namespaces/team{n}/serviceaccounts/default")));
    });
    bed.plane.freeze_controllers();
    in_parallel(0..sets, |n| add_set(&bed, &format!("team{}", n % namespaces), &format!("set{n}"), in_a_set));
    bed
}

fn is_at_rest(bed: &Bed) -> bool {
    let before = processor_seconds(&bed.host().process);
    rest(Duration::from_secs(2));
    processor_seconds(&bed.host().process) - before < 0.03
}

/// The pods have the host's labels already, which spares the first host the writes for each Guard that it makes in time.
fn add_set(bed: &Bed, namespace: &str, name: &str, replicas: usize) {
    let set = Set::new(name, replicas as u32).spec("volumeClaimTemplates", Value::Null).0;
    let set = bed.api.must("POST", &format!("/apis/apps/v1/namespaces/{namespace}/statefulsets"), &set);
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": set["metadata"]["uid"], "controller": true});
    for ordinal in 0..replicas {
        let mut pod = pod(&format!("{name}-{ordinal}"), name);
        pod["metadata"]["ownerReferences"] = json!([owner]);
        for (key, value) in [("serving", "yes"), ("offramp.dev/guarded", name), ("offramp.dev/needs-host", "true")] {
            pod["metadata"]["labels"][key] = value.into();
        }
        bed.api.must("POST", &format!("/api/v1/namespaces/{namespace}/pods"), &pod);
    }
}
