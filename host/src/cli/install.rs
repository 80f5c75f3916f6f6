//! `offramp install` prints the manifests, and applies nothing. The Helm chart fills in the same files.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::output::print;
use crate::config::exclusions::{Exclusions, NAME_LABEL};
use crate::config::names::{GUARDED, HEALTH_PORT, HOST, Install, WEBHOOK_PORT};
use crate::domain::model::{Operator, Requirement};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    install: Install,
    #[command(flatten)]
    exclusions: Exclusions,
    /// Leave out the Deployment, for a host that runs outside the cluster
    #[arg(long)]
    external: bool,
    /// Point the webhooks at a host outside, such as https://192.0.2.1:9443
    #[arg(long, value_name = "URL", conflicts_with = "no_webhook")]
    webhook_url: Option<String>,
    /// Leave evictions and `kubectl delete pod` ungated
    #[arg(long)]
    no_webhook: bool,
    /// Have cert-manager issue the webhook's certificate
    #[arg(long, conflicts_with_all = ["external", "no_webhook", "webhook_url"])]
    cert_manager: bool,
    /// The port that the API server dials; a private GKE cluster needs 10250
    #[arg(long, value_name = "PORT", default_value_t = WEBHOOK_PORT, value_parser = webhook_port, conflicts_with = "external")]
    webhook_port: u16,
    /// Grant `delete` on claims, which OpenShift asks of whoever changes a claim's owners
    #[arg(long)]
    openshift: bool,
    /// The host's image
    #[arg(long, default_value = concat!("offramp:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// Print only the custom resource definitions
    #[arg(long)]
    crds_only: bool,
    /// More flags for `offramp run`
    #[arg(last = true, value_name = "RUN FLAGS")]
    run_flags: Vec<String>,
}

macro_rules! manifest {
    ($name:literal) => {
        include_str!(concat!("../../manifests/", $name, ".yaml")).to_string()
    };
}

pub fn run(args: &Args) -> Result<()> {
    let Args { install, external, cert_manager, .. } = args;
    ensure!(
        !install.scope.contains(&install.namespace),
        "the host cannot serve its own namespace; take it out of --namespaces"
    );
    if args.crds_only {
        return print(manifest!("shared/crds"));
    }
    let has_webhook = !args.no_webhook && (!external || args.webhook_url.is_some());
    if !has_webhook {
        eprintln!("note: with no webhook, evictions and `kubectl delete pod` are not gated; --webhook-url adds one");
    }
    let mut parts = vec![
        manifest!("shared/crds"),
        manifest!("namespace"),
        manifest!("shared/access"),
        manifest!("shared/host-limits"),
    ];
    parts.extend(install.scope.is_empty().then(|| manifest!("shared/serve-all")));
    parts.extend(install.scope.iter().map(|tenant| manifest!("shared/serve-one").replace("$TENANT", tenant)));
    parts.extend(cert_manager.then(|| manifest!("shared/cert-manager")));
    parts.extend((!external).then(|| manifest!("host")));
    parts.extend([holds(false), holds(true), manifest!("shared/gates")]);
    parts.extend(has_webhook.then(|| manifest!("shared/webhook")));

    let client = match &args.webhook_url {
        Some(url) => json!({"url": webhook_url(url)?}),
        None => json!({"service": {"name": HOST, "namespace": install.namespace}}),
    };
    // Outside the cluster people may share the host's credentials, so its deletes go to the webhook like any other.
    let hosts_user =
        if *external { String::new() } else { format!(", 'system:serviceaccount:{}:{HOST}'", install.namespace) };
    let fields = [
        ("$IS_HELD_DELETE", include_str!("../../manifests/shared/held-delete.cel").trim().replace('\n', " ")),
        ("$HAS_WEBHOOK", has_webhook.to_string()),
        ("$HOSTS_USER", hosts_user),
        ("$PREFIX", install.prefix()),
        ("$NAMESPACE", install.namespace.clone()),
        ("$SCOPE", scope(args).to_string()),
        ("$CLAIM_DELETE", if args.openshift { ", delete" } else { "" }.into()),
        ("$WEBHOOK_ANNOTATIONS", webhook_annotations(args).to_string()),
        ("$WEBHOOK_PORT", args.webhook_port.to_string()),
        ("$CLIENT", client.to_string()),
        ("$IMAGE", json!(args.image).to_string()),
        ("$ARGS", json!(run_flags(args)).to_string()),
    ];
    print(fields.iter().fold(parts.join("---\n"), |text, (field, value)| text.replace(field, value)))
}

