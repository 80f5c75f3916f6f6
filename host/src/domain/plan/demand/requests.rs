//! How long a request to evict or delete a pod lasts, and how long a release does.

use crate::domain::model::*;
use crate::domain::plan::Notice;
use crate::domain::plan::deployment::replace_first;
use crate::domain::plan::facts::Facts;

/// Drops the requests that have ended, and warns of each eviction that has been held for too long.
pub fn settle(facts: &mut Facts, notices: &mut Vec<Notice>) {
    super::dying::settle(facts);
    facts.ledger.requests = facts.ledger.requests.iter().filter_map(|request| standing(facts, request)).collect();
    let has_eviction = facts.ledger.requests.iter().any(|request| request.cause == Cause::Eviction);
    facts.ledger.max_eviction_hold = facts.view.max_eviction_hold.filter(|_| has_eviction);
    for index in 0..facts.ledger.requests.len() {
        let request = &facts.ledger.requests[index];
        let overdue = request.cause == Cause::Eviction && facts.is_overdue(&request.uid);
        notices.extend((overdue && !request.overdue).then(|| overdue_warning(&facts.ledger, request, facts.view.now)));
        facts.ledger.requests[index].overdue = overdue;
    }
}

/// None if it has ended.
fn standing(facts: &Facts, request: &Request) -> Option<Request> {
    let Facts { view, ledger, clock, .. } = facts;
    let pod = view.pod_by_uid(&request.uid).filter(|pod| pod.is_staying())?;
    let mut request = Request { since: request.since.or(Some(request.seen_at)), ..request.clone() };
    let Some(lapse) = request.asker().lapse(view.eviction_lapse) else { return Some(request) };
    let was_cordoned = request.cordoned;
    if let Some((cordoned, node)) = view.neighbours.cordoned.as_ref().zip(pod.node.as_ref()) {
        request.cordoned = request.asker() != Asker::Cleanup && cordoned.contains(node);
    }
    // With no gate left, its maker's next try passes, and the Guard need not wait for that.
    let is_dying = request.left_to_host && request.last_call.is_some();
    if !ledger.gates.holds || was_cordoned && !request.cordoned && !is_dying {
        return None;
    }
    if is_dying || !clock.has_passed_or_wake(request.seen_at + lapse) {
        return Some(request);
    }
    // One of the two must go by now. Giving the pod back would cost its replacement, and leave it on the node.
    request.left_to_host = request.cause == Cause::Eviction && replace_first::is_replaced(facts, pod);
    request.left_to_host.then_some(request)
}

fn overdue_warning(ledger: &Ledger, Request { pod, uid, .. }: &Request, now: Time) -> Notice {
    let procedure = ledger.current(pod).filter(|procedure| procedure.uid == *uid);
    let objecting = procedure.iter().flat_map(|p| &p.votes).filter(|vote| vote.verdict != Verdict::Go);
    let objecting: Vec<String> = objecting.map(|vote| vote.policy.clone()).collect();
    let policies = if objecting.is_empty() { &ledger.policies } else { &objecting }.join(", ");
    let queued = ledger.queue.iter().find(|queued| queued.pod == *pod).map(|queued| &queued.status);
    let status =
        queued.or(procedure.map(|p| &p.status)).map(|it| format!(". Its status was: {it}")).unwrap_or_default();
    if let Some(LastCall { node_dies_at, .. }) = ledger.last_call(uid).filter(|call| call.let_go_at <= now) {
        let message = format!(
            "the node of {pod} dies at {node_dies_at}, so policy {policies} is overruled; the pod goes undrained, and \
             keeps its claims{status}"
        );
        return Notice { pod: Some((pod.clone(), uid.clone())), warning: true, kind: "NodeDying", message };
    }
    let most = spell(ledger.max_eviction_hold.unwrap_or_default());
    let message = format!(
        "the eviction of {pod} has been held for {most}, which is this cluster's --max-eviction-hold, so policy \
         {policies} is overruled; the pod goes once the budget allows, and keeps its claims{status}"
    );
    Notice { pod: Some((pod.clone(), uid.clone())), warning: true, kind: "EvictionOverdue", message }
}

/// Keeps what a later plan needs to know of the pods that someone has asked for or released.
pub fn note_pods(facts: &mut Facts) {
    let Facts { view, ledger, .. } = facts;
    for request in ledger.requests.iter_mut().filter(|request| request.cause == Cause::Eviction) {
        let procedure = ledger.procedures.iter().rfind(|procedure| procedure.uid == request.uid);
        if view.pod_by_uid(&request.uid).is_some_and(|pod| pod.ready) {
            request.was_ready = procedure.is_some();
        }
        request.pdb_refuses_since.take_if(|_| !procedure.is_some_and(Procedure::is_under_way));
    }
    // A release belongs to one cause, so one that finds none does not wait for the next.
    let pods = Vec::from_iter(facts.view.unusual_pods().filter(|pod| pod.is_released() || pod.is_expedited()));
    let due = super::causes(facts, pods.clone());
    let unused = pods.into_iter().filter(|pod| !due.iter().any(|due| due.pod.uid == pod.uid));
    let since = |uid: &String| facts.ledger.unused_releases.get(uid).copied().unwrap_or(facts.view.now);
    facts.ledger.unused_releases = unused.map(|pod| (pod.uid.clone(), since(&pod.uid))).collect();
}
