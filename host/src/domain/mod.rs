//! Everything that decides. The same inputs always give the same result, because nothing here
//! touches Kubernetes, a plugin, a task or the clock.

pub mod admission;
pub mod cleanup;
pub mod coverage;
pub mod model;
pub mod plan;
mod routine;
pub mod services;
mod snapshot;
pub mod text;
pub mod worker;
