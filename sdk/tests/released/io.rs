//! The modules that reach outside, and `testing`, which stands in for them.

use std::fmt::Debug;
use std::time::Duration;

use offramp_sdk::exec::{self, Command, Output};
use offramp_sdk::http::{self, Request, Response};
use offramp_sdk::net::{Endpoint, Tls};
use offramp_sdk::secrets::{self, Credentials};
use offramp_sdk::tcp::{self, Connection};
use offramp_sdk::testing::{self, Entered, Stream, World};
use offramp_sdk::{Cause, Departure, IoError, IoErrorKind, Pod, Result, Workload, log, objects};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fields! {
    Command { pod: String, container: String, argv: Vec<String>, stdin: Vec<u8>, timeout: Option<u64> };
    Output { exit_code: i32, stdout: Vec<u8>, stderr: Vec<u8> };
    Request {
        endpoint: Endpoint, method: String, path: String, headers: Vec<(String, String)>, body: Vec<u8>,
        timeout: Option<u64>
    };
    Response { status: u16, headers: Vec<(String, String)>, body: Vec<u8> };
    Endpoint { pod: String, port: u16, tls: Option<_> };
    Tls {
        secret: Option<String>, client_secret: Option<String>, server_name: Option<String>, insecure_skip_verify: bool
    } [..];
}

typed! {
    exec::run: fn(&Pod, &str, &[&str], Duration) -> Result<Output, IoError>;
    Command::run: fn(&Command) -> Result<Output, IoError>;
    http::request: fn(&str, Endpoint, &str) -> Request;
    http::get: fn(Endpoint, &str) -> Request;
    http::post: fn(Endpoint, &str) -> Request;
    Request::header: fn(Request, &str, String) -> Request;
    Request::header: fn(Request, &str, &'static str) -> Request;
    Request::json: fn(Request, &Value) -> Result<Request>;
    Request::timeout: fn(Request, Duration) -> Request;
    Request::send: fn(&Request) -> Result<Response, IoError>;
    Request::fetch: fn(&Request) -> Result<Response>;
    Request::fetch_json::<u8>: fn(&Request) -> Result<u8>;
    Response::new: fn(u16, Vec<u8>) -> Response;
    Response::is_success: fn(&Response) -> bool;
    Response::json::<u8>: fn(&Response) -> Result<u8>;
    Response::summary: fn(&Response) -> String;
    log::debug: fn(&str);
    log::info: fn(&str);
    log::warn: fn(&str);
    Tls::validate: fn(&Tls) -> Result<()>;
    Endpoint::tls: fn(Endpoint, Option<&Tls>) -> Endpoint;
    objects::get::<u8>: fn(&str, &str) -> Result<Option<u8>>;
    objects::select::<u8>: fn(&str, &str) -> Result<Vec<u8>>;
    secrets::get: fn(&str, &str) -> Result<Option<Vec<u8>>, IoError>;
    secrets::text: fn(&str, &str) -> Result<String>;
    Credentials::username: fn(&Credentials) -> Result<String>;
    Credentials::optional_username: fn(&Credentials) -> Result<Option<String>>;
    Credentials::password: fn(&Credentials) -> Result<String>;
    tcp::connect: fn(&Endpoint, Duration) -> Result<Connection, IoError>;
    Connection::write: fn(&mut Connection, &[u8]) -> Result<(), IoError>;
    Connection::read_exact: fn(&mut Connection, usize) -> Result<Vec<u8>, IoError>;
    Connection::read_line: fn(&mut Connection, usize) -> Result<Vec<u8>, IoError>;
    testing::START: u64;
    testing::pod: fn(&str) -> Pod;
    testing::stateful_set: fn(&str, u32) -> Workload;
    testing::departure: fn(Cause, &str, Workload) -> Departure;
    testing::replies: fn(Vec<Vec<u8>>) -> Box<dyn Stream>;
    World::new: fn() -> World;
    World::http: fn(World, Box<dyn FnMut(&Request) -> Result<Response, IoError>>) -> World;
    World::tcp: fn(World, Box<dyn FnMut(&Endpoint) -> Result<Box<dyn Stream>, IoError>>) -> World;
    World::exec: fn(World, Box<dyn FnMut(&Command) -> Result<Output, IoError>>) -> World;
    World::secret: fn(World, &str, &str, Vec<u8>) -> World;
    World::object: fn(World, &str, &str, String) -> World;
    World::enter: fn(World) -> Entered;
    Entered::advance: fn(&Entered, Duration);
    Entered::log: fn(&Entered) -> Vec<String>;
}

const _: for<'a> fn(&'a Response, &'a str) -> Vec<&'a str> = |response, name| response.header_values(name).collect();

implement! {
    [Clone + Debug + Eq + Send + Sync] Command, Output, Request, Response, Endpoint;
    [Clone + Debug + DeserializeOwned + Send + Sync] Tls, Credentials;
    [Default] Tls, World;
}

struct Echo(Vec<u8>);

impl Stream for Echo {
    fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
        self.0.extend(bytes);
        Ok(())
    }

    fn read(&mut self, _max: u32) -> Result<Vec<u8>, IoError> {
        Ok(std::mem::take(&mut self.0))
    }
}

#[test]
fn a_world_answers_every_import() -> Result<()> {
    let (pod, limit) = (testing::pod("db-0"), Duration::from_secs(1));
    let world = World::new()
        .http(|request| Ok(Response::new(200, request.path.trim_start_matches('/'))))
        .tcp(|_| Ok(Box::new(Echo(Vec::new()))))
        .exec(|command| Ok(Output { exit_code: 0, stdout: command.argv.concat().into(), stderr: Vec::new() }))
        .secret("db", "password", "sesame")
        .object("configmaps", "db", json!({"metadata": {"labels": {"app": "db"}}}))
        .enter();
    assert_eq!(http::get(pod.port(80), "/7").fetch_json::<u8>()?, 7);
    let mut connection = tcp::connect(&pod.port(80), limit)?;
    connection.write(b"ping")?;
    assert_eq!(connection.read_exact(4)?, b"ping");
    assert_eq!(exec::run(&pod, "app", &["true"], limit)?.stdout, b"true");
    assert_eq!(secrets::text("db", "password")?, "sesame");
    assert_eq!(secrets::get("other", "password").unwrap_err().kind, IoErrorKind::Denied);
    assert_eq!(objects::select::<Value>("configmaps", "app=db")?.len(), 1);
    assert_eq!(objects::get::<Value>("configmaps", "other")?, None);
    log::info("drained");
    assert_eq!(world.log(), ["drained"]);
    world.advance(limit);
    assert_eq!(offramp_sdk::since(testing::START), limit);
    Ok(())
}
