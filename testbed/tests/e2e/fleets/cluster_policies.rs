//! One policy in the host's namespace, for the workloads of many.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy, finished, lone_pod};
use offramp_testbed::{Bed, ControlPlane, Output, PlaneSetup, Setup, eventually};
use serde_json::json;

use crate::{assert_held, guest};

const GOLD: &str = "namespaceSelector: {matchLabels: {tier: gold}}";

fn ship(bed: &Bed, name: &str, spec: &str) -> Output {
    let file = bed.write("policy.yaml", spec);
    let packed = bed.offramp(&format!("pack {} --name {name} -n {}", file.display(), bed.host_namespace)).ok();
    bed.kubectl_with(&format!("-n {} apply -f -", bed.host_namespace), packed.as_bytes())
}

fn gild(bed: &Bed, label: &str) {
    bed.kubectl(&format!("label namespace {} {label}", bed.namespace)).ok();
}

#[test]
fn it_guards_the_namespaces_that_it_selects_and_must_agree_with_the_teams_own() {
    let mut bed = Bed::start();
    let other = bed.neighbour();
    let (app, others_app) =
        (bed.deploy(Set::new("db", 3), Drain::new()), other.deploy(Set::new("db", 3), Drain::new()));
    gild(&bed, "tier=gold");
    ship(&bed, "fleet", &drain_policy("db", GOLD)).ok();
    bed.wait_until_held("db");
    eventually("the team sees it", || bed.offramp("status").ok().contains("cluster/fleet  Enforcing  3"));
    other.scale("db", 2);
    other.wait_until_gone("db-2");
    assert!(others_app.lock().calls.is_empty() && other.names("policystatuses").is_empty());

    // A team's policy of the same name takes nothing from it, and nor does deleting what the host wrote.
    bed.try_policy("fleet", "selector: {matchLabels: {app: db}}\nsettings: {do: agree}", Some(&guest("unruly")));
    bed.delete("policystatuses", "fleet.cluster-policy");
    app.lock().pod("db-2").pending = 1;
    bed.scale("db", 2);
    assert_held(&bed, &app, "db-2");
    bed.restart_host();
    assert_held(&bed, &app, "db-2");
    bed.wait_for_status("db-2", "cluster/fleet: ");
    eventually("its status is back", || bed.get("policystatuses", "fleet.cluster-policy"));
    app.lock().pod("db-2").pending = 0;
    bed.wait_until_gone("db-2");

    gild(&other, "tier=gold");
    other.wait_until_held("db");
    others_app.lock().pod("db-1").pending = 1;
    other.evict("db-1").unwrap_err();
    assert_held(&other, &others_app, "db-1");
    assert!(!app.lock().pod("db-1").draining, "a call reached another namespace");
    gild(&other, "tier-");
    eventually("it undoes what it began", || !others_app.lock().pod("db-1").draining);
    eventually("nothing is left", || other.names("guards").is_empty() && other.names("policystatuses").is_empty());
}

#[test]
fn a_deleted_one_finishes_its_scale_down_after_a_restart_and_then_leaves_nothing() {
    let mut bed = Bed::start();
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    ship(&bed, "fleet", &drain_policy("db", "namespaceSelector: {}")).ok();
    bed.wait_until_held("db");
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    bed.kill_host();
    bed.kubectl(&format!("-n {} delete configmap fleet", bed.host_namespace)).ok();
    bed.start_host();
    assert_held(&bed, &app, "db-1");

    app.lock().pod("db-1").pending = 0;
    bed.wait_until_gone("db-1");
    let copies = format!("-n {} get configmaps -l offramp.dev/last-good -o name", bed.host_namespace);
    eventually("nothing is left", || {
        bed.names("guards").is_empty() && bed.names("policystatuses").is_empty() && bed.kubectl(&copies).ok().is_empty()
    });
}

