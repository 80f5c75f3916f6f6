//! The `settings` of `policy.yaml`.

use offramp_sdk::net::{Port, Tls};
use offramp_sdk::secrets::Credentials;
use offramp_sdk::{Pod, Policy, Result, Span, Verdict, bail};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Valkey {
    pub port: Port,
    pub timeout: Span,
    pub allow_downtime: bool,
    /// How many replicas a scale-down must leave each primary that stays.
    pub min_replicas: u8,
    pub tls: Option<Tls>,
    pub credentials: Option<Credentials>,
}

impl Default for Valkey {
    fn default() -> Self {
        Self {
            port: 6379.into(),
            timeout: Span::from_secs(3),
            allow_downtime: false,
            min_replicas: 1,
            tls: None,
            credentials: None,
        }
    }
}

impl Valkey {
    /// Blocks a scale-down that would leave a primary with only this many pods, its own included, if that is too few.
    pub fn too_few_replicas(&self, primary: &Pod, staying: usize) -> Option<Verdict> {
        let (left, wanted) = (staying.saturating_sub(1), self.min_replicas);
        (left < wanted.into()).then(|| {
            Verdict::blocked(format!(
                "the shard of {} would be left with {left} replicas, and minReplicas is {wanted}; scale back up, or \
                 give it a replica on a pod that stays",
                primary.name
            ))
        })
    }
}

impl Policy for Valkey {
    fn validate(&self) -> Result<()> {
        if !(Span::from_secs(1)..=Span::from_secs(10)).contains(&self.timeout) {
            bail!("timeout: give a time from 1s to 10s, so that one call can ask every node");
        }
        self.tls.as_ref().map_or(Ok(()), Tls::validate)
    }
}
