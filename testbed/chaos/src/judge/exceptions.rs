//! All that the judge excuses, and why. To add to this file is to relax a rule.

use std::time::Duration;

use super::scene::{Drain, Past, Scene, Tracked};
use crate::record::Which;
use crate::record::{Mark, Pod};
use crate::side::Calm;
use crate::steps::{Request, Way};
use crate::world::{Hours, Kind, PdbLimit, Policy, Template, Workload};

/// The host reads, asks and then acts, so it may act on a state that ended this long ago.
pub const LAG: Duration = Duration::from_secs(5);
/// A drain that waits for nothing has begun this long after its eviction.
pub const PROMPT: Duration = LAG.saturating_mul(2);
/// A procedure that a killed host had stored may reach its app this much later.
const TAKEOVER: Duration = Duration::from_secs(20);
/// What began under an earlier policy, or an earlier owner, may carry on this long.
const CARRY_OVER: Duration = Duration::from_secs(30);
/// The hosts' `--max-eviction-hold`.
pub const EVICTION_CEILING: Duration = Duration::from_secs(15);

/// No rule applies to a pod that is force-deleted or on a dead node, that no controller owns, or that has no policy.
/// A build needs no owner, but is not held from its maker, and keeps its old label when the policy is relabelled.
pub fn cannot_be_held(past: &Past, pod: &Tracked) -> bool {
    if pod.seen.is_build() {
        return pod.doomed || pod.dismissed || past.last(LAG).iter().any(|scene| !selects(scene, pod));
    }
    let is_unowned = |scene: &Scene| scene.pods.get(&pod.seen.id).is_some_and(|pod| !pod.seen.owned);
    pod.doomed || past.last(LAG).iter().any(|scene| scene.policy.is_none() || is_unowned(scene))
}

/// An app that is not running has nothing to drain, and the eviction ceiling or a dying node overrules one that is.
pub fn needs_no_yes(past: &Past, pod: &Tracked) -> bool {
    let is_stopped = |scene: &Scene| scene.pods.get(&pod.seen.id).is_none_or(|pod| !pod.seen.running);
    // The host may keep the time of a request in whole seconds.
    let is_overdue = |(asked, request): &(Duration, Request)| {
        request.way == Way::Evict && past.now + Duration::from_secs(1) >= *asked + EVICTION_CEILING
    };
    past.last(LAG).iter().any(is_stopped) || pod.requests.iter().any(is_overdue) || is_dying(past.scene(), pod)
}

/// A pod may have been made before the notice and scheduled after it, so all that are on the node count.
fn is_dying(scene: &Scene, pod: &Tracked) -> bool {
    pod.seen.node.as_ref().is_some_and(|node| scene.warned_nodes.contains(node))
}

/// A pod of a dying node or of an aborted release waits for no budget and no window. To the others it is like one that
/// has crashed. The judge does not watch Argo's status, so it goes by the image, both before the abort and after.
pub fn is_hurried(scene: &Scene, pod: &Tracked) -> bool {
    is_dying(scene, pod) || pod.seen.template.is_aborted()
}

/// A drain that began within the budget may end while a hurried pod is being drained beside it.
pub fn was_overtaken(past: &Past, pod: &Tracked) -> bool {
    let hurries = |scene: &Scene| scene.pods.values().any(|it| it.drain != Drain::None && is_hurried(scene, it));
    pod.drain != Drain::None && planning(past).iter().any(hurries)
}

/// The host deletes a dying node's pod only if it is at work, and holds the pod, for the whole of the notice.
pub fn is_owed_no_sigterm(past: &Past, pod: &Tracked, notice: Duration) -> bool {
    pod.doomed || was_unattended(past, pod, notice) || past.last(CARRY_OVER).iter().any(has_orphans)
}

/// A build's drain waits for a host, and for a policy that is paused or broken.
pub fn may_start_late(past: &Past, pod: &Tracked) -> bool {
    let is_paused = |scene: &Scene| scene.policy.as_ref().is_some_and(|policy| policy.hours == Hours::Paused);
    was_unattended(past, pod, past.now.saturating_sub(PROMPT))
        || past.last(PROMPT + LAG).iter().any(|scene| scene.policy_is_broken || is_paused(scene))
}

/// At some moment since that time no host was in charge, or no policy selected the pod.
fn was_unattended(past: &Past, pod: &Tracked, since: Duration) -> bool {
    let was_killed = past.scene().host_killed_at.is_some_and(|killed| since < killed + TAKEOVER);
    was_killed || past.since(since.saturating_sub(LAG)).iter().any(|scene| !selects(scene, pod))
}

fn selects(scene: &Scene, pod: &Tracked) -> bool {
    scene.policy.as_ref().is_some_and(|policy| policy.tier == pod.seen.template.tier)
}

fn has_orphans(scene: &Scene) -> bool {
    scene.workloads.values().any(|workload| workload.orphaned)
}

