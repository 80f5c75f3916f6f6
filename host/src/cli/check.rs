//! `offramp check` judges a policy with the code that the host loads policies with. It needs no cluster.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::local::{Local, PolicyFile, SandboxArgs, refuse_flaws, warning_lines};
use super::output::print;
use super::{freshness, needs};
use crate::config::policy::{LABEL, Module, Source, lint};
use crate::plugin::sandbox::Policy;
use crate::simulation::scenario::objects;
use crate::support::yaml;

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file, a policy.yaml, or a file of ConfigMaps; `-` is standard input
    #[arg(default_value = "policy.yaml")]
    file: PathBuf,
    /// The component for a policy.yaml [default: policy.wasm beside it, unless it sets `module:`]
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (local, file) = (args.sandbox.local()?, PolicyFile::at(&args.file));
    let name = &file.name;
    let mut bytes = Vec::new();
    match args.file == Path::new("-") {
        true => std::io::stdin().read_to_end(&mut bytes).map(drop),
        false => std::fs::read(&args.file).map(|read| bytes = read),
    }
    .with_context(|| format!("cannot read {name}"))?;

    if bytes.starts_with(b"\0asm") || bytes.starts_with(&[0x1f, 0x8b]) || is_named_as_module(&args.file) {
        let module = Module::read(&bytes, local.sandbox.limits().max_module())?;
        freshness::warn(&args.file, &bytes);
        let summary = describe(&module, None);
        local.sandbox.compile(module).await?;
        return print(format!("{summary}ok; check its policy.yaml to validate the settings\n"));
    }
    let text = yaml::decode(&bytes).with_context(|| name.to_string())?;
    let documents = yaml::documents::<Value>(&text);
    let objects = documents.as_deref().map(objects::flatten).unwrap_or_default();
    let maps: Vec<&Value> = objects.iter().copied().filter(|object| is_policy(object)).collect();
    let is_manifest = |object: &&Value| !object["kind"].is_null() || !object["apiVersion"].is_null();
    let has_manifests = match &documents {
        Ok(all) => !maps.is_empty() || !all.is_empty() && objects.iter().all(is_manifest),
        Err(_) => text.lines().any(|line| line.starts_with("apiVersion:") || line.starts_with("kind:")),
    };
    if !has_manifests {
        let (policy, module) = local.load(&text, &file, args.wasm.as_deref()).await?;
        refuse_flaws(policy.flaws())?;
        return print(format!("{}ok\n", describe(&module, Some(&policy))));
    }
    if let Err(error) = &documents {
        bail!("{name}: {error}");
    }
    ensure!(!maps.is_empty(), "{name} holds nothing of `kind: ConfigMap` with the label {LABEL}");
    for map in maps {
        let name = map["metadata"]["name"].as_str().unwrap_or_default();
        let summary = check_config_map(&local, map).await.with_context(|| format!("ConfigMap {name}"))?;
        print(format!("ConfigMap   {}\n{summary}ok\n", crate::domain::text::line(name, 253)))?;
    }
    Ok(())
}

fn is_named_as_module(file: &Path) -> bool {
    file.file_name().is_some_and(|name| [".wasm", ".wasm.gz"].iter().any(|end| name.to_string_lossy().ends_with(end)))
}

/// The policies' ConfigMaps among a file's manifests. A `policy.yaml` has none.
pub(super) fn packed_policies(text: &str) -> Result<Vec<Source>> {
    let documents = yaml::documents::<Value>(text).unwrap_or_default();
    let maps = objects::flatten(&documents).into_iter().filter(|object| is_policy(object));
    maps.map(|map| Ok(Source::of(objects::typed(map).map_err(yaml::reworded)?))).collect()
}

fn is_policy(object: &Value) -> bool {
    object["kind"] == "ConfigMap"
        && (!object["metadata"]["labels"][LABEL].is_null() || object.to_string().contains("\"policy."))
}

async fn check_config_map(local: &Local, map: &Value) -> Result<String> {
    ensure!(
        map["metadata"]["labels"][LABEL] == "true",
        "the host will not see it; give it the label {LABEL}: \"true\", in quotes"
    );
    let source = Source::of(objects::typed(map).map_err(yaml::reworded)?);
    let (text, spec) = source.spec()?;
    let module = local.modules.module(&source.namespace, &spec, source.module).await?;
    let plugin = local.sandbox.compile(module.clone()).await?;
    let policy = local.sandbox.accept(&source.namespace, &source.name, &text, plugin).await?;
    refuse_flaws(policy.flaws())?;
    Ok(describe(&module, Some(&policy)))
}

fn describe(module: &Module, policy: Option<&Policy>) -> String {
    let own = module.imports.iter().filter_map(|name| name.strip_prefix("offramp:policy/"));
    let mut imports: Vec<&str> =
        own.filter(|name| !["types", "io", "call", "questions", "dying-node"].contains(name)).collect();
    imports.extend(module.imports.iter().any(|name| name.starts_with("wasi:")).then_some("wasi"));
    let mut text = format!(
        "interfaces  {}\nimports     {}\ncontract    {}\nsize        {} KiB\ndigest      {}\n",
        policy.map_or(module.abilities, |policy| policy.abilities).names().join(", "),
        if imports.is_empty() { "none".into() } else { imports.join(", ") },
        module.contract(),
        module.bytes.len().div_ceil(1024),
        module.digest,
    );
    text.extend(policy.map(|policy| needs::lines(&policy.spec)));
    text.extend(policy.map(|policy| warning_lines(&policy.spec, lint::Imports::of(module))));
    text
}
