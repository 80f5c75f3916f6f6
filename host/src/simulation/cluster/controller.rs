//! What Kubernetes' own controllers would do next.

use std::sync::Arc;

use super::Cluster;
use crate::domain::model::*;

impl Cluster {
    fn by_ordinal(&self, ordinal: u32) -> Option<&Arc<Pod>> {
        self.pods.iter().find(|pod| pod.ordinal == Some(ordinal))
    }

    /// One step of the controllers that deletes no claim. Returns what it did, if anything.
    pub fn reconcile(&mut self) -> Option<String> {
        match self.rolling {
            Some(_) => self.reconcile_deployment(),
            None => self.drop_dead_owner().or_else(|| self.reconcile_set()),
        }
    }

    fn reconcile_set(&mut self) -> Option<String> {
        if self.set.update_revision.is_none() {
            self.set.update_revision = Some(self.counters.latest_revision.clone());
            return Some(String::new());
        }
        for ordinal in self.set.range() {
            let stale = |claim: &Claim| claim.ordinal == ordinal && claim.pod_owner.is_some();
            match self.by_ordinal(ordinal).map(|pod| pod.ready && pod.is_staying()) {
                // A claim that still belongs to an earlier pod keeps the new one from being made.
                None if self.claims.iter().any(stale) && self.set.ordered => return None,
                None if self.claims.iter().any(stale) => {}
                None => {
                    self.create(ordinal);
                    return Some(format!("{}-{ordinal} is created", self.set.name));
                }
                Some(_) if self.own_claims(ordinal, None) => return Some(String::new()),
                Some(false) if self.set.ordered => return None,
                Some(_) => {}
            }
        }
        let mut condemned: Vec<_> = self
            .pods
            .iter()
            .filter(|pod| pod.ordinal.is_some_and(|n| !self.set.range().contains(&n)))
            .cloned()
            .collect();
        condemned.sort_by_key(|pod| std::cmp::Reverse(pod.ordinal));
        for pod in &condemned {
            if self.set.deletes_claims && self.own_claims(pod.ordinal?, Some(pod.uid.clone())) {
                return Some(String::new());
            }
        }
        let due = match condemned.first() {
            Some(_) if self.set.ordered => condemned[..1].to_vec(),
            Some(_) => condemned,
            None if self.pods.iter().any(|pod| !pod.ready && !self.set.is_outdated(pod)) => Vec::new(),
            None => self
                .pods
                .iter()
                .filter(|pod| self.set.is_outdated(pod))
                .max_by_key(|pod| pod.ordinal)
                .cloned()
                .into_iter()
                .collect(),
        };
        if let Some(pod) = due.iter().find(|pod| !pod.terminating && !self.holds(pod)) {
            self.terminate(&pod.name, &pod.uid).ok()?;
            return Some(format!("{} is deleted by its StatefulSet", pod.name));
        }
        if self.pods.iter().all(|pod| pod.ready && pod.revision() == Some(self.latest_revision())) {
            self.set.current_revision = Some(self.counters.latest_revision.clone());
        }
        None
    }

    /// Makes the workload's pods, all ready.
    pub fn fill(&mut self) {
        match self.rolling {
            Some(_) => while self.reconcile().is_some() {},
            None => self.set.range().for_each(|ordinal| self.create(ordinal)),
        }
        self.pods.clone().iter().for_each(|pod| self.run(&pod.name, true));
    }

    /// Returns whether that changed anything.
    fn own_claims(&mut self, ordinal: u32, owner: Option<String>) -> bool {
        let present = self.by_ordinal(ordinal).map(|pod| pod.uid.clone());
        // The controller leaves alone a claim that names some other pod.
        let changes = |claim: &Claim| {
            claim.ordinal == ordinal
                && claim.pod_owner != owner
                && (claim.pod_owner.is_none() || claim.pod_owner == present)
        };
        let Some(at) = self.claims.iter().position(changes) else { return false };
        (self.claims[at].pod_owner, self.claims[at].version) = (owner, self.next_serial());
        true
    }

    fn hangs_on_a_dead_pod(&self, claim: &Claim) -> bool {
        claim.pod_owner.as_ref().is_some_and(|uid| !self.pods.iter().any(|pod| pod.uid == *uid))
    }

    /// One step of the garbage collector. Returns the claim that it deleted.
    pub fn collect(&mut self) -> Option<Claim> {
        let gated = self.guard.as_ref().is_some_and(|ledger| ledger.gates.holds);
        let may_go = |claim: &Claim| claim.anchor == Anchor::None && (!gated || claim.released == claim.pod_owner);
        let at = self.claims.iter().position(|claim| self.hangs_on_a_dead_pod(claim) && may_go(claim))?;
        Some(self.claims.remove(at))
    }

    /// From a claim that has another owner, the collector only takes the dead one.
    fn drop_dead_owner(&mut self) -> Option<String> {
        let at =
            self.claims.iter().position(|claim| claim.anchor != Anchor::None && self.hangs_on_a_dead_pod(claim))?;
        (self.claims[at].pod_owner, self.claims[at].version) = (None, self.next_serial());
        Some(String::new())
    }

    pub fn create(&mut self, ordinal: u32) {
        let (name, serial) = (format!("{}-{ordinal}", self.set.name), self.next_serial());
        let claims: Vec<String> =
            self.set.claim_templates.iter().map(|template| format!("{template}-{name}")).collect();
        for claim in &claims {
            if !self.claims.iter().any(|known| known.name == *claim) {
                self.claims.push(Claim {
                    name: claim.clone(),
                    version: serial.clone(),
                    ordinal,
                    created_at: self.now,
                    ..Claim::default()
                });
            }
        }
        let behind = matches!(self.set.strategy, Strategy::Rolling { partition } if ordinal.saturating_sub(self.set.first_ordinal) < partition);
        let revision =
            self.set.current_revision.clone().filter(|_| behind).unwrap_or(self.counters.latest_revision.clone());
        let mut labels = self.set.labels_of(ordinal);
        labels.insert(REVISION_LABEL.into(), revision);
        self.pods.push(Arc::new(Pod {
            uid: format!("{name}.{serial}"),
            name,
            version: serial,
            ordinal: Some(ordinal),
            labels,
            owners: vec![self.set.owner()],
            phase: PodPhase::Pending,
            created_at: self.now,
            node: Some("node".into()),
            ips: vec![std::net::Ipv4Addr::from(0x0A00_000Au32.wrapping_add(ordinal)).to_string()],
            claims,
            ..self.template.clone()
        }));
    }
}
