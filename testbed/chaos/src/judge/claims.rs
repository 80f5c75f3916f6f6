//! Whether a claim may go.

use super::scene::{Past, Scene};
use super::{Breach, Rule, exceptions};
use crate::record::Claim;

/// The twin keeps a claim if the one that it has now is still there in the last scene.
pub fn removal(past: &Past, claim: &Claim, last: &Scene) -> Option<Breach> {
    let twins = past.scene().twin_claims.get(&claim.pod)?;
    let is_kept = last.twin_claims.get(&claim.pod) == Some(twins);
    let is_breach = is_kept && !exceptions::claim_was_given_up(past.scene(), &claim.pod);
    is_breach.then(|| Breach::new(Rule::Claims, format!("the claim of {} went", claim.pod)))
}
