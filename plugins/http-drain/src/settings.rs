//! The `settings` of `policy.yaml`.

use offramp_sdk::net::Tls;
use offramp_sdk::secrets::Credentials;
use offramp_sdk::{Policy, Result, bail};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpDrain {
    pub port: u16,
    pub container: Option<String>,
    pub prepare: Option<Action>,
    pub ready: Option<Probe>,
    pub restore: Option<Action>,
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
    fn validate(&self) -> Result<()> {
        if self.port == 0 {
            bail!("port: give the port that the app listens on, from 1 to 65535");
        }
        if self.prepare.is_none() && self.ready.is_none() {
            bail!("give `prepare`, `ready` or both; with neither there is nothing to wait for");
        }
        for (name, action) in [("prepare", &self.prepare), ("restore", &self.restore)] {
            let Some(Action { method, path }) = action else { continue };
            if method.is_empty() || !method.bytes().all(|byte| byte.is_ascii_uppercase()) {
                bail!("{name}.method: give an HTTP method in capitals, such as POST");
            }
            check_path(name, path)?;
        }
        if let Some(ready) = &self.ready {
            check_path("ready", &ready.path)?;
        }
        self.tls.as_ref().map_or(Ok(()), Tls::validate)
    }
}

fn check_path(name: &str, path: &str) -> Result<()> {
    if !path.starts_with('/') || !path.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!("{name}.path: give a path that starts with /, with spaces and non-ASCII characters percent-encoded");
    }
    Ok(())
}
