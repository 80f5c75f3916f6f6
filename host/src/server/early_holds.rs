//! What happens between the verdict on a policy and the answer to its writer: its pods are held, so that the rest of
//! the same `kubectl apply` cannot take them, and whatever it will not protect is named.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::early_guards::{EarlyGuards, end_refusals};
use crate::config::exclusions::Exclusions;
use crate::config::names::{CLUSTER_HELD_LIST, Install, cluster_policy_name};
use crate::config::policy::{Outline, Spec};
use crate::domain::coverage::{self, SELECTS_NOTHING};
use crate::domain::model::{ListedPolicy, Selector};
use crate::k8s::{Guards, NetworkWatch, scoped, timed, workload};

const NAMESPACES_AT_ONCE: usize = 8;

pub struct EarlyHolds {
    pub client: Client,
    pub guards: Arc<Guards>,
    pub network: Arc<NetworkWatch>,
    pub install: Install,
    pub exclusions: Exclusions,
}

/// A policy whose ConfigMap is being written.
pub struct Arrival<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub is_cluster_policy: bool,
    pub outline: &'a Outline,
    /// The whole of it, if it has loaded and prepares pods.
    pub preparing: Option<&'a Spec>,
    /// Whether its plugin holds pods, or may.
    pub holds: bool,
    pub refusal: Option<&'a str>,
    pub dry_run: bool,
}

/// What the policy's selector matched.
#[derive(Default)]
pub struct Findings {
    /// Some workload is held that no earlier version of the policy had.
    pub holds_anew: bool,
    pub lacks_selector: bool,
    pub warnings: Vec<String>,
}

impl EarlyHolds {
    pub async fn place(&self, arrival: &Arrival<'_>) -> Result<Findings> {
        let Some(selector) = &arrival.outline.selector else {
            return Ok(Findings { lacks_selector: true, ..Findings::default() });
        };
        let Arrival { namespace, is_cluster_policy, .. } = *arrival;
        let name = if is_cluster_policy { cluster_policy_name(arrival.name) } else { arrival.name.into() };
        if arrival.refusal.is_none() && !arrival.dry_run {
            let guards = if is_cluster_policy { self.guards.all() } else { self.guards.of(namespace) };
            end_refusals(&self.client, guards, &name).await?;
        }
        let policy = arrival.outline.listed_as(&name).filter(|_| arrival.holds);
        let namespaces = match is_cluster_policy {
            true => self.list_for_cluster(arrival, selector).await?,
            false => BTreeSet::from([namespace.into()]),
        };
        let holds: Vec<_> = namespaces.iter().map(|it| self.place_in(it, arrival, selector, policy.as_ref())).collect();
        let found = stream::iter(holds).buffer_unordered(NAMESPACES_AT_ONCE).collect::<Vec<_>>().await;
        let found: Vec<_> = found.into_iter().collect::<Result<_>>()?;
        let holds_anew = found.iter().flatten().any(|findings| findings.holds_anew);
        let warnings = match found.iter().all(Option::is_none) {
            true => vec![format!("{SELECTS_NOTHING}, so check it unless they are yet to be made")],
            false => found.into_iter().flatten().flat_map(|it| it.warnings).take(coverage::MAX_NAMED).collect(),
        };
        Ok(Findings { holds_anew, lacks_selector: false, warnings })
    }

    /// None if it selects nothing there.
    async fn place_in(
        &self,
        namespace: &str,
        arrival: &Arrival<'_>,
        selector: &Selector,
        policy: Option<&ListedPolicy>,
    ) -> Result<Option<Findings>> {
        let selected = workload::selected(&self.client, namespace, selector).await?;
        let mut findings = Findings::default();
        // A refused policy holds only departures that are about to begin, so it needs something to select.
        let is_needed = arrival.refusal.is_none() || !selected.workloads.is_empty();
        if let Some(policy) = policy.filter(|_| is_needed && !arrival.dry_run) {
            let early = self.early_guards(namespace, arrival, policy);
            findings.holds_anew = !early.are_bound(&selected.workloads);
            early.place(&selected.workloads).await?;
        }
        if policy.is_some() {
            findings.warnings = coverage::unheld(selected.pods.iter().map(AsRef::as_ref), false);
        }
        if let Some(spec) = arrival.preparing {
            findings.warnings.extend(self.misfits(namespace, spec, &selected.workloads).await);
        }
        Ok((!selected.is_empty()).then_some(findings))
    }

    /// Where the policy and the Services or the autoscalers of its workloads do not fit.
    async fn misfits(&self, namespace: &str, spec: &Spec, workloads: &[workload::Parts]) -> Vec<String> {
        if !workloads.iter().any(|parts| spec.moves_pods() || parts.owner.is_deployment()) {
            return Vec::new();
        }
        self.network.begin(spec.moves_pods()).await;
        let Some(network) = self.network.of(namespace, spec.moves_pods()) else { return Vec::new() };
        workloads
            .iter()
            .flat_map(|parts| spec.network_warnings(&network, &parts.owner, &parts.kind, &parts.pods))
            .collect()
    }

    fn early_guards<'a>(
        &'a self,
        namespace: &'a str,
        arrival: &Arrival<'a>,
        policy: &'a ListedPolicy,
    ) -> EarlyGuards<'a> {
        EarlyGuards { client: &self.client, guards: &self.guards, namespace, policy, refusal: arrival.refusal }
    }

    /// One write holds every namespace at once. Returns those that have pods, whose Guards then say why they wait.
    async fn list_for_cluster(&self, arrival: &Arrival<'_>, selector: &Selector) -> Result<BTreeSet<String>> {
        let home = &self.install.namespace;
        let Some(covered) = arrival.outline.namespace_selector.as_ref().filter(|_| arrival.namespace == home) else {
            return Ok(BTreeSet::new());
        };
        if let Some(policy) = arrival.outline.listed_for_cluster_as(arrival.name)
            && arrival.holds
            && !arrival.dry_run
        {
            self.early_guards(home, arrival, &policy).list_in(CLUSTER_HELD_LIST).await?;
        }
        let (mut namespaces, selected) = (BTreeSet::new(), ListParams::default().labels(&selector.query()));
        for scope in self.install.watched() {
            let pods = timed(scoped::<Pod>(&self.client, scope.as_deref()).list_metadata(&selected)).await?;
            namespaces.extend(pods.iter().filter_map(ResourceExt::namespace));
        }
        let match_expressions = [covered.requirements(), self.exclusions.requirements()].concat();
        let served = ListParams::default().labels(&Selector { match_expressions, ..Selector::default() }.query());
        let served = timed(Api::<Namespace>::all(self.client.clone()).list_metadata(&served)).await?;
        Ok(served.iter().map(ResourceExt::name_any).filter(|name| name != home && namespaces.contains(name)).collect())
    }
}
