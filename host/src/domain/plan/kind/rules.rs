//! The questions that the planner puts to a kind of workload. Each is answered from the view alone. The defaults are
//! for a kind whose pods have no ordinals.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::procedure::Procedure;

pub trait Kind<'a> {
    /// What plugins are told of the workload, less the pods in flight.
    fn describe(&self) -> Workload;

    /// Counts changes to its spec, if the host can read that.
    fn generation(&self) -> Option<i64>;

    /// Whether it would replace this pod for a newer template.
    fn is_outdated(&self, pod: &Pod) -> bool;

    /// Whether it makes another pod when one goes.
    fn replaces_pods(&self) -> bool;

    /// How many pods it wants, as far as the host can tell.
    fn desired(&self) -> usize;

    /// How many pods it wants and does not have.
    fn missing(&self) -> usize;

    /// How long a pod must have been ready to count as available.
    fn min_ready(&self) -> Millis;

    /// The pod that has taken the place of the procedure's own.
    fn successor(&self, procedure: &Procedure) -> Option<&'a Arc<Pod>>;

    /// What it means that the procedure's pod has gone and has no successor.
    fn absence(&self, procedure: &Procedure) -> Absence;

    /// Whether nothing ran in the pod's place before it.
    fn is_first_in_its_place(&self, pod: &Pod) -> bool;

    /// What its spec now says of the claims of a pod that is scaled down.
    fn surplus_claims(&self) -> ClaimFate;

    /// Whether its spec has surely said to delete them ever since the ordinal was in range, or since generation `seen`.
    fn has_kept_deleting(&self, _ordinal: u32, _seen: Option<i64>) -> bool {
        false
    }

    /// Whether its claims are to be deleted when it is.
    fn takes_claims_along(&self) -> bool {
        false
    }

    /// The names by which the gates recognise its claims, if the host can read them.
    fn claim_templates(&self) -> Option<&'a [String]> {
        None
    }

    /// A digest of the parts of its spec on which a "go" rests.
    fn go_basis(&self) -> u64 {
        0
    }

    /// The revision that its pods are to have, once that is known.
    fn update_revision(&self) -> Option<&'a str> {
        None
    }

    /// Whether its controller has yet to say which pods are outdated.
    fn revision_is_unknown(&self) -> bool {
        false
    }

    /// Whether its controller leaves it to someone else to delete outdated pods.
    fn updates_on_delete(&self) -> bool {
        false
    }

    /// Whether its pods have ordinals, each of which is a member of the app that can be lost.
    fn has_members(&self) -> bool {
        false
    }

    /// Whether it no longer wants a pod of this ordinal.
    fn is_surplus(&self, _ordinal: Option<u32>) -> bool {
        false
    }

    /// Whether it is scaled to 0, with members that may come back.
    fn wants_no_pods(&self) -> bool {
        false
    }

    /// Whether this is the name of a pod that it wants and does not have.
    fn is_missing(&self, _name: &str) -> bool {
        false
    }

    /// Whether this pod has finished and is merely left lying about, so that it counts for nothing.
    fn is_leftover(&self, pod: &Pod) -> bool {
        pod.is_finished()
    }

    /// The pod whose state would keep one of this ordinal from being created.
    fn must_wait_for(&self, _ordinal: Option<u32>, _is_available: &dyn Fn(&Pod) -> bool) -> Option<String> {
        None
    }

    /// The pod that must be updated first, or this one would come back unchanged.
    fn updates_first(&self, _pod: &Pod) -> Option<String> {
        None
    }

    fn has_claims(&self, pod: &Pod) -> bool {
        !pod.claims.is_empty()
    }
}

pub enum Absence {
    /// The owner will make another.
    Temporary,
    /// The owner no longer wants this ordinal.
    Removed(u32),
    /// The owner has all the pods that it wants.
    Final(Outcome),
    /// Only time will tell.
    Unknown,
}
