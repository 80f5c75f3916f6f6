//! The host's log. People in the namespace see reasons, not these lines.

use crate::bindings::offramp::policy::log::Level;

/// Detail for the policy's author.
pub fn debug(message: &str) {
    crate::imports::log(Level::Debug, message);
}

/// Something happened.
pub fn info(message: &str) {
    crate::imports::log(Level::Info, message);
}

/// Something looks wrong.
pub fn warn(message: &str) {
    crate::imports::log(Level::Warn, message);
}

/// Says that this call's "wait" is for something that has failed, and not for the app's work. If that lasts, the host
/// warns people. It knows that by itself of a request that could not reach the pod.
pub fn failing(what: &str) {
    warn(&format!("failing: {what}"));
}
