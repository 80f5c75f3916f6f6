//! The state of a history at one moment, as its record tells it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::exceptions;
use crate::record::{Entry, Exchange, Fact, Life, Pod, PodId, Which};
use crate::steps::Request;
use crate::world::{Policy, WhenScaled, Workload};

#[derive(Clone, Default)]
pub struct Scene {
    pub at: Duration,
    pub workloads: BTreeMap<&'static str, Workload>,
    pub policy: Option<Policy>,
    pub policy_is_broken: bool,
    pub pods: BTreeMap<PodId, Tracked>,
    pub twin_pods: BTreeMap<PodId, Tracked>,
    /// The UID of each claim that the twin has, by its pod's name.
    pub twin_claims: BTreeMap<String, String>,
    /// The names of the StatefulSets' pods that were taken, and that nothing serves under yet.
    pub vacated: BTreeSet<String>,
    /// The names of the pods whose claims the user has given up.
    pub given_up: BTreeSet<String>,
    /// The nodes that have had their notice, and those of them that have died.
    pub warned_nodes: BTreeSet<String>,
    pub dead_nodes: BTreeSet<String>,
    pub host_killed_at: Option<Duration>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Tracked {
    pub seen: Pod,
    pub drain: Drain,
    /// It was serving when Offramp began its drain within a budget, so Offramp cannot be unaware that it is down.
    pub taken: bool,
    /// When its latest drain began.
    pub drained_since: Duration,
    pub ready_since: Option<Duration>,
    pub doomed: bool,
    pub dismissed: bool,
    /// When its node had its notice, if it was there by then.
    pub warned_at: Option<Duration>,
    pub requests: Vec<(Duration, Request)>,
}

/// The state of the app's present run.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Drain {
    #[default]
    None,
    Begun,
    Agreed,
}

impl Tracked {
    pub fn name(&self) -> &str {
        &self.seen.id.name
    }

    pub fn is_live(&self) -> bool {
        self.seen.life == Life::Live
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.seen.node.as_deref() == Some(node)
    }

    pub fn serves(&self) -> bool {
        self.is_live() && self.seen.ready && self.drain == Drain::None
    }

    pub fn has_been_ready_since(&self, time: Duration) -> bool {
        self.ready_since.is_some_and(|since| since <= time)
    }
}

impl Scene {
    pub fn after(record: &[Entry]) -> Self {
        let mut scene = Self::default();
        record.iter().for_each(|entry| scene.apply(entry));
        scene
    }

    pub fn looks_like(&self, other: &Self) -> bool {
        self.pods == other.pods && self.twin_pods == other.twin_pods && self.twin_claims == other.twin_claims
    }

    pub fn pods_of<'a>(&'a self, which: Which, workload: &'a str) -> impl Iterator<Item = &'a Tracked> {
        let pods = if which == Which::Guarded { &self.pods } else { &self.twin_pods };
        pods.values().filter(move |pod| pod.seen.workload == workload)
    }

    pub fn workload_of(&self, pod: &Tracked) -> Option<&Workload> {
        self.workloads.get(pod.seen.workload.as_str())
    }

    pub fn pod_named(&self, name: &str) -> Option<&Tracked> {
        self.pods.values().find(|pod| pod.name() == name)
    }

    pub fn apply(&mut self, entry: &Entry) {
        self.at = entry.at;
        match &entry.fact {
            Fact::Remark(_) | Fact::Claim(Which::Guarded, _) => {}
            Fact::Wanted(workload) => self.want(workload),
            Fact::Policy(policy) => (self.policy, self.policy_is_broken) = (policy.clone(), false),
            Fact::PolicyBroken => self.policy_is_broken = true,
            Fact::Pod(which, pod) => self.see(*which, pod),
            Fact::Claim(Which::Twin, claim) if claim.deleted => self.twin_claims.retain(|_, uid| *uid != claim.uid),
            Fact::Claim(Which::Twin, claim) => _ = self.twin_claims.insert(claim.pod.clone(), claim.uid.clone()),
            Fact::App(id, exchange) => self.hear(id, exchange),
            Fact::Asked(id, request) => {
                self.pods.entry(id.clone()).and_modify(|pod| pod.requests.push((entry.at, *request)));
            }
            Fact::Doomed(id) => {
                _ = self.pods.entry(id.clone()).and_modify(|pod| (pod.doomed, pod.taken) = (true, false))
            }
            Fact::Dismissed(id) => _ = self.pods.entry(id.clone()).and_modify(|pod| pod.dismissed = true),
            Fact::Notice(node) => {
                self.warned_nodes.insert(node.clone());
                self.pods.values_mut().filter(|pod| pod.is_on(node)).for_each(|pod| pod.warned_at = Some(entry.at));
            }
            Fact::NodeDead(node) => {
                self.dead_nodes.insert(node.clone());
                let lost = self.pods.values_mut().filter(|pod| pod.is_on(node));
                lost.for_each(|pod| (pod.doomed, pod.taken) = (true, false));
            }
            Fact::HostKilled => self.host_killed_at = Some(entry.at),
        }
        self.vacated = self.vacated.iter().filter(|name| self.is_still_vacant(name)).cloned().collect();
    }

