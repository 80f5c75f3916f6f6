//! Repairs back off, since replacing pods may not be the cure.

use crate::domain::model::*;
use crate::domain::plan::facts::Facts;
use crate::domain::plan::{Hold, Notice};

const FIRST_PAUSE: Millis = 10 * SECOND;
const LONGEST_PAUSE: Millis = 10 * MINUTE;
/// After this long without a repair, the next one counts as the first.
const FORGIVEN_AFTER: Millis = HOUR;
const WARN_FROM: u32 = 3;

pub fn hold(facts: &Facts) -> Option<Hold> {
    let Repairs { count, last_at } = facts.ledger.repairs?;
    let pause = (FIRST_PAUSE << count.saturating_sub(1).min(10)).min(LONGEST_PAUSE);
    (!facts.clock.has_passed_or_wake(last_at + pause)).then_some(Hold::RepairBackoff { pause, count })
}

/// Returns a warning if there have been many.
pub fn count(Facts { view, ledger, .. }: &mut Facts, procedure: &Procedure) -> Option<Notice> {
    let recent = ledger.repairs.filter(|repairs| view.now.since(repairs.last_at) < FORGIVEN_AFTER);
    let count = recent.map_or(0, |repairs| repairs.count).saturating_add(1);
    ledger.repairs = Some(Repairs { count, last_at: view.now });
    let message =
        format!("{count} repairs in a row, the last of {}; replacing pods may not be the cure", procedure.pod);
    (count >= WARN_FROM).then(|| Notice::warning(procedure, "RepeatedRepairs", message))
}
