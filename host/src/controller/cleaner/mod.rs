//! Runs one cleanup policy, on changes and timers. It deletes a pod only as it was judged, and leaves a guarded one
//! to its Guard.

mod queue;
mod review;
mod run;
mod state;

pub use run::run;
pub use state::Cleaner;
