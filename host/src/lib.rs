//! Offramp decides how Kubernetes pods leave. This library is the host behind the `offramp` binary;
//! plugins are written against `offramp-sdk`.
//!
//! Only [`cli`] is meant for new code. The other public modules keep the API of release 0.1 working.

pub mod cli;
mod compat;
mod config;
mod controller;
mod domain;
mod k8s;
mod plugin;
mod server;
mod simulation;
mod support;

pub use compat::*;
