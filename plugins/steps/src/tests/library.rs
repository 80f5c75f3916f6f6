//! What Kubernetes' CEL has works, and what can never work is a flaw.

use super::*;

const REPLY: &str = r#"{"n": [3, 1, 2.5, 1], "m": {"a": 1, "b": 0}, "half": 0.5, "two": 2, "text": "a 12 b 345"}"#;

/// The flaws that were reported, and the answer.
fn judge(action: &str, condition: &str, reply: &str) -> (String, String) {
    let world = World::new().allow(r#"{"ports": [80]}"#);
    let yaml = format!("prepare: [{{{action}: {{port: 80, path: /}}, until: {}}}]", Json::from(condition));
    let mut case = Case::within(world, &yaml);
    (case.world.log().join("\n"), case.reply("", 200, reply).prepare())
}

fn of_json(condition: &str) -> (String, String) {
    judge("http", &condition.replace('$', "response.json"), REPLY)
}

#[test]
fn what_kubernetes_has_loads_with_no_flaw_and_gives_its_result() {
    for condition in [
        "$.half * 100 == 50 && 1 + $.half == 1.5 && $.two - 0.5 == 1.5 && $.two / 4.0 == 0.5 && 2.5 % $.two == 0.5",
        "5 / $.two == 2 && 'a' + pod.name == 'adb-2' && now - now == duration('0') && $.n + $.n != $.n",
        "$.n.indexOf(1) == 1 && $.n.lastIndexOf(1.0) == 3 && $.n.indexOf('1') == -1 && $.text.indexOf('b') == 5",
        "$.n.sum() == 7.5 && [].sum() == 0 && [duration('1s'), duration('2s')].sum() == duration('3s')",
        "$.n.min() == 1 && $.n.max() == 3 && !$.n.isSorted() && [1, 1, 2].isSorted()",
        "$.n.first().value() == 3 && $.n.last().orValue(0) == 1 && ![].first().hasValue()",
        "sets.contains($.n, [1, 3]) && !sets.contains([1], $.n) && sets.equivalent([1, 1], [1.0])",
        "!sets.equivalent($.n, [1]) && sets.intersects($.n, [9, 3]) && !sets.intersects($.n, [])",
        "$.text.find('[0-9]+') == '12' && $.text.find('x') == '' && $.text.findAll('[0-9]+') == ['12', '345']",
        "$.text.findAll('[0-9]+', 1) == ['12']",
        "$.?two.optMap(n, n + 1).value() == 3 && !$.?absent.optMap(n, n + 1).hasValue()",
        "$.?m.optFlatMap(m, m.?a).value() == 1 && !$.?m.optFlatMap(m, m.?z).hasValue()",
        "$.m.all(k, v, v < 2) && !$.m.all(k, v, v == 0) && $.m.exists(k, v, k == 'b' && v == 0)",
        "!$.n.exists(i, v, i == 0 && v == 1) && $.n.existsOne(i, v, v == 3) && !$.n.exists_one(i, v, v == 1)",
        "$.n.transformList(i, v, i) == [0, 1, 2, 3] && $.n.transformList(i, v, v == 1, i * 2) == [2, 6]",
        "$.m.transformMap(k, v, v + 1) == {'a': 2, 'b': 1} && $.m.transformMap(k, v, v > 0, k) == {'a': 'a'}",
        "$.m.all(k, v, $.n.exists(i, w, w == v || i == v))",
    ] {
        let (flaws, answer) = of_json(condition);
        assert!(flaws.is_empty() && answer.starts_with("go: "), "{condition}: {flaws}{answer}");
    }
    let (flaws, answer) = judge("metrics", "metric('a') * 100 / metric('b', {}, 4) == 50", "a 2");
    assert!(flaws.is_empty() && answer.starts_with("go: "), "{flaws}{answer}");
}

#[test]
fn what_they_cannot_tell_holds() {
    for condition in [
        "$.m.all(k, v, v.busy != 1)",
        "!$.m.exists(k, v, v.busy == 1)",
        "!$.m.existsOne(k, v, v.busy == 1)",
        "$.m.transformList(k, v, v.busy == 1, k) == []",
        "$.two.all(k, v, false)",
        "[].max() != 1",
        "[$.text].sum() != 1",
        "[1, $.text].min() != 2",
        "!([1, $.text].isSorted())",
        "$.text * 2 != 1",
        "!($.two / 0 > 0)",
        "!(($.half - $.half) / 0 > 0)",
    ] {
        assert_holds(of_json(condition).1, "cannot tell");
    }
}

#[test]
fn a_call_that_can_never_work_is_a_flaw() {
    for (condition, words) in [
        ("pod.name * 2 == 'a'", "`*` cannot take text and a number"),
        ("pod.name + 1 == 1", "`+` cannot take text and a number"),
        ("now - 5 > 0", "`-` cannot take a time and a number"),
        ("peers.contains('db-0')", "`contains` cannot take a list and text"),
        ("response.startsWith('OK')", "`startsWith` cannot take a map and text"),
        ("$.text.substring() == ''", "`substring` cannot take a value"),
        ("lowerAscii(pod.name) == ''", "`lowerAscii` cannot take text"),
        ("size(response.status) == 3", "`size` cannot take a number"),
        ("pod.name.sum() == 1", "`sum` cannot take text"),
        ("sets.contains(peers, 'a')", "`contains` cannot take a list and text"),
        ("peers['a'].ready", "`[]` cannot take a list and text"),
        ("pod.name && true", "`&&` cannot take text and true or false"),
        ("peers.exists(p, p.name)", "`||` cannot take"),
        ("!response.status", "`!` cannot take a number"),
        ("response.body.all(c, false)", "text has no items"),
        ("pod.name.all(k, v, false)", "cannot take text"),
        ("$.?jobs != 0", "orValue()"),
        ("$.?a.b[0] != 0", "orValue()"),
        ("$.?idle", "orValue()"),
        ("peers > peers", "`>` cannot take a list and a list"),
    ] {
        let flaws = of_json(condition).0;
        assert!(flaws.starts_with("flawed settings: ") && flaws.contains(words), "{condition}: {flaws}");
    }
    for condition in
        ["metric(1) == 0", "metric('a', 'b') == 0", "metric('a', {'code': 200}) == 0", "metric('a', {}, '0') == 0"]
    {
        assert!(judge("metrics", condition, "").0.contains("write metric('name')"), "{condition}");
    }
}

fn flaws(yaml: &str) -> String {
    let world = World::new().allow(r#"{"ports": [80], "exec": ["app"]}"#).enter();
    load(yaml).unwrap();
    world.log().join("\n")
}

#[test]
fn a_value_that_can_never_stand_in_its_place_is_a_flaw() {
    for (yaml, words) in [
        ("prepare: [http: {port: 80, path: '/${peers}'}]", "prepare[0].http.path: `peers` is a list, where text"),
        ("prepare: [{until: true, reason: 'for ${now - since}'}]", "is a duration, where text"),
        ("prepare: [keep: {at: now}]", "prepare[0].keep.at: `now` is a time, where a value of JSON"),
        ("prepare: [http: {port: 80, path: /, method: PUT, json: {a: '${now}'}}]", "json.a: `now` is a time"),
        ("order: {lowest: pod.name}", "order.lowest: `pod.name` is text, where a number"),
    ] {
        assert!(flaws(yaml).contains(words), "{yaml}: {}", flaws(yaml));
    }
    assert_eq!(flaws("prepare: [http: {port: 80, path: '/${pod.ordinal}', method: PUT, json: '${pod.labels}'}]"), "");
}

#[test]
fn repeating_a_change_until_a_value_that_is_never_read_again_is_a_flaw() {
    let policy = |keys: &str, between: &str| {
        format!(
            "prepare: [{{exec: {{container: app, command: [role], {keys}}}, keep: {{leads: output.stdout == 'leader'}}}}, \
             {between} {{when: kept.leads, exec: {{container: app, command: [resign]}}, once: false, until: '!kept.leads'}}]"
        )
    };
    assert!(flaws(&policy("", "")).contains("prepare[1].until reads only what prepare[0] kept"));
    let after_change = flaws(&policy("readOnly: true", "http: {method: POST, port: 80, path: /},"));
    assert!(after_change.contains("prepare[2].until reads only what prepare[0] kept"), "{after_change}");
    assert_eq!(flaws(&policy("readOnly: true", "")), "");

    let mut case = Case::new(&policy("readOnly: true", ""));
    assert_holds(case.reply("role", 0, "leader").reply("resign", 0, "").prepare(), "prepare[1]");
    assert_goes(case.reply("role", 0, "follower").prepare());
}
