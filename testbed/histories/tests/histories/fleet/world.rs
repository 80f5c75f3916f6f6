//! The workloads of one history, and whose turn it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fastrand::Rng;

use super::host::Host;
use crate::apps::Apps;
use crate::cluster::{Cluster, Rolling};
use crate::domain::model::*;

/// Each workload is in a zone of its own name.
pub const ZONE: &str = "zone";

pub struct World {
    pub random: Rng,
    pub now: Time,
    pub rule: Rule,
    /// Each is a policy with that rule, and names the workloads that it selects.
    pub policies: Vec<Vec<usize>>,
    /// The UIDs of the pods that were up when they took a share of a budget.
    pub took_share: BTreeSet<String>,
    pub drain_makes_unready: bool,
    /// The `maxUnavailable` of each workload's PodDisruptionBudget, if they have one.
    pub pdb: Option<i64>,
    pub max_eviction_hold: Option<Millis>,
    /// When each pod's eviction was first asked for, by its UID.
    pub first_evicted: BTreeMap<String, Time>,
    /// The policies are deleted for good as the faults stop.
    pub ends_unguarded: bool,
    pub workloads: Vec<Workload>,
    pub apps: Apps,
    pub mischief_left: u32,
    pub next_mischief: Time,
    pub events: BTreeSet<&'static str>,
}

pub struct Workload {
    pub cluster: Cluster,
    pub host: Host,
    /// None while Kubernetes has nothing to do.
    pub next_reconcile: Option<Time>,
    /// Whoever keeps asking for a pod: its UID, who that is, and when they ask next.
    pub evictors: Vec<(String, Asker, Time)>,
    /// Its policies have been deleted, and no Guard has been written since they came back.
    pub is_unguarded: bool,
    /// The hashes of the templates whose pods never become ready.
    pub bad_templates: BTreeSet<String>,
    pub most_replicas: u32,
    /// The UIDs of the pods that were detached after their ReplicaSet had given them up.
    pub given_up: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Host(usize),
    Kubernetes(usize),
    Evictor(usize, usize),
    User,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let modes = [DeploymentMode::Hold, DeploymentMode::ReplaceFirst];
        let is_shared = seed % 2 == 1;
        let by_label = random.bool().then(|| ZONE.into());
        let rule = Rule {
            sharing: is_shared.then_some(Sharing { by_label }),
            name: "0".into(),
            abilities: Interfaces { removal: true, order: random.bool(), ..Interfaces::default() },
            max_unavailable: MaxUnavailable::Pods(*random.choice(&[1, 1, 2, 3]).unwrap()),
            while_leaving: if random.bool() { [("serving".into(), "no".into())].into() } else { Labels::new() },
            deployments: random.choice(modes).unwrap(),
            windows: Vec::from_iter((random.u8(..5) == 0).then(closed_early_on)),
            ..Rule::default()
        };
        let workloads =
            (0..if is_shared { 3 } else { 1 }).map(|index| Workload::draw(index, is_shared, &mut random)).collect();
        let policies = match is_shared {
            true if random.u8(..4) == 0 => vec![vec![0, 1], vec![1, 2]],
            true => vec![vec![0, 1, 2]],
            false => vec![vec![0]],
        };
        let world = Self {
            drain_makes_unready: random.bool(),
            pdb: random.choice([None, None, Some(0), Some(1)]).unwrap(),
            max_eviction_hold: (random.u8(..5) == 0).then_some(20 * SECOND),
            first_evicted: BTreeMap::new(),
            ends_unguarded: random.u8(..6) == 0,
            random,
            now: Time(HOUR),
            rule,
            workloads,
            policies,
            took_share: BTreeSet::new(),
            apps: Apps::default(),
            mischief_left: 0,
            next_mischief: Time(0),
            events: BTreeSet::new(),
        };
        world.note(|| {
            format!("{:?} {:?}", world.rule, world.workloads.iter().map(|it| &it.cluster.rolling).collect::<Vec<_>>())
        });
        world
    }

    /// Returns whether anyone had a step to take.
    pub fn take_next_step(&mut self) -> bool {
        let mut due = Vec::new();
        for (index, workload) in self.workloads.iter().enumerate() {
            due.extend(workload.host.due.map(|at| (at, Actor::Host(index))));
            due.extend(workload.next_reconcile.map(|at| (at, Actor::Kubernetes(index))));
            due.extend(workload.evictors.iter().enumerate().map(|(n, (.., at))| (*at, Actor::Evictor(index, n))));
        }
        due.extend((self.mischief_left > 0).then_some((self.next_mischief, Actor::User)));
        let Some((at, actor)) = due.into_iter().min() else { return false };
        self.now = self.now.max(at);
        self.workloads.iter_mut().for_each(|workload| workload.cluster.now = self.now);
        match actor {
            Actor::Host(index) => self.host_step(index),
            Actor::Kubernetes(index) => self.kubernetes_step(index),
            Actor::Evictor(index, n) => self.evictor_step(index, n),
            Actor::User => self.user_step(),
        }
        true
    }

    /// Wakes whoever watches this workload.
    pub fn changed(&mut self, index: usize) {
        self.check_extra_pods(index);
        let soon = self.now + self.random.u64(..SECOND);
        let workload = &mut self.workloads[index];
        workload.next_reconcile = Some(workload.next_reconcile.map_or(soon, |due| due.min(soon)));
        self.workloads.iter_mut().for_each(|workload| workload.host.wake(soon));
    }

    /// Never, once the faults have stopped.
    pub fn chance(&mut self, percent: u8) -> bool {
        self.mischief_left > 0 && self.random.u8(..100) < percent
    }

    pub fn note(&self, what: impl FnOnce() -> String) {
        static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("OFFRAMP_SEED").is_some());
        if *TRACING {
            println!("{:>8} {}", self.now.since(Time(HOUR)), what());
        }
    }

    pub fn summary(&self) -> String {
        let summaries =
            self.workloads.iter().filter_map(|workload| workload.cluster.guard.as_ref().map(Ledger::summary));
        summaries.collect::<Vec<_>>().join("; ")
    }
}

