//! The plain data that flows through the host. Nothing here does I/O or knows a library's types.

mod archive;
mod claims;
mod deployment;
mod digest;
mod held_list;
mod history;
mod kind;
mod ledger;
mod lineup;
mod mark;
mod names;
mod neighbours;
mod network;
mod ordinal_set;
mod pod;
mod pods;
mod procedure;
mod question;
mod request;
mod rule;
mod selector;
mod sharing;
mod state;
mod stateful_set;
#[cfg(test)]
mod tests;
mod time;
mod view;
pub mod visits;
mod window;
mod withheld;

pub use archive::*;
pub use claims::*;
pub use deployment::*;
pub use digest::*;
pub use held_list::*;
pub use history::*;
pub use kind::*;
pub use ledger::*;
pub use mark::*;
pub use names::*;
pub use neighbours::*;
pub use network::*;
pub use ordinal_set::*;
pub use pod::*;
pub use pods::*;
pub use procedure::*;
pub use question::*;
pub use request::*;
pub use rule::*;
pub use selector::*;
pub use sharing::*;
pub use state::*;
pub use stateful_set::*;
pub use time::*;
pub use view::*;
pub use window::*;
pub use withheld::*;

/// Labels or annotations.
pub type Labels = std::collections::BTreeMap<String, String>;

/// On a pod, its own UID: it may go regardless. On a claim, the UID of the pod that had its "go".
pub const RELEASED: &str = "offramp.dev/released";
/// On a released pod: who released it, by their own account.
pub const RELEASED_BY: &str = "offramp.dev/released-by";
/// On a released pod: why, in that person's words.
pub const RELEASE_REASON: &str = "offramp.dev/release-reason";
/// On a pod, its own UID: it need not wait for a budget or a window, and is still prepared.
pub const EXPEDITED: &str = "offramp.dev/expedited";
pub const OF_A_RELEASE: [&str; 4] = [RELEASED, EXPEDITED, RELEASED_BY, RELEASE_REASON];
/// On a claim: someone accepted that its ordinal left undrained, so it is not brought back.
pub const KEPT: &str = "offramp.dev/kept";
/// On a pod: when it was changed only to wake its controller.
pub const WOKEN: &str = "offramp.dev/woken";
/// On a pod: it was changed only to check that the watch on pods is up to date.
pub const WATCH_CHECK: &str = "offramp.dev/watch-check";
/// On a pod that is being prepared: what is to be undone if it stays.
pub const PREPARED: &str = "offramp.dev/prepared";
/// On a pod that is out of its Services: the values that its withheld labels had.
pub const OWN_VALUES: &str = "offramp.dev/out-of-service";
