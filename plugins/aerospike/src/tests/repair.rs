use super::*;

#[test]
fn a_dead_server_is_replaced_and_no_peer_is_blamed_for_the_short_cluster() {
    for set_up in [|bed| bed, Bed::under_operator] {
        let mut bed: Bed = set_up(Bed::new(Cause::Repair));
        assert_eq!(bed.check_set(), Diagnosis::Healthy);
        bed.kill(POD);
        bed.app.lock().migrations = 500;
        assert_eq!(bed.app.lock().cluster_of("as-0").len(), 2);
        assert_eq!(bed.blamed(), [POD]);
        assert_eq!(bed.check_pod("as-0"), Diagnosis::Healthy);
        // A server that the kubelet would restart goes only once its peers have rebuilt its data.
        assert_eq!(bed.goes(), bed.departure.pod.restart_policy == RestartPolicy::Never);
        bed.app.lock().migrations = 0;
        assert!(bed.goes());

        let replaced = bed.replace_with(POD);
        bed.app.lock().migrations = 500;
        assert_waits(bed.finish(&replaced), "500 partitions left");
        bed.app.lock().migrations = 0;
        assert_eq!(bed.finish(&replaced), Conclusion::Done);
        assert_eq!(bed.check_set(), Diagnosis::Healthy);
        assert!(bed.app.lock().changes().is_empty(), "the replacement needs its seed");
    }
}

#[test]
fn only_failures_of_the_server_count_as_broken() {
    let waiting = |reason: &str| ContainerState::Waiting(reason.into());
    for (state, broken) in [
        (exited(1), true),
        (waiting("CrashLoopBackOff"), true),
        (waiting("ImagePullBackOff"), true),
        (exited(0), false),
        (waiting("ContainerCreating"), false),
        (ContainerState::Unknown, false),
    ] {
        for container in [0, 1] {
            let mut bed = Bed::new(Cause::Repair);
            bed.edit(POD, |pod| (pod.ready, pod.containers[container].state) = (false, state.clone()));
            assert_eq!(bed.blamed().len(), usize::from(broken && container == 0), "{state:?}");
        }
    }
    let mut bed = Bed::new(Cause::Repair);
    bed.edit(POD, |pod| pod.phase = Phase::Failed);
    assert_eq!(bed.blamed(), [POD]);
}

#[test]
fn a_pod_that_nothing_would_recreate_is_not_replaced() {
    let mut bed = Bed::new(Cause::Repair);
    bed.kill(POD);
    bed.departure.workload.replicas = Some(2);
    assert_waits(bed.check_pod(POD), "nothing would recreate");
    bed.departure.workload.replicas = None;
    bed.edit(POD, |pod| pod.owners.clear());
    assert_waits(bed.check_pod(POD), "nothing would recreate");
}

#[test]
fn a_pod_that_cannot_be_reached_is_never_broken_and_nor_are_its_peers() {
    let knobs: [fn(&mut standin::Server); 3] = [|it| it.deaf = true, |it| it.hang = true, |it| it.killed = true];
    for knob in knobs {
        let bed = Bed::of(Cause::Repair, 5);
        knob(bed.app.lock().pod(POD));
        bed.app.lock().pod("as-0").split = true;
        assert!(bed.blamed().is_empty());
        assert_waits(bed.check_set(), "as-2 does not answer");
    }
}

#[test]
fn the_node_that_split_off_is_the_one_replaced() {
    for name in ["as-0", "as-1", POD] {
        let bed = Bed::new(Cause::Repair);
        bed.app.lock().pod(name).split = true;
        assert_eq!(bed.blamed(), [name]);
    }
}

#[test]
fn a_fresh_split_or_a_new_pod_gets_time_to_join() {
    let mut bed = Bed::new(Cause::Repair);
    bed.app.lock().pod(POD).split = true;
    bed.app.lock().seconds_since_rebalance = 59;
    assert_waits(bed.check_set(), "1m to rejoin");
    bed.app.lock().seconds_since_rebalance = 60;
    bed.edit(POD, |pod| pod.containers[0].state = ContainerState::Running(Some(testing::START)));
    assert_waits(bed.check_set(), "1m to rejoin");
    bed.world.advance(Duration::from_secs(60));
    assert_eq!(bed.blamed(), [POD]);
}

#[test]
fn with_no_majority_nobody_is_blamed() {
    for replicas in [2, 4] {
        let bed = Bed::of(Cause::Repair, replicas);
        bed.app.lock().pod("as-0").split = true;
        bed.app.lock().pod("as-1").split = true;
        assert_waits(bed.check_set(), "no one pod is to blame");
    }
}

#[test]
fn a_cluster_that_is_larger_than_the_set_is_sound() {
    let bed = Bed::new(Cause::Repair);
    bed.join("other-0");
    assert_eq!(bed.check_set(), Diagnosis::Healthy);
}

#[test]
fn a_failed_init_container_or_a_server_of_another_name_counts_as_broken() {
    let mut bed = Bed::new(Cause::Repair);
    bed.edit(POD, |pod| {
        pod.containers[0].state = ContainerState::Waiting("PodInitializing".into());
        (pod.containers[1].init, pod.containers[1].state) = (true, exited(1));
    });
    assert_eq!(bed.blamed(), [POD]);
    drop(bed);

    let mut bed = Bed::new(Cause::Repair);
    bed.kill("as-1");
    bed.edit("as-1", |pod| pod.containers[0].name = "db".into());
    assert_eq!(bed.blamed(), ["as-1"]);
}
