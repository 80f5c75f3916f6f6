//! What cannot be told holds the pod, and says why.

use super::*;

fn until(action: &str, condition: &str, status: u16, reply: &str) -> String {
    Case::new(&format!("prepare: [{{{action}, until: {condition:?}}}]")).reply("", status, reply).prepare()
}

const HTTP: &str = "http: {port: 80, path: /}";
const METRICS: &str = "metrics: {port: 80, path: /}";
const EXEC: &str = "exec: {container: app, command: [jobs]}";

#[test]
fn a_missing_field_holds_however_the_condition_is_turned() {
    let reply = r#"{"items": [{"a": 1}], "text": "x", "none": null}"#;
    for condition in [
        "response.json.busy == false",
        "response.json.busy != true",
        "!response.json.busy",
        "!(response.json.busy > 0)",
        "response.json['busy'] != 1",
        "!(response.json.busy in [1])",
        "response.json.busy ? true : true",
        "response.json.busy != 1 && true",
        "response.json.busy == null",
        "response.json.items.all(item, item.busy != 1)",
        "!response.json.items.exists(item, item.busy == 1)",
        "!response.json.items.exists_one(item, item.busy == 1)",
        "response.json.items.filter(item, item.busy == 1).size() == 0",
        "!(1 in response.json.items.map(item, item.busy))",
        "response.json.busy.all(item, false)",
        "response.headers['busy'] != 'yes'",
        "pod.labels.busy != 'yes'",
    ] {
        assert_holds(until(HTTP, condition, 200, reply), "there is no field `busy`");
    }
    for condition in [
        "response.json.items[1] != 1",
        "response.json.items.busy != 1",
        "response.json.text.busy != 1",
        "response.json.none.busy != 1",
        "response.json.none.all(item, false)",
        "size(response.json.none) == 0",
        "!response.json.none",
        "!(response.json.none > 0)",
        "!(response.json.text > 0)",
        "int(response.json.text) == 0",
        "response.json.text",
    ] {
        assert_holds(until(HTTP, condition, 200, reply), "failed: prepare[0]: ");
    }
}

#[test]
fn a_body_that_is_not_json_holds_even_if_the_field_is_optional() {
    for body in ["", "<html>", r#"{"jobs": 0"#, r#"{"jobs": 0} and more"#, &"[".repeat(100_000)] {
        for condition in ["response.json.jobs == 0", "!has(response.json.jobs)", "response.json.?jobs.orValue(0) == 0"]
        {
            assert_holds(until(HTTP, condition, 200, body), "the reply is not JSON");
        }
        assert_holds(until(EXEC, "output.json.jobs != 1", 0, body), "the reply is not JSON");
    }
}

