//! What every tenant shares for one term as leader, and the one way by which they ask a plugin.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Client;
use tokio::time::Instant;

use crate::config::exclusions::Exclusions;
use crate::config::names::Install;
use crate::domain::model::{Answer, Millis, Question};
use crate::k8s::workload::argo;
use crate::k8s::{
    Feed, Guards, Installed, LeanPod, NeighbourWatch, NetworkWatch, NodeLabels, Throttle, WatchCheck, WatchHealth,
    WatchHealthSet, Writer,
};
use crate::plugin::fetch::Modules;
use crate::plugin::io::{CallIo, ClusterIo, Reads};
use crate::plugin::record::Recorder;
use crate::plugin::sandbox::{Call, Policy, Sandbox};
use crate::server::metrics::Metrics;

pub struct Context {
    pub writer: Arc<Writer>,
    pub guards: Arc<Guards>,
    pub neighbours: Arc<NeighbourWatch>,
    pub network: Arc<NetworkWatch>,
    pub exclusions: Exclusions,
    pub sandbox: Arc<Sandbox>,
    pub modules: Arc<Modules>,
    pub cluster_io: Arc<ClusterIo>,
    pub metrics: Arc<Metrics>,
    pub installed: Arc<Installed>,
    pub recorder: Option<Arc<Recorder>>,
    /// Of the watch on policies.
    pub health: WatchHealth,
    /// Of the watches in all namespaces, for reporting only.
    pub tenant_watches: Arc<WatchHealthSet>,
    /// Who the host is to the API server.
    pub own_user: String,
    pub eviction_lapse: Millis,
    /// The platform's ceiling on cleanup.
    pub ceiling: Throttle,
    pub max_policies: usize,
    pub max_eviction_hold: Option<Millis>,
    pub feeds: Feeds,
    pub nodes: NodeLabels,
    /// Bounds the connections that a new leader's reports take.
    pub reports: tokio::sync::Semaphore,
    /// Bounds the label writes of all namespaces, which would otherwise crowd out every other request of the host.
    pub label_writes: tokio::sync::Semaphore,
}

/// The watches that all namespaces share.
pub struct Feeds {
    pub pods: Arc<Feed<LeanPod>>,
    pub pods_check: WatchCheck,
    pub sets: Arc<Feed<StatefulSet>>,
    pub claims: Arc<Feed<PersistentVolumeClaim>>,
    pub deployments: Arc<Feed<Deployment>>,
    pub replica_sets: Arc<Feed<ReplicaSet>>,
    pub argo_rollouts: Arc<Feed<argo::Rollout>>,
}

impl Feeds {
    pub fn new(client: &Client, install: &Install) -> Self {
        let is_cluster_wide = install.scope.is_empty();
        let pods = Feed::new(client, is_cluster_wide);
        Self {
            pods_check: WatchCheck::new(install, pods.clone()),
            pods,
            sets: Feed::new(client, is_cluster_wide),
            claims: Feed::new(client, is_cluster_wide),
            deployments: Feed::new(client, is_cluster_wide),
            replica_sets: Feed::new(client, is_cluster_wide),
            argo_rollouts: Feed::new(client, is_cluster_wide),
        }
    }
}

impl Context {
    pub(super) async fn ask(&self, policy: &Arc<Policy>, question: &Question, read_only: bool) -> (Answer, Reads) {
        self.ask_about_fresh_pods(Call { policy, question, read_only }, None).await
    }

    /// The question's pods are as they were at `fresh_at` or later, which may save reading one before it is dialled.
    pub(super) async fn ask_about_fresh_pods(&self, call: Call<'_>, fresh_at: Option<Instant>) -> (Answer, Reads) {
        let Call { policy, question, .. } = call;
        let io = CallIo::new(self.cluster_io.clone(), &policy.namespace, question.pods()).fresh_at(fresh_at);
        let (reads, began) = (io.reads.clone(), Instant::now());
        let answer = match &self.recorder {
            _ if !self.writer.leadership.holds() => Answer::failed("this replica no longer leads"),
            Some(recorder) => recorder.ask(&self.sandbox, call, Box::new(io)).await,
            None => self.sandbox.ask(call, Box::new(io)).await,
        };
        self.metrics.called(question.name(), answer.verdict, began.elapsed());
        let pod = question.subject().map(|pod| pod.name.as_str());
        tracing::debug!(namespace = policy.namespace, policy = policy.name, pod, "{}: {answer}", question.name());
        (answer, reads)
    }
}
