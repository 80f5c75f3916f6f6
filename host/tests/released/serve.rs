//! `offramp::serve`.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use hyper::Request;
use hyper::body::Incoming;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::Client;
use offramp::cluster::{Guards, Leadership, PolicyState, Sight};
use offramp::model::{Cause, Millis, Verdict};
use offramp::names::Install;
use offramp::serve::*;
use offramp::sync::Task;
use serde_json::Value;
use tokio::sync::watch::Receiver;
use tokio_rustls::TlsAcceptor;

type Response = hyper::Response<http_body_util::Full<hyper::body::Bytes>>;

fields! {
    Health {
        guards: Arc<Guards>, certificates: Arc<Certificates>, metrics: Arc<_>, sights: Arc<Sights>,
        stage: Receiver<Stage>, leadership: Mutex<Leadership>, started: AtomicBool
    };
    Installed { sight: Sight } [..];
    Review { cause: Cause, namespace: String, pod: String, pod_uid: Option<String>, user: String, dry_run: bool } [..];
    Webhook {
        client: Client, guards: Arc<Guards>, installed: Arc<Installed>, metrics: Arc<_>, own_user: OnceLock<String>,
        eviction_lapse: Millis
    };
}

variants! {
    Stage: Serving, Draining, Closing;
}

typed! {
    Certificates::acceptor: fn(&Arc<Certificates>) -> Result<TlsAcceptor>;
    Certificates::is_ready: fn(&Certificates) -> bool;
    Health::answer: fn(&Health, &str) -> Response;
    Sights::add: fn(&Sights, Sight) -> Arc<Sight>;
    Installed::watch: fn(&Client, &Install) -> (Arc<Installed>, [Task<()>; 2]);
    Installed::changes: fn(&Installed) -> Receiver<_>;
    Installed::webhook: fn(&Installed) -> Option<Arc<MutatingWebhookConfiguration>>;
    Installed::shortcomings: fn(&Installed) -> Vec<&'static str>;
    Review::parse: fn(&[u8]) -> Result<Review>;
    Review::pass: fn(&Review) -> Value;
    Review::allow: fn(&Review, Option<&str>) -> Value;
    Review::refuse: fn(&Review, u16, &str, &str) -> Value;
}

awaited! {
    keep_sealed: (Client, Arc<Installed>) -> ();
    Certificates::follow_files: (Arc<Certificates>, PathBuf) -> ();
    Certificates::manage: (Arc<Certificates>, Client, String, Arc<Installed>, Millis) -> ();
    Listener::bind: (SocketAddr, &str) -> Result<Listener>;
    Listener::serve:
        (Listener, Option<TlsAcceptor>, Receiver<Stage>, fn(Request<Incoming>) -> BoxFuture<'static, Response>) -> ();
    Webhook::handle: (Arc<Webhook>, Request<Incoming>) -> Response;
}

implement! {
    [Send + Sync] Certificates, Health, Sights, Installed, Listener, Stage, Review, Webhook;
    [Default] Certificates, Sights, Installed;
    [Debug + rustls::server::ResolvesServerCert] Certificates;
    [Copy + PartialOrd] Stage;
    [Debug + PartialEq] Review;
}

// The parts of an install can be reached but not named.
const _: fn(&Installed) = |installed| {
    fn value<T: Clone + Default + PartialEq + Send + Sync>(_: &T) {}
    let parts = installed.changes().borrow().clone();
    value(&parts);
    let _: Option<Arc<MutatingWebhookConfiguration>> = parts.webhook;
};

// So can the metrics. No program could call `render`, since none can make or get what it takes.
const _: fn(&mut Health, &mut Webhook) = |health, webhook| {
    webhook.metrics = Arc::default();
    health.metrics = Arc::clone(&webhook.metrics);
    let metrics = &health.metrics;
    metrics.called("prepare", Verdict::Go, Duration::ZERO);
    metrics.deleted(Cause::Repair);
    metrics.deleted("cleanup");
    metrics.admitted(Cause::Eviction, "allowed");
    metrics.admitted("eviction", "allowed");
    metrics.set_policies("default", vec![PolicyState::Enforcing]);
};
