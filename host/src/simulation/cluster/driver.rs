//! Carries out the commands of the host's state machines on the model cluster. A caller adds delays by letting time pass
//! between the calls, and faults by having a machine hear something else.

use super::Cluster;
use crate::domain::admission::{self, Decision, Hearing, Holder, Subject, WorkloadIs};
use crate::domain::cleanup;
use crate::domain::model::*;
use crate::domain::plan::EVICTION_LAPSES;
use crate::domain::worker::{Command, Event, Failure, Found, Snapshot, StoredLedger, Worker};

/// A worker, and what it has last read.
#[derive(Default)]
pub struct Driver {
    worker: Worker,
    /// What it has yet to hear.
    pub event: Option<Event>,
    guard: Option<StoredLedger>,
    guard_version: u64,
}

impl Driver {
    pub fn next(&mut self, now: Time) -> Command {
        self.worker.step(self.event.take().unwrap_or(Event::Woken), now)
    }

    /// Answers a read with the cluster as it is, as seen through `view`. The Guard then shows each step at once.
    pub fn read(&mut self, cluster: &Cluster, view: View) {
        self.worker.stores_at_once = true;
        let snapshot = Snapshot { guard: cluster.stored(), found: Found::Workload(view.into()), follows_on: true };
        self.show(snapshot, cluster.guard_version);
    }

    /// Answers a read with what may be an earlier state.
    pub fn show(&mut self, snapshot: Snapshot, guard_version: u64) {
        (self.guard, self.guard_version) = (snapshot.guard.clone(), guard_version);
        self.event = Some(Event::Read(snapshot));
    }

    /// Carries out a command that changes the cluster. Returns whether it did.
    pub fn write(&mut self, cluster: &mut Cluster, command: &Command) -> bool {
        let event = match command {
            Command::Act(action) => Event::Acted(cluster.act(action)),
            Command::Store { ledger, .. } => self.store(cluster, Some(ledger)),
            Command::Dissolve => self.store(cluster, None),
            _ => return false,
        };
        !matches!(self.event.insert(event), Event::Failed(_) | Event::Acted(Err(_)))
    }

    fn store(&mut self, cluster: &mut Cluster, ledger: Option<&Ledger>) -> Event {
        let rebased = || {
            let (base, latest) = (self.guard.as_ref()?, cluster.stored()?);
            ledger.filter(|_| base.uid == latest.uid)?.with_repeats(&base.ledger, &latest.ledger)
        };
        let is_current = self.guard_version == cluster.guard_version;
        let Some(ledger) = is_current.then(|| ledger.cloned()).or_else(|| rebased().map(Some)) else {
            return Event::Failed(Failure::Conflict("the Guard has changed".into()));
        };
        cluster.store(ledger);
        (self.guard, self.guard_version) = (cluster.stored(), cluster.guard_version);
        cluster.stored().map_or(Event::Dissolved, Event::Stored)
    }
}

/// An eviction or a person's delete, on its way through the webhook.
pub struct Petition {
    pub pod: String,
    pub hearing: Hearing,
    /// What is to be done next.
    pub command: admission::Command,
    /// A policy that holds pods selects this one.
    pub is_selected: bool,
    guard_version: u64,
}

impl Petition {
    pub fn new(pod: &str, cause: Cause, now: Time) -> Self {
        let (hearing, command) = (Hearing::new(cause, "a user", now, EVICTION_LAPSES), admission::Command::ReadPod);
        Self { pod: pod.into(), hearing, command, is_selected: false, guard_version: 0 }
    }

    /// Carries out one command. Returns the answer, once there is one.
    pub fn step(&mut self, cluster: &mut Cluster, peers: Vec<Peer>) -> Option<Decision> {
        use admission::{Command, Event};
        let is_current = self.guard_version == cluster.guard_version;
        let event = match &self.command {
            Command::ReadPod => Event::Pod(cluster.pod(&self.pod).map(|pod| {
                Subject { pod: Pod::clone(pod), may_be_held: true, is_selected: self.is_selected, doubt: None }.into()
            })),
            Command::FindGuard(_) => {
                let (owner, ledger) = (cluster.owner(), cluster.guard.clone().filter(|ledger| ledger.gates.holds));
                self.guard_version = cluster.guard_version;
                Event::Guard(Holder { guard: ledger.map(|ledger| (owner.uid.clone(), ledger)), owner }.into())
            }
            Command::ReadWorkload { .. } => {
                Event::Workload(WorkloadIs::Staying(View { peers, ..cluster.view(Vec::new()) }.into(), None))
            }
            Command::Store(ledger) if is_current => {
                cluster.store(Some(ledger.clone()));
                self.guard_version = cluster.guard_version;
                Event::Stored
            }
            Command::Store(_) => Event::Conflict,
            Command::Wait(until) if cluster.now >= *until => Event::TimedOut,
            Command::Wait(_) if is_current => return None,
            Command::Wait(_) => Event::Changed,
            Command::Answer(decision) => return Some(decision.clone()),
        };
        self.command = self.hearing.step(event, cluster.now);
        if let Command::Answer(decision) = &self.command { Some(decision.clone()) } else { None }
    }
}

impl Cluster {
    /// Takes a request through the webhook with no time passing. `Ok` holds the UID that it may remove.
    pub fn admit(&mut self, pod: &str, cause: Cause) -> Result<String, String> {
        let mut petition = Petition::new(pod, cause, self.now);
        petition.hearing.waits = 0;
        loop {
            match petition.step(self, Vec::new()) {
                Some(Decision::Allow { uid, .. }) => return Ok(uid),
                Some(Decision::NotYet { why, .. }) => return Err(why),
                _ => {}
            }
        }
    }

    /// Deletes a pod for a cleanup policy, or leaves that to its Guard.
    pub fn clean_up(&mut self, pod: &Pod, request: &Request) -> cleanup::Event {
        let Some(ledger) = self.guard.as_ref().filter(|ledger| ledger.gates.holds && !pod.is_finished()) else {
            let deleted = self.terminate(&pod.name, &pod.uid).map_err(Failure::Conflict);
            return deleted.map_or_else(cleanup::Event::Failed, |()| cleanup::Event::Deleted);
        };
        admission::recorded(ledger, request, EVICTION_LAPSES).into_iter().for_each(|ledger| self.store(Some(ledger)));
        cleanup::Event::Requested
    }
}
