//! A primary and its replicas, with cluster mode off.

use std::cell::RefCell;
use std::rc::Rc;

use super::*;

fn start_with(primaries: &[Option<usize>]) -> (Rc<RefCell<fake::Fake>>, testing::Entered) {
    let (fake, world) = start(primaries, 1);
    fake.borrow_mut().servers.iter_mut().for_each(|server| server.cluster_mode_off = true);
    (fake, world)
}

const FIRST_LEADS: &[Option<usize>] = &[None, Some(0), Some(0)];

fn stop(departure: &mut Departure) {
    testing::crash_loop(departure, &departure.pod.name.clone());
}

#[test]
fn a_replica_goes_only_while_one_primary_serves() {
    let troubles: [fn(&mut fake::Fake); 3] =
        [|it| it.servers[0].down = true, |it| it.servers[0].loading = true, |it| it.servers[1].primary = None];
    for cause in [Cause::Eviction, Cause::Rollout, Cause::ScaleDown] {
        for trouble in troubles {
            let (fake, _world) = start_with(FIRST_LEADS);
            assert_answer(prepare(&leaving(cause, 2, 3)), "Go", "valkey-0 serves the keys");
            trouble(&mut fake.borrow_mut());
            assert_answer(prepare(&leaving(cause, 2, 3)), "Wait", "the only copy");
            assert!(fake.borrow().changes.is_empty());
        }
    }
}

#[test]
fn the_primary_restarts_only_if_downtime_is_allowed() {
    let (_fake, _world) = start_with(FIRST_LEADS);
    let departure = leaving(Cause::Rollout, 0, 3);
    assert_answer(prepare(&departure), "Blocked", "allowDowntime");
    assert_answer(policy(r#"{"allowDowntime":true}"#).prepare(&departure, &mut State::default()), "Go", "primary");
}

#[test]
fn a_primary_that_would_come_back_empty_does_not_wipe_its_replicas() {
    let (_fake, _world) = start_with(FIRST_LEADS);
    for size in [3, 1] {
        let mut departure = leaving(Cause::Rollout, 0, size);
        testing::drop_claims(&mut departure);
        assert_answer(
            policy(r#"{"allowDowntime":true}"#).prepare(&departure, &mut State::default()),
            "Blocked",
            "come back empty",
        );
    }
}

#[test]
fn a_primary_that_saves_nothing_does_not_wipe_its_replicas() {
    let (fake, _world) = start_with(FIRST_LEADS);
    let lenient = policy(r#"{"allowDowntime":true}"#);
    let ask = || lenient.prepare(&leaving(Cause::Rollout, 0, 3), &mut State::default());
    fake.borrow_mut().servers[0].no_save_points = true;
    assert_answer(ask(), "Blocked", "neither `appendonly` nor `save`");
    fake.borrow_mut().script = Some(("CONFIG", "-NOPERM\r\n".into()));
    assert_answer(ask(), "Err", "cannot tell if valkey-0 saves its keys");
    fake.borrow_mut().servers[0].append_only = true;
    assert_answer(ask(), "Go", "");
}

#[test]
fn a_crashed_primary_with_no_claim_does_not_wipe_its_replicas() {
    for (ordinal, has_claim, kind) in [(0, false, "Blocked"), (0, true, "Go"), (2, false, "Go")] {
        let (fake, _world) = start_with(FIRST_LEADS);
        fake.borrow_mut().servers[ordinal as usize].down = true;
        let mut departure = leaving(Cause::Eviction, ordinal, 3);
        stop(&mut departure);
        if !has_claim {
            testing::drop_claims(&mut departure);
        }
        assert_answer(prepare(&departure), kind, "");
    }
}

#[test]
fn no_pod_goes_in_a_scale_down_that_would_take_the_primary() {
    let (_fake, _world) = start_with(&[Some(1), None, Some(1)]);
    for ordinal in [1, 2] {
        let mut departure = leaving(Cause::ScaleDown, ordinal, 3);
        departure.workload.replicas = Some(1);
        let answer = policy(r#"{"allowDowntime":true}"#).prepare(&departure, &mut State::default());
        assert_answer(answer, "Blocked", "would remove a primary");
    }
}

#[test]
fn a_silent_pod_goes_only_if_it_has_stopped_and_leaves_only_if_another_is_the_primary() {
    for (primaries, scale_down) in [(FIRST_LEADS, "Go"), (&[Some(2), Some(2), None], "Wait")] {
        let (fake, _world) = start_with(primaries);
        fake.borrow_mut().servers[2].down = true;
        for (cause, kind) in [(Cause::Rollout, "Go"), (Cause::ScaleDown, scale_down)] {
            let mut departure = leaving(cause, 2, 3);
            assert_answer(prepare(&departure), "Wait", "does not answer");
            stop(&mut departure);
            assert_answer(prepare(&departure), kind, "");
        }
    }
}

#[test]
fn a_scale_down_leaves_the_primary_a_replica() {
    let (_fake, _world) = start_with(FIRST_LEADS);
    let answer = |ordinal| prepare(&leaving(Cause::ScaleDown, ordinal, 3));
    assert_answer(answer(2), "Go", "");
    assert_answer(answer(1), "Blocked", "left with 0 replicas");
}

#[test]
fn a_restart_is_over_once_the_server_has_its_keys_again() {
    let (fake, _world) = start_with(FIRST_LEADS);
    let finish = |ordinal| {
        let departure = leaving(Cause::Rollout, ordinal, 3);
        policy("{}").finish(&departure, &Outcome::Replaced(departure.pod.clone()), &mut State::default())
    };
    assert_eq!([finish(0), finish(2)], [Ok(Conclusion::Done), Ok(Conclusion::Done)]);
    fake.borrow_mut().servers[2].syncing = true;
    assert_answer(finish(2), "Wait", "not yet in sync");
    fake.borrow_mut().servers[0].loading = true;
    assert_answer(finish(0), "Wait", "loading");
}

#[test]
fn a_standalone_server_among_cluster_nodes_is_held_and_named() {
    let (fake, _world) = start(PAIRS, 2);
    fake.borrow_mut().servers[3].cluster_mode_off = true;
    assert_answer(prepare(&leaving(Cause::Eviction, 3, 4)), "Wait", "cluster mode off");
}
