//! The contract, through compiled components and scenarios. The end-to-end tests try it on real servers.

use std::path::Path;

use crate::{Desk, OFFRAMP, repository};

const SET: &str = "set: {name: db, replicas: 2, ports: {admin: 81}}";

fn desk(settings: &str, allow: &str) -> Desk {
    let (desk, guest) = (Desk::new(), Path::new(OFFRAMP).with_file_name("guests/curious.wasm"));
    desk.write("policy.wasm", std::fs::read(guest).expect("`cargo xtask test` builds the guests"));
    let policy = format!("selector: {{matchLabels: {{app: db}}}}\nsettings: {{{settings}}}\nallow: {{{allow}}}");
    desk.write("policy.yaml", policy);
    desk
}

/// Scales the set down, and returns the timeline, given that `db-1` is held with this reason.
#[track_caller]
fn held(desk: Desk, scenario: &str, reason: &str) -> String {
    let steps = format!("steps: [scale: 1, expect: {{deleted: [], reasons: {{db-1: {reason:?}}}}}]");
    desk.write("s.yaml", format!("{scenario}\n{steps}")).run("test -v s.yaml").unwrap_or_else(|why| panic!("{why}"))
}

/// The interfaces of a version, without their comments.
fn interfaces(version: &str) -> Vec<String> {
    let read = |file| std::fs::read_to_string(repository().join(format!("wit/{version}/{file}.wit"))).unwrap();
    let text = ["types", "imports", "exports"].map(read).concat();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//") && !line.starts_with("package "));
    code.collect::<String>().split("interface ").skip(1).map(String::from).collect()
}

#[test]
fn the_newest_contract_has_each_earlier_interface_unchanged_as_its_adapter_assumes() {
    let (first, second, newest) = (interfaces("0.1.0"), interfaces("0.2.0"), interfaces("0.3.0"));
    assert_eq!((first.len(), second.len()), (15, 19));
    for interface in first.iter().chain(&second) {
        assert!(newest.contains(interface), "{interface}");
    }
}

/// The fixture is `testbed/guests/curious`, built with the SDK of 0.2. It links each import that 0.2 added.
#[test]
fn a_component_of_the_second_contract_still_has_its_imports_and_all_its_questions() {
    let module = std::fs::read(repository().join("host/tests/fixtures/0.2.0/curious.wasm.gz")).unwrap();
    let released = |settings| {
        let desk = desk(settings, "ports: [81]");
        desk.write("policy.wasm", &module);
        desk
    };
    let shown = released("").run("check").unwrap();
    assert!(shown.contains("contract    0.2.0") && shown.contains("interfaces  removal, order, settings"), "{shown}");
    assert!(released("needs: 82").run("check").unwrap_err().contains("it needs port 82"));
    held(released("do: describe"), SET, "db/admin=81");
    let reply = "app: [{http: POST /a.B/C, frame: '00 ########', body: drained, headers: {grpc-status: '0'}}]";
    held(released("do: grpc, name: /a.B/C, at: 81"), &format!("{SET}\n{reply}"), "replied drained");
}

#[test]
fn a_policy_answers_only_what_its_settings_say() {
    for (settings, answered) in [
        ("delete: pod.ready", "cleanup"),
        ("order: {last: pod.ready}", "order"),
        ("prepare: [until: pod.ready]", "removal, preview"),
        (
            "restore: [until: pod.ready], order: {last: pod.ready}, delete: pod.ready",
            "removal, preview, order, cleanup",
        ),
    ] {
        let policy = format!("module: bundled:steps\nselector: {{matchLabels: {{a: b}}}}\nsettings: {{{settings}}}");
        let shown = Desk::new().write("policy.yaml", policy).run("check").unwrap();
        assert!(shown.contains(&format!("interfaces  {answered}, settings\n")), "{shown}");
    }
    assert!(desk("do: decline-all", "").run("check").unwrap_err().contains("answers no question"));
}

