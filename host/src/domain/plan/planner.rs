//! One planning pass: the inputs, the ledger being worked on, and the facts that all parts need.

use std::cell::{Cell, OnceCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::{ADMISSION_LANDS, Memory, Notice};
use crate::domain::model::*;

pub struct Planner<'a> {
    pub view: &'a View,
    pub memory: &'a Memory,
    pub ledger: Ledger,
    pub notices: Vec<Notice>,
    /// The earliest time at which this pass would have gone differently.
    pub wake: Cell<Option<Time>>,
    shape: OnceCell<u64>,
}

impl<'a> Planner<'a> {
    pub fn new(view: &'a View, ledger: Ledger, memory: &'a Memory) -> Self {
        debug_assert!(view.pods.is_sorted_by_key(|pod| pod.ordinal), "the planner reads pods in order");
        Self { view, memory, ledger, notices: Vec::new(), wake: Cell::new(None), shape: OnceCell::new() }
    }

    /// Whether this time has come. If not, the workload is planned again when it does.
    pub fn reached(&self, time: Time) -> bool {
        if self.view.now < time {
            self.wake.set(Some(self.wake.get().map_or(time, |wake| wake.min(time))));
        }
        self.view.now >= time
    }

    pub fn notify(&mut self, procedure: &ProcedureRecord, warning: bool, kind: &'static str, message: String) {
        let pod = Some((procedure.pod.clone(), procedure.uid.clone()));
        self.notices.push(Notice { pod, warning, kind, message });
    }

    pub fn paused_by(&self) -> Option<&'a Rule> {
        self.view.rules.iter().find(|rule| rule.state == RuleState::Paused)
    }

    /// The policies that still choose to have a say.
    pub fn rules_in_force(&self) -> impl Iterator<Item = &'a Rule> + use<'a> {
        self.view.rules.iter().filter(|rule| rule.state != RuleState::Retired)
    }

    /// The policies that must agree to a departure for this cause.
    pub fn voters(&self, cause: Cause) -> impl Iterator<Item = &'a Rule> + use<'a> {
        let votes = move |rule: &&Rule| rule.state != RuleState::Retired || cause.is_removal();
        self.view.rules.iter().filter(|rule| rule.abilities.removal).filter(votes)
    }

    /// The procedure's own pod, unless that is on its way out or gone.
    pub fn staying_pod(&self, procedure: &ProcedureRecord) -> Option<&'a Arc<Pod>> {
        self.view.pod_by_uid(&procedure.uid).filter(|pod| pod.is_staying())
    }

    pub fn has_surplus(&self) -> bool {
        self.view.pods.iter().any(|pod| self.view.is_out_of_range(pod.ordinal))
    }

    /// How many ordinals in range have no pod.
    pub fn missing(&self) -> usize {
        let present = self.view.pods.iter().filter(|pod| !self.view.is_out_of_range(pod.ordinal)).count();
        self.view.set.as_ref().map_or(0, |set| set.range().len().saturating_sub(present))
    }

    /// Whether any of the pod's procedures has let a delete through that could still arrive.
    pub fn delete_may_land(&self, procedure: &ProcedureRecord) -> bool {
        let others = self.ledger.procedures.iter().filter(|other| other.uid == procedure.uid);
        others.chain([procedure]).filter_map(|p| p.admitted_at).any(|at| !self.reached(at + ADMISSION_LANDS))
    }

    pub fn never_ran(&self, pod: &Pod) -> bool {
        let (Some(set), Some(ordinal)) = (&self.view.set, pod.ordinal) else { return false };
        // The controller makes the claims just before the pod, and timestamps are whole seconds.
        let fresh = |claim: &&Claim| !claim.seeded && claim.created_at + SECOND >= pod.created_at;
        !pod.has_run()
            && !self.ledger.members.contains(&ordinal)
            && self.view.claims_of(pod.ordinal).filter(fresh).count() == set.claim_templates.len()
    }

    pub fn workload(&self) -> Arc<Workload> {
        let set = self.view.set.as_deref();
        let outdated = self.view.pods.iter().filter(|pod| set.is_some_and(|set| set.is_outdated(pod)));
        Arc::new(Workload {
            owner: self.view.owner.clone(),
            replicas: set.map(|set| set.replicas),
            first_ordinal: set.map_or(0, |set| set.first_ordinal),
            service_name: set.and_then(|set| set.service_name.clone()),
            pods: self.view.pods.clone(),
            outdated: outdated.map(|pod| pod.name.clone()).collect(),
            in_flight: self.ledger.at_work().filter(|p| p.takes_budget()).map(|p| p.pod.clone()).collect(),
        })
    }

    pub fn departure(&self, pod: Arc<Pod>, cause: Cause, since: Time) -> Departure {
        let claims = match &self.view.set {
            Some(set) => set.claim_fate(cause),
            None if pod.claims.is_empty() => ClaimFate::None,
            None => ClaimFate::Kept,
        };
        Departure { cause, never_ran: self.never_ran(&pod), pod, workload: self.workload(), since, claims }
    }

    /// A digest of who is in the set, who is up, and which policies judge it.
    pub fn shape(&self) -> u64 {
        *self.shape.get_or_init(|| {
            let pods: Vec<_> =
                self.view.pods.iter().map(|pod| (&pod.uid, pod.ready, pod.terminating, pod.phase)).collect();
            let rules: Vec<_> = self.view.rules.iter().map(|rule| (&rule.name, &rule.digest)).collect();
            digest((pods, rules, self.view.set.as_ref().map(|set| (set.generation, &set.update_revision))))
        })
    }

    /// A digest that any change to a pod alters.
    pub fn activity(&self) -> u64 {
        digest((self.shape(), self.view.pods.iter().map(|pod| &pod.version).collect::<Vec<_>>()))
    }
}

pub fn digest(facts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    facts.hash(&mut hasher);
    hasher.finish()
}
