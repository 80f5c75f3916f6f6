use super::*;

/// `kafka-2` and `broker-0` share a partition, and both are to restart.
fn rivals() -> (Fake, [Departure; 2]) {
    let mut fake = Fake::new(3);
    fake.add(100, "broker-0");
    fake.topic("orders", 2, &[0, 2, 100]);
    let broker = testing::departure(Cause::Rollout, "broker-0", testing::stateful_set("broker", 1));
    (fake, [broker, leaving(Cause::Rollout, 2, 3)])
}

fn pods_of(departures: &[Departure], with_label: &[&str]) -> Vec<Pod> {
    let pods = departures.iter().flat_map(|departure| departure.workload.pods.clone());
    pods.map(|pod| if with_label.contains(&pod.name.as_str()) { labelled(pod) } else { pod }).collect()
}

#[test]
fn a_pod_goes_only_once_the_other_sets_can_see_its_label() {
    for (with_label, kind, reason) in [(&[][..], "Wait", "`whileLeaving.labels`"), (&["kafka-2"], "Go", "")] {
        let (fake, departures) = rivals();
        let _running = start_with(fake, pods_of(&departures, with_label));
        assert_answer(prepare(&departures[1]), kind, reason);
    }
}

#[test]
fn of_two_that_need_each_other_only_the_first_goes_and_only_after_the_others_go_has_expired() {
    let (fake, departures) = rivals();
    let (_, world) = start_with(fake, pods_of(&departures, &["kafka-2", "broker-0"]));
    let mut states = [State::default(), State::default()];
    let mut ask = |which: usize| policy("{}").prepare(&departures[which], &mut states[which]);
    for _ in 0..2 {
        assert_answer(ask(0), "Wait", "since kafka-2 is leaving too");
        assert_answer(ask(1), "Wait", "since broker-0 is leaving too");
        world.advance(Duration::from_secs(45));
    }
    assert_answer(ask(0), "Go", "");
    assert_answer(ask(1), "Wait", "since broker-0 is leaving too");
}

#[test]
fn the_first_still_minds_one_that_has_begun_to_stop() {
    let (fake, departures) = rivals();
    let mut pods = pods_of(&departures, &["kafka-2", "broker-0"]);
    pods[3].terminating = true;
    let _running = start_with(fake, pods);
    let mut state = State { labelled_at: Some(0), ..State::default() };
    assert_answer(policy("{}").prepare(&departures[0], &mut state), "Wait", "since kafka-2 is leaving too");
}

#[test]
fn two_that_share_nothing_go_together() {
    let (mut fake, departures) = rivals();
    fake.topics[0] = fake.topic("apart", 2, &[0, 1, 100]).clone();
    let _running = start_with(fake, pods_of(&departures, &["kafka-2", "broker-0"]));
    departures.iter().for_each(|departure| assert_answer(prepare(departure), "Go", ""));
}

#[test]
fn no_replica_moves_to_a_broker_that_is_leaving_too() {
    for (with_label, taker) in [(&["kafka-3"][..], 100), (&["kafka-3", "broker-0"], 2)] {
        let mut fake = Fake::new(4);
        fake.add(100, "broker-0");
        fake.topic("orders", 2, &[0, 1, 3]);
        fake.topic("load", 1, &[2]);
        let broker = testing::departure(Cause::ScaleDown, "broker-0", testing::stateful_set("broker", 1));
        let departures = [broker, leaving(Cause::ScaleDown, 3, 4)];
        let ((fake, world), mut state) = (start_with(fake, pods_of(&departures, with_label)), State::default());
        for _ in 0..2 {
            world.advance(Duration::from_secs(2));
            policy("{}").prepare(&departures[1], &mut state).unwrap();
        }
        fake.borrow_mut().complete_moves();
        assert_eq!(fake.borrow().replicas()[0], [0, 1, taker]);
    }
}

#[test]
fn pods_that_work_but_are_all_unready_go_in_turn() {
    let (_, world) = start(three());
    let ask = |ordinal| {
        let mut departure = Departure { since: testing::START, ..leaving(Cause::Rollout, ordinal, 3) };
        let workload = &mut departure.workload;
        workload.in_flight = workload.pods.iter().map(|pod| pod.name.clone()).collect();
        workload.pods.iter_mut().chain([&mut departure.pod]).for_each(|pod| pod.ready = false);
        prepare(&departure)
    };
    assert_answer(ask(0), "Wait", "is leaving too");
    world.advance(Duration::from_secs(50));
    for (ordinal, kind) in [(0, "Go"), (1, "Wait"), (2, "Wait")] {
        assert_answer(ask(ordinal), kind, "");
    }
}

#[test]
fn a_node_of_a_set_that_the_policy_does_not_show_is_not_counted_on() {
    let (fake, departures) = rivals();
    let running = start(fake);
    departures.iter().for_each(|departure| assert_answer(prepare(departure), "Wait", "`allow.companions.cluster`"));
    drop(running);

    for (host, kind) in [("broker-0.headless.default.svc", "Wait"), ("broker-0.headless.elsewhere.svc", "Go")] {
        let (mut fake, departures) = rivals();
        fake.node(100).host = host.into();
        let _running = start_with(fake, pods_of(&departures[1..], &["kafka-2"]));
        assert_answer(prepare(&departures[1]), kind, "");
    }
}
