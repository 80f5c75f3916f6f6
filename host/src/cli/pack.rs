//! `offramp pack` checks a policy and prints its ConfigMap. It applies nothing, and prints nothing if the check fails.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use base64::Engine;
use serde_json::json;

use super::local::{PolicyFile, SandboxArgs, refuse_flaws, warning_lines};
use super::output::print;
use crate::config::names::DEFAULT_NAMESPACE;
use crate::config::policy::{CLUSTER_LABEL, LABEL, MODULE_KEY, ModuleRef, SPEC_KEY, is_dns_name, lint};
use crate::support::yaml;

/// Plain `kubectl apply` copies the object into an annotation. That may hold 256 KiB, which is 192 KiB before base64.
const CLIENT_SIDE_LIMIT: usize = 190 << 10;
/// A ConfigMap's data may be 1 MiB in all.
const CONFIG_MAP_LIMIT: usize = 1000 << 10;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "POLICY.YAML")]
    policy: PathBuf,
    /// The ConfigMap's name
    #[arg(long)]
    name: String,
    /// The ConfigMap's namespace, which for a cluster policy is the host's
    #[arg(short, long, value_parser = crate::config::names::namespace)]
    namespace: Option<String>,
    /// The component [default: policy.wasm beside the policy, unless it sets `module:`]
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(is_dns_name(&args.name), "--name must be lower-case letters, digits, `-` and `.`");
    let text = yaml::read_file(&args.policy)?;
    let file = PolicyFile::at(&args.policy);
    let spec = file.parse(&text)?;
    ensure!(spec.module.is_none() || args.wasm.is_none(), "{} sets `module:`, so leave out --wasm", file.name);
    let local = args.sandbox.local()?;
    let at_hand = !matches!(spec.module, Some(ModuleRef::Oci(_)));
    // Size comes first, since a module that is too large is also slow to compile.
    let shipped = spec.module.is_none().then(|| local.read(&file, args.wasm.as_deref())).transpose()?;
    let shipped = shipped.map(|module| fit(&module.bytes, text.len())).transpose()?;
    if at_hand {
        let (policy, module) = local.load(&text, &file, args.wasm.as_deref()).await?;
        refuse_flaws(policy.flaws())?;
        eprint!("{}", warning_lines(&policy.spec, lint::Imports::of(&module)));
    } else {
        let imports = lint::Imports::implied_by(&spec);
        refuse_flaws(lint::port_flaw(&spec, imports).as_slice())?;
        eprint!("{}", warning_lines(&spec, imports));
        eprintln!("note: the module is not at hand, so the host will be the first to check the settings");
    }

    let is_cluster_policy = spec.namespace_selector.is_some();
    let (label, home) = if is_cluster_policy { (CLUSTER_LABEL, Some(DEFAULT_NAMESPACE.into())) } else { (LABEL, None) };
    let mut yaml = config_map(&args.name, args.namespace.or(home).as_deref(), label, &text);
    yaml.extend(
        shipped
            .map(|bytes| format!("binaryData:\n  {MODULE_KEY}: {}\n", base64::prelude::BASE64_STANDARD.encode(bytes))),
    );
    print(yaml)
}

/// The manifest of a policy, without its module.
pub fn config_map(name: &str, namespace: Option<&str>, label: &str, text: &str) -> String {
    let mut yaml = format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}\n", json!(name));
    yaml.extend(namespace.map(|namespace| format!("  namespace: {}\n", json!(namespace))));
    yaml += &format!("  labels: {{{label}: \"true\"}}\n");
    // Flux would take a policy's `${…}` for its own variables.
    yaml += "  annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}\n";
    yaml + &format!("data:\n  {SPEC_KEY}: {}", scalar(text))
}

/// A readable block where the text allows one, and an escaped string where not.
fn scalar(text: &str) -> String {
    let printable = crate::domain::text::lines(text) == text
        && !text.contains(['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}']);
    match printable && text.ends_with('\n') && !text.ends_with("\n\n") {
        true => text.lines().fold("|2\n".into(), |block, line| format!("{block}    {line}\n")),
        false => {
            let escape = |c: char| {
                if (' '..='~').contains(&c) && c != '"' && c != '\\' {
                    c.into()
                } else {
                    format!("\\U{:08X}", u32::from(c))
                }
            };
            format!("\"{}\"\n", text.chars().map(escape).collect::<String>().replace("\\U0000000A", "\\n"))
        }
    }
}

/// The bytes to ship.
fn fit(component: &[u8], spec_size: usize) -> Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(component)?;
    let gzipped = encoder.finish()?;
    let bytes = if gzipped.len() < component.len() { gzipped } else { component.to_vec() };
    let size = bytes.len() + spec_size;
    ensure!(
        size <= CONFIG_MAP_LIMIT,
        "the policy is {} KiB even gzipped, and a ConfigMap holds {} KiB; publish the module with `offramp push` and set `module: oci://…`",
        size >> 10,
        CONFIG_MAP_LIMIT >> 10
    );
    if size > CLIENT_SIDE_LIMIT {
        eprintln!(
            "note: at {} KiB this is too large for plain `kubectl apply`; use `kubectl apply --server-side`",
            size >> 10
        );
    }
    Ok(bytes)
}
