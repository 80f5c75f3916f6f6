//! The recipes, and the commands that work on a policy which names one.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Desk, plugin, repository};

const VAULT: &str = "module: bundled:vault\nselector: {matchLabels: {app: vault}}\n";

/// Each recipe's name and folder.
fn recipes() -> Vec<(String, PathBuf)> {
    let folders = std::fs::read_dir(repository().join("recipes")).unwrap().map(|entry| entry.unwrap());
    let all: Vec<_> = folders.map(|entry| (entry.file_name().into_string().unwrap(), entry.path())).collect();
    assert!(all.len() >= 5);
    all
}

#[test]
fn every_recipe_has_scenarios_that_pass() {
    for (_, folder) in recipes() {
        let output = Desk::new().run(&format!("test {}", folder.display())).unwrap();
        assert!(!output.contains("warning"), "{output}");
    }
}

#[test]
fn every_recipe_is_listed_and_both_policies_that_it_shows_reach_the_same() {
    let desk = Desk::new();
    let listed = desk.run("recipes").unwrap();
    for (name, _) in recipes() {
        assert!(listed.lines().any(|line| line.starts_with(&format!("{name} "))), "{listed}");
        let shown = desk.run(&format!("recipes {name}")).unwrap();
        let by_name = desk.write("policy.yaml", shown.split("\n\n").nth(1).unwrap()).run("check").unwrap();
        let printed = desk.run(&format!("recipes {name} --print")).unwrap();
        let by_steps = desk.write("policy.yaml", printed).run("check").unwrap();
        assert!(by_name == by_steps && !by_name.contains("warning"), "{by_name}{by_steps}");
    }
}

#[test]
fn a_printed_recipe_passes_the_recipes_scenarios() {
    let desk = Desk::new();
    desk.write("policy.yaml", desk.run("recipes patroni --print").unwrap());
    desk.write("leader.yaml", std::fs::read(repository().join("recipes/patroni/scenarios/leader.yaml")).unwrap());
    desk.run("test leader.yaml").unwrap();
}

#[test]
fn check_and_lend_follow_the_settings() {
    let desk = Desk::new();
    desk.write("policy.yaml", format!("{VAULT}settings: {{port: api, tls: {{secret: ca}}}}"));
    let checked = desk.run("check").unwrap();
    let expected = "reaches     the port api\nneeds lent  the Secrets ca, vault-offramp; `offramp lend`";
    assert!(checked.contains(expected) && checked.contains("OnDelete"), "{checked}");
    let lent: Vec<Value> = serde_saphyr::from_multiple(&desk.run("lend policy.yaml").unwrap()).unwrap();
    assert_eq!(lent[0]["rules"][0]["resourceNames"], json!(["ca", "vault-offramp"]));
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    for (policy, words) in [
        (format!("{VAULT}settings: {{prot: 1}}"), "settings.prot: the recipe vault has no such setting"),
        (format!("{VAULT}settings: {{tls: {{secrte: a}}}}"), "did you mean `secret`?"),
        (format!("{VAULT}allow: {{ports: [1]}}"), "add that to allow.ports"),
        (VAULT.replace("bundled:vault", "bundled:valut"), "did you mean `vault`?"),
    ] {
        for command in ["check", "pack policy.yaml --name a"] {
            let error = Desk::new().write("policy.yaml", &policy).run(command).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
    assert!(Desk::new().run("recipes patrony").unwrap_err().contains("did you mean `patroni`?"));
}

#[test]
fn each_pod_is_prepared_with_the_setting_that_its_own_annotation_gives() {
    let manual = std::fs::read_to_string(repository().join("docs/recipes.md")).unwrap();
    let recipe = manual.split("```yaml\n").find(|block| block.starts_with("summary:")).unwrap();
    let scenario = "set: {name: w, replicas: 2, ports: {admin: 81}, annotations: {a/queue: new}}
objects:
  - kind: Pod
    metadata: {name: w-1, annotations: {a/queue: old}}
    spec: {containers: [{name: w, ports: [{name: admin, containerPort: 81}]}]}
    status:
      phase: Running
      podIP: 10.0.0.11
      conditions: [{type: Ready, status: 'True'}]
      containerStatuses: [{name: w, ready: true, state: {running: {}}}]
app: [http: '*']
steps: [scale: 0, wait: 1s, expect: {calls: [w-1 POST /queues/old/pause, w-0 POST /queues/new/pause]}]";
    let policy =
        "module: bundled:worker\nselector: {matchLabels: {app: w}}\nsettings: {queue: {fromAnnotation: a/queue}}";
    let desk = Desk::new();
    desk.write("worker.yaml", recipe.split("```").next().unwrap()).write("policy.yaml", policy);
    desk.write("steps.wasm", std::fs::read(plugin("steps")).unwrap()).write("s.yaml", scenario);
    desk.run("test s.yaml --plugin-dir .").unwrap();
}

#[test]
fn lend_prints_no_empty_role_for_a_recipe_that_only_the_host_may_have() {
    let desk = Desk::new();
    desk.write("policy.yaml", VAULT.replace("bundled:vault", "bundled:in-house"));
    assert!(desk.run("lend policy.yaml").unwrap_err().contains("no bundled plugin is called in-house"));
}
