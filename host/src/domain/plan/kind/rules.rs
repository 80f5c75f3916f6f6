//! The questions that the planner puts to a kind of workload. Each is answered from the view alone.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::procedure::Procedure;

pub trait Kind<'a> {
    /// What plugins are told of the workload, less the pods in flight.
    fn describe(&self) -> Workload;

    /// What the gates need in order to recognise its pods and claims.
    fn fill_gates(&self, gates: &mut GateSpec);

    /// Counts changes to its spec, if the host can read that.
    fn generation(&self) -> Option<i64>;

    /// A digest of the parts of its spec on which a "go" rests.
    fn go_basis(&self) -> u64;

    /// The revision that its pods are to have, once that is known.
    fn update_revision(&self) -> Option<&'a str>;

    /// Whether its controller has yet to say which pods are outdated.
    fn revision_is_unknown(&self) -> bool;

    /// Whether it would replace this pod for a newer template.
    fn is_outdated(&self, pod: &Pod) -> bool;

    /// Whether its pods have ordinals, each of which is a member of the app that can be lost.
    fn has_members(&self) -> bool;

    /// Whether it no longer wants a pod of this ordinal.
    fn is_surplus(&self, ordinal: Option<u32>) -> bool;

    /// Whether it is scaled to 0.
    fn wants_no_pods(&self) -> bool;

    /// Whether it makes another pod when one goes.
    fn replaces_pods(&self) -> bool;

    /// How many pods it wants and does not have.
    fn missing(&self) -> usize;

    /// Whether this is the name of one of those.
    fn is_missing(&self, name: &str) -> bool;

    /// How long a pod must have been ready to count as available.
    fn min_ready(&self) -> Millis;

    /// Whether this pod has finished and is merely left lying about, so that it counts for nothing.
    fn is_leftover(&self, pod: &Pod) -> bool;

    /// The pod whose state would keep one of this ordinal from being created.
    fn must_wait_for(&self, ordinal: Option<u32>, is_available: &dyn Fn(&Pod) -> bool) -> Option<String>;

    /// The pod that must be updated first, or this one would come back unchanged.
    fn updates_first(&self, pod: &Pod) -> Option<String>;

    /// The pod that has taken the place of the procedure's own.
    fn successor(&self, procedure: &Procedure) -> Option<&'a Arc<Pod>>;

    /// What it means that a pod has gone and has no successor.
    fn absence(&self, ordinal: Option<u32>) -> Absence;

    /// Whether the pod's claims show that nothing ran in its place before it.
    fn is_first_in_its_place(&self, pod: &Pod) -> bool;

    fn has_claims(&self, pod: &Pod) -> bool;

    /// What its spec now says of the claims of a pod that is scaled down.
    fn surplus_claims(&self) -> ClaimFate;
}

pub enum Absence {
    /// The owner will make another.
    Temporary,
    /// The owner no longer wants this ordinal.
    Removed(u32),
    /// Only time will tell.
    Unknown,
}
