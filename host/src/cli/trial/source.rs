//! Finds the policy that is to be tried: a `policy.yaml`, a file with its ConfigMap, or one that is deployed.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use crate::cli::check::packed_policies;
use crate::cli::local::{Local, PolicyFile};
use crate::config::policy::{Source, is_dns_name};
use crate::k8s::timed;
use crate::plugin::sandbox::Policy;
use crate::support::yaml;

/// A `wasm` file stands in for the policy's own module.
pub async fn load(
    local: &Local,
    client: &Client,
    namespace: &str,
    named: &Path,
    wasm: Option<&Path>,
) -> Result<Arc<Policy>> {
    let file = PolicyFile::at(named);
    let source = match named.to_str().filter(|_| !named.is_file()).and_then(deployed_name) {
        Some(name) => deployed(client, namespace, name).await?,
        None => {
            let text = yaml::read_file(named)?;
            let Some(source) = packed(&text, &file.name)? else {
                let module = local.module(&file.parse(&text)?, &file, wasm).await?;
                return local.sandbox.accept(namespace, "policy", &text, local.sandbox.compile(module).await?).await;
            };
            source
        }
    };
    let (text, spec) = source.spec().with_context(|| format!("ConfigMap {}", source.name))?;
    let module = match wasm {
        Some(_) => local.read(&file, wasm)?,
        None => local.modules.module(namespace, &spec, source.module).await?,
    };
    local.sandbox.accept(namespace, &source.name, &text, local.sandbox.compile(module).await?).await
}

/// None if it can only be the name of a file.
fn deployed_name(text: &str) -> Option<&str> {
    let prefixed = ["configmap/", "cm/"].iter().find_map(|prefix| text.strip_prefix(prefix));
    prefixed.or(Some(text).filter(|it| !it.ends_with(".yaml") && !it.ends_with(".yml"))).filter(|it| is_dns_name(it))
}

async fn deployed(client: &Client, namespace: &str, name: &str) -> Result<Source> {
    let map = timed(Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name)).await;
    let map = map.with_context(|| format!("cannot read the ConfigMap {name}"))?;
    map.map(Source::of).with_context(|| format!("there is no file {name}, and no policy of that name in {namespace}"))
}

/// None unless the file has a policy's ConfigMap.
fn packed(text: &str, file: &str) -> Result<Option<Source>> {
    let mut all = packed_policies(text)?;
    ensure!(all.len() <= 1, "{file} has several policies; give a file with one, or the name of one that is deployed");
    Ok(all.pop())
}
