//! One namespace of a history: the guarded one, or its twin.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use offramp_testbed::{Api, Refusal};
use serde_json::{Value, json};

use crate::record::{Fact, Life, Pod, PodId, Recorder, Which};
use crate::world::World;
use crate::{lock, pool};

pub struct Side {
    pub api: Api,
    pub which: Which,
    pub namespace: String,
    pub recorder: Arc<Recorder>,
    pub faults: Mutex<Faults>,
    /// As last watched, oldest first.
    pods: Mutex<Vec<Pod>>,
    ticks: AtomicU64,
}

/// What the steps have done to pods, for the node and the apps to act out.
#[derive(Default)]
pub struct Faults {
    pub crashed_until: BTreeMap<PodId, Instant>,
    pub busy_until: BTreeMap<PodId, Instant>,
    pub dead_since: BTreeMap<PodId, Instant>,
    /// The nodes that have had their notice.
    pub warned_nodes: BTreeSet<String>,
    pub dead_nodes: BTreeMap<String, Instant>,
    /// Set once the faults have stopped.
    pub calm: Option<Calm>,
}

impl Faults {
    pub fn death_of(&self, pod: &Pod) -> Option<Instant> {
        self.dead_since.get(&pod.id).or_else(|| self.dead_nodes.get(pod.node.as_ref()?)).copied()
    }
}

#[derive(Clone)]
pub struct Calm {
    pub world: World,
    pub has_policy: bool,
}

impl Side {
    pub fn new(api: Api, which: Which, namespace: String, recorder: Arc<Recorder>) -> Self {
        Self { api, which, namespace, recorder, faults: Mutex::default(), pods: Mutex::default(), ticks: 0.into() }
    }

    /// The URL of a kind, or of what follows it, such as `pods/a-0/status`.
    pub fn url(&self, path: &str) -> String {
        let root = match path.split('/').next().unwrap_or_default() {
            "statefulsets" | "deployments" | "replicasets" => "apis/apps/v1",
            "jobs" => "apis/batch/v1",
            "rollouts" => "apis/argoproj.io/v1alpha1",
            "guards" | "policystatuses" => "apis/offramp.dev/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "leases" => "apis/coordination.k8s.io/v1",
            _ => "api/v1",
        };
        format!("/{root}/namespaces/{}/{path}", self.namespace)
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.api.send(method, &self.url(path), body).await
    }

    pub async fn must(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        self.send(method, path, body).await.map_err(|refusal| anyhow!("{method} {}: {refusal:?}", self.url(path)))
    }

    pub async fn get(&self, path: &str) -> Result<Value, Refusal> {
        self.send("GET", path, &Value::Null).await
    }

    pub async fn create(&self) -> Result<()> {
        let namespace = json!({"metadata": {"name": self.namespace}});
        self.api.send("POST", "/api/v1/namespaces", &namespace).await.map_err(|refusal| anyhow!("{refusal:?}"))?;
        self.must("POST", "leases", &json!({"metadata": {"name": "clock"}})).await?;
        pool::create(self).await?;
        until("the service account exists", async || self.get("serviceaccounts/default").await.is_ok()).await
    }

    /// Records a fact at the cluster's present revision. The write that gets it wakes neither host nor workload.
    pub async fn stamp(&self, fact: Fact) -> Result<()> {
        let tick = self.ticks.fetch_add(1, Ordering::Relaxed).to_string();
        let written = self.must("PATCH", "leases/clock", &json!({"spec": {"holderIdentity": tick}})).await?;
        self.recorder.add(revision(&written)?, fact);
        Ok(())
    }

    pub fn see(&self, revision: u64, pod: Pod) {
        let mut pods = lock(&self.pods);
        match pods.iter_mut().find(|known| known.id == pod.id) {
            Some(known) if *known == pod => return,
            Some(known) => *known = pod.clone(),
            None => pods.push(pod.clone()),
        }
        pods.retain(|known| known.life != Life::Gone);
        self.recorder.add(revision, Fact::Pod(self.which, pod));
    }

    pub fn pods(&self) -> Vec<Pod> {
        lock(&self.pods).clone()
    }

    pub fn is_live(&self, id: &PodId) -> bool {
        lock(&self.pods).iter().any(|pod| pod.id == *id && pod.life == Life::Live)
    }

    /// Takes a pod away at once, and past every gate.
    pub async fn remove(&self, id: &PodId) {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": id.uid}});
        self.send("DELETE", &format!("pods/{}", id.name), &options).await.ok();
    }

    /// Deleting the namespace itself would cost more than its whole history did.
    pub async fn empty(&self) {
        let owners = ["statefulsets", "deployments", "rollouts", "replicasets", "jobs"];
        let rest = ["poddisruptionbudgets", "resourcequotas", "pods", "persistentvolumeclaims", "configmaps"];
        for plural in owners.into_iter().chain(rest) {
            let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
            self.send("DELETE", plural, &options).await.ok();
        }
        pool::delete(self).await;
    }
}

pub fn revision(object: &Value) -> Result<u64> {
    Ok(object["metadata"]["resourceVersion"].as_str().context("an object has no resourceVersion")?.parse()?)
}

/// Waits for something that a step needs before it can go on.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !holds().await {
        anyhow::ensure!(began.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        tokio::time::sleep((began.elapsed() / 4).clamp(Duration::from_millis(250), Duration::from_secs(2))).await;
    }
    Ok(())
}
