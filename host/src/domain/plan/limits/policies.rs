//! A policy that cannot be asked now holds every departure from beginning.

use crate::domain::model::*;
use crate::domain::plan::Hold;
use crate::domain::plan::facts::Facts;

pub fn hold(Facts { view, ledger, .. }: &Facts, pod: &Pod, cause: Cause) -> Option<Hold> {
    let paused = view.pod_paused_by(pod).map(|rule| Hold::PolicyPaused(rule.name.clone()));
    let bears = |rule: &&Rule| rule.abilities.holds() && rule.causes.contains(cause) && rule.selects(pod);
    let mut holding = view.rules_in_force().filter(bears);
    paused.or_else(|| expected(ledger)).or_else(|| holding.find_map(unusable))
}

pub fn expected(ledger: &Ledger) -> Option<Hold> {
    match ledger.refused.first_key_value() {
        Some((policy, why)) => Some(Hold::PolicyRefused { policy: policy.clone(), why: why.clone() }),
        None => ledger.expected.keys().next().cloned().map(Hold::PolicyExpected),
    }
}

pub fn unusable(rule: &Rule) -> Option<Hold> {
    Some(Hold::PolicyUnusable { policy: rule.name.clone(), why: rule.why_unusable()?.into() })
}
