//! What a step sends to a pod.

mod body;
mod connections;
mod exec;
mod http;
mod metrics;
mod piece;
mod tcp;

use std::time::Duration;

use offramp_sdk::allow::Allow;
use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Error, IoError, IoErrorKind, Pod, Result, Span, Wait};
use serde_json::Value as Json;

use crate::expression::{Expression, Names, Scope};
use crate::settings::Steps;

pub use connections::Connections;
pub use exec::Exec;
pub use http::Http;
pub use tcp::Tcp;

const DEFAULT_TIMEOUT: Span = Span::from_secs(10);
/// A call that the host has to stop loses its state, so it ends itself this much sooner.
const MARGIN: Duration = Duration::from_secs(2);
/// The bytes of a reply that a reason quotes.
const QUOTED: usize = 200;

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Http(&'a Http),
    Tcp(&'a Tcp),
    Exec(&'a Exec),
    Metrics(&'a Http),
    Connections(&'a Connections),
}

/// Where and how an action is sent.
pub struct Call<'a> {
    pub policy: &'a Steps,
    pub pod: &'a Pod,
    pub cause: &'static str,
    pub timeout: Option<Span>,
    /// The expressions that will read the reply.
    pub readers: Vec<&'a Expression>,
}

impl<'a> Action<'a> {
    pub fn among(
        http: &'a Option<Http>,
        tcp: &'a Option<Tcp>,
        exec: &'a Option<Exec>,
        metrics: &'a Option<Http>,
    ) -> impl Iterator<Item = Self> {
        (http.iter().map(Self::Http))
            .chain(tcp.iter().map(Self::Tcp))
            .chain(exec.iter().map(Self::Exec))
            .chain(metrics.iter().map(Self::Metrics))
    }

    /// Whether the host allows it in a preview.
    pub fn only_looks(self) -> bool {
        match self {
            Self::Http(http) | Self::Metrics(http) => http.only_looks(),
            Self::Tcp(_) => false,
            Self::Exec(exec) => exec.is_read_only(),
            Self::Connections(_) => true,
        }
    }

    /// What it does, as it is written.
    pub fn identity(self) -> Json {
        match self {
            Self::Http(http) | Self::Metrics(http) => http.identity(),
            Self::Tcp(tcp) => tcp.identity(),
            Self::Exec(exec) => exec.identity(),
            Self::Connections(connections) => connections.identity(),
        }
    }

    /// Returns the names, with those that the reply adds.
    pub fn check<'n>(self, step: &str, names: Names<'n>) -> Result<Names<'n>> {
        match self {
            Self::Http(http) => {
                http.check(&format!("{step}.http"), &names).map(|()| names.with("response", http::RESPONSE))
            }
            Self::Tcp(tcp) => tcp.check(&format!("{step}.tcp"), &names).map(|()| names.with("response", tcp::RESPONSE)),
            Self::Metrics(http) => {
                http.check_metrics(&format!("{step}.metrics"), &names).map(|()| names.with_metrics())
            }
            Self::Exec(exec) => {
                exec.check(&format!("{step}.exec"), &names).map(|()| names.with("output", exec::OUTPUT))
            }
            Self::Connections(it) => {
                it.check(&format!("{step}.connections")).map(|()| names.with("connections", connections::COUNTED))
            }
        }
    }

    /// What `allow` is known to lack for it, and the fix.
    pub fn lacking_from(self, allow: &Allow, companion: Option<&String>) -> Option<String> {
        let lacking = |port| match companion.map(|name| (name, allow.companions.get(name))) {
            None => allow.lacks_port(port).then(|| format!("calls the port {port}; add that to allow.ports")),
            Some((name, None)) => Some(format!("calls the companion {name}; add that to allow.companions")),
            Some((name, Some(entry))) => (entry.lacks_port(port))
                .then(|| format!("calls the port {port}; add that to allow.companions.{name}.ports")),
        };
        let lacking_exec = |container: &str| {
            let problem = format!("runs a command in {container}; add that container to allow.exec");
            allow.lacks_container(container).then_some(problem)
        };
        match self {
            Self::Http(http) | Self::Metrics(http) => lacking(http.port()),
            Self::Tcp(tcp) => lacking(tcp.port()),
            Self::Exec(exec) => lacking_exec(exec.container()),
            Self::Connections(Connections { container, .. }) => match container.as_deref() {
                Some(container) => lacking_exec(container),
                None => (allow.exec.is_empty())
                    .then(|| "runs a command; add `\"*\"` or the first container to allow.exec".into()),
            },
        }
    }

    /// Returns the scope with the reply in it, but only if the app accepted the call.
    pub fn send<'s>(self, call: &Call, scope: Scope<'s>) -> Step<Scope<'s>> {
        match self {
            Self::Http(http) => http.send(call, &scope).map(|response| http::bind(scope, response)),
            Self::Tcp(tcp) => tcp.exchange(call, &scope).map(|reply| tcp::bind(scope, reply)),
            Self::Metrics(http) => metrics::read(http, call, scope),
            Self::Exec(exec) => exec.run(call, &scope).map(|output| exec::bind(scope, output)),
            Self::Connections(it) => it.count(call).map(|clients| connections::bind(scope, clients)),
        }
    }
}

impl Call<'_> {
    fn time_allowed(&self) -> Step<Duration> {
        match offramp_sdk::time_left().saturating_sub(MARGIN) {
            Duration::ZERO => Err(Wait::new("earlier steps used all the time of one call (--call-timeout)").into()),
            left => Ok(left.min(self.timeout.unwrap_or(DEFAULT_TIMEOUT).0)),
        }
    }
}

fn start_of(reply: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&reply[..reply.len().min(QUOTED)]).trim())
}

pub fn unanswered(what: &str, error: &IoError) -> Hold {
    match error.kind {
        // The policy is at fault, not the app, and waiting will not mend it.
        IoErrorKind::Denied => Error::new(error).into(),
        _ => Wait::new(format!("{what} got no answer: {error}")).into(),
    }
}
