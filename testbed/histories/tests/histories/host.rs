//! Carries out the real worker's commands on the model cluster. Each takes time, and the host may die in any of them.

use std::collections::BTreeSet;

use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Event, Failure, Found, Query, Snapshot, Source, StoredLedger, Worker};
use crate::world::World;

const MISCHIEF: u32 = 10;
/// Far more than the slowest policy needs to roll the largest set.
const SETTLES_WITHIN: Millis = 2 * HOUR;
const MAX_STEPS: usize = 100_000;

/// Returns the kinds of event that happened in it.
pub fn run_history(seed: u64) -> BTreeSet<&'static str> {
    // Either of these would change the random draws, and so the meaning of a rare seed.
    let lags_and_reuses = !crate::RARE_SEEDS.contains(&seed);
    let mut host = Host {
        world: World::new(seed),
        worker: new_worker(lags_and_reuses),
        lags_and_reuses,
        cached: None,
        version: 0,
        claims: Vec::new(),
        read_at: 0,
        owner: String::new(),
    };
    host.settle();
    (host.world.mischief_left, host.world.next_mischief) = (MISCHIEF, host.world.cluster.now);
    host.settle();
    let World { oracle, cluster, apps, .. } = &mut host.world;
    oracle.settled(cluster, apps)
}

fn new_worker(reuses: bool) -> Worker {
    if reuses { Worker::default() } else { Worker::that_never_reuses_a_read() }
}

struct Host {
    world: World,
    worker: Worker,
    /// Whether its caches of pods and Guards lag, and its worker plans several steps on one read.
    lags_and_reuses: bool,
    /// What those caches last showed, with the Guard's version.
    cached: Option<(Option<StoredLedger>, View, u64)>,
    /// Of the Guard that was last read or stored.
    version: u64,
    /// Its cache of claims, which may lag.
    claims: Vec<Claim>,
    /// The world's count of changes when it last looked.
    read_at: u64,
    /// The UID of the set that its next write names, which is the one that it last read.
    owner: String,
}

impl Host {
    fn settle(&mut self) {
        let (mut event, began) = (Event::Woken, self.world.cluster.now);
        for _ in 0..MAX_STEPS {
            if let Some(outage) = self.world.host_dies.take() {
                self.stay_down(outage);
                (self.worker, self.cached, event) = (new_worker(self.lags_and_reuses), None, Event::Woken);
            }
            let now = self.world.cluster.now;
            assert!(now.since(began) < SETTLES_WITHIN, "promise 8: it never settles: {}", self.summary());
            event = match self.worker.step(event, now) {
                Command::Rest(_) if self.is_settled() => return,
                command => self.perform(command),
            };
        }
        panic!("the host goes round in circles: {}", self.summary());
    }

    /// A pod that had its "go" may die by itself meanwhile.
    fn stay_down(&mut self, outage: Millis) {
        self.world.note(|| format!("the host dies for {outage} ms"));
        let (dying, before) = (self.cleared_pod().filter(|_| self.world.chance(50)), self.world.random.u64(..=outage));
        self.world.pass(before);
        if let Some(pod) = dying {
            self.world.cluster.remove(&pod);
            self.world.changed();
        }
        self.world.pass(outage - before);
        // What its watch had shown died with it.
        self.world.cluster.set.watched = None;
    }

    fn cleared_pod(&self) -> Option<String> {
        let mut procedures = self.world.cluster.guard.as_ref()?.at_work();
        procedures.find(|p| p.phase() == Phase::Cleared).map(|p| p.pod.clone())
    }

    fn summary(&self) -> String {
        describe(self.world.cluster.guard.as_ref())
    }

    fn is_settled(&self) -> bool {
        let World { cluster, .. } = &self.world;
        let is_idle = |ledger: &Ledger| {
            let owes_revival = |p: &Procedure| {
                p.phase() == Phase::Lost
                    && cluster.lends_revival
                    && cluster.set.replicas > 0
                    && p.exit() != Some(Exit::Forced)
            };
            !ledger.at_work().any(|p| p.takes_budget() || owes_revival(p))
                && ledger.queue.is_empty()
                && ledger.requests.is_empty()
        };
        self.world.next_event().is_none()
            && self.read_at == self.world.changes
            && cluster.guard.as_ref().is_some_and(is_idle)
            && cluster.pods.iter().all(|pod| pod.ready && !cluster.set.is_outdated(pod))
    }

