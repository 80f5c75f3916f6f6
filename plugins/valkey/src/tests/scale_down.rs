use offramp_sdk::Pod;

use super::fake::Fake;
use super::*;

const NO_MINIMUM: &str = r#"{"minReplicas":0}"#;

#[track_caller]
fn assert_gone(fake: &Fake, gone: usize, keys: usize) {
    assert_eq!((fake.slots_of(gone), fake.reachable_keys()), (0, keys));
    for (_, server) in fake.servers.iter().enumerate().filter(|(at, _)| *at != gone) {
        assert!(!server.knows.contains(&gone) && server.migrating.is_empty() && server.importing.is_empty());
    }
}

/// Calls a scale-down off, and asks until that is over.
fn call_off(mut departure: Departure, state: &mut State) {
    departure.workload.replicas = Some(departure.workload.pods.len() as u32);
    assert!((0..10).any(|_| policy("{}").finish(&departure, &Outcome::CalledOff, state) == Ok(Conclusion::Done)));
}

#[test]
fn a_shard_that_goes_shares_out_its_slots_and_is_forgotten() {
    let (fake, _world) = start(&[None; 4], 6);
    assert_answer(settled(&leaving(Cause::ScaleDown, 3, 4)), "Go", "forgotten");
    assert_gone(&fake.borrow(), 3, 24);
    assert_eq!([0, 1, 2].map(|at| fake.borrow().slots_of(at)), [8, 8, 8]);
}

#[test]
fn a_removal_that_is_cut_short_at_any_command_resumes_with_no_state_and_loses_no_key() {
    for cut in 0.. {
        let (fake, _world) = start(&[None; 3], 4);
        fake.borrow_mut().cut_after = Some(cut);
        let (departure, mut state) = (leaving(Cause::ScaleDown, 2, 3), State::default());
        while fake.borrow().cut_after.is_some() {
            if let Ok(Verdict::Go(_)) = policy("{}").prepare(&departure, &mut state) {
                assert!(cut > 50);
                assert_gone(&fake.borrow(), 2, 12);
                if fake.borrow().cut_after.is_some() {
                    return;
                }
            }
        }
        assert_answer(settled(&departure), "Go", "");
        assert_gone(&fake.borrow(), 2, 12);
    }
}

#[test]
fn a_long_move_stays_within_one_calls_allowance_and_shows_progress() {
    let (fake, _world) = start(&[None; 2], 1000);
    fake.borrow_mut().servers[1].keys.extend((0..150_000).map(|n| (1500, n.to_string())));
    let (departure, mut state) = (leaving(Cause::ScaleDown, 1, 2), State::default());
    let mut progress = Vec::new();
    while let Verdict::Wait(wait) = policy("{}").prepare(&departure, &mut state).unwrap() {
        assert!(std::mem::take(&mut fake.borrow_mut().commands) < 2100 && progress.len() < 20);
        progress.extend(wait.progress.map(|progress| (progress.done, progress.total)));
    }
    assert!(progress.len() > 2 && progress.is_sorted() && progress.ends_with(&[(1000, 1000)]), "{progress:?}");
    assert_gone(&fake.borrow(), 1, 152_000);
}

#[test]
fn a_shard_that_keeps_a_pod_fails_over_and_moves_no_slot() {
    let (fake, _world) = start(&[None, Some(2), None], 2);
    assert_answer(settle(&policy(NO_MINIMUM), &leaving(Cause::ScaleDown, 2, 3), &mut State::default()), "Go", "");
    assert_gone(&fake.borrow(), 2, 4);
    assert_eq!(fake.borrow().changes[..2], ["1 CLUSTER FAILOVER", "2 CLUSTER RESET SOFT"]);
}

#[test]
fn slots_go_only_to_shards_that_stay_and_a_leaving_replica_is_pointed_elsewhere() {
    let (fake, _world) = start(&[None, None, Some(3), None], 2);
    let mut departure = leaving(Cause::ScaleDown, 3, 4);
    departure.workload.replicas = Some(1);
    assert_answer(settled(&departure), "Go", "");
    assert_gone(&fake.borrow(), 3, 6);
    assert_eq!((fake.borrow().slots_of(0), fake.borrow().servers[2].primary), (4, Some(0)));
}

#[test]
fn a_slot_is_not_handed_over_while_its_keys_cannot_be_moved() {
    for (script, kind, reason) in [
        (("MIGRATE", "-IOERR error or timeout\r\n"), "Err", "IOERR"),
        (("CLUSTER GETKEYSINSLOT", "+OK\r\n"), "Err", "did not list"),
        (("INFO", "$10\r\ndb1:keys=1\r\n"), "Blocked", "db1"),
        (("CLUSTER INFO", "+cluster_state:fail\r\n"), "Wait", "cluster is down"),
    ] {
        let (fake, _world) = start(&[None; 2], 2);
        fake.borrow_mut().script = Some((script.0, script.1.into()));
        assert_answer(settled(&leaving(Cause::ScaleDown, 1, 2)), kind, reason);
        assert_eq!(fake.borrow().slots_of(1), 2);
    }
}

