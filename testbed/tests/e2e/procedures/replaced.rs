//! Whatever replaces a Guard or its workload, a pod that was prepared gets its undo and its labels back.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};

use crate::{assert_held, drained};

fn set(replicas: u32) -> Set {
    Set::new("db", replicas).parallel()
}

fn hold_a_scale_down(bed: &Bed) -> Shared<Drain> {
    let app = drained(bed, set(2), "whileLeaving: {labels: {serving: no}}");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(bed, &app, "db-1");
    app
}

fn wait_for_undo(bed: &Bed, app: &Shared<Drain>) {
    let is_marked = || bed.get("pods", "db-1").unwrap()["metadata"]["annotations"]["offramp.dev/prepared"].is_string();
    eventually("it is undone", || bed.label("db-1", "serving") == "yes" && !is_marked());
    assert_eq!(app.lock().changes("db-1"), ["POST /drain scale-down", "DELETE /drain scale-down"]);
    assert!(bed.departures().is_empty());
}

#[test]
fn a_set_that_orphans_its_pods_has_them_restored_and_its_successor_is_guarded() {
    let bed = Bed::start();
    let app = hold_a_scale_down(&bed);
    bed.kubectl("delete statefulset db --cascade=orphan").ok();
    wait_for_undo(&bed, &app);
    eventually("the status says that nothing holds them", || {
        bed.offramp("status").ok().contains("nothing holds db-0, db-1")
    });

    // A controller whose cache is behind may still try the delete that it was refused.
    let late = "delete pod db-1 --dry-run=server --as=system:serviceaccount:kube-system:statefulset-controller";
    assert!(bed.kubectl(late).err().contains("Offramp holds"));

    // It is made smaller than the pods that it adopts, so its controller goes for one at once.
    bed.create("statefulsets", &set(1).0);
    assert_held(&bed, &app, "db-1");
    app.lock().pod("db-1").pending = 0;
    bed.wait_until_settled("db");
    bed.delete("statefulsets", "db");
    eventually("the Guard goes with the new set", || bed.guards().is_empty());
}

#[test]
fn a_set_that_is_made_again_while_the_host_is_down_has_its_pod_restored() {
    let mut bed = Bed::start();
    let app = hold_a_scale_down(&bed);
    bed.kill_host();
    bed.kubectl("delete statefulset db --cascade=orphan").ok();
    bed.create("statefulsets", &set(2).0);
    bed.start_host();
    wait_for_undo(&bed, &app);
}

#[test]
fn a_pod_is_restored_though_its_guard_was_deleted() {
    let mut bed = Bed::start();
    let app = hold_a_scale_down(&bed);
    bed.kill_host();
    bed.scale("db", 2);
    bed.wait_for_generation("db");
    bed.delete("guards", "db");
    bed.start_host();
    wait_for_undo(&bed, &app);
}
