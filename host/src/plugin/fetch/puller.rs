//! Pulls modules from the registries that the platform allows, and keeps them on disk. One namespace never gets what
//! another's pull Secret fetched.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use cap_std::fs::Dir;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use oci_client::Reference;
use tokio::task::spawn_blocking;

use super::cosign::{self, Key};
use super::registry::{Repository, users_docker_config, wasm_layer};
use crate::config::names::Install;
use crate::config::policy::digest;
use crate::k8s::{code, explain, timed};
use crate::plugin::Unavailable;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Registries")]
pub struct Registries {
    /// Allow oci:// modules from this host, or from under this path of it; http://HOST allows plain HTTP
    #[arg(long = "allow-registry", value_name = "HOST[/PATH]", value_delimiter = ',')]
    allowed: Vec<String>,
    /// Require oci:// modules to be signed by one of these keys
    #[arg(long = "cosign-key", value_name = "FILE", value_parser = |path: &str| Key::read(path).map_err(|error| format!("{error:#}")))]
    keys: Vec<Key>,
}

pub struct Puller {
    registries: Registries,
    /// Where pull Secrets come from. Without it, the user's own Docker credentials are used.
    cluster: Option<(Client, Install)>,
    cache: Option<Arc<Dir>>,
}

impl Puller {
    pub fn new(registries: Registries, cluster: Option<(Client, Install)>, cache_dir: Option<&Path>) -> Result<Self> {
        let cache = cache_dir
            .filter(|_| !registries.allowed.is_empty())
            .map(|dir| crate::plugin::sandbox::private_dir(&dir.join("pulled")));
        Ok(Self { cache: cache.transpose()?.map(Arc::new), registries, cluster })
    }

    pub async fn pull(&self, namespace: &str, name: &str, pull_secret: Option<&str>, max: usize) -> Result<Vec<u8>> {
        let reference: Reference = name.parse().with_context(|| format!("oci://{name} is not a valid reference"))?;
        let manifest_digest = reference.digest().context("it has no digest")?.to_string();
        let plain_http = self.allowance(&reference)?;
        // One namespace's pull Secret must not fetch for another, nor an old key vouch under a new one.
        let entry = digest(format!("{namespace} {name} {:?}", self.registries.keys).as_bytes()).replace(':', "-");
        let (cache, key, pinned) = (self.cache.clone(), entry.clone(), manifest_digest.clone());
        if let Some(module) = spawn_blocking(move || cached(&*cache?, &key, &pinned, max)).await? {
            return Ok(module);
        }
        let credentials = self.credentials(namespace, pull_secret).await?;
        // Opening reads the system's certificates.
        let repository =
            spawn_blocking(move || Repository::open(reference, plain_http, credentials.as_deref())).await??;
        let manifest = repository.manifest(&manifest_digest).await?;
        let (layer, manifest) =
            spawn_blocking(move || wasm_layer(&manifest, max).map(|layer| (layer, manifest))).await??;
        if !self.registries.keys.is_empty() {
            cosign::verify(&repository, &manifest_digest, &self.registries.keys).await?;
        }
        let (module, cache) = (repository.blob(&layer, max).await?, self.cache.clone());
        let kept = spawn_blocking(move || {
            cache.inspect(|cache| keep(cache, &entry, &manifest, &module));
            module
        });
        Ok(kept.await?)
    }

    /// Returns whether plain HTTP is to be used.
    fn allowance(&self, reference: &Reference) -> Result<bool> {
        let path = format!("{}/{}/", reference.registry(), reference.repository());
        let covers = |allowed: &&String| {
            path.starts_with(&format!("{}/", allowed.rsplit("://").next().unwrap_or(allowed).trim_end_matches('/')))
        };
        let allowed = self.registries.allowed.iter().find(covers);
        let refusal = || {
            format!(
                "{} is not among the allowed registries; the flag --allow-registry adds it",
                path.trim_end_matches('/')
            )
        };
        Ok(allowed.with_context(refusal)?.starts_with("http://"))
    }

    async fn credentials(&self, namespace: &str, secret: Option<&str>) -> Result<Option<Vec<u8>>> {
        let Some((client, install)) = &self.cluster else { return Ok(spawn_blocking(users_docker_config).await?) };
        let Some(name) = secret else { return Ok(None) };
        let secret =
            timed(Api::<Secret>::namespaced(client.clone(), namespace).get(name)).await.map_err(|error| match code(
                &error,
            ) {
                Some(403) => Unavailable(format!(
                    "the namespace has not lent Secret {name}; use `offramp lend`, or: {}",
                    install.lend_read_command(namespace, "secrets", Some(name))
                )),
                _ => Unavailable(format!("cannot read the pull Secret: {}", explain(&error.into()))),
            })?;
        let config = secret.data.and_then(|mut data| data.remove(".dockerconfigjson"));
        Ok(Some(
            config
                .ok_or_else(|| {
                    Unavailable(format!(
                        "Secret {name} has no .dockerconfigjson; make it with `kubectl create secret docker-registry`"
                    ))
                })?
                .0,
        ))
    }
}

fn cached(cache: &Dir, entry: &str, manifest_digest: &str, max: usize) -> Option<Vec<u8>> {
    let manifest = cache.read(format!("{entry}.json")).ok().filter(|manifest| digest(manifest) == manifest_digest)?;
    let layer = wasm_layer(&manifest, max).ok()?;
    cache.read(format!("{entry}.wasm")).ok().filter(|module| digest(module) == layer.digest)
}

/// A module that cannot be kept is only pulled again.
fn keep(cache: &Dir, entry: &str, manifest: &[u8], module: &[u8]) {
    crate::plugin::sandbox::evict(cache);
    let write = |extension: &str, bytes: &[u8]| {
        let mut file = cap_tempfile::TempFile::new(cache)?;
        file.write_all(bytes)?;
        file.replace(format!("{entry}.{extension}"))
    };
    if let Err(error) = write("wasm", module).and_then(|()| write("json", manifest)) {
        tracing::warn!("cannot cache a pulled module: {error}");
    }
}
