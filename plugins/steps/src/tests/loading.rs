//! Mistakes are found on load, and the error says where.

use super::*;

#[track_caller]
fn assert_refused(yaml: &str, words: &str) {
    let _world = World::new().enter();
    let error = load(yaml).map(drop).expect_err(yaml).to_string();
    assert!(error.contains(words), "{yaml}: expected {words:?}, found {error:?}");
}

fn second_step(condition: &str) -> String {
    let condition = Json::from(condition);
    format!("prepare: [{{keep: {{id: '1'}}}}, {{http: {{port: 80, path: /}}, until: {condition}}}]")
}

#[test]
fn a_fault_in_an_expression_names_the_step_and_the_column() {
    for (condition, column, words) in [
        ("response.json.jobs = 0", 20, "compare with =="),
        ("response.json.jobs == ", 23, ""),
        ("'é' == 'é' = 1", 12, "compare with =="),
        ("respons.json.jobs == 0", 1, "there is no `respons` here"),
        ("pod.name == name", 13, "there is no `name` here"),
        ("output.stdout == ''", 1, "there is no `output` here"),
        ("response.jsn.jobs == 0", 10, "`response` has no `jsn` here; it has status"),
        ("response.body.jobs == 0", 15, "`response.body` has no `jobs` here; it is text"),
        ("has(pod.redy)", 9, "has no `redy`"),
        ("pod.?redy.orValue(true)", 6, "has no `redy`"),
        ("peers.all(p, !has(p.redy))", 21, "`p` has no `redy`"),
        ("kept.di == 1", 6, "it has id"),
        ("response.body.startswith('a')", 15, "there is no function `startswith`"),
        ("metric('open') == 0", 1, "there is none here"),
        ("now - since > duration('1d')", 24, "the largest unit is h"),
        ("response.body.matches('(')", 23, "is not a regular expression"),
        ("response.status", 1, "this is a number, not true or false"),
        ("cause == 'rollout' || cause == 'scaledown'", 29, "`cause` is never 'scaledown'"),
        ("pod.phase in ['Running', 'Completed']", 11, "is never 'Completed'"),
        ("peers.exists_one(p, p.ready) && response.status != '503'", 49, "is a number, but is compared with text"),
        ("pod.labels['shard'] == 3", 21, "is text, but is compared with a number"),
        ("now - pod.createdAt > 3600", 21, "is a duration, but is compared with a number"),
        ("pod.ip != null", 8, "with has()"),
        ("'idle' in response.body", 8, "contains()"),
        ("", 1, "the expression is empty"),
    ] {
        assert_refused(&second_step(condition), &format!("prepare[1].until, column {column}: "));
        assert_refused(&second_step(condition), words);
    }
    assert_refused(&second_step("true &&\n  nope"), "prepare[1].until, line 2, column 3: ");
}

#[test]
fn every_place_that_takes_an_expression_is_checked() {
    for (yaml, place) in [
        ("delete: nope", "delete, column 1"),
        ("order: {last: nope}", "order.last, column 1"),
        ("restore: [{when: nope, until: true}]", "restore[0].when, column 1"),
        ("prepare: [{keep: {id: nope}}]", "prepare[0].keep.id, column 1"),
        ("prepare: [{until: true, reason: 'a ${nope}'}]", "prepare[0].reason, column 5"),
        ("prepare: [{peer: nope, http: {port: 80, path: /}}]", "prepare[0].peer, column 1"),
        ("prepare: [{http: {port: 80, path: '/${nope}'}}]", "prepare[0].http.path, column 4"),
        ("prepare: [{http: {port: 80, path: '/${pod.name'}}]", "prepare[0].http.path, column 2"),
        ("prepare: [{http: {port: 80, path: /, headers: {A: '${nope}'}}}]", "http.headers.A, column 3"),
        ("prepare: [{http: {port: 80, path: /, method: PUT, json: {a: ['${nope}']}}}]", "http.json.a[0], column 3"),
        ("prepare: [{http: {port: 80, path: /, method: PUT, body: '${nope}'}}]", "http.body, column 3"),
        ("afterLeaving: [{exec: {container: app, command: [a, '${pod.ip}']}}]", "exec.command[1], column 7"),
    ] {
        assert_refused(yaml, place);
    }
}

