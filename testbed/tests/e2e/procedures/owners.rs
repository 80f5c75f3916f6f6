//! The budget of workloads other than StatefulSets in evictions and deletes.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{deployment, drain_policy, lone_pod, template};
use offramp_testbed::{Bed, eventually};
use serde_json::{Value, json};

use crate::{assert_held, draining, give_jobs, web};

/// Stands for an operator: its pods belong to an object that the host knows nothing of.
struct Operator<'a> {
    bed: &'a Bed,
    owner: Value,
}

impl<'a> Operator<'a> {
    fn start(bed: &'a Bed) -> Self {
        let uid = bed.create("configmaps", &json!({"metadata": {"name": "herd"}}))["metadata"]["uid"].take();
        Self {
            bed,
            owner: json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "herd", "uid": uid, "controller": true}),
        }
    }

    fn add(&self, name: &str, app: &str) {
        let mut pod = template(app);
        (pod["metadata"]["name"], pod["metadata"]["ownerReferences"]) = (name.into(), json!([self.owner]));
        self.bed.create("pods", &pod);
        eventually("it is ready", || self.bed.is_ready(name));
    }
}

#[test]
fn the_last_pod_stays_while_a_quota_blocks_the_replacement_of_the_other() {
    for kind in ["Deployment", "ReplicaSet"] {
        let bed = Bed::start();
        let app = bed.serve("web", Drain::new());
        let mut object = deployment("web", 2, json!({}));
        object["kind"] = kind.into();
        bed.create(&format!("{}s", kind.to_lowercase()), &object);
        let pods = bed.wait_for_pods("web", 2);
        bed.policy("web", &drain_policy("web", ""));
        bed.create("resourcequotas", &json!({"metadata": {"name": "one"}, "spec": {"hard": {"pods": "1"}}}));
        eventually("the quota applies", || {
            let made = bed.api.call("POST", &format!("{}?dryRun=All", bed.path("pods")), &lone_pod("decoy", json!({})));
            made.is_err_and(|(_, why)| why.contains("exceeded quota"))
        });
        bed.destroy(&pods[0]);
        bed.wait_for_event("FailedCreate");

        eventually("the evictor is told why", || bed.evict(&pods[1]).unwrap_err().1.contains("taken by 1 missing"));
        assert!(app.lock().changes(&pods[1]).is_empty());
        bed.delete("resourcequotas", "one");
        // This has the ReplicaSet try again at once.
        bed.patch("pods", &pods[1], &json!({"metadata": {"annotations": {"a": "b"}}}));
        eventually("it is evicted", || bed.evict(&pods[1]).is_ok());
    }
}

#[test]
fn one_budget_covers_all_the_replica_sets_of_a_deployment() {
    let bed = Bed::start();
    let strategy = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}});
    let (app, _) = web(&bed, 2, strategy, "deployments: evictions-only");
    app.lock().new_pods.unready = true;
    bed.set_deployment_image("web", "v2");
    let is_new = |pod: &String| bed.image(pod) == "v2";
    let new = eventually("a new pod is there", || bed.pods_of("web").into_iter().find(is_new));
    let old = eventually("one old pod is left", || {
        let mut old = bed.pods_of("web");
        old.retain(|pod| *pod != new);
        (old.len() == 1).then(|| old.remove(0))
    });
    eventually("the evictor is told why", || bed.evict(&old).unwrap_err().1.contains(&format!("taken by {new}")));
    assert_eq!(bed.guards(), ["web.deployment"]);
}

#[test]
fn an_operator_that_shrinks_does_not_wait_for_replacements() {
    let bed = Bed::start();
    let (app, operator) = (bed.serve("web", Drain::new()), Operator::start(&bed));
    ["a", "b", "c"].into_iter().for_each(|name| operator.add(name, "web"));
    bed.policy("web", &drain_policy("web", ""));
    bed.wait_until_labelled();
    bed.kubectl("delete pod a b --wait=false");
    // The test gives up long before an evicted pod's replacement is given up on.
    bed.wait_until_gone("b");
    assert_eq!(app.lock().changes("b"), ["POST /drain deletion"]);
}

