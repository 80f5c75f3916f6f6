//! The `settings` of `policy.yaml`.

use offramp_sdk::flaws::{self, Setting};
use offramp_sdk::net::{Port, Tls};
use offramp_sdk::secrets::Credentials;
use offramp_sdk::{Policy, Result, bail};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpDrain {
    pub port: Port,
    pub container: Option<String>,
    #[serde(default)]
    pub prepare: Setting<Action>,
    #[serde(default)]
    pub ready: Setting<Probe>,
    #[serde(default)]
    pub restore: Setting<Action>,
    pub tls: Option<Tls>,
    pub credentials: Option<Credentials>,
}

/// A request that changes the app.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action {
    #[serde(default = "post")]
    pub method: String,
    pub path: String,
}

/// A GET.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    pub path: String,
}

fn post() -> String {
    "POST".into()
}

impl Policy for HttpDrain {
    fn ignores_peers(&self) -> bool {
        true
    }

    fn validate(&self) -> Result<()> {
        if self.prepare.get().is_none() && self.ready.get().is_none() {
            bail!("give `prepare`, `ready` or both; with neither there is nothing to wait for");
        }
        for (name, action) in [("prepare", self.prepare.get()), ("restore", self.restore.get())] {
            let Some(Action { method, path }) = action else { continue };
            if method.is_empty() || !method.bytes().all(|byte| byte.is_ascii_uppercase()) {
                bail!("{name}.method: give an HTTP method in capitals, such as POST");
            }
            check_path(name, path)?;
        }
        if let Some(ready) = self.ready.get() {
            check_path("ready", &ready.path)?;
        }
        self.report_empty_keys();
        self.tls.as_ref().map_or(Ok(()), Tls::validate)
    }
}

impl HttpDrain {
    fn report_empty_keys(&self) {
        for (name, empty, effect) in [
            ("prepare", self.prepare.is_left_empty(), "the app is never asked to drain"),
            ("ready", self.ready.is_left_empty(), "nothing is waited for"),
            ("restore", self.restore.is_left_empty(), "a drain is never undone"),
        ] {
            if empty {
                flaws::report(&format!("settings.{name} is empty, so {effect}; give it a path, or remove the key"));
            }
        }
    }
}

fn check_path(name: &str, path: &str) -> Result<()> {
    if !path.starts_with('/') || !path.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!("{name}.path: give a path that starts with /, with spaces and non-ASCII characters percent-encoded");
    }
    Ok(())
}
