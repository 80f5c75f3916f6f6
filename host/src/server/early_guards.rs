//! Holds the workloads that a policy selects before its ConfigMap is stored. The hold ends by itself if the ConfigMap
//! never is.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use kube::Client;

use crate::config::names::guard_name;
use crate::config::policy::Spec;
use crate::domain::model::View;
use crate::domain::plan;
use crate::k8s::workload::{self, Parts};
use crate::k8s::{Guard, Guards, Writer, is_stale, live};
use crate::support::sync::now;

const WRITES_AT_ONCE: usize = 16;

pub struct EarlyGuards<'a> {
    pub client: &'a Client,
    pub guards: &'a Guards,
    pub namespace: &'a str,
    pub policy: &'a str,
    pub spec: &'a Spec,
}

impl EarlyGuards<'_> {
    /// One that fails does not keep the others from their Guards.
    pub async fn place(&self) -> Result<()> {
        let workloads = workload::selected(self.client, self.namespace, &self.spec.selector).await?;
        let writes: Vec<_> = workloads.iter().map(|parts| self.hold(parts)).collect();
        stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
    }

    async fn hold(&self, parts: &Parts) -> Result<()> {
        let (name, mut changes) = (guard_name(&parts.owner), self.guards.changes());
        let mut guard = self.guards.get(self.namespace, &name);
        while !guard.as_ref().is_some_and(|guard| self.is_bound(guard, parts)) {
            match self.store(parts, guard.as_deref()).await {
                Err(error) if is_stale(&error) => {
                    guard = live::guard(self.client, self.namespace, &name).await?.map(Arc::new)
                }
                Err(error) => return Err(error).context(format!("cannot write the Guard {name}")),
                Ok(()) => break,
            }
        }
        // The gates learn of a Guard through a watch, as this replica does.
        while !self.guards.get(self.namespace, &name).is_some_and(|guard| guard.ledger.gates.holds) {
            changes.recv().await.ok();
        }
        Ok(())
    }

    fn is_bound(&self, guard: &Guard, parts: &Parts) -> bool {
        let lists = guard.ledger.policies.iter().any(|policy| policy == self.policy);
        lists && guard.ledger.gates.holds && guard.target.uid == parts.owner.uid
    }

    async fn store(&self, parts: &Parts, over: Option<&Guard>) -> Result<()> {
        let Parts { owner, set, pods } = parts.clone();
        let ledger = over
            .map(|guard| if guard.target.uid == owner.uid { guard.ledger.clone() } else { guard.ledger.inherited() });
        let view = View { now: now(), owner, set, pods, ..View::default() };
        let ledger = plan::expect_policy(&view, &ledger.unwrap_or_default(), self.policy, self.spec.holds_evictions());
        Writer::store_without_lease(self.client, self.namespace, &view.owner, &ledger, over).await.map(drop)
    }
}
