use super::*;

#[test]
fn a_primary_fails_over_and_then_goes_as_a_replica() {
    let (fake, _world) = start(PAIRS, 2);
    let departure = leaving(Cause::Eviction, 2, 4);
    assert_answer(prepare(&departure), "Wait", "failing over to valkey-3");
    assert_answer(prepare(&departure), "Go", "valkey-3 serves its shard");
    assert_eq!(fake.borrow().changes, ["3 CLUSTER FAILOVER"]);
}

#[test]
fn an_accepted_failover_is_no_go_and_is_given_time_before_it_is_asked_for_again() {
    let (fake, world) = start(PAIRS, 2);
    fake.borrow_mut().script = Some(("CLUSTER FAILOVER", "+OK\r\n".into()));
    let (departure, mut state) = (leaving(Cause::Rollout, 2, 4), State::default());
    assert_answer(settle(&policy("{}"), &departure, &mut state), "Wait", "waiting for a replica");
    world.advance(Duration::from_secs(6));
    assert_answer(policy("{}").prepare(&departure, &mut state), "Wait", "failing over");
}

#[test]
fn a_replica_that_is_syncing_down_or_leaving_is_not_promoted() {
    let changes: [fn(&mut fake::Server, &mut Departure); 3] = [
        |replica, _| replica.syncing = true,
        |replica, _| replica.down = true,
        |_, departure| departure.workload.in_flight.push("valkey-3".into()),
    ];
    for change in changes {
        let (fake, _world) = start(PAIRS, 2);
        let mut departure = leaving(Cause::Rollout, 2, 4);
        change(&mut fake.borrow_mut().servers[3], &mut departure);
        let answer = settle(&policy(r#"{"allowDowntime":true}"#), &departure, &mut State::default());
        assert_answer(answer, "Wait", "none of its replicas");
        assert!(fake.borrow().changes.is_empty());
    }
}

#[test]
fn a_primary_with_no_replica_restarts_only_if_downtime_is_allowed() {
    let (_fake, _world) = start(&[None, None], 2);
    let departure = leaving(Cause::Rollout, 1, 2);
    assert_answer(prepare(&departure), "Blocked", "allowDowntime");
    assert_answer(policy(r#"{"allowDowntime":true}"#).prepare(&departure, &mut State::default()), "Go", "down");
}

#[test]
fn a_primary_with_no_replica_and_no_claim_keeps_its_keys() {
    let (fake, _world) = start(&[None, None], 2);
    let mut departure = leaving(Cause::Eviction, 1, 2);
    testing::drop_claims(&mut departure);
    let lenient = policy(r#"{"allowDowntime":true}"#);
    assert_answer(lenient.prepare(&departure, &mut State::default()), "Blocked", "come back empty");
    fake.borrow_mut().servers[1].down = true;
    testing::crash(&mut departure, "valkey-1");
    assert_answer(prepare(&departure), "Wait", "waiting for it to restart");
    testing::crash_loop(&mut departure, "valkey-1");
    assert_answer(prepare(&departure), "Wait", "does not answer");
    assert_answer(prepare(&Departure { cause: Cause::Rollout, ..departure }), "Go", "keeps crashing");
}

#[test]
fn a_replica_is_held_while_its_primary_is_down() {
    let (fake, _world) = start(PAIRS, 2);
    fake.borrow_mut().servers[2].down = true;
    assert_answer(prepare(&leaving(Cause::Rollout, 3, 4)), "Wait", "only copy");
}

#[test]
fn a_node_with_a_half_moved_slot_is_held() {
    let (fake, _world) = start(PAIRS, 2);
    fake.borrow_mut().servers[2].importing.insert(0, 0);
    assert_answer(prepare(&leaving(Cause::Rollout, 2, 4)), "Wait", "half moved");
}

#[test]
fn a_silent_pod_goes_only_if_the_kubelet_or_the_cluster_says_that_it_is_down() {
    let (fake, _world) = start(PAIRS, 2);
    fake.borrow_mut().servers[3].down = true;
    let departure = leaving(Cause::Rollout, 3, 4);
    assert_answer(prepare(&departure), "Wait", "connection refused");
    let mut crashed = departure.clone();
    testing::crash(&mut crashed, "valkey-3");
    assert_answer(prepare(&crashed), "Go", "not running");
    fake.borrow_mut().servers[3].failed = true;
    assert_answer(prepare(&departure), "Go", "marked it as failed");
}

#[test]
fn a_pod_with_no_claims_that_its_node_has_not_taken_on_may_restart() {
    let (fake, _world) = start(PAIRS, 2);
    fake.borrow_mut().servers[3].down = true;
    let mut departure = leaving(Cause::Rollout, 3, 4);
    testing::unschedule(&mut departure, "valkey-3");
    departure.pod.node = Some("node".into());
    departure.workload.pods[3] = departure.pod.clone();
    assert_answer(prepare(&departure), "Wait", "does not answer");
    testing::drop_claims(&mut departure);
    assert_answer(prepare(&departure), "Go", "has not started");
}

#[test]
fn a_restart_is_over_when_the_replica_is_in_sync_or_waiting_cannot_help() {
    let (fake, _world) = start(PAIRS, 2);
    let outcome = Outcome::Replaced(testing::pod("valkey-3"));
    let finish = || policy("{}").finish(&leaving(Cause::Rollout, 3, 4), &outcome, &mut State::default());
    assert_eq!(finish(), Ok(Conclusion::Done));
    fake.borrow_mut().servers[3].syncing = true;
    assert_answer(finish(), "Wait", "in sync");
    fake.borrow_mut().servers[2].down = true;
    assert_eq!(finish(), Ok(Conclusion::Done));
}
