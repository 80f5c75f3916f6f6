mod fake;
mod removal;
mod restart;

use std::fmt::Debug;

use offramp_sdk::http::Response;
use offramp_sdk::{ContainerState, testing};

use super::*;
use fake::{Health, refusal, start};

fn policy(settings: &str) -> Etcd {
    testing::policy(settings).unwrap()
}

fn leaving(cause: Cause, ordinal: u32, size: u32) -> Departure {
    testing::departure(cause, &format!("etcd-{ordinal}"), testing::stateful_set("etcd", size))
}

fn crash_looping(mut departure: Departure) -> Departure {
    departure.pod.ready = false;
    departure.pod.containers[0].state = ContainerState::Waiting("CrashLoopBackOff".into());
    departure
}

fn prepare(departure: &Departure) -> Result<Verdict> {
    policy("{}").prepare(departure, &mut State::default())
}

fn finish(departure: &Departure, outcome: &Outcome) -> Result<Conclusion> {
    policy("{}").finish(departure, outcome, &mut State::default())
}

#[track_caller]
fn assert_answer(answer: Result<impl Debug>, kind: &str, reason: &str) {
    let text = format!("{answer:?}");
    assert!(text.contains(&format!("{kind}(")) && text.contains(reason), "{text}");
}

#[test]
fn bad_settings_are_named() {
    for (settings, name) in [(r#"{"port":0}"#, "port"), (r#"{"timeout":"1m"}"#, "timeout"), (r#"{"tls":{}}"#, "tls")] {
        assert_answer(testing::policy::<Etcd>(settings), "Err", name);
    }
    assert_answer(testing::policy::<Etcd>(r#"{"prot":1}"#), "Err", "unknown field");
}

#[test]
fn a_pause_and_a_pod_that_never_ran_go_without_a_word_to_etcd() {
    let (fake, _world) = start(3);
    let never_ran = Departure { never_ran: true, ..leaving(Cause::ScaleDown, 2, 3) };
    for departure in [leaving(Cause::Shutdown, 2, 3), never_ran] {
        assert_answer(prepare(&departure), "Go", "");
    }
    let mut resumed = leaving(Cause::Shutdown, 0, 1);
    resumed.workload.replicas = Some(3);
    assert_eq!(finish(&resumed, &Outcome::Replaced(testing::pod("etcd-0"))), Ok(Conclusion::Done));
    assert!(fake.borrow().requests.is_empty());
}

#[test]
fn every_request_is_secured_and_one_login_serves_the_call() {
    let (fake, _world) = start(3);
    fake.borrow_mut().password = Some("hunter2");
    let secured = policy(r#"{"credentials":{"secret":"root"},"tls":{"secret":"ca","clientSecret":"me"}}"#);
    assert_answer(secured.prepare(&leaving(Cause::Rollout, 2, 3), &mut State::default()), "Go", "");
    let requests = &fake.borrow().requests;
    assert!(requests.iter().all(|request| request.endpoint.tls.as_ref().is_some_and(|tls| tls.identity.is_some())));
    assert_eq!(requests.iter().filter(|request| request.path.ends_with("authenticate")).count(), 1);
}

#[test]
fn the_manuals_tls_for_bitnamis_chart_loads_and_uses_the_charts_names() {
    let (fake, _world) = start(3);
    let page = include_str!("../../../../docs/plugins/etcd.md");
    let tls = page.lines().skip_while(|line| *line != "tls:").skip(1).map_while(|line| line.trim().split_once(": "));
    let tls: serde_json::Value = tls.map(|(key, value)| (key, value.trim_matches('"'))).collect();
    let secured = policy(&serde_json::json!({"tls": tls}).to_string());
    assert_answer(secured.prepare(&leaving(Cause::Rollout, 2, 3), &mut State::default()), "Go", "");
    let asked = fake.borrow().requests[0].endpoint.tls.clone().unwrap();
    assert!(asked.server_name.unwrap().ends_with(".etcd-headless.default.svc.cluster.local"));
    let identity = asked.identity.unwrap();
    assert_eq!([identity.certificate.key, identity.private_key.key], ["cert.pem", "key.pem"]);
}

#[test]
fn a_missing_or_wrong_password_names_the_setting_and_an_unneeded_one_is_harmless() {
    let (fake, _world) = start(3);
    let departure = leaving(Cause::Rollout, 2, 3);
    let with_password = || policy(r#"{"credentials":{"secret":"root"}}"#).prepare(&departure, &mut State::default());
    assert_answer(with_password(), "Go", "");
    fake.borrow_mut().password = Some("another");
    assert_answer(prepare(&departure), "Err", "`credentials`");
    assert_answer(with_password(), "Err", "`credentials`");
}

#[test]
fn a_forecast_only_looks() {
    let (fake, _world) = start(3);
    let preview = |cause, ordinal| policy("{}").preview(&leaving(cause, ordinal, 3));
    assert_answer(preview(Cause::Eviction, 2), "Go", "2 other pods pass");
    assert_answer(preview(Cause::Eviction, 0), "Wait", "it leads");
    assert_answer(preview(Cause::ScaleDown, 2), "Wait", "would be removed");
    fake.borrow_mut().servers[1].health = Health::Refusing;
    assert_answer(preview(Cause::Eviction, 2), "Wait", "a quorum needs 2");
    assert!(fake.borrow().requests.iter().all(|request| request.method == "GET"));
}

#[test]
fn a_damaged_status_or_read_never_lets_a_member_go_that_the_quorum_needs() {
    let (fake, _world) = start(3);
    fake.borrow_mut().servers[1].health = Health::Refusing;
    let sample = br#"{"header":{"cluster_id":"1","member_id":"18446744073709551615"},"leader":"18446744073709551615"}"#;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut body = sample.to_vec();
        body[random.usize(..sample.len())] = random.u8(..);
        body.truncate(random.usize(..sample.len() * 4));
        fake.borrow_mut().script = Some((["status", "range", "list"][random.usize(..3)], Response::new(200, body)));
        let answer = prepare(&leaving(Cause::Rollout, 2, 3));
        assert!(!matches!(answer, Ok(Verdict::Go(_))), "{answer:?}");
    }
}
