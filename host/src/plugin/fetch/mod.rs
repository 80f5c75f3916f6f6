//! Finds the module that a policy names, and has it compiled.

mod cosign;
mod puller;
mod registry;

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};

pub use puller::{Puller, Registries};
pub use registry::Repository;

use crate::config::policy::{Module, ModuleRef, PluginDir, Spec};
use crate::domain::model::Interfaces;
use crate::plugin::sandbox::{Plugin, Sandbox};

/// A fault that may pass with no change to the policy, so loading is tried again.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

pub struct Modules {
    pub bundled: PluginDir,
    pub puller: Puller,
    /// Bytes, unpacked.
    pub max_size: usize,
}

impl Modules {
    /// `packed` is the policy's own `policy.wasm`, if it has one.
    pub async fn module(&self, namespace: &str, spec: &Spec, packed: Option<Arc<[u8]>>) -> Result<Module> {
        match &spec.module {
            Some(ModuleRef::Oci(name)) => {
                let pulled = self.puller.pull(namespace, name, spec.pull_secret.as_deref(), self.max_size).await?;
                self.local(None, Some(pulled.into())).await
            }
            at_hand => self.local(at_hand.as_ref(), packed).await,
        }
    }

    pub async fn plugin(
        &self,
        sandbox: &Sandbox,
        namespace: &str,
        spec: &Spec,
        packed: Option<Arc<[u8]>>,
    ) -> Result<Arc<Plugin>> {
        sandbox.compile(self.module(namespace, spec, packed).await?).await
    }

    /// What a module at hand exports, if it can be read at all.
    pub async fn abilities(&self, reference: Option<&ModuleRef>, packed: Option<Arc<[u8]>>) -> Option<Interfaces> {
        self.local(reference, packed).await.ok().map(|module| module.abilities)
    }

    async fn local(&self, reference: Option<&ModuleRef>, packed: Option<Arc<[u8]>>) -> Result<Module> {
        let packed = match reference {
            Some(ModuleRef::Bundled(name)) => self.bundled.read(name)?.into(),
            _ => packed.context("there is no module; give a .wasm file or set `module:`")?,
        };
        let max_size = self.max_size;
        tokio::task::spawn_blocking(move || Module::read(&packed, max_size)).await?
    }
}

pub fn users_docker_config() -> Option<Vec<u8>> {
    let dir =
        std::env::var_os("DOCKER_CONFIG").map(Into::into).or_else(|| Some(std::env::home_dir()?.join(".docker")))?;
    std::fs::read(dir.join("config.json")).ok()
}
