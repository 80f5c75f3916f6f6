//! `kubectl delete pod`, and the deletes that are never held.

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};

use crate::{assert_held, drained};

#[test]
fn it_succeeds_when_the_plugin_agrees_in_time() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    // On a busy machine the few seconds can run out. The host then finishes that one, and it is tried anew.
    eventually("a delete succeeds at once", || {
        let (pod, deleted) = (bed.uid("db-0"), bed.kubectl("delete pod db-0 --wait=false"));
        eventually("it is replaced", || bed.uid("db-0").is_some_and(|now| Some(now) != pod) && bed.is_ready("db-0"));
        bed.wait_until_settled("db");
        deleted.success
    });
    assert_eq!(app.lock().changes("db-0")[..2], ["POST /drain deletion", "DELETE /drain deletion"]);
}

#[test]
fn otherwise_it_says_that_the_host_will_finish_and_the_host_does() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 2;
    assert!(bed.kubectl("delete pod db-0").err().contains("Offramp will finish the removal"));
    assert_held(&bed, &app, "db-0");
    assert!(bed.kubectl("delete pod db-0").err().contains("2 jobs left"));
    app.lock().pod("db-0").pending = 0;
    bed.wait_for_event("deleted db-0 for deletion");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-0"], "the request outlived its pod");
}

#[test]
fn force_the_kubelet_and_preemption_are_never_held() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 4).parallel(), "");
    (0..4).for_each(|n| app.lock().pod(&format!("db-{n}")).pending = 1);
    bed.kubectl("delete pod db-0 --force --grace-period=0").ok();
    let users = ["system:node:any", "system:kube-scheduler", "system:serviceaccount:kube-system:node-controller"];
    for (n, user) in users.iter().enumerate() {
        bed.kubectl(&format!("delete pod db-{} --wait=false --as={user} --as-group=system:masters", n + 1)).ok();
    }
    eventually("all four have gone", || bed.departures().len() == 4);
    assert!(app.lock().calls.is_empty());
}
