//! What only a Deployment has: ReplicaSets, which want a number of pods and do not care which.

pub mod carry_on;
pub mod carry_over;
pub mod recreate;
pub mod replace_first;
#[cfg(test)]
mod tests;
mod victims;

pub use victims::{Victims, victims};

use super::Action;
use crate::domain::model::{Pod, ReplicaSet};

/// None for a ReplicaSet that has no Deployment.
fn detachment(pod: &Pod, set: &ReplicaSet) -> Option<Action> {
    Some(Action::Detach { pod: pod.name.clone(), uid: pod.uid.clone(), hash: set.hash.clone()? })
}
