//! Finds the workloads with which one shares a budget, and adds them to its view.

use anyhow::Result;
use itertools::Itertools;

use super::cache::Cache;
use super::policy::entry::Entries;
use super::tenant::TenantState;
use crate::config::names::guard_name;
use crate::domain::model::{Rule, RuleState, View};
use crate::k8s::workload::peers::{self, Sharers};
use crate::support::sync::lock;

/// Whether the cache shows every write that a worker has made to a Guard. A new leader's shows its predecessor's only
/// once it has made one of its own.
pub async fn sees_all_guards(tenant: &TenantState) -> bool {
    let Some(written) = lock(&tenant.written_guard).clone() else { return false };
    tenant.context.guards.has_seen(&written).await
}

pub async fn add_peers(tenant: &TenantState, view: &mut View, from_cache: bool) -> Result<()> {
    let shares = |rule: &&Rule| rule.sharing.is_some() && rule.state != RuleState::Retired;
    let rules: Vec<&Rule> = view.rules.iter().filter(shares).collect();
    if rules.is_empty() {
        return Ok(());
    }
    let policies: Vec<String> = rules.iter().map(|rule| rule.name.clone()).collect();
    let labels: Vec<String> = rules.iter().filter_map(|rule| rule.sharing.as_ref()?.by_label.clone()).collect();
    let (context, namespace) = (&tenant.context, &tenant.namespace);
    let selected = selected_by(&lock(&tenant.cache), &tenant.policies.entries(), &policies);
    view.peers = match from_cache {
        false => peers::read(&context.writer.client, namespace, &view.owner, &policies, selected).await?,
        true => {
            let guards = context.guards.of(namespace);
            let sharers = peers::with_those_of(guards.iter().map(AsRef::as_ref), &view.owner, &policies, selected);
            let cache = lock(&tenant.cache);
            let peer = |(owner, policies)| {
                peers::peer(
                    cache.parts(&owner),
                    context.guards.get(namespace, &guard_name(&owner)).as_deref(),
                    policies,
                )
            };
            sharers.into_iter().filter_map(peer).collect()
        }
    };
    context.nodes.fill(&context.writer.client, view, &labels).await;
    Ok(())
}

/// A workload counts from the moment that it is selected, which is before it has a Guard.
fn selected_by(cache: &Cache, entries: &Entries, policies: &[String]) -> Sharers {
    let mut sharers = Sharers::new();
    for owner in cache
        .owners()
        .into_iter()
        .unique_by(|owner| owner.uid.clone())
        .filter(|owner| cache.is_of_interest(owner, entries))
    {
        let parts = cache.parts(&owner);
        let selects = |policy: &&String| entries.get(policy).is_some_and(|entry| entry.selects(&parts));
        let shared: Vec<String> = policies.iter().filter(selects).cloned().collect();
        if !shared.is_empty() {
            sharers.push((owner, shared));
        }
    }
    sharers
}
