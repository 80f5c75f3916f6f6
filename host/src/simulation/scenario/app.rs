//! The scripted app, which stands behind a plugin's imports.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

use super::calls::{self, glob, glob_within};
use super::file::{Fault, Script};
use super::objects::Lent;
use super::reads::Readable;
use crate::domain::model::{Bytes, Pod, Time};
use crate::domain::text;
use crate::plugin::sandbox::{Effect, Endpoint, ImportTimer, IoError, PIECE, PluginIo, Reply};
use crate::support::sync::lock;

const UNSCRIPTED: &str = "the scenario has no reply for this";

#[derive(Default)]
pub struct App {
    /// The newest step's come first.
    scripts: Vec<Script>,
    pub lent: Lent,
    pub specs: super::specs::Specs,
    /// Each call since the last `expect`, once for every run of repeats.
    pub calls: Vec<String>,
    /// Every distinct call so far.
    made: std::collections::HashSet<String>,
    /// What the current question's calls came to, and what the plugin logged between them, for the timeline.
    pub exchanges: Vec<String>,
    /// What may be why the scenario passes or fails, such as a call that had no reply.
    pub warnings: std::collections::BTreeSet<String>,
}

impl App {
    pub fn script(&mut self, scripts: &[Script]) -> Result<()> {
        for script in scripts {
            let kinds = [&script.http, &script.connect, &script.tcp, &script.exec].into_iter().flatten().count();
            ensure!(kinds == 1, "each reply under `app` needs exactly one of http, connect, tcp and exec");
            if let Some(port) = script.connect.as_ref().filter(|port| *port != "*" && port.parse::<u16>().is_err()) {
                anyhow::bail!("`connect: {port}` needs a port's number, or \"*\"");
            }
            if let Some(http) = script.http.as_ref().filter(|http| !http.contains(' ') && *http != "*") {
                anyhow::bail!("`http: {http}` needs a method and a path, as in `GET /drained`");
            }
            ensure!(script.body.is_none() || script.json.is_none(), "a reply takes body or json, not both");
            let is_status = |status: crate::support::yaml::Whole<u16>| (100..600).contains(&status.0);
            ensure!(script.http.is_none() || script.status.is_none_or(is_status), "an HTTP status is from 100 to 599");
            script.frame.as_deref().map(|frame| framed(frame, "")).transpose()?;
        }
        self.scripts.splice(0..0, scripts.iter().cloned());
        Ok(())
    }

    /// The first script that matches and is in force.
    fn first(&self, pod: &str, port: Option<u16>, matches: impl Fn(&Script) -> bool) -> Option<usize> {
        self.scripts.iter().position(|script| {
            is_for(script, pod, port)
                && script.times.is_none_or(|times| times.0 > 0)
                && matches(script)
                && script.after.as_ref().is_none_or(|text| self.made.iter().any(|call| calls::names(text, call)))
        })
    }

    fn take(&mut self, index: usize) -> Script {
        let script = &mut self.scripts[index];
        script.times.iter_mut().for_each(|times| times.0 -= 1);
        script.clone()
    }

    /// The whole call is kept, since `noCalls` may name any part of it.
    fn count(&mut self, call: &str) {
        let call = text::line(call, usize::MAX);
        if self.calls.last() != Some(&call) {
            self.calls.push(call.clone());
        }
        self.made.insert(call);
    }

    fn note<T>(&mut self, call: String, result: Result<(T, String), IoError>) -> Result<T, IoError> {
        self.count(&call);
        let (call, outcome) =
            (text::line(&call, 160), result.as_ref().map_or_else(ToString::to_string, |it| it.1.clone()));
        self.exchanges.push(format!("{call} → {}", text::line(&outcome, 100)));
        if outcome == UNSCRIPTED {
            self.warnings.insert(format!("no reply is scripted for {call}"));
        }
        result.map(|(value, _)| value)
    }
}

fn is_for(script: &Script, pod: &str, port: Option<u16>) -> bool {
    script.pod.as_ref().is_none_or(|pattern| glob(pattern, pod)) && script.port.is_none_or(|it| Some(it.0) == port)
}

pub struct Stream {
    to: Endpoint,
    unread: Vec<u8>,
    /// Whether the app has had a turn to speak.
    answered: bool,
}

/// One call's way out.
pub struct ScriptedIo {
    pub app: Arc<Mutex<App>>,
    /// Every pod of the namespace, if the policy has companions.
    pub neighbours: Vec<Arc<Pod>>,
    pub now: Time,
    pub pods: Vec<Arc<Pod>>,
    pub streams: HashMap<u32, Stream>,
    /// The objects of the model cluster.
    pub model: Lent,
}

impl ScriptedIo {
    fn running(&self, name: &str) -> Result<&Pod, IoError> {
        let pod = self.pods.iter().find(|pod| pod.name == name && pod.has_started());
        let pod = pod.ok_or_else(|| IoError::Unreachable(format!("{name} has no address")))?;
        let runs = |container: &crate::domain::model::Container| {
            matches!(container.state, crate::domain::model::ContainerState::Running(_))
        };
        if pod.containers.iter().any(runs) { Ok(pod) } else { Err(IoError::Refused(format!("{name} is not running"))) }
    }

