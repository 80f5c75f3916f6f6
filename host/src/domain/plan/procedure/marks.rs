//! What the host writes on a pod while it is prepared: its `whileLeaving` labels, and an annotation that says what is
//! to be undone. The annotation outlives the Guard, so a pod gets its undo whatever happens to that.

use std::collections::BTreeSet;

use super::{out_of_service, summary, votes};
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Action, Notice};

/// A pod has at most one unfinished procedure of each cause that matters.
const MAX_RECOVERED: usize = 6;

/// Sets the marks before the pod is prepared, and takes them off once it is undone.
pub fn action(facts: &Facts, procedure: &Procedure) -> Option<Action> {
    let pod = facts.view.staying_pod(procedure)?;
    let undone = !procedure.is_under_way();
    if undone && (!procedure.is_concluded() || facts.delete_may_land(procedure)) {
        return None;
    }
    // The pod stays marked, and out of its Service, until the last of its procedures is undone.
    let is_open = |p: &&Procedure| p.uid == pod.uid && !(undone && p.id == procedure.id);
    let open: Vec<&Procedure> = facts.ledger.procedures.iter().filter(is_open).collect();
    let labels = if undone { labels_to_put_back(procedure, pod, &open) } else { labels_to_set(procedure, pod) };
    let goes_at_once = !undone && procedure.votes.iter().all(|it| matches!(it.verdict, Verdict::Asking | Verdict::Go));
    let ahead = || annotation(&open, &facts.ledger, true).filter(|it| pod.annotations.get(PREPARED) == Some(it));
    let wanted = goes_at_once.then(ahead).flatten().or_else(|| annotation(&open, &facts.ledger, false));
    let annotations =
        Changes::from_iter((pod.annotations.get(PREPARED) != wanted.as_ref()).then(|| (PREPARED.into(), wanted)));
    let is_due = !labels.is_empty() || !annotations.is_empty();
    let marking = is_due.then(|| Action::Label { pod: pod.name.clone(), uid: pod.uid.clone(), labels, annotations });
    // A pod is out of its Services only while it has the annotation that leads to its undo.
    let withholding = out_of_service::action(facts, pod, &open);
    if undone { withholding.or(marking) } else { marking.or(withholding) }
}

/// Takes up the procedures of a Guard that has gone. Their plugins' state has gone with it.
pub fn recover(facts: &mut Facts, notices: &mut Vec<Notice>) {
    let is_known = |uid: &String| facts.ledger.has_procedure(uid) || facts.ledger.next.as_ref() == Some(uid);
    let is_forgotten = |pod: &Pod| pod.annotations.contains_key(PREPARED) && !is_known(&pod.uid);
    for pod in Vec::from_iter(facts.view.unusual_pods().filter(|pod| is_forgotten(pod))) {
        for Mark { cause, policies, mut labels, ahead, .. } in Mark::all_on(pod).into_iter().take(MAX_RECOVERED) {
            // Two swaps of one label could undo each other for ever.
            let mut keys = BTreeSet::new();
            labels.retain(|swap| keys.insert(swap.key.clone()));
            let mut procedure = Procedure {
                votes: policies.into_iter().map(|policy| Vote { policy, ..Vote::default() }).collect(),
                labels,
                // The other Guard may have let a delete through.
                admitted_at: Some(facts.view.now),
                was_down: !pod.ready,
                ..votes::open(facts, &pod.name, &pod.uid, pod.ordinal, cause)
            };
            // Its turn may not have come, so it is undone and not carried on.
            if ahead {
                summary::close(facts, &mut procedure, None);
                procedure.begin_ending(EndStep::Finishing, Exit::Unapproved, facts.view.now);
            }
            let was = if ahead { "may have been" } else { "was being" };
            notices.push(Notice::of(&procedure, "Recovered", format!("{} {was} prepared for {cause}", pod.name)));
            facts.ledger.procedures.push(procedure);
        }
    }
}

/// Notes each `whileLeaving` label that the procedure lacks, with the value that it replaces.
pub fn add_label_swaps(facts: &Facts, procedure: &mut Procedure, pod: &Pod) {
    let usable = votes::voters(facts.view, procedure.cause, Some(pod)).filter(|rule| rule.why_unusable().is_none());
    let mut wanted: Labels = usable.flat_map(|rule| rule.while_leaving.clone()).collect();
    wanted.retain(|key, _| procedure.labels.iter().all(|known| known.key != *key));
    for (key, during) in wanted {
        // An overtaken procedure may have changed the label already.
        let mut earlier = facts.ledger.procedures.iter().filter(|p| p.uid == pod.uid).flat_map(|p| &p.labels);
        let before = earlier.find(|swap| swap.key == key).map_or(pod.labels.get(&key), |swap| swap.before.as_ref());
        procedure.labels.push(LabelSwap { before: before.cloned(), key, during });
    }
}

fn annotation(procedures: &[&Procedure], ledger: &Ledger, ahead: bool) -> Option<String> {
    let mark = |procedure: &&Procedure| Mark {
        cause: procedure.cause,
        policies: procedure.votes.iter().map(|vote| vote.policy.clone()).collect(),
        labels: procedure.labels.clone(),
        keeps_claims: procedure.ordinal.and_then(|ordinal| ledger.ordinals.claim_fates.get(&ordinal))
            == Some(&ClaimFate::Kept),
        ahead,
    };
    as_text(procedures.iter().map(mark))
}

/// None if there would be nothing to undo.
pub fn as_text(marks: impl IntoIterator<Item = Mark>) -> Option<String> {
    let marks = Vec::from_iter(marks.into_iter().filter(|mark| !mark.policies.is_empty() || !mark.labels.is_empty()));
    serde_json::to_string(&marks).ok().filter(|_| !marks.is_empty())
}

fn labels_to_set(procedure: &Procedure, pod: &Pod) -> Changes {
    let due = procedure.labels.iter().filter(|swap| pod.labels.get(&swap.key) != Some(&swap.during));
    due.map(|swap| (swap.key.clone(), Some(swap.during.clone()))).collect()
}

fn labels_to_put_back(procedure: &Procedure, pod: &Pod, others: &[&Procedure]) -> Changes {
    let due = (procedure.labels.iter())
        .filter(|swap| pod.labels.get(&swap.key) == Some(&swap.during) && swap.before.as_ref() != Some(&swap.during))
        .filter(|swap| !others.iter().any(|p| p.labels.iter().any(|other| other.key == swap.key)));
    due.map(|swap| (swap.key.clone(), swap.before.clone())).collect()
}
