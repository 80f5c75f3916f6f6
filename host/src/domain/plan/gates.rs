//! Which policies a Guard answers to, and what its gates enforce. A policy that has gone keeps its say until it has
//! ended what it began.

use super::planner::Planner;
use super::procedure::Procedure;
use crate::domain::model::*;

impl Planner<'_> {
    pub fn settle_gates(&mut self) {
        let bound: Vec<&Rule> = (self.view.rules.iter())
            .filter(|rule| rule.state != RuleState::Retired || self.has_unfinished_work(rule))
            .collect();
        let holding = || bound.iter().filter(|rule| rule.abilities.holds());
        // The gates stay up until no undrained claim hangs on a pod that has gone.
        let holds = holding().next().is_some() || self.ledger.gates.holds && self.has_claims_at_risk();
        self.ledger.gates.holds = holds;
        self.ledger.gates.holds_evictions = holding().any(|rule| rule.holds_evictions);
        self.kind.fill_gates(&mut self.ledger.gates);
        self.ledger.max_unavailable = bound.iter().map(|rule| rule.max_unavailable).min().unwrap_or(1);
        self.ledger.policies = bound.iter().map(|rule| rule.name.clone()).collect();
    }

    fn has_unfinished_work(&self, rule: &Rule) -> bool {
        let votes = |p: &Procedure| p.votes.iter().any(|v| v.policy == rule.name && v.verdict != Verdict::Done);
        self.ledger.policies.contains(&rule.name)
            && rule.abilities.removal
            && (self.has_surplus() || self.procedures.iter().any(|p| p.takes_budget() && votes(p)))
    }

    fn has_claims_at_risk(&self) -> bool {
        self.view.claims.iter().any(|claim| self.is_orphaned(claim))
    }

    /// A release belongs to one cause, so one that finds none does not wait for the next.
    pub fn note_unused_releases(&mut self) {
        let mut released = self.view.pods.iter().filter(|pod| pod.is_staying() && pod.is_released()).peekable();
        let due = if released.peek().is_some() { self.due_pods() } else { Vec::new() };
        let unused = released.filter(|pod| !due.iter().any(|due| due.pod.uid == pod.uid));
        let since = |uid: &String| self.ledger.unused_releases.get(uid).copied().unwrap_or(self.view.now);
        self.ledger.unused_releases = unused.map(|pod| (pod.uid.clone(), since(&pod.uid))).collect();
    }

    pub fn expire_requests(&mut self) {
        let mut requests = std::mem::take(&mut self.ledger.requests);
        requests.retain(|request| {
            self.view.pod_by_uid(&request.uid).is_some_and(|pod| pod.is_staying())
                && (!request.lapses || !self.reached(request.seen_at + self.view.eviction_lapse))
        });
        self.ledger.requests = requests;
    }
}
