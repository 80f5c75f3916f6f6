//! Carries out the steps, on both sides alike. Only the guarded side has the policy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::hosts::Hosts;
use crate::judge::exceptions::PROMPT;
use crate::manifests::{self, POLICY};
use crate::record::{Fact, Life, Pod, PodId, Which};
use crate::side::{Calm, Side, revision, until};
use crate::steps::{Change, Mishap, PolicyChange, Request, Step, Way};
use crate::world::{ABORTED, Hours, Kind, WhenScaled, Workload, World};
use crate::{argo, builds, lock, pool};

const RETRY: Duration = Duration::from_secs(2);

pub struct Users {
    pub world: World,
    guarded: Arc<Side>,
    twin: Arc<Side>,
    hosts: Arc<Hosts>,
    /// The evictors, and those who delete.
    requests: JoinSet<()>,
    /// The nodes whose deadlines are yet to come.
    deaths: JoinSet<Result<()>>,
    /// Each workload's image before its latest change.
    earlier_images: Vec<String>,
    /// Numbers each new image, label and version of the policy.
    serial: u32,
    has_policy: bool,
    /// The last version that anyone tried to write cannot work.
    policy_is_broken: bool,
}

impl Users {
    pub fn new(world: World, guarded: Arc<Side>, twin: Arc<Side>, hosts: Arc<Hosts>) -> Self {
        let earlier_images = world.workloads.iter().map(|workload| workload.template.image.clone()).collect();
        let requests = JoinSet::new();
        Self {
            world,
            guarded,
            twin,
            hosts,
            requests,
            deaths: JoinSet::new(),
            earlier_images,
            serial: 0,
            has_policy: false,
            policy_is_broken: false,
        }
    }

    fn sides(&self) -> [Arc<Side>; 2] {
        [self.twin.clone(), self.guarded.clone()]
    }

    fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    /// Returns once every pod is ready, and the policy is in force.
    pub async fn deploy(&mut self) -> Result<()> {
        for side in self.sides() {
            side.create().await?;
            builds::start(&side, &self.world).await?;
            for workload in &self.world.workloads {
                create(&side, workload).await?;
                if let Some(pdb) = workload.pdb {
                    side.must("POST", "poddisruptionbudgets", &manifests::pdb(workload.name, pdb)).await?;
                }
            }
        }
        let replicas: u32 = self.world.workloads.iter().map(|workload| workload.replicas).sum();
        let wanted = replicas as usize + self.world.builds.len();
        for side in self.sides() {
            until("the pods are ready", async || side.pods().iter().filter(|pod| pod.ready).count() == wanted).await?;
            if self.world.quota {
                side.must("POST", "resourcequotas", &manifests::quota(&self.world)).await?;
            }
        }
        self.write_policy().await
    }

    pub async fn take(&mut self, step: Step) -> Result<()> {
        self.guarded.recorder.announce(Fact::Remark(format!("STEP {step:?}")));
        match step {
            Step::Workload(index, change) => self.change_workload(index, change).await?,
            Step::Pod(index, choice, mishap) => {
                for side in self.sides() {
                    if let Some(pod) = choose(&side, &self.world.workloads[index], choice) {
                        self.strike(side, pod, mishap).await?;
                    }
                }
            }
            Step::Build(choice, mishap) => self.strike_build(choice, mishap).await?,
            Step::EvictBuilds => self.evict_builds().await?,
            Step::Policy(change) => self.change_policy(change).await?,
            Step::KillHost(kill) => self.hosts.kill(kill),
        }
        Ok(())
    }

    /// Takes away every reason to wait, and sees the dying nodes out. Crashes and busy spells run out by themselves.
    pub async fn stop_faults(&mut self) -> Result<()> {
        self.guarded.recorder.announce(Fact::Remark("THE FAULTS STOP".into()));
        for (index, workload) in self.world.workloads.clone().into_iter().enumerate() {
            if workload.template.flaw().is_some() {
                self.change_workload(index, Change::NewImage(None)).await?;
            }
            if workload.paused {
                self.change_workload(index, Change::PauseOrResume).await?;
            }
        }
        let is_closed = matches!(self.world.policy.hours, Hours::ClosedWindow | Hours::Paused);
        if self.policy_is_broken || self.has_policy && is_closed {
            self.world.policy.hours = Hours::OpenWindow;
            self.write_policy().await?;
        }
        for side in self.sides() {
            lock(&side.faults).calm = Some(Calm { world: self.world.clone(), has_policy: self.has_policy });
        }
        while let Some(death) = self.deaths.join_next().await {
            death??;
        }
        Ok(())
    }

    pub fn stop_requests(&mut self) {
        self.requests.abort_all();
    }

