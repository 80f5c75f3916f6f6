//! Argo Rollouts, with no traffic router but its own switching of Services.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{deployment, drain_policy};
use offramp_testbed::{Bed, PlaneSetup, Process, eventually};
use serde_json::{Value, json};

use crate::{assert_held, cluster, draining, records, start};

const CRDS: [&str; 5] = [
    "source/manifests/crds/rollout-crd.yaml",
    "source/manifests/crds/experiment-crd.yaml",
    "source/manifests/crds/analysis-run-crd.yaml",
    "source/manifests/crds/analysis-template-crd.yaml",
    "source/manifests/crds/cluster-analysis-template-crd.yaml",
];

struct Web {
    bed: Bed,
    app: Shared<Drain>,
    /// Those of the first template.
    pods: Vec<String>,
    _controller: Process,
}

impl Web {
    /// The guarded Rollout `web` behind the Service `web`, with more keys for its spec.
    fn start(replicas: u32, spec: Value) -> Self {
        let bed = cluster(PlaneSetup::default(), &CRDS);
        let _controller =
            start(&bed, "argo-rollouts", "rollouts-controller", "--leader-elect=false --metricsPort 0 --healthzPort 0");
        let (app, mut rollout) = (bed.serve("web", Drain::new()), deployment("web", replicas, spec));
        (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
        bed.kubectl("create service clusterip web --tcp 80").ok();
        bed.create("rollouts", &rollout);
        let pods = bed.wait_for_pods("web", replicas as usize);
        bed.policy("web", &drain_policy("web", ""));
        bed.wait_until_taken_up("web.rollout");
        eventually("it is held", || bed.holds_from_replica_set(&pods[0]));
        let web = Self { bed, app, pods, _controller };
        web.wait_until_healthy();
        web
    }

    fn give_jobs(&self, pods: &[String], jobs: u32) {
        pods.iter().for_each(|pod| self.app.lock().pod(pod).pending = jobs);
    }

    fn release(&self) {
        let containers = json!([{"name": "main", "image": "v2"}]);
        self.bed.patch("rollouts", "web", &json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    }

    fn status(&self) -> Value {
        self.bed.get("rollouts", "web").unwrap()["status"].take()
    }

    #[track_caller]
    fn wait_until_healthy(&self) {
        self.bed.offramp("wait rollout/web --timeout 2m").ok();
        eventually("it is healthy", || self.status()["phase"] == "Healthy");
    }

    #[track_caller]
    fn assert_all_drained(&self, count: usize, cause: &str) {
        for record in records(&self.bed, count) {
            assert!(
                record["drained"] == true && record["cause"] == cause && record["workload"] == "Rollout/web",
                "{record}"
            );
        }
    }
}

#[test]
fn a_scale_down_is_held_and_a_restart_replaces_one_pod_at_a_time() {
    let web @ Web { bed, app, pods, .. } = &Web::start(3, json!({"strategy": {"canary": {}}}));
    web.give_jobs(pods, 1);
    bed.patch("rollouts", "web", &json!({"spec": {"replicas": 2}}));
    assert_held(bed, app, &draining(app, 1)[0]);
    web.give_jobs(pods, 0);
    web.assert_all_drained(1, "scale-down");
    assert_eq!(bed.guards(), ["web.rollout"]);

    app.lock().fewest_serving = 2;
    bed.patch("rollouts", "web", &json!({"spec": {"restartAt": format!("{:.0}", jiff::Timestamp::now())}}));
    eventually("it has restarted", || !web.status()["restartedAt"].is_null());
    assert!(records(bed, 3).iter().all(|record| record["drained"] == true));
    assert_eq!(app.lock().fewest_serving, 1);
}

#[test]
fn a_slow_drain_stalls_a_canary_for_a_while_and_never_makes_it_abort() {
    let canary = json!({"steps": [{"setWeight": 50}, {"pause": {"duration": 1}}]});
    let spec = json!({"strategy": {"canary": canary}, "progressDeadlineSeconds": 24, "progressDeadlineAbort": true});
    let web @ Web { bed, app, pods, .. } = &Web::start(4, spec);
    web.give_jobs(pods, 1);
    web.release();
    let first = draining(app, 1).remove(0);
    eventually("it is promoted", || {
        let status = web.status();
        assert_ne!(status["abort"], true, "{status}");
        status["stableRS"] == status["currentPodHash"] && status["updatedReplicas"] == 4
    });
    assert_held(bed, app, &first);
    assert_eq!(bed.departures(), [""; 0]);
    web.give_jobs(pods, 0);
    web.assert_all_drained(4, "rollout");
    web.wait_until_healthy();
}

#[test]
fn an_abort_takes_its_pods_out_of_service_at_once_and_still_drains_them() {
    let canary = json!({"steps": [{"setWeight": 50}, {"pause": {}}]});
    let web @ Web { bed, app, .. } = &Web::start(4, json!({"strategy": {"canary": canary}}));
    web.release();
    eventually("it pauses", || web.status()["phase"] == "Paused");
    web.assert_all_drained(2, "rollout");
    let bad = Vec::from_iter(bed.wait_for_pods("web", 4).into_iter().filter(|pod| bed.image(pod) == "v2"));
    web.give_jobs(&bad, 1);
    bed.patch("rollouts", "web/status", &json!({"status": {"abort": true}}));

    assert_eq!(draining(app, 2), bad);
    eventually("only the stable pods serve", || {
        let serving = bed.pods_of("web");
        serving.len() == 4 && serving.iter().all(|pod| bed.image(pod) == "v1" && bed.is_ready(pod))
    });
    eventually("Argo has done with them", || {
        web.status()["replicas"] == 4 && web.status()["updatedReplicas"].as_u64() < Some(1)
    });
    assert_held(bed, app, &bad[0]);
    web.give_jobs(&bad, 0);
    web.assert_all_drained(4, "rollout");
}

#[test]
fn the_idle_side_of_a_blue_green_release_takes_no_budget_and_lends_none() {
    let blue_green = json!({"activeService": "web", "autoPromotionEnabled": false, "scaleDownDelaySeconds": 1});
    let web @ Web { bed, app, pods, .. } = &Web::start(3, json!({"strategy": {"blueGreen": blue_green}}));
    web.release();
    bed.wait_for_pods("web", 6);
    eventually("it waits to be promoted", || web.status()["phase"] == "Paused");
    bed.crash(&pods[0]);
    bed.evict(&pods[1]).unwrap_err();
    bed.wait_for_status(&pods[1], &format!("taken by {}", pods[0]));
    web.give_jobs(pods, 1);
    bed.node.state().crashed.clear();

    bed.patch("rollouts", "web/status", &json!({"status": {"pauseConditions": null}}));
    assert_eq!(draining(app, 3), *pods);
    assert_held(bed, app, &pods[2]);
    web.give_jobs(pods, 0);
    web.wait_until_healthy();
    assert!(bed.wait_for_pods("web", 3).iter().all(|pod| bed.image(pod) == "v2"));
}

#[test]
fn one_that_takes_its_template_from_a_deployment_of_the_same_name_is_held_too() {
    let web @ Web { bed, app, .. } = &Web::start(2, json!({"strategy": {"canary": {}}}));
    bed.create("deployments", &deployment("web", 0, json!({})));
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    bed.patch("rollouts", "web", &json!({"spec": {"workloadRef": reference, "template": null, "selector": null}}));
    web.wait_until_healthy();
    let pods = bed.wait_for_pods("web", 2);
    web.give_jobs(&pods, 1);
    bed.patch("rollouts", "web", &json!({"spec": {"replicas": 1}}));
    assert_held(bed, app, &draining(app, 1)[0]);
    web.give_jobs(&pods, 0);
    bed.wait_for_pods("web", 1);
}
