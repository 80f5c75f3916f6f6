//! Serves HTTP on one port, and lets go of the port and its connections when told to. It never looks into a request.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::Response;
use crate::plugin::io::Stream;

const HANDSHAKE: Duration = Duration::from_secs(5);
/// Longer than the 90 s for which the API server keeps an idle connection, so that it hangs up first.
const IDLE: Duration = Duration::from_secs(120);
/// A webhook answers within this.
const LAST_REQUESTS: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 1000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Serving,
    /// Unready but still answering, until traffic has moved to another replica.
    Draining,
    Closing,
}

pub struct Listener(TcpListener);

impl Listener {
    pub async fn bind(address: SocketAddr, flag: &str) -> Result<Self> {
        let bound = match TcpListener::bind(address).await {
            // The machine may have no IPv6.
            Err(error)
                if address.is_ipv6()
                    && address.ip().is_unspecified()
                    && error.kind() != std::io::ErrorKind::AddrInUse =>
            {
                TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
            }
            bound => bound,
        };
        bound.map(Self).with_context(|| format!("cannot listen on {address}; free the port or set {flag}"))
    }

    pub async fn serve<H, F>(self, tls: Option<TlsAcceptor>, mut stage: watch::Receiver<Stage>, handler: H)
    where
        H: Fn(hyper::Request<Incoming>) -> F + Send + Sync + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let (handler, stages, mut connections) = (Arc::new(handler), stage.clone(), JoinSet::new());
        loop {
            tokio::select! {
                accepted = self.0.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((socket, _)) => drop(connections.spawn(serve_connection(socket, tls.clone(), stages.clone(), handler.clone()))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
                Some(_) = connections.join_next() => {}
                () = closing(&mut stage) => break,
            }
        }
        drop(self);
        tokio::time::timeout(LAST_REQUESTS, async { while connections.join_next().await.is_some() {} }).await.ok();
    }
}

async fn closing(stage: &mut watch::Receiver<Stage>) {
    stage.wait_for(|stage| *stage == Stage::Closing).await.ok();
}

async fn serve_connection<H, F>(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    mut stage: watch::Receiver<Stage>,
    handler: Arc<H>,
) -> Option<()>
where
    H: Fn(hyper::Request<Incoming>) -> F,
    F: Future<Output = Response>,
{
    socket.set_nodelay(true).ok();
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => tokio::select! {
            secured = tokio::time::timeout(HANDSHAKE, tls.accept(socket)) => Box::new(secured.ok()?.ok()?),
            () = closing(&mut stage) => return None,
        },
        None => Box::new(socket),
    };
    let current = stage.clone();
    let service = hyper::service::service_fn(move |request| {
        let (answer, stage) = (handler(request), current.clone());
        async move {
            let mut response = answer.await;
            // Closing a connection from this end could race with the client's next request.
            if *stage.borrow() > Stage::Serving {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = connection.as_mut() => return None,
        () = closing(&mut stage) => connection.as_mut().graceful_shutdown(),
    }
    connection.await.ok()
}
