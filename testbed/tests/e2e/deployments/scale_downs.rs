//! A Deployment's scale-downs, and what happens with no host.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{deployment, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use crate::{assert_held, draining, give_jobs, guest, web};

/// A Deployment is held with no key.
const HOLD: &str = "";
const OPT_OUT: &str = "deployments: evictions-only";

fn set_cost(bed: &Bed, pod: &str, cost: i32) {
    let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": cost.to_string()});
    bed.patch("pods", pod, &json!({"metadata": {"annotations": annotations}}));
}

#[test]
fn a_scale_down_drains_just_the_surplus_cheapest_first_and_keeps_to_its_victim() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 4, json!({}), "deployments: hold\nwhileLeaving: {labels: {serving: no}}");
    give_jobs(&app, &pods, 1);
    set_cost(&bed, &pods[1], -2);
    set_cost(&bed, &pods[2], -1);
    // As an autoscaler does it.
    bed.patch("deployments", "web/scale", &json!({"spec": {"replicas": 2}}));
    assert_eq!(draining(&app), pods[1]);
    assert_eq!(bed.label(&pods[1], "serving"), "no");
    bed.wait_for_status(&pods[2], "waiting for the budget");
    bed.wait_for_status(&pods[1], "1 job left");
    assert!(bed.offramp("wait deployment/web --timeout 1s").err().contains("1 job left"));
    assert!(bed.offramp("status").ok().contains(&pods[1]));

    // Kubernetes would now choose another.
    set_cost(&bed, &pods[1], 100);
    assert_held(&bed, &app, &pods[1]);
    assert_eq!(draining(&app), pods[1]);

    give_jobs(&app, &pods, 0);
    bed.wait_for_deployment("web");
    assert_eq!(bed.departures(), pods[1..3]);
    assert_eq!(app.lock().changes(&pods[2]), ["POST /drain scale-down"]);
    assert!(app.lock().changes(&pods[0]).is_empty() && app.lock().changes(&pods[3]).is_empty());
}

#[test]
fn scaling_back_up_undoes_the_drain_and_makes_no_pod() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({}), "deployments: hold\nwhileLeaving: {labels: {serving: no}}");
    give_jobs(&app, &pods, 1);
    bed.scale_deployment("web", 1);
    let victim = draining(&app);
    bed.scale_deployment("web", 2);
    bed.wait_for_deployment("web");
    assert_eq!(app.lock().changes(&victim), ["POST /drain scale-down", "DELETE /drain scale-down"]);
    assert_eq!((bed.label(&victim, "serving"), bed.pods_of("web")), ("yes".into(), pods));
}

#[test]
fn the_plugin_chooses_the_victims_after_any_pod_that_is_down() {
    let bed = Bed::start();
    let app = bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", 4, json!({})));
    let pods = bed.wait_for_pods("web", 4);
    set_cost(&bed, &pods[0], -1);
    let spec =
        format!("selector: {{matchLabels: {{app: web}}}}\n{HOLD}\nsettings: {{do: agree, order: [{}]}}", pods[2]);
    bed.try_policy("web", &spec, Some(&guest("unruly")));
    eventually("it is held", || bed.holds_from_replica_set(&pods[0]));
    app.lock().pod(&pods[3]).unready = true;
    eventually("that shows", || !bed.is_ready(&pods[3]));

    bed.scale_deployment("web", 1);
    bed.wait_for_deployment("web");
    // With no wish of its own, the plugin takes the last candidate, which is the one that Kubernetes would.
    assert_eq!(bed.departures(), [&*pods[3], &pods[2], &pods[0]]);
}

#[test]
fn a_victim_that_dies_undrained_is_reported_and_no_other_takes_its_place() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 3, json!({}), HOLD);
    give_jobs(&app, &pods, 1);
    bed.scale_deployment("web", 2);
    let victim = draining(&app);
    bed.destroy(&victim);
    bed.wait_for_event(&format!("{victim} has left without being drained"));
    bed.wait_for_deployment("web");
    assert_eq!(bed.departures(), [victim]);
}

#[test]
fn with_no_host_a_held_deployment_stays_held_and_others_do_not() {
    let mut bed = Bed::start();
    let (app, _) = web(&bed, 1, json!({}), HOLD);
    // Its name begins as those of the held one's ReplicaSets do.
    bed.serve("web-2", Drain::new());
    bed.create("deployments", &deployment("web-2", 2, json!({})));
    bed.wait_for_pods("web-2", 2);
    bed.kill_host();

    // No host has ever seen the new pod, which is the one that Kubernetes would take.
    bed.scale_deployment("web", 2);
    let pods = bed.wait_for_pods("web", 2);
    bed.scale_deployment("web", 1);
    bed.wait_for_event("Offramp holds this Deployment's pods");
    assert!(bed.offramp("status").ok().contains("no host has taken it up"));
    bed.scale_deployment("web-2", 1);
    bed.wait_for_pods("web-2", 1);
    assert_eq!(bed.pods_of("web"), pods);

    bed.start_host();
    bed.wait_for_deployment("web");
    let gone = bed.departures().pop().unwrap();
    assert_eq!(app.lock().changes(&gone), ["POST /drain scale-down"]);
}

