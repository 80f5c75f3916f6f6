//! `whileLeaving.outOfService`. No EndpointSlice takes the stand-in node's addresses, so these go by the selector.

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

use crate::{apply, assert_held, config_map, drained, draining, give_jobs, web};

const OUT: &str = "whileLeaving: {outOfService: true}";

fn expose(bed: &Bed, name: &str, selector: Value) {
    bed.create(
        "services",
        &json!({"metadata": {"name": name}, "spec": {"selector": selector, "ports": [{"port": 80}]}}),
    );
}

fn isolate(bed: &Bed, spec: Value) {
    bed.create("networkpolicies", &json!({"metadata": {"name": "fence"}, "spec": spec}));
}

fn owner_kind(bed: &Bed, pod: &str) -> Value {
    bed.get("pods", pod).unwrap()["metadata"]["ownerReferences"][0]["kind"].clone()
}

/// Returns the warnings of an apply, once the status has these words too.
#[track_caller]
fn warnings(bed: &Bed, more: &str, words: &str) -> String {
    let said = apply(bed, "", &[config_map("web", &drain_policy("web", more))]).stderr;
    eventually(&format!("the status says: {words}"), || {
        let message = bed.get("policystatuses", "web").unwrap()["status"]["message"].take();
        if words.is_empty() { message == "" } else { message.to_string().contains(words) }
    });
    said
}

#[test]
fn a_pod_is_out_before_it_is_drained_stays_held_through_a_restart_and_is_put_back_by_an_undo() {
    let mut bed = Bed::start();
    expose(&bed, "web", json!({"app": "web"}));
    let (app, pods) = web(&bed, 2, json!({}), OUT);
    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    let victim = draining(&app);
    assert_eq!(
        (bed.label(&victim, "app"), owner_kind(&bed, &victim)),
        ("offramp-out-of-service".into(), "Deployment".into())
    );

    bed.kill_host();
    assert!(bed.evict(&victim).is_err() && !bed.kubectl(&format!("delete pod {victim}")).success);
    bed.start_host();
    assert_held(&bed, &app, &victim);

    bed.kubectl("rollout undo deployment/web").ok();
    bed.wait_for_deployment("web");
    assert_eq!((bed.pods_of("web"), owner_kind(&bed, &victim)), (pods, "ReplicaSet".into()));
    assert_eq!(app.lock().changes(&victim), ["POST /drain rollout", "DELETE /drain rollout"]);
    assert!(!bed.get("pods", &victim).unwrap().to_string().contains("out-of-service"));
}

#[test]
fn an_eviction_and_a_scale_down_each_take_the_pod_that_was_out() {
    let bed = Bed::start();
    expose(&bed, "web", json!({"app": "web"}));
    let (app, pods) = web(&bed, 3, json!({}), OUT);
    give_jobs(&app, &pods, 1);
    bed.scale_deployment("web", 2);
    let victim = draining(&app);
    assert_held(&bed, &app, &victim);
    assert_eq!(bed.names("pods"), pods);
    give_jobs(&app, &pods, 0);
    bed.wait_for_history("web.deployment", &victim, "left");

    let evicted = bed.pods_of("web").remove(0);
    eventually("it is evicted", || bed.evict(&evicted).is_ok());
    bed.wait_for_history("web.deployment", &evicted, "replaced");
    bed.wait_for_event(&format!("took {evicted} out of its Services"));
    assert_eq!((bed.departures(), bed.wait_for_pods("web", 2).len()), (vec![victim, evicted], 2));
}