    fn is_still_vacant(&self, name: &str) -> bool {
        let is_in_range = |set: &Workload| set.is_set() && !set.is_out_of_range(name);
        self.pod_named(name).map_or_else(|| self.workloads.values().any(is_in_range), |pod| !pod.serves())
    }

    fn want(&mut self, workload: &Workload) {
        let earlier = self.workloads.insert(workload.name, workload.clone());
        if workload.claims() == Some(WhenScaled::Delete) {
            let just_left = workload.pod_names(workload.replicas..earlier.map_or(0, |earlier| earlier.replicas));
            let twins = self.pods_of(Which::Twin, workload.name).map(|pod| pod.name().to_string());
            let still_there: Vec<_> = twins.filter(|name| workload.is_out_of_range(name)).collect();
            self.given_up.extend(just_left.chain(still_there));
        }
    }

    fn see(&mut self, which: Which, seen: &Pod) {
        let pods = if which == Which::Guarded { &mut self.pods } else { &mut self.twin_pods };
        if seen.life == Life::Gone {
            pods.remove(&seen.id);
            return;
        }
        let pod = pods.entry(seen.id.clone()).or_default();
        pod.ready_since = seen.ready.then(|| pod.ready_since.unwrap_or(self.at));
        if !seen.running {
            (pod.drain, pod.taken) = (Drain::None, false);
        }
        pod.doomed |= seen.node.as_ref().is_some_and(|node| self.dead_nodes.contains(node));
        pod.seen = seen.clone();
    }

    fn hear(&mut self, id: &PodId, exchange: &Exchange) {
        let planned_since = exceptions::planned_since(self, self.at);
        let is_hurried = self.pods.get(id).is_some_and(|pod| exceptions::is_hurried(self, pod));
        let Some(pod) = self.pods.get_mut(id).filter(|pod| pod.seen.running) else { return };
        match exchange {
            Exchange::Prepare { .. } => {
                if pod.drain == Drain::None {
                    pod.drained_since = self.at;
                }
                let was_serving = pod.is_live() && pod.has_been_ready_since(planned_since);
                (pod.drain, pod.taken) = (Drain::Begun, was_serving && !is_hurried);
                self.vacated.extend(pod.taken.then(|| id.name.clone()));
            }
            Exchange::SaidYes => pod.drain = Drain::Agreed,
            Exchange::Restore => {
                (pod.drain, pod.taken) = (Drain::None, false);
                self.vacated.remove(&id.name);
                // A pod whose scale-down has been called off wants its claim again.
                if pod.is_live() && self.workloads.values().any(|set| set.is_set() && !set.is_out_of_range(&id.name)) {
                    self.given_up.remove(&id.name);
                }
            }
        }
    }
}

/// Every scene before the entry that is being judged.
pub struct Past<'a> {
    /// There is at least one.
    pub scenes: &'a [Scene],
    pub now: Duration,
}

impl<'a> Past<'a> {
    pub fn scene(&self) -> &'a Scene {
        &self.scenes[self.scenes.len() - 1]
    }

    /// The scene at that time, and all that followed.
    pub fn since(&self, time: Duration) -> &'a [Scene] {
        &self.scenes[self.scenes.partition_point(|scene| scene.at <= time).saturating_sub(1)..]
    }

    pub fn last(&self, time: Duration) -> &'a [Scene] {
        self.since(self.now.saturating_sub(time))
    }
}
