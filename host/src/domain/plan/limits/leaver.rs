//! What a limit is asked about.

use crate::domain::model::{Cause, Pod, Time};

/// How far a departure has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Start,
    /// The procedure with this id has every "go".
    Go(u64),
    /// So has a procedure of another workload, which began at this time.
    PeersGo {
        since: Time,
        wins_ties: bool,
    },
}

/// A pod that would take its next step out.
#[derive(Clone, Copy)]
pub struct Leaver<'p> {
    pub pod: &'p Pod,
    pub cause: Cause,
    pub stage: Stage,
}
