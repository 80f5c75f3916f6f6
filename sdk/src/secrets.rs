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

/// A user name and a password, as a policy's settings point to them.
///
/// ```yaml
/// credentials: {secret: admin, usernameKey: username, passwordKey: password}  # the keys' defaults
/// ```
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Credentials {
    secret: String,
    username_key: Option<String>,
    password_key: Option<String>,
}

impl Credentials {
    /// The user name, which must exist.
    pub fn username(&self) -> Result<String> {
        text(&self.secret, self.username_key())
    }

    /// The user name, for apps that also take a password alone.
    pub fn optional_username(&self) -> Result<Option<String>> {
        let expected = self.username_key.is_some() || get(&self.secret, self.username_key())?.is_some();
        expected.then(|| self.username()).transpose()
    }

    /// The password, which must exist.
    pub fn password(&self) -> Result<String> {
        text(&self.secret, self.password_key.as_deref().unwrap_or("password"))
    }

    fn username_key(&self) -> &str {
        self.username_key.as_deref().unwrap_or("username")
    }
}
