//! Connects a stand-in to the SDK's test double, with no sockets.

use offramp_sdk::exec::Output;
use offramp_sdk::net::Endpoint;
use offramp_sdk::testing::{Stream, World};
use offramp_sdk::{IoError, IoErrorKind, Workload};

use crate::{App, Port, Reply, Request, Shared, Start};

/// Replies arrive in pieces this small, so that a plugin must frame its reads.
const PIECE: usize = 7;

impl<A: App> Shared<A> {
    /// Starts every pod of a workload on an empty volume.
    pub fn start_all(&self, workload: &Workload) {
        for pod in &workload.pods {
            let ip = pod.ips.first().map_or("", String::as_str);
            self.lock().started(Start { pod: &pod.name, ip, empty_volume: true });
        }
    }

    /// A world whose HTTP and TCP reach this app.
    pub fn world(&self) -> World {
        let (http, tcp) = (self.clone(), self.clone());
        World::new()
            .http(move |request| {
                let Endpoint { pod, port, .. } = &request.endpoint;
                http.accept(pod, Port::Http(*port))?;
                let request = Request {
                    method: request.method.clone(),
                    path: request.path.clone(),
                    headers: request.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect(),
                    body: request.body.clone(),
                };
                deliver(http.lock().http(pod, *port, &request))
            })
            .tcp(move |endpoint| {
                tcp.accept(&endpoint.pod, Port::Tcp(endpoint.port))?;
                Ok(Box::new(Connection {
                    app: tcp.clone(),
                    endpoint: endpoint.clone(),
                    inbox: Vec::new(),
                    outbox: Vec::new(),
                    session: String::new(),
                }))
            })
    }

    /// The same world, with exec lent.
    pub fn world_with_exec(&self) -> World {
        let app = self.clone();
        self.world().exec(move |command| {
            let (exit_code, stdout) = app.lock().exec(&command.pod, &command.argv);
            Ok(Output { exit_code, stdout: stdout.into(), stderr: Vec::new() })
        })
    }

    fn accept(&self, pod: &str, port: Port) -> Result<(), IoError> {
        if self.lock().ports(pod).contains(&port) {
            return Ok(());
        }
        Err(IoError::new(IoErrorKind::Refused, format!("{pod} refused the connection")))
    }
}

fn deliver<T>(reply: Reply<T>) -> Result<T, IoError> {
    match reply {
        Reply::Send(reply) => Ok(reply),
        Reply::Hang => Err(IoError::new(IoErrorKind::TimedOut, "no answer came in time")),
        Reply::Reset => Err(IoError::new(IoErrorKind::Failed, "the connection was reset")),
    }
}

struct Connection<A> {
    app: Shared<A>,
    endpoint: Endpoint,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    session: String,
}

impl<A: App> Stream for Connection<A> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
        self.inbox.extend(bytes);
        let reply = self.app.lock().tcp(&self.endpoint.pod, self.endpoint.port, &mut self.inbox, &mut self.session);
        if !matches!(reply, Reply::Hang) {
            self.outbox.extend(deliver(reply)?);
        }
        Ok(())
    }

    fn read(&mut self, max: u32) -> Result<Vec<u8>, IoError> {
        if self.outbox.is_empty() {
            return deliver(Reply::Hang);
        }
        let length = self.outbox.len().min(max as usize).min(PIECE);
        Ok(self.outbox.drain(..length).collect())
    }
}
