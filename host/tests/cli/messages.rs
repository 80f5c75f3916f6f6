//! A mistake in a file gets a message about its real cause, in the words of someone who writes YAML.

use serde_json::{Value, json};

use crate::{Desk, plugin};

const MODULE: &str = "module: bundled:finished-pods\n";
const SELECTOR: &str = "selector: {matchLabels: {app: db}}\n";

#[track_caller]
fn assert_plain(error: &str) {
    let jargon = "Option< Vec< String u16 u32 u64 i32 i64 struct enum variant sequence scalar deserializ";
    assert!(!jargon.split(' ').any(|word| error.contains(word)), "{error}");
}

#[test]
fn each_habit_from_another_tool_is_named_with_its_fix() {
    let with = |line: &str| format!("{SELECTOR}{line}");
    for (text, complaints) in [
        ("selector:\n  matchLabels:\n".into(), &["matchLabels"][..]),
        ("selector:\n  matchLabels:\n  app: db\n".into(), &["matchLabels"]),
        (with("deadline: 10m"), &["line 3", "write `deadline: {after: 10m}`"]),
        ("selector: app=db".into(), &["line 2", "write `selector: {matchLabels: {app: db}}`"]),
        ("selector: {app: db}".into(), &["labels go under matchLabels"]),
        ("selector: {matchExpressions: [{key: a, operator: in, values: [b]}]}".into(), &["did you mean `In`?"]),
        (with("minAvailable: 2"), &["set maxUnavailable to the replicas less this number"]),
        (with("---\nkind: StatefulSet\napiVersion: apps/v1\n"), &["2 YAML documents", "above line 4"]),
        (with("---\nmode: observe\n"), &["2 YAML documents", "above line 4"]),
        (with("pullSecret: {name: pull}"), &["give only the Secret's name"]),
        (with("allow: {ports: 8080}"), &["allow.ports: expected a list", "write [8080]"]),
        (with("allow: [8080]"), &["allow: {ports: [8080]}"]),
        (with("whileLeaving: {labels: serving=no}"), &["write {serving: no}"]),
        (with("mode: {{ .Values.mode }}"), &["render the template first"]),
    ] {
        let error = Desk::new().write("policy.yaml", format!("{MODULE}{text}")).run("check").unwrap_err();
        assert!(complaints.iter().all(|complaint| error.contains(complaint)), "{text}\n{error}");
        assert!(!error.contains("`line`") && !error.contains("did you mean `maxUnavailable`"), "{error}");
        assert_plain(&error);
    }
}

/// The JSON pointer of every value in it.
fn places(value: &Value, at: String) -> Vec<String> {
    let inner: Vec<_> = match value {
        Value::Object(keys) => keys.iter().flat_map(|(key, value)| places(value, format!("{at}/{key}"))).collect(),
        Value::Array(items) => items.iter().take(1).flat_map(|item| places(item, format!("{at}/0"))).collect(),
        _ => Vec::new(),
    };
    [vec![at], inner].concat()
}

#[test]
fn no_value_of_the_wrong_shape_anywhere_in_a_policy_names_a_rust_type() {
    let policy = json!({
        "selector": {"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "In", "values": ["d"]}]},
        "allow": {"ports": [80], "secrets": ["s"], "reads": ["jobs.batch"], "exec": ["app"]},
        "module": "bundled:x", "pullSecret": "p", "mode": "observe", "causes": ["rollout"], "maxUnavailable": 1,
        "maxDeletesPerMinute": 1, "whileLeaving": {"labels": {"e": "f"}}, "evictionsWhenHostDown": "hold",
        "deadline": {"after": "1h", "then": "warn", "causes": ["rollout"]},
    });
    let parse = |policy: &Value| offramp::testing::Spec::parse(&serde_saphyr::to_string(policy).unwrap());
    parse(&policy).unwrap();
    let mut refused = 0;
    for place in places(&policy, String::new()) {
        for wrong in [json!(null), json!(true), json!(-1.5), json!("a b"), json!([[1]]), json!({"x": {"y": 1}})] {
            let mut broken = policy.clone();
            *broken.pointer_mut(&place).unwrap() = wrong;
            if let Err(error) = parse(&broken) {
                assert_plain(&format!("{place}: {error:#}"));
                refused += 1;
            }
        }
    }
    assert!(refused > 150, "{refused}");
}

#[test]
fn nor_does_one_in_settings_a_scenario_a_manifest_or_a_recording() {
    let desk = Desk::new();
    desk.write("policy.yaml", format!("{MODULE}{SELECTOR}settings: {{succeededAfter: 1m}}"));
    let pod = "{kind: Pod, metadata: {name: a}, spec: {containers: 3}}";
    for (command, text, complaint) in [
        ("check", format!("module: bundled:http-drain\n{SELECTOR}settings: {{port: 80, ready: 3}}"), "ready"),
        ("check", format!("module: bundled:http-drain\n{SELECTOR}settings: {{port: [80]}}"), "port"),
        ("check", "kind: ConfigMap\nmetadata: {name: [a], labels: {offramp.dev/policy: 'true'}}".into(), "name"),
        ("test", "set: db\nsteps: []".into(), "set: expected keys with values"),
        ("test", "steps: [preview: [a]]".into(), "preview"),
        ("test", "app: [{http: '*', status: ok}]\nsteps: []".into(), "app[0].status"),
        ("test", format!("objects: [{pod}]\nsteps: [expect: {{deleted: []}}]"), "containers: expected a list"),
        ("bench --pod", "{kind: Pod, metadata: 3}".into(), "metadata: expected keys with values"),
        ("replay", "3".into(), "it is not a recording"),
    ] {
        let error = desk.write("file.yaml", &text).run(&format!("{command} file.yaml")).unwrap_err();
        assert!(error.contains(complaint), "{text}\n{error}");
        assert_plain(&error);
    }
}

#[test]
fn an_error_calls_a_file_by_its_own_name() {
    let desk = Desk::new();
    desk.write("s.yaml", "policy: other.yaml\nsteps: [expect: {deleted: []}]");
    desk.write("pod.yaml", "{kind: Pod, metadata: {name: a}}");
    let commands = ["check other.yaml", "pack other.yaml --name p", "test s.yaml", "bench other.yaml --pod pod.yaml"];
    // The second lacks only its module.
    for text in [format!("{MODULE}selector: 3"), SELECTOR.into()] {
        for command in commands {
            let error = desk.write("other.yaml", &text).run(command).unwrap_err();
            assert!(error.contains("other.yaml") && !error.contains("policy.yaml"), "{command}: {error}");
        }
    }
    desk.write("other.yaml", format!("{MODULE}{SELECTOR}"));
    let both = format!("pack other.yaml --name p --wasm {}", plugin("finished-pods").display());
    assert!(desk.run(&both).unwrap_err().contains("other.yaml sets `module:`"));
}