#[test]
fn a_network_policy_that_goes_by_the_label_keeps_the_pod_in_and_says_so() {
    let bed = Bed::start();
    expose(&bed, "web", json!({"app": "web"}));
    let (app, pods) = web(&bed, 2, json!({}), OUT);
    give_jobs(&app, &pods, 1);
    bed.evict(&pods[0]).unwrap_err();
    draining(&app);
    assert_ne!(bed.label(&pods[0], "app"), "web");

    // One of another namespace counts only if it names this one.
    let (other, web) = (bed.neighbour(), json!({"matchLabels": {"app": "web"}}));
    let from = |namespace: &str| {
        let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        json!({"podSelector": {}, "ingress": [{"from": [{"podSelector": web, "namespaceSelector": namespaces}]}]})
    };
    isolate(&other, from(&bed.namespace));
    bed.wait_for_status(&pods[0], &format!("the NetworkPolicy {}/fence goes by the label `app`", other.namespace));
    eventually("it is back", || bed.label(&pods[0], "app") == "web");
    other.patch("networkpolicies", "fence", &json!({"spec": from("elsewhere")}));
    eventually("it is out again", || bed.label(&pods[0], "app") != "web");

    isolate(&bed, json!({"podSelector": web}));
    eventually("it is back again", || bed.label(&pods[0], "app") == "web");
    let why = "stays in its Services, since it cannot leave the Service web: the NetworkPolicy fence";
    assert!(warnings(&bed, &format!("{OUT}\nmaxUnavailable: 1"), why).contains(why));
    give_jobs(&app, &pods, 0);
    eventually("its policy still decides", || bed.evict(&pods[0]).is_ok());
}

#[test]
fn a_sets_pod_leaves_only_by_a_label_that_the_set_does_not_select() {
    let bed = Bed::start();
    expose(&bed, "clients", json!({"app": "db", "serving": "yes"}));
    let app = drained(&bed, Set::new("db", 2), OUT);
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    draining(&app);
    assert_eq!([bed.label("db-1", "app"), bed.label("db-1", "serving")], ["db", "offramp-out-of-service"]);

    expose(&bed, "all", json!({"app": "db"}));
    bed.wait_for_status("db-1", "it cannot leave the Service all: its StatefulSet goes by the label `app`");
    eventually("it is back", || bed.label("db-1", "serving") == "yes");
}

#[test]
fn with_no_host_a_release_gives_the_pod_back_whole() {
    let mut bed = Bed::start();
    expose(&bed, "web", json!({"app": "web"}));
    let (app, pods) = web(&bed, 1, json!({}), OUT);
    give_jobs(&app, &pods, 1);
    bed.evict(&pods[0]).unwrap_err();
    draining(&app);
    // Its ReplicaSet would otherwise delete the released pod at once.
    bed.patch("pods", &pods[0], &json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    bed.kill_host();
    bed.offramp("release --all").ok();
    assert_eq!((bed.label(&pods[0], "app"), owner_kind(&bed, &pods[0])), ("web".into(), "ReplicaSet".into()));
}

#[test]
fn a_memory_autoscaler_and_labels_that_no_service_selects_are_warned_of() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 1, json!({}), "");
    let (idle, labels) = ("take a pod of web out of no Service", "whileLeaving: {labels: {serving: 'no'}}");
    assert!(warnings(&bed, labels, idle).contains(idle));
    expose(&bed, "web", json!({"serving": "yes"}));
    warnings(&bed, labels, "");

    let memory = json!({"name": "memory", "target": {"type": "Utilization", "averageUtilization": 80}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec =
        json!({"scaleTargetRef": target, "maxReplicas": 6, "metrics": [{"type": "Resource", "resource": memory}]});
    bed.create("horizontalpodautoscalers", &json!({"metadata": {"name": "web"}, "spec": spec}));
    let misled = "the autoscaler web goes by memory and counts held pods";
    warnings(&bed, labels, misled);
    assert!(warnings(&bed, "", misled).contains(misled));
    assert!(!warnings(&bed, OUT, "").contains(misled));

    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    draining(&app);
    assert!(!bed.pods_of("web").contains(&pods[0]), "the autoscaler goes by the Deployment's selector");
}

#[test]
fn under_wait_all_the_old_pods_of_a_rollout_are_out_at_once() {
    let bed = Bed::start();
    expose(&bed, "web", json!({"app": "web"}));
    let (_app, pods) = web(&bed, 12, json!({}), "");
    let wait =
        |time| format!("module: bundled:wait\nselector: {{matchLabels: {{app: web}}}}\nsettings: {{for: {time}}}");
    bed.policy("web", &wait("1h"));
    bed.set_deployment_image("web", "v2");
    eventually("every old pod is out", || pods.iter().all(|pod| bed.label(pod, "app") != "web"));
    assert!(bed.departures().is_empty() && bed.wait_for_pods("web", 12).iter().all(|pod| bed.image(pod) == "v2"));
    bed.policy("web", &wait("1s"));
    bed.wait_for_deployment("web");
    assert_eq!(bed.departures().len(), 12);
}
