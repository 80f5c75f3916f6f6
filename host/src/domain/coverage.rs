//! Names what a policy selects and cannot hold, for its status and for whoever applies it.

use super::model::Pod;
use super::text;

pub const SELECTS_NOTHING: &str = "its selector matches no pod, and no template of a StatefulSet or a Deployment";
/// Bounds the size of a status.
pub const MAX_NAMED: usize = 3;

/// `pods` are those that a policy which holds pods selects.
pub fn unheld<'a>(pods: impl Iterator<Item = &'a Pod>, sets_labels: bool) -> Vec<String> {
    let (mut unowned, mut others) = (Vec::new(), Vec::new());
    for pod in pods.filter(|pod| pod.is_staying()) {
        match pod.controller().filter(|owner| owner.kind != "Node") {
            None => unowned.push(pod.name.clone()),
            Some(owner) if owner.is_stateful_set() || owner.has_replica_sets() => {}
            Some(owner) => others.push(text::line(&format!("{} {}", owner.kind, owner.name), 100)),
        }
    }
    let labels = if sets_labels { ", and their pods get no whileLeaving labels" } else { "" };
    let others = listed(others)
        .map(|owners| format!("scale-downs and rollouts of {owners} are not held, only evictions and deletes{labels}"));
    let unowned = listed(unowned).map(|pods| format!("nothing holds {pods}, which no controller owns"));
    others.into_iter().chain(unowned).collect()
}

/// None if there are no names.
fn listed(mut names: Vec<String>) -> Option<String> {
    names.sort();
    names.dedup();
    let more = names.split_off(names.len().min(MAX_NAMED)).len();
    names.extend((more > 0).then(|| format!("{more} more")));
    (!names.is_empty()).then(|| names.join(", "))
}
