//! `deployments: hold`: rollouts, under the real Deployment controller.

use offramp_testbed::workloads::MISSING_IMAGE;
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

use crate::{assert_held, draining, give_jobs, web};

const HOLD: &str = "deployments: hold";

fn rolling(surge: u32, unavailable: u32) -> Value {
    json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
}

fn images(bed: &Bed) -> Vec<String> {
    bed.pods_of("web").iter().map(|pod| bed.image(pod)).collect()
}

fn most_pods_at_once(bed: &Bed) -> usize {
    bed.node.state().history.iter().map(Vec::len).max().unwrap()
}

#[test]
fn every_old_pod_is_drained_and_the_serving_pods_keep_the_deployments_own_floor() {
    for (surge, unavailable, floor) in [(1, 0, 4), (0, 1, 3), (4, 2, 2)] {
        let bed = Bed::start();
        let (app, pods) = web(&bed, 4, rolling(surge, unavailable), "deployments: hold\nmaxUnavailable: 4");
        pods.iter().for_each(|pod| app.lock().pod(pod).unready_while_draining = surge == 1);
        bed.set_deployment_image("web", "v2");
        bed.wait_for_deployment("web");
        assert_eq!(images(&bed), ["v2"; 4]);
        pods.iter().for_each(|pod| assert_eq!(app.lock().changes(pod), ["POST /drain rollout"]));
        assert!(app.lock().fewest_serving >= floor && most_pods_at_once(&bed) <= 8, "{surge} {unavailable}");
        // Each has a replacement of its own, which gets the restore.
        bed.pods_of("web").iter().for_each(|pod| assert_eq!(app.lock().changes(pod), ["DELETE /drain rollout"]));
    }
}

#[test]
fn recreate_drains_one_at_a_time_and_starts_no_new_pod_before_the_last_has_gone() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 3, json!({"strategy": {"type": "Recreate"}}), HOLD);
    // A PDB that can no longer be met, and an eviction that waits for it, must not stop it halfway.
    let spec = json!({"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}});
    bed.create("poddisruptionbudgets", &json!({"metadata": {"name": "web"}, "spec": spec}));
    give_jobs(&app, &pods, 1);
    bed.evict(&pods[0]).unwrap_err();
    bed.set_deployment_image("web", "v2");
    for left in (1..=3).rev() {
        let pod = eventually("one drains", || {
            let draining = app.lock().draining();
            draining.into_iter().find(|pod| bed.uid(pod).is_some())
        });
        assert_held(&bed, &app, &pod);
        assert_eq!(images(&bed), vec!["v1"; left]);
        assert_eq!(app.lock().draining(), [&*pod]);
        give_jobs(&app, std::slice::from_ref(&pod), 0);
        bed.wait_until_gone(&pod);
    }
    bed.wait_for_deployment("web");
    assert_eq!(images(&bed), ["v2"; 3]);
}

#[test]
fn an_undo_restores_the_pod_that_was_draining_and_drains_the_new_ones() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, rolling(1, 0), HOLD);
    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    let victim = draining(&app);
    bed.kubectl("rollout undo deployment/web").ok();
    bed.wait_for_deployment("web");
    assert_eq!(bed.pods_of("web"), pods);
    assert_eq!(app.lock().changes(&victim), ["POST /drain rollout", "DELETE /drain rollout"]);
    assert!(app.lock().fewest_serving >= 2 && !bed.departures().is_empty());
}

#[test]
fn a_template_that_never_starts_costs_no_old_pod_and_can_be_undone() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, rolling(2, 0), HOLD);
    bed.set_deployment_image("web", MISSING_IMAGE);
    eventually("the new pods are there", || bed.pods_of("web").len() == 4);
    bed.kubectl("rollout undo deployment/web").ok();
    bed.wait_for_deployment("web");
    assert_eq!(bed.pods_of("web"), pods);
    assert!(pods.iter().all(|pod| app.lock().changes(pod).is_empty()));
}

