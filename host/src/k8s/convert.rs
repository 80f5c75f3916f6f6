//! Turns Kubernetes objects into compact views.

use k8s_openapi::api::apps::v1::{DeploymentStrategy, StatefulSet};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::LeanPod;
pub use super::fields::owners;
use super::fields::{count, count_of, time};
use crate::config::names::{GUARDED, NAMESPACE_OWNER, UNTIL_SET_GOES};
use crate::domain::model::*;

const MAX_CONDITION_MESSAGE: usize = 1 << 10;

/// For a pod that is already parsed whole. The host itself reads each as a `LeanPod`.
pub fn pod(pod: core::Pod) -> Pod {
    // Every field of the one is a field of the other, of the same type.
    serde_json::to_value(pod).and_then(serde_json::from_value::<LeanPod>).unwrap_or_default().into()
}

pub fn details(pod: core::Pod) -> PodDetails {
    let spec = pod.spec.unwrap_or_default();
    let sidecars = spec.init_containers.iter().flatten().filter(|it| it.restart_policy.as_deref() == Some("Always"));
    let mut ports: Vec<NamedPort> = Vec::new();
    // A name need be unique only within a container, and a Service takes the first in this order.
    for container in spec.containers.iter().chain(sidecars) {
        for port in
            container.ports.iter().flatten().filter(|port| port.protocol.as_deref().is_none_or(|it| it == "TCP"))
        {
            let name = port.name.clone().filter(|name| !name.is_empty() && ports.iter().all(|it| it.name != *name));
            if let Some((name, number)) = name.zip(port.container_port.try_into().ok()) {
                ports.push(NamedPort { name, number, container: container.name.clone() });
            }
        }
    }
    let conditions = pod.status.and_then(|status| status.conditions).into_iter().flatten();
    PodDetails { ports, conditions: conditions.map(condition).collect() }
}

fn condition(condition: core::PodCondition) -> PodCondition {
    let message = condition.message.unwrap_or_default();
    PodCondition {
        kind: condition.type_,
        status: match condition.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        },
        reason: condition.reason.unwrap_or_default(),
        message: message[..message.floor_char_boundary(MAX_CONDITION_MESSAGE)].into(),
        changed_at: time(condition.last_transition_time),
    }
}

pub fn set(set: StatefulSet) -> Set {
    let (metadata, spec, status) = (set.metadata, set.spec.unwrap_or_default(), set.status.unwrap_or_default());
    let strategy = spec.update_strategy.unwrap_or_default();
    let templates = spec.volume_claim_templates.into_iter().flatten();
    let retention = spec.persistent_volume_claim_retention_policy.unwrap_or_default();
    // Another finalizer may outlast the collector's, which then no longer shows how the set was deleted.
    let is_foreground = metadata.finalizers.iter().flatten().any(|it| it == "foregroundDeletion");
    let has_orphan_finalizer = metadata.finalizers.iter().flatten().any(|it| it == "orphan");
    let own_budget = strategy.rolling_update.as_ref().and_then(|rolling| rolling.max_unavailable.as_ref());
    Set {
        // A newer API server fills in 1 by itself.
        own_budget: own_budget
            .filter(|written| **written != IntOrString::Int(1))
            .map(|written| count_of(written, count(spec.replicas, 1)).max(1)),
        unknown_strategy: strategy
            .type_
            .clone()
            .filter(|it| !["RollingUpdate", "OnDelete", "Recreate"].contains(&&**it)),
        orphans: metadata.deletion_timestamp.is_some() && (has_orphan_finalizer || !is_foreground),
        name: metadata.name.unwrap_or_default(),
        uid: metadata.uid.unwrap_or_default(),
        generation: metadata.generation.unwrap_or_default(),
        deleting: metadata.deletion_timestamp.is_some(),
        replicas: count(spec.replicas, 1),
        first_ordinal: count(spec.ordinals.and_then(|ordinals| ordinals.start), 0),
        service_name: spec.service_name.filter(|name| !name.is_empty()),
        selector: selector(spec.selector),
        template_labels: spec.template.metadata.and_then(|metadata| metadata.labels).unwrap_or_default(),
        ordered: spec.pod_management_policy.as_deref() != Some("Parallel"),
        min_ready: Millis::from(count(spec.min_ready_seconds, 0)) * SECOND,
        strategy: match (strategy.type_.as_deref(), strategy.rolling_update) {
            (Some("RollingUpdate"), None) => Strategy::TopDown,
            (Some("RollingUpdate") | None, rolling) => {
                Strategy::Rolling { partition: count(rolling.and_then(|rolling| rolling.partition), 0) }
            }
            (Some("Recreate"), _) => Strategy::Recreate,
            (Some(_), _) => Strategy::OnDelete,
        },
        current_revision: status.current_revision,
        update_revision: status.update_revision.filter(|_| status.observed_generation == metadata.generation),
        claim_templates: templates.filter_map(|template| template.metadata.name).collect(),
        deletes_claims: retention.when_scaled.as_deref() == Some("Delete"),
        takes_claims_along: retention.when_deleted.as_deref() == Some("Delete"),
        watched: None,
    }
}

/// How many pods a rollout may leave a Deployment short of. None under `Recreate`.
pub fn max_unavailable(strategy: DeploymentStrategy, replicas: u32) -> Option<u32> {
    let rolling =
        (strategy.type_.as_deref() != Some("Recreate")).then(|| strategy.rolling_update.unwrap_or_default())?;
    let or_default = |value: Option<IntOrString>| value.unwrap_or(IntOrString::String("25%".into()));
    let unavailable = count_of(&or_default(rolling.max_unavailable), replicas);
    // A surge is rounded up, so it is 0 only if it says so. Kubernetes then lets one pod go, or nothing could roll.
    let surges = count_of(&or_default(rolling.max_surge), 100) > 0;
    Some(if surges { unavailable } else { unavailable.max(1) })
}

