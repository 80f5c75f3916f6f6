//! Turns each of the contract's imports into an [`Effect`]. None does I/O of its own, so none escapes the checks.

use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::bindings::{
    call, clock, download, exec, exec_read_only, http, http2, io, log, objects, pods, questions, secrets, tcp,
    tls_upgrade, types,
};
use super::lower;
use crate::domain::model::Bytes;
use crate::plugin::guest::{Effect, Endpoint, Guest, IoError, LogLevel, OpenStream, Reply, SecretKey, Tls, limits};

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

    async fn exchange(&mut self, request: http::Request, http2: bool, stream: Option<u32>) -> Answer<http2::Response> {
        let http::Request { endpoint, method, path, headers, body, timeout: limit } = request;
        let effect = Effect::Http { to: endpoint.into(), method, path, headers, body: Bytes(body), http2, stream };
        self.import(effect, timeout(limit), |reply| match reply {
            Reply::Response { status, headers, body, trailers } => {
                Some(http2::Response { status, headers, body: body.0, trailers })
            }
            _ => None,
        })
        .await
    }

    async fn command(&mut self, command: exec::Command, read_only: bool) -> Answer<exec::Output> {
        let exec::Command { pod, container, argv, stdin, timeout: limit } = command;
        let effect = Effect::Exec { pod, container, argv, stdin: Bytes(stdin), read_only };
        self.import(effect, timeout(limit), |reply| match reply {
            Reply::Output { code, stdout, stderr } => {
                Some(exec::Output { exit_code: code, stdout: stdout.0, stderr: stderr.0 })
            }
            _ => None,
        })
        .await
    }

    fn close(&mut self, stream: u32) {
        self.streams.remove(&stream);
        self.io.close(stream);
    }

    fn stream_timeout(&self, connection: &Resource<tcp::Connection>) -> Duration {
        self.streams.get(&connection.rep()).map_or(limits::IO_TIMEOUT, |stream| stream.timeout)
    }
}

fn timeout(millis: Option<u64>) -> Duration {
    millis.map_or(limits::IO_TIMEOUT, Duration::from_millis)
}

fn data(reply: Reply) -> Option<Vec<u8>> {
    match reply {
        Reply::Data(data) => data.map(|data| data.0),
        _ => None,
    }
}

impl types::Host for Guest {}
impl io::Host for Guest {}

impl http::Host for Guest {
    async fn send(&mut self, request: http::Request) -> Answer<http::Response> {
        let response = self.exchange(request, false, None).await?;
        Ok(response.map(|http2::Response { status, headers, body, .. }| http::Response { status, headers, body }))
    }
}

impl http2::Host for Guest {
    async fn send(&mut self, request: http::Request) -> Answer<http2::Response> {
        self.exchange(request, true, None).await
    }
}

