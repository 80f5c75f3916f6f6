//! Which steps are sent again, and which are not.

use std::time::Duration;

use offramp_sdk::ContainerState;

use super::*;
use crate::validate::MAX_STEPS;

const CHECK: &str = "{http: {port: 80, path: /safe}, until: response.body == 'yes'}";
const DRAIN: &str = "{http: {method: POST, port: 80, path: /drain}}";
const WAIT: &str = "{http: {port: 80, path: /jobs}, until: response.body == '0'}";

fn draining(change: &str) -> Case {
    let mut case = Case::new(&format!("prepare: [{CHECK}, {change}, {WAIT}]"));
    case.reply("/safe", 200, "yes").reply("/drain", 200, "").reply("exec", 0, "").reply("/jobs", 200, "1");
    assert_holds(case.prepare(), "prepare[2]");
    assert_eq!(case.calls().len(), 3);
    case
}

#[test]
fn a_change_ends_itself_and_the_checks_before_it() {
    for change in [
        DRAIN,
        "{http: {method: POST, port: 80, path: /drain}, until: response.status == 200}",
        "{http: {port: 80, path: /drain}, once: true}",
        "{exec: {container: app, command: [drain]}}",
        "{exec: {container: app, command: [drain]}, until: output.stdout == '', once: true}",
    ] {
        let mut case = draining(change);
        assert_holds(case.reply("/jobs", 500, "").prepare(), "answered 500");
        assert_goes(case.reply("/safe", 200, "no").reply("/jobs", 200, "0").prepare());
        assert_eq!(case.calls(), ["db-2 GET /jobs"; 2], "{change}");
    }
}

#[test]
fn a_change_is_stored_before_the_next_step_can_lose_it() {
    let mut case = Case::new(&format!("prepare: [{DRAIN}, {WAIT}]"));
    assert_eq!(
        describe(case.reply("", 200, "0").with_state(Steps::prepare)),
        "wait: prepare[0] is done, and the next step follows"
    );
    assert_eq!(case.calls(), ["db-2 POST /drain"]);
}

#[test]
fn a_change_that_failed_is_checked_for_and_sent_again() {
    let mut case = Case::new(&format!("prepare: [{CHECK}, {DRAIN}]"));
    assert_holds(case.reply("/safe", 200, "yes").reply("/drain", 503, "").prepare(), "answered 503");
    assert_holds(case.reply("/safe", 200, "no").reply("/drain", 200, "").prepare(), "prepare[0]");
    assert_eq!(case.calls(), ["db-2 GET /safe", "db-2 POST /drain", "db-2 GET /safe"]);
    assert_goes(case.reply("/safe", 200, "yes").prepare());
}

#[test]
fn a_go_never_rests_on_an_old_look() {
    for (look, status) in [
        (CHECK, 200),
        ("{http: {method: POST, port: 80, path: /safe}, until: response.body == 'yes', once: false}", 200),
        ("{exec: {container: app, command: [/safe]}, until: output.stdout == 'yes'}", 0),
    ] {
        let mut case = Case::new(&format!("prepare: [{look}, {WAIT}]"));
        assert_goes(case.reply("/safe", status, "yes").reply("/jobs", 200, "0").prepare());
        assert_holds(case.reply("/safe", status, "no").prepare(), "prepare[0]");
    }
}

#[test]
fn a_get_with_no_condition_must_still_succeed_when_the_pod_goes() {
    let mut case = Case::new(&format!("prepare: [http: {{port: 80, path: /healthy}}, {WAIT}]"));
    assert_holds(case.reply("", 200, "1").prepare(), "prepare[1]");
    assert_holds(case.reply("/healthy", 503, "").reply("/jobs", 200, "0").prepare(), "answered 503");
    assert_goes(case.reply("/healthy", 200, "").prepare());
}

