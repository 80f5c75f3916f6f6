//! The host's worker for one workload. Each of its commands takes time and may fail, and the host may die in any of them.

use std::collections::VecDeque;

use crate::cluster::Cluster;
use crate::cluster::driver::Driver;
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Event, Failure, Found, Query, Snapshot, Source, StoredLedger};
use crate::requests::{Landing, Sender};
use crate::world::{Workload, World};

#[derive(Default)]
pub struct Host {
    driver: Driver,
    /// The steps of its command, in order.
    agenda: VecDeque<(Time, Task)>,
    has_started: bool,
    is_resting: bool,
    /// Something has changed since it last looked.
    is_stale: bool,
    /// What a live read has found of the Guard so far, with its version.
    guard: (Option<StoredLedger>, u64),
    /// What its caches last showed, with the Guard's version.
    cached: Option<(Snapshot, u64)>,
    /// The cluster as it was then.
    cached_cluster: Option<Cluster>,
    /// It has since read or changed a pod.
    has_passed_its_cache: bool,
    /// Its cache of claims, which lags even in a live read.
    claims: Vec<Claim>,
    answers: Vec<(Answer, Time)>,
    /// The UID of the owner that its next write names, which is the one that it last read.
    owner: String,
    /// All the workloads at its last live read, with the deletes that it has made since.
    pub seen: Vec<Cluster>,
}

enum Task {
    /// It hears how its command went, and takes the next.
    Plan,
    ReadGuard,
    ReadWorkload(Source),
    Write(Box<Command>),
    /// With its place in the round, and when that began.
    Ask(Box<Query>, usize, Time),
}

impl Host {
    /// No watch wakes it before then.
    pub fn back_at(time: Time) -> Self {
        Self { agenda: [(time, Task::Plan)].into(), is_stale: true, ..Self::default() }
    }

    pub fn due(&self) -> Option<Time> {
        self.agenda.front().map(|(at, _)| *at)
    }

    pub fn is_at_rest(&self) -> bool {
        self.is_resting && !self.is_stale
    }

    pub fn wake(&mut self, at: Time) {
        self.is_stale = true;
        if self.is_resting {
            self.agenda = [(self.due().map_or(at, |due| due.min(at)), Task::Plan)].into();
        }
    }
}

impl World {
    pub fn host_step(&mut self, index: usize) {
        let workload = &mut self.workloads[index];
        match workload.host.agenda.pop_front().expect("a task").1 {
            Task::Plan => self.plan(index),
            Task::ReadGuard => workload.host.guard = (workload.cluster.stored(), workload.cluster.guard_version),
            Task::ReadWorkload(source) => self.read_workload(index, source),
            Task::Write(command) => self.write(index, &command),
            Task::Ask(query, place, began) => {
                self.workloads[index].host.answers[place] = (self.answer(index, &query, began), self.now);
            }
        }
    }

    /// A request takes effect at some moment between its sending and its answer.
    fn plan(&mut self, index: usize) {
        let (now, first, second) = (self.now, self.latency(), self.latency());
        let (within_first, within_second) = (self.random.u64(..=first), self.random.u64(..=second));
        let Workload { host, cluster, .. } = &mut self.workloads[index];
        // What the last host's watch had shown died with it.
        cluster.set.watched.take_if(|_| !host.has_started);
        host.has_started = true;
        if !host.answers.is_empty() {
            host.driver.event = Some(Event::Answered(std::mem::take(&mut host.answers)));
        }
        let command = host.driver.next(now);
        host.is_resting = matches!(command, Command::Rest(_) | Command::End);
        host.is_stale &= !matches!(command, Command::Read(_));
        let (tasks, done_at) = match command {
            Command::Read(Source::Cache) => {
                self.read_caches(index);
                (Vec::new(), Some(now))
            }
            Command::Read(source) => {
                let reads = vec![
                    (now + within_first, Task::ReadGuard),
                    (now + first + within_second, Task::ReadWorkload(source)),
                ];
                (reads, Some(now + first + second))
            }
            Command::Ask(queries) => {
                host.answers = vec![Default::default(); queries.len()];
                let ask = |(place, query)| (now + self.duration(&query), Task::Ask(Box::new(query), place, now));
                let mut asks: Vec<_> = queries.into_iter().enumerate().map(ask).collect();
                asks.sort_by_key(|(at, _)| *at);
                let done_at = asks.last().map(|(at, _)| *at);
                (asks, done_at)
            }
            Command::Rest(_) | Command::End if host.is_stale => (Vec::new(), Some(now + 1)),
            Command::Rest(until) => (Vec::new(), until),
            Command::End => (Vec::new(), None),
            Command::BackOff { until, .. } => (Vec::new(), Some(until)),
            write => (vec![(now + within_first, Task::Write(write.into()))], Some(now + first)),
        };
        let (has_policies, workload) = (!self.has_no_policies(), &mut self.workloads[index]);
        workload.host.agenda = tasks.into_iter().chain(done_at.map(|at| (at, Task::Plan))).collect();
        let holds = |ledger: &Ledger| ledger.procedures.is_empty() && ledger.retired.is_empty() && ledger.gates.holds;
        let is_guarded =
            has_policies && workload.host.is_at_rest() && workload.cluster.guard.as_ref().is_some_and(holds);
        workload.is_unguarded &= !is_guarded;
        workload.oracle.lacks_policies &= !is_guarded;
    }