fn holds(is_strict: bool) -> String {
    let guarded = json!({"matchExpressions": [{"key": GUARDED, "operator": "Exists"}]}).to_string();
    let values = if is_strict { ["-strict", "Fail", &guarded, "Exists"] } else { ["", "Ignore", "{}", "DoesNotExist"] };
    let fields = ["$STRICT", "$FAILURE", "$OBJECTS", "$GUARDED"].into_iter().zip(values);
    fields.fold(manifest!("shared/holds"), |text, (field, value)| text.replace(field, value))
}

/// The selector of the namespaces that the install serves.
fn scope(Args { install, exclusions, .. }: &Args) -> Value {
    let (operator, values) = match install.scope.is_empty() {
        true => (Operator::NotIn, vec![install.namespace.clone()]),
        false => (Operator::In, install.scope.clone()),
    };
    let all = [vec![Requirement { key: NAME_LABEL.into(), operator, values }], exclusions.requirements()].concat();
    let expression = |requirement: &Requirement| match requirement.values.is_empty() {
        true => json!({"key": requirement.key, "operator": requirement.operator}),
        false => json!(requirement),
    };
    json!({"matchExpressions": all.iter().map(expression).collect::<Value>()})
}

fn webhook_annotations(args: &Args) -> Value {
    let mut annotations = match args.cert_manager {
        true => json!({"cert-manager.io/inject-ca-from": format!("{}/offramp-tls", args.install.namespace)}),
        false => json!({"offramp.dev/certificate": "self-managed"}),
    };
    // Otherwise AKS edits the webhooks' selectors, which the next server-side apply conflicts with.
    annotations["admissions.enforcer/disabled"] = "true".into();
    annotations
}

fn run_flags(args: &Args) -> Vec<String> {
    let (scope, port) = (&args.install.scope, args.webhook_port);
    let mut flags =
        ["run", "--cache-dir=/cache", "--log-format=json", "--shutdown-delay=5s"].map(String::from).to_vec();
    flags.extend((!scope.is_empty()).then(|| format!("--namespaces={}", scope.join(","))));
    flags.extend(args.exclusions.flags());
    flags.extend((port != WEBHOOK_PORT).then(|| format!("--webhook-address=[::]:{port}")));
    flags.extend(args.cert_manager.then(|| "--tls-dir=/tls".into()));
    flags.extend(args.run_flags.iter().cloned());
    flags
}

fn webhook_port(text: &str) -> Result<u16, String> {
    let port = text.parse().ok().filter(|port| *port >= 1024 && *port != HEALTH_PORT);
    port.ok_or(format!("give a port from 1024 to 65535, since the host is not root, other than {HEALTH_PORT}"))
}

fn webhook_url(url: &str) -> Result<String> {
    let parsed =
        url.parse::<hyper::Uri>().ok().filter(|uri| uri.scheme_str() == Some("https") && uri.query().is_none());
    let Some((uri, authority)) = parsed.as_ref().and_then(|uri| Some((uri, uri.authority()?))) else {
        anyhow::bail!("--webhook-url must be an https URL, such as https://192.0.2.1:{WEBHOOK_PORT}");
    };
    Ok(format!("https://{authority}{}/admit", uri.path().trim_end_matches('/')))
}
