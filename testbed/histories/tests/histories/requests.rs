//! Evictors, people and cleanup policies who want a pod gone, and the deletes that are on their way.

use crate::cluster::driver::Petition;
use crate::domain::admission::{Command, Decision};
use crate::domain::cleanup::{self, Review};
use crate::domain::model::*;
use crate::domain::plan::EVICTION_LAPSES;
use crate::world::{Workload, World};

const EVICT_EVERY: Millis = 5 * SECOND;
/// The API server gives up on a request after this long.
pub const REQUEST_LASTS: Millis = 34 * SECOND;

/// Someone who wants the pod of this UID gone.
pub struct Asking {
    pub uid: String,
    pub asker: Asker,
    pub at: Time,
    /// The request that is open, and when it was sent.
    petition: Option<(Petition, Time)>,
}

/// A delete that has yet to reach the pod of this UID.
pub struct Landing {
    pub uid: String,
    pub sender: Sender,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sender {
    /// A webhook has let it through on the pod's "go".
    Admitted,
    /// Nothing held the pod when it was sent.
    Unheld,
    /// The pod's controller chose it some time ago, and it has yet to meet the gate.
    Controller,
    /// The pod dies.
    Node,
}

impl Asking {
    pub fn new(pod: &Pod, asker: Asker, at: Time) -> Self {
        Self { uid: pod.uid.clone(), asker, at, petition: None }
    }
}

impl Landing {
    pub fn of(uid: &str, sender: Sender, at: Time) -> Self {
        Self { uid: uid.into(), sender, at }
    }
}

impl World {
    pub fn asker_step(&mut self, index: usize, n: usize) {
        let workload = &mut self.workloads[index];
        let (mut asking, version) = (workload.askers.swap_remove(n), workload.cluster.guard_version);
        let Some(pod) = workload.cluster.pods.iter().find(|pod| pod.uid == asking.uid && pod.is_staying()).cloned()
        else {
            return;
        };
        // The pods of a set that has gone, or whose Guard is yet to be handed over, are not asked about here.
        let again_at = match asking.asker {
            _ if workload.orphaned
                || workload.cluster.guard.is_some() && workload.guard_target != workload.cluster.set.uid =>
            {
                asking.petition = None;
                Some(self.now + EVICT_EVERY)
            }
            Asker::Cleanup => self.clean_up(index, &pod),
            _ => self.petition(index, &pod, &mut asking),
        };
        let workload = &mut self.workloads[index];
        workload.askers.extend(again_at.map(|at| Asking { at, ..asking }));
        if version != workload.cluster.guard_version || workload.cluster.pod(&pod.name) != Some(&pod) {
            self.changed(index);
        }
    }

    fn clean_up(&mut self, index: usize, pod: &std::sync::Arc<Pod>) -> Option<Time> {
        let (mut review, workload) = (Review::new("c", false, 0, EVICTION_LAPSES), &mut self.workloads[index]);
        let mut event = cleanup::Event::Answered(Some((pod.clone(), Answer::new(Verdict::Delete, ""))));
        // The host knows of a policy that has yet to get its Guard, and so waits.
        if !workload.cluster.guard.as_ref().is_some_and(|ledger| ledger.gates.holds) && self.state != RuleState::Retired
        {
            return Some(self.now + SECOND);
        }
        self.events.insert("a cleanup request");
        loop {
            event = match review.step(event, self.now) {
                cleanup::Command::Remove(pod, request) => workload.cluster.clean_up(&pod, &request),
                cleanup::Command::End(schedule, _) => return schedule.again_at,
                _ => cleanup::Event::HasTurn,
            };
        }
    }

    /// Takes one step of a request. Returns when the next is due.
    fn petition(&mut self, index: usize, pod: &Pod, asking: &mut Asking) -> Option<Time> {
        let (now, cause, peers, latency) = (self.now, asking.asker.cause(), self.peers(index), self.latency());
        let (petition, sent_at) = asking.petition.get_or_insert_with(|| (Petition::new(&pod.name, cause, now), now));
        (petition.hearing.named, petition.is_selected) = (Some(pod.uid.clone()), !self.has_no_policies());
        let (sent_at, writes) = (*sent_at, matches!(petition.command, Command::Store(_)));
        let Workload { cluster, oracle, .. } = &mut self.workloads[index];
        oracle.asked(&pod.uid, cause, now);
        let Some(decision) = petition.step(cluster, peers) else {
            self.events.extend(
                (writes && matches!(petition.command, Command::ReadPod)).then_some("a request that lost a race"),
            );
            // A webhook stops work on a request in the end.
            let pause = if matches!(petition.command, Command::Wait(_)) { latency.max(300) } else { latency };
            asking.petition.take_if(|_| now.since(sent_at) > 25 * SECOND);
            return Some(now + pause);
        };
        asking.petition = None;
        self.note(|| format!("{cause} of {}: {decision:?}", pod.uid));
        let workload = &mut self.workloads[index];
        let pdb = self.shape.pdb.filter(|_| cause == Cause::Eviction && pod.has_run()).map(|most| workload.pdb(most));
        let pdb_refuses = pdb.is_some_and(|pdb| if pod.ready { pdb.allowed == 0 } else { !pdb.releases_unready() });
        if matches!(decision, Decision::Allow { .. }) && !pdb_refuses {
            match writes {
                true => workload.oracle.lets_go(&workload.cluster, &self.shape, &pod.uid, cause, false),
                false => assert!(
                    workload.is_unguarded || workload.oracle.is_released(&pod.uid),
                    "promise 1: it goes unasked"
                ),
            }
            let lands = if self.chance(20) { sent_at + self.random.u64(..REQUEST_LASTS) } else { now };
            let sender = if writes { Sender::Admitted } else { Sender::Unheld };
            self.workloads[index].landings.push(Landing::of(&pod.uid, sender, lands.max(now)));
            return None;
        }
        self.events.extend(pdb_refuses.then_some("a closed PDB"));
        // It outlasts every rollout and scale-down, so none of those can be waiting for it to stop.
        let is_wanted =
            workload.is_current(pod) && pod.ordinal.is_none_or(|n| workload.cluster.set.range().contains(&n));
        let is_in_vain = pdb_refuses && self.mischief_left == 0 && is_wanted && workload.cluster.set.replicas > 0;
        let gives_up = is_in_vain || self.chance(if cause == Cause::Eviction { 10 } else { 50 });
        (!gives_up).then(|| now + EVICT_EVERY)
    }

    pub fn land(&mut self, index: usize, n: usize) {
        let workload = &mut self.workloads[index];
        let (Landing { uid, sender, .. }, cluster) = (workload.landings.swap_remove(n), &mut workload.cluster);
        let Some(pod) = cluster.pods.iter().find(|pod| pod.uid == uid && pod.is_staying()).cloned() else { return };
        self.events.extend((sender == Sender::Controller).then_some("a controller's late delete"));
        match sender {
            Sender::Controller if cluster.holds(&pod) => return,
            Sender::Node => cluster.remove(&pod.name),
            _ => cluster.terminate(&pod.name, &uid).unwrap(),
        }
        let may_go = sender != Sender::Controller || workload.is_unguarded || pod.is_released();
        assert!(may_go, "promise 1: a late delete takes {uid}");
        self.note(|| format!("{uid} goes: {sender:?}"));
        self.changed(index);
    }
}
