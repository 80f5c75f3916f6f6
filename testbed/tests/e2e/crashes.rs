//! A fault before or after any write or app call leaves the same end state as no fault.
//!
//! These try a sample of the points. `cargo xtask sweep` tries them all.

use std::sync::{Arc, Mutex};

use offramp_standins::drain::Drain;
use offramp_standins::{App, Port, Reply, Request, Response, Shared, Start};
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Moment, Proxy, Setup, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::guest;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    /// The leader freezes, another takes over, and the first wakes.
    Freeze,
    UpdatePolicy,
    Refuse(u16),
}

const FAULTS: [Fault; 6] =
    [Fault::Kill, Fault::Freeze, Fault::UpdatePolicy, Fault::Refuse(409), Fault::Refuse(429), Fault::Refuse(500)];

#[derive(Default)]
struct Tripwire {
    passed: usize,
    armed: Option<(usize, Fault, Pid)>,
    tripped: Option<Fault>,
}

impl Tripwire {
    /// Returns the status to refuse with, if this is the point.
    fn pass(&mut self) -> Option<u16> {
        self.passed += 1;
        let (_, fault, host) = self.armed.take_if(|(point, ..)| *point == self.passed)?;
        self.tripped = Some(fault);
        match fault {
            Fault::Kill => kill_process(host, Signal::KILL).ok().map(|()| 500),
            Fault::Freeze => kill_process(host, Signal::STOP).ok().and(None),
            Fault::UpdatePolicy => None,
            Fault::Refuse(code) => Some(code),
        }
    }
}

struct Wired(Drain, Arc<Mutex<Tripwire>>);

impl App for Wired {
    fn started(&mut self, start: Start<'_>) {
        self.0.started(start);
    }

    fn ports(&self, pod: &str) -> Vec<Port> {
        self.0.ports(pod)
    }

    fn http(&mut self, pod: &str, port: u16, request: &Request) -> Reply<Response> {
        if self.1.lock().unwrap().pass().is_some() {
            return Reply::Reset;
        }
        let reply = self.0.http(pod, port, request);
        self.1.lock().unwrap().pass().map_or(reply, |_| Reply::Reset)
    }
}

struct Sweep {
    bed: Bed,
    wire: Arc<Mutex<Tripwire>>,
    frozen: Option<offramp_testbed::Host>,
    runs: usize,
    _proxy: Proxy,
}

type Procedure = fn(&mut Sweep, &str, &Shared<Wired>);

fn policy(note: &str) -> String {
    drain_policy("x", &format!("whileLeaving: {{labels: {{serving: no}}}} # {note}")).replace("app: x", "swept: yes")
}

impl Sweep {
    fn new() -> Self {
        let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
        let wire = Arc::new(Mutex::new(Tripwire::default()));
        let seen = wire.clone();
        let _proxy = Proxy::insert(&bed, Arc::new(move |_: Moment| seen.lock().unwrap().pass()));
        bed.start_host();
        bed.policy("drain", &policy(""));
        bed.try_policy(
            "repair",
            "selector: {matchLabels: {repaired: yes}}\nsettings: {do: agree}",
            Some(&guest("unruly")),
        );
        Self { bed, wire, frozen: None, runs: 0, _proxy }
    }

    /// Waits, and meanwhile does what the fault calls for.
    #[track_caller]
    fn until(&mut self, what: &str, done: impl Fn(&Bed) -> bool) {
        eventually(what, || {
            let tripped = self.wire.lock().unwrap().tripped.take();
            match tripped {
                Some(Fault::Kill) => {
                    self.bed.kill_host();
                    // This only saves waiting for the lease to run out.
                    let lease =
                        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/offramp", self.bed.host_namespace);
                    self.bed.api.must("DELETE", &lease, &json!({}));
                    self.bed.start_host();
                }
                Some(Fault::Freeze) => {
                    let mut next = self.bed.spawn_host(offramp_testbed::fresh_address());
                    next.wait_until_ready();
                    eventually("another takes over", || next.leads());
                    let mut first = self.bed.take_host();
                    first.process.signal(Signal::CONT);
                    self.frozen = Some(first);
                    self.bed.adopt_host(next);
                }
                Some(Fault::UpdatePolicy) => self.bed.policy("drain", &policy(&self.runs.to_string())),
                Some(Fault::Refuse(_)) | None => {}
            }
            done(&self.bed)
        });
    }

