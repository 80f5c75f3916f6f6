//! What one planning pass works with: its inputs, the ledger that it is bringing up to date, and the facts that all
//! its parts need. The other files add their steps to [`Planner`]. None of them changes the view or the memory.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::kind::{self, Kind};
use super::memory::{Answers, digest};
use super::procedure::Procedure;
use super::surplus::Victims;
use super::{ADMISSION_LANDS, Action, Memory, Notice, Topic};
use crate::domain::model::*;

pub struct Planner<'a> {
    pub view: &'a View,
    pub kind: Box<dyn Kind<'a> + 'a>,
    pub memory: &'a Memory,
    /// The ledger, less its procedures.
    pub ledger: Ledger,
    /// Oldest first. Of those on a pod and its replacements, only the last is at work.
    pub procedures: Vec<Procedure>,
    pub notices: Vec<Notice>,
    /// The dry runs that must succeed before more procedures start.
    pub trials: Vec<Action>,
    /// The pods that are to be taken from their ReplicaSets.
    pub detaching: Vec<Action>,
    pub victims: Victims<'a>,
    /// The earliest time at which this pass would have gone differently.
    pub wake: Cell<Option<Time>>,
    shape: OnceCell<u64>,
    peers: OnceCell<Vec<Planner<'a>>>,
}

impl<'a> Planner<'a> {
    pub fn new(view: &'a View, mut ledger: Ledger, memory: &'a Memory) -> Self {
        debug_assert!(view.pods.is_sorted_by_key(|pod| pod.ordinal), "the planner reads pods in order");
        let mut planner = Self {
            view,
            kind: kind::of(view),
            memory,
            procedures: ledger.procedures.drain(..).map(Procedure::from).collect(),
            ledger,
            notices: Vec::new(),
            trials: Vec::new(),
            wake: Cell::new(None),
            shape: OnceCell::new(),
            peers: OnceCell::new(),
            detaching: Vec::new(),
            victims: Victims::default(),
        };
        planner.choose_victims();
        planner
    }

