//! Keeps a namespace's held list in step with its policies and its Guards.

use std::sync::Arc;

use anyhow::Result;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::policy::entry::Entry;
use super::policy::notes::Unguarded;
use super::tenant::TenantState;
use crate::config::names::{CLUSTER_HELD_LIST, HELD_LIST, LISTED};
use crate::domain::model::{HeldList, ListedPolicy};
use crate::k8s::{Guard, GuardObject, explain, gone, held_list, is_stale, scoped};
use crate::support::sync::now;

/// What the gates now read, and the Guards that it was made from.
pub struct Settled {
    /// None if there was no list, and none is needed.
    stored: Option<Arc<Guard>>,
    pub list: HeldList,
    pub guards: Vec<Arc<Guard>>,
    /// Some controller is no longer held.
    pub has_opened: bool,
}

pub async fn settle(tenant: &TenantState) -> Result<Settled> {
    let (context, namespace) = (&tenant.context, &tenant.namespace);
    let name = if tenant.is_home { CLUSTER_HELD_LIST } else { HELD_LIST };
    let (mut stored, guards) = (context.guards.get(namespace, name), context.guards.of(namespace));
    let earlier = stored.as_ref().map(|guard| guard.held.clone()).unwrap_or_default();
    let policies = policies(tenant, &earlier.policies);
    let mut list = HeldList { host: context.own_user.clone(), policies, ..HeldList::default() };
    guards.iter().for_each(|guard| list.add_workload(&guard.target, &guard.ledger));

    let mut written = Ok(());
    if list != earlier && (stored.is_some() || !list.is_empty()) {
        context.writer.leadership.check()?;
        let result = held_list::store(&context.writer.client, namespace, name, &list, stored.as_deref()).await;
        written = result.map(|guard| stored = Some(Arc::new(guard)));
    }
    let refusal = written.as_ref().err().filter(|error| !is_stale(error));
    let policies = || list.policies.iter().map(|policy| policy.name.clone()).collect();
    tenant.set_unguarded(name, refusal.map(|error| Unguarded { policies: policies(), why: explain(error) }));
    written.map(|()| Settled { stored, has_opened: earlier.holds_more_than(&list), list, guards })
}

fn policies(tenant: &TenantState, earlier: &[ListedPolicy]) -> Vec<ListedPolicy> {
    let list = |Entry { name, state, .. }: &Entry| match tenant.is_home {
        true => state.outline.listed_for_cluster_as(name),
        false => state.outline.listed_as(name),
    };
    let entries = tenant.policies.entries();
    let listed = Vec::from_iter(entries.iter().filter(|it| it.applies && it.state.abilities.holds()).filter_map(list));
    let is_awaited = |policy: &&ListedPolicy| match (policy.until, entries.get(&policy.name)) {
        (Some(until), _) => now() < until && !listed.iter().any(|it| it.is_same_version(policy)),
        // A new leader has yet to read it.
        (None, Some(Entry { state, .. })) => state.is_loading() && state.in_force.is_none() && !listed.contains(policy),
        (None, None) => false,
    };
    let awaited: Vec<_> = earlier.iter().filter(is_awaited).cloned().collect();
    [listed, awaited].concat()
}

impl Settled {
    /// Takes from the gates what the list has made needless. The pods must have their labels by now.
    pub async fn tidy(&self, tenant: &TenantState) -> Result<()> {
        let (writer, namespace) = (&tenant.context.writer, &tenant.namespace);
        let (api, mark) = (scoped::<GuardObject>(&writer.client, Some(namespace)), json!({"labels": {LISTED: "true"}}));
        for guard in self.guards.iter().filter(|guard| !guard.is_listed) {
            let patch = Patch::Merge(json!({"metadata": mark}));
            gone(writer.write(api.patch_metadata(&guard.name, &PatchParams::default(), &patch)).await)?;
        }
        let mut needless = tenant.context.guards.lists(namespace);
        needless.retain(|list| ![HELD_LIST, CLUSTER_HELD_LIST].contains(&list.name.as_str()));
        needless.extend(self.stored.clone().filter(|_| self.list.is_empty()));
        for list in needless {
            gone(writer.dissolve(&list).await)?;
        }
        Ok(())
    }

    /// Whether pods and claims may have labels that are no longer wanted.
    pub fn leaves_labels(&self) -> bool {
        self.has_opened || self.stored.is_some() && self.list.is_empty()
    }
}
