//! `offramp::cli`, `names`, `sync`, `text` and `yaml`.

use std::fmt::Debug;
use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use futures::future::BoxFuture;
use offramp::model::{Millis, Owner, Time};
use offramp::names::{self, Install};
use offramp::yaml::{self, Span, Whole};
use offramp::{cli, sync, text};
use serde::de::DeserializeOwned;

fields! {
    Install { namespace: String, scope: Vec<String> };
}

typed! {
    cli::main: fn() -> ExitCode;
    names::GROUP: &str;
    names::DEFAULT_NAMESPACE: &str;
    names::HOST: &str;
    names::CERTIFICATE_SECRET: &str;
    names::WEBHOOK_PORT: u16;
    names::HEALTH_PORT: u16;
    names::ADMITTED: &str;
    names::namespace: fn(&str) -> Result<String, &'static str>;
    names::guard_name: fn(&Owner) -> String;
    Install::prefix: fn(&Install) -> String;
    Install::watched: fn(&Install) -> Vec<Option<String>>;
    Install::lend_command: fn(&Install, &str, &str) -> String;
    Install::lend_read_command: fn(&Install, &str, &str, Option<&str>) -> String;
    sync::lock::<u8>: fn(&Mutex<u8>) -> MutexGuard<'_, u8>;
    sync::spawn::<u8>: fn(BoxFuture<'static, u8>) -> sync::Task<u8>;
    sync::Task::new: fn(tokio::task::JoinHandle<u8>) -> tokio_util::task::AbortOnDropHandle<u8>;
    sync::now: fn() -> Time;
    text::MAX_REASON: usize;
    text::line: fn(&str, usize) -> String;
    text::reason: fn(String) -> String;
    text::reason: fn(&'static str) -> String;
    text::lines: fn(&str) -> String;
    text::closest: fn(&str, Vec<&'static str>) -> Option<&'static str>;
    yaml::read_file: fn(&Path) -> Result<String>;
    yaml::decode: fn(&[u8]) -> Result<String>;
    yaml::documents::<u8>: fn(&str) -> Result<Vec<u8>>;
    yaml::document::<u8>: fn(&str) -> Result<u8>;
    yaml::explain: fn(&str) -> String;
    Whole: fn(u8) -> Whole<u8>;
    Span: fn(Millis) -> Span;
}

awaited! {
    sync::sleep_until: (Option<Time>) -> ();
}

implement! {
    [Clone + Debug + clap::Args + Send + Sync] Install;
    [Copy + Debug + Eq + DeserializeOwned + Send + Sync] Whole<u32>, Span;
    [Default + FromStr<Err = &'static str>] Span;
}
