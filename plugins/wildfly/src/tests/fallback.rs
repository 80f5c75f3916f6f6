use offramp_sdk::{IoError, IoErrorKind};
use offramp_standins::wildfly::Listener;

use super::*;

fn with_listener(listener: Listener) -> Bench {
    let bench = Bench::new("{}");
    bench.server(|server| server.listener = listener);
    bench
}

#[track_caller]
fn waits_two_cycles(mut bench: Bench, cause: &str) {
    for seconds in [0, 20, 259] {
        expect(bench.over(seconds), "wait", if seconds == 0 { "" } else { cause });
    }
    assert_eq!(bench.count("probe"), 0);
    expect(bench.after(1), "go", cause);
    assert_eq!(bench.count("probe"), 1);
}

#[test]
fn no_listener_means_two_periodic_cycles_and_then_a_probe() {
    waits_two_cycles(with_listener(Listener::Off), "recovery-listener is off");
}

#[test]
fn a_listener_out_of_reach_means_the_same_wait_and_the_reason_says_why() {
    waits_two_cycles(with_listener(Listener::Refusing), "port 4712 cannot be reached: shop-2 refused");
    waits_two_cycles(with_listener(Listener::Silent), "no answer came in time");
    for kind in [IoErrorKind::Denied, IoErrorKind::Unreachable, IoErrorKind::TimedOut] {
        let bench = Bench::in_world("{}", |app| app.world().tcp(move |_| Err(IoError::new(kind, "the host's words"))));
        waits_two_cycles(bench, "the host's words");
    }
    for (reply, cause) in [("", "closed the connection"), ("DONE\n", "PING was answered with `DONE`")] {
        let bench = Bench::in_world("{}", |app| app.world().tcp(move |_| Ok(testing::replies([reply.into()]))));
        waits_two_cycles(bench, cause);
    }
}

#[test]
fn the_period_is_a_setting() {
    let mut bench = Bench::new(r#"{"recoveryPeriod": "10m", "scanInterval": 0}"#);
    bench.server(|server| server.listener = Listener::Off);
    bench.after(0);
    expect(bench.over(1199), "wait", "waiting 20m");
    expect(bench.after(1), "go", "");
}

#[test]
fn the_cycles_count_from_the_last_live_transaction() {
    let mut bench = with_listener(Listener::Off);
    bench.after(0);
    bench.over(260);
    bench.server(|server| server.live = 1);
    bench.after(10);
    bench.server(|server| server.live = 0);
    waits_two_cycles(bench, "recovery-listener is off");
}

#[test]
fn the_cycles_count_from_the_containers_restart() {
    let mut bench = with_listener(Listener::Off);
    bench.after(0);
    bench.over(270);
    bench.departure.pod.containers[0].restarts = 1;
    waits_two_cycles(bench, "recovery-listener is off");
}

#[test]
fn the_wait_does_not_excuse_a_log_with_records() {
    for listener in [Listener::Off, Listener::Refusing] {
        let mut bench = with_listener(listener);
        bench.server(|server| server.add_in_doubt(1));
        expect(bench.settle(), "wait", "1 in-doubt transaction in the log; no scan can be forced");
        bench.server(Server::resolve);
        bench.server(Server::recover);
        expect(bench.after(5), "go", "two periodic recovery cycles");
    }
}

#[test]
fn losing_the_listener_does_not_excuse_a_failed_scan() {
    for listener in [Listener::Refusing, Listener::Off] {
        let mut bench = Bench::new("{}");
        bench.server(|server| server.scans_fail = true);
        bench.settle();
        bench.server(|server| server.listener = listener);
        expect(bench.settle(), "failed", "the last recovery scan failed");
    }
}

#[test]
fn losing_the_listener_does_not_excuse_a_scan_that_never_ended() {
    let mut bench = with_listener(Listener::Stuck);
    bench.settle();
    bench.server(|server| server.listener = Listener::Silent);
    expect(bench.settle(), "failed", "the last recovery scan was not seen to end");
    bench.server(|server| server.listener = Listener::On);
    expect(bench.settle(), "go", "two clean recovery scans");
}

#[test]
fn time_in_which_nobody_looked_does_not_count() {
    let mut bench = with_listener(Listener::Off);
    bench.after(0);
    expect(bench.after(600), "wait", "periodic");
    waits_two_cycles(bench, "recovery-listener is off");
}

#[test]
fn an_admin_only_server_is_not_believed() {
    for transactions_subsystem in [true, false] {
        let mut bench = Bench::new("{}");
        bench.server(|server| {
            server.add_in_doubt(1);
            (server.admin_only, server.transactions_subsystem) = (true, transactions_subsystem);
        });
        expect(bench.settle(), "wait", "admin-only");
    }
}

#[test]
fn a_listener_that_comes_into_reach_cuts_the_wait_short() {
    let mut bench = with_listener(Listener::Refusing);
    bench.after(0);
    expect(bench.after(20), "wait", "periodic");
    bench.server(|server| server.listener = Listener::On);
    expect(bench.settle(), "go", "two clean recovery scans");
}

#[test]
fn time_spent_suspended_does_not_count() {
    let mut bench = with_listener(Listener::Off);
    bench.server(|server| server.suspended = true);
    expect(bench.settle(), "blocked", ":resume");
    bench.server(|server| server.suspended = false);
    waits_two_cycles(bench, "recovery-listener is off");
}
