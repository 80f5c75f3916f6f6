//! Secrets that are in `allow.secrets`, and that the namespace has lent to the host.

use crate::bindings::offramp::policy::io::SecretKey;
use crate::{Context, IoError, Result};

/// Reads one value. `None` means that the Secret or the key does not exist.
pub fn get(name: &str, key: &str) -> Result<Option<Vec<u8>>, IoError> {
    crate::imports::secret(&SecretKey { name: name.into(), key: key.into() })
}

/// Reads a value that must exist, such as a password, without the line ending that `echo` and
/// editors leave on it.
pub fn text(name: &str, key: &str) -> Result<String> {
    let value = get(name, key)?.context(format_args!("there is no Secret {name} with the key {key}; create it"))?;
    let text = String::from_utf8(value).ok().context(format_args!("{key} in the Secret {name} is not UTF-8"))?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}