    /// A controller that a quota has refused is not told when there is room, and backs off for up to 1,000 s.
    pub async fn wake_controllers(&mut self) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {"woken": self.next_serial().to_string()}}});
        for side in self.sides() {
            for workload in &self.world.workloads {
                side.must("PATCH", &path(workload), &patch).await?;
            }
        }
        Ok(())
    }

    async fn change_workload(&mut self, index: usize, change: Change) -> Result<()> {
        let serial = self.next_serial();
        let (workload, earlier_image) = (&mut self.world.workloads[index], &mut self.earlier_images[index]);
        match change {
            Change::Scale(replicas) => workload.replicas = replicas,
            Change::NewImage(flaw) => {
                let image = format!("{}{serial}", flaw.map_or("v", |flaw| flaw.name()));
                *earlier_image = std::mem::replace(&mut workload.template.image, image);
            }
            Change::Abort(time) => {
                *earlier_image = std::mem::replace(&mut workload.template.image, format!("{ABORTED}{serial}"));
                return self.release_and_abort(&self.world.workloads[index], time).await;
            }
            Change::Undo => std::mem::swap(&mut workload.template.image, earlier_image),
            Change::PauseOrResume => workload.paused = !workload.paused,
            Change::SwitchWhenScaled => {
                if let Kind::Set { claims: Some(claims), .. } = &mut workload.kind {
                    *claims = if *claims == WhenScaled::Retain { WhenScaled::Delete } else { WhenScaled::Retain };
                }
            }
            Change::Orphan(time) => return self.orphan(&self.world.workloads[index], time).await,
        }
        self.apply(&self.world.workloads[index]).await
    }

    async fn apply(&self, workload: &Workload) -> Result<()> {
        for side in self.sides() {
            let written = side.must("PATCH", &path(workload), &manifests::workload(workload, &side.namespace)).await?;
            record_wanted(&side, workload, &written)?;
        }
        Ok(())
    }

    async fn release_and_abort(&self, workload: &Workload, time: Duration) -> Result<()> {
        self.apply(workload).await?;
        for side in self.sides() {
            argo::wait_until_seen(&side, &path(workload)).await?;
        }
        sleep(time).await;
        self.guarded.recorder.announce(Fact::Remark(format!("{} is aborted", workload.template.image)));
        for side in self.sides() {
            argo::abort(&side, &path(workload)).await?;
        }
        Ok(())
    }

    async fn orphan(&self, workload: &Workload, time: Duration) -> Result<()> {
        self.guarded.recorder.announce(Fact::Wanted(Workload { orphaned: true, ..workload.clone() }));
        for side in self.sides() {
            side.must("DELETE", &path(workload), &json!({"propagationPolicy": "Orphan"})).await?;
        }
        sleep(time).await;
        for side in self.sides() {
            until("the workload has gone", async || matches!(side.get(&path(workload)).await, Err((404, _)))).await?;
            create(&side, workload).await?;
        }
        Ok(())
    }

    async fn strike(&mut self, side: Arc<Side>, Pod { id: pod, node, .. }: Pod, mishap: Mishap) -> Result<()> {
        if side.which == Which::Guarded {
            side.recorder.announce(match mishap {
                Mishap::Ask(request) => Fact::Asked(pod.clone(), request),
                Mishap::ForceDelete | Mishap::NodeDies => Fact::Doomed(pod.clone()),
                Mishap::Crash(_) | Mishap::Busy(_) | Mishap::NodeGetsNotice => {
                    Fact::Remark(format!("{}: {mishap:?}", pod.name))
                }
            });
        }
        let now = Instant::now();
        match mishap {
            Mishap::Ask(request) => _ = self.requests.spawn(ask(side, pod, request)),
            Mishap::ForceDelete => side.remove(&pod).await,
            Mishap::Crash(time) => _ = lock(&side.faults).crashed_until.insert(pod, now + time),
            Mishap::Busy(time) => _ = lock(&side.faults).busy_until.insert(pod, now + time),
            Mishap::NodeDies => _ = lock(&side.faults).dead_since.insert(pod, now),
            Mishap::NodeGetsNotice => {
                if let Some(node) = node.filter(|node| lock(&side.faults).warned_nodes.insert(node.clone())) {
                    self.deaths.spawn(pool::give_notice(side, node).await?);
                }
            }
        }
        Ok(())
    }

    async fn strike_build(&mut self, choice: usize, mishap: Mishap) -> Result<()> {
        for side in self.sides() {
            let Some(pod) = builds::live(&side).into_iter().cycle().nth(choice) else { continue };
            match mishap {
                Mishap::Ask(Request { way: Way::Delete, .. }) => builds::dismiss(&side, &pod).await?,
                _ => self.strike(side, pod, mishap).await?,
            }
        }
        Ok(())
    }

    async fn evict_builds(&mut self) -> Result<()> {
        for side in self.sides() {
            for pod in builds::live(&side) {
                self.strike(side.clone(), pod.clone(), Mishap::Busy(PROMPT + RETRY)).await?;
                self.strike(side.clone(), pod, Mishap::Ask(Request { way: Way::Evict, tries: None })).await?;
            }
        }
        Ok(())
    }

    async fn change_policy(&mut self, change: PolicyChange) -> Result<()> {
        match change {
            PolicyChange::Edit { budget, hours, replace_first } => {
                let policy = &mut self.world.policy;
                (policy.budget, policy.hours, policy.replace_first) = (budget, hours, replace_first);
                self.write_policy().await
            }
            _ if !self.has_policy => self.write_policy().await,
            PolicyChange::Break => {
                let mut spec = manifests::policy(&self.world.policy);
                spec["settings"]["ready"]["path"] = "no slash".into();
                self.policy_is_broken = true;
                // A host refuses it. It is stored only if none answers.
                if self.put_config_map(&spec).await.is_ok() {
                    self.guarded.recorder.announce(Fact::PolicyBroken);
                }
                Ok(())
            }
            PolicyChange::Relabel => self.relabel().await,
            PolicyChange::Unlabel => self.remove_policy("PATCH", &json!({"metadata": {"labels": null}})).await,
            PolicyChange::Delete => self.remove_policy("DELETE", &Value::Null).await,
        }
    }

    async fn relabel(&mut self) -> Result<()> {
        // A selector that is written during an outage holds nothing until a host is back.
        let hosts = self.hosts.clone();
        let _up = hosts.keep_up().await;
        self.world.policy.tier = format!("t{}", self.next_serial());
        self.write_policy().await?;
        for index in 0..self.world.workloads.len() {
            self.world.workloads[index].template.tier = self.world.policy.tier.clone();
            self.apply(&self.world.workloads[index]).await?;
        }
        Ok(())
    }

    async fn remove_policy(&mut self, method: &str, body: &Value) -> Result<()> {
        self.has_policy = false;
        self.guarded.recorder.announce(Fact::Policy(None));
        self.guarded.must(method, &format!("configmaps/{POLICY}"), body).await.map(drop)
    }

    /// An edit may count from before its write, and a new policy only counts once a host has loaded it.
    async fn write_policy(&mut self) -> Result<()> {
        let in_force = Fact::Policy(Some(self.world.policy.clone()));
        if self.has_policy {
            self.guarded.recorder.announce(in_force.clone());
        }
        let written = self.put_config_map(&manifests::policy(&self.world.policy)).await?;
        self.policy_is_broken = false;
        if !self.has_policy {
            let is_loaded = async || {
                let status = self.guarded.get(&format!("policystatuses/{POLICY}")).await.unwrap_or_default();
                status["status"]["observedVersion"] == written["metadata"]["resourceVersion"]
                    && status["status"]["state"] != "Loading"
            };
            until("the policy is loaded", is_loaded).await?;
            self.guarded.stamp(in_force).await?;
            self.has_policy = true;
        }
        Ok(())
    }

    async fn put_config_map(&mut self, spec: &Value) -> Result<Value> {
        let (map, path) = (manifests::config_map(spec, self.next_serial()), format!("configmaps/{POLICY}"));
        match self.guarded.get(&path).await {
            Ok(_) => self.guarded.must("PATCH", &path, &map).await,
            Err(_) => self.guarded.must("POST", "configmaps", &map).await,
        }
    }
}

