use std::time::Duration;

use offramp_sdk::Phase;

use super::*;

fn mid_decommission() -> Bed {
    let mut bed = Bed::with(Cause::ScaleDown, 3, |app| app.replicas_left = 9);
    bed.assert_waits("9 replicas are left");
    bed
}

#[test]
fn a_broker_is_decommissioned_once_and_its_pod_waits_for_the_end() {
    let mut bed = mid_decommission();
    bed.app.lock().replicas_left = 2;
    let expected = wait("decommissioning broker 12: 2 replicas are left to move").progress(7, 9, "replicas");
    assert_eq!(bed.prepare(), expected.into());
    bed.state = State::default();
    bed.assert_waits("2 replicas are left");
    bed.app.lock().replicas_left = 0;
    bed.assert_goes("broker 12 has been decommissioned");
    assert_eq!(bed.finish(Outcome::Left), Conclusion::Done);
    assert_eq!(bed.changes(), ["PUT /v1/brokers/12/decommission 200"]);
}

#[test]
fn no_refusal_of_a_decommission_lets_a_pod_go() {
    for (fault, removed) in REFUSALS.into_iter().flat_map(|fault| [(fault, false), (fault, true)]) {
        let mut bed = Bed::with(Cause::ScaleDown, 3, |app| app.decommission_fault = Some(fault));
        if removed {
            bed.app.lock().mark_decommissioned(POD);
        }
        bed.assert_waits("/v1/brokers/12/decommission");
    }
}

#[test]
fn too_few_brokers_for_the_replicas_needs_a_person() {
    let mut bed = Bed::with(Cause::ScaleDown, 3, |app| app.replication_factor = 3);
    assert!(matches!(bed.prepare(), Verdict::Blocked(reason) if reason.contains("kafka/orders/0")));
}

#[test]
fn a_decommissioned_broker_that_never_comes_back_does_not_block_its_scale_down() {
    for (crashed, by_ip) in [(false, false), (true, false), (true, true)] {
        let mut bed = Bed::with(Cause::ScaleDown, 3, |app| app.advertise_ips = by_ip);
        bed.app.lock().mark_decommissioned(POD);
        if crashed {
            bed.crash(POD);
        }
        bed.assert_goes("decommission");
        assert!(bed.changes().is_empty());
    }
}

#[test]
fn a_crashed_member_is_decommissioned_through_its_peers() {
    for by_ip in [false, true] {
        let mut bed = Bed::with(Cause::ScaleDown, 3, |app| app.advertise_ips = by_ip);
        bed.crash(POD);
        bed.assert_goes("broker 12 has been decommissioned");
        assert_eq!(bed.app.lock().broker(POD).membership, Membership::Removed);
    }
}

#[test]
fn a_silent_pod_that_may_be_a_member_is_held() {
    for address in ["10.0.0.7", "rp-2.elsewhere.", ""] {
        let mut bed = Bed::new(Cause::ScaleDown);
        bed.app.lock().broker(POD).address = address.into();
        bed.crash(POD);
        bed.assert_waits("may be broker 12");
        assert!(bed.changes().is_empty());
    }
}

#[test]
fn a_silent_pod_with_two_brokers_to_its_name_needs_a_person() {
    let mut bed = Bed::with(Cause::ScaleDown, 5, |_| {});
    bed.app.lock().started(Start { pod: "rp-4", ip: "", empty_volume: true });
    bed.crash("rp-4");
    assert!(matches!(bed.prepare(), Verdict::Blocked(reason) if reason.contains("brokers 14 and 15")));
}

#[test]
fn a_pending_pod_is_held_unless_it_never_ran() {
    let mut bed = Bed::new(Cause::ScaleDown);
    bed.crash(POD);
    bed.edit(POD, |pod| pod.phase = Phase::Pending);
    bed.assert_waits("has not started");
    bed.departure.never_ran = true;
    bed.assert_goes("never ran");
    assert!(bed.changes().is_empty());
}

#[test]
fn a_pending_pod_with_no_claims_goes_once_its_predecessor_is_decommissioned() {
    let mut bed = Bed::with(Cause::ScaleDown, 3, |app| app.replicas_left = 9);
    bed.crash(POD);
    testing::unschedule(&mut bed.departure, POD);
    testing::drop_claims(&mut bed.departure);
    bed.assert_waits("9 replicas are left");
    bed.app.lock().replicas_left = 0;
    bed.assert_goes("broker 12 has been decommissioned");
    bed.state = State::default();
    bed.assert_goes("not a member");
    bed.scale_back_up();
    assert_eq!(bed.finish(Outcome::CalledOff), Conclusion::Done, "it has no volume to empty");
}

