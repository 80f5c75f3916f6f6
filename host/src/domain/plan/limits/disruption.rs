//! Asks a pod's PodDisruptionBudget before an eviction's drain, and for as long as that lasts. The API server would ask
//! only after it, when the pod is already out of service.

use std::sync::Arc;

use super::{Leaver, Stage};
use crate::domain::model::*;
use crate::domain::plan::Hold;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::times::PDB_RECOVERS;

/// Another departure that the same PDB counts.
struct Rival<'f> {
    procedure: &'f Procedure,
    /// The PDB still takes its pod for healthy.
    is_counted: bool,
}

/// Departures go in this order.
fn rank(procedure: &Procedure) -> (Time, &str) {
    (procedure.since, &procedure.pod)
}

/// Why the API server would refuse to evict this pod, were it as it was before its drain.
pub(super) fn hold(facts: &Facts, Leaver { pod, cause, stage }: Leaver) -> Option<Hold> {
    if cause != Cause::Eviction || pod.phase == PodPhase::Pending || facts.is_dying(pod) {
        return None;
    }
    let pdb = match pdbs_of(facts, pod)[..] {
        [] => return None,
        [pdb] => pdb,
        ref several => return Some(Hold::SeveralPdbs(several.iter().map(|pdb| pdb.name.clone()).collect())),
    };
    let was_ready = pod.ready || facts.ledger.request(&pod.uid, cause).is_some_and(|request| request.was_ready);
    if pdb.disrupted.contains(&pod.name) || !was_ready && pdb.releases_unready() {
        return None;
    }
    let hold = |why: String| Some(Hold::Pdb { name: pdb.name.clone(), why });
    if !pdb.is_counted {
        return hold("Kubernetes has not counted its pods".into());
    }
    let spare = if counts(pdb, pod) { pdb.allowed - 1 } else { pdb.healthy - pdb.needed };
    if !was_ready || spare < 0 {
        return hold(format!("it needs {} healthy and has {}, so it can spare none", pdb.needed, pdb.healthy));
    }
    let own_rank = facts.ledger.under_way(pod).filter(|_| stage != Stage::Start).map(rank);
    let mut ahead = rivals(facts, pdb, pod);
    ahead.retain(|rival| own_rank.is_none_or(|own| rank(rival.procedure) < own));
    let still_counted = ahead.iter().filter(|rival| rival.is_counted).count() as i64;
    // The counts lag behind a drain that fails readiness, but the size of the whole allowance does not.
    let restarting = ahead.iter().filter(|rival| !rival.procedure.cause.is_removal()).count() as i64;
    let is_taken = still_counted > spare || restarting >= (pdb.expected - pdb.needed).max(1);
    hold(format!("{} is ahead of it", ahead.first().filter(|_| is_taken)?.procedure.pod))
}

pub fn refuses(facts: &Facts, pod: &Pod) -> bool {
    let stage = facts.ledger.under_way(pod).map_or(Stage::Start, |procedure| Stage::Go(procedure.id));
    hold(facts, Leaver { pod, cause: Cause::Eviction, stage }).is_some()
}

/// Whether its PDB still takes the workload to be scaled to 0, and so allows nothing. It does not watch the scale.
pub fn is_miscounted(facts: &Facts, pod: &Pod) -> bool {
    let has_size = !facts.view.kind.is_other() && facts.view.desired() > 0;
    has_size && pdbs_of(facts, pod).iter().any(|pdb| pdb.is_counted && pdb.expected == 0)
}

/// Whether the drain is to be undone, since its PDB has had no room for it for a while.
pub fn has_lost_room(facts: &mut Facts, procedure: &Procedure, cause: Cause, pod: &Pod) -> bool {
    let refuses = hold(facts, Leaver { pod, cause, stage: Stage::Go(procedure.id) }).is_some();
    let Some(request) = facts.ledger.request_mut(&pod.uid, Cause::Eviction) else { return false };
    request.pdb_refuses_since = request.pdb_refuses_since.or(Some(facts.view.now)).filter(|_| refuses);
    let Some(since) = request.pdb_refuses_since else { return false };
    // The later one is undone first. If both were, they could begin together again for ever.
    let is_later =
        |other: &Procedure| other.cause == Cause::Eviction && other.is_under_way() && rank(other) > rank(procedure);
    let mut rivals = pdbs_of(facts, pod).into_iter().flat_map(|pdb| rivals(facts, pdb, pod));
    let is_untouched = facts.answers(procedure).is_none() && !procedure.all_have_answered();
    !rivals.any(|rival| is_later(rival.procedure))
        && (is_untouched || facts.clock.has_passed_or_wake(since + PDB_RECOVERS))
}

fn pdbs_of<'a>(facts: &Facts<'a>, pod: &Pod) -> Vec<&'a Pdb> {
    let own = facts.ledger.procedures.iter().filter(|procedure| procedure.uid == pod.uid);
    let labels = labels_before(pod, own.flat_map(|procedure| &procedure.labels));
    facts.view.neighbours.pdbs.iter().map(Arc::as_ref).filter(|pdb| pdb.selects(&labels)).collect()
}

fn rivals<'f>(facts: &'f Facts, pdb: &Pdb, pod: &Pod) -> Vec<Rival<'f>> {
    let own = facts.at_work().filter_map(|procedure| Some((procedure, facts.view.pod_by_uid(&procedure.uid)?)));
    let all = own.chain(facts.view.neighbours.departures.iter().map(|(procedure, other)| (procedure, other)));
    let going = all.filter(|(p, other)| matches!(p.end_step(), None | Some(EndStep::Leaving)) && other.uid != pod.uid);
    let selected = going.filter(|(procedure, other)| pdb.selects(&labels_before(other, procedure.labels.iter())));
    selected.map(|(procedure, other)| Rival { procedure, is_counted: counts(pdb, other) }).collect()
}

fn counts(pdb: &Pdb, pod: &Pod) -> bool {
    pod.ready && !pod.terminating && pdb.selects(&pod.stored_labels()) && !pdb.disrupted.contains(&pod.name)
}

/// `whileLeaving` may have taken the pod out of its PDB.
fn labels_before<'a>(pod: &Pod, swaps: impl Iterator<Item = &'a LabelSwap>) -> Labels {
    let mut labels = pod.labels.clone();
    for LabelSwap { key, before, .. } in swaps {
        labels.remove(key);
        labels.extend(before.clone().map(|value| (key.clone(), value)));
    }
    labels
}
