use offramp_sdk::{Container, ContainerState};
use offramp_standins::wildfly::Listener;
use offramp_standins::{App, Start};

use super::*;

#[test]
fn a_clean_pod_goes_after_two_spaced_scans_and_a_probe() {
    let mut bench = Bench::new("{}");
    bench.server(|server| server.orphans = 1);
    for (seconds, scans) in [(0, 0), (19, 0), (1, 1), (19, 1), (1, 2)] {
        expect(bench.after(seconds), "wait", "");
        assert_eq!((bench.scans(), bench.count("probe")), (scans, 0));
    }
    expect(bench.after(0), "go", "after two clean recovery scans; the server has no ejb3 subsystem");
    assert!(bench.server(|server| server.is_clean()));
}

#[test]
fn a_go_is_repeated_without_a_scan_and_withdrawn_if_the_log_fills() {
    let mut bench = Bench::new("{}");
    bench.settle();
    expect(bench.after(60), "go", "");
    assert_eq!(bench.scans(), 2);
    bench.server(|server| server.add_in_doubt(1));
    expect(bench.after(0), "wait", "1 in-doubt transaction");
}

#[test]
fn live_transactions_hold_the_pod_and_void_earlier_scans() {
    let mut bench = Bench::new("{}");
    bench.settle();
    bench.server(|server| server.live = 2);
    expect(bench.settle(), "wait", "2 live transactions");
    assert_eq!(bench.scans(), 2);
    bench.server(|server| (server.live, server.orphans) = (0, 1));
    expect(bench.settle(), "go", "");
    assert!(bench.server(|server| server.is_clean()));
}

#[test]
fn in_doubt_transactions_hold_the_pod_under_one_reason_while_scans_go_on() {
    let mut bench = Bench::new("{}");
    bench.server(|server| server.add_in_doubt(3));
    bench.settle();
    let scans = bench.scans();
    (0..20).for_each(|_| expect(bench.after(5), "wait", "3 in-doubt transactions"));
    assert!(bench.scans() >= scans + 4);
    bench.server(Server::resolve);
    expect(bench.settle(), "go", "");
    assert!(bench.server(|server| server.is_clean()));
}

#[test]
fn every_heuristic_status_blocks_until_a_person_settles_it() {
    for status in ["HEURISTIC", "HEURISTIC_ROLLBACK", "HEURISTIC_COMMIT", "HEURISTIC_MIXED", "HEURISTIC_HAZARD"] {
        let mut bench = Bench::new("{}");
        bench.server(|server| {
            server.add_heuristic();
            server.log[0].status = status.into();
            server.resolve();
        });
        bench.settle();
        (0..10).for_each(|_| expect(bench.after(5), "blocked", &format!(":1 (java:/OrdersDS is {status})")));
        bench.server(|server| server.log.clear());
        expect(bench.settle(), "go", "");
    }
}

#[test]
fn a_scan_that_reports_error_holds_an_empty_log_and_restarts_the_count() {
    let mut bench = Bench::new("{}");
    bench.after(0);
    bench.after(20);
    bench.server(|server| server.scans_fail = true);
    expect(bench.settle(), "wait", "reported ERROR");
    bench.server(|server| server.scans_fail = false);
    let scans = bench.scans();
    expect(bench.settle(), "go", "");
    assert_eq!(bench.scans(), scans + 2);
}

#[test]
fn a_scan_that_never_ends_holds_the_pod() {
    let mut bench = Bench::new("{}");
    bench.server(|server| server.listener = Listener::Stuck);
    expect(bench.settle(), "wait", "has not ended");
    bench.server(|server| server.suspended = true);
    expect(bench.after(0), "blocked", ":resume");
}

#[test]
fn a_restarted_container_is_scanned_again() {
    let changes: [fn(&mut Container); 2] =
        [|container| container.restarts += 1, |container| container.state = ContainerState::Running(Some(1))];
    for change in changes {
        let mut bench = Bench::new("{}");
        bench.settle();
        bench.server(|server| server.orphans = 1);
        change(&mut bench.departure.pod.containers[0]);
        expect(bench.settle(), "go", "");
        assert_eq!((bench.scans(), bench.server(|server| server.orphans)), (4, 0));
    }
}

#[test]
fn a_jvm_that_restarted_unseen_is_scanned_again() {
    let mut bench = Bench::new("{}");
    bench.settle();
    bench.server(|server| (server.jvm_started_at, server.orphans) = (99, 1));
    expect(bench.settle(), "go", "");
    assert!(bench.server(|server| server.is_clean()));
}

#[test]
fn scans_from_before_a_long_silence_do_not_count() {
    let mut bench = Bench::new("{}");
    bench.settle();
    bench.server(|server| server.orphans = 1);
    expect(bench.after(600), "wait", "two clean recovery scans");
    expect(bench.settle(), "go", "");
    assert!(bench.server(|server| server.is_clean()));
}

#[test]
fn another_containers_restart_counts_unless_the_servers_is_named() {
    for (settings, kind) in [("{}", "wait"), (r#"{"container": "app"}"#, "go")] {
        let mut bench = Bench::new(settings);
        let containers = &mut bench.departure.pod.containers;
        containers.push(Container { name: "proxy".into(), ..containers[0].clone() });
        bench.settle();
        bench.departure.pod.containers[1].restarts = 1;
        expect(bench.after(0), kind, "");
    }
    expect(Bench::new(r#"{"container": "typo"}"#).settle(), "failed", "no container typo");
}

#[test]
fn a_server_that_was_seen_down_is_scanned_again() {
    let mut bench = Bench::new("{}");
    bench.settle();
    bench.server(|server| server.state = "starting".into());
    expect(bench.settle(), "wait", "starting");
    bench.server(|server| server.state = "reload-required".into());
    expect(bench.settle(), "go", "");
    bench.app.lock().stopped(POD);
    expect(bench.settle(), "failed", "cannot reach the management API on port 9990");
    bench.app.lock().started(Start { pod: POD, ip: "", empty_volume: false });
    expect(bench.settle(), "go", "");
    assert_eq!(bench.scans(), 6);
}

#[test]
fn any_failed_operation_holds_the_pod() {
    for call in [
        "read-attribute server-state",
        "read-attribute number-of-inflight-transactions",
        "read-attribute recovery-listener",
        "read-attribute running-mode",
        "read-attribute suspend-state",
        "read-attribute start-time",
        "probe",
        "read-children-resources",
    ] {
        let mut bench = Bench::new("{}");
        bench.server(|server| server.failing = Some((call.into(), "WFLYCTL0216: not found".into())));
        expect(bench.settle(), "failed", "WFLYCTL0216");
    }
}

#[test]
fn a_server_without_the_subsystem_goes() {
    let mut bench = Bench::new("{}");
    bench.server(|server| server.transactions_subsystem = false);
    expect(bench.after(0), "go", "no transactions subsystem");
}

#[test]
fn a_subsystem_whose_removal_awaits_a_reload_may_still_be_running() {
    let mut bench = Bench::new("{}");
    bench.server(|server| (server.state, server.transactions_subsystem) = ("reload-required".into(), false));
    expect(bench.settle(), "failed", "WFLYCTL0030");
}

#[test]
fn a_listener_set_by_an_expression_is_tried() {
    let mut bench = Bench::new("{}");
    bench.server(|server| server.listener_is_expression = true);
    expect(bench.settle(), "go", "two clean recovery scans");
}
