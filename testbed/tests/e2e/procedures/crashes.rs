//! A fault before or after any write or app call leaves the same end state as no fault.
//!
//! These try a sample of the points. `cargo xtask sweep` tries them all.

use std::sync::{Arc, Mutex};

use offramp_standins::drain::Drain;
use offramp_standins::{App, Port, Reply, Request, Response, Shared, Start};
use offramp_testbed::workloads::{Set, deployment, drain_policy};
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

    fn stopped(&mut self, pod: &str) {
        self.0.stopped(pod);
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

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Set,
    /// A set that also has a repair policy.
    RepairedSet,
    Deployment,
    /// A set that shares its budget with a set in each of two other zones.
    Zones,
}

fn policy(note: &str) -> String {
    let more = format!("deployments: replace-first\nwhileLeaving: {{labels: {{serving: no}}}} # {note}");
    drain_policy("x", &more).replace("app: x", "swept: yes")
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
        let zones = drain_policy("x", "sharedBudget: {byLabel: app}").replace("app: x", "zoned: yes");
        bed.policy("zones", &zones);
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

    fn deploy(&self, name: &str, subject: Subject) -> Shared<Wired> {
        let (bed, app) = (&self.bed, Wired(Drain::new(), self.wire.clone()));
        if subject == Subject::Deployment {
            let (app, mut object) = (bed.serve(name, app), deployment(name, 2, json!({})));
            object["spec"]["template"]["metadata"]["labels"]["swept"] = "yes".into();
            bed.create("deployments", &object);
            let pods = bed.wait_for_pods(name, 2);
            eventually("it is held", || bed.holds_from_replica_set(&pods[0]));
            return app;
        }
        let mut set = Set::new(name, 2).deleting_claims();
        let labels = &mut set.0["spec"]["template"]["metadata"]["labels"];
        labels[if subject == Subject::Zones { "zoned" } else { "swept" }] = "yes".into();
        labels["repaired"] = if subject == Subject::RepairedSet { "yes" } else { "no" }.into();
        let app = bed.deploy(set, app);
        eventually("both pods are members", || {
            bed.get("guards", name).is_some_and(|guard| guard["status"]["memberRanges"] == "0-1")
        });
        bed.wait_until_held(name);
        app
    }

    /// Returns the end state, and how many points there were.
    fn run(&mut self, procedure: Procedure, fault: Option<(usize, Fault)>, subject: Subject) -> (String, usize) {
        self.runs += 1;
        let name = format!("s{}", self.runs);
        let (app, is_set) = (self.deploy(&name, subject), subject != Subject::Deployment);
        let guard = if is_set { name.clone() } else { format!("{name}.deployment") };
        let others = if subject == Subject::Zones { vec![format!("{name}b"), format!("{name}c")] } else { Vec::new() };
        others.iter().for_each(|other| drop(self.deploy(other, subject)));
        self.bed.node.state().departures.clear();
        let host = Pid::from_raw(self.bed.host().process.id() as i32).unwrap();
        *self.wire.lock().unwrap() =
            Tripwire { armed: fault.map(|(point, fault)| (point, fault, host)), ..Tripwire::default() };

        procedure(self, &name, &app);
        self.until("the Guard is at rest", |bed| {
            let is_idle = |status: &serde_json::Value| status["procedures"].is_null() && status["queued"] == 0;
            is_idle(&bed.get("guards", &guard).unwrap()["status"])
        });
        let points = {
            let mut wire = self.wire.lock().unwrap();
            wire.armed = None;
            wire.passed
        };
        self.until("the last fault is dealt with", |_| true);
        let bed = &self.bed;
        let state = if is_set { state_of_set(bed, &name, &app) } else { state_of_deployment(bed, &name, &app) };
        bed.delete(if is_set { "statefulsets" } else { "deployments" }, &name);
        others.iter().for_each(|other| bed.delete("statefulsets", other));
        eventually("its Guard has gone", || {
            others.iter().chain([&guard]).all(|guard| bed.get("guards", guard).is_none())
        });
        if let Some(woken) = self.frozen.take() {
            assert!(!woken.leads(), "two replicas lead");
            drop((woken, self.bed.take_host()));
            self.bed.start_host();
            eventually("the new host leads", || self.bed.host().leads());
        }
        (state, points)
    }
}

fn describe(bed: &Bed, app: &Shared<Wired>, pod: &str) -> String {
    let (image, serving) = (bed.image(pod), bed.label(pod, "serving"));
    format!("{image} serving={serving} draining={}", app.lock().0.pod(pod).draining)
}

fn departures_of(bed: &Bed, name: &str) -> Vec<String> {
    bed.departures().into_iter().filter(|pod| pod.starts_with(&format!("{name}-"))).collect()
}

fn state_of_set(bed: &Bed, name: &str, app: &Shared<Wired>) -> String {
    bed.wait_until_settled(name);
    let pods = [0, 1].map(|n| format!("{name}-{n}")).map(|pod| match bed.uid(&pod) {
        None => format!("{pod} has gone"),
        Some(_) => format!("{pod} {}", describe(bed, app, &pod)),
    });
    format!("{pods:?} {:?}", departures_of(bed, name)).replace(name, "set")
}

/// Its pods' names are random, so they are left out.
fn state_of_deployment(bed: &Bed, name: &str, app: &Shared<Wired>) -> String {
    bed.wait_for_deployment(name);
    let pods: Vec<_> = bed.pods_of(name).iter().map(|pod| describe(bed, app, pod)).collect();
    let drained: Vec<_> = departures_of(bed, name).iter().map(|pod| app.lock().0.pod(pod).draining).collect();
    format!("{pods:?} left drained: {drained:?}")
}

