//! Asks the API server whether a pod is still the one that the plugin was told of. A pod that has gone or stopped may
//! have given its name or its address to another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::time::Instant;

use super::errors::failed;
use crate::domain::model::{ContainerState, Pod};
use crate::k8s::live;
use crate::plugin::sandbox::{ImportTimer, IoError};

/// How long an answer is trusted, from its arrival.
const ANSWER_LASTS: Duration = Duration::from_secs(1);

/// The pods that came with one question.
pub struct Pods {
    client: Client,
    namespace: String,
    asked_about: Vec<Arc<Pod>>,
    /// They are as they were at this time or later.
    pub fresh_at: Option<Instant>,
    confirmed: HashMap<String, (Instant, Arc<Pod>)>,
}

impl Pods {
    pub fn new(client: Client, namespace: &str, pods: &[Arc<Pod>]) -> Self {
        Self {
            client,
            namespace: namespace.into(),
            asked_about: pods.to_vec(),
            fresh_at: None,
            confirmed: HashMap::new(),
        }
    }

    /// The pod as it is now.
    pub async fn confirm(&mut self, name: &str, timer: &ImportTimer) -> Result<Arc<Pod>, IoError> {
        if let Some((_, pod)) = self.confirmed.get(name).filter(|(at, _)| at.elapsed() < ANSWER_LASTS) {
            return Ok(pod.clone());
        }
        let fresh_at = self.fresh_at.filter(|at| at.elapsed() < ANSWER_LASTS);
        let (at, pod) = match fresh_at.zip(self.asked_about.iter().find(|pod| pod.name == name)) {
            Some((at, pod)) => (at, pod.clone()),
            None => self.read(name, timer).await.map(|pod| (Instant::now(), pod))?,
        };
        let running = pod.containers.iter().any(|container| matches!(container.state, ContainerState::Running(_)));
        if pod.is_finished() || pod.terminating && !running {
            return Err(IoError::Unreachable(format!("{name} has stopped")));
        }
        self.confirmed.insert(name.into(), (at, pod.clone()));
        Ok(pod)
    }

    async fn read(&self, name: &str, timer: &ImportTimer) -> Result<Arc<Pod>, IoError> {
        let current = timer.api_request(live::pod(&self.client, &self.namespace, name)).await.map_err(failed)?;
        let same = current.filter(|pod| self.asked_about.iter().any(|asked| asked.uid == pod.uid));
        same.map(Arc::new).ok_or_else(|| IoError::Unreachable(format!("{name} has gone")))
    }
}
