//! Peers, stopped pods, undo, preview, order and cleanup.

use offramp_sdk::{Choice, Cleanup, ContainerState, Disposal, Order, Policy, Preview};

use super::*;

const ALL: &str = "
prepare:
  - {http: {port: 80, path: /id}, keep: {id: response.body}}
  - {http: {method: POST, port: 80, path: /drain}}
  - {http: {port: 80, path: /safe}, peer: true, until: response.body == 'yes'}
restore: [http: {method: POST, port: 80, path: '/resume/${outcome}'}]
afterLeaving: [http: {method: DELETE, port: 80, path: '/members/${kept.id}'}]";

fn prepared() -> Case {
    let mut case = Case::new(ALL);
    assert_goes(case.reply("", 200, "yes").reply("/id", 200, "7").prepare());
    assert_eq!(case.calls(), ["db-2 GET /id", "db-2 POST /drain", "db-0 GET /safe"]);
    case
}

fn stop(departure: &mut Departure) {
    departure.pod.containers[0].state = ContainerState::Waiting("CrashLoopBackOff".into());
}

#[test]
fn only_steps_that_never_meet_a_peer_do_without_them() {
    for (settings, ignores) in [
        ("prepare: [{http: {port: 80, path: /a}, keep: {id: response.body}}, until: kept.id == pod.name]", true),
        ("prepare: [until: pod.ready]\norder: {last: size(peers) > 1}", true),
        ("prepare: [until: 'peers.all(p, p.ready)']", false),
        ("restore: [http: {port: 80, path: '/${size(peers)}'}]", false),
        ("prepare: [{until: pod.ready, reason: '${size(peers)}'}]", false),
        ("prepare: [{http: {port: 80, path: /a}, peer: true}]", false),
        ("afterLeaving: [http: {port: 80, path: /a}]", false),
    ] {
        assert_eq!(load(settings).unwrap().ignores_peers(), ignores, "{settings}");
    }
}

#[test]
fn each_outcome_gets_its_list() {
    for (outcome, calls) in [
        (Outcome::CalledOff, &["db-2 POST /resume/called-off"][..]),
        (Outcome::Replaced(testing::pod("db-2")), &["db-2 POST /resume/replaced"]),
        (Outcome::Left, &["db-0 DELETE /members/7"]),
        (Outcome::Lost, &[]),
    ] {
        let mut case = prepared();
        assert_eq!([case.finish(&outcome), case.finish(&outcome)], ["done"; 2]);
        assert_eq!(case.calls(), calls);
    }
}

#[test]
fn an_undo_is_waited_for_unless_the_pod_must_leave_again() {
    let mut case = prepared();
    case.reply("/resume", 503, "").departure.workload.replicas = Some(3);
    assert_holds(case.finish(&Outcome::CalledOff), "wait: restore[0]");
    case.departure.workload.replicas = Some(2);
    assert_eq!(case.finish(&Outcome::CalledOff), "done");
}

#[test]
fn a_peer_is_ready_stays_and_meets_the_condition() {
    let mut case =
        Case::new("prepare: [{peer: peer.ordinal > 0, http: {port: 80, path: '/${peer.name}/${pod.name}'}}]");
    case.reply("", 200, "").departure.workload = testing::stateful_set("db", 4);
    case.departure.workload.replicas = Some(2);
    case.departure.workload.pods[1].ready = false;
    assert_holds(case.prepare(), "waiting for a peer that is ready and stays, and has peer.ordinal > 0");
    case.departure.workload.pods[1].ready = true;
    assert_goes(case.prepare());
    assert_eq!(case.calls(), ["db-1 GET /db-1/db-2"]);
}

#[test]
fn a_stopped_pod_is_not_called_for_a_restart_but_its_peers_still_decide() {
    let mut case = Case::new(ALL);
    stop(&mut case.departure);
    assert_holds(case.prepare(), "GET /id on db-2 got no answer");
    case.departure.cause = Cause::Rollout;
    assert_holds(case.reply("/safe", 200, "no").prepare(), "prepare[2]");
    assert_goes(case.reply("/safe", 200, "yes").prepare());
    assert_eq!(case.calls(), ["db-2 GET /id", "db-0 GET /safe", "db-0 GET /safe"]);
}

#[test]
fn a_crash_in_mid_drain_leaves_no_step_out() {
    for (cause, goes_at_last) in [(Cause::ScaleDown, false), (Cause::Eviction, false), (Cause::Rollout, true)] {
        let mut case = Case::new("prepare: [{http: {port: 80, path: /jobs}, until: response.body == '0'}]");
        case.departure.cause = cause;
        testing::drop_claims(&mut case.departure);
        assert_holds(case.reply("", 200, "7").prepare(), "prepare[0]");
        testing::crash(&mut case.departure, "db-2");
        assert_holds(case.prepare(), "waiting for it to restart");
        testing::crash_loop(&mut case.departure, "db-2");
        assert_eq!(case.prepare().starts_with("go"), goes_at_last, "{cause:?}");
    }
}

