//! What a worker reads, and how fresh that is.

use super::model::{Ledger, View};

/// Each is as fresh as the one before, and more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Cache,
    /// The pods are as they were at some time during the read.
    Pods,
    /// So is the owner.
    Workload,
    /// So are the Guard and the workloads with which a budget is shared.
    Live,
}

/// One workload and its Guard. The Guard is read first, so that no fresh pod is older than the ledger.
#[derive(Clone)]
pub struct Snapshot {
    pub guard: Option<StoredLedger>,
    pub found: Found,
    /// Whether the pods of the next read of the caches will be no older than any that this worker has read or changed.
    pub follows_on: bool,
}

#[derive(Clone, PartialEq)]
pub struct StoredLedger {
    /// The Guard's UID. Procedures' ids mean nothing in another Guard.
    pub uid: String,
    pub ledger: Ledger,
    /// The Guard belongs to an earlier owner of the same name, and the next write hands it to this one.
    pub inherited: bool,
}

impl StoredLedger {
    pub(super) fn is_reworded_by(&self, ledger: &Ledger) -> bool {
        !self.inherited && ledger.only_rewords(&self.ledger)
    }
}

#[derive(Clone)]
pub enum Found {
    Workload(Box<View>),
    Gone,
    /// A policy that may bear on it is loading, or it is being deleted. A change will end either.
    Undecided,
    /// The watches are behind, so neither its policies nor its claims are known.
    Behind,
}