    /// Returns the end state, and how many points there were.
    fn run(&mut self, procedure: Procedure, fault: Option<(usize, Fault)>, repaired: bool) -> (String, usize) {
        self.runs += 1;
        let name = format!("s{}", self.runs);
        let mut set = Set::new(&name, 2).deleting_claims();
        set.0["spec"]["template"]["metadata"]["labels"]["swept"] = "yes".into();
        set.0["spec"]["template"]["metadata"]["labels"]["repaired"] = if repaired { "yes" } else { "no" }.into();
        let app = self.bed.deploy(set, Wired(Drain::new(), self.wire.clone()));
        eventually("both pods are members", || {
            self.bed.get("guards", &name).is_some_and(|guard| guard["status"]["members"] == json!([0, 1]))
        });
        self.bed.wait_until_held(&name);
        self.bed.node.state().departures.clear();
        let host = Pid::from_raw(self.bed.host().process.id() as i32).unwrap();
        *self.wire.lock().unwrap() =
            Tripwire { armed: fault.map(|(point, fault)| (point, fault, host)), ..Tripwire::default() };

        procedure(self, &name, &app);
        self.until("the Guard is at rest", |bed| bed.get("guards", &name).unwrap()["status"]["procedures"].is_null());
        let points = {
            let mut wire = self.wire.lock().unwrap();
            wire.armed = None;
            wire.passed
        };
        self.until("the last fault is dealt with", |_| true);
        let bed = &self.bed;
        bed.wait_until_settled(&name);
        let describe = |pod: String| match bed.uid(&pod) {
            None => format!("{pod} has gone"),
            Some(_) => format!(
                "{pod} {} serving={} draining={}",
                bed.image(&pod),
                bed.label(&pod, "serving"),
                app.lock().0.pod(&pod).draining
            ),
        };
        let departures: Vec<_> =
            bed.departures().into_iter().filter(|pod| pod.starts_with(&format!("{name}-"))).collect();
        let state =
            format!("{:?} {departures:?}", [0, 1].map(|n| describe(format!("{name}-{n}")))).replace(&name, "set");
        bed.delete("statefulsets", &name);
        eventually("its Guard has gone", || bed.get("guards", &name).is_none());
        if let Some(woken) = self.frozen.take() {
            assert!(!woken.leads(), "two replicas lead");
            drop((woken, self.bed.take_host()));
            self.bed.start_host();
            eventually("the new host leads", || self.bed.host().leads());
        }
        (state, points)
    }
}

fn sweep(procedure: Procedure, repaired: bool, expected: &str) {
    let mut sweep = Sweep::new();
    let (baseline, points) = sweep.run(procedure, None, repaired);
    assert!(baseline.contains(expected) && points >= 10, "{baseline} in {points} points");
    let all = FAULTS.iter().flat_map(|fault| (1..=points).map(|point| (point, *fault)));
    let sample = FAULTS
        .iter()
        .chain(&[Fault::Kill; 2])
        .enumerate()
        .map(|(n, fault)| (1 + (n * 5 + expected.len()) % points, *fault));
    let tried: Vec<_> = if std::env::var_os("OFFRAMP_FULL_SWEEP").is_some() { all.collect() } else { sample.collect() };
    for fault in &tried {
        assert_eq!(sweep.run(procedure, Some(*fault), repaired).0, baseline, "after {fault:?}");
    }
    println!("{} faults at {points} points", tried.len());
}

#[test]
fn a_scale_down() {
    let procedure: Procedure = |sweep, set, _| {
        sweep.bed.scale(set, 1);
        sweep.until("its claim is collected", |bed| !bed.has_claim(&format!("data-{set}-1")));
    };
    sweep(procedure, false, "set-1 has gone");
}

#[test]
fn a_scale_down_that_is_called_off() {
    let procedure: Procedure = |sweep, set, app| {
        app.lock().0.pod(&format!("{set}-1")).pending = 1;
        sweep.bed.scale(set, 1);
        sweep.until("it waits", |bed| bed.status_of(&format!("{set}-1")).contains("1 job left"));
        sweep.bed.scale(set, 2);
    };
    sweep(procedure, false, "set-1 v1 serving=yes draining=false\"] []");
}

#[test]
fn a_rollout() {
    let procedure: Procedure = |sweep, set, _| {
        sweep.bed.set_image(set, "v2");
        sweep.until("both are updated", |bed| bed.image(&format!("{set}-0")) == "v2");
    };
    sweep(procedure, false, "[\"set-1\", \"set-0\"]");
}

#[test]
fn an_eviction() {
    let procedure: Procedure = |sweep, set, _| {
        let (pod, uid) = (format!("{set}-0"), sweep.bed.uid(&format!("{set}-0")));
        sweep.until("it is evicted", |bed| bed.uid(&pod) != uid || bed.evict(&pod).is_ok());
    };
    sweep(procedure, false, "[\"set-0\"]");
}

#[test]
fn a_repair() {
    let procedure: Procedure = |sweep, set, _| {
        let (pod, uid) = (format!("{set}-1"), sweep.bed.uid(&format!("{set}-1")));
        sweep.bed.patch("pods", &pod, &json!({"metadata": {"annotations": {"sick": "yes"}}}));
        sweep.until("it is replaced", |bed| bed.uid(&pod) != uid);
    };
    sweep(procedure, true, "[\"set-1\"]");
}
