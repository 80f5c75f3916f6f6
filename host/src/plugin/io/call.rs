//! Performs one call's imports. A pod is dialled only within a second of the API server confirming its UID, and every
//! stream closes with the call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::cluster::ClusterIo;
use super::errors::{broken, failed};
use super::stream::Stream;
use super::{dial, exec, http, objects, tls};
use crate::domain::model::{Bytes, ContainerState, Pod, Time};
use crate::k8s::{Leadership, live};
use crate::plugin::sandbox::{Effect, Endpoint, IoError, PluginIo, Reply, SecretKey};
use crate::support::sync::lock;

/// How long a pod's address is trusted before the API server is asked for it again.
const ADDRESS_LASTS: Duration = Duration::from_secs(1);
const MAX_READ: u32 = 256 << 10;

/// The kinds that a call has read, each with the object's name unless it read many.
pub type Reads = Arc<Mutex<Vec<(String, Option<String>)>>>;

/// Performs the imports of one call.
pub struct CallIo {
    cluster: Arc<ClusterIo>,
    namespace: String,
    pods: Vec<Arc<Pod>>,
    pub reads: Reads,
    confirmed: HashMap<String, (Instant, Arc<Pod>)>,
    secrets: HashMap<String, Option<objects::SecretData>>,
    streams: HashMap<u32, Box<dyn Stream>>,
}

impl CallIo {
    pub fn new(cluster: Arc<ClusterIo>, namespace: &str, pods: &[Arc<Pod>]) -> Self {
        let (confirmed, secrets, streams, reads) = Default::default();
        Self { cluster, namespace: namespace.into(), pods: pods.to_vec(), reads, confirmed, secrets, streams }
    }

    /// The pod as it is now. One that has gone or stopped may have given its address to another.
    async fn confirm(&mut self, name: &str) -> Result<Arc<Pod>, IoError> {
        if let Some((_, pod)) = self.confirmed.get(name).filter(|(at, _)| at.elapsed() < ADDRESS_LASTS) {
            return Ok(pod.clone());
        }
        let asked_at = Instant::now();
        let current = live::pod(&self.cluster.client, &self.namespace, name).await.map_err(failed)?;
        let same = current.filter(|pod| self.pods.iter().any(|judged| judged.uid == pod.uid));
        let pod = Arc::new(same.ok_or_else(|| IoError::Unreachable(format!("{name} has gone")))?);
        let running = pod.containers.iter().any(|container| matches!(container.state, ContainerState::Running(_)));
        if pod.is_finished() || pod.terminating && !running {
            return Err(IoError::Unreachable(format!("{name} has stopped")));
        }
        self.confirmed.insert(name.into(), (asked_at, pod.clone()));
        Ok(pod)
    }

    async fn secret(&mut self, SecretKey { name, key }: &SecretKey) -> Result<Option<Vec<u8>>, IoError> {
        if !self.secrets.contains_key(name) {
            self.secrets.insert(name.clone(), objects::secret(&self.cluster, &self.namespace, name).await?);
        }
        Ok(self.secrets.get(name).and_then(|data| data.as_ref()?.get(key)).map(|value| value.0.clone()))
    }

    async fn pem(&mut self, key: &SecretKey) -> Result<Vec<u8>, IoError> {
        let missing = || IoError::Failed(format!("Secret {} does not exist or has no key {}", key.name, key.key));
        self.secret(key).await?.ok_or_else(missing)
    }

    /// Returns the stream, and the pod's address as a `Host` header would give it.
    async fn open(&mut self, to: &Endpoint) -> Result<(Box<dyn Stream>, String), IoError> {
        let pod = self.confirm(&to.pod).await?;
        let address = dial::addresses(&pod, to.port)?[0];
        let Some(settings) = &to.tls else {
            return Ok((self.dial(&pod, to.port).await?, address.to_string()));
        };
        let mut material = tls::Material::default();
        if let Some(authority) = &settings.authority {
            material.authority = Some(self.pem(authority).await?);
        }
        if let Some((certificate, key)) = &settings.identity {
            material.identity = Some((self.pem(certificate).await?, self.pem(key).await?));
        }
        let name = settings.server_name.clone().unwrap_or_else(|| address.ip().to_string());
        let secured = tls::secure(self.dial(&pod, to.port).await?, &name, material, to).await?;
        Ok((secured, settings.server_name.as_ref().map_or(address.to_string(), |name| format!("{name}:{}", to.port))))
    }

    async fn dial(&mut self, pod: &Pod, port: u16) -> Result<Box<dyn Stream>, IoError> {
        let stream = self.cluster.dialler.dial(&self.cluster.client, &self.namespace, pod, port).await?;
        self.check_lease().map(|()| stream)
    }

    fn check_lease(&self) -> Result<(), IoError> {
        self.cluster.leadership.as_ref().map_or(Ok(()), Leadership::check).map_err(failed)
    }

    fn stream(&mut self, stream: u32) -> Result<&mut Box<dyn Stream>, IoError> {
        self.streams.get_mut(&stream).ok_or(IoError::Failed("the stream is closed".into()))
    }
}

#[async_trait::async_trait]
impl PluginIo for CallIo {
    async fn perform(&mut self, effect: &Effect) -> Result<Reply, IoError> {
        self.check_lease()?;
        let broken = |error: std::io::Error| broken(effect, &error);
        match effect {
            Effect::Http { to, method, path, headers, body } => {
                let request = http::request(method, path, headers, body)?;
                let (stream, host) = self.open(to).await?;
                http::exchange(stream, request, &host, effect).await
            }
            Effect::Connect { to, stream } => {
                let (opened, _) = self.open(to).await?;
                self.streams.insert(*stream, opened);
                Ok(Reply::Done)
            }
            Effect::Write { stream, bytes } => {
                let stream = self.stream(*stream)?;
                stream.write_all(&bytes.0).await.map_err(broken)?;
                stream.flush().await.map_err(broken).map(|()| Reply::Done)
            }
            Effect::Read { max: 0, .. } => Err(IoError::Failed("a read of no bytes would look like the end".into())),
            Effect::Read { stream, max } => {
                let mut buffer = Vec::with_capacity((*max).min(MAX_READ) as usize);
                self.stream(*stream)?.take((*max).into()).read_buf(&mut buffer).await.map_err(broken)?;
                Ok(Reply::Data(Some(Bytes(buffer))))
            }
            Effect::Exec { pod, container, argv, stdin } => {
                self.confirm(pod).await?;
                exec::run(&self.cluster, &self.namespace, pod, container, argv, &stdin.0).await
            }
            Effect::Secret(key) => Ok(Reply::Data(self.secret(key).await?.map(Bytes))),
            Effect::Get { kind, name } => {
                lock(&self.reads).push((kind.clone(), Some(name.clone())));
                objects::get(&self.cluster, &self.namespace, kind, name).await
            }
            Effect::Select { kind, selector } => {
                lock(&self.reads).push((kind.clone(), None));
                objects::select(&self.cluster, &self.namespace, kind, selector).await
            }
        }
    }

    fn now(&mut self) -> Time {
        crate::support::sync::now()
    }

    fn close(&mut self, stream: u32) {
        self.streams.remove(&stream);
    }
}