    fn perform(&mut self, command: Command) -> Event {
        match command {
            Command::Read(source) => self.read(source),
            Command::Store { ledger, .. } => self.store(Some(ledger)),
            Command::Dissolve => self.store(None),
            Command::Act(action) => self.act(&action),
            Command::Ask(queries) => self.ask(&queries),
            Command::Rest(until) => self.rest(until),
            Command::End => self.rest(None),
            Command::BackOff { until, .. } => {
                self.world.pass(until.since(self.world.cluster.now));
                Event::Woken
            }
        }
    }

    fn latency(&mut self) -> Millis {
        self.world.random.u64(self.world.shape.latency * 3 / 4..=self.world.shape.latency)
    }

    /// A request takes effect at some moment between its sending and its answer.
    fn request<T>(&mut self, effect: impl FnOnce(&mut Self) -> T) -> T {
        let takes = self.latency();
        let before = self.world.random.u64(..=takes);
        self.world.pass(before);
        let result = effect(self);
        self.world.pass(takes - before);
        result
    }

    /// A write may fail before it takes effect, or after.
    fn write<T>(&mut self, effect: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        let busy = || Failure::Other("the API server is busy".into());
        let result = self.request(|host| {
            let result = if host.world.chance(4) { Err(busy()) } else { effect(host) };
            result.inspect(|_| host.world.changed())
        });
        result.and_then(|value| if self.world.chance(2) { Err(busy()) } else { Ok(value) })
    }

    fn read(&mut self, source: Source) -> Event {
        self.read_at = self.world.changes;
        let (guard, view) = match source {
            Source::Cache => self.read_caches(),
            Source::Live => (self.request(Self::read_guard), self.request(Self::read_view)),
        };
        let guard = guard.map(|guard| StoredLedger { inherited: self.world.guard_target != view.owner.uid, ..guard });
        self.owner = if view.kind.set().is_some() { view.owner.uid.clone() } else { self.world.guard_target.clone() };
        let has_gone = view.kind.is_other() && (guard.is_none() || !view.pods.iter().any(|pod| pod.is_staying()));
        Event::Read(Snapshot { guard, found: if has_gone { Found::Gone } else { Found::Workload(Box::new(view)) } })
    }

    fn read_caches(&mut self) -> (Option<StoredLedger>, View) {
        let behind = self.cached.take().filter(|_| self.lags_and_reuses && self.world.chance(30));
        // The watches will report the rest later.
        self.world.changes += u64::from(behind.is_some());
        let (guard, view, version) = behind.unwrap_or_else(|| (self.read_guard(), self.read_view(), self.version));
        (self.version, self.cached) = (version, Some((guard.clone(), view.clone(), version)));
        (guard, view)
    }

    fn read_guard(&mut self) -> Option<StoredLedger> {
        self.version = self.world.cluster.guard_version;
        self.world.cluster.stored()
    }

    fn read_view(&mut self) -> View {
        if self.claims != self.world.cluster.claims {
            match self.world.chance(30) {
                // The watch will report it later.
                true => self.world.changes += 1,
                false => self.claims = self.world.cluster.claims.clone(),
            }
        }
        let World { shape, cluster, paused, orphaned, .. } = &self.world;
        let mut rules: Vec<Rule> = shape.policies.iter().map(|policy| policy.rule.clone()).collect();
        if *paused {
            rules[0].state = RuleState::Paused;
        }
        let view = cluster.view(rules);
        if *orphaned {
            View { kind: Kind::Other, claims: Vec::new(), ..view }
        } else {
            View { claims: self.claims.clone(), ..view }
        }
    }

    fn store(&mut self, ledger: Option<Ledger>) -> Event {
        let (dissolves, target) = (ledger.is_none(), self.owner.clone());
        let stored = self.write(|Host { world, version, .. }| {
            if *version != world.cluster.guard_version {
                return Err(Failure::Conflict("the Guard has changed".into()));
            }
            world.note(|| describe(ledger.as_ref()));
            if dissolves {
                world.lose_guard();
            } else {
                world.cluster.store(ledger);
            }
            (*version, world.guard_target) = (world.cluster.guard_version, target);
            Ok(world.cluster.stored())
        });
        // Between a "go" and its delete is the worst moment to die, and too brief for chance alone to find.
        if self.cleared_pod().is_some() && self.world.chance(4) {
            self.world.host_dies = Some(2 * MINUTE);
        }
        stored.map_or_else(Event::Failed, |stored| stored.map_or(Event::Dissolved, Event::Stored))
    }

