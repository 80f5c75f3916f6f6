//! A model of one StatefulSet with its controller, its kubelet, the garbage collector and the gates.
//!
//! `offramp test` runs scenarios on it, and the seeded histories run on it too. It may use only `domain`.

mod controller;
mod objects;

pub use objects::{Cluster, Counters};
