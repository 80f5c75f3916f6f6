//! What the host writes on a pod while it is prepared: its `whileLeaving` labels, and an annotation that says what is
//! to be undone. The annotation outlives the Guard, so a pod gets its undo whatever happens to that.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Action;
use super::planner::Planner;
use super::procedure::Procedure;
use crate::domain::model::*;

/// Whoever may patch a pod can write the annotation, so this bounds what it can add to a Guard.
const MAX_ANNOTATION: usize = 16 << 10;
/// A pod has at most one unfinished procedure of each cause that matters.
const MAX_RECOVERED: usize = 6;

/// One procedure, as the annotation lists it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    cause: Cause,
    policies: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<LabelSwap>,
    /// Its ordinal left the range while the set kept its claims.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keeps_claims: bool,
}

fn marks_of(pod: &Pod) -> Vec<Mark> {
    let text = pod.annotations.get(PREPARED).filter(|text| text.len() <= MAX_ANNOTATION);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

type Changes = BTreeMap<String, Option<String>>;

impl Planner<'_> {
    /// Sets the marks before the pod is prepared, and takes them off once it is undone.
    pub fn mark_action(&self, procedure: &Procedure) -> Option<Action> {
        let pod = self.staying_pod(procedure)?;
        let undone = !procedure.is_under_way();
        if undone && (!procedure.is_concluded() || self.delete_may_land(procedure)) {
            return None;
        }
        // The pod stays marked, and out of its Service, until the last of its procedures is undone.
        let open: Vec<&Procedure> =
            self.procedures.iter().filter(|p| p.uid == pod.uid && !(undone && p.id == procedure.id)).collect();
        let labels = if undone { labels_to_put_back(procedure, pod, &open) } else { labels_to_set(procedure, pod) };
        let wanted = annotation(&open, &self.ledger);
        let differs = pod.annotations.get(PREPARED) != wanted.as_ref();
        let annotations: Changes = differs.then(|| (PREPARED.into(), wanted)).into_iter().collect();
        (!labels.is_empty() || !annotations.is_empty()).then(|| Action::Label {
            pod: pod.name.clone(),
            uid: pod.uid.clone(),
            labels,
            annotations,
        })
    }

    /// Takes up the procedures of a Guard that has gone. Their plugins' state has gone with it.
    pub fn recover_procedures(&mut self) {
        for pod in self.view.pods.iter().filter(|pod| pod.is_staying() && pod.annotations.contains_key(PREPARED)) {
            if self.procedures.iter().any(|procedure| procedure.uid == pod.uid) {
                continue;
            }
            for Mark { cause, policies, mut labels, .. } in marks_of(pod).into_iter().take(MAX_RECOVERED) {
                // Two swaps of one label could undo each other for ever.
                let mut keys = BTreeSet::new();
                labels.retain(|swap| keys.insert(swap.key.clone()));
                let mut procedure = self.new_procedure(&pod.name, &pod.uid, pod.ordinal, cause);
                procedure.votes = policies.into_iter().map(|policy| Vote { policy, ..Vote::default() }).collect();
                // The other Guard may have let a delete through.
                (procedure.labels, procedure.admitted_at) = (labels, Some(self.view.now));
                procedure.was_down = !pod.ready;
                self.inform(&procedure, "Recovered", format!("{} was being prepared for {cause}", pod.name));
                self.procedures.push(procedure);
            }
        }
    }

    /// Whether some pod was being removed with its claims kept, and the ledger no longer says so.
    pub fn has_forgotten_kept_claims(&self) -> bool {
        self.ledger.surplus.is_empty()
            && self.view.pods.iter().flat_map(|pod| marks_of(pod)).any(|mark| mark.keeps_claims)
    }

    /// Notes each `whileLeaving` label that the procedure lacks, with the value that it replaces.
    pub fn add_label_swaps(&self, procedure: &mut Procedure, pod: &Pod) {
        let usable = self.voters(procedure).filter(|rule| rule.why_unusable().is_none());
        let wanted: Labels = usable.flat_map(|rule| rule.while_leaving.clone()).collect();
        for (key, during) in wanted {
            if procedure.labels.iter().any(|known| known.key == key) {
                continue;
            }
            // An overtaken procedure may have changed the label already.
            let mut earlier = self.procedures.iter().filter(|p| p.uid == pod.uid).flat_map(|p| &p.labels);
            let before =
                earlier.find(|swap| swap.key == key).map_or(pod.labels.get(&key).cloned(), |swap| swap.before.clone());
            procedure.labels.push(LabelSwap { key, during, before });
        }
    }
}

/// None if there would be nothing to undo.
fn annotation(procedures: &[&Procedure], ledger: &Ledger) -> Option<String> {
    let mark = |procedure: &&Procedure| Mark {
        cause: procedure.cause,
        policies: procedure.votes.iter().map(|vote| vote.policy.clone()).collect(),
        labels: procedure.labels.clone(),
        keeps_claims: procedure.ordinal.and_then(|ordinal| ledger.surplus.get(&ordinal)) == Some(&ClaimFate::Kept),
    };
    let marks: Vec<Mark> =
        procedures.iter().map(mark).filter(|mark| !mark.policies.is_empty() || !mark.labels.is_empty()).collect();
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
