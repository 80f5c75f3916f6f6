//! Loads each version of one policy, keeps the last good one, and is the only task that writes the policy's state.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use super::copies;
use super::pending::Pending;
use super::shelf::Channels;
use super::state::{Latest, PolicyState};
use crate::config::policy::{ModuleRef, Outline, Source};
use crate::controller::tenant::TenantState;
use crate::domain::model::Interfaces;
use crate::domain::plan::backoff;
use crate::domain::text;
use crate::k8s::explain;
use crate::plugin::Unavailable;
use crate::plugin::sandbox::Policy;
use crate::support::sync::{now, sleep_until};

/// The status of a cluster policy has a longer name than its ConfigMap.
const MAX_CLUSTER_NAME: usize = 200;

/// Runs until the policy is forgotten.
pub async fn run(tenant: &TenantState, channels: &Channels) {
    tenant.context.health.wait_until_synced().await;
    let loader = Loader { tenant, name: &channels.name, channels };
    // A delete must show at once, however long an earlier version takes to compile.
    let follow = async {
        let mut config_map = channels.config_map.clone();
        while config_map.changed().await.is_ok() {
            loader.begin(config_map.borrow().as_ref());
        }
    };
    tokio::select! {
        () = follow => {}
        () = loader.keep_loading() => {}
    }
}

struct Loader<'a> {
    tenant: &'a TenantState,
    name: &'a str,
    channels: &'a Channels,
}

