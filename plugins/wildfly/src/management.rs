//! What the plugin asks a server, over either transport.

use offramp_sdk::{Error, Pod, Result};
use serde_json::Value;

use crate::operation::{
    self, DATASOURCES, Failure, LISTENER, LIVE, Operation, PROBE, READ_LOG, RUNNING_MODE, SERVER_STATE, START_TIME,
    SUBSYSTEMS, SUSPEND_STATE, THREADS,
};
use crate::settings::{Transport, WildFly};
use crate::transaction_log::{self, Log};
use crate::{cli, datasources, threads, web};

pub enum Status {
    /// In no state to recover anything, for this reason.
    Down(String),
    NoTransactionsSubsystem,
    Up(Server),
}

/// A server that is running normally.
pub struct Server {
    pub jvm_started_at: u64,
    pub live: u64,
    /// Transactions in the middle of a commit or a rollback. None are seen with `checkThreads` off.
    pub completing: u64,
    /// False only if the server says so. An expression might be either, so the port is tried.
    pub may_listen: bool,
    /// On some versions this stops recovery.
    pub suspended: bool,
}

pub enum Probe {
    Log(Log),
    /// The server changed meanwhile, in this way, so what it showed proves nothing.
    Void(&'static str),
}

pub struct Management<'a> {
    pub settings: &'a WildFly,
    pub pod: &'a Pod,
}

impl Management<'_> {
    pub fn status(&self) -> Result<Status> {
        match self.run_with_dump([SERVER_STATE, RUNNING_MODE, SUSPEND_STATE, START_TIME, LISTENER, LIVE]) {
            Ok(([state, mode, suspension, start, listener, live], dump)) => match down(&state, &mode)? {
                Some(down) => Ok(down),
                None => Ok(Status::Up(Server {
                    jvm_started_at: START_TIME.number(&start)?,
                    live: LIVE.number(&live)?,
                    completing: completing(dump.as_ref())?,
                    may_listen: listener != false,
                    suspended: suspension.as_str().ok_or_else(|| SUSPEND_STATE.unexpected(&suspension))? != "RUNNING",
                })),
            },
            Err(Failure::Rejected(message)) => self.explain(message),
            Err(Failure::Unavailable) => Ok(Status::Down(Error::from(Failure::Unavailable).to_string())),
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// Whether the server is up, and does not list this subsystem.
    pub fn lacks(&self, subsystem: &str) -> Result<bool> {
        let [state, mode, subsystems] = self.run([SERVER_STATE, RUNNING_MODE, SUBSYSTEMS])?;
        Ok(down(&state, &mode)?.is_none() && is_unlisted(subsystem, &subsystems))
    }

    /// A failed read does not prove that the subsystem is missing. Only a running server's list
    /// does, and not while a reload is due: a removed subsystem runs on until then.
    fn explain(&self, rejection: String) -> Result<Status> {
        let [state, mode, subsystems] = self.run([SERVER_STATE, RUNNING_MODE, SUBSYSTEMS])?;
        let missing = state == "running" && is_unlisted("transactions", &subsystems);
        down(&state, &mode)?.or(missing.then_some(Status::NoTransactionsSubsystem)).ok_or_else(|| Error::new(rejection))
    }

    /// The log as it is now. Without the probe the view would be stale or empty, and look clean.
    pub fn probe(&self, server: &Server) -> Result<Probe> {
        let ([_, view, live, mode, start], dump) =
            self.run_with_dump([PROBE, READ_LOG, LIVE, RUNNING_MODE, START_TIME])?;
        if mode != "NORMAL" || START_TIME.number(&start)? != server.jvm_started_at {
            return Ok(Probe::Void("the server restarted while its log was read"));
        }
        if LIVE.number(&live)? > 0 || completing(dump.as_ref())? > 0 {
            return Ok(Probe::Void("a transaction began while the log was read"));
        }
        transaction_log::parse(&view).map(Probe::Log).ok_or_else(|| READ_LOG.unexpected(&view))
    }

    /// Why some XA datasource cannot connect to its database, if one cannot.
    pub fn connection_failure(&self) -> Result<Option<String>> {
        let [listing] = match self.run([DATASOURCES]) {
            Err(Failure::Rejected(_)) if self.lacks("datasources")? => return Ok(None),
            listing => listing?,
        };
        let names = datasources::enabled(&listing).ok_or_else(|| DATASOURCES.unexpected(&listing))?;
        let addresses: Vec<_> = names.into_iter().map(operation::datasource).collect();
        let tests: Vec<_> = addresses.iter().flat_map(|address| Operation::test_connection(address)).collect();
        if tests.is_empty() {
            return Ok(None);
        }
        match self.run_all(&tests) {
            Ok(_) => Ok(None),
            Err(Failure::Rejected(message)) => Ok(Some(message)),
            Err(failure) => Err(failure.into()),
        }
    }

    fn run<const N: usize>(&self, operations: [Operation; N]) -> Result<[Value; N], Failure> {
        exactly(self.run_all(&operations)?)
    }

    /// One batch, since each costs `jboss-cli.sh` a process of its own. The dump is last, so that a transaction which
    /// has just stopped being live is in it.
    fn run_with_dump<const N: usize>(
        &self,
        operations: [Operation; N],
    ) -> Result<([Value; N], Option<Value>), Failure> {
        if !self.settings.check_threads {
            return Ok((self.run(operations)?, None));
        }
        let mut results = self.run_all(&[&operations[..], &[THREADS]].concat())?;
        let dump = results.pop();
        Ok((exactly(results)?, dump))
    }

    fn run_all(&self, operations: &[Operation]) -> Result<Vec<Value>, Failure> {
        let Self { settings, pod } = *self;
        match settings.transport {
            Transport::Cli => cli::run(settings, pod, operations),
            Transport::Http => operations.iter().map(|&operation| web::post(settings, pod, operation)).collect(),
        }
    }
}

fn is_unlisted(subsystem: &str, subsystems: &Value) -> bool {
    let other = |name: &Value| name.as_str().is_some_and(|name| name != subsystem);
    subsystems.as_array().is_some_and(|names| !names.is_empty() && names.iter().all(other))
}

fn completing(dump: Option<&Value>) -> Result<u64> {
    dump.map_or(Ok(0), |dump| threads::completing(dump).ok_or_else(|| THREADS.unexpected(dump)))
}

fn exactly<const N: usize>(results: Vec<Value>) -> Result<[Value; N], Failure> {
    results.try_into().map_err(|_| Error::new("the server did not answer every operation").into())
}

fn down(state: &Value, mode: &Value) -> Result<Option<Status>> {
    match state.as_str() {
        // A change that awaits a reload stops neither transactions nor recovery.
        Some("running" | "reload-required" | "restart-required") => {}
        Some(state @ ("starting" | "stopping")) => return Ok(Some(Status::Down(format!("the server is {state}")))),
        _ => return Err(SERVER_STATE.unexpected(state)),
    }
    match mode.as_str() {
        Some("NORMAL") => Ok(None),
        // There a probe succeeds without reading the log, which then looks empty.
        Some("ADMIN_ONLY") => Ok(Some(Status::Down(
            "the server is in admin-only mode, where nothing is recovered; reload it in normal mode".into(),
        ))),
        _ => Err(RUNNING_MODE.unexpected(mode)),
    }
}
