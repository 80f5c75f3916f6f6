//! What a policy selects is held whenever the pod was made, and whoever owns it by then.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, drained, draining, give_jobs, web};

#[test]
fn a_replica_sets_late_delete_does_not_take_a_detached_pod() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 1, json!({}), "deployments: replace-first");
    give_jobs(&app, &pods, 1);
    bed.evict(&pods[0]).unwrap_err();
    eventually("it is detached", || !bed.label(&pods[0], "offramp.dev/detached").is_empty());
    assert!(bed.holds_from_replica_set(&pods[0]));
}

#[test]
fn an_orphaned_deployments_scale_down_goes_on_under_its_policy() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 3, json!({}), "");
    give_jobs(&app, &pods, 1);
    bed.scale_deployment("web", 1);
    let victim = draining(&app);
    bed.kubectl("delete deployment web --cascade=orphan").ok();
    eventually(
        "the ReplicaSet has the only Guard",
        || matches!(&bed.guards()[..], [it] if it.contains(".replicaset.")),
    );
    assert_held(&bed, &app, &victim);
    assert!(bed.departures().is_empty());

    give_jobs(&app, &pods, 0);
    bed.wait_for_pods("web", 1);
    for pod in bed.departures() {
        assert_eq!(app.lock().changes(&pod).last().unwrap(), "POST /drain scale-down");
    }
}

#[test]
fn a_label_that_is_renamed_in_the_policy_and_then_in_the_template_frees_no_pod() {
    let bed = Bed::start();
    let app = bed.serve("web", Drain::new());
    let mut object = deployment("web", 2, json!({"strategy": {"type": "Recreate"}}));
    object["spec"]["template"]["metadata"]["labels"]["role"] = "old".into();
    bed.create("deployments", &object);
    let pods = bed.wait_for_pods("web", 2);
    let policy = |role: &str| drain_policy("web", "").replace("app: web", &format!("role: {role}"));
    bed.policy("web", &policy("old"));
    bed.wait_until_taken_up("web.deployment");
    give_jobs(&app, &pods, 1);

    bed.policy("web", &policy("new"));
    eventually("the old selector is off the list", || {
        !bed.get("guards", "pods.held").unwrap()["spec"]["policies"].to_string().contains("\"old\"")
    });
    bed.patch("deployments", "web", &json!({"spec": {"template": {"metadata": {"labels": {"role": "new"}}}}}));
    assert_held(&bed, &app, &draining(&app));
    assert!(bed.departures().is_empty());
    give_jobs(&app, &pods, 0);
    bed.wait_for_deployment("web");
    pods.iter().for_each(|pod| assert_eq!(app.lock().changes(pod), ["POST /drain rollout"]));
}

#[test]
fn workloads_and_pods_that_are_made_while_the_host_is_down_are_held() {
    let mut bed = Bed::start();
    let (_, old) = web(&bed, 1, json!({}), "");
    let selector =
        "matchExpressions: [{key: app, operator: In, values: [db, api]}, {key: skip, operator: DoesNotExist}]";
    bed.policy("later", &drain_policy("x", "").replace("matchLabels: {app: x}", selector));
    bed.kill_host();

    bed.scale_deployment("web", 2);
    let new = bed.wait_for_pods("web", 2).into_iter().find(|pod| *pod != old[0]).unwrap();
    assert_eq!(bed.evict(&new).unwrap_err().0, 403);

    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.scale("db", 1);
    bed.wait_for_refusal("db");
    bed.serve("api", Drain::new());
    bed.create("deployments", &deployment("api", 1, json!({})));
    let pod = bed.wait_for_pods("api", 1).remove(0);
    assert!(bed.holds_from_replica_set(&pod));
    bed.kubectl(&format!("label pod {pod} skip=yes")).ok();
    assert!(!bed.holds_from_replica_set(&pod));

    bed.start_host();
    bed.wait_until_settled("db");
    assert_eq!(
        (bed.departures(), app.lock().changes("db-1")),
        (vec!["db-1".into()], vec!["POST /drain scale-down".into()])
    );
}

#[test]
fn only_the_evictions_of_a_held_deployments_own_pods_need_a_host_however_long_its_name() {
    let mut bed = Bed::start();
    let names = ["w".repeat(50), "x".repeat(63), "web".into()];
    let (held, bystander) = (&names[..], "web-2");
    for name in held.iter().map(String::as_str).chain([bystander]) {
        bed.serve(name, Drain::new());
        bed.create("deployments", &deployment(name, 0, json!({})));
    }
    held.iter().for_each(|name| bed.policy(name, &drain_policy(name, "")));
    bed.wait_until_labelled();
    bed.kill_host();
    for name in held.iter().map(String::as_str).chain([bystander]) {
        bed.scale_deployment(name, 1);
        assert_eq!(bed.evict(&bed.wait_for_pods(name, 1)[0]).is_ok(), name == bystander, "{name}");
    }
}

#[test]
fn a_label_that_was_left_on_a_pod_does_not_hold_it_for_good() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    bed.deploy(Set::new("other", 2), Drain::new());
    bed.kubectl("label pod other-1 offramp.dev/guarded=other offramp.dev/needs-host=true").ok();
    bed.scale("other", 1);
    bed.wait_until_gone("other-1");
}
