//! A budget that several workloads share, beside each one's own. It holds only pods that are up.
//!
//! Each workload has its own Guard, so no one write can take a share. A procedure is therefore stored as unconfirmed,
//! and the other Guards are then read again. Of two workloads that take the last share at once, at least one sees the
//! other, and drops its procedure before anything has been done.

use super::tally::{self, Tally};
use super::{Leaver, Stage, budget};
use crate::domain::model::*;
use crate::domain::plan::deployment::recreate;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Hold, LABEL_ARRIVES};

/// No cluster has as many pods.
const MAX_MISSING: usize = 200_000;

/// A pod that counts against a shared budget.
pub struct Down {
    name: String,
    /// With none, it is a zone of its own.
    zone: Option<String>,
}

/// Whether the pod can leave only with a share of each such budget.
pub fn needs_share(facts: &Facts, pod: &Pod) -> bool {
    !facts.ledger.shared.is_empty() && pod.ready && !facts.needs_no_budget(pod) && !recreate::must_follow(facts, pod)
}

/// Whether another workload has taken the share of a procedure that is not yet confirmed.
pub fn has_lost_share(facts: &Facts, procedure: &Procedure) -> bool {
    let leaver = |pod| Leaver { pod, cause: procedure.cause, stage: Stage::Start };
    facts.view.staying_pod(procedure).is_some_and(|pod| hold(facts, leaver(pod)).is_some())
}

pub(super) fn hold(facts: &Facts, Leaver { pod, stage, .. }: Leaver) -> Option<Hold> {
    facts.ledger.shared.iter().filter(|_| needs_share(facts, pod)).find_map(|budget| {
        let (down, max) = (down_in(facts, budget, pod, stage), max_of(facts, budget, pod));
        let taken_by = || down.iter().map(|down| down.name.clone()).collect();
        let spent = || Hold::SharedBudget { policy: budget.policy.clone(), max, taken_by: taken_by() };
        zone_hold(facts, budget, pod, &down).or_else(|| (down.len() >= max).then(spent))
    })
}

fn max_of(facts: &Facts, budget: &SharedBudget, pod: &Pod) -> usize {
    let size = || facts.peers(&budget.policy).chain([facts]).map(budget::size_with_surplus).sum();
    let of_removals =
        facts.view.rule(&budget.policy).filter(|_| facts.is_surplus(pod)).map(|it| it.max_unavailable.of(size()));
    budget.max_unavailable.max(of_removals.unwrap_or(1)) as usize
}

fn zone_hold(facts: &Facts, budget: &SharedBudget, pod: &Pod, down: &[Down]) -> Option<Hold> {
    let label = budget.by_label.as_ref()?;
    let own = zone_of(facts, &pod.name, label);
    let other = down.iter().find(|down| own.is_none() || down.zone != own)?;
    // No watch tells of a node's new label.
    if own.is_none() || other.zone.is_none() {
        facts.clock.wake_at(facts.view.now + LABEL_ARRIVES);
    }
    let zone = other.zone.as_ref().map_or(format!("pods with no {label}"), |zone| format!("{label}={zone}"));
    let down = down.iter().filter(|down| down.zone == other.zone).map(|down| down.name.clone()).collect();
    Some(Hold::OtherZone { policy: budget.policy.clone(), zone, down })
}

/// All that count against this pod, in its own workload and in the others.
pub fn down_in(facts: &Facts, budget: &SharedBudget, pod: &Pod, stage: Stage) -> Vec<Down> {
    // Someone may ask for billions of replicas.
    let (most, max_wait) = (max_of(facts, budget, pod).min(MAX_MISSING), tally::max_wait(facts, pod));
    let mut down = with_zones(facts, budget, tally::count(facts, stage, Some(pod), max_wait), most);
    let since = facts.ledger.procedures.iter().find(|p| stage == Stage::Go(p.id)).map(|procedure| procedure.since);
    for peer in facts.peers(&budget.policy) {
        let wins_ties = sort_key(facts) < sort_key(peer);
        let stage = since.map_or(Stage::Start, |since| Stage::PeersGo { since, wins_ties });
        let tally = if recreate::is_stranded(peer) && recreate::is_stranded(facts) {
            // Each would wait for ever for the pods that the other lacks.
            let busy = tally::busy_for(peer, stage, max_wait).into_iter().filter(|name| peer.view.pod(name).is_some());
            let names = busy.chain(peer.census().down().map(|it| &*it.name));
            Tally { names: names.collect(), missing: 0 }
        } else {
            tally::count(peer, stage, None, max_wait)
        };
        down.extend(with_zones(peer, budget, tally, most));
        // One of its pods may be waiting out `minReadySeconds`.
        peer.clock.wake().into_iter().for_each(|time| facts.clock.wake_at(time));
    }
    down
}

/// Settles ties between workloads.
pub fn sort_key<'a>(facts: &Facts<'a>) -> (&'a str, &'a str) {
    (&facts.view.owner.name, &facts.view.owner.uid)
}

fn with_zones(facts: &Facts, budget: &SharedBudget, tally: Tally, most_missing: usize) -> Vec<Down> {
    let label = budget.by_label.as_deref();
    let named = |name: &str| Down {
        name: tally::shown(facts, name),
        zone: label.and_then(|label| zone_of(facts, name, label)),
    };
    let unnamed = |_| Down {
        name: format!("a missing pod of {}", facts.view.owner.name),
        zone: label.and_then(|label| facts.view.kind.template_labels()?.get(label).cloned()),
    };
    tally.names.into_iter().map(named).chain((0..tally.missing.min(most_missing)).map(unnamed)).collect()
}

/// A pod that has gone, or has no node yet, is taken to be where its predecessor was.
fn zone_of(Facts { view, ledger, .. }: &Facts, name: &str, label: &str) -> Option<String> {
    let pod = view.pod(name);
    let of_node = || view.node_labels.get(pod?.node.as_ref()?)?.get(label);
    let of_procedure = || {
        let is_its = |p: &&Procedure| p.pod == name || pod.is_some_and(|pod| p.successor.as_ref() == Some(&pod.uid));
        ledger.procedures.iter().rfind(is_its)?.zones.get(label).filter(|_| pod.is_none_or(|pod| pod.node.is_none()))
    };
    let of_template = || view.kind.template_labels()?.get(label).filter(|_| pod.is_none());
    pod.and_then(|pod| pod.labels.get(label)).or_else(of_node).or_else(of_procedure).or_else(of_template).cloned()
}

/// What a procedure keeps for when its pod has gone.
pub fn zones_of(facts: &Facts, pod: &Pod) -> Labels {
    let labels = facts.ledger.shared.iter().filter_map(|budget| budget.by_label.as_ref());
    labels.filter_map(|label| Some((label.clone(), zone_of(facts, &pod.name, label)?))).collect()
}
