//! Names what a policy selects and cannot hold, for its status and for whoever applies it.

use super::model::{Autoscaler, Kind, Labels, Network, Owner, Pod, Rule};
use super::services::Member;
use super::text;

pub const SELECTS_NOTHING: &str = "its selector matches no pod, and no template of a StatefulSet or a Deployment";
/// Bounds the size of a status.
pub const MAX_NAMED: usize = 3;

/// `pods` are those that a policy which holds pods selects.
pub fn unheld<'a>(pods: impl Iterator<Item = &'a Pod>, sets_labels: bool) -> Vec<String> {
    let (mut unowned, mut others) = (Vec::new(), Vec::new());
    for pod in pods.filter(|pod| pod.is_staying()) {
        match pod.holder().filter(|owner| owner.kind != "Node") {
            None => unowned.push(pod.name.clone()),
            Some(owner) if owner.is_stateful_set() || owner.has_replica_sets() || owner.is_unreplaced() => {}
            Some(owner) => others.push(text::line(&format!("{} {}", owner.kind, owner.name), 100)),
        }
    }
    let labels = if sets_labels { ", and their pods get no whileLeaving labels" } else { "" };
    let others = listed(others)
        .map(|owners| format!("scale-downs and rollouts of {owners} are not held, only evictions and deletes{labels}"));
    let unowned = listed(unowned).map(|pods| format!("nothing holds {pods}, which no controller owns"));
    others.into_iter().chain(unowned).collect()
}

/// What keeps a workload's pods from leaving their Services as the rule asks. `labels` are those of one pod.
pub fn kept_in_service(network: &Network, owner: &Owner, kind: &Kind, rule: &Rule, labels: &Labels) -> Option<String> {
    let member = as_member(network, kind, rule, labels);
    let why = member.keys_to_withhold().err().filter(|_| rule.out_of_service)?;
    Some(text::line(&format!("a leaving pod of {} stays in its Services, since {why}", owner.name), 400))
}

/// Says so if the rule's `whileLeaving.labels` move the pod into no Service and out of none.
pub fn idle_labels(network: &Network, owner: &Owner, rule: &Rule, labels: &Labels) -> Option<String> {
    let later = as_member(network, &Kind::Other, rule, labels).labels;
    let moves = network.services.iter().any(|service| service.selects(labels) != service.selects(&later));
    (!moves && !rule.while_leaving.is_empty() && !rule.out_of_service).then(|| {
        let fix = "have a Service select one, or use `whileLeaving: {outOfService: true}`";
        format!("whileLeaving.labels take a pod of {} out of no Service; {fix}", owner.name)
    })
}

/// Memory does not fall as pods are added, so each held pod that such an autoscaler counts makes it ask for more.
pub fn misled_autoscaler(network: &Network, kind: &Kind, rule: &Rule, labels: &Labels) -> Option<String> {
    let name = &kind.deployment().filter(|it| rule.deployments.holds() && !it.recreates())?.owner.name;
    let Autoscaler { name: autoscaler, .. } =
        &**network.autoscalers.iter().find(|it| it.goes_by_memory && it.deployment == *name)?;
    let member = as_member(network, kind, rule, labels);
    let fix = match member.keys_to_withhold() {
        _ if !rule.out_of_service => "set `whileLeaving: {outOfService: true}`, or scale by something else",
        Ok(keys) if member.leaves_workload(&keys) => return None,
        _ => "scale by something else, since they cannot leave the Deployment's selector",
    };
    Some(format!(
        "the autoscaler {autoscaler} goes by memory and counts held pods, so a rollout may grow {name}; {fix}"
    ))
}

fn as_member<'a>(network: &'a Network, kind: &'a Kind, rule: &Rule, labels: &Labels) -> Member<'a> {
    let labels = labels.clone().into_iter().chain(rule.while_leaving.clone()).collect();
    Member { network, kind, is_held: rule.deployments.holds(), labels }
}

/// None if there are no names.
fn listed(mut names: Vec<String>) -> Option<String> {
    names.sort();
    names.dedup();
    let more = names.split_off(names.len().min(MAX_NAMED)).len();
    names.extend((more > 0).then(|| format!("{more} more")));
    (!names.is_empty()).then(|| names.join(", "))
}
