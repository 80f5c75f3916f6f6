use super::*;

#[test]
fn every_kind_of_restart_waits_for_the_drain() {
    for cause in [Cause::Rollout, Cause::Eviction, Cause::Deletion, Cause::Repair] {
        let mut bed = Bed::new(cause);
        bed.app.lock().leaders_left = 4;
        bed.assert_waits("4 leaderships are left");
        bed.app.lock().leaders_left = 0;
        bed.assert_goes("handed over");
        bed.assert_goes("handed over");
        assert_eq!(bed.changes(), ["PUT /v1/brokers/12/maintenance 200"]);
    }
}

#[test]
fn the_node_id_is_not_the_ordinal() {
    for deaf in [false, true] {
        let mut bed = Bed::with(Cause::Rollout, 3, |app| {
            (app.pod("rp-0").node_id, app.pod(POD).node_id) = (Some(2), Some(0));
            app.pod(POD).deaf = deaf;
        });
        bed.assert_goes("broker 0");
        assert_eq!(bed.changes(), ["PUT /v1/brokers/0/maintenance 200"]);
    }
}

#[test]
fn no_refusal_of_maintenance_mode_lets_a_pod_go() {
    for (fault, removed) in REFUSALS.into_iter().flat_map(|fault| [(fault, false), (fault, true)]) {
        let mut bed = Bed::new(Cause::Rollout);
        bed.app.lock().maintenance_fault = Some(fault);
        if removed {
            bed.app.lock().mark_decommissioned(POD);
        }
        bed.assert_waits("PUT /v1/brokers/12/maintenance");
    }
}

#[test]
fn a_decommissioned_broker_skips_maintenance_and_is_not_waited_for() {
    let mut bed = Bed::new(Cause::Rollout);
    bed.app.lock().mark_decommissioned(POD);
    bed.assert_goes("answered 404");
    let replaced = bed.replace(false);
    assert_eq!(bed.finish(replaced.clone()), Conclusion::Done);
    bed.app.lock().pod(POD).down = true;
    assert_eq!(bed.finish(replaced), Conclusion::Done);
    assert_eq!(bed.changes(), ["PUT /v1/brokers/12/maintenance 404"]);
}

#[test]
fn a_cluster_of_one_is_not_asked_for_maintenance_mode() {
    let mut bed = Bed::with(Cause::Rollout, 1, |_| {});
    bed.assert_goes("the only member");
    assert_eq!(bed.finish(Outcome::Replaced(testing::pod("rp-0"))), Conclusion::Done);
    assert!(bed.changes().is_empty());
    drop(bed);

    let mut bed = Bed::with(Cause::Rollout, 2, |_| {});
    bed.app.lock().mark_decommissioned("rp-1");
    bed.assert_goes("decommissioned");
    assert!(bed.changes().is_empty());
}

#[test]
fn a_removed_peer_is_not_believed() {
    let mut bed = Bed::with(Cause::Rollout, 4, |_| {});
    bed.app.lock().mark_decommissioned("rp-0");
    bed.assert_goes("handed over");
    assert_eq!(bed.changes(), ["PUT /v1/brokers/13/maintenance 200"]);
}

#[test]
fn another_broker_in_maintenance_holds_the_pod() {
    let mut bed = Bed::new(Cause::Rollout);
    bed.app.lock().broker("rp-0").in_maintenance = true;
    bed.assert_waits("rpk cluster maintenance disable 10");
}

#[test]
fn an_unhealthy_cluster_holds_the_pod_even_after_its_drain() {
    let mut bed = Bed::new(Cause::Eviction);
    bed.app.lock().under_replicated = 3;
    bed.assert_waits("3 partitions are under-replicated");
    assert!(bed.changes().is_empty());
    bed.app.lock().under_replicated = 0;
    bed.assert_goes("handed over");
    bed.crash("rp-0");
    bed.assert_waits("broker 10 is down");
}

