//! The `settings` of `policy.yaml`.

use offramp_sdk::net::Tls;
use offramp_sdk::secrets::Credentials;
use offramp_sdk::{Pod, Policy, Result, bail};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Redpanda {
    pub port: u16,
    pub container: String,
    pub tls: Option<Tls>,
    pub credentials: Option<Credentials>,
}

impl Default for Redpanda {
    fn default() -> Self {
        Self { port: 9644, container: "redpanda".into(), tls: None, credentials: None }
    }
}

impl Policy for Redpanda {
    fn validate(&self) -> Result<()> {
        if self.port == 0 {
            bail!("port: give the port of the admin API, from 1 to 65535");
        }
        self.tls.as_ref().map_or(Ok(()), Tls::validate)
    }
}

impl Redpanda {
    /// Whether it is known that the pod's broker is not running. If no container has the broker's
    /// name, any but an init container may be the broker.
    pub fn is_stopped(&self, pod: &Pod) -> bool {
        pod.app_is_stopped(Some(&self.container))
    }
}
