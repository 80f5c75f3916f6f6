//! How one workload's pods leave, for every cause and through every fault.

mod broken_pods;
mod budget;
mod cleanup;
mod crashes;
mod deleted_sets;
mod deletion;
mod disruption;
mod eviction;
mod evictors;
mod gitops;
mod history;
mod large_sets;
mod lost;
mod on_delete;
mod overdue;
mod owners;
mod repair;
mod replaced;
mod retention;
mod rollout;
mod scale_down;
mod slow;
mod stalls;
mod ways_out;
mod windows;
