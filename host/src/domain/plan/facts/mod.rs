//! What is there? The view, the ledger and the latest answers, with the lookups that every later stage needs.

mod census;
mod clock;
mod gates;
mod lookups;
mod pods;
mod successors;
#[cfg(test)]
mod tests;

pub use census::WorstCase;
pub use gates::expect_policy;
pub use lookups::Facts;

use crate::domain::model::{Rule, SharedBudget};

/// Brings the ledger up to date with the pods and the policies that there are.
pub fn settle(facts: &mut Facts) {
    // A pod that the gates have been given by name is no longer new.
    successors::settle(facts);
    gates::settle(facts);
    facts.ledger.shared = facts.view.rules_in_force().filter_map(|rule| shared_budget(facts, rule)).collect();
}

fn shared_budget(facts: &Facts, rule: &Rule) -> Option<SharedBudget> {
    let by_label = rule.sharing.as_ref().filter(|_| !facts.view.owner.is_unreplaced())?.by_label.clone();
    let desired = facts.peers(&rule.name).chain([facts]).map(|workload| workload.view.desired()).sum();
    Some(SharedBudget { policy: rule.name.clone(), max_unavailable: rule.max_unavailable.of(desired), by_label })
}