#[test]
fn a_crashed_broker_goes_even_when_the_whole_cluster_is_down() {
    let mut bed = Bed::new(Cause::Rollout);
    ["rp-0", "rp-1", POD].into_iter().for_each(|pod| bed.crash(pod));
    bed.edit(POD, |pod| {
        pod.containers[0].name = "redpanda".into();
        pod.containers.extend(testing::pod("sidecar").containers);
    });
    bed.assert_goes("not running");
}

#[test]
fn a_silent_pod_goes_only_if_it_is_unready_and_its_peers_miss_it() {
    let mut bed = Bed::new(Cause::Rollout);
    bed.app.lock().pod(POD).down = true;
    bed.assert_waits("broker 12 is down");
    bed.edit(POD, |pod| pod.ready = false);
    bed.assert_goes("already down");
    bed.app.lock().pod("rp-0").down = true;
    bed.assert_waits("no broker can list");
}

#[test]
fn maintenance_ends_once_the_broker_is_back_and_recovery_is_awaited() {
    let mut bed = Bed::new(Cause::Rollout);
    bed.assert_goes("handed over");
    let replaced = bed.replace(false);
    bed.app.lock().pod(POD).down = true;
    assert_eq!(bed.finish(replaced.clone()), wait("broker 12 has not yet come back").into());
    assert!(bed.app.lock().broker(POD).in_maintenance);

    bed.app.lock().pod(POD).down = false;
    bed.app.lock().under_replicated = 2;
    assert!(matches!(bed.finish(replaced.clone()), Conclusion::Wait(wait) if wait.reason.contains("recovering")));
    assert!(!bed.app.lock().broker(POD).in_maintenance);
    bed.app.lock().under_replicated = 0;
    assert_eq!(bed.finish(replaced), Conclusion::Done);
}

#[test]
fn a_restart_that_is_called_off_or_lost_ends_maintenance() {
    for outcome in [Outcome::CalledOff, Outcome::Lost] {
        let mut bed = Bed::new(Cause::Eviction);
        bed.assert_goes("handed over");
        assert_eq!(bed.finish(outcome), Conclusion::Done);
        assert!(!bed.app.lock().broker(POD).in_maintenance);
    }
}

#[test]
fn a_restart_is_not_over_while_maintenance_cannot_be_ended() {
    for fault in REFUSALS {
        let mut bed = Bed::new(Cause::Eviction);
        bed.assert_goes("handed over");
        bed.app.lock().maintenance_fault = Some(fault);
        assert!(matches!(bed.finish(Outcome::CalledOff), Conclusion::Wait(_)), "{fault:?}");
    }
}

#[test]
fn a_dead_replacement_that_must_leave_again_is_not_waited_for() {
    let edits: [fn(&mut Departure); 2] =
        [|it| it.workload.replicas = Some(2), |it| it.workload.outdated.push(POD.into())];
    for edit in edits {
        let mut bed = Bed::new(Cause::Rollout);
        bed.assert_goes("handed over");
        let replaced = bed.replace(false);
        bed.crash(POD);
        edit(&mut bed.departure);
        assert_eq!(bed.finish(replaced), Conclusion::Done);
        assert!(!bed.app.lock().broker(POD).in_maintenance);
    }
}

#[test]
fn a_replacement_that_lost_its_volume_ends_the_old_brokers_maintenance() {
    let mut bed = Bed::new(Cause::Rollout);
    bed.assert_goes("handed over");
    let replaced = bed.replace(true);
    assert_eq!(bed.finish(replaced), Conclusion::Done);
    assert!(bed.changes().contains(&"DELETE /v1/brokers/12/maintenance 200".into()));
}

