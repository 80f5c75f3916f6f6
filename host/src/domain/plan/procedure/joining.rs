//! A pod that a scale-up adds gets a procedure in which it replaces no pod. So it takes budget until it has joined, waits
//! while it is being drained, and can be given up as any `finish` can.

use super::votes;
use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Notice, stateful_set};

pub fn begin(facts: &mut Facts, notices: &mut Vec<Notice>) {
    for pod in stateful_set::joiners(facts) {
        let mut procedure = votes::open(facts, &pod.name, "", pod.ordinal, Cause::ScaleUp);
        procedure.begin_ending(EndStep::Finishing, Exit::Agreed, facts.view.now);
        facts.ledger.ordinals.joined.iter_mut().zip(pod.ordinal).for_each(|(joined, ordinal)| joined.insert(ordinal));
        notices.push(Notice::of(&procedure, "Joining", format!("{} is new, and is to join", pod.name)));
        facts.ledger.procedures.push(procedure);
    }
}

/// Whether its pod has been scaled away again. It joins if it comes back.
pub fn is_dropped(Facts { view, ledger, .. }: &mut Facts, procedure: &Procedure) -> bool {
    let is_dropped = procedure.cause == Cause::ScaleUp && view.kind.is_out_of_range(procedure.ordinal);
    let joined = ledger.ordinals.joined.iter_mut().filter(|_| is_dropped);
    joined.zip(procedure.ordinal).for_each(|(joined, ordinal)| joined.remove(ordinal));
    is_dropped
}
