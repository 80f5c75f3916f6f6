//! Offramp decides how Kubernetes pods leave. This library is the host behind the `offramp` binary;
//! plugins are written against `offramp-sdk`.

pub mod cli;
pub mod cluster;
mod controller;
mod crypto;
mod metrics;
pub mod model;
mod modules;
pub mod names;
pub mod plan;
pub mod policy;
pub mod reach;
pub mod record;
pub mod sandbox;
mod scenario;
pub mod serve;
pub mod sim;
pub mod sync;
pub mod text;
pub mod yaml;
