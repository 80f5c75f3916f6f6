use super::*;

/// One departure, with its state stored as the host stores it.
struct Run {
    fake: Shared,
    world: Entered,
    policy: Kafka,
    departure: Departure,
    state: String,
}

impl Run {
    /// The last broker leaves.
    fn new(fake: Fake, settings: &str) -> Self {
        let size = fake.nodes.len() as u32;
        let (fake, world) = start(fake);
        Self {
            fake,
            world,
            policy: policy(settings),
            departure: leaving(Cause::ScaleDown, size - 1, size),
            state: "{}".into(),
        }
    }

    fn call<T>(&mut self, question: impl FnOnce(&Kafka, &Departure, &mut State) -> T) -> T {
        self.world.advance(Duration::from_secs(2));
        let mut state = serde_json::from_str(&self.state).unwrap();
        let answer = question(&self.policy, &self.departure, &mut state);
        self.state = serde_json::to_string(&state).unwrap();
        assert!(self.state.len() <= 4096);
        answer
    }

    /// Asks twice, which is enough to start a batch.
    fn prepare(&mut self) -> Result<Verdict> {
        self.call(Kafka::prepare).ok();
        self.call(Kafka::prepare)
    }

    fn finish(&mut self, outcome: &Outcome) -> Result<Conclusion> {
        self.call(|policy, departure, state| policy.finish(departure, outcome, state))
    }

    fn drain(&mut self) {
        let has_gone = (0..50).any(|_| {
            self.fake.borrow_mut().complete_moves();
            matches!(self.prepare(), Ok(Verdict::Go(_)))
        });
        assert!(has_gone, "{:?}", self.prepare());
    }

    fn conclude(&mut self, outcome: &Outcome) {
        let is_done = (0..50).any(|_| {
            let answer = self.finish(outcome);
            self.fake.borrow_mut().complete_moves();
            answer == Ok(Conclusion::Done)
        });
        assert!(is_done, "{:?}", self.finish(outcome));
    }

    fn scale_back_up(&mut self) {
        self.departure.workload.replicas = Some(self.departure.workload.pods.len() as u32);
    }

    fn remove_pod(&mut self) {
        self.fake.borrow_mut().stop(self.departure.workload.pods.pop().unwrap().ordinal.unwrap() as i32);
    }

    fn changes(&self) -> Vec<String> {
        std::mem::take(&mut self.fake.borrow_mut().changes)
    }
}

fn four() -> Fake {
    let mut fake = Fake::new(4);
    for (name, replicas) in [("a", [3, 0, 1]), ("b", [1, 3, 2]), ("c", [2, 0, 3]), ("d", [0, 1, 2])] {
        fake.topic(name, 2, &replicas);
    }
    fake
}