#[test]
fn nothing_changes_while_a_pod_that_stays_is_down_or_missing() {
    let (fake, _world) = start(PAIRS, 2);
    let mut departure = leaving(Cause::ScaleDown, 3, 4);
    fake.borrow_mut().servers[1].down = true;
    assert_answer(settled(&departure), "Wait", "valkey-1 does not answer");
    departure.workload.pods.remove(1);
    assert_answer(settled(&departure), "Wait", "missing");
    assert!(fake.borrow().changes.is_empty());
}

#[test]
fn a_dead_primary_with_slots_is_never_forgotten() {
    let (fake, _world) = start(&[None; 3], 2);
    fake.borrow_mut().servers[2].down = true;
    fake.borrow_mut().servers[2].failed = true;
    assert_answer(settled(&leaving(Cause::ScaleDown, 2, 3)), "Wait", "must come back");
    assert!(fake.borrow().changes.is_empty());
}

#[test]
fn a_dead_replica_is_forgotten_once_it_is_marked_failed_and_can_be_told_apart() {
    let (fake, _world) = start(PAIRS, 2);
    let departure = leaving(Cause::ScaleDown, 3, 4);
    fake.borrow_mut().servers[3].down = true;
    assert_answer(settled(&departure), "Wait", "still counts on it");
    fake.borrow_mut().servers[3].failed = true;
    let mut moved = departure.clone();
    moved.pod.ips = vec!["10.0.0.9".into()];
    moved.workload.pods[3] = moved.pod.clone();
    assert_answer(settled(&moved), "Blocked", "CLUSTER FORGET");
    assert_answer(settle(&policy(NO_MINIMUM), &departure, &mut State::default()), "Go", "");
    assert_gone(&fake.borrow(), 3, 4);
}

/// The highest pod is Pending in a set with no claims. It keeps its address, by which its predecessor is known.
fn pending_without_claims(size: u32) -> Departure {
    let mut departure = leaving(Cause::ScaleDown, size - 1, size);
    let Pod { name, ips, .. } = departure.pod.clone();
    testing::drop_claims(&mut departure);
    testing::unschedule(&mut departure, &name);
    departure.workload.pods[size as usize - 1].ips.clone_from(&ips);
    departure.pod.ips = ips;
    departure
}

#[test]
fn a_pending_pod_with_no_claims_goes_from_a_cluster_that_was_never_formed() {
    let (fake, _world) = start(&[None; 3], 0);
    for (at, server) in fake.borrow_mut().servers.iter_mut().enumerate() {
        server.knows.retain(|known| *known == at);
        server.down = at == 2;
    }
    let mut departure = pending_without_claims(3);
    assert_answer(prepare(&departure), "Go", "no other node knows it");
    departure.pod.claims.push("shared".into());
    assert_answer(prepare(&departure), "Wait", "no other pod has slots");
}

#[test]
fn a_pending_pod_with_no_claims_is_held_by_its_predecessors_slots() {
    let (fake, _world) = start(&[None; 3], 2);
    fake.borrow_mut().servers[2].down = true;
    fake.borrow_mut().servers[2].failed = true;
    assert_answer(settled(&pending_without_claims(3)), "Wait", "must come back");
}

#[test]
fn a_pending_pod_with_no_claims_goes_once_its_predecessor_is_forgotten() {
    let (fake, _world) = start(PAIRS, 2);
    fake.borrow_mut().servers[3].down = true;
    fake.borrow_mut().servers[3].failed = true;
    let (departure, mut state) = (pending_without_claims(4), State::default());
    assert_answer(settle(&policy(NO_MINIMUM), &departure, &mut state), "Go", "");
    assert_gone(&fake.borrow(), 3, 4);
    call_off(departure, &mut state);
}

#[test]
fn the_scale_down_of_a_pod_that_never_ran_leaves_nothing_to_undo() {
    let (fake, _world) = start(PAIRS, 2);
    let mut departure = Departure { never_ran: true, ..leaving(Cause::ScaleDown, 3, 4) };
    departure.workload.replicas = Some(4);
    for outcome in [Outcome::CalledOff, Outcome::Left, Outcome::Lost, Outcome::Replaced(testing::pod("valkey-3"))] {
        assert_eq!(policy("{}").finish(&departure, &outcome, &mut State::default()), Ok(Conclusion::Done));
    }
    assert_eq!(fake.borrow().commands, 0);
}

