//! Keeps the state of one call. No effect is performed unless the policy allows it and the call is within its limits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::access::{Access, Grant};
use super::permits::Permit;
use super::timer::{Expired, ImportTimer};
use super::{Effect, IoError, LogLevel, PluginIo, Redactor, Reply, limits};
use crate::domain::model::{Interfaces, Question, Time};
use crate::domain::text::MAX_REASON;

/// How a warning starts, if it reports a flaw.
const FLAW_PREFIX: &str = "flawed settings: ";
/// How a warning starts, if it says that the answer is a "wait" only because a call has failed.
const FAILURE_PREFIX: &str = "failing: ";
/// Leaves room in a reason for a panic's message.
const MAX_LOCATION: usize = 200;

pub struct Guest {
    pub grant: Arc<Grant>,
    pub io: Box<dyn PluginIo>,
    pub redactor: Redactor,
    pub streams: HashMap<u32, OpenStream>,
    pub next_stream: u32,
    pub remarks: Remarks,
    /// The plugin has said that a call failed, or its last call to the question's own pod did.
    pub has_failed: bool,
    /// When that pod goes regardless, if its node is about to die.
    pub deadline: Option<Time>,
    /// The name of that pod.
    subject: Option<String>,
    log_lines: u32,
    access: Access,
    used: Used,
    max_memory: usize,
    permit: Permit,
    /// Made on first use, since most plugins import no WASI.
    wasi: Option<Box<(WasiCtx, ResourceTable)>>,
}

/// What a plugin has said of its settings. It counts only from the call that validates them.
#[derive(Default)]
pub struct Remarks {
    pub flaws: Vec<String>,
    /// The questions that these settings give it no answer to.
    pub declined: Interfaces,
}

pub struct OpenStream {
    pub timeout: Duration,
    pub secured: bool,
    pub is_download: bool,
}

#[derive(Default)]
struct Used {
    memory: usize,
    table_elements: usize,
    imports: u32,
    api_calls: u32,
    bytes_read: usize,
    bytes_downloaded: usize,
}

/// What ended a call.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("{0}")]
    OwnLimit(String),
    #[error("other calls are using the memory that it wants (--total-call-memory-mib)")]
    NoSharedMemory,
    #[error("it panicked ({location}): {message}")]
    Panicked { location: String, message: String },
}

fn stop<T>(why: String) -> wasmtime::Result<T> {
    Err(wasmtime::Error::new(Stopped::OwnLimit(why)))
}

impl Guest {
    pub fn new(
        grant: Arc<Grant>,
        question: &Question,
        read_only: bool,
        io: Box<dyn PluginIo>,
        permit: Permit,
        max_memory: usize,
    ) -> Self {
        Self {
            access: Access::new(grant.clone(), question, read_only),
            grant,
            io,
            redactor: Redactor::default(),
            streams: HashMap::new(),
            next_stream: 0,
            remarks: Remarks::default(),
            has_failed: false,
            deadline: question.departure().and_then(|departure| departure.deadline),
            subject: question.subject().map(|pod| pod.name.clone()),
            log_lines: 0,
            used: Used::default(),
            max_memory,
            permit,
            wasi: None,
        }
    }

    fn count_import(&mut self) -> wasmtime::Result<()> {
        self.used.imports += 1;
        match self.used.imports {
            // The first ones past the limit fail as errors, which lets a plugin answer "wait".
            count if count > limits::IMPORT_CALLS * 2 => {
                stop(format!("it made more than {} host calls", limits::IMPORT_CALLS))
            }
            _ => Ok(()),
        }
    }

    pub fn log(&mut self, level: LogLevel, message: &str) -> wasmtime::Result<()> {
        self.count_import()?;
        if let (LogLevel::Warn, Some(flaw)) = (level, message.strip_prefix(FLAW_PREFIX))
            && self.remarks.flaws.len() < limits::FLAWS
        {
            self.remarks.flaws.push(self.redactor.line(flaw, MAX_REASON));
        }
        // The answer's reason says the same, where people look for it.
        if level == LogLevel::Warn && message.starts_with(FAILURE_PREFIX) {
            self.has_failed = true;
            return Ok(());
        }
        self.log_lines += 1;
        if self.log_lines <= limits::LOG_LINES {
            let line = self.redactor.line(message, limits::LOG_LINE);
            self.io.logged(level, &line);
            let (namespace, policy) = (self.grant.namespace.as_str(), self.grant.policy.as_str());
            match level {
                LogLevel::Debug => tracing::debug!(target: "plugin", namespace, policy, "{line}"),
                LogLevel::Info => tracing::info!(target: "plugin", namespace, policy, "{line}"),
                LogLevel::Warn => tracing::warn!(target: "plugin", namespace, policy, "{line}"),
            }
        }
        Ok(())
    }

    /// Ends the call with what the plugin says of its own crash.
    pub fn panicked(&self, location: &str, message: &str) -> wasmtime::Result<()> {
        let (location, message) = (self.redactor.line(location, MAX_LOCATION), self.redactor.line(message, MAX_REASON));
        Err(wasmtime::Error::new(Stopped::Panicked { location, message }))
    }

