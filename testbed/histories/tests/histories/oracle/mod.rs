//! Judges the host by the model cluster, by what the apps really said and did, and by what plain Kubernetes would have
//! done. It uses nothing of the planner, and its figures are those that the manual promises.

mod deployments;
mod ending;
mod pods;
mod shared;

pub use pods::Oracle;

/// The kinds of event that histories must have.
pub const OF_ANY: &[&str] = &[
    "a scale-down",
    "a rollout",
    "an eviction",
    "a deletion",
    "a repair",
    "a cleanup request",
    "a pod that left",
    "a pod that was replaced",
    "a pod that was lost",
    "a departure that was called off",
    "a pod that never ran",
    "a released pod",
    "a deadline that passed",
    "an overdue eviction",
    "a closed PDB",
    "a closed window",
    "a broken policy",
    "a deleted policy",
    "a lost Guard",
    "a stale cache",
    "a request that lost a race",
    "a controller's late delete",
];
pub const OF_SETS: &[&str] = &[
    "a shutdown",
    "a pod that went while down",
    "a pod that joined",
    "a collected claim",
    "an anchored claim",
    "a recreated owner",
    "a routine read",
];
pub const OF_DEPLOYMENTS: &[&str] = &[
    "a detached pod",
    "a pod given back",
    "a rollout at its floor",
    "a pod out of service",
    "a pod back in service",
    "drains that take no budget",
    "a routine read",
];
pub const OF_SHARED_BUDGETS: &[&str] = &["a race for a share", "a wait for another zone", "a wait for its turn"];
