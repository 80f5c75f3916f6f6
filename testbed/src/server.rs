//! Serves one port of a stand-in pod on a real socket.

use std::net::IpAddr;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use offramp_standins::{App, Port, Reply, Request, Shared};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone)]
pub struct Server {
    pub app: Shared<dyn App>,
    pub pod: String,
    pub port: Port,
    pub tls: Option<TlsAcceptor>,
}

impl Server {
    /// Dropping the handle closes the port and its connections. None while an earlier listener is still closing.
    pub async fn listen(self, ip: IpAddr) -> Option<AbortOnDropHandle<()>> {
        let (Port::Http(port) | Port::Tcp(port)) = self.port;
        let listener = TcpListener::bind((ip, port)).await.ok()?;
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let server = self.clone();
                connections.spawn(async move {
                    match &server.tls {
                        Some(tls) => server.converse(tls.accept(socket).await.ok()?).await,
                        None => server.converse(socket).await,
                    }
                });
                while connections.try_join_next().is_some() {}
            }
        })))
    }

    async fn converse(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        match self.port {
            Port::Http(port) => {
                let service = hyper::service::service_fn(|request| self.http(port, request));
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
            }
            Port::Tcp(port) => {
                let (mut inbox, mut session) = (Vec::new(), String::new());
                while stream.read_buf(&mut inbox).await.ok()? > 0 {
                    let reply = self.app.lock().tcp(&self.pod, port, &mut inbox, &mut session);
                    stream.write_all(&settle(reply).await.ok()?).await.ok()?;
                    stream.flush().await.ok()?;
                }
                None
            }
        }
    }

    async fn http(&self, port: u16, request: hyper::Request<Incoming>) -> anyhow::Result<hyper::Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let headers = head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let (method, path, headers) = (head.method.to_string(), head.uri.to_string(), headers.collect());
        let request = Request { method, path, headers, body: body.collect().await?.to_bytes().into() };
        let reply = self.app.lock().http(&self.pod, port, &request);
        let response = settle(reply).await?;
        let builder = hyper::Response::builder().status(response.status);
        Ok(response
            .headers
            .iter()
            .fold(builder, |builder, (name, value)| builder.header(name, value))
            .body(response.body.into())?)
    }
}

async fn settle<T>(reply: Reply<T>) -> anyhow::Result<T> {
    match reply {
        Reply::Send(reply) => Ok(reply),
        Reply::Hang => std::future::pending().await,
        Reply::Reset => anyhow::bail!("reset"),
    }
}
