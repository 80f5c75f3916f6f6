//! Finds the kinds that `allow.reads` names.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use kube::Client;
use kube::api::ApiResource;
use kube::core::GroupVersion;
use kube::discovery::{self, Scope};

use super::timed;
use crate::support::sync::lock;

#[derive(Default)]
pub struct Kinds(Mutex<HashMap<String, ApiResource>>);

impl Kinds {
    /// Takes `<plural>.<group>`, or `<plural>` in the core group.
    pub async fn find(&self, client: &Client, kind: &str) -> Result<ApiResource> {
        if let Some(known) = lock(&self.0).get(kind) {
            return Ok(known.clone());
        }
        let (plural, group) = kind.split_once('.').unwrap_or((kind, ""));
        let found = match group {
            "" => timed(discovery::pinned_group(client, &GroupVersion::gv("", "v1"))).await,
            group => timed(discovery::group(client, group)).await,
        };
        let found = found.with_context(|| format!("cannot find the kind {kind}"))?;
        let (resource, capabilities) =
            (found.resources_by_stability().into_iter().find(|(resource, _)| resource.plural == plural))
                .with_context(|| format!("the cluster has no kind {kind}; write it as <plural>.<group>"))?;
        ensure!(capabilities.scope == Scope::Namespaced, "{kind} is not namespaced, so no namespace can lend it");
        lock(&self.0).insert(kind.into(), resource.clone());
        Ok(resource)
    }

    /// For a kind whose version may no longer be served.
    pub fn forget(&self, kind: &str) {
        lock(&self.0).remove(kind);
    }
}