/// The fixture is `testbed/guests/unruly`, built with the SDK of 0.1.
#[test]
fn a_component_of_the_first_contract_still_has_its_imports_and_its_order() {
    let module = std::fs::read(repository().join("host/tests/fixtures/0.1.0/unruly.wasm.gz")).unwrap();
    let released = |settings| {
        let desk = desk(settings, "ports: [81], exec: [db], reads: [configmaps], secrets: [login]");
        desk.write("policy.wasm", &module);
        desk
    };
    let scenario = format!(
        "{SET}\napp: [{{http: '*', body: served}}, {{exec: '*', body: it ran}}, tcp: '*']\nobjects: \
         [{{kind: ConfigMap, metadata: {{name: a}}}}, {{kind: Secret, metadata: {{name: login}}, stringData: {{password: hunter22}}}}]"
    );
    for (settings, reason) in [
        ("do: leak-secret, name: login, port: 81, path: /", "[secret] 200 served"),
        ("do: flood-streams, port: 81", "hold 32 streams"),
        ("do: exec, name: db", "it ran"),
        ("do: read, kind: configmaps, name: a", "found: true"),
        ("do: panic", "it panicked"),
    ] {
        held(released(settings), &scenario, reason);
    }
    let rollout = format!("{SET}\nsteps: [rollout: v2, wait: 1m, expect: {{deleted: [db-0, db-1]}}]");
    released("do: agree, order: [db-0]").write("s.yaml", rollout).run("test s.yaml").unwrap();
}

#[test]
fn a_component_of_the_first_contract_is_reached_through_a_named_port() {
    let (desk, release) = (Desk::new(), repository().join("host/tests/fixtures/0.1.0"));
    let policy = std::fs::read_to_string(release.join("policy.yaml")).unwrap().replace("[8080]", "[admin]");
    desk.write("policy.yaml", policy).write("policy.wasm", std::fs::read(release.join("policy.wasm.gz")).unwrap());
    assert!(desk.run("check").unwrap().contains("contract    0.1.0"));
    let scenario = "set: {name: db, replicas: 2, ports: {admin: 8080}}\napp: [http: '*']";
    desk.write("s.yaml", format!("{scenario}\nsteps: [scale: 1, wait: 1s, expect: {{deleted: [db-1]}}]"));
    desk.run("test s.yaml").unwrap();
    held(desk, SET, "8080 is not allowed");
}

#[test]
fn a_bundled_plugin_takes_a_port_as_helm_writes_it_or_by_name() {
    for (port, allowed) in [("'81'", "'81'"), ("admin", "admin"), ("admin", "81"), ("81", "admin")] {
        let policy = format!(
            "module: bundled:http-drain\nselector: {{matchLabels: {{app: db}}}}\n\
             settings: {{port: {port}, ready: {{path: /drained}}}}\nallow: {{ports: [{allowed}]}}"
        );
        let desk = Desk::new();
        desk.write("policy.yaml", policy);
        held(desk, &format!("{SET}\napp: [{{http: GET /drained, port: 81, status: 503, body: busy}}]"), "busy");
    }
}

#[test]
fn every_bundled_plugin_that_dials_finds_a_named_port_and_holds_a_pod_that_lacks_it() {
    let app = "app: [{http: '*', port: 81, fault: reset}, {tcp: '*', port: 81, fault: reset}]";
    for (plugin, settings) in [
        ("aerospike", "port: admin"),
        ("etcd", "port: admin"),
        ("http-drain", "port: admin, ready: {path: /drained}"),
        ("redpanda", "port: admin, container: db"),
        ("steps", "prepare: [http: {port: admin, path: /drained}]"),
        ("valkey", "port: admin"),
        ("wildfly", "managementPort: admin, recoveryPort: admin"),
    ] {
        let desk = || {
            let (desk, rest) = (Desk::new(), "selector: {matchLabels: {app: db}}\nallow: {ports: [admin]}");
            desk.write("policy.yaml", format!("module: bundled:{plugin}\nsettings: {{{settings}}}\n{rest}"));
            desk
        };
        held(desk(), &format!("{SET}\n{app}"), "reset");
        held(desk(), &format!("set: {{name: db, replicas: 2}}\n{app}"), "has no TCP port named admin");
    }
}

