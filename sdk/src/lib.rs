//! Write [Offramp](crate) policies in Rust.
//!
//! A policy is a type that holds its settings. Implement [`Policy`] and a trait for each question
//! that it answers, then name them in [`export!`].
//!
//! | Trait | Question |
//! |---|---|
//! | [`Removal`] | Can this pod be removed? |
//! | [`Preview`] | What would a removal wait for? |
//! | [`Order`] | Which outdated pod goes next? |
//! | [`Cleanup`] | Is this pod finished with? |
//! | [`Repair`] | Which pod is really broken? |
//! | [`Joining`] | Has this new pod joined? |
//!
//! ```
//! use offramp_sdk::{Departure, Policy, Removal, Result, Verdict, http};
//!
//! #[derive(serde::Deserialize)]
//! struct EmptyQueue {
//!     port: u16,
//! }
//!
//! impl Policy for EmptyQueue {}
//!
//! impl Removal for EmptyQueue {
//!     type State = ();
//!
//!     fn prepare(&self, departure: &Departure, _: &mut ()) -> Result<Verdict> {
//!         let queued: u64 = http::get(departure.pod.port(self.port), "/queued").fetch_json()?;
//!         Ok(match queued {
//!             0 => Verdict::go("the queue is empty"),
//!             n => Verdict::wait(format!("{n} jobs are queued")),
//!         })
//!     }
//! }
//!
//! offramp_sdk::export!(EmptyQueue: Removal);
//!
//! # fn main() {
//! use offramp_sdk::{Cause, testing};
//! let _world = testing::World::new().http(|_| Ok(http::Response::new(200, "3"))).enter();
//! let departure = testing::departure(Cause::ScaleDown, "app-2", testing::stateful_set("app", 3));
//! let verdict = EmptyQueue { port: 80 }.prepare(&departure, &mut ()).unwrap();
//! assert_eq!(verdict, Verdict::wait("3 jobs are queued"));
//! # }
//! ```
//!
//! [`Departure::stopped`] answers for a pod whose app is not running, and so cannot be asked.
//!
//! An `Err`, a panic and a timeout all hold the pod. A panic's message and line are shown as the reason.
//!
//! The `arena` feature makes short calls quicker, by setting the plugin's global allocator.
#![deny(missing_docs)]

pub mod allow;
mod answers;
#[cfg(all(feature = "arena", any(test, target_arch = "wasm32")))]
mod arena;
#[doc(hidden)]
pub mod bindings;
mod call;
pub mod download;
mod error;
pub mod exec;
pub mod flaws;
#[doc(hidden)]
pub mod glue;
pub mod grpc;
pub mod holding;
pub mod http;
pub mod http2;
mod imports;
mod kind;
pub mod log;
pub mod net;
pub mod objects;
pub mod pods;
mod port;
pub mod secrets;
mod stopped;
pub mod tcp;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod time;
mod traits;
mod view;

pub use bindings::cleanup::exports::offramp::policy::cleanup::Disposal;
pub use bindings::joining::exports::offramp::policy::joining::Arrival;
pub use bindings::offramp::policy::questions::Question;
pub use bindings::offramp::policy::types::{
    Cause, ClaimFate, Container, ContainerState, Departure, Owner, Phase, Pod, Progress, RestartPolicy, Termination,
    Verdict, Wait, Workload,
};
pub use bindings::order::exports::offramp::policy::order::Choice;
pub use bindings::removal::exports::offramp::policy::removal::{Conclusion, Outcome};
pub use bindings::repair::exports::offramp::policy::repair::{Diagnosis, Fault};
pub use call::{namespace, node_deadline, now, since, time_left};
pub use error::{Context, Error, IoError, IoErrorKind, Result};
pub use kind::WorkloadKind;
pub use stopped::{Answered, Stopped};
pub use time::Span;
pub use traits::{Cleanup, Joining, Order, Policy, Preview, Removal, Repair};
