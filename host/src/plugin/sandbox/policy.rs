//! Pairs a compiled plugin with its `policy.yaml`. A policy never changes once it is accepted.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::compiled::Plugin;
use crate::config::policy::{PluginDir, SPEC_KEY, Spec, digest, lint};
use crate::domain::model::Interfaces;
use crate::plugin::guest::{Grant, Remarks};

/// A plugin with settings that it has accepted.
#[derive(Clone)]
pub struct Policy {
    pub namespace: String,
    pub name: String,
    /// `policy.yaml`, as written and as read.
    pub text: String,
    pub spec: Spec,
    /// Of the module, any recipe and `policy.yaml` together.
    pub digest: String,
    pub plugin: Arc<Plugin>,
    /// The questions that it answers: its plugin's exports, less those that the plugin declined for these settings.
    pub abilities: Interfaces,
    pub(super) grant: Arc<Grant>,
    flaws: Vec<String>,
}

impl Policy {
    /// The plugin has yet to see the settings.
    pub(super) fn parse(
        namespace: String,
        name: String,
        text: String,
        plugin: Arc<Plugin>,
        bundled: &PluginDir,
    ) -> Result<Self> {
        let spec = bundled.spec(&text, SPEC_KEY)?;
        let recipe = spec.recipe.as_deref().unwrap_or_default();
        let digest = digest(format!("{}{recipe}\n{text}", plugin.digest).as_bytes());
        let (settings, allow) = (spec.settings_json(), spec.allow.clone());
        let grant = Arc::new(Grant { namespace: namespace.clone(), policy: name.clone(), settings, allow });
        Ok(Self { namespace, name, text, spec, digest, abilities: plugin.exports, plugin, grant, flaws: Vec::new() })
    }

    /// The same under another name, whose calls see and reach only this namespace.
    pub(crate) fn confined_to(&self, namespace: &str, name: &str) -> Self {
        let (settings, allow) = (self.grant.settings.clone(), self.grant.allow.clone());
        Self {
            namespace: namespace.into(),
            name: name.into(),
            grant: Arc::new(Grant { namespace: namespace.into(), policy: name.into(), settings, allow }),
            ..self.clone()
        }
    }

    /// Takes in what the plugin said of its settings, and adds the flaws that the host can see.
    pub(super) fn validated(self, Remarks { mut flaws, declined }: Remarks) -> Result<Self> {
        let abilities = self.abilities.without(declined);
        ensure!(abilities.decides_anything(), "with these settings the plugin answers no question");
        flaws.extend(lint::port_flaw(&self.spec, self.plugin.imports));
        Ok(Self { abilities, flaws, ..self })
    }

    /// The mistakes, each with its fix, for which a new policy is refused. One that is already stored loads with them.
    pub(crate) fn flaws(&self) -> &[String] {
        &self.flaws
    }
}
