mod fake;
mod parsing;
mod replication;
mod restart;
mod scale_down;

use std::fmt::Debug;

use offramp_sdk::testing;

use super::*;
use fake::{id, start};

/// Two shards, each a primary and then its replica.
const PAIRS: &[Option<usize>] = &[None, Some(0), None, Some(2)];

fn policy(settings: &str) -> Valkey {
    testing::policy(settings).unwrap()
}

fn leaving(cause: Cause, ordinal: u32, size: u32) -> Departure {
    testing::departure(cause, &format!("valkey-{ordinal}"), testing::stateful_set("valkey", size))
}

fn prepare(departure: &Departure) -> Result<Verdict> {
    policy("{}").prepare(departure, &mut State::default())
}

/// Asks until the answer is "go", or gives the twentieth answer.
fn settle(policy: &Valkey, departure: &Departure, state: &mut State) -> Result<Verdict> {
    let go = (1..20).map(|_| policy.prepare(departure, state)).find(|answer| matches!(answer, Ok(Verdict::Go(_))));
    go.unwrap_or_else(|| policy.prepare(departure, state))
}

fn settled(departure: &Departure) -> Result<Verdict> {
    settle(&policy("{}"), departure, &mut State::default())
}

#[track_caller]
fn assert_answer(answer: Result<impl Debug>, kind: &str, reason: &str) {
    let text = format!("{answer:?}");
    assert!(text.contains(&format!("{kind}(")) && text.contains(reason), "{text}");
}

#[test]
fn bad_settings_are_named() {
    for (settings, name) in [(r#"{"port":0}"#, "port"), (r#"{"timeout":"1m"}"#, "timeout"), (r#"{"tls":{}}"#, "tls")] {
        assert_answer(testing::policy::<Valkey>(settings), "Err", name);
    }
    assert_answer(testing::policy::<Valkey>(r#"{"prot":1}"#), "Err", "unknown field");
}

#[test]
fn a_pause_a_pod_that_never_ran_and_a_forecast_send_nothing() {
    let (fake, _world) = start(PAIRS, 2);
    let never_ran = Departure { never_ran: true, ..leaving(Cause::ScaleDown, 2, 4) };
    for departure in [leaving(Cause::Shutdown, 2, 4), never_ran] {
        assert_answer(prepare(&departure), "Go", "");
        assert_answer(policy("{}").preview(&departure), "Go", "");
    }
    assert_answer(policy("{}").preview(&leaving(Cause::Eviction, 0, 4)), "Wait", "cannot ask");
    assert_eq!(fake.borrow().commands, 0);
}

#[test]
fn connections_use_the_tls_settings_and_a_denial_is_an_error() {
    let _world = testing::World::new()
        .tcp(|endpoint| {
            assert!(endpoint.tls.as_ref().is_some_and(|tls| tls.identity.is_some()));
            Err(offramp_sdk::IoError::new(offramp_sdk::IoErrorKind::Denied, "not in allow.ports"))
        })
        .enter();
    let secured = policy(r#"{"tls":{"secret":"ca","clientSecret":"me"}}"#);
    assert_answer(secured.prepare(&leaving(Cause::Rollout, 0, 1), &mut State::default()), "Err", "allow.ports");
}

#[test]
fn the_password_opens_every_connection_and_the_move_and_is_never_quoted() {
    let (fake, _world) = start(&[None, None], 2);
    fake.borrow_mut().password = Some("hunter2");
    let departure = leaving(Cause::ScaleDown, 1, 2);
    assert_answer(settled(&departure), "Wait", "`credentials`");

    let with_password = || settle(&policy(r#"{"credentials":{"secret":"admin"}}"#), &departure, &mut State::default());
    let quoting = "-ERR unknown command 'MIGRATE', with args beginning with: 'AUTH' 'hunter2'\r\n";
    fake.borrow_mut().script = Some(("MIGRATE", quoting.into()));
    let error = with_password().unwrap_err().to_string();
    assert!(error.ends_with("unknown command 'MIGRATE'"), "{error}");

    fake.borrow_mut().script = None;
    assert_answer(with_password(), "Go", "");
}
