//! Loads each version of one policy, and keeps the last good one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use super::copies;
use super::entry::Entry;
use super::pending::Pending;
use crate::config::policy::Source;
use crate::config::policy::{ModuleRef, Outline, Spec};
use crate::controller::tenant::TenantState;
use crate::domain::model::Interfaces;
use crate::domain::plan::backoff;
use crate::k8s::explain;
use crate::plugin::Unavailable;
use crate::plugin::sandbox::Policy;
use crate::support::sync::lock;

/// The status of a cluster policy has a longer name than its ConfigMap.
const MAX_CLUSTER_NAME: usize = 200;

/// Runs until no version is pending.
pub async fn run(tenant: Arc<TenantState>, name: String) {
    tenant.context.health.wait_until_synced().await;
    let loader = Loader { tenant, name };
    let (mut failures, mut outlined) = (0, None);
    let edits = loader.entry(|entry| entry.edited.clone());
    loop {
        let edited = edits.notified();
        // It stays pending until it is judged, so that a loader that is started again finds it.
        let pending = loader.entry(|entry| entry.pending.clone());
        let version = pending.as_ref().map(|pending| pending.version.clone());
        let outline = match pending.as_ref().filter(|_| outlined != version) {
            Some(pending) => loader.outline(pending).await,
            None => Ok(()),
        };
        let transient = match outline {
            Ok(()) => {
                outlined.clone_from(&version);
                let transient = loader.load(pending).await;
                if !loader.conclude(version, transient) {
                    return;
                }
                transient
            }
            // This is not yet an attempt: nobody knows which pods to hold, so planning must go on waiting.
            Err(error) => {
                let (namespace, error) = (&loader.tenant.namespace, crate::domain::text::reason(explain(&error)));
                tracing::warn!(namespace, policy = loader.name, "degraded: {error}");
                true
            }
        };
        failures = if transient { failures + 1 } else { 0 };
        if transient {
            tokio::time::timeout(Duration::from_millis(backoff(failures) / 2), edited).await.ok();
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
    async fn load(&self, pending: Option<Pending>) -> bool {
        let (namespace, name) = (self.tenant.namespace.as_str(), self.name.as_str());
        let mut transient = false;
        if let Some(pending) = &pending {
            match self.accept(pending).await {
                Ok((policy, source)) => return !self.adopt(policy, &source).await,
                Err(error) => {
                    transient = error.is::<Unavailable>();
                    let error = crate::domain::text::line(&explain(&error), 900);
                    if self.entry(|entry| entry.error.replace(error.clone())).as_ref() != Some(&error) {
                        tracing::warn!(namespace, policy = name, "refused: {error}");
                    }
                }
            }
        }
        let listed = self.tenant.is_listed(name);
        if self.entry(|entry| entry.good.is_none() && entry.copy.is_some()) && (pending.is_some() || listed) {
            match self.restore().await {
                Ok(policy) => self.entry(|entry| entry.good = Some(policy)),
                Err(error) => {
                    transient |= listed || error.is::<Unavailable>();
                    let error =
                        format!("cannot load its last good version: {}", crate::domain::text::reason(explain(&error)));
                    tracing::warn!(namespace, policy = name, "{error}");
                    self.entry(|entry| entry.error = entry.error.take().or(Some(error)));
                }
            }
        }
        transient
    }

    /// Notes the end of an attempt, and returns whether another is needed.
    fn conclude(&self, version: Option<String>, transient: bool) -> bool {
        let more = self.entry(|entry| {
            // A fault that may pass is tried again, which may go on for long. A refusal waits for a new version.
            let judged = entry.pending.take_if(|pending| version.as_ref() == Some(&pending.version));
            if let Some(mut again) = judged.filter(|_| transient) {
                again.drop_files();
                entry.pending = Some(again);
            }
            entry.counted &= entry.config_map.is_some() && (entry.good.is_some() || entry.copy.is_some());
            (entry.judged, entry.attempted) = (version.unwrap_or_default(), true);
            entry.loading = entry.pending.is_some() || transient;
            entry.loading
        });
        self.tenant.note_policy_change();
        more
    }

    /// Tells the workers which pods to hold while the module compiles.
    async fn outline(&self, pending: &Pending) -> Result<()> {
        if self.entry(|entry| entry.good.is_some()) {
            return Ok(());
        }
        let _turn = self.tenant.outlines.acquire().await?;
        let source = pending.source(&self.tenant.context.writer.client).await?;
        let packed = source.module.clone();
        let outline = spawn_blocking(move || Outline::of(&source.text().unwrap_or_default())).await?;
        let module = match &outline.module {
            Some(ModuleRef::Oci(_)) => None,
            local => self.tenant.context.modules.abilities(local.as_ref(), packed).await,
        };
        // A module that cannot be read may be a removal policy, and unknown never means yes.
        let abilities = module.unwrap_or(Interfaces { removal: true, ..Interfaces::default() });
        self.entry(|entry| entry.outline = Some((outline, abilities)));
        self.tenant.note_policy_change();
        Ok(())
    }

    async fn accept(&self, pending: &Pending) -> Result<(Arc<Policy>, Source)> {
        let (context, namespace) = (&self.tenant.context, &self.tenant.namespace);
        ensure!(
            *namespace != context.writer.install.namespace || self.tenant.is_home,
            "a policy in the host's own namespace could read its keys; use another, or make it a cluster policy"
        );
        let _turn = self.tenant.loads.acquire().await?;
        self.take_place()?;
        let source = pending.source(&context.writer.client).await?;
        let (read, source) = spawn_blocking(move || (source.spec(), source)).await?;
        let (text, spec) = read?;
        spec.check_scope(self.tenant.is_home)?;
        ensure!(
            !self.tenant.is_home || self.name.len() <= MAX_CLUSTER_NAME,
            "its name may have {MAX_CLUSTER_NAME} characters"
        );
        let plugin = context.modules.plugin(&context.sandbox, namespace, &spec, source.module.clone()).await?;
        Ok((context.sandbox.accept(namespace, &self.name, &text, plugin).await?, source))
    }

    /// Counts and takes under one lock, so that policies that load together cannot share the last place.
    fn take_place(&self) -> Result<(), Unavailable> {
        let (mut cache, most) = (lock(&self.tenant.cache), self.tenant.context.max_policies);
        let taken = cache.policies.values().filter(|entry| entry.counted && entry.config_map.is_some()).count();
        let entry = cache.policies.entry(self.name.clone()).or_default();
        entry.counted |= taken < most;
        let full = || format!("the namespace has its {most} policies; delete one, or raise the host's --max-policies");
        entry.counted.then_some(()).ok_or_else(|| Unavailable(full()))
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
                entry.put_in_force(policy);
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
        let (spec, text) = spawn_blocking(move || (Spec::parse(&text), text)).await?;
        let plugin = context.modules.plugin(&context.sandbox, namespace, &spec?, copy.module).await?;
        context.sandbox.accept(namespace, &self.name, &text, plugin).await
    }
}
