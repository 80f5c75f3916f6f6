//! A stand-in for the host's imports.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use crate::exec::{Command, Output};
use crate::http::{Request, Response};
use crate::net::Endpoint;
use crate::pods::{Condition, NamedPort};
use crate::{IoError, IoErrorKind, Pod, http2};

/// As long as the host gives a call by default.
const CALL_TIME: u64 = 60_000;

type Handler<In, Out> = Option<Rc<RefCell<dyn FnMut(&In) -> Result<Out, IoError>>>>;

/// The far end of a TCP connection.
pub trait Stream {
    /// Takes what the policy sent.
    fn write(&mut self, bytes: &[u8]) -> Result<(), IoError>;
    /// Gives at most `max` bytes, or none to close.
    fn read(&mut self, max: u32) -> Result<Vec<u8>, IoError>;
    /// Learns that the policy has started TLS. What is written and read stays plain.
    fn start_tls(&mut self) -> Result<(), IoError> {
        Ok(())
    }
}

/// A stream that gives these chunks, whatever it is sent, and then closes.
pub fn replies(chunks: impl IntoIterator<Item = Vec<u8>>) -> Box<dyn Stream> {
    struct Replies(VecDeque<Vec<u8>>);

    impl Stream for Replies {
        fn write(&mut self, _: &[u8]) -> Result<(), IoError> {
            Ok(())
        }

        fn read(&mut self, max: u32) -> Result<Vec<u8>, IoError> {
            let mut chunk = self.0.pop_front().unwrap_or_default();
            if chunk.len() > max as usize {
                self.0.push_front(chunk.split_off(max as usize));
            }
            Ok(chunk)
        }
    }

    Box::new(Replies(chunks.into_iter().collect()))
}

/// What a policy's imports meet in a test. Whatever it has not been given is denied.
#[derive(Default)]
pub struct World {
    elapsed: u64,
    http: Handler<Request, Response>,
    tcp: Handler<Endpoint, Box<dyn Stream>>,
    exec: Handler<Command, Output>,
    secrets: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    objects: BTreeMap<String, BTreeMap<String, String>>,
    http2: Handler<Request, http2::Response>,
    ports: BTreeMap<String, Vec<NamedPort>>,
    conditions: BTreeMap<String, Vec<Condition>>,
    zones: BTreeMap<String, String>,
    companions: BTreeMap<String, Vec<Pod>>,
    allow: Option<String>,
    node_deadline: Option<u64>,
    log: Vec<String>,
}

thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
}

impl World {
    /// An empty world in the namespace `default`, at [`super::START`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers HTTP requests.
    pub fn http(self, handler: impl FnMut(&Request) -> Result<Response, IoError> + 'static) -> Self {
        Self { http: Some(Rc::new(RefCell::new(handler))), ..self }
    }

    /// Answers HTTP/2 requests, and so gRPC calls.
    pub fn http2(self, handler: impl FnMut(&Request) -> Result<http2::Response, IoError> + 'static) -> Self {
        Self { http2: Some(Rc::new(RefCell::new(handler))), ..self }
    }

    /// Accepts TCP connections.
    pub fn tcp(self, handler: impl FnMut(&Endpoint) -> Result<Box<dyn Stream>, IoError> + 'static) -> Self {
        Self { tcp: Some(Rc::new(RefCell::new(handler))), ..self }
    }

    /// Runs commands.
    pub fn exec(self, handler: impl FnMut(&Command) -> Result<Output, IoError> + 'static) -> Self {
        Self { exec: Some(Rc::new(RefCell::new(handler))), ..self }
    }

    /// Adds one value of a Secret.
    pub fn secret(mut self, name: &str, key: &str, value: impl Into<Vec<u8>>) -> Self {
        self.secrets.entry(name.into()).or_default().insert(key.into(), value.into());
        self
    }

    /// Adds an object as JSON. Other names of its kind are then "not found", not denied.
    pub fn object(mut self, kind: &str, name: &str, json: impl ToString) -> Self {
        self.objects.entry(kind.into()).or_default().insert(name.into(), json.to_string());
        self
    }

    /// Names a port of a pod's container `app`. A pod has no named ports but these.
    pub fn port(mut self, pod: &str, name: &str, number: u16) -> Self {
        let port = NamedPort { name: name.into(), number, container: "app".into() };
        self.ports.entry(pod.into()).or_default().push(port);
        self
    }

    /// Adds a condition to a pod, which has none but these.
    pub fn condition(mut self, pod: &str, condition: Condition) -> Self {
        self.conditions.entry(pod.into()).or_default().push(condition);
        self
    }

    /// Puts a pod in a zone. Other pods are in none.
    pub fn zone(mut self, pod: &str, zone: &str) -> Self {
        self.zones.insert(pod.into(), zone.into());
        self
    }

    /// Gives the pods of an entry of `allow.companions`.
    pub fn companions(mut self, name: &str, pods: impl IntoIterator<Item = Pod>) -> Self {
        self.companions.insert(name.into(), pods.into_iter().collect());
        self
    }

    /// Gives what [`allow::get`](crate::allow::get) reads, as JSON. It does not limit the other imports.
    pub fn allow(self, json: impl ToString) -> Self {
        Self { allow: Some(json.to_string()), ..self }
    }

    /// Has the pod's node dying, so that the pod goes at this time.
    pub fn node_deadline(self, timestamp: u64) -> Self {
        Self { node_deadline: Some(timestamp), ..self }
    }

    /// Serves this thread's calls until the result is dropped.
    #[must_use = "the world ends when this is dropped"]
    pub fn enter(self) -> Entered {
        WORLD.set(self);
        let entered = Entered(PhantomData);
        entered.advance(Duration::ZERO);
        entered
    }
}