/// It closes a minute into the history, for five minutes.
fn closed_early_on() -> Window {
    let days = jiff::civil::Weekday::Monday.cycle_forward().take(7).collect();
    Window { days, from: 66, to: 61, zone: jiff::tz::TimeZone::UTC, causes: Causes::default() }
}

impl Workload {
    /// As its controller would count it now.
    pub fn pdb(&self, max_unavailable: i64) -> Pdb {
        let (name, selector, expected) = ("pdb".into(), Some(Selector::default()), self.cluster.set.replicas.into());
        let healthy = self.cluster.pods.iter().filter(|pod| pod.ready && pod.is_staying()).count() as i64;
        let needed = i64::max(expected - max_unavailable, 0);
        let allowed = if expected > 0 { (healthy - needed).max(0) } else { 0 };
        Pdb { name, selector, is_counted: true, expected, healthy, needed, allowed, ..Pdb::default() }
    }

    pub fn is_current(&self, pod: &Pod) -> bool {
        match self.cluster.as_deployment() {
            Some(deployment) => deployment.current().is_some_and(|set| set.owns(pod)),
            None => !self.cluster.set.is_outdated(pod),
        }
    }

    fn draw(index: usize, is_shared: bool, random: &mut Rng) -> Self {
        let name = ["a", "b", "c"][index];
        let set = Set {
            name: name.into(),
            uid: name.into(),
            replicas: random.u32(1..6),
            template_labels: [(ZONE.into(), name.into())].into(),
            strategy: Strategy::Rolling { partition: 0 },
            ordered: random.bool(),
            ..Set::default()
        };
        let template = Pod { containers: vec![Container::default()], ..Pod::default() };
        let mut cluster = Cluster::new(set, template, Time(0));
        let strategies = [(1, Some(0)), (0, Some(1)), (1, Some(1)), (5, Some(2)), (0, Some(3)), (0, None)];
        cluster.rolling = random.choice(strategies).map(|(surge, unavailable)| Rolling::new(surge, unavailable));
        cluster.rolling.take_if(|_| is_shared && random.u8(..3) > 0);
        cluster.counters.serial += 1_000_000 * index as u64;
        cluster.fill();
        Self {
            most_replicas: cluster.set.replicas,
            cluster,
            host: Host::default(),
            next_reconcile: None,
            evictors: Vec::new(),
            is_unguarded: false,
            bad_templates: BTreeSet::new(),
            given_up: BTreeSet::new(),
        }
    }
}