#[test]
fn each_call_has_only_what_its_own_namespace_lent() {
    let bed = Bed::start();
    let other = bed.neighbour();
    let settings = "credentials: {secret: login}, port: 8080";
    let spec = drain_policy("db", "namespaceSelector: {}")
        .replace("port: 8080", settings)
        .replace("allow: {", "allow: {secrets: [login], ");
    for team in [&bed, &other] {
        team.deploy(Set::new("db", 2), Drain::new()).lock().credentials = Some(("me".into(), team.namespace.clone()));
        team.kubectl(&format!(
            "create secret generic login --from-literal=username=me --from-literal=password={}",
            team.namespace
        ))
        .ok();
    }
    bed.lend("secrets");
    ship(&bed, "fleet", &spec).ok();
    for team in [&bed, &other] {
        team.wait_until_held("db");
        team.scale("db", 1);
    }
    bed.wait_until_gone("db-1");
    other.wait_for_status("db-1", "has not lent");
    other.lend("secrets");
    other.wait_until_gone("db-1");
}

#[test]
fn one_that_is_in_the_wrong_place_or_lacks_its_selector_is_refused() {
    let bed = Bed::start();
    let apply = |namespace: &str, label: &str, more: &str| {
        let metadata = json!({"name": "p", "namespace": namespace, "labels": {label: "true"}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": drain_policy("db", more)}});
        bed.kubectl_with(&format!("-n {namespace} apply -f -"), map.to_string().as_bytes()).err()
    };
    assert!(
        apply(&bed.namespace, "offramp.dev/policy", GOLD).contains("only a cluster policy has a namespaceSelector")
    );
    assert!(apply(&bed.host_namespace, "offramp.dev/cluster-policy", "").contains("needs a namespaceSelector"));
}

#[test]
fn it_cleans_up_anywhere_and_a_namespace_with_none_of_its_pods_costs_nothing() {
    let plane = Some(ControlPlane::with(PlaneSetup::default()));
    let bed = Bed::with(Setup { plane, cluster_wide: true, no_node: true, ..Setup::default() });
    let spec = "module: bundled:steps\nselector: {matchLabels: {tidy: me}}\nnamespaceSelector: {}\n\
                settings: {delete: pod.phase == 'Succeeded'}";
    ship(&bed, "tidy", spec).ok();
    let state = "-n offramp-system get policystatus tidy -o jsonpath={.status.state}";
    eventually("it is in force", || bed.kubectl(state).stdout == "Enforcing");
    let tasks = || bed.host().metric(&["offramp_tasks"]);
    let before = tasks();
    for n in 0..100 {
        bed.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": format!("empty-{n}")}}));
    }

    let teams = [bed.neighbour(), bed.outsider()];
    for team in &teams {
        for (name, phase) in [("done", "Succeeded"), ("failed", "Failed")] {
            team.create("pods", &lone_pod(name, json!({"tidy": "me"})));
            team.patch("pods", &format!("{name}/status"), &finished(phase, 1));
        }
    }
    for team in &teams {
        eventually("it is cleaned up", || team.names("pods") == ["failed"]);
        eventually("the team sees it", || team.get("policystatuses", "tidy.cluster-policy"));
    }
    assert!(tasks() < before + 100.0, "{} tasks, and {before} before", tasks());
    teams.iter().for_each(|team| team.destroy("failed"));
    eventually("only its own status is left", || bed.kubectl("get policystatus -A -o name").ok().lines().count() == 1);
}

#[test]
fn it_holds_from_the_moment_that_it_is_written_and_where_no_host_has_looked() {
    let mut bed = Bed::start();
    let other = bed.neighbour();
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    gild(&bed, "tier=gold");
    let mut policy = crate::config_map("fleet", &drain_policy("db", GOLD));
    policy["metadata"]["labels"] = json!({"offramp.dev/cluster-policy": "true"});
    bed.api.must("POST", &format!("/api/v1/namespaces/{}/configmaps", bed.host_namespace), &policy);
    bed.scale("db", 1);
    bed.wait_until_settled("db");
    assert_eq!(app.lock().changes("db-1"), ["POST /drain scale-down"]);

    bed.kill_host();
    other.deploy(Set::new("db", 3), Drain::new());
    other.scale("db", 2);
    other.wait_until_gone("db-2");
    gild(&other, "tier=gold");
    eventually("the API server has seen the label", || {
        other.kubectl("delete pod db-1 --dry-run=server").stderr.contains("no host has taken it up")
    });
    other.scale("db", 1);
    other.wait_for_refusal("db");
}
