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
    confirmed: HashMap<String, (Instant, Arc<Pod>)>,
}

impl Pods {
    pub fn new(client: Client, namespace: &str, pods: &[Arc<Pod>]) -> Self {
        Self { client, namespace: namespace.into(), asked_about: pods.to_vec(), confirmed: HashMap::new() }
    }

    /// The pod as it is now.
    pub async fn confirm(&mut self, name: &str, timer: &ImportTimer) -> Result<Arc<Pod>, IoError> {
        if let Some((_, pod)) = self.confirmed.get(name).filter(|(at, _)| at.elapsed() < ANSWER_LASTS) {
            return Ok(pod.clone());
        }
        let current = timer.api_request(live::pod(&self.client, &self.namespace, name)).await.map_err(failed)?;
        let same = current.filter(|pod| self.asked_about.iter().any(|asked| asked.uid == pod.uid));
        let pod = Arc::new(same.ok_or_else(|| IoError::Unreachable(format!("{name} has gone")))?);
        let running = pod.containers.iter().any(|container| matches!(container.state, ContainerState::Running(_)));
        if pod.is_finished() || pod.terminating && !running {
            return Err(IoError::Unreachable(format!("{name} has stopped")));
        }
        self.confirmed.insert(name.into(), (Instant::now(), pod.clone()));
        Ok(pod)
    }
}
