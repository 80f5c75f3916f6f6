//! The steps of a scale-down: no live transactions, then two scans, then an empty log.
//!
//! An empty log alone proves too little. A branch that was prepared before its transaction was
//! logged shows only in the database, where one scan notices it and a later one rolls it back.

use std::time::Duration;

use offramp_sdk::{Answered, ContainerState, Phase, Pod, Result, Span, Verdict, Wait, bail, now, since};
use serde::{Deserialize, Serialize};

use crate::ejb;
use crate::listener::{self, Scan};
use crate::management::{Management, Probe, Server, Status};
use crate::settings::WildFly;
use crate::text::counted;

const SCANS: u8 = 2;

/// The longest that a wait goes without a look at the server.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

/// After this long with no look, as when the host was down, the server may have done anything.
const LONGEST_GAP: Duration = Duration::from_secs(120);

/// What has been seen of the server. All but `answered` is about one run, and losing that only makes the wait longer.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub answered: Answered,
    run: Run,
    /// The JVM can restart within its container, and the kubelet reports restarts late.
    jvm_started_at: Option<u64>,
    looked_at: u64,
    /// Since when every look has found the server running, with nothing live and no failed scan.
    quiet_since: Option<u64>,
    /// Clean scans in a row since then.
    clean_scans: u8,
    /// When the last of them ended.
    scanned_at: Option<u64>,
    /// What was wrong with the last scan that was asked for.
    bad_scan: Option<BadScan>,
    /// What was unfinished when last checked. It takes another scan to check again.
    unfinished: Option<Unfinished>,
}

/// Changes whenever the server's container restarts.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    restarts: u64,
    started_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum BadScan {
    Failed,
    Unanswered,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Unfinished {
    InDoubt(String),
    Heuristic(String),
}

/// Takes the next step, with at most one scan.
pub fn advance(settings: &WildFly, pod: &Pod, state: &mut State) -> Result<Verdict> {
    let run = Run::of(settings, pod)?;
    if state.run != run {
        *state = State { run, answered: state.answered, ..State::default() };
    }
    if since(state.looked_at) > LONGEST_GAP {
        state.start_over();
    }
    state.looked_at = now();
    if pod.phase != Phase::Running {
        return Ok(state.interrupted("the pod is not running, and only a running server can recover transactions"));
    }
    // A server that cannot be seen may be restarting, or taking on work.
    let management = Management { settings, pod };
    let server = match management.status().inspect_err(|_| state.start_over())? {
        Status::Down(reason) => return Ok(state.interrupted(reason)),
        Status::NoTransactionsSubsystem => return Ok(Verdict::go("the server has no transactions subsystem")),
        Status::Up(server) => server,
    };
    state.answered.note(pod);
    if state.jvm_started_at.replace(server.jvm_started_at) != Some(server.jvm_started_at) {
        state.start_over();
        state.bad_scan = None;
    }
    // Any live transaction could leave a branch that the scans so far have not seen.
    if server.live > 0 {
        return Ok(state.interrupted(format!("waiting for {} to end", counted(server.live, "live transaction"))));
    }
    if server.completing > 0 {
        let stuck = counted(server.completing, "transaction");
        return Ok(state.interrupted(format!(
            "waiting for {stuck} in the middle of a commit or a rollback, as when a database hangs in prepare"
        )));
    }
    // There is a look before and after each scan.
    if settings.check_datasources
        && let Some(failure) = management.connection_failure().inspect_err(|_| state.start_over())?
    {
        return Ok(state.interrupted(format!("waiting for a database that recovery cannot reach: {failure}")));
    }
    Recovery { settings, pod, server, state }.advance()
}

/// What a go cannot vouch for under these settings.
fn unchecked(settings: &WildFly) -> String {
    let gaps = [
        (settings.check_threads, "; transactions stuck in prepare are not checked without `checkThreads`"),
        (settings.check_datasources, "; that scans reach each database is not checked without `checkDatasources`"),
    ];
    gaps.into_iter().filter(|(is_checked, _)| !is_checked).map(|(_, gap)| gap).collect()
}

impl Run {
    fn of(settings: &WildFly, pod: &Pod) -> Result<Self> {
        let mut run = Self::default();
        for container in settings.containers(pod)? {
            run.restarts += u64::from(container.restarts);
            if let ContainerState::Running(started_at) = container.state {
                run.started_at = run.started_at.max(started_at);
            }
        }
        Ok(run)
    }
}

impl State {
    fn start_over(&mut self) {
        (self.quiet_since, self.clean_scans, self.scanned_at, self.unfinished) = (None, 0, None, None);
    }

    fn interrupted(&mut self, reason: impl Into<String>) -> Verdict {
        self.start_over();
        Verdict::wait(reason)
    }
}

/// One call's work on a server that has nothing live.
struct Recovery<'a> {
    settings: &'a WildFly,
    pod: &'a Pod,
    server: Server,
    state: &'a mut State,
}