#[test]
fn replicas_move_in_batches_and_the_pod_goes_after_the_last() {
    let mut run = Run::new(four(), r#"{"maxMoves":2}"#);
    assert_answer(run.prepare(), "Wait", "moving 3 replicas off broker 3");
    assert_answer(run.prepare(), "Wait", "a-0 is being copied (one of 2");
    assert_eq!(run.changes(), ["move a to [2, 0, 1]", "move b to [1, 0, 2]"]);
    run.fake.borrow_mut().complete_moves();
    assert_answer(run.prepare(), "Wait", "done: 2, total: 3");
    assert_eq!(run.changes(), ["move c to [2, 0, 1]"]);
    run.fake.borrow_mut().complete_moves();
    assert_answer(run.prepare(), "Go", "no replicas");
    assert_eq!(run.changes(), [""; 0]);
}

#[test]
fn a_replica_goes_to_a_rack_of_its_own_and_then_to_the_emptiest_broker() {
    let mut fake = Fake::new(5);
    fake.nodes.iter_mut().zip(["x", "x", "y", "y", "y"]).for_each(|(node, rack)| node.rack = Some(rack));
    fake.topic("a", 1, &[0, 4]);
    fake.topic("b", 1, &[0, 4]);
    fake.topic("c", 1, &[2, 3]);
    let mut run = Run::new(fake, "{}");
    run.prepare().unwrap();
    assert_eq!(run.changes(), ["move a to [0, 2]", "move b to [0, 3]"]);
}

#[test]
fn no_replica_goes_to_a_broker_that_is_leaving_too_or_down() {
    let mut fake = Fake::new(5);
    fake.topic("a", 1, &[0, 1, 4]);
    fake.topic("b", 1, &[2]);
    fake.node(2).lag = 5000;
    let mut run = Run::new(fake, "{}");
    run.departure.workload.replicas = Some(3);
    assert_answer(run.prepare(), "Wait", "broker 2 is to take a-0, but is down");
    run.fake.borrow_mut().node(2).lag = 0;
    run.prepare().unwrap();
    assert_eq!(run.changes(), ["move a to [0, 1, 2]"]);
    run.fake.borrow_mut().stop(2);
    assert_answer(run.prepare(), "Wait", "waiting for broker 2, which is down");
}

#[test]
fn what_could_never_finish_is_blocked_before_anything_moves() {
    type Obstacle = fn(&mut Fake);
    let obstacles: [(Obstacle, &str); 4] = [
        (
            |fake| fake.topic("wide", 2, &[0, 1, 2, 3]).minimum = 3,
            "wide-0 has 4 replicas, and only 3 brokers would stay",
        ),
        (|fake| fake.topic("single", 1, &[3]).in_sync.clear(), "single-0 has no leader"),
        (|fake| (fake.node(3).is_voter, fake.is_static) = (true, true), "static quorum"),
        (|fake| (1..4).for_each(|id| fake.node(id).is_voter = id == 3), "one of its two voters"),
    ];
    for (obstacle, reason) in obstacles {
        let mut fake = four();
        obstacle(&mut fake);
        let mut run = Run::new(fake, r#"{"allowDowntime":true}"#);
        assert_answer(run.prepare(), "Blocked", reason);
        assert_eq!(run.changes(), [""; 0]);
    }
}

#[test]
fn metadata_that_lags_behind_a_finished_move_adds_no_replica() {
    let mut fake = Fake::new(5);
    fake.topic("a", 2, &[0, 1, 4]);
    let mut run = Run::new(fake, "{}");
    run.prepare().unwrap();
    run.changes();
    let in_mid_move = run.fake.borrow().topics.clone();
    run.fake.borrow_mut().complete_moves();
    run.fake.borrow_mut().stale = Some(in_mid_move);
    assert_answer(run.call(Kafka::prepare), "Wait", "");
    run.fake.borrow_mut().stale = None;
    assert_answer(run.call(Kafka::prepare), "Go", "");
    assert_eq!(run.changes(), [""; 0]);
}

#[test]
fn a_voter_stays_until_the_quorum_can_spare_it_and_is_removed_once_it_has_gone() {
    let mut run = Run::new(four(), "{}");
    run.fake.borrow_mut().node(3).is_voter = true;
    run.drain();
    run.fake.borrow_mut().node(1).lag = 5000;
    assert_answer(run.prepare(), "Wait", "2 of 4 voters");
    run.changes();
    assert_answer(run.finish(&Outcome::Left), "Wait", "has not yet stopped");
    run.remove_pod();
    run.state = "{}".into();
    run.conclude(&Outcome::Left);
    assert_eq!(run.changes(), ["remove voter 3", "unregister 3"]);
}

#[test]
fn a_topic_that_is_made_after_the_go_is_moved_too_and_a_lost_pod_is_left_alone() {
    let mut run = Run::new(four(), "{}");
    run.drain();
    run.changes();
    run.fake.borrow_mut().topic("late", 2, &[0, 3, 1]);
    run.remove_pod();
    run.conclude(&Outcome::Lost);
    assert_eq!(run.changes(), [""; 0]);
    run.conclude(&Outcome::Left);
    assert_eq!(run.changes(), ["unregister 3", "move late to [0, 2, 1]"]);
}

#[test]
fn a_broker_that_has_gone_with_a_partitions_only_replica_stays_registered() {
    let mut run = Run::new(Fake::new(4), "{}");
    run.drain();
    run.fake.borrow_mut().topic("late", 1, &[3]);
    run.remove_pod();
    assert_answer(run.finish(&Outcome::Left), "Blocked", "late-0 has no leader");
    assert_eq!(run.changes(), [""; 0]);
}

#[test]
fn an_undo_cancels_what_is_moving_and_brings_back_what_has_moved() {
    let (before, mut run) = (four().replicas(), Run::new(four(), r#"{"maxMoves":2}"#));
    run.prepare().unwrap();
    run.fake.borrow_mut().complete_moves();
    run.prepare().unwrap();
    run.changes();
    run.scale_back_up();
    run.conclude(&Outcome::CalledOff);
    assert_eq!(run.changes(), ["cancel c", "move a to [3, 0, 1]", "move b to [1, 3, 2]"]);
    assert_eq!(run.fake.borrow().replicas(), before);
}

#[test]
fn an_undo_with_no_state_still_cancels_and_spares_other_peoples_moves() {
    let mut run = Run::new(four(), "{}");
    run.prepare().unwrap();
    run.changes();
    run.fake.borrow_mut().topics[3].target = Some(vec![0, 1, 3]);
    run.state = "{}".into();
    run.scale_back_up();
    run.conclude(&Outcome::CalledOff);
    assert_eq!(run.changes(), ["cancel a", "cancel b", "cancel c"]);
}

#[test]
fn a_set_that_grows_again_keeps_its_node_and_gives_it_back_its_replicas_once_it_is_up() {
    let mut run = Run::new(four(), "{}");
    run.drain();
    run.changes();
    run.scale_back_up();
    run.remove_pod();
    assert_answer(run.finish(&Outcome::Left), "Wait", "must be up to take its replicas back");
    assert_eq!(run.changes(), [""; 0]);
    let pod = testing::pod("kafka-3");
    run.departure.workload.pods.push(pod.clone());
    run.fake.borrow_mut().nodes[3] = four().nodes.remove(3);
    run.conclude(&Outcome::Replaced(pod));
    assert_eq!(run.fake.borrow().replicas(), four().replicas());
}

#[test]
fn a_second_scale_down_cancels_the_moves_of_an_undo() {
    let mut fake = Fake::new(4);
    fake.topic("a", 2, &[0, 1, 2]).target = Some(vec![0, 1, 3]);
    let mut run = Run::new(fake, "{}");
    assert_answer(run.prepare(), "Go", "");
    assert_eq!(run.changes(), ["cancel a"]);
}

#[test]
fn a_large_broker_is_emptied_and_700_of_its_replicas_can_come_back() {
    let mut fake = Fake::new(6);
    (0..1000).for_each(|n| fake.topic(&format!("topic-{n}"), 1, &[n % 5, 5]).minimum = 2);
    let mut run = Run::new(fake, r#"{"maxMoves":1000}"#);
    run.drain();
    run.scale_back_up();
    run.conclude(&Outcome::CalledOff);
    let back = run.fake.borrow().replicas().iter().filter(|replicas| replicas.contains(&5)).count();
    assert!((700..1000).contains(&back), "{back}");
}

#[test]
fn a_scale_to_zero_goes_unless_the_cluster_has_brokers_elsewhere() {
    let mut run = Run::new(four(), "{}");
    run.departure.workload.replicas = Some(0);
    assert_answer(run.prepare(), "Go", "every broker is being deleted");
    assert_answer(run.finish(&Outcome::Left), "Done", "");
    run.fake.borrow_mut().add(100, "broker-0");
    assert_answer(run.prepare(), "Blocked", "only 1 brokers would stay");
    (0..4).for_each(|id| run.fake.borrow_mut().stop(id));
    assert_answer(run.prepare(), "Wait", "refused");
    assert_eq!(run.changes(), [""; 0]);
}

/// Five brokers, of which the last has a replica. The first two are the ones that could take it.
fn with_cordons(cordons: &[(i32, &[bool])]) -> Run {
    let mut fake = Fake { has_cordons: true, ..Fake::new(5) };
    fake.topic("orders", 2, &[2, 3, 4]);
    cordons.iter().for_each(|(id, of_each)| fake.node(*id).cordons = of_each.to_vec());
    Run::new(fake, "{}")
}

#[test]
fn a_broker_takes_no_replica_if_all_its_log_directories_are_cordoned() {
    for (first, taker) in [(&[true, true][..], 1), (&[true, false], 0), (&[false], 0)] {
        let mut run = with_cordons(&[(0, first), (4, &[true])]);
        run.drain();
        assert_eq!(run.fake.borrow().replicas(), [[2, 3, taker]]);
    }
}

#[test]
fn a_cordon_that_stops_a_move_is_named_with_its_fix() {
    assert_answer(with_cordons(&[(0, &[true]), (1, &[true])]).prepare(), "Blocked", "cordoned.log.dirs on broker 0");
    let mut run = with_cordons(&[(3, &[true])]);
    assert_answer(run.prepare(), "Blocked", "broker 3 is cordoned; clear cordoned.log.dirs");
    run.fake.borrow_mut().node(3).cordons = vec![false];
    run.drain();
}
