//! Pairs a compiled plugin with its `policy.yaml`. A policy never changes once it is accepted.

use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::compiled::Plugin;
use crate::config::policy::{Spec, digest, lint};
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
    flaws: OnceLock<Vec<String>>,
}

impl Policy {
    /// The plugin has yet to see the settings.
    pub(super) fn parse(namespace: String, name: String, text: String, plugin: Arc<Plugin>) -> Result<Self> {
        let spec = Spec::parse(&text)?;
        let digest = digest(format!("{}\n{text}", plugin.digest).as_bytes());
        let (settings, allow) = (spec.settings_json(), spec.allow.clone());
        let grant = Arc::new(Grant { namespace: namespace.clone(), policy: name.clone(), settings, allow });
        Ok(Self { namespace, name, text, spec, digest, plugin, grant, flaws: OnceLock::new() })
    }

    /// The same under another name, whose calls see and reach only this namespace.
    pub(crate) fn confined_to(&self, namespace: &str, name: &str) -> Self {
        let (settings, allow) = (self.grant.settings.clone(), self.grant.allow.clone());
        Self {
            namespace: namespace.into(),
            name: name.into(),
            text: self.text.clone(),
            spec: self.spec.clone(),
            digest: self.digest.clone(),
            plugin: self.plugin.clone(),
            grant: Arc::new(Grant { namespace: namespace.into(), policy: name.into(), settings, allow }),
            flaws: self.flaws.clone(),
        }
    }

    /// Keeps the flaws that the plugin reported, and adds those that the host can see.
    pub(super) fn note_flaws(&self, mut flaws: Vec<String>) {
        flaws.extend(lint::port_flaw(&self.spec, self.plugin.imports));
        self.flaws.set(flaws).ok();
    }

    /// The mistakes, each with its fix, for which a new policy is refused. One that is already stored loads with them.
    pub(crate) fn flaws(&self) -> &[String] {
        self.flaws.get().map_or(&[], Vec::as_slice)
    }
}