impl Recovery<'_> {
    fn advance(&mut self) -> Result<Verdict> {
        let quiet_since = *self.state.quiet_since.get_or_insert_with(now);
        if !self.server.may_listen {
            return self.wait_for_cycles(quiet_since, "recovery-listener is off");
        }
        if self.state.clean_scans >= SCANS && self.state.unfinished.is_none() {
            return self.check("two clean recovery scans");
        }
        let pause = self.settings.scan_interval.0.saturating_sub(since(self.state.scanned_at.unwrap_or(quiet_since)));
        if !pause.is_zero() {
            return Ok(self.awaiting_scan(pause));
        }
        self.scan(quiet_since)
    }

    fn scan(&mut self, quiet_since: u64) -> Result<Verdict> {
        let endpoint = self.settings.recovery_port.on(self.pod)?;
        match listener::scan(&endpoint).inspect_err(|_| self.state.bad_scan = Some(BadScan::Unanswered))? {
            Scan::Clean => {
                self.state.clean_scans = SCANS.min(self.state.clean_scans.saturating_add(1));
                self.state.scanned_at = Some(now());
                self.state.bad_scan = None;
                if self.state.clean_scans < SCANS {
                    return Ok(self.awaiting_scan(self.settings.scan_interval.0));
                }
                // The scan may have used up this call, so the next one checks.
                Ok(match self.state.unfinished.take() {
                    Some(Unfinished::InDoubt(reason)) => Wait::new(reason).retry_after(Duration::ZERO).into(),
                    Some(Unfinished::Heuristic(reason)) => Verdict::blocked(reason),
                    None => self.scans_made("the transaction log is probed next", Duration::ZERO),
                })
            }
            Scan::Failed => {
                self.state.start_over();
                self.state.bad_scan = Some(BadScan::Failed);
                Ok(self.awaiting_scan(self.settings.scan_interval.0))
            }
            Scan::Running => {
                self.state.bad_scan = Some(BadScan::Unanswered);
                Ok(if self.server.suspended {
                    Verdict::blocked("a recovery scan has not ended, and the server is suspended; run :resume on it")
                } else {
                    self.scans_made("a recovery scan has not ended yet", Duration::ZERO)
                })
            }
            Scan::Unreachable(cause) => {
                let why = format!("the recovery listener on port {} cannot be reached: {cause}", endpoint.port);
                self.wait_for_cycles(quiet_since, &why)
            }
        }
    }

    /// With no way to ask for scans, waits until the server must have made two by itself.
    fn wait_for_cycles(&mut self, quiet_since: u64, why: &str) -> Result<Verdict> {
        // Periodic scans would fail or hang as the last one did, and nobody would hear of it.
        match self.state.bad_scan {
            Some(BadScan::Failed) => bail!("the last recovery scan failed, and now {why}"),
            Some(BadScan::Unanswered) => bail!("the last recovery scan was not seen to end, and now {why}"),
            None => {}
        }
        if self.server.suspended {
            self.state.start_over();
            return Ok(Verdict::blocked(format!(
                "the server is suspended, which can stop periodic recovery; run :resume on it ({why})"
            )));
        }
        let (waited, total) = (since(quiet_since), self.settings.two_cycles());
        if waited < total {
            let wait = Wait::new(format!("waiting {} for two periodic recovery cycles, because {why}", Span(total)));
            let wait = wait.progress(waited.as_secs(), total.as_secs(), "seconds");
            return Ok(wait.retry_after(LOOK_AGAIN.min(total - waited)).into());
        }
        Ok(match self.check(&format!("two periodic recovery cycles ({why})"))? {
            Verdict::Wait(wait) => Verdict::wait(format!("{}; no scan can be forced, because {why}", wait.reason)),
            verdict => verdict,
        })
    }

    /// Looks for anything that recovery has left.
    fn check(&mut self, recovered_by: &str) -> Result<Verdict> {
        let management = Management { settings: self.settings, pod: self.pod };
        let log = match management.probe(&self.server)? {
            Probe::Log(log) => log,
            Probe::Void(reason) => return Ok(self.state.interrupted(reason)),
        };
        if let Some(first) = log.heuristics.first() {
            return Ok(self.remains(Unfinished::Heuristic(format!(
                "no scan can settle {}, starting with {first}; check the data, then run :recover on the participant or \
                 :delete on the record under /subsystem=transactions/log-store=log-store",
                counted(log.heuristics.len() as u64, "heuristic transaction")
            ))));
        }
        if log.records > 0 {
            let records = counted(log.records, "in-doubt transaction");
            return Ok(self.remains(Unfinished::InDoubt(format!("waiting for recovery of {records} in the log"))));
        }
        let exec = self.settings.exec.get().filter(|_| self.settings.check_remote_ejb);
        let ejb = match exec.map(|exec| ejb::records(self.settings, exec, self.pod)).transpose()? {
            None if !self.settings.check_remote_ejb => "ejb-xa-recovery is not checked without `checkRemoteEjb`",
            None if management.lacks("ejb3")? => "the server has no ejb3 subsystem, and so no ejb-xa-recovery",
            None => {
                return Ok(Verdict::blocked(
                    "the transaction log is empty, but only exec can show the transactions of remote EJB calls; set \
                     `exec: {}` and allow.exec, or `checkRemoteEjb: false` if the server calls no other",
                ));
            }
            Some(0) => "so is ejb-xa-recovery",
            Some(records) => {
                let records = counted(records, "remote EJB transaction");
                return Ok(self.remains(Unfinished::InDoubt(format!("waiting for {records} in ejb-xa-recovery"))));
            }
        };
        self.state.unfinished = None;
        let unseen = unchecked(self.settings);
        Ok(Verdict::go(format!("the transaction log is empty after {recovered_by}; {ejb}{unseen}")))
    }

    fn remains(&mut self, unfinished: Unfinished) -> Verdict {
        self.state.unfinished = Some(unfinished);
        self.awaiting_scan(self.settings.scan_interval.0)
    }

    /// The verdict between scans. It repeats the last finding, so that the reason does not flap.
    fn awaiting_scan(&self, pause: Duration) -> Verdict {
        match &self.state.unfinished {
            Some(Unfinished::Heuristic(reason)) => Verdict::blocked(reason),
            Some(Unfinished::InDoubt(reason)) => Wait::new(reason).retry_after(pause.min(LOOK_AGAIN)).into(),
            None if self.state.bad_scan == Some(BadScan::Failed) => self.scans_made(
                "the last recovery scan reported ERROR; see the server's log, and check that it can reach every \
                 database and broker",
                pause,
            ),
            None => self.scans_made("waiting for two clean recovery scans", pause),
        }
    }

    fn scans_made(&self, reason: &str, pause: Duration) -> Verdict {
        let wait = Wait::new(reason).progress(self.state.clean_scans.into(), SCANS.into(), "scans");
        wait.retry_after(pause.min(LOOK_AGAIN)).into()
    }
}
