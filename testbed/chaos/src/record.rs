//! All that the judge may know of a history, in the order in which it happened.
//!
//! The order is that of etcd's revisions. A watched change carries its own, and an app takes one by writing to the
//! cluster before it answers. So no lag of a watch can put an app's answer on the wrong side of a pod's deletion.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;
use crate::steps::Request;
use crate::world::{BUILDS, Policy, Template, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Which {
    Guarded,
    Twin,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Duration,
    pub fact: Fact,
}

/// Those that name no side are about the guarded one.
#[derive(Clone, Debug)]
pub enum Fact {
    /// Only for the reader of a timeline.
    Remark(String),
    Wanted(Workload),
    /// The policy that is in force from now on.
    Policy(Option<Policy>),
    /// A version that cannot work has been stored, since no host was there to refuse it.
    PolicyBroken,
    Pod(Which, Pod),
    Claim(Which, Claim),
    App(PodId, Exchange),
    Asked(PodId, Request),
    /// The pod is about to be force-deleted, or its node is about to die.
    Doomed(PodId),
    /// The build's maker is about to delete it.
    Dismissed(PodId),
    /// The node is about to be given its deadline.
    Notice(String),
    /// That deadline has passed.
    NodeDead(String),
    HostKilled,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodId {
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub id: PodId,
    pub workload: String,
    pub template: Template,
    pub life: Life,
    pub node: Option<String>,
    pub running: bool,
    pub ready: bool,
    /// A controller owns it.
    pub owned: bool,
    pub marks: Vec<Mark>,
}

impl Pod {
    pub fn is_build(&self) -> bool {
        self.workload == BUILDS
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Life {
    #[default]
    Live,
    Terminating,
    Gone,
}

/// What Offramp has written on a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Guarded,
    Prepared,
    Woken,
    OutOfService,
    Detached,
}

#[derive(Clone, Debug)]
pub struct Claim {
    /// The name of the pod that it was made for.
    pub pod: String,
    pub uid: String,
    pub deleted: bool,
}

/// What changed an app's state.
#[derive(Clone, Debug, PartialEq)]
pub enum Exchange {
    Prepare { cause: String },
    SaidYes,
    Restore,
}

pub struct Recorder {
    began: Instant,
    entries: Mutex<Vec<(u64, Entry)>>,
}

impl Recorder {
    pub fn start() -> Self {
        Self { began: Instant::now(), entries: Mutex::default() }
    }

    pub fn add(&self, revision: u64, fact: Fact) {
        let mut entries = lock(&self.entries);
        let place = entries.partition_point(|(earlier, _)| *earlier <= revision);
        entries.insert(place, (revision, Entry { at: self.began.elapsed(), fact }));
    }

    /// For what is about to be done. It comes before all of its effects.
    pub fn announce(&self, fact: Fact) {
        let latest = lock(&self.entries).last().map_or(0, |(revision, _)| *revision);
        self.add(latest, fact);
    }

    pub fn count(&self) -> usize {
        lock(&self.entries).len()
    }

    pub fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = lock(&self.entries).iter().map(|(_, entry)| entry.clone()).collect();
        // What was heard of late still happened no later than all that follows it.
        let mut latest = Duration::MAX;
        for entry in entries.iter_mut().rev() {
            latest = latest.min(entry.at);
            entry.at = latest;
        }
        entries
    }
}
