//! What a ledger keeps of requests, and of the answers that they have had.

use crate::domain::model::*;

/// The ledger with this request in it. None if it has all that it needs to know.
pub fn recorded(ledger: &Ledger, new: &Request, eviction_lapse: Millis) -> Option<Ledger> {
    let is_news = |known: &Request| {
        let (is_person, waits_longer) = (new.asker() == Asker::Person, known.waiting_until < new.waiting_until);
        match known.asker().repeats_after(eviction_lapse) {
            // An evictor asks every few seconds, and that need not be a write every time.
            Some(pause) => is_person || waits_longer || new.seen_at.since(known.seen_at) >= pause,
            // A request that the host will finish cannot be taken back by one that it will not.
            None => is_person && waits_longer,
        }
    };
    let mut ledger = ledger.request(&new.uid, new.cause).is_none_or(is_news).then(|| ledger.clone())?;
    match ledger.request_mut(&new.uid, new.cause) {
        Some(known) => known.repeat(new),
        None => ledger.requests.push(new.clone()),
    }
    Some(ledger)
}

/// The UID of the pod of this name, if an earlier request for it was given a "yes" that still holds.
pub fn has_pass<'a>(ledger: &'a Ledger, pod: &str, cause: Cause, now: Time) -> Option<&'a str> {
    let holds = |procedure: &&Procedure| procedure.pass_until > Some(now) && procedure.has_go_at(now);
    ledger.current(pod).filter(|procedure| procedure.cause == cause).filter(holds).map(|procedure| &*procedure.uid)
}

/// Whether the host has stored that the pod of this UID is about to go, so that its own delete may pass.
pub fn is_hosts_delete(ledger: &Ledger, uid: &str, now: Time) -> bool {
    ledger.at_work().any(|it| it.uid == uid && it.admitted_at.is_some() && it.has_go_at(now))
}
