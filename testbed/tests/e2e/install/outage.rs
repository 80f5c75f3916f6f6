//! With the host down, only those who opted in are touched.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};

use crate::{assert_held, drained};

#[test]
fn a_scale_down_stays_held_while_others_scale_and_a_new_host_carries_on() {
    let mut bed = Bed::start();
    let app = drained(&bed, Set::new("db", 3), "");
    bed.deploy(Set::new("web", 2), Drain::new());
    app.lock().pod("db-2").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-2");
    bed.kill_host();

    app.lock().pod("db-2").pending = 0;
    bed.scale("web", 1);
    bed.wait_until_settled("web");
    bed.wait_for_refusal("db");
    assert_eq!(bed.departures(), ["web-1"]);

    bed.start_host();
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["web-1", "db-2", "db-1"]);
    assert_eq!(app.lock().changes("db-2"), ["POST /drain scale-down"], "the plugin's state was lost");
}

#[test]
fn a_rollout_stays_held() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 2), "");
    bed.kill_host();
    bed.set_image("db", "v2");
    bed.wait_for_refusal("db");
    assert!(bed.departures().is_empty());
}

#[test]
fn only_guarded_evictions_are_refused_and_the_message_names_the_way_out() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    drained(&bed, Set::new("lenient", 1), "evictionsWhenHostDown: allow");
    bed.deploy(Set::new("db-extra", 1), Drain::new());
    bed.kill_host();
    let (code, refusal) = bed.evict("db-0").unwrap_err();
    assert_eq!(code, 403);
    bed.evict("lenient-0").unwrap();
    bed.evict("db-extra-0").unwrap();

    let way_out = refusal.split('`').nth(1).unwrap();
    bed.offramp(way_out.trim_start_matches("offramp ")).ok();
    bed.delete("pods", "db-0");
    eventually("all three have gone", || bed.departures() == ["lenient-0", "db-extra-0", "db-0"]);
}

#[test]
fn a_plain_delete_of_a_guarded_pod_is_refused_whenever_the_pod_was_made() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    drained(&bed, Set::new("lenient", 1), "evictionsWhenHostDown: allow");
    bed.deploy(Set::new("other", 1), Drain::new());
    bed.kill_host();
    bed.scale("db", 2);
    bed.wait_until_settled("db");
    assert!(bed.kubectl("delete pod db-0").err().contains("guarded.deletions.offramp.dev"));
    assert!(bed.kubectl("delete pod db-1").err().contains("no host has taken it up yet"));
    bed.kubectl("delete pod lenient-0 other-0 --wait=false").ok();
    bed.kubectl("delete pod db-0 --force --grace-period=0 --wait=false").ok();
    bed.offramp("release db-1").ok();
    bed.kubectl("delete pod db-1 --wait=false").ok();
}

#[test]
fn deleting_a_set_or_its_namespace_finishes_with_or_without_a_host() {
    for host_runs in [true, false] {
        let mut bed = Bed::start();
        for name in ["first", "second"] {
            let app = drained(&bed, Set::new(name, 2).deleting_claims(), "");
            let pod = format!("{name}-1");
            app.lock().pod(&pod).pending = 1;
            bed.scale(name, 1);
            assert_held(&bed, &app, &pod);
        }
        let owners =
            || bed.get("persistentvolumeclaims", "data-first-1").unwrap()["metadata"]["ownerReferences"].take();
        eventually("the claim is the pod's, and does not block it", || {
            owners().as_array().into_iter().flatten().any(|it| it["kind"] == "Pod" && it["blockOwnerDeletion"] != true)
        });
        if !host_runs {
            bed.kill_host();
        }
        bed.kubectl("delete statefulset first --cascade=foreground --timeout=100s").ok();
        eventually("its Guard has gone", || bed.guards() == ["second"]);
        bed.kubectl(&format!("delete namespace {} --timeout=100s", bed.namespace)).ok();
        assert!(bed.names("pods").is_empty());
    }
}

#[test]
fn a_pod_is_held_though_it_has_lost_its_labels_or_has_another_controllers() {
    let mut bed = Bed::start();
    drained(&bed, Set::new("db", 3).parallel(), "");
    bed.kill_host();
    // Out of range, a pod does not have its labels put back.
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    bed.kubectl(
        "label pod db-1 statefulset.kubernetes.io/pod-name- apps.kubernetes.io/pod-index- controller-revision-hash-",
    )
    .ok();
    bed.kubectl("label pod db-2 pod-template-hash=a pod-template-generation=1 batch.kubernetes.io/job-name=a").ok();
    for pod in ["db-1", "db-2"] {
        let attempt = format!("delete pod {pod} --as=system:serviceaccount:kube-system:statefulset-controller");
        assert!(bed.kubectl(&attempt).err().contains("Offramp holds"), "{pod}");
    }
}
