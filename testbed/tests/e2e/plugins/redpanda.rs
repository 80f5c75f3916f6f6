//! "Skip maintenance on 404?"

use offramp_standins::Shared;
use offramp_standins::redpanda::{Fault, Membership, Redpanda};
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};

fn brokers(bed: &Bed, set: Set) -> Shared<Redpanda> {
    let mut cluster = Redpanda::new();
    cluster.replication_factor = 1;
    let app = bed.deploy(set.container("redpanda"), cluster);
    bed.protect("rp", "module: bundled:redpanda\nselector: {matchLabels: {app: rp}}\nallow: {ports: [9644]}");
    app
}

fn decommission(bed: &Bed, app: &Shared<Redpanda>, pod: &str) {
    app.lock().mark_decommissioned(pod);
    eventually("the broker is unready", || !bed.is_ready(pod));
}

fn changed(app: &Shared<Redpanda>, words: &str) -> bool {
    app.lock().changes().iter().any(|call| call.contains(words))
}

#[test]
fn a_restart_first_skips_the_404_and_does_not_block_the_scale_down() {
    let bed = Bed::start();
    let app = brokers(&bed, Set::new("rp", 3));
    decommission(&bed, &app, "rp-2");
    bed.set_image("rp", "v2");
    assert!(bed.wait_for_event("deleted rp-2 for rollout").contains("404, not a member, and is skipped"));
    assert!(changed(&app, "/12/maintenance 404"));
    eventually("it is back, and unready", || bed.image("rp-2") == "v2");

    bed.scale("rp", 2);
    bed.wait_until_settled("rp");
    assert_eq!(bed.departures(), ["rp-2", "rp-2", "rp-1", "rp-0"]);
}

#[test]
fn a_scale_down_first_removes_the_pod_without_restarting_it() {
    let mut bed = Bed::start();
    let app = brokers(&bed, Set::new("rp", 3));
    decommission(&bed, &app, "rp-2");
    bed.kill_host();
    bed.scale("rp", 2);
    bed.set_image("rp", "v2");
    bed.start_host();
    bed.wait_until_settled("rp");
    assert_eq!(bed.departures(), ["rp-2", "rp-1", "rp-0"]);
    assert!(
        changed(&app, "PUT /v1/brokers/11/maintenance 200") && changed(&app, "DELETE /v1/brokers/11/maintenance 200")
    );
    assert!(!app.lock().broker("rp-0").in_maintenance);
}

#[test]
fn an_ordered_scale_down_finishes_with_either_or_both_pods_unready() {
    for (unready, order) in
        [(&["rp-2"][..], ["rp-2", "rp-1"]), (&["rp-1"], ["rp-1", "rp-2"]), (&["rp-1", "rp-2"], ["rp-2", "rp-1"])]
    {
        let bed = Bed::start();
        let app = brokers(&bed, Set::new("rp", 3));
        unready.iter().for_each(|pod| decommission(&bed, &app, pod));
        bed.scale("rp", 1);
        bed.wait_until_settled("rp");
        assert_eq!(bed.departures(), order);
        assert_eq!(["rp-1", "rp-2"].map(|pod| app.lock().broker(pod).membership), [Membership::Removed; 2]);
    }
}

#[test]
fn no_other_failure_of_maintenance_mode_lets_a_pod_go() {
    let bed = Bed::start();
    let app = brokers(&bed, Set::new("rp", 3));
    let faults = [
        (Fault::Status(400), "400"),
        (Fault::Status(500), "500"),
        (Fault::Status(503), "503"),
        (Fault::Hang, "no answer"),
    ];
    for (fault, words) in faults {
        app.lock().maintenance_fault = Some(fault);
        bed.set_image("rp", "v2");
        bed.wait_for_status("rp-2", words);
        assert!(bed.departures().is_empty());
    }
    app.lock().maintenance_fault = None;
    bed.wait_until_settled("rp");
    assert_eq!(bed.departures(), ["rp-2", "rp-1", "rp-0"]);
}

#[test]
fn scaling_back_up_recommissions_and_a_later_scale_down_starts_afresh() {
    let bed = Bed::start();
    let app = brokers(&bed, Set::new("rp", 3));
    app.lock().replicas_left = 5;
    bed.scale("rp", 2);
    bed.wait_for_status("rp-2", "decommissioning broker 12");
    bed.scale("rp", 3);
    bed.wait_until_settled("rp");
    eventually("it is recommissioned", || app.lock().broker("rp-2").membership == Membership::Active);
    assert!(bed.departures().is_empty());

    bed.wait_until_settled("rp");
    bed.scale("rp", 2);
    bed.wait_for_status("rp-2", "decommissioning broker 12");
    assert_eq!(app.lock().changes().iter().filter(|call| call.contains("/12/decommission")).count(), 2);
    app.lock().replicas_left = 0;
    bed.wait_until_gone("rp-2");
}

#[test]
fn a_broker_that_cannot_return_says_so_and_a_person_gives_it_an_empty_volume() {
    let bed = Bed::start();
    let app = brokers(&bed, Set::new("rp", 3));
    bed.node.state().lingering.insert("rp-2".into());
    bed.scale("rp", 2);
    bed.wait_for_event("deleted rp-2 for scale-down");
    bed.scale("rp", 3);
    bed.node.state().lingering.clear();
    assert!(bed.wait_for_event("Warning CannotReturn rp:").contains("offramp release rp-2 --claims delete"));

    bed.offramp("release rp-2 --claims delete").ok();
    eventually("it has joined as a new broker", || app.lock().pod("rp-2").node_id == Some(13));
    bed.wait_until_settled("rp");
}

#[test]
fn scaling_to_zero_and_back_decommissions_nobody() {
    let bed = Bed::start();
    let app = brokers(&bed, Set::new("rp", 3));
    bed.scale("rp", 0);
    bed.wait_until_settled("rp");
    assert_eq!(bed.departures(), ["rp-2", "rp-1", "rp-0"]);
    bed.scale("rp", 3);
    bed.wait_until_settled("rp");
    eventually("every shutdown is finished", || bed.get("guards", "rp").unwrap()["status"]["procedures"].is_null());
    assert!(!changed(&app, "decommission") && !bed.events().join("").contains("Lost"));
    assert_eq!(["rp-0", "rp-1", "rp-2"].map(|pod| app.lock().broker(pod).membership), [Membership::Active; 3]);
}

#[test]
fn the_next_pod_waits_for_recovery_and_not_merely_for_readiness() {
    let bed = Bed::start();
    let app = brokers(&bed, Set::new("rp", 3));
    bed.node.state().lingering.insert("rp-2".into());
    bed.set_image("rp", "v2");
    bed.wait_for_event("deleted rp-2 for rollout");
    app.lock().under_replicated = 7;
    bed.node.state().lingering.clear();
    bed.wait_for_status("rp-2", "7 partitions are under-replicated");
    eventually("it is ready", || bed.is_ready("rp-2"));
    bed.host().wait_for_calls("finish", 1);
    assert!(bed.status_of("rp-1").contains("taken by rp-2") && !changed(&app, "/11/maintenance"));

    app.lock().under_replicated = 0;
    bed.wait_until_settled("rp");
}
