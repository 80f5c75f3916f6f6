//! What Guards cost the host and the API server.

use std::time::Duration;

use offramp_testbed::Bed;
use offramp_testbed::workloads::{Set, drain_policy};
use serde_json::json;

use crate::load::{in_parallel, median_ms, patiently, pod};
use crate::{bed, report};

const REST: Duration = Duration::from_secs(20);

/// The median times of a delete and of an eviction, as dry runs so that one pod serves for all.
fn time_requests(bed: &Bed, when: &str) {
    let path = format!("{}/bystander", bed.path("pods"));
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "bystander"}});
    report(
        format!("deleting an unguarded pod, {when}"),
        median_ms(101, |_| drop(bed.api.must("DELETE", &path, &json!({"dryRun": ["All"]})))),
        "ms",
    );
    report(
        format!("evicting one, {when}"),
        median_ms(101, |_| drop(bed.api.must("POST", &format!("{path}/eviction?dryRun=All"), &eviction))),
        "ms",
    );
}

fn processor_seconds(bed: &Bed) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", bed.host().process.id())).expect("a running host");
    stat.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}

pub fn at_rest(divisor: usize) {
    let (bed, all) = (bed(&[]), 1000 / divisor);
    bed.create("pods", &pod("bystander", "none"));
    bed.policy("sets", &drain_policy("x", "").replace("app: x", "serving: yes"));
    let mut made = 0;
    for count in [1, all / 10, all] {
        in_parallel(count - made, |n| drop(bed.create("statefulsets", &Set::new(&format!("set{}", made + n), 1).0)));
        made = count;
        patiently("all have their Guards and pods", || {
            bed.host().metric(&["offramp_guards"]) >= count as f64 && bed.list("pods").len() > count
        });
        time_requests(&bed, &format!("{count} Guards"));
    }
    let versions = || {
        bed.list("guards")
            .iter()
            .chain(&bed.list("policystatuses"))
            .map(|it| it["metadata"]["resourceVersion"].to_string())
            .collect::<Vec<_>>()
    };
    patiently("the status is current", || {
        bed.get("policystatuses", "sets").is_some_and(|it| it["status"]["matchedPods"] == all)
    });
    let (before, used) = (versions(), processor_seconds(&bed));
    std::thread::sleep(REST);
    report(
        format!("processor at rest with {all} guarded sets"),
        (processor_seconds(&bed) - used) / REST.as_secs_f64() * 100.0,
        "% of a core",
    );
    report(
        "Guards and statuses written at rest",
        versions().iter().zip(&before).filter(|(now, then)| now != then).count() as f64,
        "",
    );
    report("memory", bed.host().resident_mib(), "MiB");

    bed.plane
        .kubectl(&["delete", "validatingadmissionpolicybindings,mutatingwebhookconfigurations", "--all"], b"")
        .ok();
    patiently("the gates have gone", || {
        bed.kubectl("delete pod set0-0 --dry-run=server --as=system:serviceaccount:kube-system:statefulset-controller")
            .success
    });
    time_requests(&bed, "no Offramp");
}