#[test]
fn a_pod_that_never_ran_needs_no_step() {
    let mut case = Case::new(ALL);
    case.departure.never_ran = true;
    assert_goes(case.prepare());
    assert_eq!(case.finish(&Outcome::Left), "done");
    assert!(case.calls().is_empty());
}

#[test]
fn a_preview_only_looks_and_says_what_it_left_out() {
    let preview = |case: &mut Case| describe(case.policy.preview(&case.departure));
    let mut case = Case::new(ALL);
    assert_holds(preview(case.reply("", 200, "no")), "(no change was sent)");
    assert_eq!(preview(case.reply("", 200, "yes")), "go: it would go after prepare[1], which a preview does not send");
    assert_eq!(case.calls(), ["db-2 GET /id", "db-0 GET /safe"].repeat(2));
    case.policy = load("prepare: [{exec: {container: app, command: [jobs]}, until: output.stdout == '0'}]").unwrap();
    assert_holds(preview(&mut case), "a preview may not send it");
    assert!(case.calls().is_empty());
}

#[test]
fn a_preview_passes_over_timers_and_tells_work_from_a_change_that_has_yet_to_show() {
    let preview = |until: &str, body: &str| {
        let mut case = Case::new(&format!(
            "prepare: [{{http: {{method: POST, port: 80, path: /drain}}}}, {{until: '!pod.ready'}}, {{sleep: 5s}}, \
             {{until: \"now - since >= duration('5s')\"}}, {{http: {{port: 80, path: /state}}, until: '{until}'}}]"
        ));
        case.reply("", 200, body);
        describe(case.policy.preview(&case.departure))
    };
    assert_goes(preview("response.json.jobs == 0", r#"{"jobs": 0}"#));
    for (until, is_work) in [
        ("response.json.jobs == 0", true),
        ("response.json.jobs < 2", true),
        ("response.json.drained", false),
        ("response.status < 200", false),
    ] {
        let said = preview(until, r#"{"jobs": 2, "drained": false}"#);
        assert!(said.starts_with("wait") && said.contains("cannot tell") != is_work, "{until}: {said}");
    }
}

#[test]
fn the_leader_goes_last_and_a_pod_that_does_not_tell_may_be_it() {
    let mut case = Case::new("order: {http: {port: 80, path: /role}, last: response.body == 'leader'}");
    case.departure.workload.in_flight.clear();
    let next = |case: &Case, candidates: &[&str]| {
        let candidates: Vec<String> = candidates.iter().map(|&name| name.into()).collect();
        case.policy.next(&case.departure.workload, &candidates).unwrap()
    };
    case.reply("", 200, "follower").reply("db-2", 200, "leader");
    assert_eq!(next(&case, &["db-0", "db-1", "db-2"]), Choice::Pod("db-1".into()));
    assert_eq!(next(&case, &["db-2"]), Choice::Pod("db-2".into()));
    case.reply("db-1", 500, "");
    assert_eq!(next(&case, &["db-0", "db-1", "db-2"]), Choice::Pod("db-0".into()));
    assert_eq!(next(&case, &["db-1", "db-2"]), Choice::wait("order: GET /role on db-1 answered 500"));
    case.departure.workload.in_flight.push("db-0".into());
    assert_eq!(next(&case, &["db-2"]), Choice::wait("the pods that go last are waiting for db-0"));
}

#[test]
fn cleanup_keeps_a_pod_unless_the_condition_is_known_to_hold() {
    let review = |yaml| Case::new(yaml).policy.review(&testing::pod("job"));
    assert_eq!(review(ALL), Ok(Disposal::Keep));
    assert_eq!(review("delete: pod.phase == 'Succeeded'"), Ok(Disposal::Keep));
    assert!(review("delete: pod.containers[0].exitCode != 1").is_err());
    assert_eq!(review("delete: now - pod.createdAt >= duration('61m')"), Ok(Disposal::AskAgain(60_000)));
    assert_eq!(review("delete: now - pod.createdAt >= duration('9h')"), Ok(Disposal::AskAgain(600_000)));
    assert!(matches!(review("delete: now - pod.createdAt >= duration('1h')"), Ok(Disposal::Delete(_))));
}

#[test]
fn the_lowest_number_goes_first_and_a_tie_is_left_to_kubernetes() {
    let mut case = Case::new(
        "order: {http: {port: 80, path: '/${pod.name}'}, lowest: response.json.n, last: response.json.n < 0}",
    );
    let candidates = ["db-0", "db-1", "db-2"].map(String::from);
    for (numbers, chosen) in [(["1", "5", "9"], "db-0"), (["1", "1", "9"], "db-1"), (["-1", "null", "9"], "db-2")] {
        for (pod, number) in candidates.iter().zip(numbers) {
            case.reply(&format!("/{pod}"), 200, &format!(r#"{{"n": {number}}}"#));
        }
        let choice = case.policy.next(&case.departure.workload, &candidates).unwrap();
        assert!(matches!(&choice, Choice::Pod(pod) if pod == chosen), "{numbers:?}: {choice:?}");
    }
}
