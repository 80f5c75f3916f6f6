//! What a policy selects and does not hold, in words for its status. A policy with nothing to say here protects all
//! that it selects.

use std::collections::BTreeMap;

use super::cache::Cache;
use super::entry::Entry;
use crate::config::policy::Mode;
use crate::domain::model::{Owner, Pod, selects_workload};
use crate::domain::text;
use crate::plugin::sandbox::Policy;

/// Bounds the size of a status.
const MAX_NAMED: usize = 3;

/// Most serious first.
pub fn gaps(cache: &Cache, name: &str, entry: &Entry) -> Vec<String> {
    let holds = |policy: &&Policy| policy.plugin.abilities.holds() && policy.spec.mode != Mode::Observe;
    let Some(policy) = entry.good.as_deref().filter(holds) else { return Vec::new() };
    let (mut unowned, mut others) = (Vec::new(), BTreeMap::new());
    for pod in cache.pods.values().filter(|pod| pod.is_staying() && entry.matches(&pod.labels)) {
        match pod.controller().filter(|owner| owner.kind != "Node") {
            None => unowned.push(pod.name.clone()),
            Some(owner) if owner.is_stateful_set() => {}
            Some(owner) => drop(others.entry(&owner.uid).or_insert_with(|| describe(owner, pod))),
        }
    }
    let others = listed(others.into_values().collect());
    let sets_labels = !policy.spec.while_leaving.labels.is_empty();

    let mut gaps = unguarded(cache, name);
    gaps.extend(unusable(cache, policy));
    gaps.extend(others.iter().map(|owners| {
        let labels = if sets_labels { "; whileLeaving labels are set only on a StatefulSet's pods" } else { "" };
        format!("scale-downs and rollouts of {owners} are not held, only evictions and deletes{labels}")
    }));
    gaps.extend(listed(unowned).map(|pods| format!("nothing holds {pods}, which no controller owns")));
    gaps
}

fn unguarded(cache: &Cache, name: &str) -> Vec<String> {
    let failures = cache.unguarded.iter().filter(|(_, failure)| failure.policies.iter().any(|policy| policy == name));
    let describe = |(guard, failure): (&String, &super::cache::Unguarded)| {
        text::reason(format!("{guard} is not protected, since its Guard cannot be written: {}", failure.why))
    };
    failures.take(MAX_NAMED).map(describe).collect()
}

fn unusable(cache: &Cache, policy: &Policy) -> Vec<String> {
    let broken = cache.sets.values().filter(|set| set.selector.broken_by(&policy.spec.while_leaving.labels).is_some());
    let selected =
        broken.filter(|set| selects_workload(&policy.spec.selector, Some(set), &cache.pods_of(&set.owner())));
    let mut gaps: Vec<String> = selected
        .filter_map(|set| {
            let rule = policy.spec.rule_for(&policy.name, &policy.digest, policy.plugin.abilities, Some(&set.selector));
            Some(format!("no pod of {} can leave: {}", set.name, rule.why_unusable()?))
        })
        .collect();
    gaps.sort();
    gaps.truncate(MAX_NAMED);
    gaps
}

/// People know a ReplicaSet by its Deployment.
fn describe(owner: &Owner, pod: &Pod) -> String {
    let hash = pod.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
    match hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => format!("Deployment {deployment}"),
        None => text::line(&format!("{} {}", owner.kind, owner.name), 100),
    }
}

/// None if there are no names.
fn listed(mut names: Vec<String>) -> Option<String> {
    names.sort();
    names.dedup();
    let more = names.split_off(names.len().min(MAX_NAMED)).len();
    names.extend((more > 0).then(|| format!("{more} more")));
    (!names.is_empty()).then(|| names.join(", "))
}
