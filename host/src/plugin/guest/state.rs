//! Keeps the state of one call. No effect is performed unless the policy allows it and the call is within its limits.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::permits::Permit;
use super::timer::{Expired, ImportTimer};
use super::{Effect, Endpoint, IoError, PluginIo, Redactor, Reply, SecretKey, limits};
use crate::config::policy::Allow;
use crate::domain::model::{Pod, Question};
use crate::domain::text::MAX_REASON;

/// How a warning starts, if it reports a flaw.
const FLAW_PREFIX: &str = "flawed settings: ";

/// What a call is told of its policy, and what that policy lets it reach.
pub struct Grant {
    pub namespace: String,
    pub policy: String,
    /// As JSON.
    pub settings: String,
    pub allow: Allow,
}

pub struct Guest {
    pub grant: Arc<Grant>,
    pub io: Box<dyn PluginIo>,
    pub redactor: Redactor,
    /// The timeout of each open stream.
    pub streams: HashMap<u32, Duration>,
    pub next_stream: u32,
    /// What it has reported of its settings. None unless it is validating them.
    pub flaws: Option<Vec<String>>,
    log_lines: u32,
    pods: Vec<Arc<Pod>>,
    read_only: bool,
    used: Used,
    max_memory: usize,
    permit: Permit,
    /// Made on first use, since most plugins import no WASI.
    wasi: Option<Box<(WasiCtx, ResourceTable)>>,
}

#[derive(Default)]
struct Used {
    memory: usize,
    table_elements: usize,
    imports: u32,
    api_calls: u32,
    bytes_read: usize,
}

/// A limit that ended a call.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("{0}")]
    OwnLimit(String),
    #[error("other calls are using the memory that it wants (--total-call-memory-mib)")]
    NoSharedMemory,
}

pub enum LogLevel {
    Debug,
    Info,
    Warn,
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
            grant,
            io,
            redactor: Redactor::default(),
            streams: HashMap::new(),
            next_stream: 0,
            flaws: matches!(question, Question::Validate).then(Vec::new),
            log_lines: 0,
            pods: question.pods().to_vec(),
            read_only: read_only || matches!(question, Question::Preview { .. }),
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
        if let (LogLevel::Warn, Some(flaws), Some(flaw)) = (&level, &mut self.flaws, message.strip_prefix(FLAW_PREFIX))
            && flaws.len() < limits::FLAWS
        {
            flaws.push(self.redactor.line(flaw, MAX_REASON));
        }
        self.log_lines += 1;
        if self.log_lines <= limits::LOG_LINES {
            let line = self.redactor.line(message, limits::LOG_LINE);
            let (namespace, policy) = (self.grant.namespace.as_str(), self.grant.policy.as_str());
            match level {
                LogLevel::Debug => tracing::debug!(target: "plugin", namespace, policy, "{line}"),
                LogLevel::Info => tracing::info!(target: "plugin", namespace, policy, "{line}"),
                LogLevel::Warn => tracing::warn!(target: "plugin", namespace, policy, "{line}"),
            }
        }
        Ok(())
    }

    pub async fn perform(&mut self, effect: Effect, timeout: Duration) -> wasmtime::Result<Result<Reply, IoError>> {
        self.count_import()?;
        if let Err(refusal) = self.check(&effect).and_then(|()| self.charge(&effect)) {
            return Ok(Err(refusal));
        }
        let timer = ImportTimer::default();
        let result = timer.run(timeout, self.io.perform_timed(&effect, &timer)).await.unwrap_or_else(|expired| {
            // A plugin may take a timeout to mean that the app is down.
            let error = match expired {
                Expired::App(_) => IoError::TimedOut(format!("{effect} {expired}")),
                Expired::ApiServer => IoError::Failed(format!("{effect} {expired}")),
            };
            self.io.abandoned(&effect, &error);
            Err(error)
        });
        self.redactor.observe(&effect, result.as_ref().ok());
        Ok(result.and_then(|reply| {
            self.used.bytes_read += reply.size();
            if reply.size() > limits::MESSAGE {
                Err(IoError::reply_too_large(format!("the reply to {effect}")))
            } else {
                Ok(reply)
            }
        }))
    }

    fn charge(&mut self, effect: &Effect) -> Result<(), IoError> {
        let to_api = matches!(effect, Effect::Exec { .. } | Effect::Get { .. } | Effect::Select { .. });
        self.used.api_calls += u32::from(to_api);
        let past = |what: String| Err(IoError::TooLarge(format!("one call may {what}")));
        match effect {
            _ if self.used.imports > limits::IMPORT_CALLS => past(format!("make {} host calls", limits::IMPORT_CALLS)),
            _ if self.used.bytes_read > limits::READ_TOTAL => past(format!("read {} MiB", limits::READ_TOTAL >> 20)),
            _ if to_api && self.used.api_calls > limits::API_CALLS => {
                past(format!("make {} reads and commands", limits::API_CALLS))
            }
            Effect::Connect { .. } if self.streams.len() >= limits::OPEN_STREAMS => {
                past(format!("hold {} streams", limits::OPEN_STREAMS))
            }
            _ => Ok(()),
        }
    }

    fn check(&self, effect: &Effect) -> Result<(), IoError> {
        let allow = &self.grant.allow;
        let looks = match effect {
            Effect::Http { method, .. } => method == "GET" || method == "HEAD",
            Effect::Connect { .. } | Effect::Exec { .. } => false,
            _ => true,
        };
        if self.read_only && !looks {
            return Err(IoError::Denied(format!("{effect} could change the app, and this call may only look")));
        }
        match effect {
            Effect::Http { to, .. } | Effect::Connect { to, .. } => self.check_endpoint(to),
            Effect::Exec { pod, container, .. } => self.pod(pod).and_then(|_| listed(&allow.exec, container, "exec")),
            Effect::Secret(key) => listed(&allow.secrets, &key.name, "secrets"),
            Effect::Get { kind, .. } | Effect::Select { kind, .. } => listed(&allow.reads, kind, "reads"),
            Effect::Write { .. } | Effect::Read { .. } => Ok(()),
        }
    }

    fn check_endpoint(&self, to: &Endpoint) -> Result<(), IoError> {
        let allow = &self.grant.allow;
        listed(&allow.ports, &to.port, "ports")?;
        if self.pod(&to.pod)?.host_ports.as_ref().is_some_and(|declared| !declared.contains(&to.port)) {
            let why = format!("{} shares its node's network, and declares no containerPort {}", to.pod, to.port);
            return Err(IoError::Denied(why));
        }
        let keys =
            to.tls.iter().flat_map(|tls| tls.authority.iter().chain(tls.identity.iter().flat_map(|(a, b)| [a, b])));
        keys.into_iter().try_for_each(|SecretKey { name, .. }| listed(&allow.secrets, name, "secrets"))
    }

    fn pod(&self, name: &str) -> Result<&Pod, IoError> {
        let pod = self.pods.iter().find(|pod| pod.name == name).map(Arc::as_ref);
        pod.ok_or_else(|| {
            IoError::Unreachable(format!(
                "{} is not among the pods that came with the question",
                crate::domain::text::line(name, 253)
            ))
        })
    }
}

fn listed<T: PartialEq + fmt::Display>(list: &[T], item: &T, key: &str) -> Result<(), IoError> {
    let refusal = || {
        IoError::Denied(format!(
            "{} is not allowed; add it to allow.{key} in policy.yaml",
            crate::domain::text::line(&item.to_string(), 253)
        ))
    };
    list.contains(item).then_some(()).ok_or_else(refusal)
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