fn sweep(procedure: Procedure, subject: Subject, expected: &str) {
    let mut sweep = Sweep::new();
    let (baseline, points) = sweep.run(procedure, None, subject);
    assert!(baseline.contains(expected) && points >= 10, "{baseline} in {points} points");
    let all = FAULTS.iter().flat_map(|fault| (1..=points).map(|point| (point, *fault)));
    let sample = FAULTS
        .iter()
        .chain(&[Fault::Kill; 2])
        .enumerate()
        .map(|(n, fault)| (1 + (n * 5 + expected.len()) % points, *fault));
    let tried: Vec<_> = if std::env::var_os("OFFRAMP_FULL_SWEEP").is_some() { all.collect() } else { sample.collect() };
    for fault in &tried {
        assert_eq!(sweep.run(procedure, Some(*fault), subject).0, baseline, "after {fault:?}");
    }
    println!("{} faults at {points} points", tried.len());
}

#[test]
fn a_scale_down() {
    let procedure: Procedure = |sweep, set, _| {
        sweep.bed.scale(set, 1);
        sweep.until("its claim is collected", |bed| !bed.has_claim(&format!("data-{set}-1")));
    };
    sweep(procedure, Subject::Set, "set-1 has gone");
}

#[test]
fn a_scale_down_that_is_called_off() {
    let procedure: Procedure = |sweep, set, app| {
        app.lock().0.pod(&format!("{set}-1")).pending = 1;
        sweep.bed.scale(set, 1);
        sweep.until("it waits", |bed| bed.status_of(&format!("{set}-1")).contains("1 job left"));
        sweep.bed.scale(set, 2);
    };
    sweep(procedure, Subject::Set, "set-1 v1 serving=yes draining=false\"] []");
}

#[test]
fn a_rollout() {
    let procedure: Procedure = |sweep, set, _| {
        sweep.bed.set_image(set, "v2");
        sweep.until("both are updated", |bed| bed.image(&format!("{set}-0")) == "v2");
    };
    sweep(procedure, Subject::Set, "[\"set-1\", \"set-0\"]");
}

#[test]
fn an_eviction() {
    let procedure: Procedure = |sweep, set, _| {
        let (pod, uid) = (format!("{set}-0"), sweep.bed.uid(&format!("{set}-0")));
        sweep.until("it is evicted", |bed| bed.uid(&pod) != uid || bed.evict(&pod).is_ok());
    };
    sweep(procedure, Subject::Set, "[\"set-0\"]");
}

#[test]
fn a_repair() {
    let procedure: Procedure = |sweep, set, _| {
        let (pod, uid) = (format!("{set}-1"), sweep.bed.uid(&format!("{set}-1")));
        sweep.bed.patch("pods", &pod, &json!({"metadata": {"annotations": {"sick": "yes"}}}));
        sweep.until("it is replaced", |bed| bed.uid(&pod) != uid);
    };
    sweep(procedure, Subject::RepairedSet, "[\"set-1\"]");
}

#[test]
fn a_deployments_scale_down() {
    let procedure: Procedure = |sweep, name, _| {
        sweep.bed.scale_deployment(name, 1);
        sweep.until("one has gone", |bed| bed.pods_of(name).len() == 1);
    };
    sweep(procedure, Subject::Deployment, "[\"v1 serving=yes draining=false\"] left drained: [true]");
}

#[test]
fn a_deployments_rollout() {
    let procedure: Procedure = |sweep, name, _| {
        sweep.bed.set_deployment_image(name, "v2");
        sweep.until("both are replaced", |bed| departures_of(bed, name).len() == 2);
    };
    sweep(procedure, Subject::Deployment, "v2 serving=yes draining=false\"] left drained: [true, true]");
}

#[test]
fn an_eviction_that_is_replaced_first() {
    let procedure: Procedure = |sweep, name, _| {
        let pod = sweep.bed.pods_of(name).remove(0);
        sweep.until("it is evicted", |bed| bed.uid(&pod).is_none() || bed.evict(&pod).is_ok());
    };
    sweep(procedure, Subject::Deployment, "left drained: [true]");
}

#[test]
fn two_rollouts_and_a_drain_that_race_in_three_zones() {
    let procedure: Procedure = |sweep, a, _| {
        let (b, evicted) = (format!("{a}b"), format!("{a}c-0"));
        let (uid, pods) =
            (sweep.bed.uid(&evicted), ["", "b", "c"].map(|zone| [0, 1].map(|n| format!("{a}{zone}-{n}"))));
        sweep.bed.node.state().history.clear();
        [a, &b].iter().for_each(|set| sweep.bed.set_image(set, "v2"));
        sweep.until("it is evicted", |bed| bed.uid(&evicted) != uid || bed.evict(&evicted).is_ok());
        sweep.until("both are rolled", |bed| [a, &b].iter().all(|set| bed.image(&format!("{set}-0")) == "v2"));
        for ready in &sweep.bed.node.state().history {
            let down: Vec<_> = pods.iter().flatten().filter(|pod| !ready.contains(pod)).collect();
            assert!(down.len() <= 1, "{down:?} are down at once");
        }
    };
    sweep(procedure, Subject::Zones, "[\"set-1\", \"set-0\"]");
}
