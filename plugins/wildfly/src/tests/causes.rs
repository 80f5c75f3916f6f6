use offramp_sdk::{ClaimFate, Conclusion, ContainerState, Outcome, Preview};
use offramp_standins::wildfly::Listener;

use super::*;

#[test]
fn restarts_and_shutdowns_go_without_a_call_to_the_server() {
    let mut bench = Bench::new("{}");
    bench.server(|server| server.add_in_doubt(1));
    for cause in [Cause::Shutdown, Cause::Rollout, Cause::Eviction, Cause::Deletion, Cause::Repair] {
        bench.departure.cause = cause;
        expect(bench.after(0), "go", "the volume is kept");
        expect(bench.policy.preview(&bench.departure).unwrap(), "go", "the volume is kept");
    }
    assert_eq!(bench.app.lock().calls, []);
}

#[test]
fn a_restart_that_loses_the_log_is_recovered_first_unless_the_server_keeps_crashing() {
    let ways: [fn(&mut Departure); 2] = [
        |departure| (departure.cause, departure.claims) = (Cause::Rollout, ClaimFate::None),
        |departure| (departure.cause, departure.pod.ordinal) = (Cause::Deletion, None),
    ];
    for loses_the_log in ways {
        let mut bench = Bench::new("{}");
        loses_the_log(&mut bench.departure);
        bench.server(|server| server.add_in_doubt(1));
        expect(bench.settle(), "wait", "1 in-doubt transaction");
        bench.departure.pod.containers[0].state = ContainerState::Unknown;
        expect(bench.settle(), "wait", "1 in-doubt transaction");
        testing::crash(&mut bench.departure, POD);
        expect(bench.after(0), "wait", "waiting for it to restart");
        testing::crash_loop(&mut bench.departure, POD);
        expect(bench.after(0), "go", "the server is not running");
        bench.departure.cause = Cause::ScaleDown;
        expect(bench.settle(), "wait", "its volume may hold work");
    }
}

#[test]
fn a_deployments_pod_is_recovered_whatever_the_cause_since_its_claim_goes_to_another_node_id() {
    for cause in [Cause::Rollout, Cause::Eviction, Cause::Deletion, Cause::Repair] {
        let mut bench = Bench::new("{}");
        (bench.departure.cause, bench.departure.pod.ordinal, bench.departure.workload.replicas) = (cause, None, None);
        bench.server(|server| server.orphans = 1);
        expect(bench.policy.preview(&bench.departure).unwrap(), "wait", "two recovery scans");
        expect(bench.settle(), "go", "the transaction log is empty");
        assert!(bench.server(|server| server.is_clean()));
    }
}

#[test]
fn an_ordinal_that_never_ran_goes_but_a_pending_pod_on_a_used_volume_stays() {
    let mut bench = Bench::new("{}");
    bench.departure.pod.phase = offramp_sdk::Phase::Pending;
    expect(bench.settle(), "wait", "the pod is not running");
    bench.departure.never_ran = true;
    expect(bench.after(0), "go", "never ran");
}

#[test]
fn a_stopped_pod_scales_down_only_if_it_has_no_claim_at_all() {
    let mut bench = Bench::new("{}");
    bench.server(|server| server.add_in_doubt(1));
    testing::drop_claims(&mut bench.departure);
    expect(bench.settle(), "wait", "1 in-doubt transaction");
    testing::unschedule(&mut bench.departure, POD);
    expect(bench.after(0), "go", "the server is not running");
    bench.departure.pod.claims.push("shared".into());
    expect(bench.settle(), "wait", "its volume may hold work");
}

#[test]
fn a_crash_during_recovery_lets_no_pod_go_with_its_log() {
    let ways: [fn(&mut Departure); 3] = [
        testing::drop_claims,
        |departure| (departure.cause, departure.claims) = (Cause::Eviction, ClaimFate::None),
        |departure| (departure.cause, departure.pod.ordinal) = (Cause::Eviction, None),
    ];
    for loses_the_log in ways {
        let mut bench = Bench::new("{}");
        loses_the_log(&mut bench.departure);
        bench.server(|server| server.add_in_doubt(1));
        expect(bench.settle(), "wait", "1 in-doubt transaction");
        bench.server(|server| server.state = "stopping".into());
        testing::crash_loop(&mut bench.departure, POD);
        expect(bench.settle(), "wait", "waiting for it to restart");
        bench.departure.pod.phase = offramp_sdk::Phase::Failed;
        expect(bench.after(0), "go", "the server is not running");
    }
}

#[test]
fn a_server_that_crashed_just_before_its_departure_restarts_with_its_log() {
    for cause in [Cause::ScaleDown, Cause::Eviction, Cause::Rollout] {
        let mut bench = Bench::new("{}");
        bench.departure.cause = cause;
        testing::drop_claims(&mut bench.departure);
        testing::crash(&mut bench.departure, POD);
        expect(bench.after(0), "wait", "waiting for it to restart");
    }
}

