use super::*;

#[test]
fn a_follower_restarts_at_once_and_stays_a_member() {
    let (fake, _world) = start(3);
    for cause in [Cause::Rollout, Cause::Eviction, Cause::Deletion, Cause::Repair] {
        assert_answer(prepare(&leaving(cause, 2, 3)), "Go", "2 of 3");
    }
    assert!(fake.borrow().changes.is_empty());
}

#[test]
fn the_leader_hands_over_to_a_member_that_is_up_to_date() {
    let (fake, _world) = start(3);
    let mut departure = leaving(Cause::Rollout, 0, 3);
    departure.workload.outdated = vec!["etcd-0".into(), "etcd-1".into()];
    assert_answer(prepare(&departure), "Wait", "moved leadership to etcd-2");
    assert_answer(prepare(&departure), "Go", "");
    assert_eq!(fake.borrow().changes, ["lead 2"]);
}

#[test]
fn the_leader_stays_until_it_is_seen_not_to_lead() {
    let (fake, _world) = start(3);
    for answer in [refusal(503, "request timed out"), Response::new(200, "{}")] {
        fake.borrow_mut().script = Some(("transfer-leadership", answer));
        assert_answer(prepare(&leaving(Cause::Rollout, 0, 3)), "Wait", "leadership");
    }
    fake.borrow_mut().servers[0].health = Health::Unreachable;
    assert_answer(prepare(&leaving(Cause::Rollout, 0, 3)), "Wait", "the leader does not answer");
}

#[test]
fn a_member_that_the_quorum_needs_is_held() {
    for health in [Health::Refusing, Health::Unreachable, Health::Lagging] {
        let (fake, _world) = start(3);
        fake.borrow_mut().servers[1].health = health;
        assert_answer(prepare(&leaving(Cause::Eviction, 2, 3)), "Wait", "has 1 (etcd-1: ");
    }
}

#[test]
fn peers_that_are_leaving_or_have_no_pod_or_no_vote_are_not_counted_on() {
    let (fake, _world) = start(4);
    fake.borrow_mut().servers[3].learner = true;
    let changes: [fn(&mut Workload); 3] = [
        |set| set.in_flight.push("etcd-1".into()),
        |set| set.pods[1].terminating = true,
        |set| drop(set.pods.remove(1)),
    ];
    for change in changes {
        let mut departure = leaving(Cause::Eviction, 2, 4);
        change(&mut departure.workload);
        assert_answer(prepare(&departure), "Wait", "needs 2");
    }
}

