//! The leader's work. Each namespace with a policy is a tenant, which has its own caches, quotas and tasks, and never
//! waits on another. Tasks share only the tenant's state, and a supervisor starts and restarts them.

mod archivist;
mod cache;
mod cleaner;
mod context;
mod held_list;
mod labeller;
mod leader;
mod observer;
mod policy;
mod sharing;
mod supervisor;
mod tenant;
mod tenants;
mod watches;
mod worker;

pub use context::{Context, Feeds};
pub use leader::run;
pub use observer::{Looker, Observed, Observer};
pub use policy::standby::Standby;
