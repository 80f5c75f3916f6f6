use offramp_sdk::Phase;
use offramp_sdk::testing::{self, Entered};
use offramp_standins::drain::{Drain, Server};
use offramp_standins::{App, Shared, Start};

use super::*;

const POD: &str = "web-2";
const FULL: &str = r#"{"port":8080,"prepare":{"method":"POST","path":"/drain"},"ready":{"path":"/drained"},
    "restore":{"method":"DELETE","path":"/drain"}}"#;

struct Bed {
    app: Shared<Drain>,
    policy: HttpDrain,
    departure: Departure,
    state: State,
    _world: Entered,
}

impl Bed {
    fn new(settings: &str, cause: Cause) -> Self {
        let (app, set) = (Shared::new(Drain::new()), testing::stateful_set("web", 3));
        app.start_all(&set);
        let world = app.world().secret("login", "username", "ops").secret("login", "password", "hunter2\n");
        let (policy, departure) = (testing::policy(settings).unwrap(), testing::departure(cause, POD, set));
        Self { app, policy, departure, state: State::default(), _world: world.enter() }
    }

    fn prepare(&mut self) -> Verdict {
        self.policy.prepare(&self.departure, &mut self.state).unwrap()
    }

    fn goes(&mut self) -> bool {
        matches!(self.prepare(), Verdict::Go(_))
    }

    fn finish(&self, outcome: Outcome) -> Conclusion {
        self.policy.finish(&self.departure, &outcome, &mut State::default()).unwrap()
    }

    fn changes(&self) -> Vec<String> {
        self.app.lock().changes(POD)
    }

    fn crash(&mut self) {
        self.app.lock().pod(POD).deaf = true;
        testing::crash_loop(&mut self.departure, POD);
    }

    fn unschedule(&mut self) {
        self.app.lock().pod(POD).deaf = true;
        testing::unschedule(&mut self.departure, POD);
    }

    /// Adds a container that runs.
    fn add_helper(&mut self, init: bool) {
        let helper = Container { name: "helper".into(), init, ..testing::pod(POD).containers.remove(0) };
        self.departure.pod.containers.push(helper);
    }
}

#[test]
fn a_pod_is_drained_once_and_waits_for_its_jobs() {
    let mut bed = Bed::new(FULL, Cause::ScaleDown);
    bed.app.lock().pod(POD).pending = 3;
    assert_eq!(bed.prepare(), Wait::new("GET /drained answered 503 3 jobs left").retry_after(RETRY).into());
    bed.app.lock().pod(POD).pending = 0;
    assert!(bed.goes() && bed.goes());
    assert_eq!(bed.changes(), ["POST /drain scale-down"]);
}

#[test]
fn a_restarted_container_is_drained_again() {
    let restarts: [fn(&mut Container); 2] =
        [|it| it.restarts += 1, |it| it.state = ContainerState::Running(Some(testing::START))];
    for restart in restarts {
        let mut bed = Bed::new(FULL, Cause::Eviction);
        assert!(bed.goes());
        bed.app.lock().started(Start { pod: POD, ip: "", empty_volume: false });
        restart(&mut bed.departure.pod.containers[0]);
        assert!(bed.goes());
        assert_eq!(bed.changes(), ["POST /drain eviction"; 2]);
    }
}

#[test]
fn a_failing_hanging_or_deaf_pod_is_held_until_it_answers() {
    let faults: [fn(&mut Server); 4] =
        [|it| it.fail_with = Some(500), |it| it.fail_with = Some(302), |it| it.hang = true, |it| it.deaf = true];
    for settings in [FULL, r#"{"port":8080,"prepare":{"path":"/drain"}}"#] {
        for fault in faults {
            let mut bed = Bed::new(settings, Cause::Rollout);
            fault(bed.app.lock().pod(POD));
            assert!(matches!(bed.prepare(), Verdict::Wait(Wait { retry_after: Some(1000), .. })));
            *bed.app.lock().pod(POD) = Server::default();
            assert!(bed.goes());
        }
    }
}

