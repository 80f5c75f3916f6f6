//! A blocking JSON client, for the probes that are too frequent for kubectl.

use std::collections::HashSet;
use std::path::Path;
use std::sync::mpsc;
use std::time::Instant;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{WatchEvent, WatchParams};
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::RUNTIME;

#[derive(Clone)]
pub struct Api(pub(crate) Client);

/// A status code, or 0 for no answer, and the message.
pub type Refusal = (u16, String);

impl Api {
    pub fn new(kubeconfig: &Path) -> Self {
        // Post-quantum key exchange has no bearing on a test bed.
        #[allow(deprecated)]
        rustls::crypto::ring::default_provider().install_default().ok();
        RUNTIME.block_on(async {
            let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("a kubeconfig");
            let mut config =
                Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.expect("a kubeconfig");
            (config.default_retry, config.proxy_url) = (false, None);
            Self(Client::try_from(config).expect("a client"))
        })
    }

    /// For watches, and for requests that need headers of their own.
    pub fn client(&self) -> Client {
        self.0.clone()
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            hyper::Request::builder().method(method).uri(path).header("content-type", content_type).body(bytes);
        match self.0.request_text(request.expect("a request")).await {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) => Err((status.code, status.message)),
            Err(error) => Err((0, error.to_string())),
        }
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        RUNTIME.block_on(self.send(method, path, body))
    }

    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.call(method, path, body) {
            Ok(value) => value,
            Err(refusal) => panic!("{method} {path}: {refusal:?}"),
        }
    }

    /// None only if the object does not exist.
    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        match self.call("GET", path, &Value::Null) {
            Ok(value) => Some(value),
            Err((404, _)) => None,
            Err(refusal) => panic!("GET {path}: {refusal:?}"),
        }
    }

    /// The moment at which each pod's deletion is seen to begin, for as long as the handle lives.
    pub fn departures(&self, namespace: &str) -> (mpsc::Receiver<Instant>, AbortOnDropHandle<()>) {
        let (pods, (sender, receiver)) = (kube::Api::<Pod>::namespaced(self.0.clone(), namespace), mpsc::channel());
        let events = RUNTIME.block_on(async {
            let listed = pods.list_metadata(&Default::default()).await?.metadata.resource_version.unwrap_or_default();
            pods.watch_metadata(&WatchParams::default(), &listed).await.map(StreamExt::boxed)
        });
        let mut departed = HashSet::new();
        let watch = events.expect("a watch").for_each(move |event| {
            if let Ok(WatchEvent::Modified(pod) | WatchEvent::Deleted(pod)) = event
                && pod.metadata.deletion_timestamp.is_some()
                && departed.insert(pod.metadata.uid)
            {
                sender.send(Instant::now()).ok();
            }
            std::future::ready(())
        });
        (receiver, AbortOnDropHandle::new(RUNTIME.spawn(watch)))
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).and_then(|mut list| list["items"].as_array_mut().map(std::mem::take)).unwrap_or_default()
    }
}
