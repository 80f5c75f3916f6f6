//! What only a StatefulSet has: ordinals, which are members of its app, and volume claims.

mod anchors;
mod claims;
mod fates;
mod joins;
mod members;
mod rollout;
#[cfg(test)]
mod tests;

pub use anchors::{hand_back, precautions, set_free, stray_anchors};
pub use claims::{claim_actions, doom_claim, has_unsettled_claims, is_orphaned, unblock_claims, uncollected};
pub use fates::{claim_fate, fate_of, removal_cause, settle_fates};
pub use joins::joiners;
pub use members::*;
pub use rollout::{may_be_overlooked, must_wait_for, stops_rollout, updates_first};

use super::Notice;
use super::facts::Facts;

pub fn settle(facts: &mut Facts, notices: &mut Vec<Notice>) {
    facts.ledger.ordinals.members = members(facts);
    facts.ledger.ordinals.joined = joins::joined(facts);
    settle_fates(facts.view, &mut facts.ledger, notices);
}
