//! Everything that speaks to the API server. Watches and live reads turn its objects into the model's, and
//! every write that needs the lease goes through the [`Writer`]. Nothing here decides anything.

mod api;
mod claims;
mod conditions;
pub mod convert;
#[cfg(test)]
mod crds;
mod events;
mod feed;
mod fields;
mod gates;
mod guard;
mod guards;
pub mod held_list;
mod hooks;
mod installed;
mod kinds;
mod lean_pod;
mod lease;
pub mod live;
mod neighbours;
mod network;
mod nodes;
mod policy_status;
pub mod probe;
mod revive;
mod store;
mod throttle;
mod watch;
mod watch_check;
pub mod workload;
mod writer;

pub use api::{Connection, code, code_of, explain, failure, is_stale, scoped, timed};
pub(crate) use api::{gone, slow_requests, user_name};
pub use claims::namespace_reference;
pub use events::{Events, Report, new_event, reference, reference_to};
pub use feed::{Feed, Kind as FeedKind};
pub use gates::tie_gates_to_crd;
pub use guard::{Guard, GuardObject};
pub use guards::Guards;
pub use hooks::OwnHooks;
pub use installed::Installed;
pub use kinds::Kinds;
pub use lean_pod::LeanPod;
pub use lease::{Elector, Leadership};
pub use neighbours::{NeighbourWatch, live_pdbs};
pub use network::NetworkWatch;
pub use nodes::NodeLabels;
pub use policy_status::{Observation, PolicyPhase, PolicyReport, PolicyStatus};
pub use throttle::Throttle;
pub use watch::{Change, StaleToken, WatchHealth, WatchHealthSet, watch};
pub use watch_check::WatchCheck;
pub use writer::{Changed, Writer};
