//! Stands in for the kubelets of one side, and for the controllers that clear a dead node.
//!
//! Unlike the test bed's node it leaves scheduling to the scheduler, restarts containers, and keeps an app for each
//! run of each pod and not for each name.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use offramp_testbed::fresh_address;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::app::{App, PORT};
use crate::judge::exceptions;
use crate::lock;
use crate::record::{Life, Pod, PodId, Which};
use crate::side::Side;
use crate::world::{Flaw, Habits};

/// A tick only looks at memory, unless a pod's status has to change.
const TICK: Duration = Duration::from_millis(200);
/// How long a pod tolerates its dead node.
const TOLERATION: Duration = Duration::from_secs(4);

pub async fn run(side: Arc<Side>, habits: Habits) {
    let mut containers = BTreeMap::<PodId, Container>::new();
    loop {
        let pods = side.pods();
        containers.retain(|id, _| pods.iter().any(|pod| pod.id == *id));
        for pod in pods.iter().filter(|pod| pod.node.is_some()) {
            let container = containers.entry(pod.id.clone()).or_insert_with(|| Container::new(side.clone(), habits));
            // Whatever fails is tried again at the next tick.
            container.tend(pod).await.ok();
        }
        tokio::time::sleep(TICK).await;
    }
}

struct Container {
    side: Arc<Side>,
    habits: Habits,
    address: Ipv4Addr,
    created: Timestamp,
    starts: u32,
    run: Option<Run>,
    reported: Option<State>,
    terminating_since: Option<Instant>,
}

struct Run {
    since: Instant,
    started_at: Timestamp,
    /// Nothing calls the twin's pods, so they have none.
    app: Option<(Arc<App>, AbortOnDropHandle<()>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NoImage,
    Crashed,
    Running { ready: bool },
}

impl Container {
    fn new(side: Arc<Side>, habits: Habits) -> Self {
        let (address, created) = (fresh_address(), Timestamp::now());
        Self { side, habits, address, created, starts: 0, run: None, reported: None, terminating_since: None }
    }

    async fn tend(&mut self, pod: &Pod) -> Result<()> {
        let dead_since = lock(&self.side.faults).death_of(pod);
        if let Some(since) = dead_since {
            return self.tend_dead(pod, since).await;
        }
        if pod.life == Life::Terminating {
            if self.terminating_since.get_or_insert_with(Instant::now).elapsed() >= self.habits.shut_down {
                self.side.remove(&pod.id).await;
            }
            return Ok(());
        }
        let state = self.state(pod);
        match state {
            State::Running { .. } if self.run.is_none() => return self.start(pod, state).await,
            State::Running { .. } => {}
            State::NoImage | State::Crashed => self.run = None,
        }
        self.report(pod, state).await
    }

    fn state(&self, pod: &Pod) -> State {
        let faults = lock(&self.side.faults);
        let is_mended = faults.calm.as_ref().is_some_and(|calm| exceptions::needs_mending(calm, pod));
        let has_crashed = faults.crashed_until.get(&pod.id).is_some_and(|until| Instant::now() < *until);
        match pod.template.flaw().filter(|_| !is_mended) {
            Some(Flaw::Missing) => State::NoImage,
            Some(Flaw::Crashes) => State::Crashed,
            _ if has_crashed => State::Crashed,
            Some(Flaw::Unready) => State::Running { ready: false },
            None => State::Running { ready: self.passes_its_probe() },
        }
    }

    fn passes_its_probe(&self) -> bool {
        let age = self.run.as_ref().map_or(Duration::ZERO, |run| run.since.elapsed());
        let is_draining = self.run.iter().flat_map(|run| &run.app).any(|(app, _)| app.is_draining());
        age >= self.habits.start_up && !(is_draining && self.habits.unready_while_draining)
    }

    /// The port is open before the status says so, but answers only afterwards, which keeps the record in order.
    async fn start(&mut self, pod: &Pod, state: State) -> Result<()> {
        let listener = match self.side.which {
            Which::Guarded => Some(TcpListener::bind((self.address, PORT)).await?),
            Which::Twin => None,
        };
        self.starts += 1;
        let started_at = Timestamp::now();
        self.write_status(pod, state, started_at).await?;
        let app = listener.map(|listener| {
            let app = Arc::new(App::new(self.side.clone(), pod.id.clone(), self.habits.drain));
            (app.clone(), AbortOnDropHandle::new(tokio::spawn(app.serve(listener))))
        });
        self.run = Some(Run { since: Instant::now(), started_at, app });
        Ok(())
    }

    /// On a dead node a container's state stays as it was, and only the pod's readiness is taken away.
    async fn tend_dead(&mut self, pod: &Pod, since: Instant) -> Result<()> {
        if let Some(run) = &mut self.run {
            run.app = None;
            self.report(pod, State::Running { ready: false }).await?;
        }
        let is_cleared_away = lock(&self.side.faults).calm.as_ref().is_some_and(|calm| !calm.world.dead_pods_stay);
        if is_cleared_away {
            self.side.remove(&pod.id).await;
        } else if pod.life == Life::Live && since.elapsed() >= TOLERATION {
            self.delete_as_node_controller(&pod.id).await?;
        }
        Ok(())
    }

    async fn delete_as_node_controller(&self, id: &PodId) -> Result<()> {
        let request = hyper::Request::delete(self.side.url(&format!("pods/{}", id.name)))
            .header("content-type", "application/json")
            .header("impersonate-user", "system:serviceaccount:kube-system:node-controller")
            .body(json!({"preconditions": {"uid": id.uid}}).to_string().into_bytes())?;
        self.side.api.client().request_text(request).await?;
        Ok(())
    }

    async fn report(&mut self, pod: &Pod, state: State) -> Result<()> {
        if self.reported == Some(state) {
            return Ok(());
        }
        let started_at = self.run.as_ref().map_or(self.created, |run| run.started_at);
        self.write_status(pod, state, started_at).await
    }

    async fn write_status(&mut self, pod: &Pod, state: State, started_at: Timestamp) -> Result<()> {
        let patch = json!({"metadata": {"uid": pod.id.uid}, "status": self.status(pod, state, started_at)});
        self.side.must("PATCH", &format!("pods/{}/status", pod.id.name), &patch).await?;
        self.reported = Some(state);
        Ok(())
    }

    fn status(&self, pod: &Pod, state: State, started_at: Timestamp) -> Value {
        let [created, started_at, now] = [self.created, started_at, Timestamp::now()].map(|time| format!("{time:.0}"));
        let death =
            json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": started_at, "finishedAt": now}});
        let (phase, present, last) = match state {
            State::NoImage => ("Pending", json!({"waiting": {"reason": "ImagePullBackOff"}}), json!({})),
            State::Crashed => ("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}}), death),
            State::Running { .. } => ("Running", json!({"running": {"startedAt": started_at}}), json!({})),
        };
        let ready = state == State::Running { ready: true };
        json!({
            "phase": phase,
            "startTime": created,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": now}],
            "containerStatuses": [{
                "name": "main", "image": pod.template.image, "imageID": "", "ready": ready,
                "restartCount": self.starts.saturating_sub(1), "state": present, "lastState": last,
            }],
        })
    }
}
