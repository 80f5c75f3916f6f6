//! All that there is in one history, and whose turn it is. Every actor takes its steps at moments of its own, so each may
//! come between any two of another's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fastrand::Rng;

use crate::apps::Apps;
use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::host::Host;
use crate::oracle::Oracle;
use crate::plain::Plain;
use crate::requests::{Asking, Landing};
use crate::shape::{Mix, Shape};

const START: Time = Time(HOUR);
const MISCHIEF: u32 = 10;
/// Far more than the slowest policy needs to roll the largest workloads.
const SETTLES_WITHIN: Millis = 3 * HOUR;
const MAX_STEPS: usize = 500_000;

pub struct World {
    pub random: Rng,
    pub now: Time,
    pub shape: Shape,
    /// That of every policy, except that only the first is ever paused.
    pub state: RuleState,
    pub workloads: Vec<Workload>,
    pub apps: Apps,
    /// The UIDs of the pods that were up when they took a share of a budget.
    pub took_share: BTreeSet<String>,
    /// How many more users' deeds and faults are to come.
    pub mischief_left: u32,
    pub next_mischief: Time,
    pub events: BTreeSet<&'static str>,
}

pub struct Workload {
    pub cluster: Cluster,
    /// Only for a StatefulSet.
    pub plain: Option<Plain>,
    pub oracle: Oracle,
    pub host: Host,
    /// None while Kubernetes has nothing to do.
    pub next_reconcile: Option<Time>,
    pub askers: Vec<Asking>,
    pub landings: Vec<Landing>,
    /// Its Guard or its policies have been deleted, and the host has not come to rest since they came back.
    pub is_unguarded: bool,
    /// The set has been deleted, and has left its pods.
    pub orphaned: bool,
    /// The UID of the owner that the Guard names.
    pub guard_target: String,
    /// Every action on these pods conflicts.
    pub conflicting: BTreeSet<String>,
    /// The names of a Deployment's templates, by their hashes.
    pub templates: BTreeMap<String, String>,
    pub most_replicas: u32,
    /// The UIDs of the pods that were detached after their ReplicaSet had given them up.
    pub given_up: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Landing(usize, usize),
    Asker(usize, usize),
    Kubernetes(usize),
    User,
    Host(usize),
}

/// Returns the kinds of event that happened in it.
pub fn run_history(mix: Mix, seed: u64) -> BTreeSet<&'static str> {
    let mut world = World::new(mix, seed);
    for mischief in [0, MISCHIEF] {
        (world.mischief_left, world.next_mischief) = (mischief, world.now);
        world.settle();
    }
    world.workloads.iter().flat_map(|workload| &workload.oracle.seen).chain(&world.events).copied().collect()
}

impl World {
    fn new(mix: Mix, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let shape = Shape::draw(mix, &mut random);
        let workloads = (0..shape.workloads.len()).map(|index| Workload::new(&shape, index)).collect();
        let (apps, took_share, mischief_left, next_mischief, events) = Default::default();
        let (now, state) = (START, RuleState::Active);
        let mut world =
            Self { random, now, shape, state, workloads, apps, took_share, mischief_left, next_mischief, events };
        world.note(|| format!("{:?}", world.shape));
        (0..world.workloads.len()).for_each(|index| world.changed(index));
        world
    }

    fn settle(&mut self) {
        let began = self.now;
        for _ in 0..MAX_STEPS {
            assert!(self.now.since(began) < SETTLES_WITHIN, "promise 8: it never settles: {}", self.summary());
            if self.mischief_left == 0 && self.workloads.iter().all(|workload| self.is_settled(workload)) {
                return;
            }
            let Some((at, actor)) = self.next_turn() else {
                panic!("promise 8: the host rests for good with work left: {}", self.summary());
            };
            self.now = self.now.max(at);
            self.workloads.iter_mut().for_each(|workload| workload.cluster.now = self.now);
            match actor {
                Actor::Landing(index, n) => self.land(index, n),
                Actor::Asker(index, n) => self.asker_step(index, n),
                Actor::Kubernetes(index) => self.kubernetes_step(index),
                Actor::User => self.user_step(),
                Actor::Host(index) => self.host_step(index),
            }
        }
        panic!("the host goes round in circles: {}", self.summary());
    }

    fn next_turn(&self) -> Option<(Time, Actor)> {
        let of_workloads = self.workloads.iter().enumerate().flat_map(|(index, workload)| {
            let landings = workload.landings.iter().enumerate().map(move |(n, it)| (it.at, Actor::Landing(index, n)));
            let askers = workload.askers.iter().enumerate().map(move |(n, it)| (it.at, Actor::Asker(index, n)));
            let kubernetes = workload.next_reconcile.map(|at| (at, Actor::Kubernetes(index)));
            landings.chain(askers).chain(kubernetes).chain(workload.host.due().map(|at| (at, Actor::Host(index))))
        });
        of_workloads.chain((self.mischief_left > 0).then_some((self.next_mischief, Actor::User))).min()
    }

