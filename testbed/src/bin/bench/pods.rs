//! Cleanup over many pods.

use offramp_testbed::Bed;
use offramp_testbed::workloads::finished;
use serde_json::json;

use crate::load::{in_parallel, patiently, pod, seconds};
use crate::{bed, report};

const POLICY: &str =
    "module: bundled:finished-pods\nselector: {matchLabels: {app: batch}}\nsettings: {succeededAfter: 1s}\n";

fn reviews(bed: &Bed) -> f64 {
    bed.host().metric(&["call_seconds_count", "review"])
}

fn restart(bed: &mut Bed) {
    let mut host = bed.take_host();
    host.process.signal(rustix::process::Signal::TERM);
    host.process.wait();
    bed.start_host();
}

pub fn memory_and_decisions(divisor: usize) {
    let (mut bed, count) = (bed(&[]), 10_000 / divisor);
    bed.policy("batch", POLICY);
    report("idle memory with one policy", bed.host().resident_mib(), "MiB");

    in_parallel(count, |n| drop(bed.create("pods", &pod(&format!("other-{n}"), "other"))));
    let ballast = "x".repeat(500_000);
    in_parallel(count / 50, |n| {
        drop(bed.create("configmaps", &json!({"metadata": {"name": format!("other-{n}")}, "data": {"a": ballast}})))
    });
    report(
        format!("with {count} unrelated pods and {} unrelated ConfigMaps", count / 50),
        bed.host().resident_mib(),
        "MiB",
    );

    bed.policy("batch", &POLICY.replace("app: batch", "app: other"));
    patiently("all are reviewed", || reviews(&bed) >= count as f64);
    restart(&mut bed);
    patiently("all are reviewed again", || reviews(&bed) >= count as f64);
    report(format!("peak memory with {count} pods under policy"), bed.host().process.memory_mib("VmHWM"), "MiB");
    report(
        "one cleanup decision, mean",
        bed.host().metric(&["call_seconds_sum", "review"]) / reviews(&bed) * 1e6,
        "µs",
    );
}

pub fn deletes(divisor: usize) {
    let (bed, count) = (bed(&["--max-deletes-per-minute=1000000"]), 300 / divisor);
    let fill = || {
        in_parallel(count, |n| {
            bed.create("pods", &pod(&format!("job-{n}"), "batch"));
            bed.patch("pods", &format!("job-{n}/status"), &finished("Succeeded", 60));
        });
    };
    fill();
    report(
        format!("deleting {count} pods with bare calls"),
        seconds(|| in_parallel(count, |n| bed.delete("pods", &format!("job-{n}")))),
        "s",
    );
    let policy = format!("{POLICY}maxDeletesPerMinute: 1000000\n");
    bed.policy("batch", &format!("{policy}mode: paused"));
    fill();
    let cleaned = seconds(|| {
        bed.put_policy("batch", &policy, None);
        patiently("all are deleted", || bed.host().metric(&["pod_deletions_total"]) >= count as f64);
    });
    report("with a policy, its reload and its events included", cleaned, "s");
}