#[test]
fn a_pod_that_never_ran_leaves_nothing_to_undo() {
    for cause in [Cause::ScaleDown, Cause::Rollout] {
        let mut bed = Bed::new(cause);
        bed.departure.never_ran = true;
        bed.scale_back_up();
        bed.crash(POD);
        for outcome in [Outcome::CalledOff, Outcome::Left, Outcome::Lost, Outcome::Replaced(testing::pod(POD))] {
            assert_eq!(bed.finish(outcome), Conclusion::Done);
        }
        assert!(bed.changes().is_empty());
    }
}

#[test]
fn the_last_broker_that_answers_is_not_decommissioned() {
    let mut bed = Bed::with(Cause::ScaleDown, 2, |app| app.pod("rp-0").deaf = true);
    bed.assert_waits("no other broker answers");
    assert!(bed.changes().is_empty());
}

#[test]
fn scaling_back_up_recommissions_and_a_later_scale_down_starts_afresh() {
    let mut bed = mid_decommission();
    bed.scale_back_up();
    assert_eq!(bed.finish(Outcome::CalledOff), Conclusion::Done);
    assert_eq!(bed.finish(Outcome::CalledOff), Conclusion::Done);
    (bed.state, bed.departure.workload.replicas) = (State::default(), Some(2));
    bed.assert_waits("9 replicas are left");
    let expected = ["decommission", "recommission", "decommission"].map(|it| format!("PUT /v1/brokers/12/{it} 200"));
    assert_eq!(bed.changes(), expected);
}

#[test]
fn only_a_400_from_recommission_means_that_it_is_too_late() {
    for fault in REFUSALS {
        let mut bed = mid_decommission();
        bed.scale_back_up();
        bed.app.lock().recommission_fault = Some(fault);
        match (fault, bed.finish(Outcome::CalledOff)) {
            (Fault::Status(400), conclusion) => assert!(matches!(conclusion, Conclusion::CannotReturn(_))),
            (_, conclusion) => assert!(matches!(conclusion, Conclusion::Wait(_)), "{fault:?}"),
        }
    }
}

#[test]
fn a_removed_broker_cannot_return_until_it_has_an_empty_volume() {
    let mut bed = Bed::new(Cause::ScaleDown);
    bed.assert_goes("decommissioned");
    assert_eq!(bed.finish(Outcome::CalledOff), Conclusion::Done, "it is still out of range");
    bed.scale_back_up();
    assert!(matches!(bed.finish(Outcome::CalledOff), Conclusion::CannotReturn(_)));
    let on_old_volume = bed.replace(false);
    assert!(matches!(bed.finish(on_old_volume), Conclusion::CannotReturn(_)));
    let on_empty_volume = bed.replace(true);
    assert_eq!(bed.finish(on_empty_volume), Conclusion::Done);
    assert!(bed.app.lock().ready(POD));
}

#[test]
fn a_silent_replacement_gets_time_to_join() {
    let mut bed = Bed::new(Cause::ScaleDown);
    bed.assert_goes("decommissioned");
    bed.scale_back_up();
    let replaced = bed.replace(false);
    bed.app.lock().pod(POD).down = true;
    assert!(matches!(bed.finish(replaced.clone()), Conclusion::Wait(_)));
    bed.world.advance(Duration::from_secs(301));
    assert!(matches!(bed.finish(replaced), Conclusion::CannotReturn(_)));
}

#[test]
fn scaling_to_zero_decommissions_nobody_and_needs_no_quorum() {
    for cause in [Cause::Shutdown, Cause::ScaleDown] {
        let mut bed = Bed::new(cause);
        bed.departure.workload.replicas = Some(0);
        while let Some(pod) = bed.departure.workload.pods.last().cloned() {
            bed.departure.pod = pod.clone();
            bed.assert_goes("its data");
            bed.app.lock().stopped(&pod.name);
            bed.departure.workload.pods.pop();
        }
        assert!(bed.changes().is_empty());
    }
}

#[test]
fn deleting_one_set_of_a_larger_cluster_needs_a_person() {
    let mut bed = Bed::new(Cause::ScaleDown);
    bed.departure.workload.replicas = Some(0);
    bed.app.lock().started(Start { pod: "rp-blue-0", ip: "", empty_volume: true });
    assert!(matches!(bed.prepare(), Verdict::Blocked(reason) if reason.contains("rp-blue-0")));
}

#[test]
fn a_set_that_is_out_of_reach_is_not_taken_for_the_whole_cluster() {
    let mut bed = Bed::new(Cause::ScaleDown);
    bed.departure.workload.replicas = Some(0);
    ["rp-0", "rp-1", POD].into_iter().for_each(|pod| bed.app.lock().pod(pod).deaf = true);
    bed.assert_waits("got no answer");
    ["rp-0", "rp-1", POD].into_iter().for_each(|pod| bed.crash(pod));
    bed.assert_goes("its data");
}
