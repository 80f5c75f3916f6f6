//! Moves the work of a ReplicaSet's Guard into the Guard of the Deployment that it has come to belong to.

use crate::domain::model::{Ledger, Procedure};

/// Doing this twice gives the same, since the host may die before it has deleted `old`.
pub fn merged(old: &Ledger, mut new: Ledger) -> Ledger {
    new.gates.holds |= old.gates.holds;
    new.gates.holds_evictions |= old.gates.holds_evictions;
    new.holds_deployment |= old.holds_deployment;
    add_missing(&mut new.gates.pods, &old.gates.pods);
    add_missing(&mut new.known, &old.known);
    new.known_before = new.known_before.or(old.known_before);
    add_missing(&mut new.policies, &old.policies);
    new.expected.extend(old.expected.clone());
    new.refused.extend(old.refused.clone());
    new.unused_releases.extend(old.unused_releases.clone());
    new.repairs = new.repairs.or(old.repairs);
    for request in &old.requests {
        match new.request_mut(&request.uid, request.cause) {
            Some(known) => (known.seen_at, known.lapses) = (request.seen_at, known.lapses && request.lapses),
            None => new.requests.push(request.clone()),
        }
    }
    for procedure in &old.procedures {
        let is_same = |known: &&mut Procedure| {
            (&known.uid, known.cause, known.since) == (&procedure.uid, procedure.cause, procedure.since)
        };
        match new.procedures.iter_mut().find(is_same) {
            Some(known) => *known = Procedure { id: known.id, ..procedure.clone() },
            None => {
                let id = new.next_id();
                new.procedures.push(Procedure { id, ..procedure.clone() });
            }
        }
    }
    new
}

fn add_missing(names: &mut Vec<String>, more: &[String]) {
    names.extend_from_slice(more);
    names.sort();
    names.dedup();
}