#[test]
fn a_native_sidecar_does_not_keep_a_corrected_template_from_a_cluster_that_is_down() {
    let mut bed = Bed::new(Cause::Rollout);
    ["rp-0", "rp-1", POD].into_iter().for_each(|name| bed.crash(name));
    let helper = offramp_sdk::Container { name: "helper".into(), ..testing::pod(POD).containers.remove(0) };
    bed.edit(POD, |pod| pod.containers.push(helper.clone()));
    bed.assert_waits("no broker can list");
    bed.edit(POD, |pod| pod.containers[1].init = true);
    bed.assert_goes("not running");
}

#[test]
fn a_disk_alert_alone_holds_neither_a_restart_nor_its_end() {
    let mut bed = Bed::with(Cause::Rollout, 3, |app| app.disk_alert = true);
    bed.app.lock().pod(POD).restart_risk = Some("rf1_offline");
    bed.app.lock().pod("rp-0").restart_risk = Some("unavailable");
    bed.assert_goes("handed over");
    let replaced = bed.replace(false);
    assert_eq!(bed.finish(replaced), Conclusion::Done);
}

#[test]
fn under_a_disk_alert_the_broker_itself_must_say_that_it_is_safe_to_restart() {
    let mut bed = Bed::with(Cause::Eviction, 3, |app| app.disk_alert = true);
    for risk in ["acks1_data_loss", "unavailable", "full_acks_produce_unavailable"] {
        bed.app.lock().pod(POD).restart_risk = Some(risk);
        bed.assert_waits("kafka/orders/0");
    }
    bed.app.lock().pod(POD).restart_risk = None;
    bed.app.lock().under_replicated = 2;
    bed.assert_waits("2 partitions are under-replicated");
    bed.app.lock().under_replicated = 0;
    bed.app.lock().no_restart_probe = true;
    bed.assert_waits("pre_restart_probe on rp-2 answered 404");
    assert!(bed.changes().is_empty());
}

#[test]
fn a_disk_alert_excuses_no_other_reason() {
    for reasons in [r#"["high_disk_usage_nodes","leaderless_partitions"]"#, "[]"] {
        let body = format!(r#"{{"is_healthy":false,"unhealthy_reasons":{reasons}}}"#);
        let health: replies::Health = offramp_sdk::http::Response::new(200, body).json().unwrap();
        assert!(!health.problems().is_empty() && !health.has_only_a_disk_alert(), "{reasons}");
    }
}

#[test]
fn a_broker_with_no_claim_does_not_restart_with_the_only_copy() {
    type SetUp = fn(&mut standin::Redpanda);
    let doubts: [(u32, SetUp, &str); 3] = [
        (1, |_| {}, "the only member"),
        (3, |app| app.pod(POD).restart_risk = Some("rf1_offline"), "the only replica of kafka/orders/0"),
        (3, |app| app.no_restart_probe = true, "cannot say"),
    ];
    for (replicas, set_up, expected) in doubts {
        let mut bed = Bed::with(Cause::Rollout, replicas, set_up);
        testing::drop_claims(&mut bed.departure);
        assert!(matches!(bed.prepare(), Verdict::Blocked(reason) if reason.contains(expected)), "{expected}");
        assert!(bed.changes().is_empty());
    }
    let mut bed = Bed::new(Cause::Rollout);
    testing::drop_claims(&mut bed.departure);
    bed.assert_goes("maintenance mode");
}

#[test]
fn a_crashed_broker_with_no_claim_restarts_with_its_data_or_goes_once_others_lead() {
    let mut bed = Bed::with(Cause::Eviction, 3, |app| app.leaderless = 1);
    testing::drop_claims(&mut bed.departure);
    bed.app.lock().pod(POD).down = true;
    testing::crash(&mut bed.departure, POD);
    bed.assert_waits("waiting for it to restart");
    testing::crash_loop(&mut bed.departure, POD);
    assert!(matches!(bed.prepare(), Verdict::Blocked(reason) if reason.contains("no leader without it")));
    bed.app.lock().leaderless = 0;
    bed.assert_goes("already down");
}
