use super::*;

fn allowing_downtime(departure: &Departure) -> Result<Verdict> {
    policy(r#"{"allowDowntime":true}"#).prepare(departure, &mut State::default())
}

fn after_restart(departure: &Departure) -> Result<Conclusion> {
    policy("{}").finish(departure, &Outcome::Replaced(departure.pod.clone()), &mut State::default())
}

#[test]
fn a_broker_stays_while_a_partition_needs_it() {
    let (fake, _world) = start(three());
    let departure = leaving(Cause::Eviction, 2, 3);
    assert_answer(prepare(&departure), "Go", "can spare node 2");
    for in_sync in [vec![0, 2], vec![2], vec![0]] {
        fake.borrow_mut().topics[0].in_sync = in_sync;
        assert_answer(prepare(&departure), "Wait", "without broker 2, orders-0 would have");
        assert_answer(allowing_downtime(&departure), "Wait", "needs 2");
    }
    fake.borrow_mut().topics[0].in_sync = vec![0, 1];
    assert_answer(prepare(&departure), "Go", "");
    assert_eq!(fake.borrow().changes, [""; 0]);
}

#[test]
fn each_topic_has_its_own_minimum_and_only_the_brokers_own_count() {
    let mut fake = Fake::new(4);
    fake.topic("loose", 1, &[0, 1, 3]).in_sync = vec![0, 3];
    fake.topic("elsewhere", 2, &[0, 1, 2]).in_sync = vec![0];
    let (fake, _world) = start(fake);
    assert_answer(prepare(&leaving(Cause::Rollout, 3, 4)), "Go", "");
    fake.borrow_mut().topic("strict", 3, &[0, 1, 2, 3]).in_sync = vec![0, 1, 3];
    assert_answer(
        prepare(&leaving(Cause::Rollout, 3, 4)),
        "Wait",
        "strict-0 would have 2 replicas in sync and needs 3",
    );
}

#[test]
fn a_replica_that_kafka_still_lists_in_sync_is_not_counted_if_it_is_going_or_gone() {
    let doubts: [fn(&mut Fake, &mut Workload); 6] = [
        |fake, _| fake.node(3).lag = 3000,
        |_, set| set.pods[3].terminating = true,
        |_, set| set.pods[3].containers[0].state = ContainerState::Waiting("CrashLoopBackOff".into()),
        |_, set| drop(set.pods.remove(3)),
        |_, set| set.in_flight.push("kafka-3".into()),
        |fake, set| {
            fake.node(3).listens = false;
            set.pods[3].containers[0].state = ContainerState::Running(Some(testing::START));
        },
    ];
    for doubt in doubts {
        let (mut fake, mut departure) = (Fake::new(5), leaving(Cause::Rollout, 4, 5));
        fake.topic("orders", 2, &[2, 3, 4]);
        doubt(&mut fake, &mut departure.workload);
        let _running = start(fake);
        assert_answer(prepare(&departure), "Wait", "would have 1 replicas in sync");
    }
}

#[test]
fn a_partition_that_can_never_spare_a_replica_takes_a_setting() {
    let (fake, _world) = start(three());
    let departure = leaving(Cause::Rollout, 2, 3);
    fake.borrow_mut().topic("pair", 2, &[1, 2]);
    fake.borrow_mut().topic("single", 1, &[2]);
    assert_answer(prepare(&departure), "Blocked", "pair-0 has 2 replicas and a min.insync.replicas of 2");
    assert_answer(allowing_downtime(&departure), "Go", "pair-0 has no replica to spare (one of 2");
    fake.borrow_mut().topics[1].in_sync = vec![2];
    assert_answer(allowing_downtime(&departure), "Wait", "pair-0");
}

#[test]
fn downtime_is_no_licence_to_lose_the_data_of_a_pod_with_no_claim() {
    for (size, replicas, kind, reason) in [
        (3, &[0, 1][..], "Go", ""),
        (3, &[0], "Blocked", "the only replica of orders-0"),
        (2, &[0, 1], "Blocked", "a quorum of 2 needs its metadata"),
    ] {
        let (mut fake, mut departure) = (Fake::new(size), leaving(Cause::Eviction, 0, size as u32));
        fake.topic("orders", 1, replicas);
        testing::drop_claims(&mut departure);
        let _running = start(fake);
        assert_answer(allowing_downtime(&departure), kind, reason);
    }
}

#[test]
fn a_crashed_broker_with_no_claim_restarts_with_its_data_or_goes_once_another_has_it() {
    let mut fake = Fake::new(4);
    fake.topic("orders", 1, &[0, 3]);
    fake.stop(3);
    fake.topics[0].in_sync = vec![3];
    let (fake, _world) = start(fake);
    let mut departure = leaving(Cause::Eviction, 3, 4);
    testing::drop_claims(&mut departure);
    assert_answer(prepare(&departure), "Wait", "no other broker has orders-0 in sync");
    testing::crash(&mut departure, "kafka-3");
    assert_answer(prepare(&departure), "Wait", "waiting for it to restart");
    testing::crash_loop(&mut departure, "kafka-3");
    assert_answer(prepare(&departure), "Wait", "no other broker has orders-0 in sync");
    assert_answer(prepare(&Departure { cause: Cause::Rollout, ..departure.clone() }), "Go", "keeps crashing");
    fake.borrow_mut().topics[0].in_sync = vec![0];
    assert_answer(prepare(&departure), "Go", "");
}

#[test]
fn a_fenced_broker_goes_whatever_its_partitions_lack() {
    let mut fake = Fake::new(4);
    fake.topic("orders", 2, &[0, 3]);
    fake.stop(3);
    let _running = start(fake);
    assert_answer(prepare(&leaving(Cause::Rollout, 3, 4)), "Go", "");
}

#[test]
fn a_voter_stays_unless_a_majority_of_the_others_has_caught_up() {
    for (size, behind, kind) in [(3, 0, "Go"), (3, 1, "Wait"), (4, 1, "Wait"), (5, 1, "Go"), (5, 2, "Wait")] {
        let mut fake = Fake::new(size);
        fake.nodes.iter_mut().for_each(|node| node.is_voter = true);
        (1..=behind).for_each(|id| fake.node(id).lag = 2001);
        let _running = start(fake);
        assert_answer(allowing_downtime(&leaving(Cause::Rollout, size as u32 - 1, size as u32)), kind, "quorum");
    }
}

#[test]
fn a_quorum_of_one_or_two_takes_the_same_setting() {
    for size in [1, 2] {
        let _running = start(Fake::new(size));
        assert_answer(prepare(&leaving(Cause::Rollout, 0, size as u32)), "Blocked", "run three controllers");
        assert_answer(allowing_downtime(&leaving(Cause::Rollout, 0, size as u32)), "Go", "no voter to spare");
    }
}

#[test]
fn a_node_that_does_not_work_goes_first_and_the_leader_last() {
    let (fake, _world) = start(Fake { leader: 2, ..three() });
    let next = |ordinals: &[u32]| {
        let candidates: Vec<_> = ordinals.iter().map(|ordinal| format!("kafka-{ordinal}")).collect();
        policy("{}").next(&testing::stateful_set("kafka", 3), &candidates)
    };
    assert_answer(next(&[0, 1, 2]), "Pod", "kafka-1");
    assert_answer(next(&[0, 2]), "Pod", "kafka-0");
    assert_answer(next(&[2]), "Pod", "kafka-2");
    let busy = offramp_sdk::Workload { in_flight: vec!["kafka-1".into()], ..testing::stateful_set("kafka", 3) };
    assert_answer(policy("{}").next(&busy, &["kafka-2".into()]), "Wait", "waiting for kafka-1");
    fake.borrow_mut().stop(0);
    assert_answer(next(&[0, 1, 2]), "Pod", "kafka-0");
    (1..3).for_each(|id| fake.borrow_mut().stop(id));
    assert_answer(next(&[0, 1, 2]), "Wait", "refused");
}

#[test]
fn a_restart_ends_when_the_node_has_caught_up_and_then_it_leads_again() {
    let (fake, _world) = start(three());
    let departure = leaving(Cause::Rollout, 2, 3);
    fake.borrow_mut().topic("own", 2, &[2, 1, 0]);
    fake.borrow_mut().topic("offline", 1, &[1, 2]).in_sync.clear();
    fake.borrow_mut().stop(2);
    assert_answer(after_restart(&departure), "Wait", "not yet caught up with the quorum");
    fake.borrow_mut().node(2).lag = 0;
    assert_answer(after_restart(&departure), "Wait", "not yet come back");
    fake.borrow_mut().node(2).fenced = false;
    assert_answer(after_restart(&departure), "Wait", "catching up with orders-0 (one of 2");
    fake.borrow_mut().topics[..2].iter_mut().for_each(|topic| topic.in_sync.push(2));
    assert_answer(after_restart(&departure), "Done", "");
    assert_eq!(fake.borrow().changes, ["elect own"]);
}

#[test]
fn a_restart_does_not_wait_for_what_needs_another_departure() {
    let (fake, _world) = start(three());
    (0..3).for_each(|id| fake.borrow_mut().stop(id));
    let departure = leaving(Cause::Rollout, 2, 3);
    assert_answer(after_restart(&departure), "Wait", "");
    let changes: [fn(&mut Workload); 3] =
        [|set| set.outdated.push("kafka-2".into()), |set| set.replicas = Some(2), |set| set.pods[0].ready = false];
    for change in changes {
        let mut departure = departure.clone();
        change(&mut departure.workload);
        assert_answer(after_restart(&departure), "Done", "");
    }
}
