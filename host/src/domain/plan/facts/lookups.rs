//! What one plan works from, and what several stages need to look up in it.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::census::{Census, WorstCase};
use super::clock::Clock;
use crate::domain::model::*;
use crate::domain::plan::ballot::{Ballot, Decision};
use crate::domain::plan::deployment::{self, Victims};
use crate::domain::plan::memory::Answers;
use crate::domain::plan::times::GO_IS_FRESH;
use crate::domain::plan::{ADMISSION_LANDS, Memory, Topic, stateful_set};

pub struct Facts<'a> {
    pub view: &'a View,
    pub memory: &'a Memory,
    /// As the plan has brought it up to date so far.
    pub ledger: Ledger,
    pub victims: Victims<'a>,
    pub clock: Clock,
    pub(super) census: OnceCell<Census<'a>>,
    shape: OnceCell<u64>,
    peers: OnceCell<Vec<Facts<'a>>>,
    /// With a digest of the procedures from which it was counted.
    worst_case: Cell<Option<(u64, WorstCase)>>,
}

impl<'a> Facts<'a> {
    pub fn new(view: &'a View, ledger: Ledger, memory: &'a Memory) -> Self {
        let (victims, census, shape, peers, worst_case) = Default::default();
        let mut facts =
            Self { view, memory, ledger, victims, clock: Clock::new(view.now), census, shape, peers, worst_case };
        facts.choose_victims();
        facts
    }

    /// For whoever has heard no policy, such as a webhook or a command.
    pub fn unheard(view: &'a View, ledger: &Ledger) -> Self {
        static NOTHING: LazyLock<Memory> = LazyLock::new(Memory::default);
        Self::new(view, ledger.clone(), &NOTHING)
    }

    /// The choice rests on the procedures, so it is made again when those have changed.
    pub fn choose_victims(&mut self) {
        self.victims =
            deployment::victims(self.view, &self.ledger, self.view.kind.deployment().and_then(|_| self.chosen()));
    }

    /// The pod that the policies which have an order have just agreed on.
    pub fn chosen(&self) -> Option<&'a str> {
        match self.fresh_ballot()?.decision() {
            Decision::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    /// Each workload with which this one shares the policy's budget, as its own Guard has it.
    pub fn peers(&self, policy: &str) -> impl Iterator<Item = &Facts<'a>> {
        let of_peer = |peer: &'a Peer| Facts::unheard(&peer.view, &peer.ledger);
        let all = self.peers.get_or_init(|| self.view.peers.iter().map(of_peer).collect());
        let shares = move |peer: &Peer| peer.policies.iter().any(|shared| shared == policy);
        all.iter().zip(&self.view.peers).filter(move |(_, peer)| shares(peer)).map(|(facts, _)| facts)
    }

    /// Counts it again only if a procedure has come, gone or moved on.
    pub fn worst_case(&self, count: impl FnOnce() -> WorstCase) -> WorstCase {
        let stages =
            self.ledger.procedures.iter().map(|it| (it.id, it.end_step().map(|step| step as u8), &it.successor));
        let basis = digest(Vec::from_iter(stages));
        let worst = self.worst_case.get().filter(|(of, _)| *of == basis).map_or_else(count, |(_, known)| known);
        self.worst_case.set(Some((basis, worst)));
        worst
    }

    pub fn max_unavailable(&self) -> usize {
        self.ledger.max_unavailable.max(1) as usize
    }

    /// Every procedure that has not been overtaken.
    pub fn at_work(&self) -> impl Iterator<Item = &Procedure> {
        let leaving: BTreeSet<&String> = self.ledger.procedures.iter().map(|p| &p.uid).collect();
        self.ledger.at_work().filter(move |p| !self.heir(p).is_some_and(|uid| leaving.contains(uid)))
    }

    /// The procedure that this one must wait for: a later one of the same pod, or one of its replacement. Finishing
    /// beside it would undo its drain.
    pub fn overtaker(&self, procedure: &Procedure) -> Option<&Procedure> {
        let of_heir = || self.heir(procedure).and_then(|uid| self.ledger.procedures.iter().rfind(|p| p.uid == *uid));
        self.ledger.current(&procedure.pod).filter(|current| current.id != procedure.id).or_else(of_heir)
    }

