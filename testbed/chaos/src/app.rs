//! One run of a guarded pod's app, which records what it is told before it answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use http_body_util::Empty;
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::lock;
use crate::record::{Exchange, Fact, PodId};
use crate::side::Side;

pub const PORT: u16 = 8080;

pub struct App {
    side: Arc<Side>,
    pod: PodId,
    drain_time: Duration,
    /// It is held while an exchange is recorded, so that the record has them in the app's order.
    drain: tokio::sync::Mutex<Option<Drain>>,
    is_draining: AtomicBool,
}

struct Drain {
    since: Instant,
    said_yes: bool,
}

impl App {
    pub fn new(side: Arc<Side>, pod: PodId, drain_time: Duration) -> Self {
        Self { side, pod, drain_time, drain: None.into(), is_draining: false.into() }
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            let app = self.clone();
            let service = hyper::service::service_fn(move |request| app.clone().respond(request));
            connections
                .spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            while connections.try_join_next().is_some() {}
        }
    }

    async fn respond(self: Arc<Self>, request: hyper::Request<Incoming>) -> Result<hyper::Response<Empty<Bytes>>> {
        let cause = request.headers().get("offramp-cause").and_then(|cause| cause.to_str().ok()).unwrap_or_default();
        let status = self.obey(request.method().as_str(), cause).await?;
        Ok(hyper::Response::builder().status(status).body(Empty::new())?)
    }

    async fn obey(&self, method: &str, cause: &str) -> Result<u16> {
        let mut drain = self.drain.lock().await;
        match (method, drain.as_mut()) {
            ("POST", None) => {
                self.record(Exchange::Prepare { cause: cause.into() }).await?;
                *drain = Some(Drain { since: Instant::now(), said_yes: false });
            }
            ("DELETE", Some(_)) => {
                self.record(Exchange::Restore).await?;
                *drain = None;
            }
            ("GET", None) => return Ok(503),
            ("GET", Some(drain)) if !drain.said_yes => {
                if drain.since.elapsed() < self.drain_time || self.is_busy() {
                    return Ok(503);
                }
                self.record(Exchange::SaidYes).await?;
                drain.said_yes = true;
            }
            _ => {}
        }
        self.is_draining.store(drain.is_some(), Ordering::Relaxed);
        Ok(200)
    }

    fn is_busy(&self) -> bool {
        lock(&self.side.faults).busy_until.get(&self.pod).is_some_and(|until| Instant::now() < *until)
    }

    async fn record(&self, exchange: Exchange) -> Result<()> {
        self.side.stamp(Fact::App(self.pod.clone(), exchange)).await
    }
}