#[test]
fn numbers_compare_by_value_and_text_is_shown_as_text() {
    for body in [r#"{"jobs": 0}"#, r#"{"jobs": 0.0}"#, "\u{feff}{\"jobs\": 0}\r\n"] {
        assert_goes(until(HTTP, "response.json.jobs == 0 && response.json.jobs < 0.5", 200, body));
    }
    assert_holds(until(HTTP, "response.json.jobs == 0", 200, r#"{"jobs": "0"}"#), r#"(response.json.jobs is "0")"#);
}

#[test]
fn a_failed_call_holds_whatever_the_condition() {
    assert_holds(until(HTTP, "true", 503, "starting"), "prepare[0]: GET / on db-2 answered 503 starting");
    assert_holds(until(HTTP, "true", 302, ""), "answered 302");
    assert_holds(until(METRICS, "metric('up') == 0", 500, "up 0"), "answered 500");
    assert_holds(
        until(EXEC, "output.stdout != 'busy'", 127, "not found"),
        r#"`jobs` on db-2 exited with 127: "not found""#,
    );
    assert_holds(Case::new(&format!("prepare: [{EXEC}]")).prepare(), "got no answer: timed out");
}

#[test]
fn a_failed_command_is_reported_by_the_end_of_its_output() {
    let traceback = format!("{}KeyError: no such queue\n", "  File \"app.py\", line 1\n".repeat(100));
    let answer = until(EXEC, "true", 1, &traceback);
    assert!(answer.ends_with("KeyError: no such queue\"") && answer.len() < 400, "{answer}");
}

#[test]
fn listed_statuses_and_exit_codes_are_the_only_answers() {
    let http = "http: {port: 80, path: /, statuses: [404]}";
    assert_goes(until(http, "response.status == 404", 404, ""));
    assert_holds(until(http, "true", 200, ""), "answered 200");
    assert_goes(until(
        "exec: {container: app, command: [pgrep, job], exitCodes: [0, 1]}",
        "output.exitCode == 1",
        1,
        "",
    ));
}

#[test]
fn a_when_that_cannot_be_told_does_not_skip_its_step() {
    let mut case = Case::new(&format!("prepare: [{{when: pod.labels.role == 'leader', {EXEC}}}]"));
    assert_holds(case.prepare(), "there is no field `role`");
    assert!(case.calls().is_empty());
}

#[test]
fn a_metric_is_the_sum_of_its_matching_series() {
    let page = "# HELP open open 9\r\nopen_total 9\r\nopen{a=\"x\",b=\"} 9 \\\" \"} 1 1700000000\r\n open {a=\"y\",} 2e0\r\nopen 4";
    assert_goes(until(METRICS, "metric('open') == 7 && metric('open') < 8", 200, page));
    assert_goes(until(METRICS, "metric('open', {'a': 'x'}) == 1", 200, page));
    assert_holds(until(METRICS, "metric('open') == 0", 200, page), "waiting until metric('open') == 0 (open is 7)");
}

#[test]
fn a_metric_that_is_missing_or_unreadable_is_not_zero() {
    for (page, why) in [
        ("", "reports no metric open"),
        ("# TYPE open gauge\nopen_total 0\nnot_open 0", "reports no metric open"),
        ("open{a=\"y\"} 0", "no metric open with those labels"),
        ("open{a=\"x\"} NaN", "is NaN"),
        ("open{a=\"x\"} 0\nopen{a=\"x\n", "cannot be read"),
        ("open{a=\"x\"} 0\nopen{a=\"x\"}\n", "cannot be read"),
    ] {
        assert_holds(until(METRICS, "!(metric('open', {'a': 'x'}) > 0)", 200, page), why);
    }
}

#[test]
fn a_reason_of_the_steps_own_hides_no_failure() {
    let mut case = Case::new(&format!("prepare: [{{{HTTP}, until: response.json.jobs == 0, reason: busy}}]"));
    assert_eq!(case.reply("", 200, r#"{"jobs": 1}"#).prepare(), "wait: busy");
    assert_eq!(case.reply("", 401, "").prepare(), "wait: prepare[0]: GET / on db-2 answered 401");
    assert_holds(case.reply("", 200, "{}").prepare(), "there is no field `jobs`");
    let mut case = Case::new(&format!("prepare: [{{{HTTP}, reason: busy}}]"));
    assert_eq!(case.reply("", 401, "").prepare(), "wait: busy (prepare[0]: GET / on db-2 answered 401)");
}

#[test]
fn quoted_names_and_absent_labels_count_as_in_promql() {
    let page = "{\"open\",\"a.b\"=\"x\"} 1\nopen{\"a.b\"=\"\"} 2\nopen 4\n{\"open.files\"} 8";
    let sums = "[metric('open'), metric('open', {'a.b': 'x'}), metric('open', {'a.b': ''}), metric('open.files')]";
    assert_goes(until(METRICS, &format!("{sums} == [7.0, 1.0, 6.0, 8.0]"), 200, page));
}

#[test]
fn a_page_that_ends_inside_a_line_holds_and_one_that_only_lacks_its_last_break_does_not() {
    let ending = |last| until(METRICS, "metric('open') == 0", 200, &format!("open 0\n{last}"));
    for last in ["op", "other ", "other{a=\"x", "other{a=\"x\"}", "other 1e", "#", "# HE", "# HELP a", "# TYPE a gau"] {
        assert_holds(ending(last), "cut short: it ends inside a line");
    }
    for last in ["", "other 1", "other{a=\"}\"} +Inf 17", "# TYPE other gauge", "# EOF", "# made by hand"] {
        assert_goes(ending(last));
    }
}

#[test]
fn a_page_of_openmetrics_must_have_its_end() {
    let check = |page| crate::expression::check_whole_page(page, "application/openmetrics-text; version=1.0.0");
    assert_eq!(["a 0\n# EOF\n", "a 0\n# EOF"].map(check), [Ok(()); 2]);
    assert_eq!(["a 0\n", "a 0\n# EO", ""].map(check), [Err("it does not end in # EOF"); 3]);
}

#[test]
fn a_duration_is_read_whole_or_not_at_all() {
    for text in ["6mo", "1h30", "2min30s", "1h 30m", "1h-30m", "1e3s", "1.2.3s", "1s "] {
        for condition in ["duration(response.body) > duration('0')", "[1].sortBy(n, duration(response.body)) == [1]"] {
            assert_holds(until(HTTP, condition, 200, text), &format!("'{text}' is not a duration"));
        }
    }
    for text in ["1h30m", "1.5h", "+90m", "5399s999ms999us1000ns"] {
        assert_goes(until(HTTP, "duration(response.body) == duration(duration('90m'))", 200, text));
    }
}
