//! Holds what a policy selects before its ConfigMap is stored. The hold ends by itself if the ConfigMap never is.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use kube::Client;

use crate::config::names::{HELD_LIST, guard_name};
use crate::domain::model::{HeldList, Ledger, ListedPolicy};
use crate::domain::plan::{self, POLICY_ARRIVES};
use crate::k8s::workload::Parts;
use crate::k8s::{Guard, Guards, Writer, held_list};
use crate::support::sync::now;

const WRITES_AT_ONCE: usize = 16;

pub struct EarlyGuards<'a> {
    pub client: &'a Client,
    pub guards: &'a Guards,
    pub namespace: &'a str,
    pub policy: &'a ListedPolicy,
    /// Why admission refuses the policy, if it does.
    pub refusal: Option<&'a str>,
}

impl EarlyGuards<'_> {
    /// One that fails does not keep the others from their Guards.
    pub async fn place(&self, workloads: &[Parts]) -> Result<()> {
        let writes: Vec<_> = workloads.iter().map(|parts| self.hold(parts)).collect();
        let placed = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await;
        placed.into_iter().chain([self.list_in(HELD_LIST).await]).collect()
    }

    /// Whether an earlier version of the policy already has all of these workloads, which a refusal then leaves to it.
    pub fn are_bound(&self, workloads: &[Parts]) -> bool {
        let is_bound = |parts: &Parts| {
            let guard = self.guards.get(self.namespace, &guard_name(&parts.owner));
            guard.is_some_and(|it| self.is_bound(&it, parts) && !it.ledger.refused.contains_key(&self.policy.name))
        };
        workloads.iter().all(is_bound)
    }

    /// Adds the policy's selector to the held list of this name.
    pub async fn list_in(&self, name: &str) -> Result<()> {
        let policy = ListedPolicy { until: Some(now() + POLICY_ARRIVES), ..self.policy.clone() };
        let has_it = |guard: &Guard| guard.held.policies.iter().any(|listed| listed.is_same_version(&policy));
        let add = |list: &mut HeldList| {
            list.policies.retain(|listed| listed.until.is_none() || listed.name != policy.name);
            list.policies.push(policy.clone());
        };
        held_list::change(self.client, self.namespace, name, add).await.context(format!("cannot write {name}"))?;
        self.wait_for(name, has_it).await;
        Ok(())
    }

    async fn hold(&self, parts: &Parts) -> Result<()> {
        let expect = |guard: Option<&Guard>| {
            let view = parts.clone().into_view(now());
            let ledger = match guard {
                Some(guard) if self.is_bound(guard, parts) => return None,
                Some(guard) if guard.target.uid == view.owner.uid => guard.ledger.clone(),
                Some(guard) => guard.ledger.inherited(),
                None => Ledger::default(),
            };
            Some(plan::expect_policy(&view, &ledger, self.policy, self.refusal))
        };
        let name = guard_name(&parts.owner);
        let known = self.guards.get(self.namespace, &name);
        Writer::change_without_lease(self.client, self.namespace, &parts.owner, known.as_deref().cloned(), expect)
            .await
            .context(format!("cannot write the Guard {name}"))?;
        self.wait_for(&name, |guard| guard.ledger.gates.holds).await;
        Ok(())
    }

    /// The gates learn of a Guard through a watch, as this replica does.
    async fn wait_for(&self, name: &str, holds: impl Fn(&Guard) -> bool) {
        let mut changes = self.guards.changes();
        while !self.guards.get(self.namespace, name).is_some_and(|guard| holds(&guard)) {
            changes.recv().await.ok();
        }
    }

    fn is_bound(&self, guard: &Guard, parts: &Parts) -> bool {
        let holds_deployment = self.policy.holds_deployments && parts.owner.has_replica_sets();
        let holds = guard.ledger.gates.holds && (guard.ledger.holds_deployment || !holds_deployment);
        let selects = parts.pods.iter().all(|pod| guard.ledger.guards(pod));
        guard.ledger.policies.contains(&self.policy.name) && holds && selects && guard.target.uid == parts.owner.uid
    }
}

/// Ends the holds of a refused policy now that a version is accepted, which may select other pods or only observe.
pub async fn end_refusals(client: &Client, guards: Vec<Arc<Guard>>, policy: &str) -> Result<()> {
    for guard in guards.iter().filter(|guard| guard.ledger.refused.contains_key(policy)) {
        let forget = |guard: Option<&Guard>| {
            let mut ledger = guard?.ledger.clone();
            ledger.forget_refused(|name| name == policy);
            Some(ledger)
        };
        Writer::change_without_lease(client, &guard.namespace, &guard.target, Some(Guard::clone(guard)), forget)
            .await?;
    }
    Ok(())
}
