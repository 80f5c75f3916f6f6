//! Pairs a compiled plugin with its `policy.yaml`. A policy never changes once it is made.

use std::sync::Arc;

use anyhow::Result;

use super::compiled::Plugin;
use crate::config::policy::{Spec, digest};
use crate::plugin::guest::Grant;

/// A plugin with settings that it has accepted.
pub struct Policy {
    pub namespace: String,
    pub name: String,
    /// `policy.yaml`, as written and as read.
    pub text: String,
    pub spec: Spec,
    /// Of the module and `policy.yaml` together.
    pub digest: String,
    pub plugin: Arc<Plugin>,
    pub(super) grant: Arc<Grant>,
}

impl Policy {
    /// The plugin has yet to see the settings.
    pub(super) fn parse(namespace: String, name: String, text: String, plugin: Arc<Plugin>) -> Result<Self> {
        let spec = Spec::parse(&text)?;
        let digest = digest(format!("{}\n{text}", plugin.digest).as_bytes());
        let (settings, allow) = (spec.settings_json(), spec.allow.clone());
        let grant = Arc::new(Grant { namespace: namespace.clone(), policy: name.clone(), settings, allow });
        Ok(Self { namespace, name, text, spec, digest, plugin, grant })
    }
}