#[test]
fn a_second_container_may_be_the_server_in_a_scale_down_unless_another_is_named() {
    for (settings, init, kind) in [("{}", false, "wait"), ("{}", true, "go"), (r#"{"container":"app"}"#, false, "go")] {
        let mut bench = Bench::new(settings);
        testing::drop_claims(&mut bench.departure);
        let containers = &mut bench.departure.pod.containers;
        containers.push(offramp_sdk::Container { name: "second".into(), init, ..containers[0].clone() });
        containers[0].state = ContainerState::Waiting("CrashLoopBackOff".into());
        expect(bench.after(0), kind, "");
    }
}

#[test]
fn destroying_the_whole_set_still_recovers_each_pod() {
    let mut bench = Bench::new("{}");
    (bench.departure.workload.replicas, bench.departure.claims) = (Some(0), ClaimFate::Deleted);
    bench.server(|server| server.add_in_doubt(1));
    expect(bench.settle(), "wait", "1 in-doubt transaction");
}

#[test]
fn no_outcome_leaves_anything_to_undo() {
    let mut bench = Bench::new("{}");
    bench.settle();
    let harmless = ["read-", "probe", "dump-", "flush-idle-", "test-", "PING", "VERBOSE_SCAN"];
    let calls = std::mem::take(&mut bench.app.lock().calls);
    assert!(calls.iter().all(|(_, call)| harmless.iter().any(|start| call.starts_with(start))), "{calls:?}");
    for outcome in [Outcome::CalledOff, Outcome::Left, Outcome::Lost, Outcome::Replaced(testing::pod(POD))] {
        assert_eq!(bench.policy.finish(&bench.departure, &outcome, &mut bench.state), Ok(Conclusion::Done));
    }
    assert_eq!(bench.app.lock().calls, []);
}

#[test]
fn a_preview_says_what_it_sees_and_what_it_cannot() {
    let bench = Bench::new("{}");
    let preview = || bench.policy.preview(&bench.departure).unwrap();
    expect(preview(), "wait", "two recovery scans and an empty transaction log, which a preview cannot probe");
    bench.server(|server| (server.live, server.listener) = (3, Listener::Off));
    expect(preview(), "wait", "3 live transactions, two periodic recovery cycles (4m 40s");
    bench.server(|server| server.state = "starting".into());
    expect(preview(), "wait", "to be running");
    assert!(bench.app.lock().calls.iter().all(|(_, call)| call.starts_with("read-attribute")));
}

#[test]
fn bad_settings_name_the_cause() {
    for (settings, cause) in [
        (r#"{"port": 1}"#, "unknown field `port`"),
        (r#"{"recoveryPort": 0}"#, "from 1 to 65535"),
        (r#"{"recoveryPeriod": "0s"}"#, "must not be zero"),
        (r#"{"transport": "cli"}"#, "add `exec: {}`"),
        (r#"{"transport": "cli", "exec": {}, "credentials": {"secret": "a"}}"#, "remove `credentials`"),
        (r#"{"exec": {"dataDir": "data"}}"#, "absolute path"),
        (r#"{"tls": {}}"#, "give either `secret`"),
    ] {
        let error = testing::policy::<WildFly>(settings).unwrap_err().to_string();
        assert!(error.contains(cause), "{settings}: {error}");
    }
}

#[test]
fn an_empty_key_that_weakens_protection_loads_but_is_a_flaw() {
    for (settings, flaw) in [
        (r#"{"exec": null}"#, Some("exec")),
        (r#"{"exec": {"dataDir": null}}"#, Some("exec.dataDir")),
        (r#"{"container": null}"#, Some("container")),
        (r#"{"tls": null}"#, Some("tls")),
        (r#"{"tls": null, "managementPort": 9993}"#, None),
        (r#"{"exec": {}, "credentials": null, "managementPort": null}"#, None),
        ("{}", None),
    ] {
        let world = World::new().enter();
        testing::policy::<WildFly>(settings).unwrap();
        let named: Vec<_> = world.log().iter().map(|line| line.split(" is empty").next().unwrap().to_owned()).collect();
        assert_eq!(named, Vec::from_iter(flaw.map(|key| format!("flawed settings: settings.{key}"))));
    }
}

#[test]
fn a_management_port_that_is_not_allowed_is_a_flaw() {
    let (tls, cli) = (r#"{"tls": {"secret": "ca"}}"#, r#"{"transport": "cli", "exec": {}}"#);
    for (settings, port, is_flawed) in [("{}", 9990, false), (tls, 9990, true), (tls, 9993, false), (cli, 4712, false)]
    {
        let world = World::new().allow(format!(r#"{{"ports": [{port}]}}"#)).enter();
        testing::policy::<WildFly>(settings).unwrap();
        assert_eq!(world.log().concat().contains("allow.ports lacks"), is_flawed, "{settings} on {port}");
    }
}
