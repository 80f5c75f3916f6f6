//! Pods that have a claim, such as the work directory's, but whose records may not be on it.

use super::*;
use crate::wire::Namespace;

fn in_memory(cause: Cause, replicas: u32) -> Bed {
    let bed = Bed::of(cause, replicas);
    bed.app.lock().in_memory = true;
    bed
}

#[test]
fn a_claim_does_not_excuse_the_repair_of_a_crashed_pod_that_may_have_the_last_copy() {
    let mut bed = Bed::new(Cause::Repair);
    bed.kill(POD);
    assert_eq!(bed.blamed(), [POD]);
    bed.app.lock().replication_factor = 1;
    assert_blocked(bed.prepare(), "replication factor 1");
    bed.kill("as-1");
    assert!(bed.blamed().is_empty());
}

#[test]
fn a_repair_does_not_keep_a_rollout_from_a_crashed_pod() {
    let mut bed = Bed::new(Cause::Rollout);
    bed.app.lock().replication_factor = 1;
    bed.kill(POD);
    bed.departure.workload.outdated.push(POD.into());
    assert!(bed.blamed().is_empty() && bed.goes());
}

#[test]
fn a_crashed_pod_is_evicted_with_another_down_only_if_its_records_have_storage() {
    let mut bed = in_memory(Cause::Eviction, 3);
    ["as-1", POD].into_iter().for_each(|name| bed.kill(name));
    assert_blocked(bed.prepare(), "start the nodes that are down");
    bed.app.lock().in_memory = false;
    assert!(bed.goes());
}

#[test]
fn a_live_node_does_not_restart_with_the_only_copy() {
    for cause in [Cause::Rollout, Cause::Eviction, Cause::Deletion] {
        let mut bed = in_memory(cause, 3);
        assert!(bed.goes());
        bed.app.lock().replication_factor = 1;
        assert_blocked(bed.prepare(), "replication factor 1");
        bed.app.lock().in_memory = false;
        assert!(bed.goes());
        testing::drop_claims(&mut bed.departure);
        assert_blocked(bed.prepare(), "replication factor 1");
    }
    assert_blocked(in_memory(Cause::Rollout, 1).prepare(), "add a node");
}

#[test]
fn a_node_that_split_off_is_not_repaired_with_the_writes_that_only_it_took() {
    let bed = in_memory(Cause::Repair, 3);
    bed.app.lock().pod(POD).split = true;
    assert_waits(bed.check_set(), "delete the pod to give them up");
}

#[test]
fn a_namespace_has_storage_only_if_it_says_so() {
    for (pairs, has_storage) in [
        ("storage-engine=device", true),
        ("storage-engine=memory;storage-engine.file[0]=/opt/test.dat", true),
        ("storage-engine=memory;storage-engine.stripe[0]=stripe-0;storage-engine.filesize=0", false),
        ("objects=1", false),
    ] {
        let namespace = Namespace::parse("test", &format!("replication-factor=2;{pairs}")).unwrap();
        assert_eq!(namespace.has_storage, has_storage, "{pairs}");
    }
}
