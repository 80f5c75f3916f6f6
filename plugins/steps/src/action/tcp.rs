//! The `tcp` of a step.

use std::time::Duration;

use offramp_sdk::holding::Step;
use offramp_sdk::net::{Port, Tls};
use offramp_sdk::tcp::{self, Connection};
use offramp_sdk::{Context, IoError, IoErrorKind, Result, Wait, bail};
use serde::de::{self, Deserialize, Deserializer};
use serde_json::{Value as Json, json};

use super::piece::Piece;
use super::{Call, start_of, unanswered};
use crate::expression::{Datum, Fields, Names, Scope, TEXT, Type, from_json};
use crate::given::{Given, Override};

pub const RESPONSE: Type = Type::Record(&[&[("body", TEXT), ("lines", Type::List(&TEXT)), ("json", Type::Any)]]);
/// The same as the host allows an HTTP response.
const MAX_REPLY: usize = 4 << 20;

#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `port` and `send`")]
pub struct Tcp {
    port: Port,
    #[serde(default)]
    send: Given<Message>,
    #[serde(default)]
    ends_with: Given<String>,
    #[serde(default)]
    until_closed: Given<bool>,
    #[serde(default = "Override::default")]
    tls: Override<Tls>,
}

/// One piece, or a list of them that are sent together.
#[derive(Debug)]
struct Message(Vec<Piece>);

impl Tcp {
    pub fn port(&self) -> &Port {
        &self.port
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.send.iter().flat_map(|message| &message.0)
    }

    pub fn identity(&self) -> Json {
        json!([self.port.to_string(), self.pieces().map(Piece::identity).collect::<Vec<_>>()])
    }

    pub fn check(&self, key: &str, names: &Names) -> Result<()> {
        if self.send.is_some() && self.pieces().all(|piece| piece.identity() == "") {
            bail!("{key}.send: it is empty; give the text to send, or remove the key to read a greeting");
        }
        if self.ends_with.as_ref().is_some_and(String::is_empty) {
            bail!("{key}.endsWith: it is empty; give the last characters of a whole reply, or remove the key");
        }
        self.pieces().try_for_each(|piece| piece.check(&format!("{key}.send"), names))?;
        self.tls.or(None).map_or(Ok(()), Tls::validate).context(key)
    }

    pub fn exchange(&self, call: &Call, scope: &Scope) -> Step<Vec<u8>> {
        let fit =
            |value: &str| match value.is_empty() || value.contains(|it: char| it.is_control() || it.is_whitespace()) {
                true => Err("is empty or has a space or a line break, which would change the message's meaning"),
                false => Ok(()),
            };
        let message = self.pieces().map(|piece| piece.render(scope, fit)).collect::<Result<String>>()?;
        let endpoint = self.port.on(call.pod).map_err(offramp_sdk::Error::from)?;
        let what = format!("port {} of {}", self.port, call.pod.name);
        let (began, allowed) = (offramp_sdk::now(), call.time_allowed()?);
        let stream = tcp::connect(&endpoint.tls(self.tls.or(call.policy.tls.as_ref())), allowed)
            .and_then(|mut stream| match message.is_empty() {
                true => Ok(stream),
                false => stream.write(message.as_bytes()).map(|()| stream),
            })
            .map_err(|error| unanswered(&what, &error))?;
        let mut reply = Vec::new();
        match self.read(stream, &mut reply, began, allowed) {
            Ok(()) => Ok(reply),
            Err(error) if reply.is_empty() => Err(unanswered(&what, &error)),
            Err(error) => {
                let is_unsaid = self.ends_with.is_none() && self.until_closed.is_none();
                let fix = if is_unsaid { "; say where it ends with `endsWith`" } else { "" };
                Err(Wait::new(format!("{what} sent no whole reply ({error}){fix}: {}", start_of(&reply))).into())
            }
        }
    }

    fn read(&self, mut stream: Connection, reply: &mut Vec<u8>, began: u64, allowed: Duration) -> Result<(), IoError> {
        let has_end = |reply: &[u8]| self.ends_with.as_ref().map(|end| reply.ends_with(end.as_bytes()));
        let is_one_line = |reply: &[u8]| reply.strip_suffix(b"\n").is_some_and(|line| !line.contains(&b'\n'));
        while let Some(bytes) = stream.read_some()? {
            reply.extend(bytes);
            if reply.len() > MAX_REPLY {
                return Err(IoError::new(IoErrorKind::TooLarge, format!("it is over {} MiB", MAX_REPLY >> 20)));
            }
            if *self.until_closed != Some(true) && has_end(reply).unwrap_or_else(|| is_one_line(reply)) {
                return Ok(());
            }
            if offramp_sdk::since(began) > allowed {
                return Err(IoError::new(IoErrorKind::TimedOut, "it did not end in time"));
            }
        }
        match has_end(reply).unwrap_or(!reply.is_empty()) {
            true => Ok(()),
            false => Err(IoError::new(IoErrorKind::Failed, "the connection closed early")),
        }
    }
}

pub fn bind(scope: Scope, reply: Vec<u8>) -> Scope {
    scope.with_reply(start_of(&reply)).with("response", move || {
        let body = String::from_utf8_lossy(&reply);
        (Fields::default().with("body", &*body))
            .with("lines", body.lines().map(Datum::from).collect::<Datum>())
            .with_known("json", from_json(&reply))
    })
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pieces = match Json::deserialize(deserializer)? {
            list @ Json::Array(_) => Vec::deserialize(list),
            one => Piece::deserialize(one).map(|piece| vec![piece]),
        };
        pieces.map(Self).map_err(de::Error::custom)
    }
}