    /// Each workload with which this one shares the policy's budget, as its own Guard has it.
    pub fn peers(&self, policy: &str) -> impl Iterator<Item = &Planner<'a>> {
        let of_peer = |peer: &'a Peer| Planner::new(&peer.view, peer.ledger.clone(), self.memory);
        let all = self.peers.get_or_init(|| self.view.peers.iter().map(of_peer).collect());
        let shares = move |peer: &Peer| peer.policies.iter().any(|shared| shared == policy);
        all.iter().zip(&self.view.peers).filter(move |(_, peer)| shares(peer)).map(|(planner, _)| planner)
    }

    /// The ledger in the form that is stored.
    pub fn to_ledger(&self) -> Ledger {
        Ledger { procedures: self.procedures.iter().cloned().map(Into::into).collect(), ..self.ledger.clone() }
    }

    /// Whether this time has come. If not, the workload is planned again when it does.
    pub fn reached(&self, time: Time) -> bool {
        if self.view.now < time {
            self.wake.set(Some(self.wake.get().map_or(time, |wake| wake.min(time))));
        }
        self.view.now >= time
    }

    pub fn inform(&mut self, procedure: &Procedure, kind: &'static str, message: String) {
        let pod = Some((procedure.pod.clone(), procedure.uid.clone()));
        self.notices.push(Notice { pod, warning: false, kind, message });
    }

    pub fn warn(&mut self, procedure: &Procedure, kind: &'static str, message: String) {
        let pod = Some((procedure.pod.clone(), procedure.uid.clone()));
        self.notices.push(Notice { pod, warning: true, kind, message });
    }

    /// The procedure at work on the pod of this name.
    pub fn current(&self, pod: &str) -> Option<&Procedure> {
        self.procedures.iter().rfind(|procedure| procedure.pod == pod)
    }

    /// The procedure that is preparing or has cleared this very pod.
    pub fn under_way(&self, pod: &Pod) -> Option<&Procedure> {
        self.current(&pod.name).filter(|procedure| procedure.uid == pod.uid && procedure.is_under_way())
    }

    /// Every procedure that has not been overtaken.
    pub fn at_work(&self) -> impl Iterator<Item = &Procedure> {
        // A set that is shut down has one for every pod, so this must not be quadratic.
        let last: BTreeMap<&str, u64> = self.procedures.iter().map(|p| (p.pod.as_str(), p.id)).collect();
        let leaving: BTreeSet<&String> = self.procedures.iter().map(|p| &p.uid).collect();
        let is_last = move |p: &&Procedure| last.get(p.pod.as_str()) == Some(&p.id);
        let is_replacement_leaving = move |p: &Procedure| self.heir(p).is_some_and(|uid| leaving.contains(uid));
        self.procedures.iter().filter(is_last).filter(move |p| !is_replacement_leaving(p))
    }

    /// The procedure that this one must wait for: a later one of the same pod, or one of its replacement. Finishing
    /// beside it would undo its drain.
    pub fn overtaker(&self, procedure: &Procedure) -> Option<&Procedure> {
        let of_replacement = || self.heir(procedure).and_then(|uid| self.procedures.iter().rfind(|p| p.uid == *uid));
        self.current(&procedure.pod).filter(|current| current.id != procedure.id).or_else(of_replacement)
    }

    /// The UID of the pod of another name to which the procedure's `finish` would go. Until its own pod has gone, that
    /// one still takes budget.
    fn heir<'p>(&self, procedure: &'p Procedure) -> Option<&'p String> {
        let has_gone = || self.view.pod_by_uid(&procedure.uid).is_none_or(|pod| pod.is_finished());
        procedure.successor.as_ref().filter(|uid| !uid.is_empty() && has_gone())
    }

    /// The latest answers to the procedure's `prepare` or `finish`.
    pub fn answers(&self, procedure: &Procedure) -> Option<&'a Answers> {
        self.memory.answers.get(&Topic::Procedure(procedure.id))
    }

    pub fn paused_by(&self) -> Option<&'a Rule> {
        self.view.rules.iter().find(|rule| rule.state == RuleState::Paused)
    }

    /// The policies that still choose to have a say.
    pub fn rules_in_force(&self) -> impl Iterator<Item = &'a Rule> + use<'a> {
        self.view.rules.iter().filter(|rule| rule.state != RuleState::Retired)
    }

    /// The procedure's own pod, unless that is on its way out or gone.
    pub fn staying_pod(&self, procedure: &Procedure) -> Option<&'a Arc<Pod>> {
        self.view.pod_by_uid(&procedure.uid).filter(|pod| pod.is_staying())
    }

    /// Whether the workload wants neither this pod nor another in its place.
    pub fn is_surplus(&self, pod: &Pod) -> bool {
        self.kind.is_surplus(pod.ordinal) || self.victims.cause_of(pod) == Some(Cause::ScaleDown)
    }

    /// Whether some ordinal is out of range.
    pub fn has_surplus(&self) -> bool {
        self.view.pods.iter().any(|pod| self.kind.is_surplus(pod.ordinal))
    }

    /// Whether any of the pod's procedures has let a delete through that could still arrive.
    pub fn delete_may_land(&self, procedure: &Procedure) -> bool {
        let others = self.procedures.iter().filter(|other| other.uid == procedure.uid);
        others
            .chain([procedure])
            .filter_map(|p| p.admitted_at.max(p.pass_until))
            .any(|at| !self.reached(at + ADMISSION_LANDS))
    }

    pub fn never_ran(&self, pod: &Pod) -> bool {
        let is_new = pod.ordinal.is_none_or(|ordinal| !self.ledger.members.contains(&ordinal));
        is_new && !pod.has_run() && self.kind.is_first_in_its_place(pod)
    }

    pub fn workload(&self) -> Arc<Workload> {
        let in_flight = self.at_work().filter(|p| p.takes_budget()).map(|p| p.pod.clone()).collect();
        Arc::new(Workload { in_flight, ..self.kind.describe() })
    }

    pub fn departure(&self, pod: Arc<Pod>, cause: Cause, since: Time) -> Departure {
        let claims = self.claim_fate(&pod, cause);
        Departure { cause, never_ran: self.never_ran(&pod), pod, workload: self.workload(), since, claims }
    }

    /// A digest of who is in the workload, who is up, and which policies judge it.
    pub fn shape(&self) -> u64 {
        *self.shape.get_or_init(|| {
            let pods: Vec<_> =
                self.view.pods.iter().map(|pod| (&pod.uid, pod.ready, pod.terminating, pod.phase)).collect();
            let rules: Vec<_> = self.view.rules.iter().map(|rule| (&rule.name, &rule.digest)).collect();
            let sets = self.view.deployment.iter().flat_map(|deployment| &deployment.replica_sets);
            let sizes: Vec<_> = sets.map(|set| set.replicas).collect();
            digest((pods, rules, self.kind.generation(), self.kind.update_revision(), sizes))
        })
    }
}
