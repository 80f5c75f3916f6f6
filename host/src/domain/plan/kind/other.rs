//! Any owner that the host cannot read. Only its pods are known, so it has no surplus and no rollouts.
//!
//! A StatefulSet that has been deleted and has left its pods running is such an owner too.

use std::sync::Arc;

use super::{Absence, Kind};
use crate::domain::model::*;
use crate::domain::plan::procedure::Procedure;

pub struct Other<'a> {
    pub view: &'a View,
}

impl<'a> Kind<'a> for Other<'a> {
    fn describe(&self) -> Workload {
        Workload {
            owner: self.view.owner.clone(),
            replicas: None,
            first_ordinal: 0,
            service_name: None,
            pods: self.view.pods.clone(),
            outdated: Vec::new(),
            in_flight: Vec::new(),
        }
    }

    fn fill_gates(&self, gates: &mut GateSpec) {
        // The gates know a StatefulSet's pods and claims by their names, which a successor will take over.
        if self.view.owner.is_stateful_set() {
            return;
        }
        gates.pods = self.view.pods.iter().filter(|_| gates.holds).map(|pod| pod.name.clone()).collect();
    }

    fn generation(&self) -> Option<i64> {
        None
    }

    fn go_basis(&self) -> u64 {
        0
    }

    fn update_revision(&self) -> Option<&'a str> {
        None
    }

    fn revision_is_unknown(&self) -> bool {
        false
    }

    fn is_outdated(&self, _: &Pod) -> bool {
        false
    }

    fn has_members(&self) -> bool {
        false
    }

    fn is_surplus(&self, _: Option<u32>) -> bool {
        false
    }

    fn wants_no_pods(&self) -> bool {
        false
    }

    fn replaces_pods(&self) -> bool {
        self.view.owner.replaces_pods() && !self.view.owner.is_stateful_set()
    }

    fn missing(&self) -> usize {
        0
    }

    fn is_missing(&self, _: &str) -> bool {
        false
    }

    fn min_ready(&self) -> Millis {
        0
    }

    /// Such an owner may keep a finished pod for good, and replace it all the same.
    fn is_leftover(&self, pod: &Pod) -> bool {
        pod.is_finished()
    }

    fn must_wait_for(&self, _: Option<u32>, _: &dyn Fn(&Pod) -> bool) -> Option<String> {
        None
    }

    fn updates_first(&self, _: &Pod) -> Option<String> {
        None
    }

    fn successor(&self, procedure: &Procedure) -> Option<&'a Arc<Pod>> {
        let since = procedure.admitted_at.unwrap_or(procedure.since);
        let newer = |pod: &&Arc<Pod>| pod.uid != procedure.uid && pod.created_at + SECOND > since && pod.is_staying();
        let namesake = self.view.pod(&procedure.pod).filter(|pod| pod.uid != procedure.uid);
        namesake.or_else(|| self.view.pods.iter().filter(newer).max_by_key(|pod| pod.created_at))
    }

    fn absence(&self, _: Option<u32>) -> Absence {
        Absence::Unknown
    }

    fn is_first_in_its_place(&self, _: &Pod) -> bool {
        false
    }

    fn has_claims(&self, pod: &Pod) -> bool {
        !pod.claims.is_empty()
    }

    fn surplus_claims(&self) -> ClaimFate {
        ClaimFate::None
    }
}
