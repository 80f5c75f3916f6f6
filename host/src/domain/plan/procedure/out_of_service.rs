//! `whileLeaving.outOfService`. The choice of labels is made again at every plan, so that a NetworkPolicy which comes
//! in mid-drain gets the pod back.

use super::votes;
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::plan::facts::Facts;
use crate::domain::services::Member;

/// Notes the labels that the procedure withholds. It keeps them while nothing is known of the network.
pub fn settle(facts: &Facts, procedure: &mut Procedure) {
    let Some(pod) = facts.view.staying_pod(procedure) else { return };
    let Some(member) = member(facts, procedure, pod) else { return };
    if is_wanted(facts, procedure, pod) {
        procedure.withheld = member.keys_to_withhold().unwrap_or_default();
    } else if member.changed_policy(&procedure.withheld).is_some() {
        procedure.withheld.clear();
    }
    if procedure.cause == Cause::ScaleDown && member.leaves_workload(&procedure.withheld) {
        procedure.wanted_at = procedure.wanted_at.or_else(|| place_in_replica_set(facts, procedure, pod));
    }
}

/// A pod that has not started is in no Service.
fn is_wanted(facts: &Facts, procedure: &Procedure, pod: &Pod) -> bool {
    let mut voters = votes::voters(facts.view, procedure.cause, Some(pod));
    (procedure.is_under_way() && pod.has_started()) && (facts.is_aborted(pod) || voters.any(|rule| rule.out_of_service))
}

fn member<'a>(Facts { view, ledger, .. }: &Facts<'a>, procedure: &Procedure, pod: &Pod) -> Option<Member<'a>> {
    let (network, mut labels) = (view.neighbours.network.as_ref()?, pod.labels.clone());
    labels.extend(procedure.labels.iter().map(|swap| (swap.key.clone(), swap.during.clone())));
    Some(Member { network, kind: &view.kind, is_held: ledger.holds_deployment, labels })
}

/// The victim that began first is the last to be wanted again.
fn place_in_replica_set(Facts { view, ledger, .. }: &Facts, procedure: &Procedure, pod: &Pod) -> Option<usize> {
    let set = view.kind.deployment()?.replica_set_of(pod)?;
    let earlier = ledger.procedures.iter().filter(|it| it.id < procedure.id && it.cause == Cause::ScaleDown);
    let attached = earlier.filter(|it| it.is_under_way() && view.staying_pod(it).is_some_and(|pod| set.owns(pod)));
    Some(set.count(&view.pods).saturating_sub(attached.count()))
}

/// Withholds what the latest of the pod's `open` procedures asks for, and puts back the rest. If the API server keeps
/// refusing to take the pod out, its policies are asked all the same.
pub fn action(facts: &Facts, pod: &Pod, open: &[&Procedure]) -> Option<Action> {
    let keys = open.iter().map(|procedure| &procedure.withheld[..]).rfind(|keys| !keys.is_empty()).unwrap_or_default();
    let wanted = change(facts, pod, keys)?;
    if facts.memory.lasting_failure_of(&wanted).is_some() && !keys.is_empty() {
        return change(facts, pod, &[]);
    }
    Some(wanted)
}

fn change(facts: &Facts, pod: &Pod, keys: &[String]) -> Option<Action> {
    if pod.withheld == keys {
        return None;
    }
    let (labels, annotations) = pod.changes_to_withhold(keys);
    let leaving = facts.view.kind.deployment().filter(|it| !it.selector.matches(&withhold(&pod.labels, keys)));
    let hash = leaving.and_then(|deployment| deployment.hash_of(pod)).cloned();
    let is_out = !keys.is_empty();
    Some(Action::Withhold { pod: pod.name.clone(), uid: pod.uid.clone(), is_out, labels, annotations, hash })
}

/// Why the pod is being prepared in its Services, if it should be out of them.
pub fn obstacle(facts: &Facts, procedure: &Procedure) -> Option<String> {
    let pod =
        facts.view.staying_pod(procedure).filter(|pod| pod.withheld.is_empty() && is_wanted(facts, procedure, pod))?;
    let refusal = || {
        let failure = facts.memory.lasting_failure_of(&change(facts, pod, &procedure.withheld)?)?;
        Some(format!("it cannot leave its Services: {failure}"))
    };
    member(facts, procedure, pod)?.keys_to_withhold().err().or_else(refusal)
}
