//! Reads one workload, from the caches or from the API server.

use std::sync::Arc;

use anyhow::Result;

use super::Worker;
use crate::domain::model::{Pod, Set, Time};
use crate::k8s::{Guard, live};
use crate::support::sync::{lock, now};

/// A workload's set, if it has one, and its pods.
type Parts = (Option<Arc<Set>>, Vec<Arc<Pod>>);

pub struct Look {
    pub guard: Option<Arc<Guard>>,
    /// None if the workload has gone.
    pub parts: Option<Parts>,
    /// When it was read from the API server, if it was.
    pub live_at: Option<Time>,
}

impl Worker {
    pub(super) fn look_in_cache(&mut self) -> Look {
        let guard = self.tenant.context.guards.get(&self.tenant.namespace, &self.name);
        let tenant = self.tenant.clone();
        let state = lock(&tenant.state);
        let parts = match self.owner.is_stateful_set() {
            true => self
                .follow(state.sets.get(&self.name).cloned(), guard.as_deref())
                .map(|set| (Some(set), state.pods_of(&self.owner))),
            false => Some((None, state.pods_of(&self.owner))),
        };
        Look { parts: parts.filter(|parts| exists(parts, guard.as_deref())), guard, live_at: None }
    }

    pub(super) async fn look_live(&mut self) -> Result<Look> {
        let tenant = self.tenant.clone();
        let _turn = tenant.looks.acquire().await?;
        let live_at = Some(now());
        let (client, namespace) = (&tenant.context.writer.client, tenant.namespace.as_str());
        // The Guard is read first, so that no pod is older than the ledger that it is judged by.
        let guard = live::guard(client, namespace, &self.name).await?.map(Arc::new);
        let parts = if self.owner.is_stateful_set() {
            match self.follow(live::set(client, namespace, &self.name).await?.map(Arc::new), guard.as_deref()) {
                Some(set) => Some((
                    Some(set.clone()),
                    live::pods(client, namespace, &self.owner, std::slice::from_ref(&set.selector)).await?,
                )),
                None => None,
            }
        } else {
            let selectors: Vec<_> = {
                let state = lock(&tenant.state);
                let known = state.pods_of(&self.owner);
                let listed = |name| guard.as_ref().is_some_and(|guard| guard.ledger.policies.contains(name));
                let bearing = state
                    .policies
                    .iter()
                    .filter(|(name, entry)| listed(*name) || known.iter().any(|pod| entry.matches(&pod.labels)));
                bearing.filter_map(|(_, entry)| entry.selector().cloned()).collect()
            };
            let mut pods = live::pods(client, namespace, &self.owner, &selectors).await?;
            // A pod that has stopped matching is still there, and is owed its undo.
            for procedure in guard
                .iter()
                .flat_map(|guard| &guard.ledger.procedures)
                .filter(|p| crate::config::policy::is_dns_name(&p.pod))
            {
                if !pods.iter().any(|pod| pod.name == procedure.pod) {
                    let pod = live::pod(client, namespace, &procedure.pod).await?;
                    pods.extend(
                        pod.filter(|pod| pod.controller().is_some_and(|it| it.uid == self.owner.uid)).map(Arc::new),
                    );
                }
            }
            Some((None, pods))
        };
        Ok(Look { parts: parts.filter(|parts| exists(parts, guard.as_deref())), guard, live_at })
    }

    /// Takes the set of this name as the owner, unless it is going or the Guard is its predecessor's.
    fn follow(&mut self, set: Option<Arc<Set>>, guard: Option<&Guard>) -> Option<Arc<Set>> {
        let set = set.filter(|set| !set.deleting && guard.is_none_or(|guard| guard.target.uid == set.uid))?;
        self.owner = set.owner();
        Some(set)
    }
}

/// An owner that the host cannot read has gone once it has no pods and nothing is left to finish.
fn exists((set, pods): &Parts, guard: Option<&Guard>) -> bool {
    set.is_some()
        || pods.iter().any(|pod| pod.is_staying())
        || guard.is_some_and(|guard| !guard.ledger.procedures.is_empty())
}
