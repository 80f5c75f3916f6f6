//! Performs one call's imports. A pod is dialled only within a second of the API server confirming its UID, and every
//! stream closes with the call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::cluster::ClusterIo;
use super::confirm::Pods;
use super::errors::{broken, failed};
use super::stream::Stream;
use super::{dial, exec, http, objects, tls};
use crate::domain::model::{Bytes, Pod, Time};
use crate::k8s::Leadership;
use crate::plugin::sandbox::{Effect, Endpoint, ImportTimer, IoError, PluginIo, Reply, SecretKey, Tls};
use crate::support::sync::lock;

const MAX_READ: u32 = 256 << 10;

/// The kinds that a call has read, each with the object's name unless it read many.
pub type Reads = Arc<Mutex<Vec<(String, Option<String>)>>>;

/// Performs the imports of one call.
pub struct CallIo {
    cluster: Arc<ClusterIo>,
    namespace: String,
    pods: Pods,
    pub reads: Reads,
    secrets: HashMap<String, Option<objects::SecretData>>,
    streams: HashMap<u32, Box<dyn Stream>>,
}

impl CallIo {
    pub fn new(cluster: Arc<ClusterIo>, namespace: &str, pods: &[Arc<Pod>]) -> Self {
        let (secrets, streams, reads) = Default::default();
        let pods = Pods::new(cluster.client.clone(), namespace, pods);
        Self { cluster, namespace: namespace.into(), pods, reads, secrets, streams }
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

    async fn material(&mut self, settings: &Tls) -> Result<tls::Material, IoError> {
        let mut material = tls::Material::default();
        if let Some(authority) = &settings.authority {
            material.authority = Some(self.pem(authority).await?);
        }
        if let Some((certificate, key)) = &settings.identity {
            material.identity = Some((self.pem(certificate).await?, self.pem(key).await?));
        }
        Ok(material)
    }

    /// Returns the stream, and the pod's address as a `Host` header would give it.
    async fn open(&mut self, to: &Endpoint, timer: &ImportTimer) -> Result<(Box<dyn Stream>, String), IoError> {
        // A pod that has gone says so before any trouble with a Secret. The dial confirms it again if this gets old.
        let pod = self.pods.confirm(&to.pod, timer).await?;
        let address = dial::addresses(&pod, to.port)?[0];
        let Some(settings) = &to.tls else {
            return Ok((self.dial(&pod, to.port, timer).await?, address.to_string()));
        };
        let material = timer.api_request(self.material(settings)).await?;
        let name = settings.server_name.clone().unwrap_or_else(|| address.ip().to_string());
        let secured = tls::secure(self.dial(&pod, to.port, timer).await?, &name, material, to).await?;
        Ok((secured, settings.server_name.as_ref().map_or(address.to_string(), |name| format!("{name}:{}", to.port))))
    }

    async fn dial(&mut self, pod: &Pod, port: u16, timer: &ImportTimer) -> Result<Box<dyn Stream>, IoError> {
        let (client, namespace) = (&self.cluster.client, &self.namespace);
        let target = dial::Target { client, namespace, pod, port, timer, pods: Some(&mut self.pods) };
        let stream = self.cluster.dialler.open(target).await?;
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
        self.perform_timed(effect, &ImportTimer::default()).await
    }

    async fn perform_timed(&mut self, effect: &Effect, timer: &ImportTimer) -> Result<Reply, IoError> {
        self.check_lease()?;
        let broken = |error: std::io::Error| broken(effect, &error);
        match effect {
            Effect::Http { to, method, path, headers, body } => {
                let request = http::request(method, path, headers, body)?;
                let (stream, host) = self.open(to, timer).await?;
                http::exchange(stream, request, &host, effect).await
            }
            Effect::Connect { to, stream } => {
                let (opened, _) = self.open(to, timer).await?;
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
                self.pods.confirm(pod, timer).await?;
                self.check_lease()?;
                exec::run(&self.cluster, &self.namespace, pod, container, argv, &stdin.0, timer).await
            }
            Effect::Secret(key) => Ok(Reply::Data(timer.api_request(self.secret(key)).await?.map(Bytes))),
            Effect::Get { kind, name } => {
                lock(&self.reads).push((kind.clone(), Some(name.clone())));
                timer.api_request(objects::get(&self.cluster, &self.namespace, kind, name)).await
            }
            Effect::Select { kind, selector } => {
                lock(&self.reads).push((kind.clone(), None));
                timer.api_request(objects::select(&self.cluster, &self.namespace, kind, selector)).await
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
