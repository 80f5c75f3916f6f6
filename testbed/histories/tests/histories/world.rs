//! All that there is in one history besides the host.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;

use crate::apps::Apps;
use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::oracle::Oracle;
use crate::plain::Plain;
use crate::shape::Shape;

pub const START: Time = Time(1_000_000);

pub struct World {
    pub random: Rng,
    pub shape: Shape,
    pub cluster: Cluster,
    pub plain: Plain,
    pub apps: Apps,
    pub oracle: Oracle,
    /// How many more users' deeds and faults are to come.
    pub mischief_left: u32,
    pub next_mischief: Time,
    /// None while Kubernetes has nothing to do.
    pub next_reconcile: Option<Time>,
    /// Counts what a watch would report.
    pub changes: u64,
    /// Each evictor that keeps asking: the pod's name and UID, and when it asks next.
    pub evictors: Vec<(String, String, Time)>,
    /// Admitted requests that have not landed: the pod's name and UID, and when each does.
    pub in_flight: Vec<(String, String, Time)>,
    pub paused: bool,
    /// The set has been deleted, and has left its pods.
    pub orphaned: bool,
    /// The UID of the set that the Guard names.
    pub guard_target: String,
    /// The host is killed, and stays down for this long.
    pub host_dies: Option<Millis>,
    /// Every action on these pods and claims conflicts.
    pub conflicting: BTreeSet<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let shape = Shape::draw(&mut random, seed);
        let template = Pod { containers: vec![Container::default()], ..Pod::default() };
        let mut cluster = Cluster::new(shape.set.clone(), template, Time(0));
        for ordinal in shape.set.range() {
            cluster.create(ordinal);
            cluster.run(&format!("db-{ordinal}"), true);
        }
        (cluster.now, cluster.lends_revival) = (START, shape.lends_revival);
        let mut world = Self {
            random,
            plain: Plain::new(shape.set.clone()),
            guard_target: shape.set.uid.clone(),
            shape,
            cluster,
            apps: Apps::default(),
            oracle: Oracle::default(),
            mischief_left: 0,
            next_mischief: START,
            next_reconcile: None,
            changes: 0,
            evictors: Vec::new(),
            in_flight: Vec::new(),
            paused: false,
            orphaned: false,
            host_dies: None,
            conflicting: BTreeSet::new(),
        };
        world.note(|| format!("{:?}", world.shape));
        world.changed();
        world
    }

    pub fn note(&self, what: impl FnOnce() -> String) {
        static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("OFFRAMP_SEED").is_some());
        if *TRACING {
            println!("{:>8} {}", self.cluster.now.since(START), what());
        }
    }

    /// Never, once the faults have stopped.
    pub fn chance(&mut self, percent: u8) -> bool {
        self.mischief_left > 0 && self.random.u8(..100) < percent
    }

    pub fn any_pod(&mut self) -> Option<Arc<Pod>> {
        self.random.choice(&self.cluster.pods).cloned()
    }

    /// Shows the oracle the cluster as it now is, and wakes the controllers.
    pub fn changed(&mut self) {
        self.changes += 1;
        self.oracle.observe(&self.cluster);
        let soon = self.cluster.now + self.random.u64(..SECOND);
        self.next_reconcile = Some(self.next_reconcile.map_or(soon, |due| due.min(soon)));
    }
}
