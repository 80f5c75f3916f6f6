//! A model of one StatefulSet or Deployment with its controllers, its kubelet, the garbage collector and the gates.
//!
//! `offramp test` runs scenarios on it, and the seeded histories run on it too. It may use only `domain`.

mod controller;
mod deployment;
pub mod driver;
mod objects;

pub use objects::{Cluster, Rolling};