impl Loader<'_> {
    fn state(&self) -> Arc<PolicyState> {
        self.channels.state.borrow().clone()
    }

    fn publish(&self, change: impl FnOnce(&mut PolicyState)) {
        self.channels.state.send_modify(|state| change(Arc::make_mut(state)));
        self.tenant.note_policy_change();
    }

    fn begin(&self, pending: Option<&Pending>) {
        let (state, identity) = (self.state(), pending.map(Pending::identity));
        if state.config_map != identity || identity.is_none() && state.latest == Latest::Unread {
            self.publish(|state| state.begin(identity));
        }
    }

    /// Says how this version stands, unless another has come since.
    fn conclude(&self, pending: Option<&Pending>, latest: Latest) {
        let state = self.state();
        if state.config_map == pending.map(Pending::identity) {
            if let Some(why) = Some(&latest).filter(|it| **it != state.latest).and_then(Latest::refusal) {
                tracing::warn!(namespace = self.tenant.namespace, policy = self.name, "refused: {why}");
            }
            self.publish(|state| state.latest = latest);
        }
    }

    /// A fault that may pass is tried again, which may go on for long. A refusal waits for a new version.
    async fn keep_loading(&self) {
        let (mut config_map, mut failures) = (self.channels.config_map.clone(), 0);
        loop {
            let pending = config_map.borrow_and_update().clone();
            self.begin(pending.as_ref());
            // Boxed, so that a policy at rest holds none of this work's state.
            failures = if Box::pin(self.load(pending.as_ref())).await { 0 } else { failures + 1 };
            pending.iter().for_each(Pending::drop_files);
            tokio::select! {
                changed = config_map.changed() => if changed.is_err() { return },
                () = sleep_until((failures > 0).then(|| now() + backoff(failures) / 2)) => {}
            }
        }
    }

    /// Returns false if it met a fault that may pass.
    async fn load(&self, pending: Option<&Pending>) -> bool {
        let (namespace, policy) = (&self.tenant.namespace, self.name);
        // Nobody knows which pods to hold without the outline, so planning goes on waiting.
        if let Some(pending) = pending.filter(|_| self.state().latest == Latest::Unread)
            && let Err(error) = self.outline(pending).await
        {
            tracing::warn!(namespace, policy, "degraded: {}", text::reason(explain(&error)));
            return false;
        }
        let (mut latest, mut is_final) = match pending {
            Some(pending) => match self.accept(pending).await {
                Ok((policy, source)) => (Latest::Accepted, self.adopt(policy, &source).await),
                Err(error) => (Latest::Refused(text::line(&explain(&error), 900)), !error.is::<Unavailable>()),
            },
            None => (Latest::Deleted, true),
        };
        let is_listed = self.tenant.is_listed(policy);
        if (pending.is_some() || is_listed)
            && let Err(error) = self.restore().await
        {
            let why = format!("cannot load its last good version: {}", text::reason(explain(&error)));
            tracing::warn!(namespace, policy, "{why}");
            is_final &= !is_listed && !error.is::<Unavailable>();
            latest = if pending.is_some() { latest } else { Latest::Refused(why) };
        }
        let state = self.state();
        if pending.is_none() || state.in_force.is_none() && state.copy.is_none() {
            self.tenant.policies.leave_place(policy);
        }
        self.conclude(pending, latest);
        is_final
    }

    /// Tells the workers which pods to hold while the module compiles.
    async fn outline(&self, pending: &Pending) -> Result<()> {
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
        if self.state().in_force.is_none() {
            self.publish(|state| (state.outline, state.abilities) = (outline, abilities));
        }
        self.conclude(Some(pending), Latest::Loading);
        Ok(())
    }

    async fn accept(&self, pending: &Pending) -> Result<(Arc<Policy>, Source)> {
        let TenantState { context, namespace, is_home, .. } = self.tenant;
        ensure!(
            *namespace != context.writer.install.namespace || *is_home,
            "a policy in the host's own namespace could read its keys; use another, or make it a cluster policy"
        );
        ensure!(!is_home || self.name.len() <= MAX_CLUSTER_NAME, "its name may have {MAX_CLUSTER_NAME} characters");
        let (_turn, most) = (self.tenant.loads.acquire().await?, context.max_policies);
        let full = || format!("the namespace has its {most} policies; delete one, or raise the host's --max-policies");
        ensure!(self.tenant.policies.take_place(self.name, most), Unavailable(full()));
        let source = pending.source(&context.writer.client).await?;
        Ok((self.compile(source.clone()).await?, source))
    }

    async fn compile(&self, source: Source) -> Result<Arc<Policy>> {
        let TenantState { context, namespace, is_home, .. } = self.tenant;
        let (read, source) = spawn_blocking(move || (source.spec(), source)).await?;
        let (text, spec) = read?;
        spec.check_scope(*is_home)?;
        let plugin = context.modules.plugin(&context.sandbox, namespace, &spec, source.module).await?;
        context.sandbox.accept(namespace, self.name, &text, plugin).await
    }

    /// Returns whether its copy is safe.
    async fn adopt(&self, policy: Arc<Policy>, source: &Source) -> bool {
        let (state, digest) = (self.state(), policy.digest.clone());
        let saved = match state.copy.as_ref() == Some(&digest) {
            true => Ok(()),
            false => copies::save(&self.tenant.context.writer, source, &digest).await,
        };
        let is_new = state.in_force.as_ref().is_none_or(|earlier| earlier.digest != digest);
        if is_new {
            tracing::info!(namespace = policy.namespace, policy = policy.name, digest, "loaded");
        }
        self.publish(|state| {
            state.copy_error = saved.as_ref().err().map(explain);
            state.copy = saved.is_ok().then_some(digest).or(state.copy.take());
            if is_new {
                state.put_in_force(policy);
            }
        });
        saved.is_ok()
    }

    /// Puts the copy in force, if there is one and nothing else is.
    async fn restore(&self) -> Result<()> {
        let (state, TenantState { context, namespace, .. }) = (self.state(), self.tenant);
        if state.in_force.is_some() || state.copy.is_none() {
            return Ok(());
        }
        let copy = copies::read(&context.writer, namespace, self.name).await.map_err(|it| Unavailable(explain(&it)))?;
        if copy.is_none() {
            self.publish(|state| state.copy = None);
        }
        let policy = self.compile(copy.context("its copy has been deleted")?).await?;
        self.publish(|state| state.put_in_force(policy));
        Ok(())
    }
}
