//! Steps that call every peer, or companions.

use super::*;

const TELL: &str = "http: {method: POST, port: 80, path: /forget}";
const ASK: &str = "http: {port: 80, path: /lag}";

#[test]
fn a_check_must_hold_on_every_peer_that_matches_even_one_that_is_not_ready() {
    let mut case = Case::new(&format!("prepare: [{{peers: true, {ASK}, until: response.body == '0'}}]"));
    case.departure.workload.pods[1].ready = false;
    assert_holds(case.reply("db-0", 200, "0").prepare(), "prepare[0], for db-1: GET /lag on db-1 got no answer");
    assert_holds(case.reply("db-1", 200, "5").prepare(), "prepare[0], for db-1: waiting until");
    assert_goes(case.reply("db-1", 200, "0").prepare());
    assert_holds(case.reply("db-0", 200, "5").prepare(), "for db-0");
}

#[test]
fn the_condition_chooses_the_peers_and_one_that_cannot_be_told_holds() {
    let mut case = Case::new(&format!("prepare: [{{peers: peer.ordinal == 1, {ASK}}}]"));
    assert_goes(case.reply("", 200, "").prepare());
    assert_eq!(case.calls(), ["db-1 GET /lag"]);
    drop(case);
    let mut case = Case::new(&format!("prepare: [{{peers: peer.labels.role == 'a', {ASK}}}]"));
    assert_holds(case.reply("", 200, "").prepare(), "there is no field `role`");
}

#[test]
fn a_change_goes_on_from_the_peer_that_failed_unless_an_earlier_one_is_new() {
    let mut case = Case::new(&format!("prepare: [{{peers: true, {TELL}}}]"));
    assert_holds(case.reply("db-0", 200, "").prepare(), "for db-1");
    assert_holds(case.prepare(), "for db-1");
    assert_eq!(case.calls(), ["db-0 POST /forget", "db-1 POST /forget", "db-1 POST /forget"]);
    case.departure.workload.pods[0].uid = "another".into();
    assert_goes(case.reply("db-1", 200, "").prepare());
    assert_goes(case.prepare());
    assert_eq!(case.calls(), ["db-0 POST /forget", "db-1 POST /forget"]);
}

#[test]
fn what_is_kept_of_every_peer_is_a_map_by_name() {
    let keep = format!("{{peers: true, {ASK}, keep: {{lag: response.json}}}}");
    let mut case = Case::new(&format!("prepare: [{keep}, until: \"kept.lag == {{'db-0': 1, 'db-1': 2}}\"]"));
    assert_goes(case.reply("db-0", 200, "1").reply("db-1", 200, "2").prepare());
}

fn with_companions(keys: &str, ready: &[bool]) -> Case {
    let pod = |(index, ready): (usize, &bool)| offramp_sdk::Pod {
        ready: *ready,
        ..testing::pod(&format!("w-{}", index + 7))
    };
    let world = World::new().companions("watch", ready.iter().enumerate().map(pod));
    let mut case = Case::within(world, &format!("prepare: [{{companion: watch, {keys} {ASK}}}]"));
    case.reply("", 200, "");
    case
}

#[test]
fn a_companion_is_any_ready_one_or_with_peers_every_one() {
    for (keys, called) in
        [("", &["w-8"][..]), ("peer: peer.ordinal == 9,", &["w-9"]), ("peers: peer.staying,", &["w-7", "w-8", "w-9"])]
    {
        let mut case = with_companions(keys, &[false, true, true]);
        assert_goes(case.prepare());
        assert_eq!(case.calls(), called.iter().map(|pod| format!("{pod} GET /lag")).collect::<Vec<_>>());
    }
}

#[test]
fn companions_that_are_missing_never_agree() {
    assert_holds(with_companions("", &[false]).prepare(), "waiting for a pod of watch that is ready");
    assert_holds(with_companions("peers: true,", &[]).prepare(), "allow.companions.watch selects no pod");
}
