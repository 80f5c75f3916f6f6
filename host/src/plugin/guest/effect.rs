//! Defines the sandbox's only way out. The cluster, a scenario and a recording each implement it. Recordings store
//! these types, so their serialised form may only grow.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::timer::ImportTimer;
use crate::domain::model::{Bytes, NamedPort, Pod, PodCondition, Selector, Time};

/// Performs what a plugin asks for, once the sandbox has found it allowed. One serves one call.
#[async_trait::async_trait]
pub trait PluginIo: Send {
    /// Whoever waits for the API server tells the timer, to keep that off the app's time.
    async fn perform(&mut self, effect: &Effect, timer: &ImportTimer) -> Result<Reply, IoError>;

    fn now(&mut self) -> Time;

    fn close(&mut self, _stream: u32) {}

    /// The sandbox gave up on the last effect.
    fn abandoned(&mut self, _effect: &Effect, _error: &IoError) {}

    /// The plugin logged a line, which is bounded and masked already. Whoever shows a call to its author overrides it.
    fn logged(&mut self, _level: LogLevel, _line: &str) {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
}

impl fmt::Display for LogLevel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warn => "warn",
        })
    }
}

/// For calls that may do no I/O.
pub struct NoIo;

#[async_trait::async_trait]
impl PluginIo for NoIo {
    async fn perform(&mut self, _: &Effect, _: &ImportTimer) -> Result<Reply, IoError> {
        Err(IoError::Denied("this call is made with no I/O".into()))
    }

    fn now(&mut self) -> Time {
        crate::support::sync::now()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Http {
        to: Endpoint,
        method: String,
        path: String,
        headers: Vec<(String, String)>,
        body: Bytes,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        http2: bool,
        /// With one, the reply has only the first [`PIECE`] of the body, and the rest is read from this stream.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stream: Option<u32>,
    },
    Connect {
        to: Endpoint,
        stream: u32,
    },
    Write {
        stream: u32,
        bytes: Bytes,
    },
    Read {
        stream: u32,
        max: u32,
    },
    Exec {
        pod: String,
        container: String,
        argv: Vec<String>,
        stdin: Bytes,
        /// The plugin says that it changes nothing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        read_only: bool,
    },
    Secret(SecretKey),
    Get {
        kind: String,
        name: String,
    },
    Select {
        kind: String,
        selector: String,
    },
    StartTls {
        stream: u32,
        tls: Box<Tls>,
    },
    Ports {
        pod: String,
    },
    Conditions {
        pod: String,
    },
    Zone {
        pod: String,
    },
    /// The selector is that of the entry in `allow.companions`.
    Companions {
        name: String,
        selector: Selector,
    },
}

impl fmt::Display for Effect {
    /// Leaves out whatever might hold a credential.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Http { to, method, path, .. } => write!(f, "{method} {to}{path}"),
            Self::Connect { to, .. } => write!(f, "connect {to}"),
            Self::Write { stream, .. } => write!(f, "write to stream {stream}"),
            Self::Read { stream, .. } => write!(f, "read from stream {stream}"),
            Self::Exec { pod, container, argv, .. } => {
                write!(f, "exec {pod}/{container} {}", argv.first().map_or("", |a| a))
            }
            Self::Secret(SecretKey { name, key }) => write!(f, "secret {name}/{key}"),
            Self::Get { kind, name } => write!(f, "get {kind}/{name}"),
            Self::Select { kind, selector } => write!(f, "select {kind} {selector}"),
            Self::StartTls { stream, .. } => write!(f, "start TLS on stream {stream}"),
            Self::Ports { pod } => write!(f, "get the ports of {pod}"),
            Self::Conditions { pod } => write!(f, "get the conditions of {pod}"),
            Self::Zone { pod } => write!(f, "get the zone of {pod}"),
            Self::Companions { name, .. } => write!(f, "list the companions {name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Done,
    Response {
        status: u16,
        headers: Vec<(String, String)>,
        body: Bytes,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        trailers: Vec<(String, String)>,
    },
    Output {
        code: i32,
        stdout: Bytes,
        stderr: Bytes,
    },
    /// What was read from a stream or a Secret. None is a Secret that does not exist.
    Data(Option<Bytes>),
    /// As JSON.
    Objects(Vec<String>),
    Ports(Vec<NamedPort>),
    Conditions(Vec<PodCondition>),
    Zone(Option<String>),
    Pods(Vec<Arc<Pod>>),
}

impl Reply {
    pub fn size(&self) -> usize {
        match self {
            Self::Done => 0,
            Self::Response { body, .. } => body.0.len(),
            Self::Output { stdout, stderr, .. } => stdout.0.len() + stderr.0.len(),
            Self::Data(data) => data.as_ref().map_or(0, |data| data.0.len()),
            Self::Objects(objects) => objects.iter().map(String::len).sum(),
            Self::Ports(_) | Self::Conditions(_) | Self::Zone(_) => json_size(self),
            Self::Pods(pods) => pods.iter().map(json_size).sum(),
        }
    }
}

/// Stands for the memory that a value takes.
pub fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// The most bytes that one [`Reply`] may hold.
pub const MAX_REPLY: usize = super::limits::MESSAGE;
/// The bytes that each piece of a downloaded body has at least, but for the last.
pub const PIECE: usize = super::limits::PIECE;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub pod: String,
    pub port: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Box<Tls>>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.pod, self.port)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    pub server_name: Option<String>,
    /// None trusts anyone.
    pub authority: Option<SecretKey>,
    /// The certificate and its key.
    pub identity: Option<(SecretKey, SecretKey)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretKey {
    pub name: String,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IoError {
    Denied(String),
    Refused(String),
    Unreachable(String),
    TimedOut(String),
    TooLarge(String),
    Failed(String),
}

impl IoError {
    pub fn reply_too_large(what: impl fmt::Display) -> Self {
        Self::TooLarge(format!("{what} is larger than {} MiB", MAX_REPLY >> 20))
    }

    pub fn message_mut(&mut self) -> &mut String {
        let (Self::Denied(text)
        | Self::Refused(text)
        | Self::Unreachable(text)
        | Self::TimedOut(text)
        | Self::TooLarge(text)
        | Self::Failed(text)) = self;
        text
    }
}

impl fmt::Display for IoError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.clone().message_mut())
    }
}