/// A pod that is down, or was when its drain began, waits for no budget and no window. While a workload is orphaned,
/// its parts have budgets of their own.
pub fn needs_no_budget(past: &Past, pod: &Tracked) -> bool {
    let was_down = !pod.has_been_ready_since(planned_since(past.scene(), past.now));
    let was_drained_while_down = pod.drain != Drain::None && !pod.taken;
    let was_orphaned = past.last(CARRY_OVER).iter().any(has_orphans);
    let was_unguarded = planning(past).iter().any(|scene| scene.policy.is_none());
    was_down || was_drained_while_down || was_unguarded || was_orphaned || is_hurried(past.scene(), pod)
}

/// The earliest time at which the host may have decided what it does now.
pub fn planned_since(scene: &Scene, now: Duration) -> Duration {
    let interrupted = scene.host_killed_at.filter(|killed| now < *killed + TAKEOVER);
    interrupted.unwrap_or(now).saturating_sub(LAG)
}

/// The scenes on which it may have decided. A pod that Offramp did not take counts as down only if it is in all of them.
pub fn planning<'a>(past: &Past<'a>) -> &'a [Scene] {
    past.since(planned_since(past.scene(), past.now))
}

/// The versions of the policy that may apply. The most lenient counts.
pub fn policies<'a>(past: &Past<'a>) -> impl Iterator<Item = &'a Policy> {
    past.last(CARRY_OVER).iter().filter_map(|scene| scene.policy.as_ref())
}

/// A percentage may be of the size that the workload is being scaled down from, or of the pods that it still has to
/// scale away, which a rollout's surge adds to. A pod that is being drained may go under any size since that began.
pub fn size_for_percentages(past: &Past, workload: &Workload, leaving: &Tracked) -> u32 {
    let replicas = |scene: &Scene| scene.workloads.get(workload.name).map(|workload| workload.replicas);
    let largest = past.scenes.iter().filter_map(replicas).max().unwrap_or_default();
    let planned = planned_since(past.scene(), past.now);
    let began = if leaving.drain == Drain::None { planned } else { leaving.drained_since.min(planned) };
    let scaled_down = past.since(began).iter().filter(|scene| replicas(scene).is_some_and(|wanted| wanted < largest));
    let live = |scene: &Scene| scene.pods_of(Which::Guarded, workload.name).filter(|pod| pod.is_live()).count() as u32;
    scaled_down.map(live).fold(largest, u32::max)
}

/// `Recreate` takes every outdated pod down, so only the number that drain at once is bounded.
pub fn is_recreated(past: &Past, pod: &Tracked) -> bool {
    let mut versions = planning(past).iter().filter_map(|scene| scene.workload_of(pod));
    versions.any(|workload| workload.kind == Kind::Recreate && workload.template != pod.seen.template)
}

/// The ordinal left the range under `whenScaled: Delete`, or the twin still had its pod when that was set. The twin
/// then keeps the claim only if it was stuck or slow.
pub fn claim_was_given_up(scene: &Scene, pod: &str) -> bool {
    scene.given_up.contains(pod)
}

/// Timing decides which template is the stable one at an abort, so any will do that all of the pods have.
pub fn final_template<'a>(workload: &'a Workload, pods: &[&'a Tracked]) -> &'a Template {
    pods.first().filter(|_| workload.template.is_aborted()).map_or(&workload.template, |pod| &pod.seen.template)
}

/// The twin may have been evicted at a time when its PodDisruptionBudget had room, which it now never will.
pub fn is_refused_for_good(workload: &Workload, request: Request) -> bool {
    let has_no_room = |limit| match limit {
        PdbLimit::MaxUnavailable(pods) => pods == 0,
        PdbLimit::MinAvailable(pods) => workload.replicas <= pods,
    };
    request.way == Way::Evict && workload.pdb.is_some_and(|pdb| has_no_room(pdb.limit))
}

/// A pod that has been replaced first may stay beside its replacement for as long as such an evictor asks.
pub fn may_be_spare(workload: &Workload, pod: &Tracked) -> bool {
    let is_refused = pod.requests.iter().any(|(_, request)| is_refused_for_good(workload, *request));
    is_refused && workload.replicas > 0 && pod.seen.marks.contains(&Mark::Detached)
}

/// Once the faults stop, a bad image starts to work in a pod that would rightly stay for ever:
///
/// - An abort has gone back to it.
/// - A StatefulSet's scale-down holds a stopped pod that has a claim.
/// - Kubernetes does not update the pod, so only timing decides whether the twin's has the bad image too.
/// - `OrderedReady` never replaces an unready pod, and there is no policy to do so.
pub fn needs_mending(calm: &Calm, pod: &Pod) -> bool {
    let Some(set) = calm.world.workloads.iter().find(|workload| workload.name == pod.workload) else { return false };
    let Kind::Set { parallel, claims, .. } = set.kind else { return set.template.is_aborted() };
    let may_strand_work = claims.is_some() && set.is_out_of_range(&pod.id.name);
    may_strand_work || !set.updates(&pod.id.name) || !(parallel || calm.has_policy)
}