pub fn selector(selector: meta::LabelSelector) -> Selector {
    let requirement = |meta::LabelSelectorRequirement { key, operator, values }| {
        Some(Requirement {
            key,
            operator: serde_json::from_value(operator.into()).ok()?,
            values: values.unwrap_or_default(),
        })
    };
    Selector {
        match_labels: selector.match_labels.unwrap_or_default(),
        match_expressions: selector.match_expressions.into_iter().flatten().filter_map(requirement).collect(),
    }
}

/// None for a claim that no StatefulSet's template could have made.
pub fn claim(claim: core::PersistentVolumeClaim) -> Option<Claim> {
    let (metadata, spec) = (claim.metadata, claim.spec.unwrap_or_default());
    let name = metadata.name?;
    let mut annotations = metadata.annotations.unwrap_or_default();
    // A volume that was made for the claim is named after it. Any other may hold data.
    let foreign_volume = spec
        .volume_name
        .is_some_and(|volume| !volume.is_empty() && metadata.uid.as_ref().is_none_or(|uid| !volume.contains(uid)));
    let anchor = match annotations.get(NAMESPACE_OWNER).map(String::as_str) {
        _ if !metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Namespace") => Anchor::None,
        None => Anchor::Foreign,
        Some(UNTIL_SET_GOES) => Anchor::UntilSetGoes,
        Some(_) => Anchor::Lasting,
    };
    let is_other =
        |it: &&meta::OwnerReference| it.controller == Some(true) && !["Pod", "StatefulSet"].contains(&&*it.kind);
    let other_controller = metadata.owner_references.iter().flatten().find(is_other);
    Some(Claim {
        other_controller: other_controller.map(|owner| format!("{} {}", owner.kind, owner.name)),
        anchor,
        is_labelled: metadata.labels.is_some_and(|labels| labels.contains_key(GUARDED)),
        ordinal: split_ordinal(&name)?.1,
        name,
        version: metadata.resource_version.unwrap_or_default(),
        created_at: time(metadata.creation_timestamp).unwrap_or_default(),
        seeded: spec.data_source.is_some() || spec.data_source_ref.is_some() || foreign_volume,
        terminating: metadata.deletion_timestamp.is_some(),
        blocks_owner: metadata
            .owner_references
            .iter()
            .flatten()
            .any(|it| it.kind == "Pod" && it.block_owner_deletion == Some(true)),
        pod_owner: owners(metadata.owner_references)
            .into_iter()
            .find(|owner| owner.kind == "Pod")
            .map(|owner| owner.uid),
        released: annotations.remove(RELEASED),
        kept: annotations.remove(KEPT),
    })
}

/// Whether one of the set's templates made the claim of this name.
pub fn is_claim_of(set: &Set, claim: &str) -> bool {
    let template = split_ordinal(claim).and_then(|(stem, _)| stem.strip_suffix(&set.name)?.strip_suffix('-'));
    template.is_some_and(|template| set.claim_templates.iter().any(|known| known == template))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_name_belongs_to_the_first_tcp_port_of_a_container_that_keeps_running() {
        let port = |name: &str, number: u16| json!({"name": name, "containerPort": number});
        let spec = json!({
            "initContainers": [
                {"name": "setup", "ports": [port("setup", 1)]},
                {"name": "proxy", "restartPolicy": "Always", "ports": [port("admin", 2), port("proxy", 3)]},
            ],
            "containers": [
                {"name": "app", "ports": [{"containerPort": 4}, {"name": "dns", "containerPort": 5, "protocol": "UDP"}, port("admin", 6)]},
                {"name": "helper", "ports": [port("admin", 7)]},
            ],
        });
        let ports = super::details(serde_json::from_value(json!({"spec": spec})).unwrap()).ports;
        let found: Vec<_> = ports.iter().map(|port| (&*port.name, port.number, &*port.container)).collect();
        assert_eq!(found, [("admin", 6, "app"), ("proxy", 3, "proxy")]);
    }

    #[test]
    fn only_a_strategy_that_no_kubernetes_has_yet_is_unknown() {
        for (strategy, unknown) in
            [("RollingUpdate", None), ("OnDelete", None), ("Recreate", None), ("New", Some("New"))]
        {
            let spec = json!({"selector": {}, "template": {}, "updateStrategy": {"type": strategy}});
            let set = super::set(serde_json::from_value(json!({"spec": spec})).unwrap());
            assert_eq!(set.unknown_strategy.as_deref(), unknown);
        }
    }

    #[test]
    fn a_strategy_allows_as_many_unavailable_pods_as_kubernetes_does() {
        for (surge, unavailable, replicas, allowed) in [
            (serde_json::json!(null), serde_json::json!(null), 3, 0),
            (serde_json::json!(null), serde_json::json!(null), 9, 2),
            (serde_json::json!("1%"), serde_json::json!("10%"), 4, 0),
            (serde_json::json!(0), serde_json::json!("10%"), 4, 1),
            (serde_json::json!("0%"), serde_json::json!(3), 4, 3),
        ] {
            let strategy = serde_json::json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
            assert_eq!(super::max_unavailable(serde_json::from_value(strategy).unwrap(), replicas), Some(allowed));
        }
        assert_eq!(
            super::max_unavailable(serde_json::from_value(serde_json::json!({"type": "Recreate"})).unwrap(), 4),
            None
        );
    }
}