    /// The script that answers, and its body.
    fn answer(
        &self,
        app: &mut App,
        name: &str,
        port: Option<u16>,
        matches: impl Fn(&Script) -> bool,
    ) -> Result<(Script, String), IoError> {
        let pod = self.running(name)?;
        let script = app.take(app.first(name, port, matches).ok_or(IoError::Failed(UNSCRIPTED.into()))?);
        fault(&script)?;
        let body = script.body.clone().or(script.json.as_ref().map(ToString::to_string)).unwrap_or_default();
        let (ordinal, ip) = (pod.ordinal.unwrap_or(0).to_string(), pod.ips.first().cloned().unwrap_or_default());
        Ok((
            script,
            body.replace("\"$#ORDINAL\"", &ordinal)
                .replace("$POD", name)
                .replace("$ORDINAL", &ordinal)
                .replace("$IP", &ip),
        ))
    }

    /// The bytes that a stream's script sends, and their text.
    fn speak(
        &self,
        app: &mut App,
        to: &Endpoint,
        matches: impl Fn(&Script) -> bool,
    ) -> Result<(Vec<u8>, String), IoError> {
        let (script, body) = self.answer(app, &to.pod, Some(to.port), matches)?;
        Ok((framed(script.frame.as_deref().unwrap_or(""), &body).unwrap_or_default(), body))
    }

    /// Returns what the app says first, if a script has it speak.
    fn connect(&self, app: &mut App, to: &Endpoint) -> Result<Option<(Vec<u8>, String)>, IoError> {
        self.running(&to.pod)?;
        let (pod, port) = (to.pod.as_str(), Some(to.port));
        let greets = |it: &Script| it.connect.as_ref().is_some_and(|it| it == "*" || it.parse().ok() == port);
        let listens = |it: &Script| it.tcp.is_some() || greets(it);
        let refuses = |it: &Script| {
            it.tcp.as_deref() == Some("*") && matches!(it.fault, Some(Fault::Refused | Fault::Unreachable))
        };
        if !app.scripts.iter().any(|it| listens(it) && is_for(it, pod, port)) {
            return Err(IoError::Refused(format!("the scenario has no listener on {to}")));
        }
        if let Some(index) = app.first(pod, port, listens).filter(|index| refuses(&app.scripts[*index])) {
            fault(&app.take(index))?;
        }
        app.first(pod, port, greets).map(|_| self.speak(app, to, greets)).transpose()
    }
}

