//! What suggests that a workload's pods should not simply be deleted.

use std::fmt;

use k8s_openapi::api::core::v1::LifecycleHandler;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Serialize;

use super::inventory::{Inventory, Pdb, Workload};
use crate::config::policy::Recipe;
use crate::domain::model::{SECOND, spell};
use crate::k8s::count_of;

/// Kubernetes' default is 30, and many charts give 60 with no thought.
const LONG_GRACE_SECONDS: i64 = 60;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "sign", rename_all = "kebab-case")]
pub enum Sign {
    Recipe { recipe: String },
    Killed { pods: usize },
    PreStopSleep { seconds: u64 },
    ClosedPdb { pdb: String },
    LongGrace { seconds: u64 },
    OneReplica,
}

impl Sign {
    /// Each outweighs all that follow it.
    pub fn weight(&self) -> u32 {
        match self {
            Self::Recipe { .. } => 32,
            Self::Killed { .. } => 16,
            Self::PreStopSleep { .. } => 8,
            Self::ClosedPdb { .. } => 4,
            Self::LongGrace { .. } => 2,
            Self::OneReplica => 1,
        }
    }
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let length = |seconds: &u64| spell(seconds.saturating_mul(SECOND));
        match self {
            Self::Recipe { recipe } => write!(f, "the recipe {recipe} knows its image"),
            Self::Killed { pods: 1 } => f.write_str("a pod was killed at the end of its grace period"),
            Self::Killed { pods } => write!(f, "{pods} pods were killed at the end of their grace period"),
            Self::PreStopSleep { seconds: 0 } => f.write_str("preStop sleeps"),
            Self::PreStopSleep { seconds } => write!(f, "preStop sleeps {}", length(seconds)),
            Self::ClosedPdb { pdb } => write!(f, "PodDisruptionBudget {pdb} can never release a pod"),
            Self::LongGrace { seconds } => write!(f, "a grace period of {}", length(seconds)),
            Self::OneReplica => f.write_str("one replica"),
        }
    }
}

/// Weightiest first.
pub fn of(workload: &Workload, inventory: &Inventory, recipes: &[Recipe]) -> Vec<Sign> {
    let images = || workload.containers.iter().filter_map(|container| container.image.as_deref());
    let knows = |recipe: &&Recipe| images().any(|image| recipe.images.iter().any(|known| is_image_of(image, known)));
    let hooks = workload.containers.iter().filter_map(|container| container.lifecycle.as_ref()?.pre_stop.as_ref());
    let grace = workload.grace_seconds.filter(|seconds| *seconds > LONG_GRACE_SECONDS);
    let closed = inventory.pdbs(workload).find(|pdb| is_closed(pdb, workload.replicas));
    let signs = [
        recipes.iter().find(knows).map(|recipe| Sign::Recipe { recipe: recipe.name.clone() }),
        Some(inventory.killed(workload)).filter(|pods| *pods > 0).map(|pods| Sign::Killed { pods }),
        hooks.filter_map(sleep_of).max().map(|seconds| Sign::PreStopSleep { seconds }),
        closed.map(|pdb| Sign::ClosedPdb { pdb: pdb.name.clone() }),
        grace.map(|seconds| Sign::LongGrace { seconds: seconds.unsigned_abs() }),
        (workload.replicas == 1 && workload.kind != "DaemonSet").then_some(Sign::OneReplica),
    ];
    signs.into_iter().flatten().collect()
}

/// Whatever its registry, tag and digest. Some makers end the name with a version.
fn is_image_of(image: &str, known: &str) -> bool {
    let name = image.split('@').next().and_then(|it| it.rsplit('/').next()?.split(':').next()).unwrap_or_default();
    let is_version = |rest: &str| rest.strip_prefix('-').is_some_and(|it| it.parse::<f64>().is_ok());
    name.strip_prefix(known).is_some_and(|rest| rest.is_empty() || is_version(rest))
}

/// In seconds, or 0 if the length is not written out.
fn sleep_of(hook: &LifecycleHandler) -> Option<u64> {
    if let Some(sleep) = &hook.sleep {
        return Some(sleep.seconds.unsigned_abs());
    }
    let command = hook.exec.as_ref()?.command.as_ref()?.join(" ");
    let mut words = command.split(|it: char| it.is_whitespace() || ";&|()'\"".contains(it)).filter(|it| !it.is_empty());
    words.find(|word| word.rsplit('/').next() == Some("sleep"))?;
    let length = words.next().unwrap_or_default();
    let with_unit = || humantime::parse_duration(length).ok().map(|it| it.as_secs());
    Some(length.parse().ok().or_else(with_unit).unwrap_or(0))
}

/// One that selects other workloads' pods too may have room that this does not see.
fn is_closed(pdb: &Pdb, replicas: u32) -> bool {
    // Kubernetes rounds both percentages up.
    let pods = |value: &IntOrString| match value {
        IntOrString::Int(_) => count_of(value, replicas),
        IntOrString::String(_) => count_of(value, replicas.saturating_mul(100)).div_ceil(100),
    };
    let keeps_all = pdb.spec.min_available.as_ref().is_some_and(|least| pods(least) >= replicas);
    replicas > 0 && (keeps_all || pdb.spec.max_unavailable.as_ref().is_some_and(|most| pods(most) == 0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sleep_is_found_however_it_is_written() {
        let exec = |command: &[&str]| sleep_of(&serde_json::from_value(json!({"exec": {"command": command}})).unwrap());
        assert_eq!(exec(&["/bin/sleep", "15"]), Some(15));
        assert_eq!(exec(&["sh", "-c", "touch /stop;sleep 2m&&kill 1"]), Some(120));
        assert_eq!(exec(&["sh", "-c", "sleep $DELAY"]), Some(0));
        assert_eq!(exec(&["/app/sleeper", "5"]), None);
        assert_eq!(sleep_of(&serde_json::from_value(json!({"sleep": {"seconds": 7}})).unwrap()), Some(7));
    }

    #[test]
    fn an_image_is_known_by_its_own_name_alone() {
        for image in ["store", "localhost:5000/team/store:1.2", "team/store-17@sha256:0a"] {
            assert!(is_image_of(image, "store"), "{image}");
        }
        for image in ["store-exporter:1", "store/operator", "restore"] {
            assert!(!is_image_of(image, "store"), "{image}");
        }
    }
}