    /// What the source leaves to the caches may be behind by any amount.
    fn read_workload(&mut self, index: usize, source: Source) {
        let (guard_lags, owner_lags) =
            (source < Source::Live && self.chance(10), source < Source::Workload && self.chance(30));
        let host = &mut self.workloads[index].host;
        let cached_guard =
            host.cached.as_ref().filter(|_| guard_lags).map(|(it, version)| (it.guard.clone(), *version));
        let (guard, version) = cached_guard.unwrap_or(std::mem::take(&mut host.guard));
        let mut snapshot = self.snapshot(index, guard);
        let mut seen: Vec<Cluster> = self.workloads.iter().map(|it| it.cluster.clone()).collect();
        let host = &mut self.workloads[index].host;
        if let (Found::Workload(view), Some(old)) = (&mut snapshot.found, &host.cached_cluster)
            && owner_lags
            && old.set.uid == view.owner.uid
            && !view.kind.is_other()
        {
            (view.kind, seen[index].set, seen[index].rolling) = (old.kind(), old.set.clone(), old.rolling.clone());
            seen[index].counters = old.counters.clone();
        }
        self.events.extend((source < Source::Live).then_some("a routine read"));
        (host.seen, host.has_passed_its_cache) = (seen, true);
        host.is_stale |= guard_lags || owner_lags;
        self.show(index, snapshot, version);
    }

    /// They may be behind by any amount, and the watches then wake the worker again.
    fn read_caches(&mut self, index: usize) {
        let behind = self.workloads[index].host.cached.take().filter(|_| self.chance(30));
        self.events.extend(behind.is_some().then_some("a stale cache"));
        self.workloads[index].host.is_stale |= behind.is_some();
        let Workload { host, cluster, .. } = &mut self.workloads[index];
        if behind.is_none() {
            (host.cached_cluster, host.has_passed_its_cache) = (Some(cluster.clone()), false);
        }
        let (guard_version, follows_on) = (cluster.guard_version, !host.has_passed_its_cache);
        let fresh = || (self.snapshot(index, self.workloads[index].cluster.stored()), guard_version);
        let (snapshot, version) = behind.unwrap_or_else(fresh);
        self.workloads[index].host.cached = Some((snapshot.clone(), version));
        self.show(index, Snapshot { follows_on, ..snapshot }, version);
    }

    fn show(&mut self, index: usize, snapshot: Snapshot, version: u64) {
        let Workload { host, guard_target, .. } = &mut self.workloads[index];
        if let Found::Workload(view) = &snapshot.found {
            host.owner.clone_from(if view.kind.is_other() { guard_target } else { &view.owner.uid });
        }
        host.driver.show(snapshot, version);
    }

    fn snapshot(&mut self, index: usize, guard: Option<StoredLedger>) -> Snapshot {
        let lags = self.chance(30);
        let Workload { host, cluster, .. } = &mut self.workloads[index];
        host.is_stale |= lags && host.claims != cluster.claims;
        if !lags {
            host.claims.clone_from(&cluster.claims);
        }
        // The host forgets a deleted policy once no Guard lists it.
        let is_known =
            |rule: &Rule| !rule.is_retired() || guard.iter().any(|it| it.ledger.policies.contains(&rule.name));
        let rule = |(n, rule): (usize, &Rule)| match &self.state {
            RuleState::Paused if n > 0 => rule.clone(),
            state => Rule { state: state.clone(), ..rule.clone() },
        };
        let rules = self.shape.policies_of(index).map(rule).filter(is_known).collect();
        let workload = &self.workloads[index];
        let mut view = View {
            claims: workload.host.claims.iter().cloned().collect(),
            peers: self.peers(index),
            ..workload.cluster.view(rules)
        };
        view.max_eviction_hold = self.shape.max_eviction_hold;
        view.neighbours.pdbs.extend(self.shape.pdb.map(|most| workload.pdb(most).into()));
        if workload.orphaned {
            (view.kind, view.claims) = (Kind::Other, Claims::default());
        }
        let has_gone = workload.orphaned && (guard.is_none() || view.staying_pods().next().is_none());
        let guard = guard.map(|guard| StoredLedger { inherited: workload.guard_target != view.owner.uid, ..guard });
        Snapshot { guard, found: if has_gone { Found::Gone } else { Found::Workload(view.into()) }, follows_on: true }
    }

