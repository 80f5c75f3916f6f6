//! Stands between a host and the API server, so that a test can interfere with each write.

use std::sync::Arc;

use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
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

pub struct Proxy(#[expect(dead_code, reason = "held to end the task")] AbortOnDropHandle<()>);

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
        Self(AbortOnDropHandle::new(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                let (api, meddler) = (api.clone(), meddler.clone());
                let service = hyper::service::service_fn(move |request| forward(api.clone(), meddler.clone(), request));
                connections
                    .spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        })))
    }
}

type Body = Either<kube::client::Body, Full<Bytes>>;

async fn forward(
    api: Api,
    meddler: Meddler,
    request: hyper::Request<Incoming>,
) -> anyhow::Result<hyper::Response<Body>> {
    let (mut head, body) = request.into_parts();
    head.headers.remove("host");
    let counts = head.method != "GET"
        && ["/guards", "/pods", "/persistentvolumeclaims"].iter().any(|kind| head.uri.path().contains(kind));
    let refusal = |moment| {
        let code = counts.then(|| meddler(moment)).flatten()?;
        let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "refused by the test"});
        Some(hyper::Response::builder().status(code).body(Either::Right(status.to_string().into())))
    };
    let request = hyper::Request::from_parts(head, body.collect().await?.to_bytes().into());
    if let Some(refusal) = refusal(Moment::Before) {
        return Ok(refusal?);
    }
    let response = api.0.send(request).await?;
    Ok(refusal(Moment::After).unwrap_or(Ok(response.map(Either::Left)))?)
}
