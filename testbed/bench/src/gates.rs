//! What Guards cost the API server, and the host at rest.

use std::time::Duration;

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Setup};
use serde_json::{Value, json};

use crate::load::{bed, in_parallel, pod, running_pod};
use crate::measure::{
    grows_no_faster, median, patiently, processor_seconds, report, rest, seconds, settle, sized, target,
};

const REST: Duration = Duration::from_secs(30);

/// Unguarded pods, each with the label that its kind of controller gives it.
const BYSTANDERS: [(&str, &str, &str); 2] =
    [("web", "Deployment", "pod-template-hash"), ("other-0", "StatefulSet", "statefulset.kubernetes.io/pod-name")];

pub fn run(sizes: [usize; 2]) {
    let bed = bed(Setup { no_node: true, ..Setup::default() });
    let bare = bed.outsider();
    for bed in [&bed, &bare] {
        for (name, _, label) in BYSTANDERS {
            let mut pod = pod(name, "none");
            pod["metadata"]["labels"][label] = name.into();
            running_pod(bed, pod);
        }
    }
    time_requests(&bare, "no Offramp");
    bed.policy("sets", &drain_policy("x", "").replace("app: x", "serving: yes"));
    let (mut made, mut memory, mut work) = (0, Vec::new(), Vec::new());
    for count in [1, sizes[0], sizes[1]] {
        in_parallel(made..count, |n| drop(bed.create("statefulsets", &Set::new(&format!("set{n}"), 1).0)));
        made = count;
        patiently("all have their Guards and pods", || {
            let matched = bed.get("policystatuses", "sets").is_some_and(|it| it["status"]["matchedPods"] == count);
            matched && bed.host().metric(&["offramp_guards"]) >= count as f64
        });
        // The host marks a Guard as listed after it has labelled the pods, and until then the gates read that Guard too.
        let is_listed = |guard: &Value| {
            guard["metadata"]["name"] == "pods.held" || guard["metadata"]["labels"]["offramp.dev/listed"] == "true"
        };
        patiently("the held list stands for them all", || bed.list("guards").iter().all(is_listed));
        settle();
        time_requests(&bed, &format!("{count} Guards"));
        memory.push(report(format!("memory with {count} guarded sets"), bed.host().resident_mib(), "MiB"));
        work.push(report("processor time so far", processor_seconds(&bed.host().process), "s"));
        if count > 1 {
            at_rest(&bed);
        }
    }
    for (what, costs) in [("memory", memory), ("processor time", work)] {
        grows_no_faster(what, &[costs[1] - costs[0], costs[2] - costs[0]]);
    }
}

/// As dry runs, so that one pod serves for all.
fn time_requests(bed: &Bed, when: &str) {
    let time = |method, path: String, body: Value| {
        let path = format!("{}/{path}", bed.path("pods"));
        median((0..sized(101, 1)).map(|_| seconds(|| drop(bed.api.must(method, &path, &body))) * 1000.0))
    };
    for (name, owner, _) in BYSTANDERS {
        let time = time("DELETE", name.into(), json!({"dryRun": ["All"]}));
        report(format!("{when}: deleting a {owner}'s pod"), time, "ms");
    }
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}});
    report(format!("{when}: evicting a pod"), time("POST", "web/eviction?dryRun=All".into(), eviction), "ms");
}

/// By anyone, as the API server counts them, but for leases and dry runs.
fn writes(bed: &Bed) -> f64 {
    let metrics = bed.api.must("GET", "/metrics", &Value::Null);
    let is_write = |line: &&str| {
        let verbs = ["POST", "PUT", "PATCH", "APPLY", "DELETE"];
        line.starts_with("apiserver_request_total")
            && verbs.iter().any(|verb| line.contains(&format!("verb=\"{verb}")))
            && !line.contains("resource=\"leases\"")
            && line.contains("dry_run=\"\"")
    };
    let series = metrics.as_str().expect("text").lines().filter(is_write);
    series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

fn at_rest(bed: &Bed) {
    let (written, used) = (writes(bed), processor_seconds(&bed.host().process));
    assert!(written > 0.0, "the API server's count of writes cannot be read");
    rest(REST);
    let share = (processor_seconds(&bed.host().process) - used) / REST.as_secs_f64() * 100.0;
    report("processor at rest", share, "% of a core");
    let written = report("writes at rest, beyond leases", writes(bed) - written, "");
    target("no writes, and under 1% of a core", written == 0.0 && share < 1.0);
}
