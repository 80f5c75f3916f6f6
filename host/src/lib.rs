//! Offramp decides how Kubernetes pods leave. This library is the host behind the `offramp` binary, and promises no API
//! of its own. Plugins are written against `offramp-sdk`.

pub mod cli;
mod config;
mod controller;
mod domain;
mod k8s;
mod plugin;
mod server;
mod simulation;
mod support;

/// For this repository's own tests and fuzz targets.
#[doc(hidden)]
pub mod testing {
    pub use crate::config::policy::{Module, Outline, Spec, digest, is_dns_name};
    pub use crate::domain::model::{Cause, Phase, Verdict};
    pub use crate::k8s::Guard;
    pub use crate::k8s::workload::covers;
    pub use crate::plugin::sandbox::Limits;
    pub use crate::server::Review;
    pub use crate::support::yaml::decode;
}
