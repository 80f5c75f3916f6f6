//! Records the pods that go with no procedure: those that are released, and those that go while a request waits.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::demand;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::procedure::summary::{self, released};

pub fn record_unprepared(facts: &mut Facts) {
    let Facts { view, ledger, .. } = facts;
    let has_gone = |uid: &str| view.pod_by_uid(uid).is_none_or(|pod| !pod.is_staying());
    let (mut gone, staying): (Vec<_>, Vec<_>) = ledger.released.drain(..).partition(|past| has_gone(&past.uid));
    for request in ledger.requests.iter().filter(|request| has_gone(&request.uid)) {
        if !gone.iter().any(|past| past.uid == request.uid) {
            gone.push(of_request(view, request.clone()));
        }
    }
    gone.retain(|past| !ledger.has_procedure(&past.uid));
    for past in gone {
        ledger.remember(PastDeparture { summary: summary::closed(view, past.summary), ..past });
    }
    facts.ledger.released = releases(facts, &staying);
}

fn of_request(view: &View, Request { pod, uid, cause, by, since, .. }: Request) -> PastDeparture {
    let last_seen = view.pod_by_uid(&uid).map(Arc::as_ref);
    let was_released = view.released.contains(&pod) || last_seen.is_some_and(Pod::is_released);
    let why = if was_released { released(last_seen) } else { summary::without_verdict(view, &uid).into() };
    let summary = Summary { by, held_from: since, why, ..Summary::default() };
    PastDeparture { pod, uid, cause, outcome: summary::outcome_name(&summary, &Outcome::Left), summary }
}

/// What is to be recorded when each released pod goes.
fn releases(facts: &Facts, earlier: &[PastDeparture]) -> Vec<PastDeparture> {
    let unprepared = facts.view.released_pods().filter(|pod| !facts.ledger.has_procedure(&pod.uid));
    let pods: Vec<_> = unprepared.take(MAX_HISTORY).collect();
    let due = demand::released(facts);
    let note = |pod: &Arc<Pod>| {
        // The webhook lets a released pod go and records nothing, so only an earlier request shows who asked.
        let cause = due.iter().find(|due| due.pod.uid == pod.uid).map(|due| due.cause);
        let opened = cause.map(|cause| summary::open(facts, pod, cause, None)).unwrap_or_default();
        let held_from = earlier.iter().find(|past| past.uid == pod.uid).and_then(|past| past.summary.held_from);
        let summary = Summary { held_from: held_from.or(opened.held_from), why: released(Some(pod)), ..opened };
        let (cause, outcome) = (cause.unwrap_or(Cause::Eviction), Ending::Released.to_string());
        PastDeparture { pod: pod.name.clone(), uid: pod.uid.clone(), cause, outcome, summary }
    };
    pods.into_iter().map(note).collect()
}
