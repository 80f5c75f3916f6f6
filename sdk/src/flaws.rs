//! Settings that load, but protect less than their author meant.
//!
//! An error from [`Policy::validate`](crate::Policy::validate) also stops a policy that is already
//! stored from loading. A flaw does not: the host warns of it there, and refuses it in
//! `offramp check`, `offramp pack` and admission.
//!
//! ```
//! use offramp_sdk::flaws::{self, Setting};
//! use offramp_sdk::{Policy, Result, testing};
//!
//! #[derive(serde::Deserialize)]
//! struct Drain {
//!     #[serde(default)]
//!     ready: Setting<String>,
//! }
//!
//! impl Policy for Drain {
//!     fn validate(&self) -> Result<()> {
//!         if self.ready.is_left_empty() {
//!             flaws::report("settings.ready is empty, so nothing is waited for; give it a path, or remove the key");
//!         }
//!         Ok(())
//!     }
//! }
//!
//! let world = testing::World::new().enter();
//! assert_eq!(testing::policy::<Drain>(r#"{"ready": null}"#)?.ready.get(), None);
//! assert!(world.log()[0].starts_with("flawed settings: settings.ready is empty"));
//! # Ok::<(), offramp_sdk::Error>(())
//! ```

use serde::{Deserialize, Deserializer};

/// Reports a flaw, with a message that names the key and the fix. The host heeds it only during
/// [`Policy::validate`](crate::Policy::validate). The plugin then imports `log`.
pub fn report(message: &str) {
    crate::log::warn(&format!("flawed settings: {message}"));
}

/// An optional setting that knows a key with no value, as an unset Helm value leaves it, from no key.
///
/// Give the field or its struct `#[serde(default)]`, or the key is required.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting<T> {
    value: Option<T>,
    has_key: bool,
}

impl<T> Setting<T> {
    /// The value, unless the key is absent or empty.
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// Whether the key is there with nothing after it, which is `null` in JSON.
    pub fn is_left_empty(&self) -> bool {
        self.has_key && self.value.is_none()
    }
}

impl<T> Default for Setting<T> {
    fn default() -> Self {
        Self { value: None, has_key: false }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Setting<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde would hand a bare `Option` a null for a missing key, which would then pass for empty.
        #[derive(Deserialize)]
        struct Present<T>(Option<T>);

        Present::deserialize(deserializer).map(|Present(value)| Self { value, has_key: true })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Policy, testing};

    #[derive(Debug, Deserialize)]
    struct Ports {
        #[serde(default)]
        spare: Setting<u16>,
        #[allow(dead_code)]
        main: Setting<u16>,
    }

    impl Policy for Ports {}

    #[test]
    fn an_empty_key_differs_from_an_absent_one() {
        for (key, value, empty) in
            [("", None, false), (r#","spare":null"#, None, true), (r#","spare":1"#, Some(&1), false)]
        {
            let ports: Ports = testing::policy(&format!(r#"{{"main":80{key}}}"#)).unwrap();
            assert_eq!((ports.spare.get(), ports.spare.is_left_empty()), (value, empty), "{key}");
        }
    }

    #[test]
    fn a_bad_value_or_a_missing_key_with_no_default_is_named() {
        let error = |settings| testing::policy::<Ports>(settings).unwrap_err().to_string();
        assert_eq!(error("{}"), "missing field `main`");
        assert_eq!(error(r#"{"main":-1}"#), "main: invalid value: integer `-1`, expected u16");
    }
}
