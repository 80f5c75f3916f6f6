//! Memory when idle, beside objects that are none of the host's business, and with many pods under policy.

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Process, Setup};
use serde_json::json;

use crate::load::{bed, bundled_cleanup_policy, finished_pod, in_parallel, stop_host};
use crate::measure::{closely, grows_no_faster, patiently, processor_seconds, report, seconds, settle, target};
use crate::peers::Peers;

/// Longer than the run, so that every pod keeps a timer and none is deleted.
const KEEP_FOR: &str = "24h";

pub fn run(peers: &Peers, sizes: [usize; 2]) {
    let mut bed = bed(Setup { cluster_wide: true, no_node: true, ..Setup::default() });
    let alone = idle(&bed, peers);

    // Under a removal policy the host is sent every pod of the namespace, and must let the others go itself.
    bed.create("statefulsets", &Set::new("db", 3).parallel().0);
    let (mut made, mut growth, mut times) = (0, Vec::new(), Vec::new());
    for size in sizes {
        bed.policy("batch", &bundled_cleanup_policy("none", KEEP_FOR));
        bed.protect("db", &drain_policy("db", ""));
        if made == 0 {
            settle();
            growth.push(report("idle with a removal policy as well", bed.host().resident_mib(), "MiB"));
        } else {
            restart(&mut bed);
        }
        in_parallel(made..size, |n| drop(finished_pod(&bed, &format!("job-{n}"), "batch")));
        let ballast = json!({"a": "x".repeat(500_000)});
        let map = |n| json!({"metadata": {"name": format!("other-{n}")}, "data": ballast});
        in_parallel(made / 50..size / 50, |n| drop(bed.create("configmaps", &map(n))));
        made = size;
        unrelated(&mut bed, size, growth[0]);

        bed.delete("configmaps", "db");
        patiently("the set is free", || bed.list("guards").is_empty());
        let (peak, time) = under_policy(&mut bed, peers, size, size == sizes[1]);
        growth.push(peak - alone);
        times.push(time);
    }
    grows_no_faster("the time to review them", &times);
    grows_no_faster("memory over idle", &growth[1..]);
}

fn restart(bed: &mut Bed) {
    stop_host(bed);
    bed.start_host();
}

/// Reports a field of each peer's memory, and returns the least.
fn least_of(what: &str, field: &str, peers: &[(&str, Option<Process>)]) -> Option<f64> {
    let figure = |(name, process): &(&str, Option<Process>)| {
        Some(report(format!("{what}, {name}"), process.as_ref()?.memory_mib(field), "MiB"))
    };
    peers.iter().filter_map(figure).min_by(f64::total_cmp)
}

fn idle(bed: &Bed, peers: &Peers) -> f64 {
    bed.policy("batch", &bundled_cleanup_policy("batch", KEEP_FOR));
    let others = [
        ("kube-cleanup-operator", peers.start_cleanup_operator(bed, KEEP_FOR)),
        ("rollout-operator", peers.start_rollout_operator(bed)),
        ("Kubewarden", peers.start_policy_server(bed, 1)),
    ];
    settle();
    let own = report("idle with one policy", bed.host().resident_mib(), "MiB");
    report("of which is not backed by a file", bed.host().process.memory_mib("RssAnon"), "MiB");
    least_of("idle", "VmRSS", &others).inspect(|least| target("below every peer", own < *least));
    own
}

fn unrelated(bed: &mut Bed, size: usize, idle: f64) {
    settle();
    let what = format!("beside {size} unrelated pods and {} unrelated ConfigMaps", size / 50);
    let watched = report(what, bed.host().resident_mib(), "MiB");
    restart(bed);
    settle();
    let over = watched.max(report("after a restart, which lists them", bed.host().resident_mib(), "MiB")) / idle - 1.0;
    target(format!("{:.0}% over idle, of 15%", over * 100.0), over <= 0.15);
}

/// Returns the peak memory of a host that starts on the pods, and its time to review them all.
fn under_policy(bed: &mut Bed, peers: &Peers, size: usize, judged: bool) -> (f64, f64) {
    stop_host(bed);
    bed.put_policy("batch", &bundled_cleanup_policy("batch", KEEP_FOR), None);
    let time = seconds(|| {
        bed.adopt_host(bed.spawn_host(bed.address));
        closely("all are reviewed", || bed.host().metric(&["call_seconds_count", "review"]) >= size as f64);
    });
    report(format!("from start until {size} pods are reviewed"), time, "s");
    report("processor time for that", processor_seconds(&bed.host().process), "s");
    let others = [
        ("kube-cleanup-operator", peers.start_cleanup_operator(bed, KEEP_FOR)),
        ("rollout-operator", peers.start_rollout_operator(bed)),
    ];
    settle();
    let peak = report(format!("peak with {size} pods under policy"), bed.host().process.memory_mib("VmHWM"), "MiB");
    if let Some(least) = least_of("peak", "VmHWM", &others).filter(|_| judged) {
        target("a third of the smaller peer", peak * 3.0 <= least);
    }
    (peak, time)
}
