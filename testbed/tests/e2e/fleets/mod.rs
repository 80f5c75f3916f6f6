//! Policies, and the workloads and namespaces that they cover.

mod cluster_policies;
mod new_policies;
mod policies;
mod refused;
mod selectors;
mod shared_budgets;
mod tenants;
