//! A StatefulSet: its pods have ordinals and claims, and each is replaced by one of the same name.

use std::sync::Arc;

use super::{Absence, Kind};
use crate::domain::model::*;
use crate::domain::plan::memory::digest;
use crate::domain::plan::procedure::Procedure;

pub struct StatefulSet<'a> {
    pub view: &'a View,
    pub set: &'a Set,
}

impl<'a> Kind<'a> for StatefulSet<'a> {
    fn describe(&self) -> Workload {
        let outdated = self.view.pods.iter().filter(|pod| self.is_outdated(pod));
        Workload {
            owner: self.view.owner.clone(),
            replicas: Some(self.set.replicas),
            first_ordinal: self.set.first_ordinal,
            service_name: self.set.service_name.clone(),
            pods: self.view.pods.clone(),
            outdated: outdated.map(|pod| pod.name.clone()).collect(),
            in_flight: Vec::new(),
        }
    }

    fn claim_templates(&self) -> Option<&'a [String]> {
        Some(&self.set.claim_templates)
    }

    fn generation(&self) -> Option<i64> {
        Some(self.set.generation)
    }

    fn go_basis(&self) -> u64 {
        digest((self.set.range(), self.set.deletes_claims))
    }

    fn update_revision(&self) -> Option<&'a str> {
        self.set.update_revision.as_deref()
    }

    fn revision_is_unknown(&self) -> bool {
        self.set.update_revision.is_none()
    }

    fn is_outdated(&self, pod: &Pod) -> bool {
        let rolls = |rule: &Rule| rule.rolls_on_delete && rule.state != RuleState::Retired;
        if self.updates_on_delete() && self.view.rules.iter().any(rolls) {
            let is_behind = self.update_revision().is_some_and(|latest| pod.revision() != Some(latest));
            return is_behind && !self.is_surplus(pod.ordinal);
        }
        self.set.is_outdated(pod)
    }

    fn updates_on_delete(&self) -> bool {
        self.set.strategy == Strategy::OnDelete
    }

    fn desired(&self) -> usize {
        self.set.replicas as usize
    }

    fn has_members(&self) -> bool {
        true
    }

    fn is_surplus(&self, ordinal: Option<u32>) -> bool {
        ordinal.is_some_and(|ordinal| !self.set.range().contains(&ordinal))
    }

    fn wants_no_pods(&self) -> bool {
        self.set.replicas == 0
    }

    fn replaces_pods(&self) -> bool {
        true
    }

    fn missing(&self) -> usize {
        let present = self.view.pods.iter().filter(|pod| !self.is_surplus(pod.ordinal)).count();
        self.set.range().len().saturating_sub(present)
    }

    fn is_missing(&self, name: &str) -> bool {
        self.view.pod(name).is_none() && !self.is_surplus(split_ordinal(name).map(|(_, ordinal)| ordinal))
    }

    fn min_ready(&self) -> Millis {
        self.set.min_ready
    }

    fn is_leftover(&self, _: &Pod) -> bool {
        false
    }

    fn must_wait_for(&self, ordinal: Option<u32>, is_available: &dyn Fn(&Pod) -> bool) -> Option<String> {
        if !self.set.ordered || self.is_surplus(ordinal) {
            return None;
        }
        let first = self.set.first_ordinal;
        let mut pods = self.view.pods.iter().skip_while(|pod| pod.ordinal < Some(first));
        let mut next_is_up = |n: &u32| pods.next().is_some_and(|pod| pod.ordinal == Some(*n) && is_available(pod));
        (first..ordinal?).find(|n| !next_is_up(n)).map(|n| self.view.pod_name(n))
    }

    fn updates_first(&self, pod: &Pod) -> Option<String> {
        let comes_back_unchanged = pod.ready || pod.revision() == self.set.current_revision.as_deref();
        if self.set.strategy != Strategy::TopDown || !comes_back_unchanged {
            return None;
        }
        let higher = self.view.pods.iter().rfind(|other| other.ordinal > pod.ordinal && self.is_outdated(other));
        higher.map(|higher| higher.name.clone())
    }

    fn successor(&self, procedure: &Procedure) -> Option<&'a Arc<Pod>> {
        self.view.pod(&procedure.pod).filter(|pod| pod.uid != procedure.uid)
    }

    fn absence(&self, procedure: &Procedure) -> Absence {
        match procedure.ordinal {
            Some(ordinal) if self.is_surplus(Some(ordinal)) => Absence::Removed(ordinal),
            Some(_) => Absence::Temporary,
            None => Absence::Unknown,
        }
    }

    fn is_first_in_its_place(&self, pod: &Pod) -> bool {
        // The controller makes the claims just before the pod, and timestamps are whole seconds.
        let fresh = |claim: &&Claim| !claim.seeded && claim.created_at + SECOND >= pod.created_at;
        // With no claim there is no evidence: another pod may have run, and joined, while no host was looking.
        self.has_claims(pod) && self.view.claims_of(pod.ordinal).filter(fresh).count() == self.set.claim_templates.len()
    }

    fn has_claims(&self, _: &Pod) -> bool {
        !self.set.claim_templates.is_empty()
    }

    fn surplus_claims(&self) -> ClaimFate {
        self.set.claim_fate(Cause::ScaleDown)
    }

    fn has_kept_deleting(&self, ordinal: u32, seen: Option<i64>) -> bool {
        self.set.has_kept_deleting(ordinal, seen)
    }

    fn takes_claims_along(&self) -> bool {
        self.set.takes_claims_along
    }
}