#[test]
fn calling_off_closes_the_open_slot_and_moves_no_more() {
    let (fake, _world) = start(&[None; 2], 3);
    fake.borrow_mut().script = Some(("MIGRATE", "-IOERR\r\n".into()));
    let (departure, mut state) = (leaving(Cause::ScaleDown, 1, 2), State::default());
    assert_answer(settle(&policy("{}"), &departure, &mut state), "Err", "IOERR");
    fake.borrow_mut().script = None;
    call_off(departure, &mut state);
    let fake = fake.borrow();
    assert_eq!((fake.slots_of(1), fake.reachable_keys(), fake.servers[1].migrating.len()), (2, 6, 0));
}

#[test]
fn calling_off_brings_a_forgotten_replica_back_to_its_primary() {
    let (fake, _world) = start(PAIRS, 2);
    let (departure, mut state) = (leaving(Cause::ScaleDown, 3, 4), State::default());
    assert_answer(settle(&policy(NO_MINIMUM), &departure, &mut state), "Go", "");
    call_off(departure, &mut state);
    assert!(fake.borrow().servers.iter().all(|server| server.knows.len() == 4));
    assert_eq!(fake.borrow().servers[3].primary, Some(2));
}

#[test]
fn the_last_slot_is_announced_to_bystanders_then_to_the_target_then_to_the_source() {
    let (fake, _world) = start(&[None; 3], 1);
    assert_answer(settled(&leaving(Cause::ScaleDown, 2, 3)), "Go", "");
    let changes = &fake.borrow().changes;
    let told: Vec<&str> = changes.iter().filter(|change| change.contains("NODE")).map(|change| &change[..1]).collect();
    assert_eq!(told, ["1", "0", "2"]);
}

#[test]
fn the_last_slot_stays_until_every_node_has_heard_of_the_others() {
    let (fake, _world) = start(&[None, Some(0), None], 3);
    let view = fake.borrow().view(1);
    fake.borrow_mut().servers[1].stale_view = Some(view);
    assert_answer(settled(&leaving(Cause::ScaleDown, 2, 3)), "Wait", "valkey-1 has not yet heard");
    assert_eq!(fake.borrow().slots_of(2), 1);
}

#[test]
fn a_shard_keeps_its_last_replica_but_a_whole_shard_may_go() {
    let careful = policy("{}");
    // The primaries come first, as `valkey-cli --cluster create` lays them out; then after a failover.
    for layout in [[None, None, Some(0), Some(1)], [None, Some(3), Some(0), None]] {
        let (fake, _world) = start(&layout, 2);
        let departure = leaving(Cause::ScaleDown, 3, 4);
        assert_answer(settle(&careful, &departure, &mut State::default()), "Blocked", "left with 0 replicas");
        assert!(fake.borrow().changes.is_empty());
        assert_answer(settle(&policy(NO_MINIMUM), &departure, &mut State::default()), "Go", "");
    }

    let (_fake, _world) = start(PAIRS, 2);
    let mut departure = leaving(Cause::ScaleDown, 3, 4);
    departure.workload.replicas = Some(2);
    assert_answer(settle(&careful, &departure, &mut State::default()), "Go", "");
    assert_answer(settle(&careful, &leaving(Cause::ScaleDown, 2, 3), &mut State::default()), "Go", "");
}

#[test]
fn a_shard_keeps_its_last_replica_though_that_is_down() {
    let (fake, _world) = start(PAIRS, 2);
    fake.borrow_mut().servers[3].down = true;
    fake.borrow_mut().servers[3].failed = true;
    assert_answer(settled(&leaving(Cause::ScaleDown, 3, 4)), "Blocked", "left with 0 replicas");
    assert!(fake.borrow().changes.is_empty());
}

#[test]
fn a_set_is_destroyed_only_if_it_is_the_whole_cluster() {
    let (fake, _world) = start(PAIRS, 2);
    assert_answer(prepare(&leaving(Cause::ScaleDown, 0, 4)), "Go", "destroyed");
    let mut part = leaving(Cause::ScaleDown, 0, 3);
    assert_answer(prepare(&part), "Wait", "127.0.1.4 is no pod of this set");
    fake.borrow_mut().servers[3].failed = true;
    assert_answer(prepare(&part), "Go", "destroyed");
    fake.borrow_mut().servers.iter_mut().for_each(|server| server.down = true);
    assert_answer(prepare(&part), "Wait", "no node says");
    part.workload.pods.iter_mut().for_each(|pod| pod.ready = false);
    assert_answer(prepare(&part), "Go", "destroyed");
    assert!(fake.borrow().changes.is_empty());
}
