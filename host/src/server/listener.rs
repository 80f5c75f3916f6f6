//! Serves HTTP on one port, and lets go of the port and its connections when told to. It never looks into a request.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::Response;
use super::connections::{Activity, Connections};
use crate::plugin::io::Stream;

const HANDSHAKE: Duration = Duration::from_secs(5);
/// Longer than the 90 s for which the API server keeps an idle connection, so that it hangs up first.
const IDLE: Duration = Duration::from_secs(120);
/// A webhook answers within this.
const LAST_REQUESTS: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 1000;
/// Bounds what a client that never finishes a request's head can make the host hold.
const MAX_HEAD: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Serving,
    /// Unready but still answering, until traffic has moved to another replica.
    Draining,
    Closing,
}

pub struct Listener {
    socket: TcpListener,
    max_connections: usize,
}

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
        bound
            .map(|socket| Self { socket, max_connections: MAX_CONNECTIONS })
            .with_context(|| format!("cannot listen on {address}; free the port or set {flag}"))
    }

    pub async fn serve<H, F>(self, tls: Option<TlsAcceptor>, mut stage: watch::Receiver<Stage>, handler: H)
    where
        H: Fn(hyper::Request<Incoming>) -> F + Send + Sync + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let (handler, stages, mut connections) = (Arc::new(handler), stage.clone(), Connections::default());
        let accept = async {
            loop {
                let accepted = tokio::select! {
                    accepted = self.socket.accept() => accepted,
                    Some(()) = connections.next_ended() => continue,
                };
                let Ok((socket, peer)) = accepted else {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                connections.make_room(self.max_connections).await;
                let activity = Activity::new();
                let served = serve_connection(socket, tls.clone(), stages.clone(), activity.clone(), handler.clone());
                connections.add(peer.ip(), activity, served.map(drop));
            }
        };
        tokio::select! {
            () = accept => {}
            () = closing(&mut stage) => {}
        }
        drop(self);
        tokio::time::timeout(LAST_REQUESTS, async { while connections.next_ended().await.is_some() {} }).await.ok();
    }
}

async fn closing(stage: &mut watch::Receiver<Stage>) {
    stage.wait_for(|stage| *stage == Stage::Closing).await.ok();
}

async fn serve_connection<H, F>(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    mut stage: watch::Receiver<Stage>,
    activity: Activity,
    handler: Arc<H>,
) -> Option<()>
where
    H: Fn(hyper::Request<Incoming>) -> F,
    F: Future<Output = Response>,
{
    socket.set_nodelay(true).ok();
    let is_webhook = tls.is_some();
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => tokio::select! {
            secured = tokio::time::timeout(HANDSHAKE, tls.accept(socket)) => Box::new(secured.ok()?.ok()?),
            () = closing(&mut stage) => return None,
        },
        None => Box::new(socket),
    };
    let current = stage.clone();
    let service = hyper::service::service_fn(move |request| {
        activity.handling();
        let (answer, stage, activity) = (handler(request), current.clone(), activity.clone());
        async move {
            let mut response = answer.await;
            // Only the API server knows the path on which a webhook succeeds, whereas anyone may probe.
            activity.answered(is_webhook && response.status().is_success());
            // Closing a connection from this end could race with the client's next request.
            if *stage.borrow() > Stage::Serving {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEAD);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = connection.as_mut() => return None,
        () = closing(&mut stage) => connection.as_mut().graceful_shutdown(),
    }
    connection.await.ok()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::super::response::plain;
    use super::*;

    #[tokio::test]
    async fn a_probe_is_answered_while_idle_connections_fill_the_port() {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (_stage, stages)) = (socket.local_addr().unwrap(), watch::channel(Stage::Serving));
        let listener = Listener { socket, max_connections: 4 };
        let _server = crate::support::sync::spawn(listener.serve(None, stages, |_| async { plain(200, "ok") }));
        let mut clients = Vec::new();
        let idle = ["", "GET / HT", "GET / HTTP/1.1\r\n\r\n"].repeat(3);
        for sent in idle.iter().chain(&["GET / HTTP/1.0\r\n\r\n"]) {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(sent.as_bytes()).await.unwrap();
            clients.push(client);
        }
        let mut answer = String::new();
        let read = clients.last_mut().unwrap().read_to_string(&mut answer);
        tokio::time::timeout(IDLE / 2, read).await.expect("an answer before any connection times out").unwrap();
        assert!(answer.contains("200 OK"), "{answer}");
    }
}