#[async_trait::async_trait]
impl PluginIo for ScriptedIo {
    async fn perform(&mut self, effect: &Effect, _: &ImportTimer) -> Result<Reply, IoError> {
        let app = self.app.clone();
        let app = &mut *lock(&app);
        let text = |bytes: &Bytes| String::from_utf8_lossy(&bytes.0).into_owned();
        let closed = || IoError::Failed("the stream is closed".into());
        match effect {
            Effect::Ports { pod } => Ok(Reply::Ports(app.specs.details(find(&self.pods, pod)?).ports)),
            Effect::Conditions { pod } => Ok(Reply::Conditions(app.specs.details(find(&self.pods, pod)?).conditions)),
            Effect::Zone { pod } => Ok(Reply::Zone(app.lent.zone(find(&self.pods, pod)?))),
            Effect::Companions { selector, .. } => {
                let mut listed = self.neighbours.clone();
                listed.retain(|pod| selector.matches(&pod.labels));
                crate::domain::model::sort_pods(&mut listed);
                self.pods.extend(listed.iter().cloned());
                app.note(effect.to_string(), Ok((Reply::Pods(listed.clone()), format!("{} found", listed.len()))))
            }
            Effect::StartTls { stream, .. } => self.streams.get(stream).map(|_| Reply::Done).ok_or_else(closed),
            Effect::Http { to, method, path, headers, body, http2, stream } => {
                let (line, body) = (format!("{method} {path}"), text(body));
                let holds = |wanted: &String| {
                    body.contains(wanted)
                        || headers.iter().any(|(name, value)| format!("{name}: {value}").contains(wanted))
                };
                let matches = |it: &Script| {
                    it.http.as_ref().is_some_and(|pattern| glob(pattern, &line))
                        && it.containing.as_ref().is_none_or(holds)
                };
                let reply = self.answer(app, &to.pod, Some(to.port), matches).map(|(script, body)| {
                    let status = script.status.map_or(200, |status| status.0);
                    let frame = script.frame.as_deref().filter(|_| *http2).unwrap_or("");
                    let mut bytes = Bytes(framed(frame, &body).unwrap_or_default());
                    if let Some(stream) = stream {
                        let unread = bytes.0.split_off(bytes.0.len().min(PIECE));
                        self.streams.insert(*stream, Stream { to: to.clone(), unread, answered: true });
                    }
                    let mut headers: Vec<_> =
                        script.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
                    let trailers = headers.extract_if(.., |(name, _)| *http2 && name.starts_with("grpc-")).collect();
                    (Reply::Response { status, headers, body: bytes, trailers }, format!("{status} {body}"))
                });
                app.note(format!("{} {line} {body}", to.pod), reply)
            }
            Effect::Connect { to, stream } => {
                let call = format!("{} connect {}", to.pod, to.port);
                let greeting = match self.connect(app, to).transpose() {
                    Some(said) => Some(app.note(call, said)?),
                    // A line for each silent connection would only clutter the timeline.
                    None => {
                        app.count(&call);
                        None
                    }
                };
                let (to, answered) = (to.clone(), greeting.is_some());
                self.streams.insert(*stream, Stream { to, answered, unread: greeting.unwrap_or_default() });
                Ok(Reply::Done)
            }
            Effect::Write { stream, bytes } => {
                let to = self.streams.get(stream).ok_or_else(closed)?.to.clone();
                // Binary framing and line ends read as spaces, so that a script can name a command's words.
                let written = text(bytes)
                    .split(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER)
                    .filter(|it| !it.is_empty())
                    .collect::<Vec<_>>()
                    .join(" ");
                let matches = |it: &Script| it.tcp.as_ref().is_some_and(|pattern| glob_within(pattern, &written));
                let reply = self.speak(app, &to, matches);
                let stream = self.streams.get_mut(stream).ok_or_else(closed)?;
                stream.answered = true;
                stream.unread.extend(app.note(format!("{} tcp {written}", to.pod), reply)?);
                Ok(Reply::Done)
            }
            Effect::Read { stream, max } => {
                let Stream { to, unread, answered } = self.streams.get_mut(stream).ok_or_else(closed)?;
                if !*answered {
                    let port = to.port;
                    app.warnings
                        .insert(format!("the plugin waits for {to} to speak first; script it with `connect: {port}`"));
                }
                Ok(Reply::Data(Some(Bytes(unread.drain(..unread.len().min(*max as usize)).collect()))))
            }
            Effect::Exec { pod, argv, .. } => {
                let line = argv.join(" ");
                let matches = |it: &Script| it.exec.as_ref().is_some_and(|pattern| glob_within(pattern, &line));
                let reply = self.answer(app, pod, None, matches).map(|(script, body)| {
                    let code = script.status.map_or(0, |status| status.0.into());
                    (
                        Reply::Output { code, stdout: Bytes(body.clone().into()), stderr: Bytes::default() },
                        format!("{code} {body}"),
                    )
                });
                app.note(format!("{pod} exec {line}"), reply)
            }
            Effect::Secret(key) => Ok(Reply::Data(app.lent.secret(key))),
            Effect::Get { kind, name } => {
                let found = Readable { pasted: &app.lent, model: &self.model }.get(kind, name);
                let summary = |found: &[String]| if found.is_empty() { "not found" } else { "found" }.into();
                app.note(effect.to_string(), found.map(|found| (Reply::Objects(found.clone()), summary(&found))))
            }
            Effect::Select { kind, selector } => {
                let found = Readable { pasted: &app.lent, model: &self.model }.select(kind, selector);
                let summary = |found: &[String]| format!("{} found", found.len());
                app.note(effect.to_string(), found.map(|found| (Reply::Objects(found.clone()), summary(&found))))
            }
        }
    }

    fn now(&mut self) -> Time {
        self.now
    }

    fn logged(&mut self, level: crate::plugin::sandbox::LogLevel, line: &str) {
        lock(&self.app).exchanges.push(format!("log {level}: {line}"));
    }
}

fn find<'a>(pods: &'a [Arc<Pod>], name: &str) -> Result<&'a Pod, IoError> {
    let pod = pods.iter().find(|pod| pod.name == name).map(Arc::as_ref);
    pod.ok_or_else(|| IoError::Unreachable(format!("{name} has gone")))
}

fn fault(script: &Script) -> Result<(), IoError> {
    match script.fault {
        None => Ok(()),
        Some(Fault::Refused) => Err(IoError::Refused("connection refused".into())),
        Some(Fault::Unreachable) => Err(IoError::Unreachable("no route".into())),
        Some(Fault::Timeout) => Err(IoError::TimedOut("timed out".into())),
        Some(Fault::Reset) => Err(IoError::Failed("connection reset".into())),
    }
}

fn framed(frame: &str, body: &str) -> Result<Vec<u8>> {
    let digits: Vec<char> = frame.chars().filter(|c| !c.is_whitespace()).collect();
    let pairs: Vec<String> = digits.chunks(2).map(String::from_iter).collect();
    let mut length_bytes = pairs.iter().filter(|pair| *pair == "##").count() as u32;
    let byte = |pair: &String| match pair.as_str() {
        "##" => {
            length_bytes -= 1;
            Ok(body.len().checked_shr(8 * length_bytes).unwrap_or(0) as u8)
        }
        hex => u8::from_str_radix(hex, 16)
            .ok()
            .filter(|_| hex.len() == 2)
            .context("frame takes pairs of hex digits and `##`"),
    };
    Ok([pairs.iter().map(byte).collect::<Result<_>>()?, body.as_bytes().to_vec()].concat())
}
