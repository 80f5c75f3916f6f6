//! Turns each of the contract's imports into an [`Effect`]. None does I/O of its own, so none escapes the checks.

use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::bindings::{clock, exec, http, io, log, objects, secrets, tcp, types};
use crate::domain::model::Bytes;
use crate::plugin::guest::{Effect, Endpoint, Guest, IoError, LogLevel, Reply, SecretKey, Tls, limits};

type Answer<T> = Result<std::result::Result<T, io::Error>>;

impl Guest {
    /// Performs an effect, and picks the expected kind of reply.
    async fn import<T>(
        &mut self,
        effect: Effect,
        timeout: Duration,
        pick: impl FnOnce(Reply) -> Option<T>,
    ) -> Answer<T> {
        let reply = self.perform(effect, timeout).await?;
        let picked =
            reply.and_then(|reply| pick(reply).ok_or(IoError::Failed("the reply is of the wrong kind".into())));
        Ok(picked.map_err(io::Error::from))
    }

    fn stream_timeout(&self, connection: &Resource<tcp::Connection>) -> Duration {
        self.streams.get(&connection.rep()).copied().unwrap_or(limits::IO_TIMEOUT)
    }
}

fn timeout(millis: Option<u64>) -> Duration {
    millis.map_or(limits::IO_TIMEOUT, Duration::from_millis)
}

impl types::Host for Guest {}
impl io::Host for Guest {}

impl http::Host for Guest {
    async fn send(&mut self, request: http::Request) -> Answer<http::Response> {
        let http::Request { endpoint, method, path, headers, body, timeout: limit } = request;
        let effect = Effect::Http { to: endpoint.into(), method, path, headers, body: Bytes(body) };
        self.import(effect, timeout(limit), |reply| match reply {
            Reply::Response { status, headers, body } => Some(http::Response { status, headers, body: body.0 }),
            _ => None,
        })
        .await
    }
}

impl tcp::Host for Guest {
    async fn connect(&mut self, endpoint: io::Endpoint, limit: Option<u64>) -> Answer<Resource<tcp::Connection>> {
        self.next_stream += 1;
        let stream = self.next_stream;
        let connected = self.import(Effect::Connect { to: endpoint.into(), stream }, timeout(limit), Some).await?;
        Ok(connected.map(|_| {
            self.streams.insert(stream, timeout(limit));
            Resource::new_own(stream)
        }))
    }
}

impl tcp::HostConnection for Guest {
    async fn write(&mut self, connection: Resource<tcp::Connection>, bytes: Vec<u8>) -> Answer<()> {
        let effect = Effect::Write { stream: connection.rep(), bytes: Bytes(bytes) };
        self.import(effect, self.stream_timeout(&connection), |_| Some(())).await
    }

    async fn read(&mut self, connection: Resource<tcp::Connection>, max: u32) -> Answer<Vec<u8>> {
        let effect = Effect::Read { stream: connection.rep(), max };
        self.import(effect, self.stream_timeout(&connection), |reply| match reply {
            Reply::Data(data) => data.map(|data| data.0),
            _ => None,
        })
        .await
    }

    async fn drop(&mut self, connection: Resource<tcp::Connection>) -> Result<()> {
        self.streams.remove(&connection.rep());
        self.io.close(connection.rep());
        Ok(())
    }
}

impl exec::Host for Guest {
    async fn run(&mut self, command: exec::Command) -> Answer<exec::Output> {
        let exec::Command { pod, container, argv, stdin, timeout: limit } = command;
        self.import(Effect::Exec { pod, container, argv, stdin: Bytes(stdin) }, timeout(limit), |reply| match reply {
            Reply::Output { code, stdout, stderr } => {
                Some(exec::Output { exit_code: code, stdout: stdout.0, stderr: stderr.0 })
            }
            _ => None,
        })
        .await
    }
}

impl secrets::Host for Guest {
    async fn get(&mut self, key: io::SecretKey) -> Answer<Option<Vec<u8>>> {
        self.import(Effect::Secret(key.into()), limits::IO_TIMEOUT, |reply| match reply {
            Reply::Data(data) => Some(data.map(|data| data.0)),
            _ => None,
        })
        .await
    }
}

fn objects(reply: Reply) -> Option<Vec<String>> {
    match reply {
        Reply::Objects(objects) => Some(objects),
        _ => None,
    }
}

impl objects::Host for Guest {
    async fn get(&mut self, kind: String, name: String) -> Answer<Option<String>> {
        self.import(Effect::Get { kind, name }, limits::IO_TIMEOUT, |reply| objects(reply).map(|mut all| all.pop()))
            .await
    }

    async fn select(&mut self, kind: String, selector: String) -> Answer<Vec<String>> {
        self.import(Effect::Select { kind, selector }, limits::IO_TIMEOUT, objects).await
    }
}

impl log::Host for Guest {
    async fn write(&mut self, level: log::Level, message: String) -> Result<()> {
        let level = match level {
            log::Level::Debug => LogLevel::Debug,
            log::Level::Info => LogLevel::Info,
            log::Level::Warn => LogLevel::Warn,
        };
        self.log(level, &message)
    }
}

impl clock::Host for Guest {
    async fn now(&mut self) -> Result<u64> {
        Ok(self.io.now().0)
    }
}

impl From<io::SecretKey> for SecretKey {
    fn from(io::SecretKey { name, key }: io::SecretKey) -> Self {
        Self { name, key }
    }
}

impl From<io::Endpoint> for Endpoint {
    fn from(io::Endpoint { pod, port, tls }: io::Endpoint) -> Self {
        let tls = tls.map(|tls| Tls {
            server_name: tls.server_name,
            authority: match tls.trust {
                io::Trust::Authority(key) => Some(key.into()),
                io::Trust::Anyone => None,
            },
            identity: tls.identity.map(|identity| (identity.certificate.into(), identity.private_key.into())),
        });
        Self { pod, port, tls: tls.map(Box::new) }
    }
}

impl From<IoError> for io::Error {
    fn from(error: IoError) -> Self {
        match error {
            IoError::Denied(why) => Self::Denied(why),
            IoError::Refused(why) => Self::Refused(why),
            IoError::Unreachable(why) => Self::Unreachable(why),
            IoError::TimedOut(why) => Self::TimedOut(why),
            IoError::TooLarge(why) => Self::TooLarge(why),
            IoError::Failed(why) => Self::Failed(why),
        }
    }
}