#[test]
fn sound_expressions_load_and_hold() {
    for condition in [
        "pod.ordinal == 2.0 && pod.name in ['db-2'] && !('role' in pod.labels) && has(pod.ip)",
        "pod.labels[?'role'].orValue('none') == 'none' && !pod.?finishedAt.hasValue()",
        "peers.filter(p, p.staying).map(p, p.name).join(',') == 'db-0,db-1' && !pod.staying",
        "pod.containers[0].name.matches(r'^a\\w+$') && type(kept.id) == int",
        "lists.range(2).size() == workload.replicas && pod.createdAt + duration('1h') <= now",
        "response.json.?a.orValue(0) == 1 && response.json.b == null",
    ] {
        assert_goes(Case::new(&second_step(condition)).reply("", 200, r#"{"a": 1, "b": null}"#).prepare());
    }
}

#[test]
fn settings_that_would_wait_for_nothing_are_refused() {
    for (yaml, words) in [
        ("{}", "there is nothing to do"),
        ("prepare: []", "prepare: the list is empty"),
        ("{prepare: null, delete: false}", "prepare: it is empty"),
        ("prepare: [{http: {port: 80, path: /}, until: null}]", "prepare[0].until: it is empty"),
        ("prepare: [{http: {port: 80, path: /}, untill: true}]", "unknown field `untill`"),
        ("prepare: [{when: true}]", "the step does nothing"),
        ("prepare: [{metrics: {port: 80, path: /}}]", "nothing reads the metrics"),
        (r#"prepare: [{metrics: {port: 80, path: /}, until: "metric('a{b=\"c\"}') == 0"}]"#, "write metric('name')"),
        ("prepare: [{http: {port: 80, path: /}, exec: {container: app, command: [a]}}]", "give only one of"),
        ("prepare: [{until: true, timeout: 1h}]", "set `deadline`"),
        ("prepare: [sleep: 5]", "prepare[0].sleep: `5` is not a length of time"),
        ("prepare: [{sleep: 5s, until: true}]", "a `sleep` takes only"),
        ("prepare: [sleep: 1s, sleep: 1s, sleep: 1s, sleep: 1s, sleep: 1s]", "may have 4 sleeps"),
        ("prepare: [tcp: {port: 1, send: ''}]", "prepare[0].tcp.send: it is empty"),
        ("prepare: [tcp: {port: 1, endsWith: ''}]", "prepare[0].tcp.endsWith: it is empty"),
        ("prepare: [{peers: true, until: true}]", "nothing to send to another pod"),
        ("prepare: [{peers: false, tcp: {port: 1}}]", "no pod would ever match"),
        ("prepare: [{peers: true, peer: true, tcp: {port: 1}}]", "not both"),
        ("prepare: [{peers: true, tcp: {port: 1}, keep: {a: '1'}}]", "keep from a check"),
        ("prepare: [{companion: a, exec: {container: app, command: [a]}}]", "only in the policy's own pods"),
        ("{values: {a: 1}, prepare: [until: values.b]}", "`values` has no `b` here; it has a"),
        ("{values: {a: {fromAnnotation: a, default: 1}}, delete: false}", "values.a.default: it is not text"),
    ] {
        assert_refused(yaml, words);
    }
}

#[test]
fn a_huge_expression_is_refused_and_does_not_overflow_the_stack() {
    for piece in ["(", "!(", "-", "[", "1+", "a.", "a?b:", "{1:", "f("] {
        for count in [400, 50_000] {
            assert_refused(&second_step(&format!("{}x", piece.repeat(count))), "prepare[1].until, column ");
        }
    }
}

#[test]
fn a_port_or_a_container_that_allow_lacks_is_a_flaw() {
    let flaws = |allow: &str| {
        let world = World::new().allow(allow).enter();
        let lists = "prepare: [http: {port: '80', path: /}], restore: [exec: {container: app, command: [a]}]";
        load(&format!("{{{lists}, order: {{http: {{port: admin, path: /}}, last: true}}}}")).unwrap();
        world.log().join("\n")
    };
    assert_eq!(flaws(r#"{"ports": [80, "admin"], "exec": ["app"]}"#), "");
    assert!(flaws(r#"{"ports": [81]}"#).contains("settings.prepare[0] calls the port 80; add that to allow.ports"));
    assert!(flaws(r#"{"ports": ["web"]}"#).contains("settings.order calls the port admin"));
    assert!(flaws(r#"{"exec": ["proxy"]}"#).contains("settings.restore[0] runs a command in app"));
}

#[test]
fn a_companion_or_its_port_that_allow_lacks_is_a_flaw() {
    let flaws = |allow: &str| {
        let world = World::new().allow(allow).enter();
        load("prepare: [{companion: watch, tcp: {port: 80}}]").unwrap();
        world.log().join("\n")
    };
    assert_eq!(flaws(r#"{"companions": {"watch": {"ports": [80]}}}"#), "");
    assert!(flaws(r#"{"ports": [80]}"#).contains("calls the companion watch; add that to allow.companions"));
    assert!(flaws(r#"{"ports": [80], "companions": {"watch": {}}}"#).contains("allow.companions.watch.ports"));
}

#[test]
fn a_duration_that_is_only_partly_readable_is_a_flaw_and_deletes_nothing() {
    let case = Case::new("delete: now - pod.createdAt > duration('6mo')");
    assert!(case.world.log()[0].starts_with("flawed settings: '6mo' in `now - "), "{:?}", case.world.log());
    assert!(offramp_sdk::Cleanup::review(&case.policy, &testing::pod("job")).is_err());
}
