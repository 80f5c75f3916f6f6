//! Facts about the call in progress.

use std::cell::RefCell;
use std::time::Duration;

thread_local! {
    static CALL: RefCell<(String, u64)> = const { RefCell::new((String::new(), 0)) };
}

pub(crate) fn begin(namespace: String, deadline: u64) {
    CALL.set((namespace, deadline));
}

/// The namespace of the policy and its pods.
pub fn namespace() -> String {
    CALL.with_borrow(|(namespace, _)| namespace.clone())
}

/// The time, in milliseconds since 1970, as every timestamp in a view is.
pub fn now() -> u64 {
    crate::imports::now()
}

/// How long ago a timestamp was. Zero if it is in the future.
pub fn since(timestamp: u64) -> Duration {
    Duration::from_millis(now().saturating_sub(timestamp))
}

/// How long until the host stops this call. Long work should answer "wait" well before then.
pub fn time_left() -> Duration {
    Duration::from_millis(CALL.with_borrow(|(_, deadline)| *deadline).saturating_sub(now()))
}

/// When the departure's pod goes whatever the plugin says, if its node is about to die.
pub fn node_deadline() -> Option<u64> {
    crate::imports::node_deadline()
}