    pub fn allow_json(&mut self) -> wasmtime::Result<String> {
        self.count_import()?;
        Ok(serde_json::to_string(&self.grant.allow)?)
    }

    pub fn declined(&mut self) -> wasmtime::Result<&mut Interfaces> {
        self.count_import()?;
        Ok(&mut self.remarks.declined)
    }

    pub async fn perform(&mut self, effect: Effect, timeout: Duration) -> wasmtime::Result<Result<Reply, IoError>> {
        self.count_import()?;
        if let Some(first) = self.access.prerequisite(&effect)
            && let Err(error) = self.perform_allowed(first, limits::IO_TIMEOUT).await
        {
            return Ok(Err(error));
        }
        let called = match &effect {
            Effect::Http { to, .. } | Effect::Connect { to, .. } => Some(&to.pod),
            Effect::Exec { pod, .. } => Some(pod),
            _ => None,
        };
        let calls_subject = called.is_some() && called == self.subject.as_ref();
        let result = self.perform_allowed(effect, timeout).await;
        if calls_subject || matches!(result, Err(IoError::Denied(_))) {
            self.has_failed = result.is_err();
        }
        Ok(result)
    }

    async fn perform_allowed(&mut self, effect: Effect, timeout: Duration) -> Result<Reply, IoError> {
        self.access.check(&effect)?;
        self.charge(&effect)?;
        if let Effect::Ports { pod } = &effect
            && let Some(known) = self.access.named_ports(pod)
        {
            return Ok(Reply::Ports(known.to_vec()));
        }
        let timer = ImportTimer::default();
        let result = timer.run(timeout, self.io.perform(&effect, &timer)).await.unwrap_or_else(|expired| {
            // A plugin may take a timeout to mean that the app is down.
            let error = match expired {
                Expired::App(_) => IoError::TimedOut(format!("{effect} {expired}")),
                Expired::ApiServer => IoError::Failed(format!("{effect} {expired}")),
            };
            self.io.abandoned(&effect, &error);
            Err(error)
        });
        self.redactor.learn(&effect, result.as_ref().ok());
        let reply = result?;
        let size = reply.size();
        match &effect {
            Effect::Read { stream, .. } if self.streams.get(stream).is_some_and(|open| open.is_download) => {
                self.used.bytes_downloaded += size
            }
            _ => self.used.bytes_read += size,
        }
        if size > limits::MESSAGE {
            return Err(IoError::reply_too_large(format!("the reply to {effect}")));
        }
        self.access.learn(&effect, &reply);
        Ok(reply)
    }

    fn charge(&mut self, effect: &Effect) -> Result<(), IoError> {
        // A pod's ports are read once, and dialling it by name must not use up the reads.
        let to_api = matches!(
            effect,
            Effect::Exec { .. }
                | Effect::Get { .. }
                | Effect::Select { .. }
                | Effect::Conditions { .. }
                | Effect::Zone { .. }
                | Effect::Companions { .. }
        );
        self.used.api_calls += u32::from(to_api);
        let past = |what: String| Err(IoError::TooLarge(format!("one call may {what}")));
        match effect {
            _ if self.used.imports > limits::IMPORT_CALLS => past(format!("make {} host calls", limits::IMPORT_CALLS)),
            _ if self.used.bytes_read > limits::READ_TOTAL => past(format!("read {} MiB", limits::READ_TOTAL >> 20)),
            _ if self.used.bytes_downloaded > limits::DOWNLOAD_TOTAL => {
                past(format!("download {} MiB", limits::DOWNLOAD_TOTAL >> 20))
            }
            _ if to_api && self.used.api_calls > limits::API_CALLS => {
                past(format!("make {} reads and commands", limits::API_CALLS))
            }
            Effect::Connect { .. } | Effect::Http { stream: Some(_), .. }
                if self.streams.len() >= limits::OPEN_STREAMS =>
            {
                past(format!("hold {} streams", limits::OPEN_STREAMS))
            }
            _ => Ok(()),
        }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = &mut **self.wasi.get_or_insert_with(|| {
            let mut closed = WasiCtx::builder();
            closed.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(64 << 10);
            let mut table = ResourceTable::new();
            table.set_max_capacity(1000);
            Box::new((closed.build(), table))
        });
        WasiCtxView { ctx, table }
    }
}

/// Judges the sum of a call's memories and of its tables, not each alone.
impl wasmtime::ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let total = self.used.memory.saturating_add(desired.saturating_sub(current));
        if total > self.max_memory {
            return stop(format!("it wants more than {} MiB of memory (--call-memory-mib)", self.max_memory >> 20));
        }
        if !self.permit.draw_memory(total.max(limits::FREE_MEMORY) - self.used.memory.max(limits::FREE_MEMORY)) {
            return Err(wasmtime::Error::new(Stopped::NoSharedMemory));
        }
        self.used.memory = total;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.used.table_elements = self.used.table_elements.saturating_add(desired.saturating_sub(current));
        if self.used.table_elements > limits::TABLE_ELEMENTS {
            return stop(format!("it wants more than {} table elements", limits::TABLE_ELEMENTS));
        }
        Ok(true)
    }
}