    fn act(&mut self, action: &Action) -> Event {
        let result = self.write(|Host { world, .. }| {
            if let Action::Delete { pod, .. } | Action::Label { pod, .. } = action
                && world.conflicting.contains(pod)
            {
                return Err(Failure::Conflict("it keeps changing".into()));
            }
            if let Action::Delete { uid, cause, .. } = action {
                world.oracle.lets_go(&world.cluster, &world.shape, uid, *cause, true);
                world.oracle.compare(&world.cluster, &world.shape, &world.plain, uid, *cause);
            }
            world.cluster.act(action)
        });
        self.world.note(|| format!("{action}: {result:?}"));
        Event::Acted(result)
    }

    fn ask(&mut self, queries: &[Query]) -> Event {
        let began = self.world.cluster.now;
        let mut ends: Vec<(Millis, usize)> =
            (queries.iter().enumerate()).map(|(index, query)| (self.duration(query), index)).collect();
        ends.sort();
        let mut answers = vec![(Answer::default(), began); queries.len()];
        for (after, index) in ends {
            self.world.pass((began + after).since(self.world.cluster.now));
            answers[index] = (self.answer(&queries[index], began), self.world.cluster.now);
        }
        Event::Answered(answers)
    }

    /// Before it dials, a call confirms its pod with the API server.
    fn duration(&mut self, query: &Query) -> Millis {
        let usual = self.world.shape.policies[policy(query)].takes;
        let takes = if matches!(query.question, Question::Prepare { .. }) { usual } else { usual.min(200) };
        query.delay + self.latency() + self.world.random.u64(takes - takes / 20..=takes)
    }

    fn answer(&mut self, query: &Query, asked_at: Time) -> Answer {
        let (world, question) = (&mut self.world, &query.question);
        let (fails, now) = (world.chance(15), world.cluster.now);
        let mut answer = world.apps.answer(policy(query), question, now, &mut world.random);
        if fails {
            answer.verdict = *world.random.choice(&[Verdict::Wait, Verdict::Failed, Verdict::Blocked]).unwrap();
        }
        world.note(|| {
            format!("{} {} {:?}: {answer}", query.policy, question.name(), question.subject().map(|pod| &pod.uid))
        });
        let may_land = |pod: &Pod| world.in_flight.iter().any(|(_, uid, _)| *uid == pod.uid);
        let may_land = question.subject().is_some_and(|pod| may_land(pod));
        world.oracle.answered(&world.cluster, policy(query), question, answer.verdict, asked_at, may_land);
        if world.shape.drain_makes_unready && matches!(question, Question::Prepare { .. } | Question::Finish { .. }) {
            world.next_reconcile.get_or_insert(now);
        }
        answer
    }

    /// Until a watch reports a change, or the time comes.
    fn rest(&mut self, until: Option<Time>) -> Event {
        let world = &mut self.world;
        while world.changes == self.read_at {
            match (world.next_event(), until) {
                (Some(next), _) if until.is_none_or(|until| next < until) => world.take_next_event(),
                (_, Some(until)) => {
                    world.pass(until.since(world.cluster.now));
                    break;
                }
                // Kubernetes has just finished, so this looks once more.
                _ if self.read_at == world.changes && world.next_event().is_none() => {
                    assert!(self.is_settled(), "promise 8: the host rests for good with work left: {}", self.summary());
                    break;
                }
                _ => {}
            }
        }
        Event::Woken
    }
}

fn policy(query: &Query) -> usize {
    query.policy.parse().expect("a policy's number")
}

fn describe(ledger: Option<&Ledger>) -> String {
    let Some(Ledger { procedures, queue, members, claim_fates: surplus, set_generation, .. }) = ledger else {
        return "dissolve".into();
    };
    let procedures: Vec<_> = procedures.iter().map(|p| (&p.uid, p.cause, p.phase(), &p.status)).collect();
    format!("store {procedures:?} {queue:?} members {members:?} {surplus:?} at {set_generation:?}")
}
