//! What a webhook says to an eviction or a delete. Any replica may decide it, from the Guard alone, and a "yes" counts
//! only once it is stored.

mod hearing;
mod record;
#[cfg(test)]
mod tests;

pub use hearing::{Command, Decision, Event, Hearing, Holder, Subject, WorkloadIs};
pub use record::{has_pass, is_hosts_delete, recorded};