/// A [`World`] that is serving this thread.
pub struct Entered(PhantomData<*const ()>);

impl Entered {
    /// Moves the clock on, and gives the next call its full time.
    pub fn advance(&self, time: Duration) {
        WORLD.with_borrow_mut(|world| world.elapsed += crate::time::millis(time));
        crate::call::begin("default".into(), imports::now() + CALL_TIME);
    }

    /// What the policy has logged.
    pub fn log(&self) -> Vec<String> {
        WORLD.with_borrow(|world| world.log.clone())
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        WORLD.take();
    }
}

pub(crate) mod imports {
    use super::*;
    use crate::bindings::offramp::policy::io::{SecretKey, Tls};
    use crate::bindings::offramp::policy::log::Level;

    pub(crate) type Stream = Box<dyn super::Stream>;

    fn denied(what: &str) -> IoError {
        IoError::new(IoErrorKind::Denied, format!("the test's World has no {what}"))
    }

    fn handle<In, Out>(what: &str, input: &In, pick: fn(&World) -> &Handler<In, Out>) -> Result<Out, IoError> {
        let handler = WORLD.with_borrow(|world| pick(world).clone()).ok_or_else(|| denied(what))?;
        handler.borrow_mut()(input)
    }

    pub(crate) fn now() -> u64 {
        super::super::START + WORLD.with_borrow(|world| world.elapsed)
    }

    pub(crate) fn log(_: Level, message: &str) {
        WORLD.with_borrow_mut(|world| world.log.push(message.into()));
    }

    pub(crate) fn connect(endpoint: &Endpoint, _: Option<u64>) -> Result<Stream, IoError> {
        handle("tcp handler", endpoint, |world| &world.tcp)
    }

    pub(crate) fn http(request: &Request) -> Result<Response, IoError> {
        handle("http handler", request, |world| &world.http)
    }

    pub(crate) type Remainder = std::io::Cursor<Vec<u8>>;

    /// Smaller than the host's, so that a modest test has a body in several pieces.
    const PIECE: usize = 1 << 10;

    pub(crate) fn download(request: &Request) -> Result<(Response, Option<Remainder>), IoError> {
        let mut response = http(request)?;
        let rest = (response.body.len() >= PIECE).then(|| Remainder::new(response.body.split_off(PIECE)));
        Ok((response, rest))
    }

    pub(crate) fn read_remainder(body: &mut Remainder, _: u64) -> Result<Vec<u8>, IoError> {
        let piece: Vec<u8> = body.get_ref().iter().skip(body.position() as usize).take(PIECE).copied().collect();
        body.set_position(body.position() + piece.len() as u64);
        Ok(piece)
    }

    pub(crate) use exec as exec_read_only;

    pub(crate) fn start_tls(stream: &mut Stream, _: &Tls) -> Result<(), IoError> {
        stream.start_tls()
    }

    pub(crate) fn http2(request: &Request) -> Result<http2::Response, IoError> {
        handle("http2 handler", request, |world| &world.http2)
    }

    pub(crate) fn ports(pod: &str) -> Result<Vec<NamedPort>, IoError> {
        Ok(WORLD.with_borrow(|world| world.ports.get(pod).cloned().unwrap_or_default()))
    }

    pub(crate) fn conditions(pod: &str) -> Result<Vec<Condition>, IoError> {
        Ok(WORLD.with_borrow(|world| world.conditions.get(pod).cloned().unwrap_or_default()))
    }

    pub(crate) fn zone(pod: &str) -> Result<Option<String>, IoError> {
        Ok(WORLD.with_borrow(|world| world.zones.get(pod).cloned()))
    }

    pub(crate) fn companions(name: &str) -> Result<Vec<Pod>, IoError> {
        WORLD
            .with_borrow(|world| world.companions.get(name).cloned())
            .ok_or_else(|| denied(&format!("companion {name}")))
    }

    pub(crate) fn node_deadline() -> Option<u64> {
        WORLD.with_borrow(|world| world.node_deadline)
    }

    pub(crate) fn allow() -> String {
        WORLD.with_borrow(|world| world.allow.clone()).unwrap_or("{}".into())
    }

    pub(crate) fn exec(command: &Command) -> Result<Output, IoError> {
        handle("exec handler", command, |world| &world.exec)
    }

    pub(crate) fn secret(key: &SecretKey) -> Result<Option<Vec<u8>>, IoError> {
        WORLD.with_borrow(|world| {
            let secret = world.secrets.get(&key.name).ok_or_else(|| denied(&format!("Secret {}", key.name)))?;
            Ok(secret.get(&key.key).cloned())
        })
    }

    pub(crate) fn object(kind: &str, name: &str) -> Result<Option<String>, IoError> {
        WORLD.with_borrow(|world| Ok(world.objects.get(kind).ok_or_else(|| denied(kind))?.get(name).cloned()))
    }

    pub(crate) fn objects(kind: &str, selector: &str) -> Result<Vec<String>, IoError> {
        let mut found: Vec<String> = WORLD.with_borrow(|world| {
            world.objects.get(kind).map(|all| all.values().cloned().collect()).ok_or_else(|| denied(kind))
        })?;
        for term in selector.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            let (key, value) = term.split_once('=').ok_or_else(|| denied("selectors but key=value and key!=value"))?;
            let (key, equal) = key.strip_suffix('!').map_or((key, true), |key| (key, false));
            found.retain(|json| {
                let object: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
                (object["metadata"]["labels"][key] == value.trim_start_matches('=')) == equal
            });
        }
        Ok(found)
    }
}
