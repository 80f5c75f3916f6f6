//! A node that is about to die takes its pods whatever their policies say. So they are prepared while there is time, and
//! each is let go soon enough to get its SIGTERM.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::times::{DEADLINE_LAPSES, HURRIES_FOR, PREPARES_AT_LEAST, SIGTERM_TAKES};

const DEFAULT_GRACE_SECONDS: u32 = 30;

/// While the nodes are not known, the ledger stays as it is.
pub fn settle(facts: &mut Facts) {
    let view = facts.view;
    let Some(dying) = &view.neighbours.dying else { return };
    let death_of = |pod: &Pod| {
        dying.get(pod.node.as_ref()?).filter(|death| !facts.clock.has_passed_or_wake(death.at + DEADLINE_LAPSES))
    };
    let mut requests = std::mem::take(&mut facts.ledger.requests);
    requests.retain_mut(|request| {
        let Some(pod) = view.pod_by_uid(&request.uid) else { return true };
        let earlier = request.last_call.take();
        request.last_call = death_of(pod).map(|death| last_call(pod, death, earlier));
        let is_hurried = request.last_call.is_some_and(|it| facts.clock.has_passed_or_wake(it.hurried_from));
        if earlier.is_some() || is_hurried {
            request.left_to_host = is_hurried && request.cause == Cause::Eviction;
        }
        is_hurried || !request.is_by_deadline()
    });

    let is_guarded = |pod: &Pod| view.rules_in_force().any(|rule| rule.votes_on(Cause::Eviction) && rule.selects(pod));
    let pods = (!dying.is_empty() && facts.ledger.gates.holds).then(|| view.staying_pods());
    for (pod, death) in pods.into_iter().flatten().filter_map(|pod| Some((pod, death_of(pod)?))) {
        let call = last_call(pod, death, None);
        // Nothing may keep new pods off the node, and then each that the host deleted would only bring another.
        let is_due = pod.created_at < call.hurried_from && view.now < death.at && is_guarded(pod);
        let is_asked_for = requests.iter().any(|it| it.uid == pod.uid && it.cause == Cause::Eviction);
        if is_due && !is_asked_for && facts.clock.has_passed_or_wake(call.hurried_from) {
            let request = Request::new(pod, Asker::Evictor, Request::BY_DEADLINE.into(), view.now);
            requests.push(Request { left_to_host: true, last_call: Some(call), ..request });
        }
    }
    facts.ledger.requests = requests;
}

/// A new leader has heard of the death later, and may think that a taint's time has more to run.
fn last_call(pod: &Pod, death: &NodeDeath, earlier: Option<LastCall>) -> LastCall {
    let before = |time: Time, span: Millis| Time(time.0.saturating_sub(span));
    let grace = Millis::from(pod.grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)) * SECOND;
    let last_chance = before(death.at, SIGTERM_TAKES);
    let let_go_at = before(last_chance, grace).max(death.noticed_at + PREPARES_AT_LEAST).min(last_chance);
    let hurried_from = before(let_go_at, HURRIES_FOR).max(death.noticed_at);
    let is_same_taint = |it: &LastCall| it.notice.is_some() && it.notice == death.notice && it.node_dies_at < death.at;
    let is_same_death = |it: &LastCall| it.node_dies_at == death.at || is_same_taint(it);
    earlier.filter(is_same_death).unwrap_or(LastCall {
        node_dies_at: death.at,
        hurried_from,
        let_go_at,
        notice: death.notice,
    })
}
