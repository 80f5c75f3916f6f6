//! Loads each version of one policy, and keeps the last good one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::copies;
use super::entry::Entry;
use super::tenant::TenantState;
use crate::config::policy::Source;
use crate::config::policy::{ModuleRef, PartialSpec, Spec};
use crate::domain::model::Interfaces;
use crate::domain::plan::backoff;
use crate::k8s::explain;
use crate::plugin::sandbox::Policy;
use crate::plugin::{LoadError, Unavailable};
use crate::support::sync::lock;

/// Runs until no version is pending.
pub async fn run(tenant: Arc<TenantState>, name: String) {
    tenant.context.health.wait_until_synced().await;
    let loader = Loader { tenant, name };
    let mut failures = 0;
    loop {
        // It stays pending until it is judged, so that a loader that is started again finds it.
        let source = loader.entry(|entry| entry.pending.clone());
        let passing = loader.load(source.as_ref()).await;
        failures = if passing { failures + 1 } else { 0 };
        let more = loader.entry(|entry| {
            entry.judged = source.as_ref().map(|source| source.version.clone()).unwrap_or_default();
            // A fault that may pass is tried again. A refusal waits for a new version.
            let is_judged = |pending: &mut Source| source.as_ref().is_some_and(|it| it.version == pending.version);
            entry.pending.take_if(|pending| !passing && is_judged(pending));
            entry.attempted = true;
            entry.loading = entry.pending.is_some() || passing;
            entry.loading
        });
        loader.tenant.note_policy_change();
        if !more {
            return;
        }
        if passing {
            tokio::time::sleep(Duration::from_millis(backoff(failures) / 2)).await;
        }
    }
}

struct Loader {
    tenant: Arc<TenantState>,
    name: String,
}

impl Loader {
    fn entry<T>(&self, change: impl FnOnce(&mut Entry) -> T) -> T {
        change(lock(&self.tenant.cache).policies.entry(self.name.clone()).or_default())
    }

    /// Returns whether it met a fault that may pass.
    async fn load(&self, source: Option<&Source>) -> bool {
        let (namespace, name) = (self.tenant.namespace.as_str(), self.name.as_str());
        let mut passing = false;
        if let Some(source) = source {
            self.outline(source).await;
            match self.accept(source).await {
                Ok(policy) => return !self.adopt(policy, source).await,
                Err(error) => {
                    let error = LoadError::from(error);
                    passing = error.is_transient();
                    let error = crate::domain::text::line(&explain(&error.into()), 900);
                    if self.entry(|entry| entry.error.replace(error.clone())).as_ref() != Some(&error) {
                        tracing::warn!(namespace, policy = name, "refused: {error}");
                    }
                }
            }
        }
        let listed =
            self.tenant.context.guards.of(namespace).iter().any(|guard| guard.ledger.policies.contains(&self.name));
        if self.entry(|entry| entry.good.is_none() && entry.copy.is_some()) && (source.is_some() || listed) {
            match self.restore().await {
                Ok(policy) => self.entry(|entry| entry.good = Some(policy)),
                Err(error) => {
                    let error = LoadError::from(error);
                    passing |= listed || error.is_transient();
                    let error = format!(
                        "cannot load its last good version: {}",
                        crate::domain::text::reason(explain(&error.into()))
                    );
                    tracing::warn!(namespace, policy = name, "{error}");
                    self.entry(|entry| entry.error = entry.error.take().or(Some(error)));
                }
            }
        }
        passing
    }

    /// Tells the workers which pods to hold while the module compiles.
    async fn outline(&self, source: &Source) {
        if self.entry(|entry| entry.good.is_some()) {
            return;
        }
        let partial = PartialSpec::of(&source.text().unwrap_or_default());
        let module = match &partial.module {
            Some(ModuleRef::Oci(_)) => None,
            local => self.tenant.context.modules.abilities(local.as_ref(), source.module.clone()).await,
        };
        // A module that cannot be read may be a removal policy, and unknown never means yes.
        let abilities = module.unwrap_or(Interfaces { removal: true, ..Interfaces::default() });
        self.entry(|entry| entry.outline = Some((partial, abilities)));
        self.tenant.note_policy_change();
    }

    async fn accept(&self, source: &Source) -> Result<Arc<Policy>> {
        let (context, namespace) = (&self.tenant.context, &self.tenant.namespace);
        ensure!(
            *namespace != context.writer.install.namespace,
            "a policy in the host's own namespace could read its keys; use another"
        );
        let (text, spec) = source.spec()?;
        let _turn = self.tenant.loads.acquire().await?;
        let others = lock(&self.tenant.cache)
            .policies
            .iter()
            .filter(|(name, entry)| **name != self.name && entry.live().is_some())
            .count();
        let most = context.max_policies;
        if others >= most {
            bail!(Unavailable(format!(
                "the namespace has its {most} policies; delete one, or raise the host's --max-policies"
            )));
        }
        let plugin = context.modules.plugin(&context.sandbox, namespace, &spec, source.module.clone()).await?;
        context.sandbox.accept(namespace, &self.name, &text, plugin).await
    }

    /// Returns whether its copy is safe.
    async fn adopt(&self, policy: Arc<Policy>, source: &Source) -> bool {
        let saved = match self.entry(|entry| entry.copy.as_ref() == Some(&policy.digest)) {
            true => Ok(()),
            false => {
                copies::save(&self.tenant.context.writer, source, &policy.digest).await.map_err(|error| explain(&error))
            }
        };
        self.entry(|entry| {
            if saved.is_ok() {
                entry.copy = Some(policy.digest.clone());
            }
            (entry.error, entry.copy_error) = (None, saved.clone().err());
            if entry.good.as_ref().is_none_or(|good| good.digest != policy.digest) {
                tracing::info!(namespace = policy.namespace, policy = policy.name, digest = policy.digest, "loaded");
                entry.good = Some(policy);
            }
        });
        saved.is_ok()
    }

    async fn restore(&self) -> Result<Arc<Policy>> {
        let (context, namespace) = (&self.tenant.context, &self.tenant.namespace);
        let copy =
            copies::read(&context.writer, namespace, &self.name).await.map_err(|error| Unavailable(explain(&error)))?;
        if copy.is_none() {
            self.entry(|entry| entry.copy = None);
        }
        let copy = copy.context("its copy has been deleted")?;
        let text = copy.text()?;
        let plugin = context.modules.plugin(&context.sandbox, namespace, &Spec::parse(&text)?, copy.module).await?;
        context.sandbox.accept(namespace, &self.name, &text, plugin).await
    }
}