#[test]
fn deleting_a_deployment_finishes_in_mid_drain_with_or_without_a_host() {
    for (cascade, has_host) in [("background", false), ("foreground", false), ("foreground", true)] {
        let mut bed = Bed::start();
        let (app, pods) = web(&bed, 2, json!({}), HOLD);
        give_jobs(&app, &pods, 1);
        bed.scale_deployment("web", 1);
        draining(&app);
        if !has_host {
            bed.kill_host();
        }
        bed.kubectl(&format!("delete deployment web --cascade={cascade} --timeout=2m")).ok();
        eventually("its pods have gone", || bed.names("pods").is_empty());
        if !has_host {
            bed.start_host();
        }
        eventually("no Guard is left", || bed.guards().is_empty());
    }
}

#[test]
fn a_policy_holds_from_the_moment_it_is_stored_and_frees_the_deployment_when_it_opts_out() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({}), OPT_OUT);
    assert!(!bed.holds_from_replica_set(&pods[0]));
    give_jobs(&app, &pods, 1);
    bed.put_policy("web", &drain_policy("web", HOLD), None);
    let listed = bed.get("guards", "pods.held").unwrap()["spec"]["policies"].take();
    assert!(listed.as_array().unwrap().iter().any(|policy| policy["holdsDeployments"] == true), "{listed}");
    eventually("it is held", || bed.holds_from_replica_set(&pods[0]));
    bed.scale_deployment("web", 1);
    assert_held(&bed, &app, &draining(&app));
    assert!(!bed.offramp("status").ok().contains("not held"));

    bed.policy("web", &drain_policy("web", OPT_OUT));
    let left = bed.wait_for_pods("web", 1).remove(0);
    eventually("nothing of the hold is left", || {
        bed.guards() == ["web.deployment"] && bed.label(&left, "offramp.dev/guarded").is_empty()
    });
    eventually("it serves", || app.lock().draining().is_empty());
}

#[test]
fn releasing_all_finishes_a_scale_down_that_will_not_drain() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 4, json!({}), HOLD);
    give_jobs(&app, &pods, 1);
    bed.scale_deployment("web", 2);
    let victim = draining(&app);
    assert_eq!(bed.offramp("release --all").ok().lines().count(), 2);
    assert!(!bed.wait_for_pods("web", 2).contains(&victim));
}

#[test]
fn an_observing_policy_reports_the_pod_that_kubernetes_took() {
    let bed = Bed::start();
    let app = bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", 2, json!({})));
    let pods = bed.wait_for_pods("web", 2);
    bed.policy("web", &drain_policy("web", "deployments: hold\nmode: observe"));
    give_jobs(&app, &pods, 1);
    bed.node.state().lingering.extend(pods);
    bed.scale_deployment("web", 1);
    let gone = eventually("Kubernetes takes one", || bed.departures().pop());
    bed.wait_for_event(&format!("{gone} (scale-down): web would hold it"));
}

#[test]
fn a_scale_down_gives_its_victim_back_if_no_other_pod_serves() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({}), HOLD);
    give_jobs(&app, &pods, 1);
    bed.scale_deployment("web", 1);
    let victim = draining(&app);
    let other = pods.iter().find(|pod| **pod != victim).unwrap();
    app.lock().pod(other).pending = 0;
    app.lock().pod(other).unready = true;
    bed.wait_until_gone(other);
    assert_eq!(app.lock().changes(&victim), ["POST /drain scale-down", "DELETE /drain scale-down"]);
    assert_eq!(bed.wait_for_pods("web", 1), [victim]);
}

#[test]
fn the_restore_that_a_replacement_is_owed_does_not_undo_its_own_drain() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({}), "maxUnavailable: 2");
    bed.node.state().lingering.insert(pods[0].clone());
    bed.kubectl(&format!("delete pod {} --wait=false", pods[0]));
    let new = eventually("it is replaced", || bed.pods_of("web").into_iter().find(|pod| !pods.contains(pod)));
    bed.wait_for_pods("web", 2);
    app.lock().pod(&new).pending = 1;
    bed.kubectl(&format!("annotate pod {new} controller.kubernetes.io/pod-deletion-cost=-1")).ok();
    bed.scale_deployment("web", 1);
    assert_held(&bed, &app, &new);

    bed.node.state().lingering.clear();
    bed.wait_for_status(&pods[0], "overtaken by its replacement's scale-down");
    app.lock().pod(&new).pending = 0;
    bed.wait_for_deployment("web");
    assert_eq!(app.lock().changes(&new), ["POST /drain scale-down"]);
}