#[test]
fn a_bad_template_that_has_spent_the_budget_can_be_rolled_forward() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 4, rolling(0, 2), HOLD);
    bed.set_deployment_image("web", MISSING_IMAGE);
    eventually("one old pod has gone, and another is held", || {
        bed.departures().len() == 1 && pods.iter().any(|pod| bed.status_of(pod).contains("waiting for the budget"))
    });
    bed.set_deployment_image("web", "v3");
    bed.wait_for_deployment("web");
    assert_eq!(images(&bed), ["v3"; 4]);
    assert!(app.lock().fewest_serving >= 3 && pods.iter().all(|pod| app.lock().pod(pod).draining));
}

#[test]
fn a_drain_is_undone_if_the_new_pod_that_made_room_for_it_fails() {
    for fails_its_probe in [false, true] {
        let bed = Bed::start();
        let (app, pods) = web(&bed, 1, rolling(1, 0), "deployments: replace-first");
        app.lock().pod(&pods[0]).unready_while_draining = fails_its_probe;
        give_jobs(&app, &pods, 1);
        bed.set_deployment_image("web", "v2");
        draining(&app);
        eventually("its probe shows the drain", || bed.is_ready(&pods[0]) != fails_its_probe);
        let new = bed.pods_of("web").into_iter().find(|pod| *pod != pods[0]).unwrap();
        app.lock().pod(&new).unready = true;
        bed.wait_for_event(&format!("the rollout of {} is over: called-off", pods[0]));
        eventually("it serves again", || bed.is_ready(&pods[0]));

        // Nor may an evictor take the only pod that serves.
        let floor = format!("waiting for {new} to be ready, since 1 of the Deployment's pods");
        eventually("the evictor is told why", || bed.evict(&pods[0]).unwrap_err().1.contains(&floor));
        assert_eq!(app.lock().changes(&pods[0]), ["POST /drain rollout", "DELETE /drain rollout"]);

        app.lock().pod(&new).unready = false;
        give_jobs(&app, &pods, 0);
        // Its rollout takes it, though the evictor does not come back.
        bed.wait_until_gone(&pods[0]);
        bed.wait_for_deployment("web");
        assert_eq!(app.lock().changes(&pods[0])[2..], ["POST /drain eviction"]);
    }
}

#[test]
fn a_pause_stops_the_rollout_where_kubernetes_would_and_a_second_rollout_goes_on_top() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 3, rolling(1, 0), HOLD);
    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    let first = draining(&app);
    // Paused any sooner, its controller would give the spare replica back to the old pods.
    eventually("its controller has surged again", || bed.pods_of("web").len() == 5);
    bed.kubectl("rollout pause deployment/web").ok();
    eventually("its controller has paused", || {
        bed.kubectl("describe deployment web").stdout.contains("DeploymentPaused")
    });
    give_jobs(&app, &pods, 0);
    bed.wait_until_gone(&first);
    eventually("nothing is leaving", || bed.offramp("status").ok().contains("Nothing is leaving"));
    assert!(images(&bed).contains(&"v1".into()) && images(&bed).contains(&"v2".into()));

    bed.set_deployment_image("web", "v3");
    bed.kubectl("rollout resume deployment/web").ok();
    bed.wait_for_deployment("web");
    assert_eq!(images(&bed), ["v3"; 3]);
    assert!(app.lock().fewest_serving >= 3);
    assert_eq!(bed.guards(), ["web.deployment"]);
}

#[test]
fn a_rollout_that_outlasts_its_deadline_gets_an_event_that_names_the_setting() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 1, json!({"progressDeadlineSeconds": 2}), HOLD);
    give_jobs(&app, &pods, 1);
    bed.set_deployment_image("web", "v2");
    bed.wait_for_event("Warning Problem web: its rollout has outlasted progressDeadlineSeconds (2)");
    give_jobs(&app, &pods, 0);
    bed.wait_for_deployment("web");
    bed.kubectl("wait guard/web.deployment --for=condition=Ready --timeout=1m").ok();
}