#[test]
fn a_cluster_of_one_or_two_restarts_only_if_downtime_is_allowed_and_the_data_is_kept() {
    for size in [1, 2] {
        let (_fake, _world) = start(size as usize);
        let (mut departure, lenient) = (leaving(Cause::Rollout, size - 1, size), policy(r#"{"allowDowntime":true}"#));
        assert_answer(prepare(&departure), "Blocked", "allowDowntime");
        assert_answer(lenient.prepare(&departure, &mut State::default()), "Go", "no quorum");
        testing::drop_claims(&mut departure);
        assert_answer(lenient.prepare(&departure, &mut State::default()), "Blocked", "come back empty");
        assert_answer(lenient.preview(&departure), "Blocked", "come back empty");
    }
}

#[test]
fn with_no_quorum_only_a_member_that_is_known_to_be_down_goes() {
    let (fake, _world) = start(3);
    let departure = leaving(Cause::Rollout, 2, 3);
    fake.borrow_mut().servers[0].health = Health::Refusing;
    fake.borrow_mut().servers[1].health = Health::Refusing;
    assert_answer(prepare(&crash_looping(departure.clone())), "Wait", "no quorum");
    fake.borrow_mut().servers[2].health = Health::Refusing;
    assert_answer(prepare(&departure), "Wait", "no quorum");
    assert_answer(prepare(&crash_looping(departure)), "Go", "not running");
}

#[test]
fn a_crashed_member_with_no_claim_restarts_with_its_data_or_goes_once_the_others_have_a_quorum() {
    let (fake, _world) = start(3);
    (1..3).for_each(|at| fake.borrow_mut().servers[at].health = Health::Refusing);
    let mut departure = leaving(Cause::Eviction, 2, 3);
    testing::drop_claims(&mut departure);
    testing::crash(&mut departure, "etcd-2");
    assert_answer(prepare(&departure), "Wait", "waiting for it to restart");
    testing::crash_loop(&mut departure, "etcd-2");
    assert_answer(prepare(&departure), "Wait", "no quorum");
    assert_answer(prepare(&Departure { cause: Cause::Rollout, ..departure.clone() }), "Go", "keeps crashing");
    fake.borrow_mut().servers[1].health = Health::Up;
    assert_answer(prepare(&departure), "Go", "2 of 3");
}

#[test]
fn a_proxy_that_answers_for_a_stopped_etcd_does_not_hold_it() {
    let (fake, _world) = start(3);
    fake.borrow_mut().script = Some(("", Response::new(503, "no healthy upstream")));
    let mut departure = crash_looping(leaving(Cause::Rollout, 2, 3));
    let proxy = offramp_sdk::Container { name: "proxy".into(), ..testing::pod("etcd-2").containers.remove(0) };
    departure.pod.containers.push(proxy);
    assert_answer(prepare(&departure), "Wait", "no quorum");
    departure.pod.containers[1].init = true;
    assert_answer(prepare(&departure), "Go", "not running");
}

#[test]
fn pods_of_two_clusters_are_held() {
    let (fake, _world) = start(3);
    fake.borrow_mut().servers[1].foreign = true;
    assert_answer(prepare(&leaving(Cause::Rollout, 2, 3)), "Err", "different etcd clusters");
}

#[test]
fn the_leader_is_chosen_last() {
    let (fake, _world) = start(3);
    fake.borrow_mut().leader = 2;
    let next = |candidates: &[String]| policy("{}").next(&testing::stateful_set("etcd", 3), candidates);
    assert_eq!(next(&["etcd-2".into(), "etcd-1".into(), "etcd-0".into()]), Ok(Choice::Pod("etcd-1".into())));
    assert_eq!(next(&["etcd-2".into()]), Ok(Choice::Pod("etcd-2".into())));
    let busy = offramp_sdk::Workload { in_flight: vec!["etcd-1".into()], ..testing::stateful_set("etcd", 3) };
    assert_answer(policy("{}").next(&busy, &["etcd-2".into()]), "Wait", "waiting for etcd-1");
}

#[test]
fn a_restart_is_over_when_the_member_has_caught_up() {
    let (fake, _world) = start(3);
    let (departure, outcome) = (leaving(Cause::Rollout, 2, 3), Outcome::Replaced(testing::pod("etcd-2")));
    fake.borrow_mut().servers[2].health = Health::Lagging;
    assert_answer(finish(&departure, &outcome), "Wait", "not caught up");
    fake.borrow_mut().servers[2].health = Health::Up;
    assert_eq!(finish(&departure, &outcome), Ok(Conclusion::Done));
}

#[test]
fn a_restart_does_not_wait_for_a_member_that_cannot_recover() {
    let (fake, _world) = start(3);
    fake.borrow_mut().servers[2].health = Health::Refusing;
    let departure = crash_looping(leaving(Cause::Rollout, 2, 3));
    let outcome = Outcome::Replaced(departure.pod.clone());
    let changes: [fn(&mut Workload); 2] = [|set| set.replicas = Some(2), |set| set.outdated.push("etcd-2".into())];
    for change in changes {
        let mut departure = departure.clone();
        change(&mut departure.workload);
        assert_eq!(finish(&departure, &outcome), Ok(Conclusion::Done));
    }
    fake.borrow_mut().servers[2].removed = true;
    assert_eq!(finish(&departure, &outcome), Ok(Conclusion::Done));
}