#[test]
fn only_200_from_ready_lets_a_pod_go() {
    let mut bed = Bed::new(r#"{"port":8080,"ready":{"path":"/drained"}}"#, Cause::Rollout);
    bed.app.lock().pod(POD).fail_with = Some(202);
    assert!(!bed.goes());
    bed.app.lock().pod(POD).fail_with = Some(200);
    assert!(bed.goes());
}

#[test]
fn a_stopped_pod_may_restart_but_not_scale_down() {
    for cause in [Cause::Rollout, Cause::Eviction, Cause::Deletion, Cause::Repair, Cause::Shutdown, Cause::ScaleDown] {
        let mut bed = Bed::new(FULL, cause);
        bed.crash();
        assert_eq!(bed.goes(), cause != Cause::ScaleDown, "{cause:?}");
    }
}

#[test]
fn a_crash_in_mid_drain_is_no_drain() {
    for settings in [FULL, r#"{"port":8080,"ready":{"path":"/drained"}}"#] {
        for cause in [Cause::ScaleDown, Cause::Eviction, Cause::Rollout, Cause::Deletion] {
            let mut bed = Bed::new(settings, cause);
            testing::drop_claims(&mut bed.departure);
            bed.app.lock().pod(POD).pending = 3;
            assert!(!bed.goes());
            testing::crash(&mut bed.departure, POD);
            assert!(!bed.goes(), "{cause:?}");
            bed.crash();
            assert_eq!(bed.goes(), matches!(cause, Cause::Rollout | Cause::Deletion), "{cause:?}");
        }
    }
}

#[test]
fn a_container_with_no_status_may_be_running_unless_the_pod_has_no_node() {
    let mut bed = Bed::new(FULL, Cause::Rollout);
    bed.crash();
    bed.departure.pod.containers[0].state = ContainerState::Unknown;
    bed.departure.pod.phase = Phase::Pending;
    assert!(!bed.goes());
    bed.departure.pod.node = None;
    assert!(bed.goes());
}

#[test]
fn a_pod_that_never_ran_goes_and_needs_no_undo() {
    let mut bed = Bed::new(FULL, Cause::ScaleDown);
    bed.crash();
    bed.departure.never_ran = true;
    assert!(bed.goes());
    bed.departure.workload.replicas = Some(3);
    assert_eq!(bed.finish(Outcome::CalledOff), Conclusion::Done);
}

#[test]
fn a_stopped_pod_scales_down_only_if_it_has_no_claim_at_all() {
    for stop in [Bed::crash, Bed::unschedule] {
        let mut bed = Bed::new(FULL, Cause::ScaleDown);
        testing::drop_claims(&mut bed.departure);
        bed.app.lock().pod(POD).deaf = true;
        assert!(!bed.goes(), "it is silent, but runs");
        stop(&mut bed);
        assert!(bed.goes());
        assert!(matches!(bed.policy.preview(&bed.departure), Ok(Verdict::Go(_))));
        bed.departure.pod.claims.push("shared".into());
        assert!(!bed.goes());
    }
}

#[test]
fn a_stopped_pod_with_no_claims_is_awaited_for_a_restore_only_if_it_was_drained() {
    for stop in [Bed::crash, Bed::unschedule] {
        let mut bed = Bed::new(FULL, Cause::Eviction);
        assert!(bed.goes());
        stop(&mut bed);
        assert!(matches!(bed.finish(Outcome::CalledOff), Conclusion::Wait(_)), "its volume may keep the drain");
        testing::drop_claims(&mut bed.departure);
        assert_eq!(bed.finish(Outcome::CalledOff), Conclusion::Done);
        let drained = bed.policy.finish(&bed.departure, &Outcome::CalledOff, &mut bed.state);
        assert!(matches!(drained, Ok(Conclusion::Wait(_))));
    }
}

#[test]
fn a_running_pod_with_no_claims_is_awaited_for_a_restore() {
    let mut bed = Bed::new(FULL, Cause::Eviction);
    testing::drop_claims(&mut bed.departure);
    bed.app.lock().pod(POD).deaf = true;
    assert!(matches!(bed.finish(Outcome::CalledOff), Conclusion::Wait(_)));
}

#[test]
fn a_native_sidecar_does_not_keep_a_corrected_template_from_a_pod() {
    let mut bed = Bed::new(FULL, Cause::Rollout);
    bed.crash();
    bed.add_helper(true);
    assert!(bed.goes());
}

#[test]
fn a_second_container_may_be_the_app_unless_another_is_named() {
    for (container, goes) in [("null", false), (r#""helper""#, false), (r#""misspelt""#, false), (r#""app""#, true)] {
        let mut bed = Bed::new(&FULL.replacen('{', &format!(r#"{{"container":{container},"#), 1), Cause::Rollout);
        bed.crash();
        bed.add_helper(false);
        assert_eq!(bed.goes(), goes, "{container}");
    }
}

#[test]
fn the_replacement_of_a_pod_that_never_ran_is_restored_as_any_other() {
    let mut bed = Bed::new(FULL, Cause::Rollout);
    bed.departure.never_ran = true;
    for outcome in [Outcome::Left, Outcome::Lost, Outcome::Replaced(testing::pod(POD))] {
        assert_eq!(bed.finish(outcome), Conclusion::Done);
    }
    assert_eq!(bed.changes(), ["DELETE /drain rollout"]);
}

#[test]
fn restore_needs_no_state_and_is_repeated_until_accepted() {
    for outcome in [Outcome::CalledOff, Outcome::Replaced(testing::pod(POD))] {
        let mut bed = Bed::new(FULL, Cause::Rollout);
        assert!(bed.goes());
        bed.app.lock().pod(POD).fail_with = Some(503);
        assert!(matches!(bed.finish(outcome.clone()), Conclusion::Wait(_)));
        bed.app.lock().pod(POD).fail_with = None;
        assert_eq!(bed.finish(outcome), Conclusion::Done);
        assert!(!bed.app.lock().pod(POD).draining);
    }
}

#[test]
fn a_pod_that_has_gone_is_not_restored() {
    let bed = Bed::new(FULL, Cause::ScaleDown);
    assert_eq!([bed.finish(Outcome::Left), bed.finish(Outcome::Lost)], [Conclusion::Done, Conclusion::Done]);
    assert!(bed.app.lock().calls.is_empty());
}

#[test]
fn a_restore_is_owed_to_a_broken_pod_until_it_is_out_of_range() {
    let mut bed = Bed::new(FULL, Cause::Rollout);
    bed.crash();
    let replaced = Outcome::Replaced(bed.departure.pod.clone());
    assert!(matches!(bed.finish(replaced.clone()), Conclusion::Wait(_)));
    bed.departure.workload.outdated.push(POD.into());
    assert!(matches!(bed.finish(replaced.clone()), Conclusion::Wait(_)));
    bed.departure.workload.replicas = Some(2);
    assert_eq!(bed.finish(replaced), Conclusion::Done);
}

#[test]
fn a_preview_only_looks() {
    let bed = Bed::new(FULL, Cause::ScaleDown);
    bed.app.lock().pod(POD).pending = 3;
    let Ok(Verdict::Wait(wait)) = bed.policy.preview(&bed.departure) else { panic!("it should wait") };
    assert_eq!(wait.reason, "GET /drained answered 503 3 jobs left (POST /drain was not sent)");
    assert!(bed.changes().is_empty());
}

#[test]
fn credentials_are_sent_as_basic() {
    let with_login = FULL.replacen('{', r#"{"credentials":{"secret":"login"},"#, 1);
    for (settings, goes) in [(FULL, false), (&with_login, true)] {
        let mut bed = Bed::new(settings, Cause::Rollout);
        bed.app.lock().credentials = Some(("ops".into(), "hunter2".into()));
        assert_eq!(bed.goes(), goes);
    }
}

#[test]
fn bad_settings_are_named() {
    for (settings, complaint) in [
        (r#"{"port":80}"#, "give `prepare`, `ready` or both"),
        (r#"{"port":0,"ready":{"path":"/"}}"#, "port:"),
        (r#"{"port":80,"ready":{"path":"drained"}}"#, "ready.path:"),
        (r#"{"port":80,"prepare":{"method":"post","path":"/"}}"#, "prepare.method:"),
        (r#"{"port":80,"ready":{"path":"/"},"restore":{"path":"/a b"}}"#, "restore.path:"),
        (r#"{"port":80,"ready":{"path":"/","method":"PUT"}}"#, "unknown field `method`"),
        (r#"{"port":80,"ready":{"path":"/"},"tls":{}}"#, "tls:"),
    ] {
        let error = testing::policy::<HttpDrain>(settings).unwrap_err().to_string();
        assert!(error.contains(complaint), "{settings}: {error}");
    }
}

#[test]
fn an_empty_key_that_weakens_the_drain_loads_but_is_a_flaw() {
    for (keys, flaw) in [
        (r#""prepare":{"path":"/"},"ready":null"#, Some("ready")),
        (r#""prepare":null,"ready":{"path":"/"}"#, Some("prepare")),
        (r#""prepare":{"path":"/"},"restore":null"#, Some("restore")),
        (r#""prepare":{"path":"/"},"container":null,"tls":null,"credentials":null"#, None),
    ] {
        let world = testing::World::new().enter();
        testing::policy::<HttpDrain>(&format!(r#"{{"port":80,{keys}}}"#)).unwrap();
        let named: Vec<_> = world.log().iter().map(|line| line.split(" is empty").next().unwrap().to_owned()).collect();
        assert_eq!(named, Vec::from_iter(flaw.map(|key| format!("flawed settings: settings.{key}"))));
    }
}

#[test]
fn only_a_count_shows_work_before_the_request_to_drain() {
    let counts = |reply| crate::counts_work(&format!("GET /drained answered {reply}"));
    assert_eq!(
        ["503 3 jobs left", "503 0 jobs left", "503 not draining", "404 404 page not found"].map(counts),
        [true, false, false, false]
    );
}
