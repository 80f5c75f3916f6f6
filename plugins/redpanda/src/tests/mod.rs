mod access;
mod restart;
mod scale_down;

use offramp_sdk::testing::{self, Entered};
use offramp_sdk::{ContainerState, Pod};
use offramp_standins::redpanda::{self as standin, Fault, Membership};
use offramp_standins::{App, Shared, Start};

use super::*;

/// The departing pod. It is broker 12.
const POD: &str = "rp-2";

struct Bed {
    app: Shared<standin::Redpanda>,
    policy: Redpanda,
    departure: Departure,
    state: State,
    world: Entered,
}

impl Bed {
    fn new(cause: Cause) -> Self {
        Self::with(cause, 3, |_| {})
    }

    /// The highest of `replicas` pods departs.
    fn with(cause: Cause, replicas: u32, set_up: impl FnOnce(&mut standin::Redpanda)) -> Self {
        let (app, set) = (Shared::new(standin::Redpanda::new()), testing::stateful_set("rp", replicas));
        set_up(&mut app.lock());
        app.start_all(&set);
        let world = app.world().secret("login", "username", "ops").secret("login", "password", "hunter2\n").enter();
        let departure = testing::departure(cause, &format!("rp-{}", replicas - 1), set);
        Self { app, policy: testing::policy("{}").unwrap(), departure, state: State::default(), world }
    }

    fn prepare(&mut self) -> Verdict {
        self.policy.prepare(&self.departure, &mut self.state).unwrap()
    }

    #[track_caller]
    fn assert_goes(&mut self, expected: &str) {
        let verdict = self.prepare();
        assert!(matches!(&verdict, Verdict::Go(reason) if reason.contains(expected)), "{verdict:?}");
    }

    #[track_caller]
    fn assert_waits(&mut self, expected: &str) {
        let verdict = self.prepare();
        assert!(matches!(&verdict, Verdict::Wait(wait) if wait.reason.contains(expected)), "{verdict:?}");
    }

    /// Finishes with no state, as after a crash.
    fn finish(&self, outcome: Outcome) -> Conclusion {
        self.policy.finish(&self.departure, &outcome, &mut State::default()).unwrap()
    }

    fn changes(&self) -> Vec<String> {
        self.app.lock().changes()
    }

    fn edit(&mut self, name: &str, edit: impl Fn(&mut Pod)) {
        let pods = self.departure.workload.pods.iter_mut().chain([&mut self.departure.pod]);
        pods.filter(|pod| pod.name == name).for_each(edit);
    }

    fn crash(&mut self, name: &str) {
        self.app.lock().pod(name).down = true;
        self.edit(name, |pod| {
            pod.ready = false;
            pod.containers[0].state = ContainerState::Waiting("CrashLoopBackOff".into());
        });
    }

    fn replace(&mut self, empty_volume: bool) -> Outcome {
        self.app.lock().started(Start { pod: POD, ip: "127.0.1.99", empty_volume });
        Outcome::Replaced(Pod { uid: "new".into(), ready: false, created_at: testing::START, ..testing::pod(POD) })
    }

    fn scale_back_up(&mut self) {
        self.departure.workload.replicas = Some(3);
    }
}

const REFUSALS: [Fault; 7] = [
    Fault::Status(307),
    Fault::Status(400),
    // An unknown route, not an unknown broker.
    Fault::Status(404),
    Fault::Status(500),
    Fault::Status(503),
    Fault::Status(504),
    Fault::Hang,
];
