//! `offramp lend` prints the narrowest Role and RoleBinding that a policy needs. It applies nothing, and needs no
//! cluster.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::check::packed_policies;
use super::local::{BundledArgs, PolicyFile};
use super::output::print;
use crate::config::names::{DEFAULT_NAMESPACE, HOST, Install, namespace};
use crate::config::policy::{Allow, ModuleRef, PluginDir, Source, digest, is_dns_name, kinds};
use crate::support::yaml;

const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
pub struct Args {
    /// A policy.yaml, or a file of policies' ConfigMaps, each of which has its own name and namespace
    #[arg(value_name = "FILE")]
    policy: PathBuf,
    /// The policy's name, so that lending again replaces what it was lent before [default: a digest of the rights]
    #[arg(long)]
    name: Option<String>,
    /// The namespace that lends [default: the one that it is applied to]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    /// The host's own namespace
    #[arg(long, env = "OFFRAMP_NAMESPACE", value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    host_namespace: String,
    #[command(flatten)]
    bundled: BundledArgs,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.name.as_deref().is_none_or(is_dns_name), "--name must be lower-case letters, digits, `-` and `.`");
    let bundled = args.bundled.open()?;
    let (text, file) = (yaml::read_file(&args.policy)?, PolicyFile::at(&args.policy).name);
    let packed = packed_policies(&text)?;
    if packed.is_empty() {
        return print(loan(&args, &bundled, &text, &file, None)?);
    }
    ensure!(args.name.is_none(), "the ConfigMaps of {file} have names of their own; leave out --name");
    let of_map = |map: &Source| loan(&args, &bundled, &map.text()?, &format!("ConfigMap {}", map.name), Some(map));
    print(packed.iter().map(of_map).collect::<Result<Vec<_>>>()?.join("---\n"))
}

/// `map` is the ConfigMap that the policy came in, if any.
fn loan(args: &Args, bundled: &PluginDir, text: &str, what: &str, map: Option<&Source>) -> Result<String> {
    let spec = bundled.spec(text, what)?;
    let is_cluster_policy = spec.namespace_selector.is_some();
    let own_namespace = map.map(|map| map.namespace.as_str()).filter(|it| !it.is_empty() && !is_cluster_policy);
    let namespace = own_namespace.or(args.namespace.as_deref());
    ensure!(
        !is_cluster_policy || namespace.is_some(),
        "each namespace lends to a cluster policy for itself; name one with --namespace"
    );
    // A module is pulled in the namespace of its policy's ConfigMap, which for a cluster policy is the host's.
    let pull_secret = spec.pull_secret.as_ref();
    let (pulls_here, pulls_at_home) = if is_cluster_policy { (None, pull_secret) } else { (pull_secret, None) };
    let rules = rules(&spec.allow, pulls_here)?;
    if rules.is_empty() {
        // The name may be that of a recipe which only the host has, and which needs more.
        if let Some(ModuleRef::Bundled(name)) = &spec.module {
            bundled.read(name)?;
        }
        eprintln!("note: {what} needs nothing from the namespace, so its Role is empty");
    }
    let install = Install { namespace: args.host_namespace.clone(), scope: Vec::new() };
    let lender = Lender { install, name: map.map(|map| map.name.clone()).or(args.name.clone()) };
    let mut manifests = vec![lender.manifests(namespace, &rules)];
    let home = Some(lender.install.namespace.as_str());
    manifests.extend(pulls_at_home.map(|secret| lender.manifests(home, &[secrets_rule(&[secret].into())])));
    Ok(manifests.join("---\n"))
}

fn rules(allow: &Allow, pull_secret: Option<&String>) -> Result<Vec<Value>> {
    let (secrets, mut rules): (BTreeSet<_>, _) = (allow.secrets.iter().chain(pull_secret).collect(), Vec::new());
    // A rule with no names would cover every Secret.
    if !secrets.is_empty() {
        rules.push(secrets_rule(&secrets));
    }
    for kind in BTreeSet::from_iter(&allow.reads) {
        if let Some(why) = kinds::refusal(kind) {
            bail!("allow.reads: {why}");
        }
        let (plural, group) = kind.split_once('.').unwrap_or((kind, ""));
        // A cleanup policy is asked again when what it read changes, which takes a watch.
        rules.push(json!({"apiGroups": [group], "resources": [plural], "verbs": ["get", "list", "watch"]}));
    }
    if !allow.exec.is_empty() {
        rules.push(json!({"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["get", "create"]}));
    }
    Ok(rules)
}

fn secrets_rule(names: &BTreeSet<&String>) -> Value {
    json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": names, "verbs": ["get"]})
}

struct Lender {
    install: Install,
    name: Option<String>,
}

impl Lender {
    fn manifests(&self, namespace: Option<&str>, rules: &[Value]) -> String {
        let listed: String = rules.iter().map(|rule| format!("\n  - {rule}")).collect();
        // Most policies' files have one name, and lending to one must not take away another's rights.
        let by_rights = || digest(listed.as_bytes()).trim_start_matches("sha256:").chars().take(10).collect();
        let name = json!(format!("{}-lent-{}", self.install.prefix(), self.name.clone().unwrap_or_else(by_rights)));
        let namespace = namespace.map(|namespace| format!(", namespace: {}", json!(namespace))).unwrap_or_default();
        let head = |kind| format!("apiVersion: {RBAC}/v1\nkind: {kind}\nmetadata: {{name: {name}{namespace}}}");
        format!(
            "{}\nrules:{}\n---\n{}\nroleRef: {{apiGroup: {RBAC}, kind: Role, name: {name}}}\n\
             subjects: [{{kind: ServiceAccount, name: {HOST}, namespace: {}}}]\n",
            head("Role"),
            if rules.is_empty() { " []" } else { &listed },
            head("RoleBinding"),
            json!(self.install.namespace),
        )
    }
}
