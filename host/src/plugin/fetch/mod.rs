//! Finds the module that a policy names, and has it compiled. It reads the bundled plugins, allowed registries and pull
//! Secrets, and writes only its cache.

mod cosign;
mod puller;
mod registry;

use std::sync::Arc;

use anyhow::{Context, Result};

pub use puller::{Puller, Registries};
pub use registry::{Repository, users_docker_config};

use crate::config::policy::{Module, ModuleRef, PluginDir, Spec};
use crate::domain::model::Interfaces;
use crate::plugin::Unavailable;
use crate::plugin::sandbox::{Plugin, Sandbox};

pub struct Modules {
    pub bundled: Arc<PluginDir>,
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
        let (bundled, reference, max_size) = (self.bundled.clone(), reference.cloned(), self.max_size);
        let read = move || match reference {
            Some(ModuleRef::Bundled(name)) => Module::read(&read_bundled(&bundled, &name)?, max_size),
            _ => Module::read(&packed.context("there is no module; give a .wasm file or set `module:`")?, max_size),
        };
        tokio::task::spawn_blocking(read).await?
    }
}

/// A name that does not exist is the policy's fault, and a file that cannot be read is not.
fn read_bundled(dir: &PluginDir, name: &str) -> Result<Vec<u8>> {
    dir.read(name).map_err(|error| match error.is::<std::io::Error>() {
        true => Unavailable(format!("{error:#}")).into(),
        false => error,
    })
}