    /// The host may have a timer left, since a policy that repairs pods keeps asking.
    fn is_settled(&self, workload: &Workload) -> bool {
        (workload.host.is_at_rest() && workload.next_reconcile.is_none())
            && (workload.askers.is_empty() && workload.landings.is_empty())
            && self.left_to_do(workload).is_none()
    }

    pub fn has_no_policies(&self) -> bool {
        self.state == RuleState::Retired
    }

    /// Shows the oracles the workload as it now is, and wakes whoever watches it.
    pub fn changed(&mut self, index: usize) {
        self.check_extra_pods(index);
        let (soon, workload) = (self.now + self.random.u64(..SECOND), &mut self.workloads[index]);
        workload.oracle.observe(&workload.cluster);
        workload.next_reconcile = Some(workload.next_reconcile.map_or(soon, |due| due.min(soon)));
        let heard = self.now + self.random.u64(..=self.shape.latency);
        self.workloads.iter_mut().for_each(|workload| workload.host.wake(heard));
    }

    /// Never, once the faults have stopped.
    pub fn chance(&mut self, percent: u8) -> bool {
        self.mischief_left > 0 && self.random.u8(..100) < percent
    }

    pub fn latency(&mut self) -> Millis {
        self.random.u64(self.shape.latency * 3 / 4..=self.shape.latency)
    }

    pub fn note(&self, what: impl FnOnce() -> String) {
        static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("OFFRAMP_SEED").is_some());
        if *TRACING {
            println!("{:>8} {}", self.now.since(START), what());
        }
    }

    fn summary(&self) -> String {
        let summary = |it: &Workload| Some((self.left_to_do(it)?, it.cluster.guard.as_ref().map(Ledger::summary)));
        format!("{:?}", Vec::from_iter(self.workloads.iter().filter_map(summary)))
    }
}

impl Workload {
    fn new(shape: &Shape, index: usize) -> Self {
        let ((set, rolling), containers) = (shape.workloads[index].clone(), vec![Container::default()]);
        let plain = rolling.is_none().then(|| Plain::new(set.clone()));
        let mut cluster = Cluster::new(set, Pod { containers, ..Pod::default() }, Time(0));
        (cluster.rolling, cluster.lends_revival) = (rolling, shape.lends_revival);
        cluster.counters.serial += 1_000_000 * index as u64;
        cluster.fill();
        cluster.now = START;
        Self {
            plain,
            oracle: Oracle::of(index),
            host: Host::back_at(START),
            next_reconcile: None,
            askers: Vec::new(),
            landings: Vec::new(),
            is_unguarded: false,
            orphaned: false,
            guard_target: cluster.set.uid.clone(),
            conflicting: BTreeSet::new(),
            templates: BTreeMap::new(),
            most_replicas: cluster.set.replicas,
            given_up: BTreeSet::new(),
            cluster,
        }
    }

    /// Only a pod on a dead node has an end, which it never reaches.
    pub fn living_pods(&self) -> impl Iterator<Item = &Pod> {
        self.cluster.pods.iter().map(AsRef::as_ref).filter(|pod| pod.ends_at.is_none())
    }

    pub fn is_current(&self, pod: &Pod) -> bool {
        match self.cluster.as_deployment() {
            Some(deployment) => deployment.current().is_some_and(|set| set.owns(pod)),
            None => !self.cluster.set.is_outdated(pod),
        }
    }

    pub fn template_of<'a>(&'a self, pod: &'a Pod) -> Option<&'a str> {
        let hash = pod.labels.get(HASH_LABEL).or(pod.labels.get(DETACHED));
        pod.revision().or_else(|| self.templates.get(hash?).map(String::as_str))
    }

    /// As its controller would count it now.
    pub fn pdb(&self, max_unavailable: i64) -> Pdb {
        let (name, selector, expected) = ("pdb".into(), Some(Selector::default()), self.cluster.set.replicas.into());
        let healthy = self.cluster.pods.iter().filter(|pod| pod.ready && pod.is_staying()).count() as i64;
        let needed = i64::max(expected - max_unavailable, 0);
        let allowed = if expected > 0 { (healthy - needed).max(0) } else { 0 };
        Pdb { name, selector, is_counted: true, expected, healthy, needed, allowed, ..Pdb::default() }
    }

    pub fn note_open_gates(&mut self) {
        self.is_unguarded = true;
        self.oracle.gates_opened();
    }
}