#[test]
fn a_pod_that_the_policy_does_not_select_is_evicted_unasked() {
    let bed = Bed::start();
    let (app, operator) = (bed.serve("web", Drain::new()), Operator::start(&bed));
    bed.serve("proxy", Drain::new());
    operator.add("a", "web");
    operator.add("b", "proxy");
    bed.create("deployments", &deployment("web", 2, json!({})));
    let pods = bed.wait_for_pods("web", 3);
    for pod in &pods[..2] {
        bed.patch("pods", pod, &json!({"metadata": {"labels": {"role": "leader"}}}));
    }
    give_jobs(&app, &pods, 1);
    bed.policy("web", &drain_policy("web", "").replace("app: web", "role: leader"));
    eventually("the Guards have the policy", || {
        bed.guards().iter().all(|name| bed.get("guards", name).unwrap()["status"]["policyNames"] == "web")
    });

    for unselected in ["b", &pods[2]] {
        bed.evict(unselected).unwrap();
        assert!(app.lock().changes(unselected).is_empty());
    }
    for selected in &pods[..2] {
        bed.evict(selected).unwrap_err();
        assert_held(&bed, &app, selected);
    }
}

#[test]
fn two_departures_never_get_the_same_successor() {
    let bed = Bed::start();
    let (app, operator) = (bed.serve("web", Drain::new()), Operator::start(&bed));
    ["a", "b", "c"].into_iter().for_each(|name| operator.add(name, "web"));
    bed.policy("web", &drain_policy("web", "maxUnavailable: 2"));
    ["a", "b"].into_iter().for_each(|pod| eventually("it is evicted", || bed.evict(pod).is_ok()));
    bed.wait_for_status("b", "waiting for its replacement");

    operator.add("d", "web");
    bed.wait_for_event("the eviction of a is over: replaced");
    assert!(bed.status_of("b").contains("waiting for its replacement"));
    operator.add("e", "web");
    bed.wait_for_event("the eviction of b is over: replaced");
    ["d", "e"].into_iter().for_each(|pod| assert_eq!(app.lock().changes(pod), ["DELETE /drain eviction"]));
}

#[test]
fn a_released_guard_of_a_replica_set_is_carried_over_in_mid_procedure() {
    let mut bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({}), "");
    give_jobs(&app, &pods, 1);
    bed.evict(&pods[0]).unwrap_err();
    bed.wait_for_status(&pods[0], "1 job left");
    bed.kill_host();

    // The same ledger, as the release would have stored it.
    let (mut guard, set) = (bed.get("guards", "web.deployment").unwrap(), bed.list("replicasets").remove(0));
    let [name, uid] = ["name", "uid"].map(|key| set["metadata"][key].as_str().unwrap().to_string());
    guard["spec"]["target"] = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid});
    let old_name = format!("{name}.replicaset.{uid}");
    guard["metadata"] = json!({"name": old_name, "ownerReferences": [guard["spec"]["target"]]});
    guard["status"]["procedures"][0].as_object_mut().unwrap().remove("successor");
    bed.delete("guards", "web.deployment");
    bed.create("guards", &guard);

    bed.start_host();
    eventually("it is handed over", || bed.get("guards", &old_name).is_none());
    assert_held(&bed, &app, &draining(&app));
    give_jobs(&app, &pods, 0);
    eventually("it is evicted", || bed.evict(&pods[0]).is_ok());
    bed.wait_for_event("is over: replaced");
    assert_eq!(app.lock().changes(&pods[0]), ["POST /drain eviction"], "the plugin's state was lost");

    bed.delete("configmaps", "web");
    eventually("no Guard is left", || bed.names("guards").is_empty());
}
