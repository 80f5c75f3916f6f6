//! `offramp doctor`, on an install that works and on ones that do not.

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, ControlPlane, Output, PlaneSetup, Setup, eventually, fresh_address};

use crate::drained;
use crate::plugins::contract::with_port;

fn doctor(bed: &Bed) -> Output {
    bed.offramp(&format!("doctor --host-namespace {}", bed.host_namespace))
}

/// The failure of this part, with its fix.
#[track_caller]
fn failure(report: &str, part: &str) -> String {
    let lines: Vec<_> = report.lines().skip_while(|line| !line.starts_with(&format!("FAIL  {part}"))).take(2).collect();
    assert!(lines.len() == 2 && lines[1].contains("fix: "), "{part} did not fail:\n{report}");
    lines.join("\n")
}

#[test]
fn a_working_install_passes_every_check_and_nothing_is_left_behind() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    bed.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", bed.namespace)).ok();
    let report = doctor(&bed).ok();
    let gates = ["pods gate", "claims gate", "evictions gate", "authors gate", "controllers' identities"];
    for part in ["version", "CRDs", "leader", "webhook", "host's rights", "way to the pods"].iter().chain(&gates) {
        assert!(report.contains(&format!("ok    {part}")), "{part}:\n{report}");
    }
    let left = || bed.kubectl("get statefulsets,pods,pvc,guards -o name").ok();
    eventually("its own workload has gone", || !left().contains("doctor"));
    assert!(app.lock().calls.is_empty());
}

#[test]
fn a_missing_gate_an_unlent_right_and_a_wrong_port_are_each_named_with_a_fix() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    let policy =
        drain_policy("db", "").replace("8080", "8081").replace("allow: {", "allow: {secrets: [login], exec: [main], ");
    bed.policy("db", &policy);
    bed.kubectl(&format!("delete validatingadmissionpolicybinding {0}-claims {0}-claims-strict", bed.prefix())).ok();
    let collector = "system:serviceaccount:kube-system:generic-garbage-collector";
    let collect = format!("delete pvc data-db-0 --dry-run=server --as={collector}");
    eventually("the claims gate has gone", || bed.kubectl(&collect).success);
    let report = doctor(&bed).err();
    assert!(failure(&report, "claims gate").contains("let a dry run through") && report.contains("ok    pods gate"));
    assert!(failure(&report, "way to the pods").contains("refused the connection"));
    let unlent = failure(&report, "lent rights");
    assert!(unlent.contains("Secret login, exec"), "{unlent}");

    bed.follow_advice(&unlent);
    bed.plane.kubectl(&["apply", "-f-"], bed.manifests.as_bytes()).ok();
    bed.policy("db", &policy.replace("8081", "8080"));
    doctor(&bed).ok();
}

#[test]
fn a_port_that_is_allowed_by_name_is_looked_up_in_the_pod() {
    let bed = Bed::start();
    drained(&bed, with_port(Set::new("db", 1), "admin", 8080), "");
    bed.policy("db", &drain_policy("db", "").replace("8080", "web"));
    assert!(failure(&doctor(&bed).err(), "way to the pods").contains("db-0 has no TCP port named web"));
    bed.policy("db", &drain_policy("db", "").replace("8080", "admin"));
    let report = doctor(&bed).ok();
    assert!(report.contains("the host reaches db-0:8080"), "{report}");
}

#[test]
fn the_host_and_the_doctor_both_notice_a_webhook_that_the_api_server_cannot_reach() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    bed.kill_host();
    assert!(failure(&doctor(&bed).err(), "leader").contains("no host holds the lease"));

    let mut elsewhere = bed.spawn_host(fresh_address());
    elsewhere.wait_until_ready();
    eventually("the host notices", || elsewhere.metric(&["offramp_webhook_unreachable"]) == 1.0);
    eventually("the policy says so", || bed.offramp("status").ok().contains("cannot reach the webhook"));
    let report = doctor(&bed).err();
    assert!(failure(&report, "webhook").contains("cannot be evicted or deleted") && report.contains("ok    leader"));

    bed.start_host();
    eventually("it notices the repair", || elsewhere.metric(&["offramp_webhook_unreachable"]) == 0.0);
    eventually("the warning has gone", || !bed.offramp("status").ok().contains("cannot reach"));
}

#[test]
fn controllers_that_share_one_identity_and_missing_crds_are_found() {
    let plane = ControlPlane::with(PlaneSetup { shared_credentials: true, ..PlaneSetup::default() });
    let mut bed = Bed::with(Setup { plane: Some(plane), cluster_wide: true, ..Setup::default() });
    assert!(failure(&doctor(&bed).err(), "controllers' identities").contains("--use-service-account-credentials"));
    bed.kubectl("create serviceaccount generic-garbage-collector -n kube-system").ok();
    assert!(failure(&doctor(&bed).err(), "controllers' identities").contains("got past the gate"));
    bed.kill_host();
    bed.kubectl("delete crd policystatuses.offramp.dev").ok();
    assert!(failure(&doctor(&bed).err(), "CRDs").contains("policystatuses.offramp.dev is not installed"));
}

#[test]
fn a_disruption_budget_that_keeps_autoscalers_from_asking_is_named() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    bed.kubectl("create pdb whole --selector app=db --min-available 1").ok();
    bed.kubectl("wait pdb/whole --for=jsonpath={.status.expectedPods}=1").ok();
    assert!(doctor(&bed).ok().contains("whole allows no eviction"));
}
