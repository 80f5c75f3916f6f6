//! Performs one call's imports. A pod is dialled only within a second of the API server confirming its UID, and every
//! stream closes with the call.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::cluster::ClusterIo;
use super::confirm::Pods;
use super::download::Downloads;
use super::errors::{broken, failed};
use super::stream::Stream;
use super::{dial, exec, http, http2, objects, pods, tls};
use crate::domain::model::{Bytes, Pod, PodDetails, Selector, Time};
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
    /// The pods of the question, and the companions that have been listed.
    known: Vec<Arc<Pod>>,
    pods: Pods,
    pub reads: Reads,
    secrets: HashMap<String, Option<objects::SecretData>>,
    streams: HashMap<u32, Open>,
    downloads: Downloads,
}

struct Open {
    stream: Box<dyn Stream>,
    to: Endpoint,
    address: SocketAddr,
}

fn closed() -> IoError {
    IoError::Failed("the stream is closed".into())
}

fn server_name(settings: &Tls, address: SocketAddr) -> String {
    settings.server_name.clone().unwrap_or_else(|| address.ip().to_string())
}

impl CallIo {
    pub fn new(cluster: Arc<ClusterIo>, namespace: &str, pods: &[Arc<Pod>]) -> Self {
        let (secrets, streams, downloads, reads) = Default::default();
        let (known, pods) = (pods.to_vec(), Pods::new(cluster.client.clone(), namespace, pods));
        Self { cluster, namespace: namespace.into(), known, pods, reads, secrets, streams, downloads }
    }

    /// Says when the API server last confirmed the question's pods.
    pub fn fresh_at(mut self, time: Option<tokio::time::Instant>) -> Self {
        self.pods.fresh_at = time;
        self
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

    /// Returns the stream, and the pod's address.
    async fn open(
        &mut self,
        to: &Endpoint,
        http2: bool,
        timer: &ImportTimer,
    ) -> Result<(Box<dyn Stream>, SocketAddr), IoError> {
        // A pod that has gone says so before any trouble with a Secret. The dial confirms it again if this gets old.
        let pod = self.pods.confirm(&to.pod, timer).await?;
        let address = dial::addresses(&pod, to.port)?[0];
        let Some(settings) = &to.tls else {
            return Ok((self.dial(&pod, to.port, timer).await?, address));
        };
        let material = timer.api_request(self.material(settings)).await?;
        let stream = self.dial(&pod, to.port, timer).await?;
        Ok((tls::secure(stream, &server_name(settings, address), material, to, http2).await?, address))
    }

    /// The stream is put back only once it is secured, so it is closed even if this is abandoned.
    async fn start_tls(&mut self, id: u32, settings: &Tls, timer: &ImportTimer) -> Result<(), IoError> {
        let Open { stream, to, address } = self.streams.remove(&id).ok_or_else(closed)?;
        let material = timer.api_request(self.material(settings)).await?;
        let stream = tls::secure(stream, &server_name(settings, address), material, &to, false).await?;
        self.streams.insert(id, Open { stream, to, address });
        Ok(())
    }

    fn known(&self, name: &str) -> Result<&Pod, IoError> {
        let pod = self.known.iter().find(|pod| pod.name == name).map(Arc::as_ref);
        pod.ok_or_else(|| IoError::Unreachable(format!("{name} has gone")))
    }

    async fn details(&mut self, pod: &str, timer: &ImportTimer) -> Result<PodDetails, IoError> {
        timer.api_request(pods::details(&self.cluster.client, &self.namespace, self.known(pod)?)).await
    }

    /// A name keeps standing for the first pod that had it, so that no successor is dialled in its place.
    async fn companions(&mut self, selector: &Selector) -> Result<Vec<Arc<Pod>>, IoError> {
        let listed = pods::companions(&self.cluster.client, &self.namespace, selector).await?;
        let new: Vec<_> = listed.iter().filter(|pod| self.known(&pod.name).is_err()).cloned().collect();
        if !new.is_empty() {
            self.known.extend(new);
            self.pods = Pods::new(self.cluster.client.clone(), &self.namespace, &self.known);
        }
        Ok(listed)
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
        self.streams.get_mut(&stream).map(|open| &mut open.stream).ok_or_else(closed)
    }
}

#[async_trait::async_trait]
impl PluginIo for CallIo {
    async fn perform(&mut self, effect: &Effect, timer: &ImportTimer) -> Result<Reply, IoError> {
        self.check_lease()?;
        let broken = |error: std::io::Error| broken(effect, &error);
        match effect {
            Effect::Http { to, method, path, headers, body, http2, stream: download } => {
                let request = http::request(method, path, headers, body)?;
                let (stream, address) = self.open(to, *http2, timer).await?;
                let name = to.tls.as_ref().and_then(|tls| tls.server_name.as_ref());
                let host = name.map_or(address.to_string(), |name| format!("{name}:{}", to.port));
                match (http2, download) {
                    (true, _) => http2::exchange(stream, request, to.tls.is_some(), &host, effect).await,
                    (false, Some(id)) => {
                        self.downloads.start(*id, http::ask(stream, request, &host, effect).await?, effect).await
                    }
                    (false, None) => http::exchange(stream, request, &host, effect).await,
                }
            }
            Effect::Connect { to, stream: id } => {
                let (stream, address) = self.open(to, false, timer).await?;
                self.streams.insert(*id, Open { stream, to: to.clone(), address });
                Ok(Reply::Done)
            }
            Effect::StartTls { stream, tls } => self.start_tls(*stream, tls, timer).await.map(|()| Reply::Done),
            Effect::Write { stream, bytes } => {
                let stream = self.stream(*stream)?;
                stream.write_all(&bytes.0).await.map_err(broken)?;
                stream.flush().await.map_err(broken).map(|()| Reply::Done)
            }
            Effect::Read { max: 0, .. } => Err(IoError::Failed("a read of no bytes would look like the end".into())),
            Effect::Read { stream, .. } if self.downloads.has(*stream) => {
                Ok(Reply::Data(Some(self.downloads.read(*stream, effect).await?)))
            }
            Effect::Read { stream, max } => {
                let mut buffer = Vec::with_capacity((*max).min(MAX_READ) as usize);
                self.stream(*stream)?.take((*max).into()).read_buf(&mut buffer).await.map_err(broken)?;
                Ok(Reply::Data(Some(Bytes(buffer))))
            }
            Effect::Exec { pod, container, argv, stdin, .. } => {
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
            Effect::Ports { pod } => Ok(Reply::Ports(self.details(pod, timer).await?.ports)),
            Effect::Conditions { pod } => Ok(Reply::Conditions(self.details(pod, timer).await?.conditions)),
            Effect::Zone { pod } => {
                timer.api_request(pods::zone(&self.cluster.client, self.known(pod)?)).await.map(Reply::Zone)
            }
            Effect::Companions { selector, .. } => timer.api_request(self.companions(selector)).await.map(Reply::Pods),
        }
    }

    fn now(&mut self) -> Time {
        crate::support::sync::now()
    }

    fn close(&mut self, stream: u32) {
        self.streams.remove(&stream);
        self.downloads.close(stream);
    }
}