#[test]
fn a_keep_that_failed_stores_nothing_of_the_reply() {
    let mut case = Case::new("prepare: [{http: {method: POST, port: 80, path: /}, keep: {id: response.json.id}}]");
    assert_holds(case.reply("", 200, "echoed").prepare(), "there is no field `json`");
    assert!(!String::from_utf8_lossy(&case.stored).contains("echoed"));
}

#[test]
fn a_container_that_restarted_is_told_again() {
    let restarts: [fn(&mut offramp_sdk::Container); 2] =
        [|it| it.restarts += 1, |it| it.state = ContainerState::Running(Some(testing::START))];
    for restart in restarts {
        let mut case = draining(DRAIN);
        restart(&mut case.departure.pod.containers[0]);
        case.prepare();
        case.prepare();
        assert_eq!(case.calls(), ["db-2 GET /safe", "db-2 POST /drain", "db-2 GET /jobs", "db-2 GET /jobs"]);
    }
}

#[test]
fn an_edit_neither_repeats_an_old_change_nor_skips_a_new_one() {
    let mut case = draining(DRAIN);
    let (new, edited) = (DRAIN.replace("/drain", "/flush"), DRAIN.replace("{http", "{timeout: 5s, when: true, http"));
    case.policy = load(&format!("prepare: [{CHECK}, {new}, {edited}, {WAIT}]")).unwrap();
    assert_holds(case.reply("/flush", 200, "").prepare(), "prepare[3]");
    assert_eq!(case.calls(), ["db-2 POST /flush", "db-2 GET /jobs"]);
}

#[test]
fn the_same_change_may_be_listed_twice() {
    let mut case = Case::new(&format!("prepare: [{DRAIN}, {DRAIN}]"));
    assert_goes(case.reply("", 200, "").prepare());
    assert_eq!(case.calls(), ["db-2 POST /drain"; 2]);
}

#[test]
fn a_change_whose_keep_failed_is_neither_sent_again_nor_passed() {
    for (body, why) in [("{}".into(), "no field `id`"), (format!(r#"{{"id": "{:5000}"}}"#, ""), "over 2048 bytes")] {
        let mut case = Case::new("prepare: [{http: {method: POST, port: 80, path: /}, keep: {id: response.json.id}}]");
        assert_holds(case.reply("", 200, &body).prepare(), why);
        assert_holds(case.prepare(), why);
        assert_eq!(case.calls(), ["db-2 POST /"]);
    }
}

#[test]
fn the_longest_list_with_the_most_kept_fits_the_hosts_state() {
    let keeps = |name| format!("{{http: {{method: POST, port: 80, path: /}}, keep: {{{name}: response.json}}}}");
    let drains = [DRAIN; MAX_STEPS - 2].join(", ");
    let mut case = Case::new(&format!("prepare: [{drains}, {}, {}]", keeps("a"), keeps("b")));
    assert_holds(case.reply("", 200, &format!(r#""{:2030}""#, "")).prepare(), "prepare[31] succeeded");
    assert!((2900..3500).contains(&case.stored.len()), "{}", case.stored.len());
}

#[test]
fn a_timeout_is_cut_to_fit_the_call() {
    let mut case = Case::new(
        "prepare: [{http: {port: 80, path: /}, timeout: 25s}, {exec: {container: app, command: [a]}, timeout: 1h}]",
    );
    assert_goes(case.reply("", 200, "").reply("exec", 0, "").prepare());
    let app = case.app.borrow();
    assert_eq!((app.requests[0].timeout, app.commands[0].timeout), (Some(25_000), Some(58_000)));
}

#[test]
fn a_step_with_no_call_can_time_a_pause_after_a_change() {
    let steps = "{keep: {at: string(now)}, once: true}, {until: now - timestamp(kept.at) >= duration('30s')}";
    let mut case = Case::new(&format!("prepare: [{DRAIN}, {steps}]"));
    assert_holds(case.reply("", 200, "").prepare(), "prepare[2]");
    case.world.advance(Duration::from_secs(29));
    assert_holds(case.prepare(), "prepare[2]");
    case.world.advance(Duration::from_secs(1));
    assert_goes(case.prepare());
}
