//! `offramp::sandbox`, and what stands outside it: `offramp::reach` and `offramp::record`.

use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use cap_std::fs::Dir;
use kube::Client;
use offramp::cluster::{Kinds, Leadership};
use offramp::model::{Abilities, Answer, Bytes, Pod, Question, Time};
use offramp::names::Install;
use offramp::policy::{Module, Spec};
use offramp::reach::{Dialler, Reach, Reads, Route, Stream, Visit};
use offramp::record::{Exchange, FORMAT, Recorder, Recording, Replayed, replay};
use offramp::sandbox::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

fields! {
    Call { policy: &Arc<Policy>, question: &Question, read_only: bool };
    Endpoint { pod: String, port: u16, tls: Option<Box<Tls>> };
    Tls { server_name: Option<String>, authority: Option<SecretKey>, identity: Option<(SecretKey, SecretKey)> };
    SecretKey { name: String, key: String };
    Limits {
        call_timeout: Duration, call_cpu: Duration, call_memory_mib: u16, total_call_memory_mib: u16, max_calls: u16,
        max_module_mib: u16, compile_timeout: Duration, compile_memory_mib: u16
    };
    Plugin { digest: String, abilities: Abilities } [..];
    Policy { namespace: String, name: String, text: String, spec: Spec, digest: String, plugin: Arc<Plugin> } [..];
    Reach { client: Client, install: Install, dialler: Dialler, kinds: Kinds, leadership: Option<Leadership> };
    Visit { reads: Reads } [..];
    Recording {
        format: u32, namespace: String, policy: String, spec: String, module: String, read_only: bool,
        question: Question, times: Vec<Time>, exchanges: Vec<Exchange>, truncated: bool, answer: Answer
    };
    Exchange { effect: Effect, result: Option<Result<Reply, IoError>>, masked: bool };
    Replayed { answer: Answer, differences: Vec<String>, incomplete: bool };
}

variants! {
    Effect: Http { to: Endpoint, method: String, path: String, headers: Vec<(String, String)>, body: Bytes },
        Connect { to: Endpoint, stream: u32 }, Write { stream: u32, bytes: Bytes }, Read { stream: u32, max: u32 },
        Exec { pod: String, container: String, argv: Vec<String>, stdin: Bytes }, Secret(SecretKey),
        Get { kind: String, name: String }, Select { kind: String, selector: String };
    Reply: Done, Response { status: u16, headers: Vec<(String, String)>, body: Bytes },
        Output { code: i32, stdout: Bytes, stderr: Bytes }, Data(Option<Bytes>), Objects(Vec<String>);
    IoError: Denied(String), Refused(String), Unreachable(String), TimedOut(String), TooLarge(String), Failed(String);
    Route: Auto, Direct, PortForward;
}

typed! {
    COMPILE_COMMAND: &str;
    MAX_REPLY: usize;
    FORMAT: u32;
    Nowhere: Nowhere;
    compile_stdin: fn(u64, u64) -> Result<()>;
    private_dir: fn(&Path) -> Result<Dir>;
    evict: fn(&Dir);
    Reply::size: fn(&Reply) -> usize;
    IoError::reply_too_large: fn(u8) -> IoError;
    IoError::reply_too_large: fn(&'static str) -> IoError;
    IoError::message_mut: fn(&mut IoError) -> &mut String;
    Limits::max_module: fn(&Limits) -> usize;
    Limits::call_memory: fn(&Limits) -> usize;
    Redactor::observe: fn(&mut Redactor, &Effect, Option<&Reply>);
    Redactor::bytes: fn(&Redactor, &[u8]) -> Vec<u8>;
    Redactor::text: fn(&Redactor, &str) -> String;
    Redactor::line: fn(&Redactor, &str, usize) -> String;
    Sandbox::new: fn(Limits, PathBuf, Option<PathBuf>) -> Result<Sandbox>;
    Sandbox::limits: fn(&Sandbox) -> &Limits;
    Sandbox::loaded: fn(&Sandbox, &str) -> Option<Arc<Plugin>>;
    Outside::now: fn(&mut Nowhere) -> Time;
    Outside::close: fn(&mut Nowhere, u32);
    Outside::abandoned: fn(&mut Nowhere, &Effect, &IoError);
    Dialler::new: fn(Route) -> Dialler;
    Reads::default: fn() -> Arc<Mutex<Vec<(String, Option<String>)>>>;
    Visit::new: fn(Arc<Reach>, &str, &[Arc<Pod>]) -> Visit;
    Recording::parse: fn(&str) -> Result<Recording>;
    Recorder::open: fn(&Path, u64) -> Result<Recorder>;
}

awaited! {
    Sandbox::compile: (&Sandbox, Module) -> Result<Arc<Plugin>>;
    Sandbox::accept: (&Sandbox, &str, &str, &str, Arc<Plugin>) -> Result<Arc<Policy>>;
    Sandbox::ask: (&Sandbox, Call, Box<dyn Outside>) -> Answer;
    Outside::perform: (&mut dyn Outside, &Effect) -> Result<Reply, IoError>;
    Dialler::dial: (&Dialler, &Client, &str, &Pod, u16) -> Result<Box<dyn Stream>, IoError>;
    Recorder::ask: (&Recorder, &Sandbox, Call, Box<dyn Outside>) -> Answer;
    replay: (&Sandbox, &Arc<Policy>, &Recording) -> Replayed;
}

/// Implements only what 0.1.0 required, so a new method without a default breaks it.
struct Minimal;

#[async_trait::async_trait]
impl Outside for Minimal {
    async fn perform(&mut self, _: &Effect) -> Result<Reply, IoError> {
        Ok(Reply::Done)
    }

    fn now(&mut self) -> Time {
        Time(0)
    }
}

const _: fn() -> Box<dyn Outside> = || Box::new(Minimal);

implement! {
    [Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync]
        Effect, Reply, Endpoint, Tls, SecretKey, IoError, Recording, Exchange;
    [Display] Effect, Endpoint, IoError;
    [Copy + Send + Sync] Call;
    [Clone + Debug + Default + clap::Parser + clap::Args] Limits;
    [Default] Redactor;
    [Send + Sync] Sandbox, Plugin, Policy, Limits, Redactor, Nowhere, Reach, Dialler, Recorder, Replayed;
    [Outside] Nowhere, Visit;
    [Copy + Debug + PartialEq + clap::ValueEnum] Route;
    [Stream] DuplexStream;
    [AsyncRead + AsyncWrite + Send + Unpin] Box<dyn Stream>;
}