    /// The UID of the pod of another name to which the procedure's `finish` would go. Until its own pod has gone, that
    /// one still takes budget.
    fn heir<'p>(&self, procedure: &'p Procedure) -> Option<&'p String> {
        procedure.successor.as_ref().filter(|uid| !uid.is_empty() && self.has_gone(procedure))
    }

    /// The latest answers to the procedure's `prepare` or `finish`.
    pub fn answers(&self, procedure: &Procedure) -> Option<&'a Answers> {
        self.memory.answers.get(&Topic::Procedure(procedure.id))
    }

    /// Whether any of the pod's procedures has let a delete through that could still arrive.
    pub fn delete_may_land(&self, procedure: &Procedure) -> bool {
        let all = self.ledger.procedures.iter().filter(|other| other.uid == procedure.uid).chain([procedure]);
        let mut admitted = all.filter_map(|p| p.admitted_at.max(p.pass_until));
        admitted.any(|at| !self.clock.has_passed_or_wake(at + ADMISSION_LANDS))
    }

    /// Whether a pod that has gone went on the procedure's "go". One from before an outage says nothing of a pod that
    /// went during it.
    pub fn left_on_its_go(&self, procedure: &Procedure) -> bool {
        let Some(until) = procedure.go_until() else { return false };
        let could_land = if procedure.go_generation == self.view.kind.generation() { ADMISSION_LANDS } else { 0 };
        self.memory.has_deleted(&procedure.uid) || self.view.now < until + could_land
    }

    /// Since when the pod with this UID has been held for longer than the host or its node allows, if it has.
    pub fn overdue_since(&self, uid: &str) -> Option<Time> {
        let asked_at = || self.ledger.request(uid, Cause::Eviction).filter(|it| !it.is_by_deadline())?.since;
        let ceiling = self.ledger.max_eviction_hold.and_then(|most| Some(asked_at()? + most));
        let ends = ceiling.into_iter().chain(self.ledger.last_call(uid).map(|call| call.let_go_at));
        ends.filter(|end| self.clock.has_passed_or_wake(*end)).min()
    }

    /// Whether its node leaves it no more time at all.
    pub fn must_go(&self, uid: &str) -> bool {
        self.ledger.last_call(uid).is_some_and(|call| self.clock.has_passed_or_wake(call.let_go_at))
    }

    /// Whether its node dies too soon for it to wait for anything but its policies.
    pub fn is_dying(&self, pod: &Pod) -> bool {
        self.ledger.last_call(&pod.uid).is_some_and(|call| self.clock.has_passed_or_wake(call.hurried_from))
    }

    /// Whether it waits for no budget and no window.
    pub fn is_hurried(&self, pod: &Pod) -> bool {
        pod.is_expedited() || self.is_dying(pod) || self.is_aborted(pod)
    }

    /// Whether an abort has taken the pod away.
    pub fn is_aborted(&self, pod: &Pod) -> bool {
        self.view.kind.deployment().is_some_and(|it| it.is_aborted(pod)) && self.is_victim(pod)
    }

    /// Whether no traffic is sent to the pod's template.
    pub fn is_idle(&self, pod: &Pod) -> bool {
        self.view.kind.deployment().is_some_and(|deployment| deployment.is_idle(pod))
    }

    /// Whether it takes nothing from the other pods by leaving.
    pub fn needs_no_budget(&self, pod: &Pod) -> bool {
        self.is_hurried(pod) || self.view.owner.is_unreplaced() || self.is_idle(pod)
    }

    pub fn is_overdue(&self, uid: &str) -> bool {
        self.overdue_since(uid).is_some()
    }

    /// What plugins are told of the workload, which has these of its pods.
    pub fn describe(&self, pods: Vec<Arc<Pod>>, in_flight: Vec<String>) -> Arc<Workload> {
        let (view, set) = (self.view, self.view.kind.set());
        let own = pods.first().and_then(|pod| pod.controller()).filter(|_| view.owner.is_unreplaced());
        Arc::new(Workload {
            owner: own.unwrap_or(&view.owner).clone(),
            // Plugins tell a StatefulSet by this.
            replicas: set.map(|set| set.replicas),
            first_ordinal: set.map_or(0, |set| set.first_ordinal),
            service_name: set.and_then(|set| set.service_name.clone()),
            outdated: pods.iter().filter(|pod| view.is_outdated(pod)).map(|pod| pod.name.clone()).collect(),
            pods,
            in_flight,
        })
    }

    pub fn workload(&self) -> Arc<Workload> {
        self.workload_of(self.view.pods.iter())
    }

    pub fn workload_of<'p>(&self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Arc<Workload> {
        let in_flight = self.at_work().filter(|p| p.takes_budget()).map(|p| p.pod.clone());
        self.describe(pods.into_iter().cloned().collect(), in_flight.collect())
    }

    pub fn departure(&self, pod: Arc<Pod>, cause: Cause, since: Time, workload: Arc<Workload>) -> Departure {
        let claims = stateful_set::claim_fate(self.view, &self.ledger, &pod, cause);
        let deadline = self.ledger.last_call(&pod.uid).map(|call| call.let_go_at);
        Departure { cause, never_ran: self.never_ran(&pod), pod, workload, since, claims, deadline }
    }

    /// What the policies that have an order have chosen, and when, unless anything has changed since.
    pub fn ballot(&self) -> Option<&'a (Ballot, Time)> {
        self.memory.answers.get(&Topic::Order).filter(|answers| answers.basis == self.order_basis())?;
        self.memory.ballot.as_ref()
    }

    pub fn fresh_ballot(&self) -> Option<&'a Ballot> {
        self.ballot().filter(|(_, at)| !self.clock.has_passed_or_wake(*at + GO_IS_FRESH)).map(|(ballot, _)| ballot)
    }

    pub fn order_basis(&self) -> u64 {
        digest((self.shape(), self.ledger.last_id))
    }

    /// A digest of who is in the workload, who is up, and which policies judge it.
    pub fn shape(&self) -> u64 {
        *self.shape.get_or_init(|| {
            let View { pods, rules, kind, .. } = self.view;
            let rules: Vec<_> = rules.iter().map(|rule| (&rule.name, &rule.digest)).collect();
            let sizes: Vec<_> =
                kind.deployment().iter().flat_map(|it| &it.replica_sets).map(|it| it.replicas).collect();
            digest((pods.shape(), rules, kind.generation(), kind.set().map(|set| &set.update_revision), sizes))
        })
    }
}