    /// It may fail before it takes effect, or after.
    fn write(&mut self, index: usize, command: &Command) {
        // The model keeps a ledger as it is, so a sample goes through JSON, which is slow.
        if let Command::Store { ledger, .. } = command
            && self.workloads[index].cluster.guard_version % 32 == 5
        {
            assert_opens_whole(ledger);
        }
        let (fails_before, fails_after) = (self.chance(4), self.chance(2));
        let fail = |failure| {
            Some(if matches!(command, Command::Act(_)) { Event::Acted(Err(failure)) } else { Event::Failed(failure) })
        };
        let (busy, workload) = (Failure::Other("the API server is busy".into()), &mut self.workloads[index]);
        if let Command::Act(Action::Delete { pod, .. } | Action::Label { pod, .. }) = command
            && workload.conflicting.contains(pod)
        {
            return workload.host.driver.event = fail(Failure::Conflict("it keeps changing".into()));
        }
        if fails_before {
            return workload.host.driver.event = fail(busy);
        }
        let earlier = workload.cluster.guard.clone().unwrap_or_default();
        if let Command::Act(action) = command {
            self.note(|| format!("{index}: {action}"));
            self.check_action(index, action);
        }
        let Workload { host, cluster, .. } = &mut self.workloads[index];
        if !host.driver.write(cluster, command) {
            return;
        }
        if fails_after {
            host.driver.event = fail(busy);
        }
        host.has_passed_its_cache |= matches!(command, Command::Act(_));
        match command {
            Command::Act(delete @ Action::Delete { .. }) => _ = host.seen[index].act(delete),
            Command::Act(_) => {}
            _ => self.note_store(index, &earlier),
        }
        self.changed(index);
    }

    fn note_store(&mut self, index: usize, earlier: &Ledger) {
        let workload = &mut self.workloads[index];
        workload.guard_target.clone_from(&workload.host.owner);
        let Some(ledger) = workload.cluster.guard.clone() else {
            assert!(
                workload.is_unguarded || workload.oracle.has_lost_owner(),
                "the Guard goes while its policy is in force"
            );
            workload.note_open_gates();
            return self.note(|| format!("{index}: dissolve"));
        };
        self.note(|| {
            let procedures = Vec::from_iter(ledger.procedures.iter().map(|p| (&p.uid, p.cause, p.phase(), &p.status)));
            format!("{index}: store {procedures:?} {:?} {:?} {:?}", ledger.queue, ledger.ordinals, ledger.turn)
        });
        self.check_store(index, earlier, &ledger);
        self.check_shares(index, earlier, &ledger);
        // Between a "go" and its delete is the worst moment to die, and too brief for chance alone to find.
        if ledger.at_work().any(|procedure| procedure.phase() == Phase::Cleared) && self.chance(4) {
            self.kill_host(2 * MINUTE);
        }
    }

    /// A pod that had its "go" may die by itself meanwhile.
    pub fn kill_host(&mut self, outage: Millis) {
        self.note(|| format!("the host dies for {outage} ms"));
        for index in 0..self.workloads.len() {
            let (is_dying, at) = (self.chance(50), self.now + self.random.u64(..=outage));
            let workload = &mut self.workloads[index];
            let cleared =
                workload.cluster.guard.iter().flat_map(Ledger::at_work).find(|it| it.phase() == Phase::Cleared);
            workload.landings.extend(cleared.filter(|_| is_dying).map(|it| Landing::of(&it.uid, Sender::Node, at)));
            workload.host = Host::back_at(self.now + outage);
        }
    }

    /// Before it dials, a call confirms its pod with the API server.
    fn duration(&mut self, query: &Query) -> Millis {
        let usual = self.shape.policies[policy(query)].takes;
        let takes = if matches!(query.question, Question::Prepare { .. }) { usual } else { usual.min(200) };
        query.delay + self.latency() + self.random.u64(takes - takes / 20..=takes)
    }

    fn answer(&mut self, index: usize, query @ Query { question, .. }: &Query, asked_at: Time) -> Answer {
        let is_drained = |world: &Self| question.subject().map(|pod| world.apps.is_drained(&pod.uid));
        let (was_drained, subject) = (is_drained(self), question.subject().map(|pod| &pod.uid));
        let mut answer = self.apps.answer(policy(query), question, self.now, &mut self.random);
        if self.chance(15) {
            answer.verdict = *self.random.choice(&[Verdict::Wait, Verdict::Failed, Verdict::Blocked]).unwrap();
        }
        self.note(|| format!("{} {} {subject:?}: {answer}", query.policy, question.name()));
        let Workload { oracle, cluster, landings, .. } = &mut self.workloads[index];
        let may_land = landings.iter().any(|it| it.sender == Sender::Admitted && Some(&it.uid) == subject);
        oracle.answered(cluster, policy(query), question, answer.verdict, asked_at, may_land);
        if was_drained != is_drained(self) {
            self.check_drains();
            self.workloads[index].next_reconcile.get_or_insert(self.now);
        }
        answer
    }
}

fn policy(query: &Query) -> usize {
    query.policy.parse().expect("a policy's number")
}

fn assert_opens_whole(ledger: &Ledger) {
    let stored = serde_json::to_string(ledger).unwrap();
    let opened: Ledger = serde_json::from_str(&stored).unwrap_or_else(|error| panic!("{error}: {stored}"));
    assert_eq!(serde_json::to_string(&opened).unwrap(), stored);
}
