//! Pods whose data lasts through a restart of the container, and goes with the pod.

use super::*;

const REPLACEMENTS: [Cause; 4] = [Cause::Repair, Cause::Eviction, Cause::Rollout, Cause::Deletion];

fn crashed(cause: Cause, names: &[&str]) -> Bed {
    let mut bed = Bed::new(cause);
    testing::drop_claims(&mut bed.departure);
    names.iter().for_each(|name| bed.kill(name));
    bed
}

#[test]
fn a_crashed_pod_is_replaced_once_its_peers_have_rebuilt_its_data() {
    for cause in REPLACEMENTS {
        let mut bed = crashed(cause, &[POD]);
        bed.app.lock().migrations = 9;
        assert_waits(bed.prepare(), "9 partitions left");
        assert_waits(bed.policy.preview(&bed.departure).unwrap(), "a preview cannot ask");
        bed.app.lock().migrations = 0;
        assert!(bed.goes());
    }
}

#[test]
fn a_crashed_pod_that_may_hold_a_last_copy_is_not_replaced() {
    for cause in REPLACEMENTS {
        let mut bed = crashed(cause, &[POD]);
        bed.app.lock().replication_factor = 1;
        assert_blocked(bed.prepare(), "replication factor 1");
    }
    for cause in [Cause::Repair, Cause::Eviction] {
        assert_blocked(crashed(cause, &["as-1", POD]).prepare(), "start the nodes that are down");
    }
}

#[test]
fn no_repair_begins_while_several_are_down() {
    assert_eq!(crashed(Cause::Repair, &[POD]).blamed(), [POD]);
    let bed = crashed(Cause::Repair, &["as-1", POD]);
    assert!(bed.blamed().is_empty());
    assert_waits(bed.check_pod(POD), "left to restart with its data");
}

#[test]
fn a_peer_that_came_back_empty_is_no_copy() {
    for cause in [Cause::Repair, Cause::Eviction, Cause::ScaleDown] {
        let mut bed = crashed(cause, &[POD]);
        bed.edit("as-1", |pod| pod.created_at = testing::START);
        assert!(bed.blamed().is_empty());
        assert_blocked(bed.prepare(), "the last copy");
    }
}

#[test]
fn a_set_that_is_wholly_down_takes_only_a_rollout_or_a_deletion() {
    for cause in REPLACEMENTS {
        let mut bed = crashed(cause, &["as-0", "as-1", POD]);
        assert!(!bed.goes(), "it may yet restart with its data");
        testing::crash_loop(&mut bed.departure, POD);
        assert_eq!(bed.goes(), matches!(cause, Cause::Rollout | Cause::Deletion), "{cause:?}");
    }
}

#[test]
fn a_pod_that_will_never_start_again_has_nothing_to_keep() {
    let ends: [fn(&mut Pod); 2] = [|pod| pod.restart_policy = RestartPolicy::Never, |pod| pod.phase = Phase::Failed];
    for end in ends {
        let mut bed = crashed(Cause::Repair, &["as-0", "as-1", POD]);
        bed.edit(POD, end);
        assert!(bed.goes());
    }
}

#[test]
fn a_node_that_split_off_is_not_repaired_with_the_only_copy() {
    let mut bed = crashed(Cause::Repair, &[]);
    bed.app.lock().pod(POD).split = true;
    assert!(bed.goes());
    bed.app.lock().replication_factor = 1;
    assert_blocked(bed.prepare(), "replication factor 1");
}

#[test]
fn a_peer_that_is_only_starting_does_not_excuse_a_rollout() {
    let mut bed = crashed(Cause::Rollout, &["as-1", POD]);
    bed.edit("as-1", |pod| pod.phase = Phase::Pending);
    assert_blocked(bed.prepare(), "start the nodes that are down");
}
