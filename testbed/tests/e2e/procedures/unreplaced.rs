//! Jobs, and pods that have no owner.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{drain_policy, finished, lone_pod, template};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

fn job(bed: &Bed, name: &str) {
    let mut template = template("build");
    template["spec"]["restartPolicy"] = "Never".into();
    bed.create("jobs", &json!({"metadata": {"name": name, "labels": {"busy": "yes"}}, "spec": {"template": template}}));
}

#[track_caller]
fn wait_until_listed(bed: &Bed, count: usize) {
    let listed = || Some(bed.get("guards", "pods.unreplaced")?["spec"]["pods"].as_array()?.len());
    eventually("the Guard has them all", || listed() == Some(count));
}

#[test]
fn their_evictions_are_held_in_one_guard_with_no_budget_and_their_makers_deletes_pass() {
    let bed = Bed::start();
    let app = bed.serve("build", Drain::new());
    app.lock().new_pods.pending = 1;
    bed.policy("build", &drain_policy("build", ""));
    for number in 0..3 {
        job(&bed, &format!("job-{number}"));
        bed.create("pods", &lone_pod(&format!("lone-{number}"), json!({"app": "build"})));
    }
    let pods = bed.wait_for_pods("build", 6);
    wait_until_listed(&bed, 6);
    std::thread::scope(|scope| pods.iter().for_each(|pod| _ = scope.spawn(|| bed.evict(pod).unwrap_err())));
    eventually("all drain at once", || app.lock().draining() == pods);
    assert_eq!(bed.guards(), ["pods.unreplaced"]);

    bed.kubectl("delete pod lone-0").ok();
    app.lock().pod("lone-1").pending = 0;
    eventually("it is evicted", || bed.evict("lone-1").is_ok());
    bed.wait_for_history("pods.unreplaced", "lone-1", "left");
    assert_eq!(bed.departures(), ["lone-0", "lone-1"]);
    assert_eq!(bed.get("policystatuses", "build").unwrap()["status"]["message"], "");
    bed.kubectl("delete jobs --all").ok();
    bed.kubectl("delete pod lone-2").ok();
    eventually("the Guard has gone", || bed.guards().is_empty());
    assert!(bed.offramp("history pod/lone-1").ok().contains("eviction"));
}

#[test]
fn a_build_outlasts_a_drain_and_an_outage() {
    let mut bed = Bed::start();
    bed.serve("build", Drain::new());
    bed.create("pods", &lone_pod("runner", json!({"app": "build"})));
    bed.wait_for_pods("build", 1);
    bed.policy("build", "module: bundled:until-finished\nselector: {matchLabels: {app: build}}");
    wait_until_listed(&bed, 1);
    bed.evict("runner").unwrap_err();
    bed.wait_for_status("runner", "has not run to its end");
    bed.kill_host();
    assert!(bed.evict("runner").unwrap_err().1.contains("its host is not answering"));
    bed.start_host();
    bed.patch("pods", "runner/status", &finished("Succeeded", 0));
    eventually("it is evicted", || bed.evict("runner").is_ok());
}

#[test]
fn a_build_that_ends_while_it_is_held_is_on_record_as_drained_and_one_that_is_cancelled_is_not() {
    let bed = Bed::start();
    bed.serve("build", Drain::new());
    job(&bed, "ends");
    job(&bed, "is-cancelled");
    let pods = bed.wait_for_pods("build", 2);
    bed.policy("build", "module: bundled:until-finished\nselector: {matchLabels: {app: build}}");
    wait_until_listed(&bed, 2);
    for pod in &pods {
        bed.evict(pod).unwrap_err();
        bed.wait_for_status(pod, "has not run to its end");
    }
    bed.patch("pods", &format!("{}/status", pods[0]), &finished("Succeeded", 0));
    bed.wait_for_history("pods.unreplaced", &pods[0], "left");
    bed.kubectl(&format!("delete pod {}", pods[1]));
    bed.wait_for_history("pods.unreplaced", &pods[1], "passed");

    let history = bed.offramp(&format!("history pod/{}", pods[0])).ok();
    assert!(history.contains("it ran to its end; it had waited for: build: "), "{history}");
    let report = bed.offramp("report").ok();
    assert!(report.contains("Pods that left: 2. Drained: 1. Undrained: 0."), "{report}");
}

#[test]
fn steps_can_read_a_pods_owner_once_that_is_lent() {
    let bed = Bed::start();
    bed.serve("build", Drain::new());
    job(&bed, "one");
    let pod = bed.wait_for_pods("build", 1).remove(0);
    let spec = "module: bundled:steps\nselector: {matchLabels: {app: build}}\nallow: {reads: [jobs.batch]}
settings: {prepare: [{until: \"owner.metadata.labels.busy == 'no'\", reason: '${owner.metadata.name} is busy'}]}";
    bed.policy("build", spec);
    wait_until_listed(&bed, 1);
    bed.evict(&pod).unwrap_err();
    bed.wait_for_status(&pod, "has not lent jobs.batch");
    bed.lend_to("build", spec);
    bed.wait_for_status(&pod, "one is busy");
    bed.kubectl("label job one busy=no --overwrite").ok();
    eventually("it is evicted", || bed.evict(&pod).is_ok());
}

#[test]
fn a_policy_that_is_paused_or_will_not_load_holds_only_its_own_pods() {
    for (trouble, why) in [("mode: paused", "paused"), ("maxUnavailable: 0", "maxUnavailable is 0")] {
        let mut bed = Bed::start();
        for app in ["theirs", "ours", "nobodys"] {
            bed.serve(app, Drain::new());
            bed.create("pods", &lone_pod(app, json!({"app": app})));
            bed.wait_for_pods(app, 1);
        }
        bed.policy("ours", &drain_policy("ours", ""));
        bed.policy("theirs", &drain_policy("theirs", ""));
        wait_until_listed(&bed, 2);
        // With no host the webhook refuses nothing, and with no copy the next host has no version to fall back on.
        bed.kill_host();
        bed.put_policy("theirs", &drain_policy("theirs", trouble), None);
        bed.kubectl(&format!("delete configmaps --all -n {}", bed.host_namespace)).ok();
        bed.start_host();

        eventually("theirs is held", || bed.evict("theirs").unwrap_err().1.contains(why));
        ["ours", "nobodys"].iter().for_each(|pod| eventually("it is evicted", || bed.evict(pod).is_ok()));
        assert_eq!(bed.departures(), ["ours", "nobodys"]);
    }
}
