//! Drives one workload's [`Worker`](crate::domain::worker::Worker) against the real cluster. It decides nothing: it
//! reads, writes and asks as it is told, and says what came of it.

mod announce;
mod deleted_set;
mod drive;
mod handover;
mod observe;
mod read;
mod records;

pub use drive::run;