#[test]
fn a_panic_shows_its_message_and_line_after_the_logs_and_neither_shows_a_secret() {
    let source = std::fs::read_to_string(repository().join("testbed/guests/curious/src/lib.rs")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("panic!(")).unwrap();
    let secret = "objects: [{kind: Secret, metadata: {name: login}, stringData: {password: hunter22}}]";
    let reason = format!("curious/src/lib.rs:{line}:17): [secret] is wrong");
    let timeline = held(desk("do: panic, name: login", "secrets: [login]"), &format!("{SET}\n{secret}"), &reason);
    for logged in ["log debug: starting", "log warn: the password is [secret]"] {
        assert!(timeline.contains(logged) && !timeline.contains("hunter22"), "{timeline}");
    }
    let refusal = desk("do: panic-on-load", "").run("check").unwrap_err();
    assert!(refusal.contains("src/lib.rs:") && refusal.contains("too soon"), "{refusal}");
}

#[test]
fn validate_sees_what_is_allowed() {
    let allow = "ports: [admin], companions: {watch: {selector: {matchLabels: {app: watch}}}}";
    desk("needs: admin", allow).run("check").unwrap();
    let refusal = desk("needs: web", allow).run("check").unwrap_err();
    assert!(refusal.contains(r#"it needs port web, and may see ["watch"]"#), "{refusal}");
}

#[test]
fn candidates_come_lowest_ordinal_first() {
    let steps = "steps: [rollout: v2, expect: {reasons: {db-2: the candidates are db-0 db-1 db-2}}]";
    desk("", "").write("s.yaml", format!("set: {{name: db, replicas: 3}}\n{steps}")).run("test s.yaml").unwrap();
}

#[test]
fn a_scenario_gives_ports_conditions_and_a_zone() {
    let node = "objects: [{kind: Node, metadata: {name: node, labels: {topology.kubernetes.io/zone: east}}}]";
    held(desk("do: describe", ""), &format!("{SET}\n{node}"), "StatefulSet in east; db/admin=81; Ready=Some(true):");
    let pasted = "
objects:
- kind: StatefulSet
  metadata: {name: db}
  spec:
    replicas: 2
    selector: {matchLabels: {app: db}}
    template:
      metadata: {labels: {app: db}}
      spec: {containers: [{name: main, ports: [{name: web, containerPort: 80}]}]}";
    held(desk("do: describe", ""), pasted, "StatefulSet in no zone; main/web=80; Ready=Some(true):");
}

#[test]
fn a_scenario_gives_companions_and_grpc_replies() {
    let companion = "
app: [{pod: watch-0, port: 90, http: GET /drained, status: 204}]
objects:
- kind: Pod
  metadata: {name: watch-0, labels: {app: watch}}
  spec: {containers: [{name: main, ports: [{name: votes, containerPort: 90}]}]}
  status: {phase: Running, containerStatuses: [{name: main, state: {running: {}}}]}";
    let allow = "companions: {watch: {selector: {matchLabels: {app: watch}}, ports: [votes]}}";
    held(desk("do: poll-companions, name: watch, at: votes", allow), &format!("{SET}{companion}"), "[watch-0 204]");

    let reply = "app: [{http: POST /a.B/C, frame: '00 ########', body: drained, headers: {grpc-status: '0'}}]";
    held(desk("do: grpc, name: /a.B/C, at: 81", "ports: [81]"), &format!("{SET}\n{reply}"), "replied drained");
}
