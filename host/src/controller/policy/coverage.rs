//! What a policy selects and does not hold, in words for its status. A policy with nothing to say here protects all
//! that it selects.

use super::entry::{Entries, Entry};
use super::notes::{Notes, Unguarded};
use crate::config::policy::{Mode, Spec};
use crate::controller::cache::Cache;
use crate::controller::tenant::TenantState;
use crate::domain::coverage::{self, MAX_NAMED, SELECTS_NOTHING};
use crate::domain::model::{Kind, Selector, Strategy};
use crate::domain::text;
use crate::k8s::workload::Parts;
use crate::plugin::sandbox::Policy;
use crate::support::sync::lock;

/// Most serious first.
pub fn warnings(tenant: &TenantState, entries: &Entries, entry: &Entry) -> Vec<String> {
    let (state, mut warnings) = (&entry.state, Vec::new());
    let enforced = state.in_force.as_deref().filter(|policy| policy.spec.mode != Mode::Observe);
    if enforced.is_some() && state.abilities.holds() {
        warnings.extend(tenant.context.installed.shortcomings().into_iter().map(String::from));
    }
    warnings.extend(state.in_force.iter().flat_map(|policy| policy.flaws().iter().cloned()));
    // A cleanup policy has done its work when it matches nothing.
    let seen = state.selector().filter(|selector| entry.concerns_workloads() && tenant.sees_all_of(selector));
    let (cache, notes) = (lock(&tenant.cache), lock(&tenant.notes));
    if tenant.is_home && entry.concerns_workloads() && !notes.found.contains_key(&entry.name) {
        warnings.push("its selectors match no pod".into());
    }
    warnings.extend(seen.filter(|selector| selects_nothing(&cache, selector)).map(|_| SELECTS_NOTHING.into()));
    warnings.extend(enforced.into_iter().flat_map(|policy| gaps(&cache, &notes, entries, entry, policy)));
    let prepares = state.in_force.iter().filter(|policy| policy.abilities.removal);
    warnings.extend(prepares.flat_map(|policy| misfits(tenant, &cache, entry, &policy.spec)));
    warnings
        .extend(state.copy_error.iter().map(|why| format!("no copy of this version is kept: {}", text::reason(why))));
    warnings
}

fn gaps(cache: &Cache, notes: &Notes, entries: &Entries, entry: &Entry, policy: &Policy) -> Vec<String> {
    if !policy.abilities.holds() {
        let repairs = policy.abilities.repair;
        let keys = [
            ("deployments", policy.spec.deployments.is_some()),
            ("onDelete", policy.spec.rolls_on_delete()),
            ("windows", policy.spec.has_windows() && !repairs),
            ("sharedBudget", policy.spec.sharing().is_some() && !repairs),
        ];
        let idle = keys.into_iter().filter(|(_, is_set)| *is_set);
        return idle.map(|(key, _)| format!("`{key}` does nothing, since the policy answers no removal")).collect();
    }
    let sets_labels = !policy.spec.while_leaving.labels.is_empty();
    let selected = selected_workloads(cache, entry, sets_labels);
    let pods = cache.pods.values().map(AsRef::as_ref).filter(|pod| entry.matches(&pod.labels));

    let mut gaps = unguarded(notes, &entry.name);
    gaps.extend(first_few(selected.iter().filter_map(|parts| unusable(parts, policy))));
    gaps.extend(coverage::unheld(pods, sets_labels));
    if !policy.spec.deployment_mode().holds() && sets_labels {
        gaps.push("with `deployments: evictions-only`, a Deployment's pods get no whileLeaving labels".into());
    }
    gaps.extend(first_few(selected.iter().filter_map(|parts| overridden(entries, parts))));
    gaps
}

/// Where the policy and the Services or the autoscalers of its workloads do not fit.
fn misfits(tenant: &TenantState, cache: &Cache, entry: &Entry, spec: &Spec) -> Vec<String> {
    let may_misfit = !tenant.is_home && (spec.moves_pods() || !cache.deployments.is_empty());
    let network = may_misfit.then(|| tenant.context.network.of(&tenant.namespace, spec.moves_pods())).flatten();
    let Some(network) = network else { return Vec::new() };
    let autoscaled = network
        .autoscalers
        .iter()
        .filter_map(|it| Some(cache.deployments.get(&("Deployment".into(), it.deployment.clone()))?.owner.clone()));
    let owners = if spec.moves_pods() { cache.owners() } else { autoscaled.collect() };
    let selected = owners.iter().map(|owner| cache.parts(owner)).filter(|parts| entry.selects(parts));
    first_few(selected.flat_map(|parts| spec.network_warnings(&network, &parts.owner, &parts.kind, &parts.pods)))
}

fn selects_nothing(cache: &Cache, selector: &Selector) -> bool {
    !cache.pods.values().any(|pod| selector.matches(&pod.labels))
        && !cache.sets.values().any(|set| Kind::StatefulSet(set.clone()).would_have(selector))
        && !cache.deployments.values().any(|deployment| selector.matches(&deployment.template_labels))
}

/// The StatefulSets and Deployments that there could be something to say about.
fn selected_workloads(cache: &Cache, entry: &Entry, sets_labels: bool) -> Vec<Parts> {
    let deployments = cache.deployments.values().filter(|_| sets_labels).map(|deployment| deployment.owner.clone());
    let sets = cache.sets.values().filter(|set| sets_labels || set.own_budget.is_some()).map(|set| set.owner());
    let notable = sets.chain(deployments);
    notable.map(|owner| cache.parts(&owner)).filter(|parts| entry.selects(parts)).collect()
}

fn unguarded(notes: &Notes, name: &str) -> Vec<String> {
    let failures = notes.unguarded.iter().filter(|(_, failure)| failure.policies.iter().any(|policy| policy == name));
    let describe = |(guard, failure): (&String, &Unguarded)| {
        text::reason(format!("{guard} is not protected, since its Guard cannot be written: {}", failure.why))
    };
    failures.take(MAX_NAMED).map(describe).collect()
}

fn unusable(parts: &Parts, policy: &Policy) -> Option<String> {
    let rule = policy.spec.rule_for(&policy.name, &policy.digest, policy.abilities, &parts.kind);
    Some(format!("no pod of {} can leave: {}", parts.owner.name, rule.why_unusable()?))
}

/// The host rolls a held set's pods itself, so the set's own pace counts for nothing.
fn overridden(entries: &Entries, parts: &Parts) -> Option<String> {
    let set = parts.kind.set().filter(|set| set.strategy != Strategy::OnDelete)?;
    let own = set.own_budget?;
    let rules = entries.rules(parts, &[], false);
    let budget = rules.iter().map(|rule| rule.max_unavailable.of(set.replicas as usize)).min()?;
    (own != budget).then(|| {
        let name = &set.name;
        format!(
            "{name}'s rollingUpdate.maxUnavailable of {own} is overridden by its policies' maxUnavailable of {budget}"
        )
    })
}

fn first_few(gaps: impl Iterator<Item = String>) -> Vec<String> {
    let mut gaps: Vec<String> = gaps.collect();
    gaps.sort();
    gaps.truncate(MAX_NAMED);
    gaps
}