fn path(workload: &Workload) -> String {
    format!("{}/{}", manifests::plural(workload), workload.name)
}

async fn create(side: &Side, workload: &Workload) -> Result<()> {
    let written =
        side.must("POST", manifests::plural(workload), &manifests::workload(workload, &side.namespace)).await?;
    record_wanted(side, workload, &written)
}

fn record_wanted(side: &Side, workload: &Workload, written: &Value) -> Result<()> {
    if side.which == Which::Guarded {
        side.recorder.add(revision(written)?, Fact::Wanted(workload.clone()));
    }
    Ok(())
}

/// A StatefulSet's pods are chosen by name, and a Deployment's by age.
fn choose(side: &Side, workload: &Workload, choice: usize) -> Option<Pod> {
    let live = side.pods().into_iter().filter(|pod| pod.workload == workload.name && pod.life == Life::Live);
    let mut pods: Vec<_> = live.collect();
    if workload.is_set() {
        pods.sort_by(|one, other| one.id.cmp(&other.id));
    }
    pods.into_iter().cycle().nth(choice)
}

async fn ask(side: Arc<Side>, pod: PodId, request: Request) {
    let options = json!({"preconditions": {"uid": pod.uid}});
    let (method, path, body) = match request.way {
        Way::Evict => {
            let metadata = json!({"name": pod.name});
            let body =
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
            ("POST", format!("pods/{}/eviction", pod.name), body)
        }
        Way::Delete => ("DELETE", format!("pods/{}", pod.name), options),
    };
    for _ in 0..request.tries.unwrap_or(u32::MAX) {
        if !side.is_live(&pod) || side.send(method, &path, &body).await.is_ok() {
            return;
        }
        sleep(RETRY).await;
    }
}
