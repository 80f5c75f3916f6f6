//! Stands between a host and the API server, so that a test can interfere with writes and watches.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{Api, Bed, RUNTIME, fresh_address};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    After,
}

/// Sees each write but those of leases and events. It may return a status to answer with instead.
pub type Meddler = Arc<dyn Fn(Moment) -> Option<u16> + Send + Sync>;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Watches {
    #[default]
    Sound,
    /// Each asks for a version that the API server has long forgotten.
    Expired,
    /// Guards can be read one by one and written, but not listed or watched.
    BlindToGuards,
}

/// What hosts have asked for, leases and watches aside, and all that they have been sent.
#[derive(Default)]
pub struct Traffic {
    /// By verb and resource, such as `LIST pods`.
    pub requests: BTreeMap<String, usize>,
    pub bytes: usize,
}

impl Traffic {
    fn count(&mut self, head: &hyper::http::request::Parts) {
        let parts: Vec<&str> = head.uri.path().split('/').collect();
        let (resource, is_one) = match &parts[..] {
            ["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..] => match rest {
                ["namespaces", _, resource, name @ ..] | [resource, name @ ..] => (*resource, !name.is_empty()),
                [] => ("discovery", true),
            },
            _ => ("discovery", true),
        };
        let verb = if head.method == "GET" && !is_one { "LIST" } else { head.method.as_str() };
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        if resource != "leases" && !is_watch {
            *self.requests.entry(format!("{verb} {resource}")).or_default() += 1;
        }
    }
}

pub struct Proxy {
    traffic: Arc<Mutex<Traffic>>,
    watches: watch::Sender<Watches>,
    delay: watch::Sender<Duration>,
    mutes_pods: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Every host that the bed starts from now on goes through the proxy.
    pub fn insert(bed: &Bed, meddler: Meddler) -> Self {
        let (api, address) = (Api::new(&bed.file("host.kubeconfig")), fresh_address());
        let listener = RUNTIME.block_on(TcpListener::bind((address, 8001))).expect("a free port");
        let config = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{address}:8001")}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        });
        bed.write("host.kubeconfig", config.to_string());
        let (watches, current) = watch::channel(Watches::default());
        let (delay, delays) = watch::channel(Duration::ZERO);
        let traffic = Arc::<Mutex<Traffic>>::default();
        let mutes_pods = Arc::<AtomicBool>::default();
        let (counted, mutes) = (traffic.clone(), mutes_pods.clone());
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                let (api, meddler, delays, counted) = (api.clone(), meddler.clone(), delays.clone(), counted.clone());
                let (mut changes, mutes) = (current.clone(), mutes.clone());
                let watches = *changes.borrow_and_update();
                let service = hyper::service::service_fn(move |request| {
                    let (answer, delay) = (
                        forward(api.clone(), meddler.clone(), watches, counted.clone(), mutes.clone(), request),
                        *delays.borrow(),
                    );
                    async move {
                        // Half before the request takes effect, and half after.
                        pause(delay / 2).await;
                        let answer = answer.await;
                        pause(delay / 2).await;
                        answer
                    }
                });
                let connection =
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service);
                connections.spawn(async move {
                    tokio::select! {
                        _ = connection => {}
                        _ = changes.changed() => {}
                    }
                });
            }
        });
        Self { traffic, watches, delay, mutes_pods, _task: AbortOnDropHandle::new(task) }
    }

    /// Since this was last called.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.traffic.lock().expect("the counts"))
    }

    /// Makes every answer this late.
    pub fn delay(&self, delay: Duration) {
        self.delay.send_replace(delay);
    }

    /// From now on the watches on pods stay open and bring nothing, as over a connection that has silently died.
    pub fn mute_pod_watches(&self) {
        self.mutes_pods.store(true, Ordering::Relaxed);
    }

    /// Cuts every connection too, so that each watch starts again.
    pub fn set(&self, watches: Watches) {
        self.watches.send_replace(watches);
    }
}

async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

type Body = Either<UnsyncBoxBody<Bytes, kube::Error>, Full<Bytes>>;

async fn forward(
    api: Api,
    meddler: Meddler,
    watches: Watches,
    traffic: Arc<Mutex<Traffic>>,
    mutes_pods: Arc<AtomicBool>,
    request: hyper::Request<Incoming>,
) -> anyhow::Result<hyper::Response<Body>> {
    let (mut head, body) = request.into_parts();
    head.headers.remove("host");
    traffic.lock().expect("the counts").count(&head);
    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let watches_pods = is_watch && head.uri.path().ends_with("/pods");
    if watches == Watches::Expired && is_watch {
        // The API server reads the first of a parameter's values.
        head.uri = head.uri.to_string().replacen('?', "?resourceVersion=1&", 1).parse()?;
    }
    let hides_guards =
        watches == Watches::BlindToGuards && head.method == "GET" && head.uri.path().ends_with("/guards");
    let counts = head.method != "GET"
        && ["/guards", "/pods", "/persistentvolumeclaims"].iter().any(|kind| head.uri.path().contains(kind));
    let refusal = |moment| {
        let code = counts.then(|| meddler(moment)).flatten().or(hides_guards.then_some(503))?;
        let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "refused by the test"});
        Some(hyper::Response::builder().status(code).body(Either::Right(status.to_string().into())))
    };
    let request = hyper::Request::from_parts(head, body.collect().await?.to_bytes().into());
    if let Some(refusal) = refusal(Moment::Before) {
        return Ok(refusal?);
    }
    let response = api.0.send(request).await?;
    let count = move |frame: hyper::body::Frame<Bytes>| {
        traffic.lock().expect("the counts").bytes += frame.data_ref().map_or(0, Bytes::len);
        let is_muted = watches_pods && mutes_pods.load(Ordering::Relaxed);
        frame.map_data(|data| if is_muted { Bytes::new() } else { data })
    };
    Ok(refusal(Moment::After).unwrap_or(Ok(response.map(|body| Either::Left(body.map_frame(count).boxed_unsync()))))?)
}
