//! Carries out the real worker's commands, with other actors' steps in between.

use super::world::World;
use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Event, Failure, Query, Snapshot, Source, Worker};

pub struct Host {
    worker: Worker,
    /// None while it rests with no timer.
    pub due: Option<Time>,
    /// What it is to do then. With none, it is resting.
    command: Option<Command>,
    /// Something has changed since it last looked.
    is_stale: bool,
    /// Of the Guard that was last read or stored.
    version: u64,
    /// What its caches last showed, with the Guard's version.
    cached: Option<(Snapshot, u64)>,
    /// The workload at its last live read, with the deletes that it has made since.
    pub seen: Option<Cluster>,
    /// And all the workloads.
    pub seen_all: Vec<Cluster>,
}

impl Default for Host {
    fn default() -> Self {
        Self {
            worker: Worker::default(),
            due: Some(Time(0)),
            command: None,
            is_stale: true,
            version: 0,
            cached: None,
            seen: None,
            seen_all: Vec::new(),
        }
    }
}

impl Host {
    pub fn wake(&mut self, at: Time) {
        self.is_stale = true;
        if self.command.is_none() {
            self.due = Some(self.due.map_or(at, |due| due.min(at)));
        }
    }

    /// No watch wakes it before it is back.
    pub fn die(&mut self, until: Time) {
        *self =
            Self { due: Some(until), command: Some(Command::BackOff { until, complaint: None }), ..Self::default() };
    }
}

impl World {
    pub fn host_step(&mut self, index: usize) {
        let event = match self.workloads[index].host.command.take() {
            Some(command) => self.perform(index, command),
            None => Event::Woken,
        };
        let longest = if self.chance(10) { 1500 } else { 200 };
        let (soon, host) = (self.now + self.random.u64(1..longest), &mut self.workloads[index].host);
        (host.due, host.command) = match host.worker.step(event, self.now) {
            Command::Rest(_) | Command::End if host.is_stale => (Some(soon), None),
            Command::Rest(until) => (until, None),
            command @ Command::BackOff { until, .. } => (Some(until), Some(command)),
            command => (Some(soon), Some(command)),
        };
    }

    fn perform(&mut self, index: usize, command: Command) -> Event {
        match command {
            Command::Read(Source::Cache) => self.read_caches(index),
            Command::Read(Source::Live) => {
                let all = self.workloads.iter().map(|it| it.cluster.clone()).collect();
                let workload = &mut self.workloads[index];
                (workload.host.is_stale, workload.host.version) = (false, workload.cluster.guard_version);
                (workload.host.seen, workload.host.seen_all) = (Some(workload.cluster.clone()), all);
                Event::Read(self.snapshot(index))
            }
            Command::Store { ledger, .. } => self.store(index, ledger),
            Command::Act(action) => Event::Acted(self.act(index, &action)),
            Command::Ask(queries) => {
                Event::Answered(queries.iter().map(|it| (self.answer(index, it), self.now)).collect())
            }
            Command::Dissolve => self.dissolve(index),
            Command::End | Command::Rest(_) | Command::BackOff { .. } => Event::Woken,
        }
    }

    /// They may be behind by any amount, and the watches then wake the worker again.
    fn read_caches(&mut self, index: usize) -> Event {
        let behind = self.workloads[index].host.cached.take().filter(|_| self.chance(30));
        let is_stale = behind.is_some();
        self.events.extend(is_stale.then_some("a stale cache"));
        let (snapshot, version) =
            behind.unwrap_or_else(|| (self.snapshot(index), self.workloads[index].cluster.guard_version));
        let host = &mut self.workloads[index].host;
        (host.is_stale, host.version, host.cached) = (is_stale, version, Some((snapshot.clone(), version)));
        Event::Read(snapshot)
    }

    fn dissolve(&mut self, index: usize) -> Event {
        let workload = &mut self.workloads[index];
        assert!(workload.is_unguarded, "the Guard goes while its policy is in force");
        if workload.host.version != workload.cluster.guard_version {
            return Event::Failed(Failure::Conflict("the Guard has changed".into()));
        }
        workload.cluster.store(None);
        self.changed(index);
        Event::Dissolved
    }

    fn store(&mut self, index: usize, ledger: Ledger) -> Event {
        let workload = &self.workloads[index];
        if workload.host.version != workload.cluster.guard_version || self.chance(4) {
            return Event::Failed(Failure::Conflict("the Guard has changed".into()));
        }
        self.note(|| {
            let procedures: Vec<_> =
                ledger.procedures.iter().map(|p| (&p.pod, p.cause, p.phase(), &p.status)).collect();
            format!("store {index} {procedures:?} {:?} {:?}", ledger.queue, ledger.turn)
        });
        self.check_store(index, &ledger);
        self.check_shares(index, &ledger);
        self.forget_shares(index, &ledger);
        let workload = &mut self.workloads[index];
        let is_at_rest = ledger.procedures.is_empty() && ledger.retired.is_empty() && ledger.gates.holds;
        workload.is_unguarded &= self.rule.is_retired() || !is_at_rest || workload.host.is_stale;
        workload.cluster.store(Some(ledger));
        workload.host.version = workload.cluster.guard_version;
        let stored = workload.cluster.stored();
        self.changed(index);
        stored.filter(|_| !self.chance(2)).map_or(Event::Failed(Failure::Other("no answer".into())), Event::Stored)
    }

    fn act(&mut self, index: usize, action: &Action) -> Result<(), Failure> {
        if self.chance(4) {
            return Err(Failure::Other("the API server is busy".into()));
        }
        self.note(|| action.to_string());
        self.check_action(index, action);
        let workload = &mut self.workloads[index];
        workload.cluster.act(action)?;
        if let (Action::Delete { .. }, Some(seen)) = (action, &mut workload.host.seen) {
            seen.act(action)?;
        }
        self.changed(index);
        Ok(())
    }

    fn answer(&mut self, index: usize, Query { policy, question, .. }: &Query) -> Answer {
        let was_drained = question.subject().map(|pod| self.apps.is_drained(&pod.uid));
        let mut answer = self.apps.answer(policy.parse().unwrap(), question, self.now, &mut self.random);
        if self.chance(10) {
            answer.verdict = Verdict::Failed;
        }
        self.note(|| format!("{} {:?}: {answer}", question.name(), question.subject().map(|pod| &pod.name)));
        if was_drained != question.subject().map(|pod| self.apps.is_drained(&pod.uid)) {
            self.check_drains();
            self.changed(index);
        }
        answer
    }
}
