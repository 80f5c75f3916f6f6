//! `deployments: replace-first`.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{give_jobs, web};

const FIRST: &str = "deployments: replace-first";

fn controller_of(bed: &Bed, pod: &str) -> String {
    bed.kubectl(&format!("get pod {pod} -o jsonpath={{.metadata.ownerReferences[*].kind}}")).stdout
}

/// A lone pod whose node is cordoned and whose replacement does not become ready, and that replacement.
fn stuck(bed: &Bed) -> (Shared<Drain>, String, String) {
    let (app, mut pods) = web(bed, 1, json!({}), FIRST);
    let old = pods.remove(0);
    app.lock().new_pods.unready = true;
    bed.kubectl(&format!("cordon {}", bed.node.name)).ok();
    bed.evict(&old).unwrap_err();
    let new = eventually("there is a replacement", || bed.pods_of("web").into_iter().find(|pod| *pod != old));
    bed.wait_for_status(&old, &format!("it stays until it is replaced; waiting for {new}"));
    eventually("it has started", || bed.get("pods", &new).is_some_and(|pod| pod["status"]["phase"] == "Running"));
    assert_eq!(controller_of(bed, &old), "Deployment");
    (app, old, new)
}

#[test]
fn draining_the_node_of_a_lone_pod_always_leaves_one_serving_and_changes_nothing_in_the_deployment() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 1, json!({}), FIRST);
    // In plain Kubernetes this would refuse for ever.
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    bed.create("poddisruptionbudgets", &json!({"metadata": {"name": "web"}, "spec": spec}));
    let before = bed.get("deployments", "web").unwrap();
    bed.node.state().history.clear();
    let forecast = bed.offramp(&format!("status --node {} -n {}", bed.node.name, bed.namespace)).ok();
    assert!(forecast.contains("until it is replaced") && !forecast.contains("PodDisruptionBudget"), "{forecast}");

    bed.kubectl(&format!("drain {} --timeout=2m", bed.node.name)).ok();
    bed.wait_for_deployment("web");
    assert_eq!(bed.departures(), pods);
    assert_eq!(app.lock().changes(&pods[0]), ["POST /drain eviction"]);
    assert!(app.lock().fewest_serving == 1 && bed.node.state().history.iter().all(|ready| !ready.is_empty()));
    eventually("its policy counts one pod", || bed.get("policystatuses", "web").unwrap()["status"]["matchedPods"] == 1);
    let after = bed.get("deployments", "web").unwrap();
    assert_eq!(
        [&before["spec"], &before["metadata"]["generation"]],
        [&after["spec"], &after["metadata"]["generation"]]
    );
    bed.wait_for_event("is over: replaced");
}

#[test]
fn deleted_pods_are_replaced_first_one_at_a_time() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}), FIRST);
    give_jobs(&app, &pods, 1);
    bed.kubectl(&format!("delete pod {} --wait=false", pods.join(" "))).err();
    bed.wait_for_status(&pods[1], "waiting for the budget");
    assert_eq!(bed.pods_of("web").len(), 3);
    give_jobs(&app, &pods, 0);
    bed.wait_for_deployment("web");
    assert_eq!((bed.departures(), app.lock().fewest_serving), (pods, 2));
}

#[test]
fn the_old_pod_stays_while_its_replacement_is_unready_and_is_given_back_on_an_uncordon() {
    let mut bed = Bed::start();
    let (app, old, new) = stuck(&bed);
    assert!(bed.evict(&old).unwrap_err().1.contains(&new));
    bed.kill_host();
    assert_eq!(bed.evict(&old).unwrap_err().0, 403);
    bed.kubectl(&format!("uncordon {}", bed.node.name)).ok();
    bed.start_host();

    bed.wait_for_deployment("web");
    assert_eq!((bed.pods_of("web"), controller_of(&bed, &old)), (vec![old.clone()], "ReplicaSet".into()));
    assert!(app.lock().changes(&old).is_empty() && bed.label(&old, "offramp.dev/detached").is_empty());
}

#[test]
fn a_detached_pod_is_given_back_when_its_policy_or_its_guard_goes() {
    for kind in ["configmap web", "guard web.deployment"] {
        let bed = Bed::start();
        let (_, old, _) = stuck(&bed);
        bed.kubectl(&format!("delete {kind}")).ok();
        assert_eq!(bed.wait_for_pods("web", 1), [&*old]);
        assert_eq!(controller_of(&bed, &old), "ReplicaSet");
    }
}

#[test]
fn with_no_host_a_detached_pod_is_given_back_by_a_release_and_collected_with_its_deployment() {
    for releases in [true, false] {
        let mut bed = Bed::start();
        let (_, old, _) = stuck(&bed);
        bed.kill_host();
        if releases {
            assert!(bed.offramp("release --all").ok().contains(&format!("gave {old} back")));
            assert_eq!(controller_of(&bed, &old), "ReplicaSet");
        }
        bed.delete("deployments", "web");
        eventually("every pod has gone", || bed.names("pods").is_empty());
    }
}

#[test]
fn a_detached_pod_whose_replica_set_has_gone_is_drained_and_deleted() {
    let bed = Bed::start();
    let (app, old, _) = stuck(&bed);
    bed.patch("deployments", "web", &json!({"spec": {"revisionHistoryLimit": 0}}));
    app.lock().new_pods.unready = false;
    app.lock().pod(&old).pending = 1;
    let first = bed.names("replicasets").remove(0);
    bed.set_deployment_image("web", "v2");
    bed.wait_for_status(&old, "1 job left");
    eventually("its ReplicaSet has gone", || bed.get("replicasets", &first).is_none());
    bed.kubectl(&format!("uncordon {}", bed.node.name)).ok();
    eventually("nobody wants it evicted", || {
        bed.get("guards", "web.deployment").unwrap()["status"]["requests"].is_null()
    });
    app.lock().pod(&old).pending = 0;
    bed.wait_until_gone(&old);
    assert_eq!(app.lock().changes(&old), ["POST /drain eviction"]);
    assert_eq!(app.lock().fewest_serving, 1);
}

#[test]
fn an_autoscaler_may_evict_a_detached_pod_and_if_it_gives_up_that_is_the_one_that_goes() {
    let bed = Bed::with_flags(&["--eviction-lapse=6s"]);
    let (app, pods) = web(&bed, 1, json!({}), "deployments: replace-first");
    app.lock().pod(&pods[0]).pending = 1;
    eventually("it drains", || bed.evict(&pods[0]).is_err() && app.lock().draining() == pods);
    let notes = bed.get("pods", &pods[0]).unwrap()["metadata"]["annotations"].take();
    assert_eq!(notes["cluster-autoscaler.kubernetes.io/safe-to-evict"], "true");
    let request = || bed.get("guards", "web.deployment").unwrap()["status"]["requests"][0].take();
    eventually("the eviction has lapsed", || request()["leftToHost"] == true);
    app.lock().pod(&pods[0]).pending = 0;
    bed.wait_for_deployment("web");
    assert_eq!(bed.departures(), pods);
}