impl tcp::Host for Guest {
    async fn connect(&mut self, endpoint: io::Endpoint, limit: Option<u64>) -> Answer<Resource<tcp::Connection>> {
        self.next_stream += 1;
        let (stream, secured) = (self.next_stream, endpoint.tls.is_some());
        let connected = self.import(Effect::Connect { to: endpoint.into(), stream }, timeout(limit), Some).await?;
        Ok(connected.map(|_| {
            self.streams.insert(stream, OpenStream { timeout: timeout(limit), secured, is_download: false });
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
        self.import(effect, self.stream_timeout(&connection), data).await
    }

    async fn drop(&mut self, connection: Resource<tcp::Connection>) -> Result<()> {
        self.close(connection.rep());
        Ok(())
    }
}

impl tls_upgrade::Host for Guest {
    async fn start(&mut self, connection: Resource<tcp::Connection>, settings: io::Tls) -> Answer<()> {
        let stream = connection.rep();
        // Layer upon layer of TLS would use up the host's stack.
        let started = match self.streams.get_mut(&stream).map(|open| std::mem::replace(&mut open.secured, true)) {
            Some(true) => Err(io::Error::Failed("the stream has TLS already".into())),
            _ => {
                let effect = Effect::StartTls { stream, tls: settings.into() };
                self.import(effect, self.stream_timeout(&connection), |_| Some(())).await?
            }
        };
        // A plugin that overlooks the error must not go on in the clear.
        Ok(started.inspect_err(|_| self.close(stream)))
    }
}

impl pods::Host for Guest {
    async fn ports(&mut self, pod: String) -> Answer<Vec<pods::NamedPort>> {
        self.import(Effect::Ports { pod }, limits::IO_TIMEOUT, |reply| match reply {
            Reply::Ports(ports) => Some(ports.into_iter().map(lower::port).collect()),
            _ => None,
        })
        .await
    }

    async fn conditions(&mut self, pod: String) -> Answer<Vec<pods::Condition>> {
        self.import(Effect::Conditions { pod }, limits::IO_TIMEOUT, |reply| match reply {
            Reply::Conditions(conditions) => Some(conditions.into_iter().map(lower::condition).collect()),
            _ => None,
        })
        .await
    }

    async fn zone(&mut self, pod: String) -> Answer<Option<String>> {
        self.import(Effect::Zone { pod }, limits::IO_TIMEOUT, |reply| match reply {
            Reply::Zone(zone) => Some(zone),
            _ => None,
        })
        .await
    }

    async fn companions(&mut self, name: String) -> Answer<Vec<types::Pod>> {
        let selector = self.grant.allow.companions.get(&name).map(|entry| entry.selector.clone()).unwrap_or_default();
        self.import(Effect::Companions { name, selector }, limits::IO_TIMEOUT, |reply| match reply {
            Reply::Pods(pods) => Some(pods.iter().map(|pod| lower::pod(pod)).collect()),
            _ => None,
        })
        .await
    }
}

impl call::Host for Guest {
    async fn allow(&mut self) -> Result<String> {
        self.allow_json()
    }

    async fn panicked(&mut self, location: String, message: String) -> Result<()> {
        Guest::panicked(self, &location, &message)
    }
}

impl questions::Host for Guest {
    async fn decline(&mut self, question: questions::Question) -> Result<()> {
        let declined = self.declined()?;
        match question {
            questions::Question::Removal => declined.removal = true,
            questions::Question::Preview => declined.preview = true,
            questions::Question::Order => declined.order = true,
            questions::Question::Cleanup => declined.cleanup = true,
            questions::Question::Repair => declined.repair = true,
            questions::Question::Joining => declined.joining = true,
        }
        Ok(())
    }

    async fn ignore_peers(&mut self) -> Result<()> {
        self.declined().map(|declined| declined.ignores_peers = true)
    }
}

impl exec::Host for Guest {
    async fn run(&mut self, command: exec::Command) -> Answer<exec::Output> {
        self.command(command, false).await
    }
}

impl exec_read_only::Host for Guest {
    async fn run(&mut self, command: exec::Command) -> Answer<exec::Output> {
        self.command(command, true).await
    }
}

impl download::Host for Guest {
    async fn start(
        &mut self,
        request: http::Request,
    ) -> Answer<(http::Response, Option<Resource<download::Remainder>>)> {
        self.next_stream += 1;
        let stream = self.next_stream;
        let response = self.exchange(request, false, Some(stream)).await?;
        let has_more = response.as_ref().is_ok_and(|response| response.body.len() >= limits::PIECE);
        match has_more {
            true => drop(
                self.streams
                    .insert(stream, OpenStream { timeout: limits::IO_TIMEOUT, secured: false, is_download: true }),
            ),
            false => self.close(stream),
        }
        Ok(response.map(|http2::Response { status, headers, body, .. }| {
            (http::Response { status, headers, body }, has_more.then(|| Resource::new_own(stream)))
        }))
    }
}

impl download::HostRemainder for Guest {
    async fn read(&mut self, body: Resource<download::Remainder>, limit: Option<u64>) -> Answer<Vec<u8>> {
        self.import(Effect::Read { stream: body.rep(), max: limits::PIECE as u32 }, timeout(limit), data).await
    }

    async fn drop(&mut self, body: Resource<download::Remainder>) -> Result<()> {
        self.close(body.rep());
        Ok(())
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

impl super::bindings::dying_node::Host for Guest {
    async fn deadline(&mut self) -> Result<Option<u64>> {
        Ok(self.deadline.map(|time| time.0))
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

impl From<io::Tls> for Box<Tls> {
    fn from(tls: io::Tls) -> Self {
        Self::new(Tls {
            server_name: tls.server_name,
            authority: match tls.trust {
                io::Trust::Authority(key) => Some(key.into()),
                io::Trust::Anyone => None,
            },
            identity: tls.identity.map(|identity| (identity.certificate.into(), identity.private_key.into())),
        })
    }
}

impl From<io::Endpoint> for Endpoint {
    fn from(io::Endpoint { pod, port, tls }: io::Endpoint) -> Self {
        Self { pod, port, tls: tls.map(Into::into) }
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
